import json
import shutil

import numpy as np
import pytest
import transformers
from safetensors.numpy import load_file, save_file

from edgekit.model.shape import read_shape
from edgekit.quant.convert import convert
from edgekit.system.errors import RefusedError
from tests.quant.oracle import TOKENS, engine_logits, relative_error
from tests.standins import checkpoints
from tests.standins.hub import serve_hub
from tests.support import edgekit

EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"


@pytest.fixture
def edited(llama_folder, tmp_path):
    """A copy of the checkpoint, with its tensors passed through a function, and other values in its config."""

    def make(change=dict, **config):
        folder = shutil.copytree(llama_folder, tmp_path / "copy", ignore=shutil.ignore_patterns("model*"))
        tensors = {k: v for shard in llama_folder.glob("*.safetensors") for k, v in load_file(shard).items()}
        save_file(change(tensors), folder / "model.safetensors", {"format": "pt"})
        (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | config))
        return folder

    return make


def test_a_tied_head_that_differs_is_kept_as_transformers_keeps_it(edited, tmp_path):
    folder = edited(tie_word_embeddings=True)
    done = edgekit("convert", folder, "-o", tmp_path / "a.gguf")
    expected = checkpoints.last_logits(transformers.AutoModelForCausalLM.from_pretrained(folder), TOKENS)
    assert "the two differ, so both are kept" in done.stdout
    assert relative_error(engine_logits(tmp_path / "a.gguf"), expected) < 0.005


def test_a_tied_head_that_differs_in_one_weight_is_kept(edited, tmp_path):
    def nudged(tensors):
        tensors[HEAD] = tensors[EMBEDDING].copy()
        tensors[HEAD][-1, -1] += 1
        return tensors

    assert not read_shape(convert(str(edited(nudged, tie_word_embeddings=True)), tmp_path / "a.gguf").header).tied


@pytest.mark.parametrize("has_embedding", [True, False])
def test_a_head_that_is_the_embedding_is_stored_once(edited, tmp_path, has_embedding):
    def tied(tensors):
        tensors[HEAD] = tensors[EMBEDDING].copy() if has_embedding else tensors.pop(EMBEDDING)
        return tensors

    folder = edited(tied, tie_word_embeddings=True)
    result = convert(str(folder), tmp_path / "a.gguf")
    assert read_shape(result.header).tied
    assert (result.dropped, result.notes) == ({"tied output head": 1} if has_embedding else {}, ())


def test_a_head_on_the_hub_is_compared_except_in_a_dry_run(edited, tmp_path):
    files = {f"owner/tiny/{path.name}": path.read_bytes() for path in edited(tie_word_embeddings=True).iterdir()}
    arguments = ("quantize", "owner/tiny", "--type", "Q8_0", "-o", tmp_path / "a.gguf", "--json")
    with serve_hub(files, tmp_path / "cache") as (environment, requests):
        assert edgekit(*arguments, "--dry-run", env=environment).returncode == 0
        assert {request.startswith("part of") for request in requests if request.endswith(".safetensors")} == {True}
        done = edgekit(*arguments, env=environment)
    assert "both are kept" in done.stderr
    assert "output.weight" in json.loads(done.stdout)["tensors"]


@pytest.mark.parametrize(
    "rename",
    [
        lambda name: name.replace("model.", "model.language_model.language_model.", 1),
        lambda name: f"language_model.{name}",
        lambda name: f"_orig_mod.base_model.model.{name}",
        lambda name: name.removeprefix("model."),
    ],
)
def test_names_under_a_wrapper_convert(edited, llama_f16, tmp_path, rename):
    folder = edited(lambda tensors: {rename(name): values for name, values in tensors.items()})
    assert (engine_logits(convert(str(folder), tmp_path / "a.gguf").header.path) == engine_logits(llama_f16)).all()


@pytest.mark.parametrize("declared", [600, 1000])
def test_the_embedding_says_how_large_the_vocabulary_is(edited, tmp_path, declared):
    result = convert(str(edited(vocab_size=declared)), tmp_path / "a.gguf")
    assert len(engine_logits(result.header.path)) == checkpoints.VOCABULARY
    assert f"{declared:,} tokens" in result.notes[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t | {f"module.{HEAD}": t[HEAD] + 1}, "one tensor twice"),
        (lambda t: t | {"score.weight": np.ones((2, 256), np.float32)}, "tensor score.weight"),
        (lambda t: t | {HEAD: t[HEAD].astype(np.int8)}, "stored as I8"),
        (lambda t: t | {HEAD: t[HEAD][:-1]}, r"lm_head.weight has the shape \(639"),
        (lambda t: t | {name: t[name][:600] for name in (HEAD, EMBEDDING)}, "632 tokens.*600 rows"),
        (lambda t: {name: values for name, values in t.items() if name != HEAD}, "lacks lm_head"),
        (lambda t: {name: values for name, values in t.items() if name != EMBEDDING}, "lacks model.embed_tokens"),
    ],
)
def test_a_tensor_that_cannot_be_placed_is_refused_before_any_is_written(edited, tmp_path, change, message):
    reports = []
    with pytest.raises(RefusedError, match=message):
        convert(str(edited(change)), tmp_path / "a.gguf", on_progress=reports.append)
    assert reports == []


def test_an_unmerged_adapter_is_named(edited, tmp_path):
    ((folder := edited()) / "adapter_config.json").write_text("{}")
    assert "adapter is left out" in convert(str(folder), tmp_path / "a.gguf").notes[0]


def test_a_whole_file_wins_over_shards_that_were_left_beside_it(edited, llama_folder, tmp_path):
    folder = edited(lambda tensors: tensors | {HEAD: np.zeros_like(tensors[HEAD])})
    shutil.copytree(llama_folder, folder, dirs_exist_ok=True)
    assert not engine_logits(convert(str(folder), tmp_path / "a.gguf").header.path).any()


def test_a_start_token_that_does_not_exist_and_is_never_added_is_left_out(edited, tmp_path):
    header = convert(str(edited(bos_token_id=151_643)), tmp_path / "a.gguf").header
    assert "tokenizer.ggml.bos_token_id" not in header.metadata
