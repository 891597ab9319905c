import csv
import json
import os
import signal
import subprocess
import sys
from functools import partial

import pytest

from tests.support import edgekit

SMALL = ("--ctx", "1024", "--gpu-layers", "0")


def test_a_run_is_reported_in_every_format_saved_and_imported(twins, tmp_path):
    model, elsewhere = twins["small-hybrid"], os.environ | {"EDGEKIT_HOME": str(tmp_path / "workstation")}
    files = ("-o", "résults 1.JSON", "-o", "a.csv", "-o", "a.md", "--chart", "a.png")
    profiles = ("--profile", "here,apple-8gb")
    done = edgekit("bench", model, *profiles, *SMALL, "--depths", "0,300", "--repeats", 2, *files, cwd=tmp_path)

    assert done.returncode == 0
    assert "will take about" in done.stderr
    *measured, predicted = json.loads((tmp_path / "résults 1.JSON").read_bytes())["rows"]
    assert [(row["profile"], row["depth"]) for row in measured] == [("this machine", 0), ("this machine", 300)]
    for figure in ("load_seconds", "first_token_seconds", "prefill_tps", "decode_tps", "ram_bytes"):
        assert all(row[figure]["source"] == "measured" and row[figure]["value"] > 0 for row in measured)
    assert (predicted["decode_tps"]["source"], predicted["load_seconds"]) == ("predicted", None)
    sources = [row["decode_tps_source"] for row in csv.DictReader((tmp_path / "a.csv").read_text().splitlines())]
    assert sources == ["measured", "measured", "predicted"]
    for text in (done.stdout, (tmp_path / "a.md").read_text()):
        assert [line.count("predicted") for line in text.splitlines() if "apple-8gb" in line] == [0, 1]
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")

    def decode_source(profile=(), **options):
        return json.loads(edgekit("plan", model, *SMALL, *profile, "--json", **options).stdout)["decode_source"]

    assert decode_source() == "measured"
    saved = ("--profile", json.loads(edgekit("profiles", "--save", "laptop", "--json").stdout)["path"])
    assert decode_source(saved, env=elsewhere) == "predicted"
    edgekit("bench", "--import", tmp_path / "résults 1.JSON", env=elsewhere)
    assert decode_source(saved, env=elsewhere) == "measured"


def test_an_interrupted_run_keeps_its_finished_cases(twins, fixing_parrot):
    arguments = ["bench", fixing_parrot, twins["small-hybrid"], *SMALL, "--json"]
    argv = [sys.executable, "-m", "edgekit", *map(str, arguments), "--quick", "--repeats", "20"]
    # A shell starts its background jobs, and so perhaps these tests, with Ctrl+C ignored.
    hearing = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=hearing
    ) as process:
        next(line for line in process.stderr if line.startswith("small-hybrid"))
        process.send_signal(signal.SIGINT)
        stdout, _ = process.communicate()
    assert process.returncode == 130
    assert [row["source"] for row in json.loads(stdout)["rows"] if not row["depth"]] == ["measured", "predicted"]

    resumed = edgekit(*arguments, "--resume", "--quick")
    assert "Measuring 1 case" in resumed.stderr
    assert {row["source"] for row in json.loads(resumed.stdout)["rows"]} == {"measured"}


def test_plans_use_what_tuning_found(twins):
    done = edgekit("bench", twins["small-hybrid"], *SMALL, "--tune", "--quick", "--json")
    (tuning,) = json.loads(done.stdout)["tunings"]
    plan = json.loads(edgekit("plan", twins["small-hybrid"], *SMALL, "--json").stdout)
    assert (plan["threads"], plan["ubatch"]) == (tuning["threads"], tuning["ubatch"])
    assert "--tune" in plan["reasons"][-1]


def test_a_model_that_is_not_downloaded_is_predicted_for_all_profiles(tmp_path):
    done = edgekit("bench", "nanbeige", "--profile", "all", "--json", env=os.environ | {"HF_HUB_CACHE": str(tmp_path)})
    rows = json.loads(done.stdout)["rows"]
    assert {"this machine", "gpu-4gb", "gtx-1650", "apple-m4-16gb"} <= {row["profile"] for row in rows}
    assert {row["source"] for row in rows} == {"predicted"}


def test_a_case_that_fails_is_reported_beside_the_others(twins, tmp_path):
    broken = tmp_path / "broken.gguf"
    broken.write_bytes(twins["small-hybrid"].read_bytes().replace(b"blk.2.ffn_up", b"blk.2.ffn_xx"))
    done = edgekit("bench", broken, twins["small-hybrid"], "--profile", "cpu-8gb", *SMALL, "--quick", "--json")
    failed, *_, last = json.loads(done.stdout)["rows"]
    assert (done.returncode, last["source"]) == (1, "measured")
    assert "ffn_up" in failed["error"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Name a model"),
        (["MODEL", "--chart", "a.gif"], ".svg"),
        (["MODEL", "-o", "there.csv"], "--force"),
        (["MODEL", "--depths", "4,096"], "token counts"),
        (["MODEL", "--import", "there.csv"], "does not hold benchmark results"),
        (["MODEL", "--tune", "--threads", "2"], "Leave out"),
    ],
    ids=str,
)
def test_bad_input_is_refused_before_anything_runs(arguments, message, twins, tmp_path):
    (tmp_path / "there.csv").write_text("mine")
    done = edgekit("bench", *(twins["frognano"] if word == "MODEL" else word for word in arguments), cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
