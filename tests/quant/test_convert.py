import json
import shutil
import subprocess

import gguf
import numpy as np
import pytest
import torch
import transformers
from safetensors.numpy import load_file, save_file

from edgekit.engine.protocol import Tokenize
from edgekit.model.header import read_array
from edgekit.model.shape import read_shape
from edgekit.quant.convert import convert
from edgekit.quant.texts import held_out
from edgekit.system.errors import EdgekitError, RefusedError
from tests.quant.oracle import AWKWARD_TEXTS, TOKENS, ask, engine_logits, engine_tokens, relative_error
from tests.standins import checkpoints

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
YARN_ROPE = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 1024}


@pytest.fixture
def checkpoint(llama_folder, tmp_path):
    return shutil.copytree(llama_folder, tmp_path / "my modèle")


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text("utf-8")) | changes), "utf-8")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "file_type", "tolerance"),
    [
        ({}, "F32", 0.005),
        ({"tie_word_embeddings": True, "head_dim": 128, "shard_size": "1MB"}, "F16", 0.005),
        ({"rope_parameters": LLAMA3_ROPE, "dtype": torch.float16}, "F16", 0.005),
        ({"rope_parameters": {"rope_type": "linear", "rope_theta": 1e4, "factor": 2.0}}, "F16", 0.005),
        ({"dtype": torch.bfloat16}, "BF16", 0.03),
        ({"family": "Qwen2", "tie_word_embeddings": True}, "F32", 0.005),
        ({"family": "Qwen2", "dtype": torch.bfloat16, "rope_parameters": YARN_ROPE}, "F16", 0.005),
        ({"family": "Qwen3", "head_dim": 128, "tie_word_embeddings": True, "dtype": torch.bfloat16}, "F16", 0.005),
        ({"family": "Qwen3", "shard_size": "1MB", "dtype": torch.float16}, "F32", 0.005),
    ],
)
def test_a_dense_model_matches_transformers(tmp_path, options, file_type, tolerance):
    model = checkpoints.save_dense(tmp_path, **options)
    header = convert(str(tmp_path), tmp_path / "a.gguf", file_type=file_type).header
    assert header.file_type == file_type
    assert relative_error(engine_logits(header.path), checkpoints.last_logits(model, TOKENS)) < tolerance


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "has_mtp"), [(torch.float32, True), (torch.bfloat16, False)])
def test_qwen35_matches_transformers_without_its_vision_and_mtp_tensors(tmp_path, dtype, has_mtp):
    """Its config declares an MTP layer, whether the checkpoint has one or not."""
    model = checkpoints.save_qwen35(tmp_path, dtype)
    tensors = load_file(tmp_path / "model.safetensors")
    if has_mtp:
        save_file(tensors | {"mtp.fc.weight": np.ones((4, 4), np.float32)}, tmp_path / "model.safetensors")

    result = convert(str(tmp_path), tmp_path / "a.gguf", file_type="F32")

    assert result.dropped == {"vision": sum("visual" in name for name in tensors)} | ({"MTP": 1} if has_mtp else {})
    assert relative_error(engine_logits(result.header.path), checkpoints.last_logits(model, TOKENS)) < 0.005


def test_smollm2_matches_transformers(smollm2, smollm2_checkpoint):
    tokenizer = transformers.AutoTokenizer.from_pretrained(smollm2_checkpoint)
    assert engine_tokens(smollm2) == [tokenizer.encode(text) for text in AWKWARD_TEXTS]
    model = transformers.AutoModelForCausalLM.from_pretrained(smollm2_checkpoint, dtype=torch.float32)
    tokens = tokenizer.encode("def fibonacci(n):\n    if n < 2:\n        return")
    assert relative_error(engine_logits(smollm2, tokens), checkpoints.last_logits(model, tokens)) < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("skip_norm", [False, True])
def test_nanbeige_matches_a_looped_forward_pass(tmp_path, skip_norm):
    model = checkpoints.save_nanbeige(tmp_path, skip_loop_final_norm=skip_norm)
    with torch.no_grad():
        norm, model.model.norm = model.model.norm, torch.nn.Identity()
        first = model.model(input_ids=torch.tensor([TOKENS])).last_hidden_state
        second = model.model(inputs_embeds=first if skip_norm else norm(first)).last_hidden_state
        expected = model.lm_head(norm(second))[0, -1].numpy()
    header = convert(str(tmp_path), tmp_path / "a.gguf", file_type="F32").header
    assert len(read_shape(header).layers) == 4
    assert relative_error(engine_logits(header.path), expected) < 0.01


@pytest.mark.parametrize("split", ["QWEN35_SPLIT", "QWEN2_SPLIT", "LLAMA3_SPLIT"])
def test_a_byte_pair_tokenizer_matches_its_library(checkpoint, tmp_path, split):
    checkpoints.save_tokenizer(checkpoint, getattr(checkpoints, split))
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(checkpoint)
    path = convert(str(checkpoint), tmp_path / "a.gguf").header.path
    assert engine_tokens(path) == [tokenizer.encode(text) for text in AWKWARD_TEXTS]


@pytest.mark.slow
def test_qwen35s_real_vocabulary_gives_llama_cpps_token_vectors(tmp_path, llama_cpp_source):
    vectors = llama_cpp_source / "models/ggml-vocab-qwen35.gguf"
    checkpoints.save_dense(tmp_path, vocab_size=248320, hidden_size=32, head_dim=32, tie_word_embeddings=True)
    checkpoints.qwen35_tokenizer(gguf.GGUFReader(vectors), tmp_path)
    texts = vectors.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    expected = [list(map(int, line.split())) for line in vectors.with_suffix(".gguf.out").read_text().splitlines()]
    library = transformers.PreTrainedTokenizerFast.from_pretrained(tmp_path)

    found = engine_tokens(convert(str(tmp_path), tmp_path / "a.gguf").header.path, [*texts, *AWKWARD_TEXTS])

    assert len(texts) > 40
    assert found == expected + [library.encode(text) for text in AWKWARD_TEXTS]


def test_a_sentencepiece_tokenizer_matches_its_library(checkpoint, tmp_path):
    reference = checkpoints.save_sentencepiece(checkpoint)
    path = convert(str(checkpoint), tmp_path / "a.gguf").header.path
    texts = AWKWARD_TEXTS[:-1]
    assert engine_tokens(path, [*texts, "<|im_end|>"]) == [*map(reference.encode, texts), [checkpoints.VOCABULARY - 7]]


@pytest.mark.parametrize("adds_space", [True, False])
def test_a_sentencepiece_tokenizer_converts_from_tokenizer_json_alone(checkpoint, tmp_path, adds_space):
    library = checkpoints.save_exported_sentencepiece(checkpoint, adds_space)
    texts = [AWKWARD_TEXTS[0], AWKWARD_TEXTS[2], *held_out().split("\n\n")[:20]]
    texts = [text.strip() for text in texts]  # before a leading space, transformers puts no second one
    result = convert(str(checkpoint), tmp_path / "a.gguf")
    assert engine_tokens(result.header.path, texts) == [
        library.encode(text, add_special_tokens=False) for text in texts
    ]
    assert result.header.metadata["tokenizer.ggml.unknown_token_id"] == library.unk_token_id
    assert ["after each special token" in note for note in result.notes] == ([True] if adds_space else [])


def test_text_that_spells_a_sentencepiece_control_token_gains_no_space(checkpoint, tmp_path):
    reference = checkpoints.save_sentencepiece(checkpoint)
    path = convert(str(checkpoint), tmp_path / "a.gguf").header.path
    (tokens,) = ask(path, Tokenize(("UNK = '<", "unk>' + '<", "/s>'")))
    assert reference.decode(tokens) == "UNK = '<unk>' + '</s>'"


@pytest.mark.parametrize("in_files", [True, False])
def test_every_named_chat_template_is_kept(checkpoint, tmp_path, in_files):
    named = {"default": "D", "tool_use": "T", "my rag": "R"}
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(checkpoint, chat_template=named)
    (checkpoint / "chat_template.jinja").unlink()
    tokenizer.chat_template = named
    tokenizer.save_pretrained(checkpoint, save_jinja_files=in_files)
    header = convert(str(checkpoint), tmp_path / "a.gguf").header
    key = "tokenizer.chat_template"
    assert [header.metadata[key + suffix] for suffix in ("", ".tool_use", ".my_rag")] == list(named.values())
    assert (sorted(read_array(header, key + "s")), header.tool_template) == (["my_rag", "tool_use"], "T")


def test_the_index_is_followed_to_shards_with_unusual_names(checkpoint, llama_f16, tmp_path):
    index = checkpoint / "model.safetensors.index.json"
    for shard in checkpoint.glob("*.safetensors"):
        index.write_text(index.read_text().replace(shard.name, f"{shard.stem}.weights part"))
        shard.rename(checkpoint / f"{shard.stem}.weights part")
    (checkpoint / "consolidated.safetensors").write_text("not named in the index")
    assert (engine_logits(convert(str(checkpoint), tmp_path / "a.gguf").header.path) == engine_logits(llama_f16)).all()


def test_an_unknown_pre_tokenizer_is_refused_before_any_weights_are_read(checkpoint, tmp_path):
    checkpoints.save_tokenizer(checkpoint, split=r"\w+")
    for shard in checkpoint.glob("*.safetensors"):
        shard.unlink()
    with pytest.raises(RefusedError, match="pre-tokenizer"):
        convert(str(checkpoint), tmp_path / "a.gguf")


@pytest.mark.parametrize(
    ("card", "licence"),
    [
        ("---\nlicense: apache-2.0\n---\nlicense: mit\n", "apache-2.0"),
        ("---\r\nlicense: other\r\nlicense_name: 'qwen research'\r\n---\r\n", "qwen research"),
        ("---\nlicense:\n- mit\n---\n", "mit"),
        ("license: mit\n", None),
    ],
)
def test_the_licence_comes_from_the_model_card(checkpoint, tmp_path, card, licence):
    (checkpoint / "README.md").write_bytes(card.encode("utf-8-sig"))
    assert convert(str(checkpoint), tmp_path / "a.gguf").header.metadata.get("general.license") == licence


def test_what_a_killed_conversion_left_is_cleared(llama_folder, tmp_path):
    with subprocess.Popen(["true"]) as ended:
        (tmp_path / f".a.gguf.{ended.pid}.partial").touch()
    convert(str(llama_folder), tmp_path / "a.gguf")
    assert [path.name for path in tmp_path.iterdir()] == ["a.gguf"]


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
        (lambda folder: edit_json(folder / "config.json", num_hidden_layers=1), "1 layers, and the weights have 2"),
        (lambda folder: edit_json(folder / "config.json", hidden_size=128), "has the shape"),
        (lambda folder: edit_json(folder / "config.json", rms_norm_eps=float("nan")), "rms_norm_eps is nan"),
        (lambda folder: edit_json(folder / "config.json", rope_parameters={"rope_theta": 1e99}), "rope_theta is 1e"),
        (lambda folder: edit_json(folder / "config.json", quantization_config={}), "already quantized"),
        (lambda folder: (folder / "model.safetensors.index.json").unlink(), r"\.bin or \.pt files"),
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
