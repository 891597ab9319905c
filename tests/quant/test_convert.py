import json
import shutil

import numpy as np
import pytest
import sentencepiece
import torch
import transformers
from safetensors.numpy import load_file, save_file

from edgekit.errors import EdgekitError, RefusedError
from edgekit.quant.convert import convert
from edgekit.quant.quantize import bundled_calibration
from tests.quant.oracle import AWKWARD_TEXTS, TOKENS, engine_logits, engine_tokens, relative_error
from tests.standins import checkpoints

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}


@pytest.fixture
def checkpoint(llama_folder, tmp_path):
    return shutil.copytree(llama_folder, tmp_path / "my modèle")


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text("utf-8")) | changes), "utf-8")


@pytest.mark.parametrize(
    ("options", "file_type", "tolerance"),
    [
        ({}, "F32", 0.005),
        ({"tie_word_embeddings": True, "head_dim": 128, "shard_size": "1MB"}, "F16", 0.005),
        ({"rope_parameters": LLAMA3_ROPE, "dtype": torch.float16}, "F16", 0.005),
        ({"rope_parameters": {"rope_type": "linear", "rope_theta": 1e4, "factor": 2.0}}, "F16", 0.005),
        ({"dtype": torch.bfloat16}, "BF16", 0.03),
    ],
)
def test_llama_matches_transformers(tmp_path, options, file_type, tolerance):
    model = checkpoints.save_llama(tmp_path, **options)
    header = convert(str(tmp_path), tmp_path / "a.gguf", file_type=file_type).header
    assert header.file_type == file_type
    assert relative_error(engine_logits(header.path), checkpoints.last_logits(model, TOKENS)) < tolerance


def test_qwen35_matches_transformers_without_its_vision_and_mtp_tensors(tmp_path):
    model = checkpoints.save_qwen35(tmp_path)
    tensors = load_file(tmp_path / "model.safetensors")
    save_file(tensors | {"mtp.fc.weight": np.ones((4, 4), np.float32)}, tmp_path / "model.safetensors")

    result = convert(str(tmp_path), tmp_path / "a.gguf", file_type="F32")

    assert result.dropped == {"vision": sum("visual" in name for name in tensors), "MTP": 1}
    assert relative_error(engine_logits(result.header.path), checkpoints.last_logits(model, TOKENS)) < 0.005


def test_smollm2_matches_transformers(smollm2, smollm2_checkpoint):
    tokenizer = transformers.AutoTokenizer.from_pretrained(smollm2_checkpoint)
    assert engine_tokens(smollm2) == [tokenizer.encode(text) for text in AWKWARD_TEXTS]
    model = transformers.AutoModelForCausalLM.from_pretrained(smollm2_checkpoint, dtype=torch.float32)
    tokens = tokenizer.encode("def fibonacci(n):\n    if n < 2:\n        return")
    assert relative_error(engine_logits(smollm2, tokens), checkpoints.last_logits(model, tokens)) < 0.01


def test_a_byte_pair_tokenizer_matches_its_library(llama_folder, llama_f16):
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(llama_folder)
    assert engine_tokens(llama_f16) == [tokenizer.encode(text) for text in AWKWARD_TEXTS]


def test_a_sentencepiece_tokenizer_matches_its_library(checkpoint, tmp_path):
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (checkpoint / name).unlink()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(bundled_calibration().splitlines()),
        model_prefix=checkpoint / "tokenizer",
        model_type="bpe",
        vocab_size=checkpoints.VOCABULARY,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        minloglevel=2,
    )
    reference = sentencepiece.SentencePieceProcessor(model_file=str(checkpoint / "tokenizer.model"))
    path = convert(str(checkpoint), tmp_path / "a.gguf").header.path
    assert engine_tokens(path) == [reference.encode(text) for text in AWKWARD_TEXTS]


def test_files_saved_on_windows_give_the_same_model(checkpoint, tmp_path):
    clean = convert(str(checkpoint), tmp_path / "clean.gguf").header
    for path in [*checkpoint.glob("*.json"), checkpoint / "chat_template.jinja"]:
        path.write_text(path.read_text("utf-8"), "utf-8-sig", newline="\r\n")
    assert convert(str(checkpoint), tmp_path / "windows.gguf").header.path.read_bytes() == clean.path.read_bytes()
    assert clean.chat_template == checkpoints.TEMPLATE


def first_shard(folder):
    return min(folder.glob("*.safetensors"))


def poison(folder):
    tensors = load_file(first_shard(folder))
    save_file({name: values * np.nan for name, values in tensors.items()}, first_shard(folder))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (folder / "config.json").unlink(), "no config.json"),
        (lambda folder: (folder / "config.json").write_text("{"), "not valid JSON"),
        (lambda folder: edit_json(folder / "config.json", architectures=["Gemma"]), "Gemma.*F16 GGUF"),
        (lambda folder: edit_json(folder / "config.json", hidden_size="big"), "hidden_size is 'big'"),
        (lambda folder: edit_json(folder / "config.json", num_hidden_layers=3), "blk.2"),
        (lambda folder: edit_json(folder / "config.json", quantization_config={}), "already quantized"),
        (lambda folder: checkpoints.save_tokenizer(folder, split=r"\w+"), "pre-tokenizer"),
        (lambda folder: first_shard(folder).unlink(), "lacks model-00001"),
        (lambda folder: first_shard(folder).write_text("version https://git-lfs.github.com/spec/v1"), "LFS pointer"),
        (poison, "NaN"),
    ],
)
def test_a_bad_checkpoint_is_explained_and_the_old_output_survives(checkpoint, tmp_path, spoil, message):
    spoil(checkpoint)
    output = tmp_path / "out" / "a.gguf"
    output.parent.mkdir()
    output.write_text("old")
    with pytest.raises(EdgekitError, match=message):
        convert(str(checkpoint), output, overwrite=True)
    assert [path.read_text() for path in output.parent.iterdir()] == ["old"]


def test_an_existing_output_is_kept_unless_forced(llama_folder, llama_f16):
    with pytest.raises(RefusedError, match="--force"):
        convert(str(llama_folder), llama_f16)
