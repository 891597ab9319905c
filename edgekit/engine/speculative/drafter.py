"""What a drafter is, and the drafts that it proposes."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from edgekit.engine.protocol import Generate


class Region(Enum):
    """The part of a reply that a token is in. Each has its own acceptance rates."""

    PROSE = auto()  # before the first tool call
    MARKUP = auto()  # a call's tags
    LINE_START = auto()  # in a call's value; copied text mostly ends or skips here
    MID_LINE = auto()
    CODE = auto()  # in a code block, which is mostly a copy with some change
    SCHEMA = auto()  # tags that the tool's schema dictates
    CONFIDENT = auto()  # anywhere, if a learned drafter gives its token a high probability
    UNSURE = auto()

    def after(self, piece: bytes) -> "Region":
        """The region of the next token, given this token's text."""
        if self in (Region.PROSE, Region.CODE):
            if b"``" in piece:
                return Region.CODE if self is Region.PROSE else Region.PROSE
            return Region.MARKUP if b"<tool_call>" in piece else self
        if piece.endswith((b"\n", b"\\n")):  # the second is a newline in a JSON string
            return Region.LINE_START
        if self is Region.LINE_START and not piece.isspace():
            return Region.MARKUP if piece.startswith(b"<") else Region.MID_LINE
        return self


@dataclass(frozen=True)
class Draft:
    tokens: list[int]
    regions: list[Region]  # one for each token
    match_length: int  # how many preceding tokens support the draft; more predict a higher acceptance rate


class Drafter(Protocol):
    def begin(self, request: Generate) -> None:
        """Start a reply to this request."""

    def append(self, token: int) -> None:
        """Follow the reply by one sampled token."""

    def draft(self, max_tokens: int) -> Draft | None:
        """Propose the next tokens. The reply goes on as `append` says."""
