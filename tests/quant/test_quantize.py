import errno
import hashlib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

import gguf
import numpy as np
import psutil
import pytest

from edgekit.engine.instrumented import InstrumentedEngine
from edgekit.engine.protocol import RecordActivations, Tokenize
from edgekit.model import reports as quality_reports
from edgekit.model.header import read_header
from edgekit.ops import quantize as operations
from edgekit.profiles.host import Host
from edgekit.profiles.library import named_profile
from edgekit.quant import allocation, chunks, pipeline, texts, workfolder
from edgekit.quant.convert import convert
from edgekit.quant.forecast import forecast
from edgekit.quant.job import QuantizeOptions, prepare
from edgekit.quant.quantize import quantize
from edgekit.quant.rounding.statistics import Statistics
from edgekit.quant.sensitivity import SensitivityMeter
from edgekit.quant.targets import TYPES, TypeTarget
from edgekit.system import progress
from edgekit.system.display import MIB
from edgekit.system.errors import EdgekitError, RefusedError
from tests.quant.oracle import engine_logits, relative_error
from tests.standins import checkpoints
from tests.support import finish_gguf


def stages(reports):
    return list(dict.fromkeys(report.stage for report in reports))


def test_every_type_comes_from_one_calibration_and_runs_in_llama_cpp(llama_f16, tmp_path, text, short_probes):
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
    ours = make(source, tmp_path / "out/q.gguf", "IQ2_M", reports.append, score=True, calibration=None, effort="low")
    stock = make(source, tmp_path / "stock.gguf", "IQ2_M", score=True, calibration=None, effort="low", fast=True)

    assert ours.header.file_bytes <= 0.94 * stock.header.file_bytes
    assert ours.quality.kl_mean < 0.9 * stock.quality.kl_mean
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["q.gguf"]
    assert len(stages(reports)) == 8
    for stage in stages(reports):
        shares = [report.done / report.total for report in reports if report.stage == stage]
        assert (shares == sorted(shares), shares[-1]) == (True, 1)
    fields = {name: field.contents() for name, field in gguf.GGUFReader(ours.header.path).fields.items()}
    assert (fields["edgekit.source"], fields["general.license"]) == ("checkpoint", "mit")
    recipe = json.loads(fields["edgekit.recipe"])
    assert (recipe["version"], recipe["for"], recipe["method"]) == (
        1,
        "IQ2_M",
        ["search", "feedback", "head", "sequential"],
    )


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
    for stage in ("Calibrating", "Measuring sensitivity", "Rounding"):
        reports = []

        def interrupt(progress, stage=stage, reports=reports):
            reports.append(progress)
            if progress.stage == stage and progress.done > progress.total / 2:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            make(llama_folder, output, "IQ3_S", interrupt)
        assert [path.name for path in output.parent.iterdir()] == ["q.gguf.work"]

    assert "Converting" not in stages(reports)
    assert all(r.done > r.total / 2 for r in reports if r.stage in ("Calibrating", "Measuring sensitivity"))
    assert make(llama_folder, output, "IQ3_S").header.path.read_bytes() == whole.read_bytes()
    assert list(output.parent.iterdir()) == [output]


def test_a_later_run_reuses_the_calibration_in_a_kept_work_folder(llama_f16, tmp_path, make):
    work, reports = tmp_path / "my wörk", []
    make(llama_f16, tmp_path / "fast.gguf", "Q4_K_M", fast=True, work=work)  # which needs less of it
    make(llama_f16, tmp_path / "first.gguf", "Q4_K_M", work=work)
    kept = sorted(work.iterdir())

    later = make(llama_f16, tmp_path / "later.gguf", "Q3_K_M", reports.append, work=work).header.path

    assert all(r.done == r.total for r in reports if r.stage in ("Calibrating", "Measuring sensitivity"))
    assert later.read_bytes() == make(llama_f16, tmp_path / "alone.gguf", "Q3_K_M").header.path.read_bytes()
    assert sorted(work.iterdir()) == kept
    with pytest.raises(RefusedError, match="holds the calibration of another"):
        make(llama_f16, tmp_path / "other.gguf", "Q3_K_M", work=work, effort="low")
    assert sorted(work.iterdir()) == kept


def test_an_edit_to_the_project_does_not_cost_the_calibration(llama_f16, repository, tmp_path, make):
    settings, reports = {"calibration": repository, "work": tmp_path / "work", "fast": True}, []
    make(llama_f16, repository / "first.gguf", "Q4_K_M", **settings)
    (repository / "notes.md").write_text("Written in the meantime.\n" * 40)

    make(llama_f16, repository / "later.gguf", "Q3_K_M", reports.append, **settings)

    assert [report.done == report.total for report in reports if report.stage == "Calibrating"] == [True]


def test_a_job_that_needs_more_memory_than_is_free_says_so_first(llama_f16, tmp_path, monkeypatch):
    def warnings(free_bytes):
        monkeypatch.setattr(operations, "read_host", lambda: Host(free_bytes, 2))
        options, seen = QuantizeOptions(dry_run=True), []
        operations.quantize(str(llama_f16), tmp_path / "q.gguf", [TypeTarget("IQ2_M")], options, seen.append)
        return [event.text for event in seen if isinstance(event, progress.Warning)]

    (warning,) = warnings(100 * MIB)
    assert "Only 100 MiB of memory is free" in warning
    assert warnings(100_000 * MIB) == []


def test_a_work_folder_may_be_on_another_disk_and_hold_another_jobs_progress(llama_f16, tmp_path, make, monkeypatch):
    def rename(source, target):
        if Path(source).parent != Path(target).parent:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        really(source, target)

    def interrupt(progress):
        if progress.stage == "Rounding" and progress.done > progress.total / 2:
            raise KeyboardInterrupt

    really, work = os.replace, tmp_path / "work"
    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, rename)
    with pytest.raises(KeyboardInterrupt):
        make(llama_f16, tmp_path / "a.gguf", "Q5_K_M", interrupt, work=work)
    unfinished = sorted(work.iterdir())
    assert make(llama_f16, tmp_path / "b.gguf", "Q4_K_M", work=work).header.path == tmp_path / "b.gguf"
    assert sorted(work.iterdir()) == unfinished


def test_a_model_whose_layers_cannot_run_alone_is_rounded_without_gptq(llama_f16, tmp_path, make, monkeypatch):
    monkeypatch.setattr(pipeline, "_MOST_GROUPS", 1)
    reports = []
    made = make(llama_f16, tmp_path / "q.gguf", "Q4_K_M", reports.append).header
    assert json.loads(made.metadata["edgekit.recipe"])["method"] == ["search", "head"]
    assert any("without GPTQ" in stage for stage in stages(reports))


def test_at_high_effort_the_model_writes_the_text_that_is_lacking(llama_f16, tmp_path, make, monkeypatch):
    monkeypatch.setitem(chunks.TOKENS, "high", 3072)
    reports = []
    made = make(llama_f16, tmp_path / "q.gguf", "Q4_K_M", reports.append, effort="high")
    written, read = (next(r.total for r in reports if r.stage == stage) for stage in stages(reports)[:2])
    assert stages(reports)[:2] == ["Writing calibration text", "Calibrating"]
    assert 0 < written < 3072 <= read < 3072 + chunks.BATCH
    assert json.loads(made.header.metadata["edgekit.recipe"])["effort"] == "high"


def test_later_matrices_bring_the_stream_back_to_the_originals(llama_f16, tmp_path, make, text, monkeypatch):
    def last_stream(path):
        with InstrumentedEngine(read_header(path), replace(named_profile("cpu-8gb"), threads=1), 512, 512) as engine:
            tokens = tuple(engine.call(Tokenize((text.read_text("utf-8"),)))[:256])
            return engine.call(RecordActivations(tokens, ("l_out-1",))).streams[0].astype(np.float32)

    corrected = make(llama_f16, tmp_path / "a.gguf", "Q4_K_M").header.path
    monkeypatch.setattr(Statistics, "fit", lambda _self, weights, _hessian: weights)
    plain = make(llama_f16, tmp_path / "b.gguf", "Q4_K_M").header.path
    original, better, worse = map(last_stream, (llama_f16, corrected, plain))
    assert np.linalg.norm(better - original) < 0.9 * np.linalg.norm(worse - original)


def test_a_searched_layout_that_loses_to_llama_cpps_pattern_is_not_used(llama_f16, tmp_path, make, monkeypatch):
    def misleading(_self, matrices, *_):
        return {tensor.name: 1e6 if "ffn_gate" in tensor.name else 1e-6 for tensor in matrices}

    monkeypatch.setattr(SensitivityMeter, "measure", misleading)
    sizes = {tensor.name: tensor.size for tensor in make(llama_f16, tmp_path / "q.gguf", "Q4_K_M").header.tensors}
    assert sizes["blk.0.ffn_gate.weight"] < 1.3 * sizes["blk.0.ffn_up.weight"]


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
    assert again.returncode == 0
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
        (llama_f16, tmp_path / "q.gguf", {"save_imatrix": tmp_path / "q.gguf.work/i"}, "work folder"),
        (llama_f16, tmp_path / "mine.gguf", {"overwrite": True}, "in the way"),
        (llama_f16, tmp_path / "q.gguf", {"work": tmp_path}, "give --work a new folder"),
        (llama_f16, tmp_path / "w/q.gguf", {"work": tmp_path / "w"}, "work folder"),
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
