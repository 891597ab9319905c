import json

import pytest

from edgekit.quant.texts import bundled_calibration
from tests.standins import checkpoints
from tests.standins.hub import serve_hub
from tests.support import edgekit


@pytest.mark.slow
def test_a_dry_run_on_a_hub_id_fetches_no_weights_and_writes_nothing(tmp_path):
    checkpoints.save_dense(tmp_path / "checkpoint", shard_size="2MB")
    files = {f"owner/tiny/{path.name}": path.read_bytes() for path in (tmp_path / "checkpoint").iterdir()}
    wishes = ("--type", "iq2_m,Q4_K_M", "--size", "0.7MB", "--for", "gpu-4gb", "-o", tmp_path / "out/Tiny.GGUF")
    with serve_hub(files, tmp_path / "cache") as (environment, requests):
        reports = json.loads(edgekit("quantize", "owner/tiny", *wishes, "--dry-run", "--json", env=environment).stdout)
        words = edgekit("quantize", "owner/tiny", *wishes, "--dry-run", env=environment).stdout

    assert {request.startswith("part of") for request in requests if request.endswith(".safetensors")} == {True}
    assert not (tmp_path / "out").exists()
    names = [report["path"].rpartition("/")[2] for report in reports["files"]]
    assert names == ["Tiny-IQ2_M.gguf", "Tiny-Q4_K_M.gguf", "Tiny-0.7MB.gguf", "Tiny-gpu-4gb.gguf"]
    assert 686_000 <= reports["files"][2]["bytes"] <= 700_000
    assert all(value > 0 for value in reports["files"][0]["forecast"].values())
    assert all(part in words for part in ("What gpu-4gb has room for", "Expect about", "of memory", "of disk"))


@pytest.mark.slow
def test_quantize_ends_with_the_report_that_quality_gives(tmp_path):
    checkpoints.save_dense(tmp_path / "checkpoint")
    (tmp_path / "text").write_text(bundled_calibration()[:2000], "utf-8")
    edgekit("convert", "checkpoint", "-o", "base.gguf", cwd=tmp_path)
    options = ("--size", "700kB", "--calibration", "text", "-o", "q.gguf", "--json")
    planned = json.loads(edgekit("quantize", "base.gguf", *options, "--dry-run", cwd=tmp_path).stdout)
    made = json.loads(edgekit("quantize", "base.gguf", *options, cwd=tmp_path).stdout)
    scoring = ("quality", "q.gguf", "--base", "base.gguf")

    assert made["bytes"] == (tmp_path / "q.gguf").stat().st_size
    assert made["speed_trade_off"] == planned["speed_trade_off"] is not None
    assert json.loads(edgekit(*scoring, "--json", cwd=tmp_path).stdout) == made["quality"]
    said = edgekit(*scoring, cwd=tmp_path).stdout
    assert f"{made['quality']['kl_mean']:.4f}" in said
    assert said.splitlines()[-3].startswith("Verdict: ")
    assert "would flatter it" in edgekit(*scoring, "--text", "text", cwd=tmp_path).stderr
    facts = json.loads(edgekit("inspect", "q.gguf", "--json", cwd=tmp_path).stdout)
    assert (facts["tensors"], facts["source"], facts["licence"]) == (made["tensors"], "checkpoint", "unknown")
    assert json.loads(facts["recipe"])["calibration"] == "text"
