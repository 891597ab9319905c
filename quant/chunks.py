"""Cut the calibration text into chunks of tokens, most of them wrapped in the model's chat template."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle
from typing import Literal

import numpy as np

from edgekit.chat.template import ChatTemplate, TemplateMessage
from edgekit.engine.instrumented import InstrumentedEngine
from edgekit.engine.protocol import Loaded, Tokenize
from edgekit.system.errors import RefusedError

Tokens = tuple[int, ...]
Effort = Literal["low", "medium", "high"]
_Frame = tuple[list[int], list[int]]  # the tokens before a user's message, and those between it and the reply

BATCH = 512
LENGTHS = (512, 512, 1024, 2048)  # the long ones show copying from far back, as in an edit
TOKENS: dict[Effort, int] = {"low": 4096, "medium": 32_768, "high": 65_536}
PROBE_LENGTH = 384
_PROBE_PIECES = 3
_PROMPTS, _PROMPT_LENGTH = 128, 64
_PLACEHOLDER = "EDGEKIT-TEXT"


@dataclass(frozen=True)
class Chunks:
    calibration: list[Tokens]
    probe: Tokens  # for measuring sensitivity
    check: Tokens  # for comparing layouts: other text than the probe's
    prompts: list[Tokens]  # for the model to write more text from


def start_token(engine: InstrumentedEngine, loaded: Loaded) -> list[int]:
    return engine.call(Tokenize((loaded.bos_text,))) if loaded.adds_bos else []


def cut(engine: InstrumentedEngine, template: str, text: str, effort: Effort, trained_context: int) -> Chunks:
    """Two chunks in three are conversations, whose first third is the user's and the rest the assistant's."""
    tokens, plain = engine.call(Tokenize((text,))), (start_token(engine, engine.loaded), list[int]())
    frames: list[_Frame] = []
    with suppress(RefusedError):  # a model that the agent cannot use may still be quantized
        frames = [_frame(engine, template, thinking) for thinking in (False, True)] if template else []
    # A template may have a long system prompt of its own.
    frames = [*(frame for frame in frames if sum(map(len, frame)) < PROBE_LENGTH // 2), plain]
    probe, check = (_framed(frames[0], _pieces(tokens, shift))[:PROBE_LENGTH] for shift in (0.25, 0.75))
    starts = np.linspace(0, len(tokens), _PROMPTS, endpoint=False).astype(int)
    prompts = [
        (*before, *tokens[start : start + _PROMPT_LENGTH], *between)
        for (before, between), start in zip(cycle(frames), starts)
    ]
    return Chunks(list(_spread(tokens, frames, _lengths(TOKENS[effort], trained_context))), probe, check, prompts)


def _pieces(tokens: Sequence[int], shift: float) -> list[int]:
    length = min(PROBE_LENGTH, len(tokens) // 2) // _PROBE_PIECES
    starts = ((np.arange(_PROBE_PIECES) + shift) * len(tokens) / _PROBE_PIECES - length / 2).astype(int)
    return [token for start in starts for token in tokens[start : start + length]]


def _lengths(budget: int, trained_context: int) -> list[int]:
    longest = BATCH if budget <= sum(LENGTHS) else trained_context  # a few long chunks would show little of a text
    pattern = [each for length in LENGTHS for each in ([length] if length <= longest else [BATCH] * (length // BATCH))]
    return pattern * -(-budget // sum(LENGTHS))


def _spread(tokens: Sequence[int], frames: Sequence[_Frame], lengths: Sequence[int]) -> Iterator[Tokens]:
    """Equal gaps between the chunks, so that a long text is not judged by its first part."""
    rooms = [(frame, length - sum(map(len, frame))) for frame, length in zip(cycle(frames), lengths)]
    start, gap = 0, max(0, len(tokens) - sum(room for _, room in rooms)) // (len(rooms) - 1)
    for frame, room in rooms:
        if start + 1 < len(tokens):
            yield _framed(frame, tokens[start : start + room])
        start += room + gap


def _framed(frame: _Frame, tokens: Sequence[int]) -> Tokens:
    return (*frame[0], *tokens[: len(tokens) // 3], *frame[1], *tokens[len(tokens) // 3 :])


def _frame(engine: InstrumentedEngine, template: str, thinking: bool) -> _Frame:
    (prompt,) = ChatTemplate(template, engine.loaded, thinking=thinking).render_start(
        [TemplateMessage("user", _PLACEHOLDER)], ()
    )
    before, _, between = prompt.partition(_PLACEHOLDER)
    return engine.call(Tokenize((before,))), engine.call(Tokenize((between,)))
