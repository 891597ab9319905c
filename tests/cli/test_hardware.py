import json
import os
import shlex
import subprocess

import pytest

from edgekit.system.display import MIB
from tests import peer
from tests.support import edgekit

# Prints what llama-server's own parser makes of its arguments.
SERVER_ARGUMENTS = r"""
#include "arg.h"
#include <cstdio>
int main(int argc, char ** argv) {
    common_params p;
    if (!common_params_parse(argc, argv, p, LLAMA_EXAMPLE_SERVER)) return 1;
    printf("%s\n%d %d %d %d %s %s %d\n", p.model.path.c_str(), p.n_ctx, p.n_gpu_layers, p.n_ubatch,
           p.cpuparams.n_threads, ggml_type_name(p.cache_type_k), ggml_type_name(p.cache_type_v), p.n_parallel);
}
"""


@pytest.fixture(autouse=True)
def empty_hub_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))


def plan(*arguments):
    return json.loads(edgekit("plan", *arguments, "--json").stdout)


def test_a_catalog_model_is_planned_and_recommended_before_any_download():
    arguments = ("frognano", "--profile", "gpu-4gb", "--reserve", "1 GiB")
    chosen = plan(*arguments)
    assert (chosen["downloaded"], chosen["recommended_type"], chosen["gpu_layers"]) == (False, "IQ2_M", 33)
    assert chosen["device"]["total"] <= chosen["budget_bytes"] == (3717 - 1024) * MIB
    text = edgekit("plan", *arguments).stdout
    assert all(part in text for part in ("GPU [WWW", "Runners-up", "(predicted)", "edgekit pull frognano:IQ2_M"))


def test_a_plan_that_does_not_fit_says_what_would():
    arguments = ("nanbeige:q8_0", "--profile", "cpu-8gb", "--reserve", "1GB")
    assert not plan(*arguments)["fits"]
    assert "edgekit pull nanbeige:" in edgekit("plan", *arguments).stdout
    assert edgekit("plan", *arguments, "--emit", "ollama").returncode == 1


def test_check_confirms_another_devices_cache_and_says_what_it_could_not(twins):
    arguments = (twins["frognano"], "--profile", "rx-7600")
    estimated, checked = plan(*arguments), plan(*arguments, "--check")
    assert (estimated["checked"], checked["checked"]) == (False, True)
    assert checked["device"]["kv"] == estimated["device"]["kv"]
    assert "needs a vulkan GPU" in checked["reasons"][-1]


def test_llama_server_reads_the_emitted_command_as_the_plan(twins, tmp_path):
    (model := tmp_path / "it's $mine.gguf").symlink_to(twins["frognano"])
    (tmp_path / "parse.cpp").write_text(SERVER_ARGUMENTS)
    parser = peer.build(tmp_path / "parse", tmp_path / "parse.cpp")
    for profile in ("gpu-4gb", "apple-8gb", "cpu-8gb"):
        chosen = plan(model, "--profile", profile, "--emit", "llama-server")
        program, *words = shlex.split(chosen["emit"])
        parsed = subprocess.run([parser, *words], capture_output=True, text=True, check=True).stdout.splitlines()
        expected = [chosen[key] for key in ("context", "gpu_layers", "ubatch", "threads", "kv_type", "kv_type")]
        assert (program, parsed[-2:]) == ("llama-server", [str(model), " ".join(map(str, [*expected, 1]))])


def test_the_modelfile_has_the_plan_and_says_how_to_set_the_cache():
    arguments = ("frognano:IQ2_M", "--profile", "gpu-4gb")
    lines = edgekit("plan", *arguments, "--emit", "ollama").stdout.splitlines()
    context = f"PARAMETER num_ctx {plan(*arguments)['context']}"
    assert {"FROM ./FrogNano-4B-2609-IQ2_M.gguf", context, "PARAMETER num_gpu 34"} <= set(lines)
    assert "OLLAMA_KV_CACHE_TYPE=q8_0" in lines[1]
    assert {"RENDERER qwen3.5", "PARSER qwen3.5"} <= set(lines)
    assert "RENDERER" not in edgekit("plan", "nanbeige", "--profile", "gpu-8gb", "--emit", "ollama").stdout


def test_a_card_is_found_by_the_name_that_people_use():
    assert plan("frognano", "--profile", "RTX 3050") == plan("frognano", "--profile", "rtx-3050-laptop")
    assert "Did you mean rtx-3060-laptop?" in edgekit("plan", "frognano", "--profile", "rtx-3060").stderr


def test_a_saved_profile_is_listed_and_planned_for(twins):
    saved = json.loads(edgekit("profiles", "--save", "My-Laptop", "--json").stdout)
    listed = {profile["name"]: profile for profile in json.loads(edgekit("profiles", "--json").stdout)["profiles"]}
    assert (listed["my-laptop"]["source"], listed["gtx-1650"]["source"]) == ("measured", "reported")
    assert plan(twins["frognano"], "--profile", "my-laptop")["budget_bytes"] == saved["budget_bytes"]
    assert "no display" in edgekit("profiles").stdout
    assert "--force" in edgekit("profiles", "--save", "my-laptop").stderr


@pytest.mark.bubblewrap
def test_doctor_passes_here_and_gives_a_fix_for_each_fault(tmp_path):
    def checks(**variables):
        done = edgekit("doctor", "--json", env=os.environ | variables)
        return done.returncode, {check["name"]: check for check in json.loads(done.stdout)["checks"]}

    status, healthy = checks()
    assert (status, healthy["sandbox"]["status"], healthy["model"]["fix"]) == (0, "ok", "edgekit pull frognano")
    (tmp_path / "llama_cpp.py").write_text("raise OSError('no such library')")
    status, broken = checks(PATH=str(tmp_path), PYTHONPATH=str(tmp_path), EDGEKIT_HOME=str(tmp_path / "llama_cpp.py"))
    failed = {name: check["fix"] for name, check in broken.items() if check["status"] == "failed"}
    assert (status, set(failed)) == (1, {"engine", "git", "state disk"})
    assert "bubblewrap" in checks(PATH=str(tmp_path))[1]["sandbox"]["fix"]
    assert all(failed.values())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["plan", "frognano", "--check"], "edgekit pull frognano"),
        (["plan", "frognano", "--reserve", "1"], "not a size"),
        (["plan", "frognano", "--kv-type", "q5"], "f16, q8_0, q4_0"),
        (["plan", "frognano", "--profile", "rtx4060"], "Did you mean rtx-4060?"),
        (["plan", "frognano", "--profile", "nowhere.toml"], "does not exist"),
        (["profiles", "--save", "../up"], "cannot name a profile"),
        (["profiles", "--save", "GPU-4GB"], "built-in name"),
    ],
    ids=str,
)
def test_bad_input_is_refused_with_the_next_step(arguments, message):
    done = edgekit(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
