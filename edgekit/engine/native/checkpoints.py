"""Checkpoints of a recurrent state, which unlike a KV cache cannot be truncated."""

import ctypes
from typing import Any

import llama_cpp

from edgekit.profiles.memory import CHECKPOINTS

_STATE_ONLY = llama_cpp.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY


class Checkpoints:
    """Keeps the latest few, or none for a model without a recurrent state."""

    def __init__(self, model: Any, context: Any) -> None:
        self._context = context
        self.is_recurrent: bool = llama_cpp.llama_model_is_hybrid(model) or llama_cpp.llama_model_is_recurrent(model)
        self._saved: list[tuple[int, ctypes.Array[ctypes.c_uint8]]] = []  # by position
        self._spare: list[ctypes.Array[ctypes.c_uint8]] = []

    def save(self, position: int, replacing_after: int) -> bool:
        """Replace the checkpoints past `replacing_after` with one here. Returns whether the state was copied."""
        if not self.is_recurrent or (self._saved and self._saved[-1][0] == position):
            return False
        self.forget_after(replacing_after)
        size = llama_cpp.llama_state_seq_get_size_ext(self._context, 0, _STATE_ONLY)
        # Allocate all buffers once and reuse them: fresh memory takes longer to fault in than the copy takes.
        while len(self._saved) + len(self._spare) < CHECKPOINTS:
            self._spare.append((ctypes.c_uint8 * size)())
        state = self._spare.pop() if self._spare else self._saved.pop(0)[1]
        if len(state) != size:
            state = (ctypes.c_uint8 * size)()
        if llama_cpp.llama_state_seq_get_data_ext(self._context, state, size, 0, _STATE_ONLY) == size:
            self._saved.append((position, state))
        return True

    def forget_after(self, position: int) -> None:
        while self._saved and self._saved[-1][0] > position:
            self._spare.append(self._saved.pop()[1])

    def restore_latest(self) -> int:
        """Restore the latest checkpoint, and return its position; 0 if there is none."""
        if not self._saved:
            return 0
        position, state = self._saved[-1]
        restored = llama_cpp.llama_state_seq_set_data_ext(self._context, state, len(state), 0, _STATE_ONLY)
        return position if restored else 0
