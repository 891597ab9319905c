"""Choose the tokens to keep, and the changes to a GGUF that remove the rest."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from gguf import Keys, TokenType

from edgekit.chat.template import ChatTemplate, TemplateMessage
from edgekit.engine.protocol import Loaded
from edgekit.model.header import PRUNED_VOCABULARY, Header, read_array
from edgekit.quant.tensors import Metadata
from edgekit.quant.vocabulary.scripts import written_in
from edgekit.quant.vocabulary.tokens import BPE, SENTENCEPIECE, Vocabulary, split_merge
from edgekit.system.errors import RefusedError

HAS_ROW_PER_TOKEN = re.compile(r"(token_embd|output|.*\.(embed_tokens|shared_head_head))\.(weight|bias)")
_ROW_MULTIPLE = 64  # ggml's fastest kernels need whole groups of rows
_SUPPRESSED = "tokenizer.ggml.suppress_tokens"


@dataclass(frozen=True)
class Pruning:
    scripts: tuple[str, ...] = ()  # to keep, besides Latin and symbols
    max_tokens: int | None = None


def choose_tokens(vocabulary: Vocabulary, pruning: Pruning, named: Iterable[int], used: Iterable[int]) -> list[int]:
    """The ids to keep, in order. `named` ones always stay, and `used` ones come before the rest."""
    if vocabulary.model not in (BPE, SENTENCEPIECE):
        raise RefusedError(f"A {vocabulary.model} vocabulary cannot be pruned. Leave out --prune-vocabulary.")
    kept: set[int] = set()
    for token in (*named, *_needed(vocabulary)):
        kept |= {token} if vocabulary.is_special(token) else vocabulary.ancestors(token, kept)
    limit = len(vocabulary.texts) if pruning.max_tokens is None else pruning.max_tokens
    if len(kept) > limit:
        raise RefusedError(
            f"Bytes, special tokens and the chat template's own are {len(kept):,}. Give --keep-tokens that or more."
        )

    def add(tokens: Iterable[int], up_to: int) -> None:
        for token in tokens:
            if len(kept) >= up_to:
                return
            if len(kept) + len(new := vocabulary.ancestors(token, kept)) <= up_to:
                kept.update(new)

    add((*sorted(set(used)), *_of_scripts(vocabulary, pruning.scripts)), limit)
    add(range(len(vocabulary.texts)), min(limit, len(kept) + -len(kept) % _ROW_MULTIPLE))
    return sorted(kept)


def named_tokens(header: Header) -> dict[str, int]:
    """The tokens that the metadata gives a role, such as the end of a turn, by key."""
    count = len(header.metadata[Keys.Tokenizer.LIST])
    return {key: token for key, token in header.metadata.items() if key.endswith("_token_id") and token in range(count)}


def template_text(header: Header, vocabulary: Vocabulary) -> str:
    """What the chat templates write around messages. A role's name, such as `assistant`, is an ordinary token."""
    special = tuple(text for token, text in enumerate(vocabulary.texts) if vocabulary.is_special(token))
    messages, parts = [TemplateMessage("system", "-"), TemplateMessage("user", "-")], []
    for source in dict.fromkeys((header.chat_template, header.tool_template or header.chat_template)):
        template = ChatTemplate(source, Loaded(0, special, "", "", adds_bos=False), thinking=True)
        parts.append(source.replace(r"\n", "\n"))  # the source has the branches that are not rendered here
        with suppress(RefusedError):  # a model that the agent cannot use may still be quantized
            parts += template.render_start(messages, ())
            parts += template.render_continuation([TemplateMessage("tool", "-")], ())
    return "".join(parts)


def pruned_metadata(header: Header, vocabulary: Vocabulary, kept: Sequence[int]) -> Metadata:
    new_ids = {old: new for new, old in enumerate(kept)}
    metadata: Metadata = {key: new_ids[token] for key, token in named_tokens(header).items()}
    for key in (Keys.Tokenizer.LIST, Keys.Tokenizer.TOKEN_TYPE, Keys.Tokenizer.SCORES):
        if values := read_array(header, key):
            metadata[key] = [values[token] for token in kept]
    metadata[PRUNED_VOCABULARY] = hashlib.sha256(repr(kept).encode()).hexdigest()
    if vocabulary.merges:
        # llama.cpp would apply a merge whose result is gone, and then silently lose that text.
        texts = {vocabulary.texts[token] for token in kept}
        pairs = map(split_merge, vocabulary.merges)
        merges = metadata[Keys.Tokenizer.MERGES] = [f"{a} {b}" for a, b in pairs if texts.issuperset((a, b, a + b))]
        if not merges:
            raise RefusedError("That would leave only single bytes. Give a larger --keep-tokens.")
    if _SUPPRESSED in header.metadata:
        metadata[_SUPPRESSED] = [new_ids[token] for token in read_array(header, _SUPPRESSED) if token in new_ids]
    if (key := f"{header.architecture}.vocab_size") in header.metadata:
        metadata[key] = len(kept)
    return metadata


def _needed(vocabulary: Vocabulary) -> Iterator[int]:
    """Single bytes spell any text, and llama.cpp finds several special tokens by their spelling."""
    for token, kind in enumerate(vocabulary.types):
        if vocabulary.is_special(token) or (kind != TokenType.UNUSED and len(vocabulary.bytes_of(token)) == 1):
            yield token


def _of_scripts(vocabulary: Vocabulary, scripts: Iterable[str]) -> list[int]:
    """The tokens of Latin and these scripts, in an order that cuts each script by the same share.

    Within a script, lower ids are the more common. A part of a character stays only where a whole one needs it.
    """
    chosen = ("latin", *scripts)
    patterns = [written_in(chosen[: count + 1]) for count in range(len(chosen))]
    groups: list[list[int]] = [[] for _ in chosen]
    for token in (token for token, kind in enumerate(vocabulary.types) if kind == TokenType.NORMAL):
        text = vocabulary.bytes_of(token).decode(errors="surrogateescape")
        for group, pattern in zip(groups, patterns, strict=True):
            if pattern.fullmatch(text):
                group.append(token)
                break
    ranked = ((at / len(group), token) for group in groups for at, token in enumerate(group))
    return [token for _, token in sorted(ranked)]
