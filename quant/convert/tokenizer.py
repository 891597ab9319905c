"""Carry a checkpoint's vocabulary into GGUF metadata."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gguf import GGUFWriter, TokenType
from sentencepiece import SentencePieceProcessor

from edgekit.quant.convert.architecture import unsupported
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
_BYTE = re.compile("<0x[0-9A-F]{2}>")
_INEXACT_MERGES = (
    "llama.cpp joins any two tokens that make a third, and this tokenizer only some, so a few words split differently."
)


@dataclass
class CheckpointVocabulary:
    model: str
    pre_tokenizer: str
    tokens: dict[int, tuple[str, TokenType]]
    adds_bos: bool
    merges: list[str] = field(default_factory=list)
    scores: dict[int, float] = field(default_factory=dict)
    adds_space: bool = False  # SentencePiece's, before the first word
    special_ids: dict[str, int] = field(default_factory=dict)  # by role
    notes: tuple[str, ...] = ()


def read_tokenizer(source: CheckpointFiles, model_config: Mapping[str, Any]) -> CheckpointVocabulary:
    config = source.read_json("tokenizer_config.json") or {}
    tokenizer_json = source.read_json("tokenizer.json")
    vocabulary = _read_ordinary_tokens(source, tokenizer_json, config)
    added = {token_id: {"content": text} for text, token_id in (source.read_json("added_tokens.json") or {}).items()}
    added |= {int(token_id): token for token_id, token in config.get("added_tokens_decoder", {}).items()}
    added |= {token["id"]: token for token in (tokenizer_json or {}).get("added_tokens", [])}
    for token_id, token in added.items():
        if vocabulary.tokens.get(token_id, ("", None))[1] != TokenType.UNKNOWN:
            control = token.get("special") or token["content"].startswith("<|")
            vocabulary.tokens[token_id] = token["content"], TokenType.CONTROL if control else TokenType.USER_DEFINED
    vocabulary.special_ids = _special_ids(vocabulary, config, model_config)
    return vocabulary


def write_tokenizer(vocabulary: CheckpointVocabulary, size: int, writer: GGUFWriter) -> None:
    """`size` is the embedding's number of rows, which publishers often round up."""
    if (needed := 1 + max(vocabulary.tokens)) > size:
        raise RefusedError(
            f"The tokenizer has {needed:,} tokens, and the model's embedding {size:,} rows. "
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
        writer.add_add_space_prefix(vocabulary.adds_space)
    else:
        writer.add_token_merges(vocabulary.merges)
    for role, token_id in vocabulary.special_ids.items():
        if token_id < size:
            writer.add_uint32(f"tokenizer.ggml.{role}_token_id", token_id)
        elif role != "bos" or vocabulary.adds_bos:  # llama.cpp would use another token in its place
            raise ValueError(f"{role}_token_id is {token_id}, and there are {size:,} tokens")


def _read_ordinary_tokens(
    source: CheckpointFiles, tokenizer_json: dict[str, Any] | None, config: dict[str, Any]
) -> CheckpointVocabulary:
    if tokenizer_json and not tokenizer_json["model"].get("byte_fallback"):
        return _read_bpe(tokenizer_json, config)
    if path := source.find("tokenizer.model"):
        return _read_sentencepiece(path, config)
    if tokenizer_json:
        return _read_exported_sentencepiece(tokenizer_json, config)
    raise RefusedError(f"{source.label} has no tokenizer.json. Copy it there from the model's repository.")


def _read_bpe(tokenizer_json: dict[str, Any], config: dict[str, Any]) -> CheckpointVocabulary:
    model = tokenizer_json["model"]
    steps = tuple(map(_pre_tokenizer_key, _steps(tokenizer_json.get("pre_tokenizer"), "pretokenizers")))
    if model["type"] != "BPE" or steps not in PRE_TOKENIZERS:
        raise unsupported("this tokenizer: its pre-tokenizer is not one that edgekit knows")
    return CheckpointVocabulary(
        "gpt2",
        PRE_TOKENIZERS[steps],
        {token_id: (text, TokenType.NORMAL) for text, token_id in model["vocab"].items()},
        adds_bos=_adds_bos(tokenizer_json, config),
        merges=list(map(" ".join, _merges(model))),
    )


def _read_exported_sentencepiece(tokenizer_json: dict[str, Any], config: dict[str, Any]) -> CheckpointVocabulary:
    """transformers turns SentencePiece's scores into an order of merges. This turns them back."""
    model, adds_space, notes = tokenizer_json["model"], False, []
    steps = _steps(tokenizer_json.get("normalizer"), "normalizers")
    for step in steps + _steps(tokenizer_json.get("pre_tokenizer"), "pretokenizers"):
        match step:
            case {"type": "Prepend", "prepend": "▁"}:
                adds_space = True
            case {"type": "Metaspace", "replacement": "▁"}:
                adds_space |= step.get("prepend_scheme") != "never" and step.get("add_prefix_space", True)
                if step.get("prepend_scheme") == "first":
                    notes.append("llama.cpp puts a space after each special token, and transformers does not.")
            case {"type": "Replace", "pattern": {"String": " "}, "content": "▁"} | {
                "type": "Replace",
                "pattern": {"Regex": r"\A▁"},
                "content": "▁▁",
            }:
                pass  # as llama.cpp does
            case _:
                raise unsupported(f"this tokenizer: llama.cpp's SentencePiece has no {step['type']} step")
    if model["type"] != "BPE":
        raise unsupported(f"a {model['type']} tokenizer")
    ids, merges = model["vocab"], _merges(model)
    kinds = dict.fromkeys(filter(_BYTE.fullmatch, ids), TokenType.BYTE)
    if len(kinds) < 256:  # llama.cpp aborts on the first character that needs one
        raise ValueError(f"it has {len(kinds)} of the 256 byte tokens")
    kinds[model.get("unk_token") or _token_text(config, "unk")] = TokenType.UNKNOWN
    scores = {token_id: -float(len(merges)) for token_id in ids.values()}
    scores |= {ids[left + right]: -float(rank) for rank, (left, right) in reversed(list(enumerate(merges)))}
    ordinary = ids.keys() - kinds.keys() - {token["content"] for token in tokenizer_json.get("added_tokens", [])}
    pairs = {(text[:at], text[at:]) for text in ordinary for at in range(1, len(text))}
    if {pair for pair in pairs if ordinary.issuperset(pair)}.difference(merges):
        notes.append(_INEXACT_MERGES)
    return CheckpointVocabulary(
        "llama",
        "default",
        {token_id: (text, kinds.get(text, TokenType.NORMAL)) for text, token_id in ids.items()},
        adds_bos=_adds_bos(tokenizer_json, config),
        scores=scores,
        adds_space=adds_space,
        notes=tuple(notes),
    )


def _merges(model: dict[str, Any]) -> list[tuple[str, ...]]:
    return [tuple(merge.split(" ") if isinstance(merge, str) else merge) for merge in model["merges"]]


def _adds_bos(tokenizer_json: dict[str, Any], config: dict[str, Any]) -> bool:
    steps = _steps(tokenizer_json.get("post_processor"), "processors")
    return bool(config.get("add_bos_token")) or any("SpecialToken" in s["single"][0] for s in steps if "single" in s)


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


def _read_sentencepiece(path: Path, config: dict[str, Any]) -> CheckpointVocabulary:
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
    return CheckpointVocabulary(
        "llama",
        "default",
        {i: (model.id_to_piece(i), next((kind for kind in tests if tests[kind](i)), TokenType.NORMAL)) for i in ids},
        adds_bos=config.get("add_bos_token") is not False,
        scores={i: model.get_score(i) for i in ids},
        adds_space=config.get("add_prefix_space") is not False and model.normalize("a").startswith("▁"),
    )


def _special_ids(
    vocabulary: CheckpointVocabulary, config: dict[str, Any], model_config: Mapping[str, Any]
) -> dict[str, int]:
    ids = {text: token_id for token_id, (text, _) in vocabulary.tokens.items()}
    unknown = [token_id for token_id, (_, kind) in vocabulary.tokens.items() if kind == TokenType.UNKNOWN]
    found = {"unknown": unknown[0]} if unknown else {}
    for role in ("bos", "eos"):
        # The tokenizer wins over config.json: FrogNano's config names the end of a text, not of a turn.
        token_id = ids.get(_token_text(config, role), model_config.get(f"{role}_token_id"))
        token_id = token_id[0] if isinstance(token_id, list) else token_id
        if token_id is not None and token_id >= 0:
            found[role] = token_id
    return found


def _token_text(config: dict[str, Any], role: str) -> str:
    token = config.get(f"{role}_token")
    return str(token["content"] if isinstance(token, dict) else token or "")
