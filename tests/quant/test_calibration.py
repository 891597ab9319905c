"""Calibration, sensitivity and scoring, against the same sums done in transformers."""

import re
from contextlib import ExitStack
from dataclasses import replace
from unittest import mock

import gguf
import ml_dtypes
import numpy as np
import pytest
import torch
import transformers

from edgekit.engine.instrumented import InstrumentedEngine
from edgekit.engine.protocol import (
    ListSublayers,
    MeasureSensitivity,
    RecordActivations,
    RoundedMatrix,
    RunSublayer,
    Sublayer,
)
from edgekit.model.header import read_header
from edgekit.profiles.library import named_profile
from edgekit.quant import chunks, quality, sensitivity, texts
from edgekit.quant.calibrate import Calibration
from edgekit.quant.convert import convert
from edgekit.quant.sinks import AttentionSinks
from edgekit.quant.tensors import write_copy
from edgekit.quant.workfolder import save_array
from edgekit.system.errors import RefusedError
from tests.quant.oracle import TOKENS, engine_tokens, relative_error
from tests.standins import checkpoints
from tests.support import PNG

CPU = replace(named_profile("cpu-8gb"), threads=2)


@pytest.fixture
def study():
    with ExitStack() as running:
        yield lambda path, batch=512: running.enter_context(InstrumentedEngine(read_header(path), CPU, 2048, batch))


def log_probabilities(model, tokens):
    with torch.no_grad():
        return model(torch.tensor([tokens])).logits[0].log_softmax(-1).numpy()


def seen_by_transformers(model, *modules):
    seen = {}
    for name in modules:
        model.get_submodule(name).register_forward_pre_hook(
            lambda _, given, name=name: seen.update({name: given[0][0].numpy()})
        )
    log_probabilities(model, TOKENS)
    return [seen[name] for name in modules]


def test_recorded_activations_are_those_that_transformers_sees(llama_folder, llama_f16, study):
    model = transformers.AutoModelForCausalLM.from_pretrained(llama_folder)
    modules = ("model.layers.1.input_layernorm", "model.layers.1.mlp.down_proj", "lm_head")
    stream, *inputs = seen_by_transformers(model, *modules)
    engine = study(llama_f16, batch=16)

    found = engine.call(RecordActivations(TOKENS, (engine.call(ListSublayers())[1].end,)))

    assert len(found.squares) == 2 * 7 + 1
    assert relative_error(found.streams[0].astype(np.float32), stream) < 0.01
    for name, rows in zip(("blk.1.ffn_down.weight", "output.weight"), inputs, strict=True):
        assert relative_error(found.squares[name], np.square(rows).sum(axis=0)) < 0.01


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "count"), [("dense", 4), ("qwen35", 8), ("nanbeige", 8)])
def test_each_sublayer_alone_computes_what_it_does_in_the_whole_model(tmp_path, study, kind, count):
    getattr(checkpoints, f"save_{kind}")(tmp_path)
    engine, tokens = study(convert(str(tmp_path), tmp_path / "a.gguf").header.path, batch=64), tuple(range(5, 134))
    *layers, _ = engine.call(ListSublayers())
    record = RecordActivations(tokens, tuple(layer.end for layer in layers))
    streams = engine.call(record).streams.astype(np.float32)

    assert [(len(layer.groups), layer.adds_last) for layer in layers] == [(2, True)] * count
    for layer, before, after in zip(layers, [None, *streams], streams, strict=False):
        assert relative_error(engine.call(RunSublayer(tokens, layer, before)).stream, after) < 0.01
    assert np.array_equal(engine.call(record).streams, streams)  # no node stays turned off


def test_a_sublayer_uses_rounded_matrices_and_leaves_out_the_one_asked_for(llama_folder, llama_f16, study, tmp_path):
    model, rounded = transformers.AutoModelForCausalLM.from_pretrained(llama_folder), []
    for name, module in {"token_embd": "embed_tokens", "blk.0.attn_v": "layers.0.self_attn.v_proj"}.items():
        weight, kind = model.model.get_submodule(module).weight, gguf.GGMLQuantizationType.Q4_0
        (stored := gguf.quantize(weight.detach().numpy(), kind)).tofile(tmp_path / name)
        weight.data = torch.from_numpy(gguf.dequantize(stored, kind))
        rounded.append(RoundedMatrix(f"{name}.weight", "Q4_0", tmp_path / name))
    stream, inputs = seen_by_transformers(model, "model.layers.0.input_layernorm", "model.layers.0.self_attn.o_proj")
    engine = study(llama_f16)
    first = engine.call(ListSublayers())[0]

    found = engine.call(RunSublayer(TOKENS, first, None, tuple(rounded), "blk.0.attn_output.weight"))

    assert relative_error(found.inputs, inputs) < 0.01
    assert relative_error(found.stream, stream) < 0.01


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "module"), [("blk.1.ffn_up.weight", "layers.1.mlp.up_proj"), ("token_embd.weight", "embed_tokens")]
)
def test_a_probe_measures_about_what_an_error_in_the_matrix_does(tmp_path, study, name, module):
    model, tokens = checkpoints.save_dense(tmp_path, tie_word_embeddings=True), tuple(range(5, 133))
    engine = study(convert(str(tmp_path), tmp_path / "a.gguf").header.path)
    weight, before = model.model.get_submodule(module).weight, log_probabilities(model, tokens)
    errors = 0.1 * weight.detach().square().mean(1).sqrt()
    weight.data += errors[:, None] * torch.randn(weight.shape, generator=torch.Generator().manual_seed(0))
    without_gptq = (np.exp(before) * (before - log_probabilities(model, tokens))).sum(-1).mean()
    request = MeasureSensitivity(tokens, {name: errors.numpy()})

    found = engine.call(request)

    assert 0.5 * without_gptq < found < without_gptq
    if name.startswith("blk"):
        start = engine.call(ListSublayers())[3].start
        assert engine.call(replace(request, streams=(start,), start=start)) == pytest.approx(found, rel=0.01)


def test_chunks_hold_all_of_a_short_text_in_and_out_of_the_chat_template(llama_folder, llama_f16, study):
    text = " ".join(map(str, range(1000, 2000)))
    cut = chunks.cut(study(llama_f16), checkpoints.TEMPLATE, text, "medium", 4096)
    passages = list(
        map(transformers.PreTrainedTokenizerFast.from_pretrained(llama_folder).decode, map(list, cut.calibration))
    )
    assert list(map(len, cut.calibration[:4])) == list(chunks.LENGTHS)
    assert [passage.startswith("<|im_start|>user\n") for passage in passages[:4]] == [True, True, False, True]
    assert re.sub(r"[^\d ]", "", "".join(passages).replace("<|im_start|>", "")).strip() == text
    assert cut.probe != cut.check


def test_a_template_that_refuses_a_conversation_leaves_plain_text(llama_f16, study):
    engine, text = study(llama_f16), texts.held_out()[:2000]
    refusing = "{{ raise_exception('A system message must come first') }}"
    assert chunks.cut(engine, refusing, text, "low", 4096) == chunks.cut(engine, "", text, "low", 4096)


@pytest.mark.parametrize("effort", ["low", "medium"])
def test_effort_sets_how_much_of_a_long_text_is_read_from_start_to_end(llama_f16, study, effort):
    (last,) = engine_tokens(llama_f16, ["z"])[0]
    cut = chunks.cut(study(llama_f16), "", "1 " * 40_000 + "z " * 500, effort, 1024)
    assert sum(map(len, cut.calibration)) == chunks.TOKENS[effort]
    assert max(map(len, cut.calibration)) <= 1024  # GPT-2 has no position beyond
    assert [last in chunk for chunk in cut.calibration[-2:]] == [False, True]


def test_matrices_are_pooled_by_kind_and_depth(twins):
    matrices = [tensor for tensor in read_header(twins["frognano"]).tensors if len(tensor.shape) == 2]
    pools = sensitivity.pools(matrices)
    assert sorted(tensor.name for pool in pools for tensor in pool) == sorted(tensor.name for tensor in matrices)
    down = [[tensor.block for tensor in pool] for pool in pools if "ffn_down" in pool[0].name]
    assert sorted(map(len, down)) == [1, 1, 10, 10, 10]
    assert {0, 31} <= {blocks[0] for blocks in down if len(blocks) == 1}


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


def test_both_texts_are_scored_with_one_load_of_each_model(llama_f16):
    base, reports = read_header(llama_f16), []
    with mock.patch.object(quality, "InstrumentedEngine", wraps=quality.InstrumentedEngine) as load:
        (found,) = quality.report([base], base, None, reports.append)
    assert load.call_count == 2
    assert [found.outside] == quality.measure([base], base, texts.outside())
    assert {"Scoring", "Scoring on outside text"} <= {report.stage for report in reports}


def test_quality_refuses_an_unrelated_base(llama_f16, fixing_parrot):
    with pytest.raises(RefusedError, match="different vocabularies"):
        quality.measure([read_header(llama_f16)], read_header(fixing_parrot), texts.held_out())


@pytest.mark.parametrize("scored", [texts.held_out, texts.outside])
def test_a_scored_text_shares_no_long_line_with_the_calibration(scored):
    lines = [{line.strip() for line in text.splitlines()} for text in (scored(), texts.bundled_calibration())]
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


def test_sinks_are_found_by_their_size_and_told_apart_by_what_comes_before_them(tmp_path):
    openings = [(1, 2, 3), (1, 2, 3), (7, 8, 9), (4, 5, 6)]
    calibration = Calibration(tmp_path, [(*opening, *range(20)) for opening in openings], ("a", "b", "c"))
    for number in range(len(openings)):
        streams = np.ones((3, 23, 4), ml_dtypes.bfloat16)
        streams[0, 2], streams[2, 0] = 50, 50 if number < 3 else 1
        save_array(tmp_path / f"streams.{number}", streams.view(np.uint16))
    sinks = AttentionSinks(calibration)

    def kinds(start, end):
        found = (sinks.kinds(number, Sublayer(start, end, (), True, False)) for number in range(len(openings)))
        return [{position: kind for position, (_, kind) in each.items()} for each in found]

    assert kinds("a", "b") == [{0: (1,), 2: (1, 2, 3)}] * 2 + [{0: "first", 2: "later"}, {2: "later"}]
    assert kinds("b", "c") == [{0: (1,)}] * 2 + [{0: "first"}, {}]
