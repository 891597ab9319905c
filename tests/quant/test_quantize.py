import numpy as np
import pytest
import torch
import transformers

from edgekit.engine.process import EngineProcess
from edgekit.engine.protocol import Calibrate
from edgekit.errors import RefusedError
from edgekit.quant.quantize import TYPES, bundled_calibration, quantize
from tests.quant.oracle import engine_logits, engine_tokens, relative_error
from tests.standins import checkpoints
from tests.support import PNG

TEXT = bundled_calibration()[:600]


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text.txt").write_text(TEXT, "utf-8")
    return tmp_path / "text.txt"


def test_importance_is_the_mean_square_of_each_input_as_transformers_sees_it(llama_folder, llama_f16):
    model, seen = transformers.AutoModelForCausalLM.from_pretrained(llama_folder), {}
    watched = {"blk.0.attn_q.weight": "0.self_attn.q_proj", "blk.1.ffn_down.weight": "1.mlp.down_proj"}
    for name, module in watched.items():
        model.model.layers.get_submodule(module).register_forward_pre_hook(
            lambda _module, inputs, name=name: seen.update({name: inputs[0][0].square().mean(0).numpy()})
        )
    with torch.no_grad():
        model(torch.tensor(engine_tokens(llama_f16, [TEXT])))

    with EngineProcess() as process:
        importance = process.call(Calibrate(llama_f16, TEXT, threads=2))

    assert len(importance) == 2 * 7
    for name in watched:
        np.testing.assert_allclose(importance[name], seen[name], rtol=0.02)


@pytest.mark.parametrize("file_type", TYPES)
def test_every_type_is_made_and_still_resembles_the_model(llama_f16, tmp_path, text, file_type):
    result = quantize(str(llama_f16), tmp_path / "q.gguf", file_type.lower(), calibration=text)
    assert (result.header.file_type, result.fallbacks, result.uncalibrated) == (file_type, (), ())
    assert result.header.file_bytes < 0.6 * llama_f16.stat().st_size
    error = relative_error(engine_logits(result.header.path, [7]), engine_logits(llama_f16, [7]))
    assert error < (0.05 if file_type == "Q8_0" else 0.9)  # unrelated scores would give 1.4


def test_a_hybrid_checkpoint_goes_straight_to_iq2_m_with_progress(tmp_path):
    checkpoints.save_qwen35(tmp_path / "checkpoint")
    reports = []
    result = quantize(str(tmp_path / "checkpoint"), tmp_path / "out/q.gguf", "IQ2_M", on_progress=reports.append)
    assert next(iter(result.header.bytes_by_type)) == "IQ2_S"
    assert result.uncalibrated == ()
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["q.gguf"]
    for stage in ("Converting", "Calibrating", "Quantizing"):
        shares = [report.done / report.total for report in reports if report.stage == stage]
        assert shares == sorted(shares)
        assert shares[1] < shares[-1] == 1


def test_tensors_that_fall_back_are_reported(tmp_path, text):
    checkpoints.save_llama(tmp_path, hidden_size=192, head_dim=64, tie_word_embeddings=True)
    result = quantize(str(tmp_path), tmp_path / "q.gguf", "IQ2_M", calibration=text)
    narrow = {t.name: t.type for t in result.header.tensors if len(t.shape) == 2 and t.shape[0] == 192}
    assert {fallback.tensor: fallback.used for fallback in result.fallbacks} == narrow
    assert {(fallback.columns, fallback.block) for fallback in result.fallbacks} == {(192, 256)}


def test_an_interrupt_leaves_no_file(llama_folder, tmp_path, text):
    def interrupt(progress):
        if progress.stage == "Quantizing" and progress.done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        quantize(str(llama_folder), tmp_path / "out/q.gguf", "IQ2_M", calibration=text, on_progress=interrupt)
    assert list((tmp_path / "out").iterdir()) == []


def test_a_calibration_text_saved_on_windows_gives_the_same_file(llama_f16, tmp_path, text):
    clean = quantize(str(llama_f16), tmp_path / "a.gguf", "Q4_K_M", calibration=text).header.path.read_bytes()
    text.write_text(TEXT, "utf-8-sig", newline="\r\n")
    assert quantize(str(llama_f16), tmp_path / "b.gguf", "Q4_K_M", calibration=text).header.path.read_bytes() == clean
    text.write_text("Other words altogether. " * 20)
    assert quantize(str(llama_f16), tmp_path / "c.gguf", "Q4_K_M", calibration=text).header.path.read_bytes() != clean


@pytest.mark.parametrize(
    ("content", "message"),
    [(b" \n", "empty"), ("é".encode("utf-16"), "not UTF-8"), (PNG, "text-only"), (b"x" * 5_000_000, "over 4 MB")],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_calibration_text_is_refused(llama_f16, tmp_path, text, content, message):
    text.write_bytes(content)
    with pytest.raises(RefusedError, match=message):
        quantize(str(llama_f16), tmp_path / "q.gguf", "IQ2_M", calibration=text)


def test_sources_that_would_lose_something_are_refused(llama_f16, twins, tmp_path):
    with pytest.raises(RefusedError, match="already quantized"):
        quantize(str(twins["small-hybrid"]), tmp_path / "q.gguf", "IQ2_M")
    with pytest.raises(RefusedError, match="the source itself"):
        quantize(str(llama_f16), llama_f16, "Q8_0", overwrite=True)
