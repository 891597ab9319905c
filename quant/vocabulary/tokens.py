"""A GGUF's tokens: their bytes, and the merges that make each."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from gguf import Keys, TokenType

from edgekit.model.header import Header, read_array

BPE, SENTENCEPIECE = "gpt2", "llama"

# Byte-level BPE writes each byte as a printable character: itself if it is one, else the next from U+0100 on.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_TO_BYTE = dict(enumerate(sorted(set(range(256)).difference(_PRINTABLE)), 0x100))


@dataclass(frozen=True)
class Vocabulary:
    model: str
    texts: Sequence[str]  # as the file spells them
    types: Sequence[int]
    merges: Sequence[str]

    @cached_property
    def ids(self) -> dict[str, int]:
        return {text: token for token, text in enumerate(self.texts)}

    def is_special(self, token: int) -> bool:
        return self.types[token] in (TokenType.CONTROL, TokenType.USER_DEFINED, TokenType.UNKNOWN)

    def bytes_of(self, token: int) -> bytes:
        text = self.texts[token]
        if self.types[token] == TokenType.BYTE:
            return bytes([int(text[3:5], 16)])
        if self.model == BPE and not self.is_special(token):
            return text.translate(_TO_BYTE).encode("latin-1", "replace")
        return text.replace("▁", " ").encode(errors="replace")

    def ancestors(self, token: int, known: set[int]) -> set[int]:
        """The token and all that merge into it, directly or not. `known` ones are left out, with their own."""
        found, pending = set(), [token]
        while pending:
            if (token := pending.pop()) not in known and token not in found:
                found.add(token)
                pending += self._parts(token)
        return found

    def _parts(self, token: int) -> Iterable[int]:
        text = self.texts[token]
        if self.model == BPE:
            return (self.ids[part] for part in self._merged_from.get(text, ()) if part in self.ids)
        # SentencePiece lists no merges: any two neighbours join if the result is a token. Characters need not be.
        pairs = ((text[:at], text[at:]) for at in range(1, len(text)))
        joining = (pair for pair in pairs if all(part in self.ids or len(part) == 1 for part in pair))
        return (self.ids[part] for pair in joining for part in pair if part in self.ids)

    @cached_property
    def _merged_from(self) -> dict[str, list[str]]:
        parts: dict[str, list[str]] = defaultdict(list)
        for left, right in map(split_merge, self.merges):
            parts[left + right] += (left, right)
        return parts


def split_merge(merge: str) -> tuple[str, str]:
    at = merge.find(" ", 1)  # as llama.cpp does
    return merge[:at], merge[at + 1 :]


def read_vocabulary(header: Header) -> Vocabulary:
    texts = read_array(header, Keys.Tokenizer.LIST)
    types = read_array(header, Keys.Tokenizer.TOKEN_TYPE) or [TokenType.NORMAL] * len(texts)
    model = str(header.metadata.get(Keys.Tokenizer.MODEL))
    return Vocabulary(model, texts, types, read_array(header, Keys.Tokenizer.MERGES))
