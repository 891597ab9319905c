"""Calibration, sensitivity and scoring, against the same sums done in transformers."""

from contextlib import ExitStack
from dataclasses import replace

import gguf
import numpy as np
import pytest
import torch
import transformers

from edgekit.engine.instrumented import InstrumentedEngine
from edgekit.engine.protocol import MeasureSensitivity, RecordActivations
from edgekit.model.header import read_header
from edgekit.profiles.library import named_profile
from edgekit.quant import chunks, quality, texts
from edgekit.quant.convert import convert
from edgekit.quant.tensors import write_copy
from edgekit.system.errors import RefusedError
from tests.quant.oracle import TOKENS, engine_tokens, relative_error
from tests.standins import checkpoints
from tests.support import PNG

CPU = replace(named_profile("cpu-8gb"), threads=2)


@pytest.fixture
def study():
    with ExitStack() as running:

        def load(path):
            engine = running.enter_context(InstrumentedEngine(read_header(path), CPU, 512, 512))
            return engine, engine.loaded

        yield load


def log_probabilities(model, tokens):
    with torch.no_grad():
        return model(torch.tensor([tokens])).logits[0].log_softmax(-1).numpy()


def test_observed_inputs_are_those_that_transformers_sees(llama_folder, llama_f16, study):
    model, seen = transformers.AutoModelForCausalLM.from_pretrained(llama_folder), {}
    watched = {
        ("blk.0.attn_k.weight", "blk.0.attn_q.weight", "blk.0.attn_v.weight"): "model.layers.0.self_attn.q_proj",
        ("blk.1.ffn_down.weight",): "model.layers.1.mlp.down_proj",
        ("output.weight",): "lm_head",
    }
    for names, module in watched.items():
        model.get_submodule(module).register_forward_pre_hook(
            lambda _, given, key=names: seen.update({key: given[0][0].numpy()})
        )
    log_probabilities(model, TOKENS)

    inputs = study(llama_f16)[0].call(RecordActivations(TOKENS))

    assert len(inputs) == 2 * 4 + 1
    assert all(relative_error(inputs[names].astype(np.float32), seen[names]) < 0.01 for names in watched)


@pytest.mark.slow
def test_a_looped_model_shows_each_matrix_every_pass(tmp_path, study):
    checkpoints.save_nanbeige(tmp_path)
    inputs = study(convert(str(tmp_path), tmp_path / "a.gguf").header.path)[0].call(RecordActivations(TOKENS))
    assert (len(inputs["blk.0.ffn_down.weight",]), len(inputs["output.weight",])) == (2 * len(TOKENS), len(TOKENS))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "module"), [("blk.0.ffn_up.weight", "layers.0.mlp.up_proj"), ("token_embd.weight", "embed_tokens")]
)
def test_a_probe_measures_what_replacing_the_matrix_does(tmp_path, study, name, module):
    model = checkpoints.save_dense(tmp_path, tie_word_embeddings=True)
    engine, _ = study(convert(str(tmp_path), tmp_path / "a.gguf").header.path)
    weight, kind = model.model.get_submodule(module).weight, gguf.GGMLQuantizationType.Q4_0
    before, rounded = log_probabilities(model, TOKENS), gguf.quantize(weight.detach().numpy(), kind)
    rounded.tofile(tmp_path / "rounded")
    weight.data = torch.from_numpy(gguf.dequantize(rounded, kind))
    expected = (np.exp(before) * (before - log_probabilities(model, TOKENS))).sum(-1).mean()
    assert engine.call(MeasureSensitivity(TOKENS, name, "Q4_0", tmp_path / "rounded")) == pytest.approx(
        expected, rel=0.03
    )


def test_passages_go_through_the_chat_template_and_lack_the_probe(llama_folder, llama_f16, study):
    text = " ".join(map(str, range(1000, 1600)))
    cut = chunks.cut(*study(llama_f16), checkpoints.TEMPLATE, text)
    decode = transformers.PreTrainedTokenizerFast.from_pretrained(llama_folder).decode
    assert all(len(passage) <= 512 for passage in cut.calibration)
    spoken = ""
    for passage in map(decode, map(list, cut.calibration)):
        assert passage.startswith("<|im_start|>user\n")
        spoken += "".join(passage.removeprefix("<|im_start|>user\n").split("<|im_end|>\n<|im_start|>assistant", 1))
    probe = decode(list(cut.probe))
    assert len(spoken) + len(probe) == len(text)
    assert probe[:20] in text
    assert probe[:20] not in spoken


def test_quality_matches_the_same_sums_in_transformers(llama_folder, llama_f16, tmp_path):
    base = transformers.AutoModelForCausalLM.from_pretrained(llama_folder)
    other = checkpoints.save_dense(tmp_path, rms_norm_eps=1e-3)
    header, text = convert(str(tmp_path), tmp_path / "a.gguf").header, texts.held_out()[:1400]
    (tokens,) = engine_tokens(llama_f16, [text])
    windows = [tokens[:512], tokens[512:]]
    p, q = (np.vstack([log_probabilities(model, window)[:-1] for window in windows]) for model in (base, other))
    kl, following = (np.exp(p) * (p - q)).sum(-1), windows[0][1:] + windows[1][1:]

    found, same = quality.measure([header, read_header(llama_f16)], read_header(llama_f16), text)

    assert found.tokens == len(following)
    assert (found.kl_mean, found.kl_p99) == pytest.approx((kl.mean(), np.percentile(kl, 99)), rel=0.05)
    assert found.top1_agreement == pytest.approx((p.argmax(-1) == q.argmax(-1)).mean(), abs=0.02)
    assert found.perplexity == pytest.approx(np.exp(-q[np.arange(len(q)), following].mean()), rel=0.01)
    assert (same.kl_mean, same.top1_agreement, same.perplexity) == (0, 1, same.base_perplexity)


def test_the_base_reads_the_start_token_that_the_model_does(llama_f16, tmp_path):
    base = read_header(llama_f16)
    write_copy(base, tmp_path / "bos.gguf", {"tokenizer.ggml.add_bos_token": True}, {})
    (found,) = quality.measure([read_header(tmp_path / "bos.gguf")], base, texts.held_out()[:600])
    assert (found.kl_mean, found.tokens) == (0, len(engine_tokens(llama_f16, [texts.held_out()[:600]])[0]))


def test_quality_refuses_an_unrelated_base(llama_f16, fixing_parrot):
    with pytest.raises(RefusedError, match="different vocabularies"):
        quality.measure([read_header(llama_f16)], read_header(fixing_parrot), texts.held_out())


def test_the_held_out_text_shares_no_long_line_with_the_calibration():
    lines = [{line.strip() for line in text.splitlines()} for text in (texts.held_out(), texts.bundled_calibration())]
    assert [line for line in lines[0] & lines[1] if len(line) > 50 and any(map(str.isalpha, line))] == []


def test_a_project_gives_its_text_files_and_no_secrets(repository):
    (repository / ".gitignore").write_text(".env\n")
    (repository / ".env").write_text("SECRET=1")
    (repository / "logo.png").write_bytes(PNG)
    (repository / "link").symlink_to(".env")
    text = texts.read_text(repository)
    assert "def median" in text
    assert "SECRET" not in text


@pytest.mark.parametrize(
    ("content", "message"),
    [(b" \n", "empty"), ("é".encode("utf-16"), "not UTF-8"), (PNG, "text-only"), (b"x" * 5_000_000, "over 4 MB")],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_text_is_refused(text, content, message):
    text.write_bytes(content)
    with pytest.raises(RefusedError, match=message):
        texts.read_text(text)


def test_a_text_saved_on_windows_reads_the_same(text):
    clean = texts.read_text(text)
    text.write_text(clean, "utf-8-sig", newline="\r\n")
    assert texts.read_text(text) == clean
