"""A second, small model that predicts the first one's tokens."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgekit.engine.native.context import Context
from edgekit.engine.native.model import Model
from edgekit.engine.protocol import Load
from edgekit.engine.speculative.learned import MAX_CATCH_UP
from edgekit.profiles.memory import DRAFT_CONTEXT, DRAFT_UBATCH

_ROOM = 16  # for a draft


class DraftModel:
    """It sees only the end of a long text, so that its cache stays small."""

    def __init__(self, path: Path, main: Load) -> None:
        on_gpu = main.gpu_layers > 1
        load = replace(
            main,
            path=path,
            context=DRAFT_CONTEXT,
            ubatch=DRAFT_UBATCH,
            kv_type="f16",
            device=main.device if on_gpu else None,
            gpu_layers=-1 if on_gpu else 0,
            mtp=False,
        )
        self._context = Context(Model(load), load)
        self._start = 0  # of the window, in the text

    def logits_after(self, text: Sequence[int], unchanged: int) -> NDArray[np.float32]:
        context, end = self._context, len(text)
        is_behind = unchanged <= self._start or end - unchanged > MAX_CATCH_UP
        if is_behind or not self._start < end <= self._start + context.size - _ROOM:
            self._start = max(0, end - MAX_CATCH_UP)
        window = text[self._start :]
        context.rewind_for(window)
        context.extend(window[len(context.tokens) : -1])
        context.evaluate(window[-1:])
        context.checkpoint(replacing_after=0)
        return context.logits()

    def follow(self, token: int) -> NDArray[np.float32]:
        self._context.evaluate([token])
        return self._context.logits()
