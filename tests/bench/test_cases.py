"""Which figures stand for which profile. The measurements here are made up, to stand for other machines' files."""

import csv
import io
from dataclasses import replace
from pathlib import Path

import pytest

from edgekit.bench import report
from edgekit.bench.cases import BenchOptions, Case, job_for
from edgekit.bench.chart import draw
from edgekit.bench.rows import rows_for
from edgekit.bench.tune import Tuner
from edgekit.profiles import measurements
from edgekit.profiles.detect import EngineDevice, describe
from edgekit.profiles.host import Host
from edgekit.profiles.layout import Overrides
from edgekit.profiles.library import named_profile
from edgekit.profiles.measurements import NO_RECORDS, Hardware, Measurement, Records, Speed, Tuning
from edgekit.profiles.model_file import ModelFile
from edgekit.profiles.planner import plan_shape
from edgekit.system.display import GIB, MIB
from edgekit.system.errors import RefusedError

HOST = Host(32 * GIB, 8, cpu="Ryzen")
NO_GPU = describe(HOST, [])
BIG_GPU = describe(HOST, [EngineDevice("CUDA0", "NVIDIA GeForce RTX 4090", "cuda", 22 * GIB, False)])
SMALL_GPU = describe(HOST, [EngineDevice("CUDA0", "NVIDIA GeForce GTX 1650", "cuda", 3 * GIB, False)])


@pytest.fixture
def case(twin_shapes):
    def make(profile, name="twin", records=NO_RECORDS, **overrides):
        shape, device = twin_shapes["frognano"], named_profile(profile) if isinstance(profile, str) else profile
        return Case(
            ModelFile(name, "IQ2_S", shape, Path("twin.gguf"), None),
            plan_shape(shape, device, Overrides(**overrides), records),
        )

    return make


def ran(plan, gpu, decode=123.0, prefill=4000.0):
    hardware = Hardware("Ryzen, 8 cores", gpu, "cuda" if gpu else "cpu")
    speed = Speed(0, 0.1, prefill, decode, (decode - 1, decode + 1))
    return Measurement(
        hardware, plan.shape.fingerprint, plan.layout, plan.threads, "2026", 512, 2, (speed,), GIB, 3 * GIB
    )


@pytest.mark.parametrize(
    ("machine", "runnable"),
    [(NO_GPU, {"cpu-8gb"}), (BIG_GPU, {"cpu-8gb", "gpu-4gb", "gpu-8gb"}), (SMALL_GPU, {"cpu-8gb"})],
)
def test_a_plan_runs_only_on_a_device_of_its_kind_with_room(case, machine, runnable):
    names = ("cpu-8gb", "gpu-4gb", "gpu-8gb", "apple-16gb", "rx-7600")
    jobs = {name: job for name in names if (job := job_for(case(name), machine, BenchOptions()))}
    assert set(jobs) == runnable
    assert all(job.plan.layout == case(name).plan.layout for name, job in jobs.items())


def test_a_cpu_run_is_never_a_gpu_figure(case):
    on_cpu = case("gpu-4gb", gpu_layers=0)
    assert job_for(on_cpu, NO_GPU, BenchOptions()) is None
    assert [row.source for row in rows_for(on_cpu, Records((ran(on_cpu.plan, ""),)))] == ["predicted"]


def test_a_bigger_gpu_is_named_and_does_not_replace_the_prediction(case):
    small = case("gpu-4gb")
    records = Records((ran(small.plan, "NVIDIA GeForce RTX 4090"),))
    predicted, measured = rows = list(rows_for(small, records))
    assert (predicted.decode_tps.source, measured.decode_tps.source) == ("predicted", "measured")
    assert (measured.speed_of, measured.own_speed) == ("NVIDIA GeForce RTX 4090", False)
    assert measured.gpu_bytes.value == 3 * GIB + 140 * MIB
    assert case("gpu-4gb", records=records).plan.decode_source == "predicted"
    for text in (report.as_markdown(rows), report.as_csv(rows), draw([(small, rows)], "svg").decode()):
        assert all(word in text for word in ("predicted", "measured", "RTX 4090"))


def test_an_imported_run_replaces_the_prediction_for_that_product_only(case):
    records = Records((ran(case("rtx-4060", context=8192, kv_type="q8_0").plan, "NVIDIA GeForce RTX 4060"),))
    desktop, laptop = (case(name, records=records) for name in ("rtx-4060", "rtx-4060-laptop"))
    assert (desktop.plan.decode_tps, laptop.plan.decode_source) == ((122, 124), "predicted")
    (row,) = rows_for(desktop, records)
    assert (row.decode_tps.source, row.gpu_bytes.source) == ("measured", "predicted")  # it had another context
    assert job_for(desktop, BIG_GPU, BenchOptions()) is None


def test_a_run_of_another_file_counts_for_nothing(case):
    other = replace(ran(case(NO_GPU).plan, ""), model="another")
    assert case(NO_GPU, records=Records((other,))).plan.decode_source == "predicted"


def test_each_file_gets_its_own_titled_panels(case):
    first = case("gpu-4gb", "Frog")
    cases = [replace(first, file=replace(first.file, path=None, file_type=kind)) for kind in ("IQ2_M", "Q4_K_M")]
    cases += [
        replace(first, file=replace(first.file, path=Path(name), file_type="Q8_0")) for name in ("a.gguf", "b.gguf")
    ]
    chart = draw([(one, list(rows_for(one, NO_RECORDS))) for one in cases], "svg").decode()
    for title in ("Frog IQ2_M", "Frog Q4_K_M", "a.gguf", "b.gguf"):
        assert chart.count(title) == 2


def test_a_hostile_name_stays_text(case):
    hostile = case("cpu-8gb", "=cmd|'/C calc'!A0 <b>$x^$\n\x1b[2J")
    rows = list(rows_for(hostile, NO_RECORDS))
    assert next(csv.DictReader(io.StringIO(report.as_csv(rows))))["model"].startswith("'=cmd")
    assert "\\|'/C calc'\\!A0 \\<b\\>" in report.as_markdown(rows).splitlines()[0]
    assert "&lt;b&gt;$x^$" in draw([(hostile, rows)], "svg").decode()
    assert "\x1b" not in report.as_csv(rows) + report.as_markdown(rows)


def test_tuning_takes_the_least_that_is_fastest_and_plans_use_it(case, monkeypatch):
    def on_a_machine_that_saturates(job):
        threads, ubatch = job.plan.threads, job.plan.layout.ubatch
        return ran(job.plan, "", decode=10 + min(threads, 7) + threads / 100, prefill=ubatch)

    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(16), raising=False)
    tuning = Tuner(Path("twin.gguf"), case(NO_GPU).plan, quick=True).run(on_a_machine_that_saturates)
    records = Records((), (tuning,))
    tuned = case(NO_GPU, records=records).plan
    assert (tuned.threads, tuned.layout.ubatch) == (7, 256)
    assert case(NO_GPU, records=records, threads=2).plan.threads == 2
    assert case("cpu-16gb", records=records).plan.layout.ubatch == 128


def test_a_large_tuned_micro_batch_never_costs_context(case):
    def plans(machine):
        tuning = Tuning(Hardware.of(machine, on_gpu=True), "2026", 8, 2048)
        return case(machine).plan.layout, case(machine, records=Records((), (tuning,))).plan.layout

    usual, tuned = plans(SMALL_GPU)
    assert tuned == usual
    usual, tuned = plans(BIG_GPU)
    assert tuned == replace(usual, ubatch=2048)


def test_a_short_run_keeps_the_depths_of_a_fuller_one(case):
    quick = replace(ran(case(NO_GPU).plan, "", decode=5), date="2027")
    full = ran(case(NO_GPU).plan, "", decode=4)
    full = replace(full, speeds=(*full.speeds, replace(full.speeds[0], depth=2048)))
    (merged,) = Records((quick,)).merged(Records((full,))).measurements
    assert [(speed.depth, speed.decode_tps) for speed in merged.speeds] == [(0, 5), (2048, 4)]


def test_results_of_version_1_still_open():
    records = measurements.read(Path(__file__).with_name("measurements-v1.json"))
    assert records.measurements[0].speeds[0].decode_tps > 0
    assert records.tunings[0].threads > 0


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "truncated"),
        (b"[]", "Expected `object`"),
        (b"{}", "measurements"),
        (b'{"version": 9}', "version 9"),
        (b"\xff\xfe{", "UTF-8"),
    ],
)
def test_a_file_that_is_not_results_is_refused(tmp_path, content, cause):
    (tmp_path / "a.json").write_bytes(content)
    with pytest.raises(RefusedError, match=cause):
        measurements.read(tmp_path / "a.json")
