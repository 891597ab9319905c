"""Cut the calibration text into chunks of tokens, each wrapped in the model's chat template."""

from dataclasses import dataclass

import numpy as np

from edgekit.chat.template import ChatTemplate, TemplateMessage
from edgekit.engine.instrumented import InstrumentedEngine
from edgekit.engine.protocol import Loaded, Tokenize

Tokens = tuple[int, ...]

LENGTH = 512
MAX_CHUNKS = 32
PROBE_LENGTH = 128
_PROBE_PIECES = 4
_PLACEHOLDER = "EDGEKIT-TEXT"


@dataclass(frozen=True)
class Chunks:
    calibration: list[Tokens]
    probe: Tokens  # for measuring sensitivity; held out, since GPTQ looks better than it is on its own calibration


def start_token(engine: InstrumentedEngine, loaded: Loaded) -> list[int]:
    return engine.call(Tokenize((loaded.bos_text,))) if loaded.adds_bos else []


def cut(engine: InstrumentedEngine, loaded: Loaded, template: str, text: str) -> Chunks:
    """Make each chunk a short conversation: its first third is the user's, and the rest the assistant's."""
    tokens, bos = engine.call(Tokenize((text,))), start_token(engine, loaded)
    probe: list[int] = []
    piece = min(PROBE_LENGTH, len(tokens) // 2) // _PROBE_PIECES
    for start in reversed(((np.arange(_PROBE_PIECES) + 0.5) * len(tokens) / _PROBE_PIECES).astype(int)):
        probe[:0] = tokens[start : start + piece]
        del tokens[start : start + piece]

    no_frames: list[tuple[list[int], list[int]]] = [(bos, []), (bos, [])]
    frames = [_frame(engine, loaded, template, thinking) for thinking in (False, True)] if template else no_frames
    room = LENGTH - max(len(before) + len(between) for before, between in frames)
    if room < LENGTH // 2:  # a template with a long system prompt of its own
        frames, room = no_frames, LENGTH - len(bos)
    parts = np.array_split(tokens, -(-len(tokens) // room))
    # Spread over the whole text, so that a long one is not judged by its first part.
    chosen = np.linspace(0, len(parts) - 1, min(len(parts), MAX_CHUNKS)).round().astype(int)
    chunks = []
    for number, index in enumerate(chosen):
        (before, between), part = frames[number % 2], parts[index].tolist()
        chunks.append((*before, *part[: len(part) // 3], *between, *part[len(part) // 3 :]))
    return Chunks(chunks, (*bos, *probe))


def _frame(engine: InstrumentedEngine, loaded: Loaded, template: str, thinking: bool) -> tuple[list[int], list[int]]:
    """The tokens before a user's message, and those between it and the reply."""
    (prompt,) = ChatTemplate(template, loaded, thinking=thinking).render_start(
        [TemplateMessage("user", _PLACEHOLDER)], ()
    )
    before, _, between = prompt.partition(_PLACEHOLDER)
    return engine.call(Tokenize((before,))), engine.call(Tokenize((between,)))
