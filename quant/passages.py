"""Cut a text into the token sequences that a model is studied on."""

from dataclasses import dataclass

import numpy as np

from edgekit.engine.process import EngineProcess
from edgekit.engine.protocol import Loaded, Tokenize
from edgekit.engine.template import ChatTemplate, Message

Tokens = tuple[int, ...]

LENGTH = 512
MOST_PASSAGES = 32
PROBE_LENGTH = 128
_PROBE_PIECES = 4
_PLACEHOLDER = "EDGEKIT-TEXT"


@dataclass(frozen=True)
class Passages:
    calibration: list[Tokens]
    probe: Tokens  # kept out of the others, on which error feedback would look better than it is


def start_token(engine: EngineProcess, loaded: Loaded) -> list[int]:
    return engine.call(Tokenize((loaded.bos_text,))) if loaded.adds_bos else []


def cut(engine: EngineProcess, loaded: Loaded, template: str, text: str) -> Passages:
    """Each passage is a short conversation: its first third is the user's, and the rest the assistant's."""
    tokens, opening = engine.call(Tokenize((text,))), start_token(engine, loaded)
    probe: list[int] = []
    piece = min(PROBE_LENGTH, len(tokens) // 2) // _PROBE_PIECES
    for start in reversed(((np.arange(_PROBE_PIECES) + 0.5) * len(tokens) / _PROBE_PIECES).astype(int)):
        probe[:0] = tokens[start : start + piece]
        del tokens[start : start + piece]

    frames = [_frame(engine, loaded, template, thinking) if template else (opening, []) for thinking in (False, True)]
    room = LENGTH - max(len(before) + len(between) for before, between in frames)
    if room < LENGTH // 2:  # a template with a long system prompt of its own
        frames, room = [(opening, [])] * 2, LENGTH - len(opening)
    parts = np.array_split(tokens, -(-len(tokens) // room))
    # Spread over the whole text, so that a long one is not judged by its first part.
    chosen = np.linspace(0, len(parts) - 1, min(len(parts), MOST_PASSAGES)).round().astype(int)
    passages = []
    for number, index in enumerate(chosen):
        (before, between), part = frames[number % 2], parts[index].tolist()
        passages.append((*before, *part[: len(part) // 3], *between, *part[len(part) // 3 :]))
    return Passages(passages, (*opening, *probe))


def _frame(engine: EngineProcess, loaded: Loaded, template: str, thinking: bool) -> tuple[list[int], list[int]]:
    """The tokens before a user's message, and those between it and the reply."""
    (prompt,) = ChatTemplate(template, loaded, thinking=thinking).opening([Message("user", _PLACEHOLDER)], ())
    before, _, between = prompt.partition(_PLACEHOLDER)
    return engine.call(Tokenize((before,))), engine.call(Tokenize((between,)))
