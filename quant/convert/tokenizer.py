"""Carry a checkpoint's vocabulary and chat template into GGUF metadata."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gguf import GGUFWriter, TokenType
from sentencepiece import SentencePieceProcessor

from edgekit.quant.convert.architecture import Architecture, unsupported
from edgekit.quant.convert.source import CheckpointFiles
from edgekit.system.errors import RefusedError

_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?"
_SPACES = r"]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
# llama.cpp knows each way of splitting text by a name. A wrong one spoils every prompt silently, so none is guessed.
PRE_TOKENIZERS: dict[tuple[str | None, ...], str] = {
    ("words",): "gpt-2",
    ("digits", "words"): "smollm",
    (_CONTRACTIONS + r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}" + _SPACES, "bytes"): "llama-bpe",
    (_CONTRACTIONS + r"\p{L}+|\p{N}| ?[^\s\p{L}\p{N}" + _SPACES, "bytes"): "qwen2",
    (_CONTRACTIONS + r"[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}" + _SPACES, "bytes"): "qwen35",
}


@dataclass
class _Vocabulary:
    model: str
    pre_tokenizer: str
    tokens: dict[int, tuple[str, TokenType]]
    adds_bos: bool
    merges: list[str] = field(default_factory=list)
    scores: dict[int, float] = field(default_factory=dict)


def write_tokenizer(source: CheckpointFiles, architecture: Architecture, writer: GGUFWriter) -> None:
    config = source.read_json("tokenizer_config.json") or {}
    tokenizer_json = source.read_json("tokenizer.json")
    vocabulary = _read_vocabulary(source, tokenizer_json, config)
    added = {token_id: {"content": text} for text, token_id in (source.read_json("added_tokens.json") or {}).items()}
    added |= {int(token_id): token for token_id, token in config.get("added_tokens_decoder", {}).items()}
    added |= {token["id"]: token for token in (tokenizer_json or {}).get("added_tokens", [])}
    for token_id, token in added.items():
        if vocabulary.tokens.get(token_id, ("", None))[1] != TokenType.UNKNOWN:
            control = token.get("special") or token["content"].startswith("<|")
            vocabulary.tokens[token_id] = token["content"], TokenType.CONTROL if control else TokenType.USER_DEFINED

    size = architecture.vocabulary_size
    if max(vocabulary.tokens) >= size:
        raise RefusedError(
            f"The tokenizer in {source.label} has {max(vocabulary.tokens) + 1:,} tokens and the model {size:,}. "
            "Use the tokenizer that came with these weights."
        )
    rows = [vocabulary.tokens.get(token_id, (f"[PAD{token_id}]", TokenType.UNUSED)) for token_id in range(size)]
    writer.add_tokenizer_model(vocabulary.model)
    writer.add_tokenizer_pre(vocabulary.pre_tokenizer)
    writer.add_token_list([text for text, _ in rows])
    writer.add_token_types([int(kind) for _, kind in rows])
    writer.add_add_bos_token(vocabulary.adds_bos)
    if vocabulary.scores:
        writer.add_token_scores([vocabulary.scores.get(token_id, 0.0) for token_id in range(size)])
        writer.add_add_space_prefix(config.get("add_prefix_space") is not False)
    else:
        writer.add_token_merges(vocabulary.merges)
    _write_special_ids({text: token_id for token_id, (text, _) in enumerate(rows)}, config, architecture, writer)
    if template := _chat_template(source, config):
        writer.add_chat_template(template)


def _read_vocabulary(
    source: CheckpointFiles, tokenizer_json: dict[str, Any] | None, config: dict[str, Any]
) -> _Vocabulary:
    if tokenizer_json and not tokenizer_json["model"].get("byte_fallback"):
        return _read_bpe(tokenizer_json, config)
    if path := source.find("tokenizer.model"):
        return _read_sentencepiece(path, config)
    missing = "tokenizer.model" if tokenizer_json else "tokenizer.json"
    raise RefusedError(f"{source.label} has no {missing}. Copy it there from the model's repository.")


def _read_bpe(tokenizer_json: dict[str, Any], config: dict[str, Any]) -> _Vocabulary:
    model = tokenizer_json["model"]
    steps = tuple(map(_pre_tokenizer_key, _steps(tokenizer_json.get("pre_tokenizer"), "pretokenizers")))
    if model["type"] != "BPE" or steps not in PRE_TOKENIZERS:
        raise unsupported("this tokenizer: its pre-tokenizer is not one that edgekit knows")
    templates = [
        step["single"] for step in _steps(tokenizer_json.get("post_processor"), "processors") if "single" in step
    ]
    return _Vocabulary(
        "gpt2",
        PRE_TOKENIZERS[steps],
        {token_id: (text, TokenType.NORMAL) for text, token_id in model["vocab"].items()},
        adds_bos=bool(config.get("add_bos_token")) or any("SpecialToken" in single[0] for single in templates),
        merges=[merge if isinstance(merge, str) else " ".join(merge) for merge in model["merges"]],
    )


def _steps(stage: dict[str, Any] | None, members: str) -> list[dict[str, Any]]:
    """The steps of a tokenizer.json stage, which is either one step or a Sequence of them."""
    return list(stage.get(members, [stage])) if stage else []


def _pre_tokenizer_key(step: dict[str, Any]) -> str | None:
    match step:
        case {"type": "Split", "pattern": {"Regex": str(pattern)}, "behavior": "Isolated", "invert": False}:
            return pattern
        case {"type": "Digits", "individual_digits": True}:
            return "digits"
        case {"type": "ByteLevel", "add_prefix_space": False}:
            return "words" if step.get("use_regex", True) else "bytes"
    return None


def _read_sentencepiece(path: Path, config: dict[str, Any]) -> _Vocabulary:
    try:
        model = SentencePieceProcessor(model_file=str(path))
    except (OSError, RuntimeError):
        raise RefusedError(f"{path} is not a SentencePiece model. Download it again.") from None
    tests = {
        TokenType.UNKNOWN: model.is_unknown,
        TokenType.CONTROL: model.is_control,
        TokenType.UNUSED: model.is_unused,
        TokenType.BYTE: model.is_byte,
    }
    ids = range(model.vocab_size())
    return _Vocabulary(
        "llama",
        "default",
        {i: (model.id_to_piece(i), next((kind for kind in tests if tests[kind](i)), TokenType.NORMAL)) for i in ids},
        adds_bos=config.get("add_bos_token") is not False,
        scores={i: model.get_score(i) for i in ids},
    )


def _write_special_ids(
    ids: dict[str, int], config: dict[str, Any], architecture: Architecture, writer: GGUFWriter
) -> None:
    for role, write in (("bos", writer.add_bos_token_id), ("eos", writer.add_eos_token_id)):
        # The tokenizer wins over config.json: FrogNano's config names the end of a text, not of a turn.
        token = config.get(f"{role}_token")
        text = token["content"] if isinstance(token, dict) else token
        token_id = ids.get(text or "", architecture.config.get(f"{role}_token_id"))
        if token_id is not None:
            write(token_id[0] if isinstance(token_id, list) else token_id)


def _chat_template(source: CheckpointFiles, config: dict[str, Any]) -> str | None:
    template = (
        source.read_text("chat_template.jinja")
        or config.get("chat_template")
        or (source.read_json("chat_template.json") or {}).get("chat_template")
    )
    if isinstance(template, list):
        named = {entry["name"]: entry["template"] for entry in template}
        return named.get("tool_use") or named.get("default")
    return template
