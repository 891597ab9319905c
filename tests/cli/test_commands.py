import json

import pytest

from edgekit.cli import commands
from edgekit.model import random_model
from edgekit.model.header import read_header
from edgekit.quant.tensors import write_copy
from tests.inprocess import call
from tests.standins import checkpoints
from tests.standins.hub import serve_hub
from tests.support import PNG, edgekit, write_small_gguf

FROGNANO = "bartowski/FrogNano-4B-2609-GGUF"


@pytest.mark.slow
def test_a_hub_checkpoint_becomes_a_small_file_and_only_what_is_needed_is_fetched(tmp_path):
    checkpoints.save_dense(tmp_path / "checkpoint", hidden_size=192, head_dim=64)
    files = {f"owner/tiny/{path.name}": path.read_bytes() for path in (tmp_path / "checkpoint").iterdir()}
    files["owner/tiny/pytorch_model.bin"] = b"a pickle"
    with serve_hub(files, tmp_path / "cache") as (environment, requests):
        converted = edgekit("convert", "owner/tiny", "-o", "my f16.gguf", "--json", env=environment, cwd=tmp_path)
        fetched = list(requests)
        quantized = edgekit(
            "quantize", "my f16.gguf", "-o", "q.gguf", "--type", "q4_k_m", "--fast", env=environment, cwd=tmp_path
        )
        inspected = edgekit("inspect", "q.gguf", "--json", env=environment, cwd=tmp_path)
    assert json.loads(converted.stdout)["bytes"] == (tmp_path / "my f16.gguf").stat().st_size
    assert "192 columns do not divide into blocks of 256" in quantized.stdout
    assert json.loads(inspected.stdout)["type"] == "Q4_K_M"
    assert requests == fetched
    assert not any("pytorch_model" in request for request in requests)


def test_pull_fetches_one_file_which_then_works_offline(tmp_path, fixing_parrot):
    name = f"{FROGNANO}/FrogNano-4B-2609-IQ2_M.gguf"
    with serve_hub({name: fixing_parrot.read_bytes()}, tmp_path) as (environment, requests):
        pulled = edgekit("pull", "FrogNano:iq2_m", env=environment)
        fetched = {request.replace("/resolve/main", "") for request in requests if "gguf" in request}
        assert fetched == {f"part of /{name}", f"/{name}"}  # its start first, to see that it is no projector
        missing = edgekit("pull", "frognano:Q8_0", env=environment)
    assert (pulled.returncode, missing.returncode) == (0, 2)
    assert "Licence" in pulled.stderr
    assert fixing_parrot.stem in edgekit("inspect", "frognano", env=environment).stdout


def test_plan_json_has_the_documented_keys(twins):
    plan = json.loads(edgekit("plan", twins["frognano"], "--profile", "gpu-4gb", "--json").stdout)
    assert (plan["fits"], plan["gpu_layers"]) == (True, 33)
    assert {"context", "kv_type", "ubatch", "threads", "decode_tps"} <= set(plan)
    for place in ("device", "host"):
        parts = [plan[place][part] for part in ("weights", "kv", "recurrent", "compute", "overhead")]
        assert sum(parts) == plan[place]["total"]
    assert plan["device"]["total"] <= plan["budget_bytes"]


def test_plan_and_inspect_speak_plainly(twins):
    assert "33 of 33" in edgekit("plan", twins["frognano"], "--profile", "apple-8gb").stdout
    assert "32 KiB a token, and 50 MiB of state" in edgekit("inspect", twins["frognano"]).stdout


@pytest.mark.parametrize(
    "arguments",
    [
        *([name, "--mmproj", "x.gguf"] for name in commands.commands),
        ["--image", "a.png"],
        ["run", "Explain.", "--image=a.png"],
        ["run", "Explain @photo.gguf.png"],
        ["run", "Hi", "--model", "model.gguf"],
        ["--model", "model.gguf"],
        ["inspect", "model.gguf"],
        ["plan", "photo.gguf"],
        ["convert", "model.gguf", "-o", "out.gguf"],
        ["quantize", "model.gguf", "--type", "Q8_0", "-o", "out.gguf"],
    ],
    ids=" ".join,
)
def test_vision_is_refused_everywhere(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_small_gguf(tmp_path / "model.gguf", "clip")
    (tmp_path / "photo.gguf").write_bytes(PNG)
    done = call(*arguments)
    assert done.exit_code == 2
    assert "vision parts were never trained or evaluated" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", " "], "task is empty"),
        (["run", "Hi", "--model", "MODEL", "--repo", "nowhere"], "not a folder"),
        (["run", "x" * 9000, "--model", "MODEL", "--ctx", "4096", "--sandbox", "none"], "context holds 4,096"),
        (["plan", "MODEL", "--profile", "gpu-5gb"], "Choose from gpu-4gb"),
        (["quantize", "MODEL", "--type", "Q9", "-o", "a"], "Choose from Q8_0"),
        (["quantize", "MODEL", "-o", "a"], "--type IQ2_M, --size 1.65GB or --for gpu-4gb"),
        (["quantize", "MODEL", "--size", "1.65", "-o", "a"], "not a size"),
        (["quantize", "MODEL", "--type", "Q8_0", "--ctx", "4096", "-o", "a"], "Add --for"),
        (["quantize", "MODEL", "--type", "Q8_0", "--imatrix", "new", "-o", "a"], "--save-imatrix writes one"),
        (["quantize", "MODEL", "--type", "Q8_0", "--imatrix", "stats.py", "-o", "a"], "not an importance matrix"),
        (["fix the bug"], "edgekit run TASK"),
        (["convert", "./nowhere", "-o", "a"], "does not exist"),
        (["pull", "llama"], "Choose from frognano"),
        (["--model", "MODEL"], "needs a terminal"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_the_next_step(arguments, message, fixing_parrot, repository, monkeypatch):
    monkeypatch.chdir(repository)
    done = call(*(fixing_parrot if word == "MODEL" else word for word in arguments))
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr


def test_a_line_break_in_a_models_metadata_forges_no_row(tmp_path):
    random_model.write_random_model(tmp_path / "a.gguf")
    forged = dict.fromkeys(("general.name", "general.license"), "x\nType  forged")
    write_copy(read_header(tmp_path / "a.gguf"), tmp_path / "b.gguf", forged, {})
    lines = edgekit("inspect", tmp_path / "b.gguf").stdout.splitlines()
    assert [line.split()[0] for line in lines if "forged" in line] == ["Name", "Licence"]
