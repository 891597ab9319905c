"""Multi-token prediction: one extra block predicts a token from the one before it and the hidden state before that."""

import ctypes
from collections.abc import Sequence
from dataclasses import replace

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from edgekit.engine.native import log
from edgekit.engine.native.context import Context, context_parameters, floats
from edgekit.engine.native.model import BAD_FILE_ADVICE
from edgekit.engine.protocol import Load
from edgekit.engine.speculative.learned import MAX_CATCH_UP
from edgekit.profiles.memory import DRAFT_CONTEXT, DRAFT_UBATCH

_WINDOW = DRAFT_CONTEXT - 2 * DRAFT_UBATCH  # leaves the cache room for a batch and a draft


class MtpHead:
    """It attends only to the end of a long text, and to none of what was restored from a file."""

    def __init__(self, main: Context, load: Load) -> None:
        self._main, self._width = main, llama_cpp.llama_model_n_embd(main.model.handle)
        parameters = context_parameters(replace(load, context=DRAFT_CONTEXT, ubatch=DRAFT_UBATCH, kv_type="f16"), 1)
        parameters.ctx_type = llama_cpp.LLAMA_CONTEXT_TYPE_MTP
        self._handle = llama_cpp.llama_init_from_model(main.model.handle, parameters)
        if not self._handle:
            raise log.failure("start the MTP block", f"Leave out --mtp. {BAD_FILE_ADVICE}")
        self._memory, self._batch = (
            llama_cpp.llama_get_memory(self._handle),
            llama_cpp.llama_batch_ext_init(self._handle),
        )
        for handle in (main.handle, self._handle):
            # Unmasked, since the block would else give its first token's state, and not the output's.
            llama_cpp.llama_set_embeddings_nextn(handle, True, False)
        self._hidden = np.zeros((_WINDOW, self._width), np.float16)  # the main model's, in a ring by position
        self._known = range(0)  # the positions that it holds
        self._fed = 0  # the cache holds the text up to here, and perhaps a draft after it
        self._last_batch = range(0)  # its positions
        main.listener = self

    def on_cleared(self) -> None:
        self._known = range(0)

    def on_evaluated(self, start: int, count: int) -> None:
        self._main.wait()
        rows = floats(llama_cpp.llama_get_embeddings_nextn(self._main.handle), count * self._width)
        self._hidden[np.arange(start, start + count)[-_WINDOW:] % _WINDOW] = rows.reshape(count, -1)[-_WINDOW:]
        first = self._known.start if self._known.start <= start <= self._known.stop else start
        self._known = range(max(first, start + count - _WINDOW), start + count)

    def logits_after(self, text: Sequence[int], unchanged: int) -> NDArray[np.float32] | None:
        end = len(text)
        if end - 2 not in self._known:
            return None
        start = min(self._fed, unchanged, end - 1)
        if start - 1 not in self._known or end - start > MAX_CATCH_UP:
            llama_cpp.llama_memory_clear(self._memory, False)
            start = max(self._known.start + 1, end - MAX_CATCH_UP)
        llama_cpp.llama_memory_seq_rm(self._memory, 0, start, -1)
        for at in range(start, end, DRAFT_UBATCH):
            until = min(at + DRAFT_UBATCH, end)
            self._decode(at, text[at:until], self._hidden[np.arange(at - 1, until - 1) % _WINDOW].astype(np.float32))
        self._fed = end
        return self._logits()

    def follow(self, token: int) -> NDArray[np.float32]:
        own = floats(llama_cpp.llama_get_embeddings_nextn_ith(self._handle, len(self._last_batch) - 1), self._width)
        self._decode(self._last_batch.stop, [token], own.reshape(1, -1).copy())
        return self._logits()

    def _decode(self, start: int, tokens: Sequence[int], hidden: NDArray[np.float32]) -> None:
        if start > _WINDOW:
            llama_cpp.llama_memory_seq_rm(self._memory, 0, 0, start - _WINDOW)
        llama_cpp.llama_batch_ext_clear(self._batch)
        for position, (token, row) in enumerate(zip(tokens, hidden, strict=True), start):
            index = llama_cpp.llama_batch_ext_add_token(self._batch, 0, token)
            llama_cpp.llama_batch_ext_set_pos(self._batch, index, (llama_cpp.llama_pos * 4)(*[position] * 4))
            state = llama_cpp.llama_embd(row.ctypes.data_as(ctypes.POINTER(ctypes.c_float)), 1, self._width)
            llama_cpp.llama_batch_ext_set_embd_state(self._batch, index, state)
        llama_cpp.llama_batch_ext_set_output_logits(self._batch, len(tokens) - 1, True)
        if llama_cpp.llama_process(self._handle, llama_cpp.LLAMA_PROCESS_TYPE_DECODE, self._batch):
            self._fed = 0
            raise log.failure("run the MTP block", "Leave out --mtp.")
        self._last_batch = range(start, start + len(tokens))

    def _logits(self) -> NDArray[np.float32]:
        return floats(llama_cpp.llama_get_logits_ith(self._handle, -1), self._main.model.vocabulary_size)
