import json
from contextlib import contextmanager

import gguf
import numpy as np
import pytest
import regex
import transformers
from hypothesis import given
from hypothesis import strategies as st

from edgekit.engine.logits import log_probabilities
from edgekit.engine.process import EngineProcess
from edgekit.engine.protocol import Load, Tokenize
from edgekit.model.header import read_header
from edgekit.quant import quality, texts
from edgekit.quant.convert import convert
from edgekit.quant.edits import plan_edits
from edgekit.quant.tensors import write_copy
from edgekit.quant.vocabulary import scripts
from edgekit.quant.vocabulary.alignment import Span, windows
from edgekit.quant.vocabulary.prune import Pruning, choose_tokens, template_text
from edgekit.quant.vocabulary.tokens import read_vocabulary
from edgekit.system.errors import RefusedError
from edgekit.system.progress import unreported
from tests.quant.oracle import AWKWARD_TEXTS, engine_logits, engine_tokens
from tests.standins import checkpoints
from tests.support import edgekit

FRAGMENTS = [word for text in (*scripts.samples().values(), *AWKWARD_TEXTS) for word in text.partition(" ")]
any_text = st.lists(st.text() | st.sampled_from(FRAGMENTS), max_size=6).map("".join)


def prune(base, folder, pruning, text="def main():"):
    with EngineProcess() as engine, plan_edits(base, engine, text, pruning, rotate=False) as edited:
        header = edited.materialize(base, folder, unreported)
        assert header.file_bytes == edited.header.file_bytes
        return header, edited


@contextmanager
def tokenizer_of(header):
    with EngineProcess() as process:
        process.call(Load(header.path, context=256, threads=1, ubatch=16))
        yield lambda text: process.call(Tokenize((text,)))


def check_round_trip(base, pruned):
    before, after = read_vocabulary(base), read_vocabulary(pruned)
    with tokenizer_of(base) as old, tokenizer_of(pruned) as new:

        @given(any_text)
        def check(text):
            was, tokens = old(text), new(text)
            assert b"".join(map(after.bytes_of, tokens)) == b"".join(map(before.bytes_of, was))
            if all(before.texts[token] in after.ids for token in was):
                assert [after.texts[token] for token in tokens] == [before.texts[token] for token in was]

        check()
    special = [{v.texts[t] for t in range(len(v.texts)) if v.is_special(t)} for v in (before, after)]
    assert special[0] == special[1] != set()
    key = "tokenizer.ggml.eos_token_id"
    assert after.texts[pruned.metadata[key]] == before.texts[base.metadata[key]]


@pytest.mark.slow
def test_qwens_real_vocabulary_loses_other_scripts_and_still_spells_any_text(tmp_path, llama_cpp_source):
    checkpoints.save_dense(tmp_path, vocab_size=151936, hidden_size=32, head_dim=32, tie_word_embeddings=True)
    checkpoints.qwen35_tokenizer(gguf.GGUFReader(llama_cpp_source / "models/ggml-vocab-qwen35.gguf"), tmp_path)
    base = convert(str(tmp_path), tmp_path / "base.gguf").header

    pruned, edited = prune(base, tmp_path, Pruning(("greek",)))

    check_round_trip(base, pruned)
    assert len(edited.edits.kept_tokens) < 0.7 * 151936
    assert len(edited.edits.kept_tokens) % 64 == 0
    ratios = edited.token_ratios
    assert (ratios["English and code"], ratios["greek"]) == (1, 1)
    assert min(ratios["han"], ratios["cyrillic"]) > 2
    kept = choose_tokens(vocabulary := read_vocabulary(base), Pruning(("hangul",), 50_000), (), ())
    assert sum(bool(regex.search(r"\p{Hangul}", vocabulary.bytes_of(t).decode(errors="ignore"))) for t in kept) > 1200


@pytest.mark.slow
def test_a_sentencepiece_vocabulary_still_spells_any_text(tmp_path):
    checkpoints.save_nanbeige(tmp_path)
    base = convert(str(tmp_path), tmp_path / "base.gguf").header
    pruned, edited = prune(base, tmp_path, Pruning(max_tokens=448))
    check_round_trip(base, pruned)
    assert edited.token_ratios["English and code"] > 1


def test_the_tokens_that_are_left_keep_their_logits(llama_f16, tmp_path):
    pruned, edited = prune(read_header(llama_f16), tmp_path, Pruning(max_tokens=384), "return return values")
    kept, tokens = edited.edits.kept_tokens, [5, 300, 383]
    assert len(kept) == 384
    assert engine_logits(pruned.path, tokens) == pytest.approx(
        engine_logits(llama_f16, [kept[t] for t in tokens])[kept]
    )
    protected = ["return return values", "<|im_start|>system\n", "<|im_start|>assistant\n"]
    lengths = [list(map(len, engine_tokens(path, protected))) for path in (llama_f16, pruned.path)]
    assert lengths[0] == lengths[1]


def test_quality_charges_for_the_probability_that_was_removed(llama_folder, llama_f16, tmp_path):
    base, text = read_header(llama_f16), texts.held_out()[:300]
    pruned, edited = prune(base, tmp_path, Pruning(max_tokens=448), text)
    (tokens,) = engine_tokens(llama_f16, [text])
    model = transformers.AutoModelForCausalLM.from_pretrained(llama_folder)
    logits = np.array([checkpoints.last_logits(model, tokens[:end]) for end in range(1, len(tokens))])
    left = np.exp(log_probabilities(logits))[:, edited.edits.kept_tokens].sum(axis=1)

    (found,), (other,) = (quality.measure([pruned], base, scored) for scored in (text, texts.outside()[:1500]))

    assert found.removed_probability == pytest.approx(1 - left.mean(), rel=0.02)
    assert found.kl_mean == pytest.approx(-np.log(left).mean(), rel=0.02)
    assert found.top1_agreement == pytest.approx(np.isin(logits.argmax(1), edited.edits.kept_tokens).mean(), abs=0.02)
    # Where the text has pruned tokens, the model reads their parts, and must predict each of them.
    assert other.kl_mean > found.kl_mean
    assert other.perplexity > other.base_perplexity
    with pytest.raises(RefusedError, match="different vocabularies"):
        quality.measure([base], pruned, text)


def test_the_command_reports_each_script_and_keeps_the_size(llama_folder, tmp_path, text):
    arguments = ("quantize", llama_folder, "--size", "600kB", "--calibration", text, "-o", tmp_path / "q.gguf")
    pruning = ("--prune-vocabulary", "--keep-script", "Latin, Japanese", "--keep-tokens", 384)
    done = edgekit(*arguments, *pruning, "--rotate", "--threads", 1, "--json")
    made = json.loads(done.stdout)

    assert 0.98 * 600_000 <= made["bytes"] <= 600_000
    assert (made["vocabulary"]["kept"], made["vocabulary"]["tokens"]) == (384, checkpoints.VOCABULARY)
    assert all(f"{script} +" in done.stderr for script in scripts.samples())
    assert made["quality"]["outside"]["kl_mean"] > made["quality"]["outside"]["removed_probability"] > 0.1
    arguments = (*arguments, "--force", "--dry-run")
    assert "Add that" in edgekit(*arguments, "--keep-tokens", 384).stderr
    assert "template's own are" in edgekit(*arguments, "--prune-vocabulary", "--keep-tokens", 100).stderr


@pytest.mark.parametrize("name", ["french", "han}|.", "ελληνικά"])
def test_an_unknown_script_is_refused_with_the_choices(name):
    with pytest.raises(RefusedError, match="Choose from latin, cyrillic"):
        scripts.parse_scripts([name])


@pytest.mark.parametrize(("script", "sample"), scripts.samples().items())
def test_each_sample_needs_its_own_script(script, sample):
    assert scripts.written_in(scripts.parse_scripts([script.replace("kana", "japanese")])).fullmatch(sample)
    assert not scripts.written_in(()).fullmatch(sample)


@given(st.lists(st.tuples(st.integers(1, 3), st.integers(1, 7))), st.integers(0, 1))
def test_windows_fit_both_models_and_hold_every_span(lengths, opening):
    spans, start = [Span([n] * a, [n] * b) for n, (a, b) in enumerate(lengths)], Span([-1] * opening, [-1] * opening)
    found = list(windows(spans, start, 8))
    assert [span for window in found for span in window[opening:]] == spans
    assert all(sum(len(span[side]) for span in window) <= 8 for window in found for side in (0, 1))


def test_the_words_of_the_template_for_tools_are_kept_too(llama_f16, tmp_path):
    write_copy(
        read_header(llama_f16), path := tmp_path / "a.gguf", {"tokenizer.chat_template.tool_use": "Werkzeug"}, {}
    )
    header = read_header(path)
    text = template_text(header, read_vocabulary(header))
    assert ("Werkzeug" in text, "assistant" in text) == (True, True)
