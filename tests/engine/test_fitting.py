"""Plans against the real engine."""

import itertools
import json
import resource
import sys
from dataclasses import replace
from threading import Event

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.bench.measure import Workload, measure
from edgekit.engine import engine
from edgekit.engine.crash import EngineMemoryError
from edgekit.engine.engine import Engine
from edgekit.engine.load_request import load_request
from edgekit.engine.memory_probe import MemoryProbe
from edgekit.engine.native.memory_usage import parse_buffers
from edgekit.engine.native.sampler import top_k_candidates
from edgekit.engine.process import EngineProcess
from edgekit.engine.protocol import DryLoad, Generate, Load, Logits, ReadPeakMemory
from edgekit.model.catalog import Sampling
from edgekit.model.header import read_header
from edgekit.model.shape import read_shape
from edgekit.ops.doctor import check_architectures
from edgekit.profiles.confirm import confirm
from edgekit.profiles.layout import Overrides
from edgekit.profiles.library import named_profile
from edgekit.profiles.mtp import with_mtp
from edgekit.profiles.planner import plan_shape
from edgekit.quant.convert import convert
from edgekit.system.display import GIB, MIB
from tests.standins import checkpoints
from tests.standins.twin import SHAPES, Type, write_twin
from tests.support import edgekit

CPU = replace(named_profile("cpu-16gb"), threads=2)
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="macOS cannot limit another process's memory")


@pytest.fixture(scope="module")
def probe():
    with MemoryProbe() as running:
        yield running


def assert_as_planned(probe, path, plan):
    buffers = probe.dry_load(load_request(path, plan))
    for theirs, ours in ((buffers.kv, plan.host.kv), (buffers.recurrent, plan.host.recurrent)):
        assert f"{ours / MIB:.2f}" == f"{theirs / MIB:.2f}"  # to the last digit of the engine's log
    assert buffers.host_compute - MIB / 100 <= plan.host.compute <= buffers.host_compute + 20 * MIB


@pytest.mark.parametrize("name", ["frognano", "nanbeige", "fastcontext"])
def test_the_buffers_of_parallel_sequences_are_planned(probe, twins, twin_shapes, name):
    plan = plan_shape(twin_shapes[name], CPU, Overrides(16_384)).with_sequences()
    assert plan.sequences == 4
    assert_as_planned(probe, twins[name], plan)


@pytest.mark.parametrize("name", ["frognano", "nanbeige", "fastcontext"])
def test_buffers_equal_the_engines_own(probe, twins, twin_shapes, name):
    kv_types = ("f16", "q8_0", "q4_0", "q8_0/f16")
    grid = [Overrides(c, 0, kv, u) for c, kv, u in itertools.product((256, 5000, 131_072), kv_types, (8, 128))]
    for overrides in [*grid, Overrides(32_768, ubatch=512), Overrides(32_768, flash_attention=False)]:
        assert_as_planned(probe, twins[name], plan_shape(twin_shapes[name], CPU, overrides))


@pytest.mark.slow
def test_an_mtp_block_takes_no_memory(probe, twin_shapes, tmp_path):
    write_twin(path := tmp_path / "a.gguf", replace(SHAPES["frognano"], mtp=True), Type.IQ2_S, Type.IQ4_XS, None)
    shape = read_shape(read_header(path))
    plan = plan_shape(shape, CPU, Overrides(32_768))
    assert (plan.host.kv, shape.weight_bytes) == (1024 * MIB, twin_shapes["frognano"].weight_bytes)
    assert_as_planned(probe, path, plan)
    assert load_request(path, plan_shape(shape, named_profile("gpu-8gb"), Overrides())).gpu_layers == 34


@pytest.mark.skipif(sys.platform != "linux", reason="macOS compresses memory, so its peaks are not comparable")
@pytest.mark.parametrize(("name", "kv_type"), [("frognano", "f16"), ("nanbeige", "q8_0"), ("fastcontext", "q8_0")])
def test_the_total_is_just_above_the_peak(twins, twin_shapes, name, kv_type):
    plan = plan_shape(twin_shapes[name], CPU, Overrides(4096, 0, kv_type, ubatch=16))
    peak = measure(load_request(twins[name], plan), 1000, Workload((0,), 16, 1, 1)).peaks.ram_bytes
    assert peak <= plan.host.total <= 1.03 * peak


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="macOS compresses memory, so its peaks are not comparable")
def test_the_mtp_blocks_memory_is_in_the_plan(tmp_path):
    shape = replace(SHAPES["frognano"], layers=4, mtp=True)
    write_twin(path := tmp_path / "a.gguf", shape, Type.IQ2_S, Type.IQ4_XS, None)
    own = read_shape(read_header(path))
    alone, plan = (plan_shape(each, CPU, Overrides(4096, ubatch=16)) for each in (own, with_mtp(own)))
    with EngineProcess() as process:
        process.call(load_request(path, plan))
        process.call(Generate(range(300, 310), 3, Sampling(), stop_at_eos=False, speculate=True))
        peak = process.call(ReadPeakMemory()).ram_bytes
    assert alone.host.total < peak <= plan.host.total <= 1.12 * peak  # so short a text leaves buffers untouched


def test_an_unknown_cache_is_sized_by_the_engine(probe, twins):
    """As if edgekit did not know that three layers in four keep a state in place of a cache."""
    header = read_header(twins["small-hybrid"])
    known = probe.shape(header)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("edgekit.engine.memory_probe.read_shape", lambda _: naive)
        naive = replace(
            known,
            is_modelled=False,
            layers=tuple(replace(one, cache_values=1024, state_bytes=0) for one in known.layers),
        )
        asked = probe.shape(header)
    ours, theirs = (plan_shape(shape, CPU, Overrides(65_536)).host for shape in (known, asked))
    assert (theirs.kv, theirs.recurrent) == pytest.approx((ours.kv, ours.recurrent), rel=0.001)


@pytest.mark.slow
def test_another_architecture_is_checked_unasked(tmp_path):
    write_twin(
        path := tmp_path / "a.gguf",
        replace(SHAPES["fastcontext"], arch="maincoder", layers=2),
        Type.Q4_K,
        Type.Q6_K,
        None,
    )
    plan = json.loads(edgekit("plan", path, "--profile", "cpu-8gb", "--ctx", 8192, "--json").stdout)
    assert (plan["checked"], plan["host"]["kv"]) == (True, 2 * 8192 * 2048 * 2)


def test_a_plan_that_the_engine_finds_too_large_is_made_smaller(probe, twins, twin_shapes):
    shape, tight = twin_shapes["frognano"], replace(CPU, host_bytes=3 * GIB)
    optimistic = plan_shape(replace(shape, feed_forward=1, hidden=1), tight, Overrides(ubatch=2048))
    confirmed = confirm(probe, twins["frognano"], optimistic)
    assert (confirmed.fits, confirmed.profile) == (True, tight)
    assert confirmed.layout.context < optimistic.layout.context
    assert confirmed.host.compute == probe.dry_load(load_request(twins["frognano"], confirmed)).host_compute
    assert "needs more than was estimated" in confirmed.reasons[-1]


@pytest.fixture
def short_of_memory(monkeypatch, twins):
    class Limited(EngineProcess):
        def __init__(self):
            super().__init__()
            self.call(DryLoad(Load(twins["small-hybrid"], 256, 1, 8)))  # so that it has started
            limit = psutil.Process(self.pid).memory_info().vms + 900 * MIB
            resource.prlimit(self.pid, resource.RLIMIT_AS, (limit, limit))

    monkeypatch.setattr(engine, "EngineProcess", Limited)


@linux_only
def test_a_load_that_fails_is_replanned_and_says_so(short_of_memory, twins, twin_shapes):
    plan = plan_shape(twin_shapes["small-hybrid"], CPU, Overrides())
    with Engine(twins["small-hybrid"], plan) as running:
        *_, generation = running.generate(Generate((1, 2, 3), 2, Sampling()), Event())
        assert running.loaded.context == running.plan.layout.context
    assert len(generation.tokens) == 2
    assert running.plan.host.total < plan.host.total
    assert plan.summary in running.notices[0]
    assert running.plan.summary in running.notices[0]


@linux_only
def test_pinned_values_are_not_given_up_to_make_a_load_succeed(short_of_memory, twins, twin_shapes):
    with pytest.raises(EngineMemoryError, match="not enough memory") as failure:
        Engine(twins["small-hybrid"], plan_shape(twin_shapes["small-hybrid"], CPU, Overrides(262_144, kv_type="f16")))
    assert failure.value.of_ram


@pytest.mark.slow
def test_a_hybrid_is_wound_back_to_a_checkpoint_exactly(tmp_path):
    checkpoints.save_qwen35(tmp_path)
    load = Load(convert(str(tmp_path), tmp_path / "a.gguf").header.path, context=512, threads=1, ubatch=32)
    history, retry = tuple(range(100, 164)), tuple(range(300, 310))
    with EngineProcess() as process:
        process.call(load)
        expected = process.call(Logits(history + retry))
        process.call(replace(load, warmup_tokens=32))  # which must leave no trace
        process.call(Generate(history, 5, Sampling(), stop_at_eos=False))
        process.call(Generate((*history, 7, 8, 9), 5, Sampling(), stop_at_eos=False))
        again = process.call(Generate(history + retry[:4], 5, Sampling(), stop_at_eos=False))
        np.testing.assert_allclose(process.call(Logits(history + retry)), expected, atol=0.01 * np.abs(expected).max())
    assert again.prompt_tokens_evaluated == 4


@given(st.integers(1, 20_000), st.integers(0, 100), st.integers(0, 2**31))
def test_the_candidates_hold_the_highest_logits(size, count, seed):
    logits = np.random.default_rng(seed).permutation(size).astype(np.float32)
    listed = top_k_candidates(logits, count)
    assert len(set(listed)) == len(listed)
    assert set(np.argsort(-logits)[: count or size]) <= set(listed)


def test_a_gpu_log_is_divided_between_device_and_host():
    log = "sched_reserve:      CUDA0 compute buffer size =    86.00 MiB\n"
    log += "sched_reserve:  CUDA_Host compute buffer size =    32.00 MiB\n"
    buffers = parse_buffers(log)
    assert (buffers.device_compute, buffers.host_compute) == (86 * MIB, 32 * MIB)


def test_doctor_finds_an_architecture_that_the_engine_lacks(probe):
    check = check_architectures(probe, ("qwen35", "qwen99"))
    assert (check.status, check.detail) == ("failed", "The engine does not know qwen99.")
