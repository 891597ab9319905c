import errno
import hashlib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict

import gguf
import numpy as np
import psutil
import pytest

from edgekit.model import reports as quality_reports
from edgekit.quant import allocation, texts, workfolder
from edgekit.quant.convert import convert
from edgekit.quant.forecast import forecast
from edgekit.quant.job import QuantizeOptions, prepare
from edgekit.quant.quantize import quantize
from edgekit.quant.targets import TYPES, TypeTarget
from edgekit.system.errors import EdgekitError, RefusedError
from tests.quant.oracle import engine_logits, relative_error
from tests.standins import checkpoints
from tests.support import finish_gguf


def stages(reports):
    return list(dict.fromkeys(report.stage for report in reports))


def test_every_type_comes_from_one_calibration_and_runs_in_llama_cpp(llama_f16, tmp_path, text):
    reports = []
    with prepare(
        str(llama_f16), tmp_path / "q.gguf", list(map(TypeTarget, TYPES)), QuantizeOptions(calibration=text)
    ) as job:
        stock = {name: job.allocator.file(job.allocator.stock_layout(name)).file_bytes for name in TYPES}
        made = quantize(job, reports.append, score=False)

    assert sum(report.stage == "Calibrating" and report.done == 0 for report in reports) == 1
    assert {kind for each in made for kind in each.header.bytes_by_type} >= set(allocation.WIDE_ERRORS)
    expected = engine_logits(llama_f16, [7])
    for name, each in zip(TYPES, made, strict=True):
        assert (each.header.path.name, each.header.file_type, each.fallbacks) == (f"q-{name}.gguf", name, ())
        assert each.header.file_bytes <= stock[name]
        bits = 8 * each.header.file_bytes / each.header.parameters
        assert relative_error(engine_logits(each.header.path, [7]), expected) < 0.03 + 6 * 2**-bits


@pytest.mark.slow
def test_a_hybrid_checkpoint_passes_every_step_and_beats_stock(tmp_path, make):
    checkpoints.save_qwen35(source := tmp_path / "checkpoint")
    (source / "README.md").write_text("---\nlicense: mit\n---\n")
    reports = []
    ours = make(source, tmp_path / "out/q.gguf", "IQ2_M", reports.append, score=True, calibration=None)
    stock = make(source, tmp_path / "stock.gguf", "IQ2_M", score=True, calibration=None, fast=True)

    assert ours.header.file_bytes <= 0.94 * stock.header.file_bytes
    assert ours.quality.kl_mean < 0.9 * stock.quality.kl_mean
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["q.gguf"]
    assert len(stages(reports)) == 9
    for stage in stages(reports):
        shares = [report.done / report.total for report in reports if report.stage == stage]
        assert (shares == sorted(shares), shares[-1]) == (True, 1)
    fields = {name: field.contents() for name, field in gguf.GGUFReader(ours.header.path).fields.items()}
    assert (fields["edgekit.source"], fields["general.license"]) == ("checkpoint", "mit")
    recipe = json.loads(fields["edgekit.recipe"])
    assert (recipe["version"], recipe["for"], recipe["method"]) == (1, "IQ2_M", ["search", "feedback", "head"])


@pytest.mark.slow
def test_a_looped_bf16_model_lands_just_below_a_size(tmp_path, make):
    checkpoints.save_nanbeige(tmp_path)
    base = convert(str(tmp_path), tmp_path / "base.gguf", file_type="BF16").header.path
    assert 0.98 * 900_000 <= make(base, tmp_path / "q.gguf", "0.9MB").header.file_bytes <= 900_000


@pytest.mark.slow
def test_bits_go_to_the_matrix_that_matters(tmp_path, make):
    model = checkpoints.save_dense(tmp_path)
    model.model.layers[0].mlp.down_proj.weight.data *= 0.01  # so that this layer's whole feed-forward hardly counts
    model.save_pretrained(tmp_path)
    sizes = {tensor.name: tensor.size for tensor in make(tmp_path, tmp_path / "q.gguf", "Q3_K_M").header.tensors}
    assert sizes["blk.0.ffn_up.weight"] < 0.7 * sizes["blk.1.ffn_up.weight"]


@pytest.mark.slow
def test_llama_cpps_merged_tensors_and_an_mtp_block_are_read(tmp_path, make):
    checkpoints.save_qwen35(tmp_path)
    reader = gguf.GGUFReader(convert(str(tmp_path), tmp_path / "split.gguf").header.path)
    tensors = {tensor.name: np.array(tensor.data) for tensor in reader.tensors}
    for n in range(3):
        for merged, parts in {
            "attn_qkv_gate": ("attn_qkv", "attn_gate"),
            "ssm_beta_alpha": ("ssm_beta", "ssm_alpha"),
        }.items():
            tensors[f"blk.{n}.{merged}.weight"] = np.vstack([tensors.pop(f"blk.{n}.{part}.weight") for part in parts])
    tensors |= {name.replace("blk.3", "blk.4"): data for name, data in tensors.items() if name.startswith("blk.3")}
    tensors["blk.4.nextn.eh_proj.weight"] = np.ones((256, 512), np.float16)
    tensors |= {f"blk.4.nextn.{norm}.weight": np.ones(256, np.float32) for norm in ("enorm", "hnorm")}
    writer = gguf.GGUFWriter(tmp_path / "merged.gguf", "qwen35")
    for name, field in list(reader.fields.items())[4:]:
        writer.add_key_value(name, 5 if name.endswith("block_count") else field.contents(), *field.types)
    writer.add_uint32("qwen35.nextn_predict_layers", 1)
    for name, data in tensors.items():
        writer.add_tensor(name, data)
    finish_gguf(writer)

    made = make(tmp_path / "merged.gguf", tmp_path / "q.gguf", "IQ3_XXS").header

    assert {t.type for t in made.tensors if t.name.startswith("blk.4") and len(t.shape) == 2} == {"Q4_K"}
    assert {t.type for t in made.tensors if "attn_qkv_gate" in t.name} <= set(allocation.WIDE_ERRORS)


@pytest.mark.slow
@pytest.mark.parametrize("fast", [True, False])
def test_tensors_that_fall_back_are_reported(tmp_path, make, fast):
    checkpoints.save_dense(tmp_path, hidden_size=192, head_dim=64, tie_word_embeddings=True)
    result = make(tmp_path, tmp_path / "q.gguf", "IQ2_M", fast=fast)
    narrow = {t.name: t.type for t in result.header.tensors if len(t.shape) == 2 and t.shape[0] == 192}
    assert {fallback.tensor: fallback.used for fallback in result.fallbacks} == narrow
    assert {(fallback.columns, fallback.block) for fallback in result.fallbacks} == {(192, 256)}


def test_a_run_interrupted_in_every_stage_resumes_to_the_same_file(llama_folder, tmp_path, make):
    whole = make(llama_folder, tmp_path / "whole.gguf", "IQ3_S").header.path
    output = tmp_path / "out/q.gguf"
    for stage in ("Calibrating", "Analysing the inputs", "Trial rounding", "Measuring sensitivity", "Rounding"):
        reports = []

        def interrupt(progress, stage=stage, reports=reports):
            reports.append(progress)
            if progress.stage == stage and progress.done > progress.total / 2:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            make(llama_folder, output, "IQ3_S", interrupt)
        assert [path.name for path in output.parent.iterdir()] == ["q.gguf.work"]

    assert {"Converting", "Trial rounding"}.isdisjoint(stages(reports))
    assert all(r.done > r.total / 2 for r in reports if r.stage in ("Calibrating", "Measuring sensitivity"))
    assert make(llama_folder, output, "IQ3_S").header.path.read_bytes() == whole.read_bytes()
    assert list(output.parent.iterdir()) == [output]


def test_a_killed_run_leaves_no_process_and_no_output_and_resumes(llama_f16, tmp_path, text):
    output = tmp_path / "out/q.gguf"
    argv = [
        sys.executable,
        "-m",
        "edgekit",
        "quantize",
        llama_f16,
        "--type",
        "IQ2_M",
        "-o",
        output,
        "--calibration",
        text,
    ]
    with psutil.Popen(argv, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Rounding"))
        children = process.children(recursive=True)
        process.kill()
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, timeout=20)[1])
    assert not output.exists()
    again = subprocess.run(argv, capture_output=True, text=True)
    assert (again.returncode, "Trial rounding" in again.stderr) == (0, False)
    assert list(output.parent.iterdir()) == [output]


def test_a_full_disk_leaves_no_output_and_other_inputs_start_afresh(llama_f16, tmp_path, make, text, monkeypatch):
    def fill(progress):
        if progress.stage == "Rounding":
            patch.setattr(os, "fsync", lambda _: (_ for _ in ()).throw(OSError(errno.ENOSPC, "No space left")))

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        make(llama_f16, tmp_path / "q.gguf", "Q4_K_M", fill)
    assert not (tmp_path / "q.gguf").exists()
    assert list(tmp_path.rglob("*.partial")) == []
    text.write_text("Other words altogether. " * 50)
    reports = []
    make(llama_f16, tmp_path / "q.gguf", "Q4_K_M", reports.append)
    assert (reports[0].stage, reports[0].done) == ("Calibrating", 0)


def test_free_disk_is_checked_first_and_the_forecast_covers_the_peak(llama_folder, tmp_path, text, monkeypatch):
    usage, used = shutil.disk_usage(tmp_path), []
    with prepare(
        str(llama_folder), tmp_path / "q.gguf", [TypeTarget("Q3_K_M")], QuantizeOptions(calibration=text)
    ) as job:
        needed = forecast(job, cores=2).disk_bytes
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=needed - 1))
        with pytest.raises(EdgekitError, match="Free some space"):
            quantize(job)
        assert not job.folder.exists()
        monkeypatch.undo()
        quantize(job, lambda _: used.append(workfolder.reusable_bytes(job.folder)), score=False)
    assert needed / 2 < max(used) <= needed


def test_the_quality_report_is_saved_under_the_files_hash(llama_f16, tmp_path, make):
    result = make(llama_f16, tmp_path / "q.gguf", "Q8_0", score=True)
    saved = quality_reports.path_for([hashlib.sha256(result.header.path.read_bytes()).hexdigest()])
    expected = {"version": 1, "base": result.header.metadata["edgekit.source"], "text": None, **asdict(result.quality)}
    assert json.loads(saved.read_text()) == expected


def test_two_runs_cannot_share_a_work_folder(llama_f16, tmp_path, make):
    with workfolder.locked(tmp_path / "q.gguf.work", "another"), pytest.raises(RefusedError, match="Another edgekit"):
        make(llama_f16, tmp_path / "q.gguf", "Q8_0")


def test_nothing_of_the_users_is_overwritten(llama_f16, twins, tmp_path, make, text):
    (tmp_path / "mine.gguf.work").mkdir()
    (tmp_path / "mine.gguf.work/notes").touch()
    for source, output, settings, message in [
        (twins["small-hybrid"], tmp_path / "q.gguf", {}, "already quantized"),
        (llama_f16, text, {}, "--force"),
        (llama_f16, llama_f16, {"overwrite": True}, "the source itself"),
        (llama_f16, tmp_path / "q.gguf", {"save_imatrix": text, "overwrite": True}, "another file of this job"),
        (llama_f16, tmp_path / "q.gguf", {"save_imatrix": tmp_path / "q.gguf.work/i"}, "work folder, which is deleted"),
        (llama_f16, tmp_path / "mine.gguf", {"overwrite": True}, "in the way"),
    ]:
        with pytest.raises(RefusedError, match=message):
            make(source, output, "Q8_0", **settings)


def test_an_output_that_appears_meanwhile_is_kept_and_the_work_with_it(llama_f16, repository, make):
    output, sample = repository / "q.gguf", texts.read_text(repository)
    with pytest.raises(EdgekitError, match="already exists"):
        make(llama_f16, output, "Q8_0", lambda _: output.write_bytes(b"\0mine"))
    assert output.read_bytes() == b"\0mine"
    assert (repository / "q.gguf.work").exists()
    assert texts.read_text(repository) == sample
