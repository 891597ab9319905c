"""Tiny checkpoints with random weights, saved by transformers, which is then the oracle for them."""

import json
from importlib.resources import files

import gguf
import sentencepiece
import tokenizers
import torch
import transformers
from tokenizers import pre_tokenizers

VOCABULARY = 640
# Enough for so few tokens.
_TRAINING_TEXT = "\n".join(
    files("edgekit.quant").joinpath(f"calibration/{name}.txt").read_text("utf-8")
    for name in ("code", "prose", "tool_calls", "tracebacks")
)
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
)
QWEN35_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN35_ROPE = {
    "rope_type": "default",
    "rope_theta": 1e7,
    "partial_rotary_factor": 0.25,
    "mrope_section": [11, 11, 10],
    "mrope_interleaved": True,
}
QWEN2_SPLIT = QWEN35_SPLIT.replace(r"[\p{L}\p{M}]+", r"\p{L}+").replace(r"\p{M}", "")
LLAMA3_SPLIT = QWEN2_SPLIT.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
_COMMON = {
    "vocab_size": VOCABULARY,
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
}


def _byte_pair_tokenizer(model, split):
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(tokenizers.Regex(split), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    return tokenizer


def qwen35_tokenizer(vocabulary, folder):
    """Qwen3.5's own tokenizer, rebuilt from a `GGUFReader` of llama.cpp's test vocabulary."""
    texts, kinds, merges = (
        vocabulary.fields[f"tokenizer.ggml.{key}"].contents() for key in ("tokens", "token_type", "merges")
    )
    ordinary = {text: number for number, text in enumerate(texts) if kinds[number] == gguf.TokenType.NORMAL}
    tokenizer = _byte_pair_tokenizer(
        tokenizers.models.BPE(ordinary, [tuple(m.split(" ")) for m in merges]), QWEN35_SPLIT
    )
    for text, kind in zip(texts, kinds, strict=True):
        if kind in (gguf.TokenType.CONTROL, gguf.TokenType.USER_DEFINED):
            tokenizer.add_tokens(
                [tokenizers.AddedToken(text, special=kind == gguf.TokenType.CONTROL, normalized=False)]
            )
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|im_end|>").save_pretrained(folder)


def save_sentencepiece(folder):
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (folder / name).unlink()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(_TRAINING_TEXT.splitlines()),
        model_prefix=folder / "tokenizer",
        model_type="bpe",
        vocab_size=VOCABULARY - 8,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        minloglevel=2,
    )
    (folder / "added_tokens.json").write_text(
        json.dumps({"<|im_start|>": VOCABULARY - 8, "<|im_end|>": VOCABULARY - 7})
    )
    return sentencepiece.SentencePieceProcessor(model_file=str(folder / "tokenizer.model"))


def save_exported_sentencepiece(folder, adds_space):
    """Only the tokenizer.json that transformers makes of a SentencePiece model."""
    save_sentencepiece(folder)
    tokenizer = transformers.LlamaTokenizer.from_pretrained(folder, add_prefix_space=adds_space)
    tokenizer.save_pretrained(folder)
    (folder / "tokenizer.model").unlink()
    return tokenizer


def save_tokenizer(folder, split=QWEN35_SPLIT):
    tokenizer = _byte_pair_tokenizer(tokenizers.models.BPE(), split)
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=VOCABULARY - 8,  # real checkpoints pad their embeddings, too
        special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([_TRAINING_TEXT], trainer)
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|im_end|>")
    wrapped.chat_template = TEMPLATE
    wrapped.save_pretrained(folder)


def save_dense(folder, family="Llama", dtype=torch.float32, shard_size="1GB", **overrides):
    config = getattr(transformers, f"{family}Config")(**_COMMON | {"num_hidden_layers": 2} | overrides)
    return _save(getattr(transformers, f"{family}ForCausalLM"), config, folder, dtype, shard_size)


def save_nanbeige(folder, **keys):
    """Returns the Llama model that holds its weights; the loop is the caller's to run."""
    model = save_dense(folder, head_dim=128, shard_size="2MB")
    config = json.loads((folder / "config.json").read_text("utf-8"))
    remote_code = {"auto_map": {"AutoModel": "modeling_nanbeige.Model"}}
    config |= {"architectures": ["NanbeigeForCausalLM"], "model_type": "nanbeige", "num_loops": 2} | remote_code | keys
    (folder / "config.json").write_text(json.dumps(config), "utf-8")
    (folder / "modeling_nanbeige.py").write_text("raise SystemExit('remote code ran')")
    save_sentencepiece(folder)
    return model


def save_qwen35(folder, dtype=torch.float32):
    """With vision parts, as FrogNano has, and more value heads than key heads."""
    text = _COMMON | {
        "num_hidden_layers": 4,
        "head_dim": 256,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 4,
        "linear_key_head_dim": 64,
        "linear_value_head_dim": 64,
        "tie_word_embeddings": True,
        "mtp_num_hidden_layers": 1,
        "rope_parameters": QWEN35_ROPE,
    }
    vision = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 256}
    config = transformers.Qwen3_5Config(text_config=text, vision_config=vision, tie_word_embeddings=True)
    return _save(transformers.Qwen3_5ForConditionalGeneration, config, folder, dtype, "1GB")


def last_logits(model, tokens):
    with torch.no_grad():
        return model(input_ids=torch.tensor([tokens])).logits[0, -1].numpy()


def _save(model_class, config, folder, dtype, shard_size):
    torch.manual_seed(0)
    model = model_class(config).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            # Fresh norms are all alike and fresh attention is almost uniform, which would hide most mistakes.
            parameter.add_(torch.randn_like(parameter) * (0.2 if parameter.ndim == 1 else 0.06))
            parameter.copy_(parameter.to(dtype))
    tables = {name: buffer.clone() for name, buffer in model.named_buffers()}
    model.to(dtype).save_pretrained(folder, max_shard_size=shard_size)
    model.float()
    for name, buffer in model.named_buffers():
        buffer.copy_(tables[name])  # the round trip would have coarsened the rope table
    save_tokenizer(folder)
    return model
