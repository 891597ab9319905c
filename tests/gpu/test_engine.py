"""What the engine does on a GPU, against the same on the CPU."""

import random
from dataclasses import replace

import pytest

from edgekit.engine import agreement
from edgekit.engine.process import EngineProcess
from edgekit.engine.protocol import Generate, Load, Logits, SaveState, StateFile
from edgekit.model.catalog import Sampling
from edgekit.model.random_model import write_random_model
from edgekit.ops.doctor import check_logits
from edgekit.quant.convert import convert
from tests.standins import checkpoints
from tests.standins.scripted import reckless_engines

FULL, PARTIAL = 99, 2
PROMPT = tuple(random.Random(0).choices(range(10, 500), k=70))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    savers = {"hybrid": checkpoints.save_qwen35, "looped": checkpoints.save_nanbeige, "plain": checkpoints.save_dense}
    for name, save in savers.items():
        save(folder / name)
    return {name: convert(str(folder / name), folder / f"{name}.gguf").header.path for name in savers}


@pytest.fixture(params=[FULL, PARTIAL], ids=["full", "partial"])
def hybrid(request, machine, models):
    return Load(models["hybrid"], 512, 1, 32, device=machine.gpu.device, gpu_layers=request.param, mmap=False)


@pytest.mark.parametrize("layers", [FULL, PARTIAL])
@pytest.mark.parametrize("shape", ["hybrid", "looped", "plain"])
def test_logits_are_the_cpus(machine, models, shape, layers):
    load = Load(models[shape], 256, 1, 32, device=machine.gpu.device, gpu_layers=layers, mmap=False)
    assert 0 < agreement.logit_error(replace(load, op_offload=shape != "looped"), PROMPT) < 0.01


def test_doctor_passes_every_quantized_type_and_fails_wrong_logits(machine, tmp_path, monkeypatch):
    assert check_logits(machine.gpu, 1).status == "ok"
    write_random_model(other := tmp_path / "other.gguf", seed=1)
    real = agreement.some_logits
    monkeypatch.setattr(
        agreement, "some_logits", lambda load, prompt: real(replace(load, path=other) if load.device else load, prompt)
    )
    assert check_logits(machine.gpu, 1).status == "failed"


def assert_close(found, expected):
    assert agreement.relative_error(found[None], expected[None]) < 0.01


def test_a_hybrid_rewinds_to_a_checkpoint(hybrid):
    history, retry = PROMPT[:64], tuple(range(300, 310))
    with EngineProcess() as process:
        process.call(hybrid)
        expected = process.call(Logits(history + retry))
        process.call(Logits((1, 2)))
        process.call(Generate(history, 5, Sampling(), stop_at_eos=False))
        process.call(Generate((*history, 7, 8, 9), 5, Sampling(), stop_at_eos=False))
        again = process.call(Generate(history + retry[:4], 5, Sampling(), stop_at_eos=False))
        assert_close(process.call(Logits(history + retry)), expected)
    assert again.prompt_tokens_evaluated == 4


def test_speculation_leaves_the_text_as_it_is(hybrid):
    request = Generate(PROMPT[:40], 48, Sampling(0), stop_at_eos=False)
    with reckless_engines(), EngineProcess() as process:
        process.call(hybrid)
        plain = process.call(request)
        flawed = [7 if at % 7 == 6 else token for at, token in enumerate(plain.tokens)]
        process.call(Generate((*request.prompt[-2:], *flawed), 1, Sampling(), speculate=True))
        speculative = process.call(replace(request, speculate=True))
    assert speculative.tokens == plain.tokens
    assert 10 < speculative.accepted < speculative.drafted


@pytest.mark.parametrize("resumes_on_gpu", [True, False])
def test_saved_state_is_resumed_on_the_gpu_and_on_the_cpu(hybrid, tmp_path, resumes_on_gpu):
    with EngineProcess() as process:
        process.call(hybrid)
        process.call(Logits(PROMPT[:64]))
        assert process.call(SaveState(StateFile(tmp_path / "state", 2**30)))
        expected = process.call(Logits(PROMPT))
    with EngineProcess() as process:
        process.call(hybrid if resumes_on_gpu else replace(hybrid, device=None, gpu_layers=0))
        resumed = process.call(Generate(PROMPT[:68], 1, Sampling(), saved_states=(tmp_path / "state",)))
        assert resumed.prompt_tokens_evaluated == 4
        assert_close(process.call(Logits(PROMPT)), expected)
