"""A llama.cpp context: evaluate tokens, read their logits, and rewind the cache."""

import ctypes
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from edgekit.engine.native import log
from edgekit.engine.native.checkpoints import Checkpoints
from edgekit.engine.native.model import BAD_FILE_ADVICE, Model
from edgekit.engine.protocol import Load
from edgekit.engine.tokens import common_prefix_length
from edgekit.profiles.layout import cache_types
from edgekit.profiles.memory import scored_tokens
from edgekit.system.errors import EdgekitError

_FLASH_ATTENTION = {True: llama_cpp.LLAMA_FLASH_ATTN_TYPE_ENABLED, False: llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED}


class GraphHook(Protocol):
    """Reads or overwrites nodes of the compute graph, given by address, as they are computed."""

    def wants(self, node: int) -> bool: ...

    def on_computed(self, node: int) -> None: ...


class BatchListener(Protocol):
    def on_evaluated(self, start: int, count: int) -> None: ...

    def on_cleared(self) -> None: ...


@dataclass(frozen=True, eq=False)
class Fork:
    """A sequence that shares its start in the cache with the main one."""

    sequence: int
    tokens: "array[int]"


class Context:
    """A KV cache and recurrent state, and the tokens that they hold. Methods act on the main sequence."""

    def __init__(self, model: Model, request: Load) -> None:
        self.model = model
        self.ubatch = request.ubatch
        self.threads = request.threads
        self.is_on_cpu = request.device is None
        self.max_outputs = request.ubatch if request.instrumented else scored_tokens(request.ubatch)
        self.tokens = array("i")
        self.sequences = request.sequences
        self.forks: list[Fork] = []
        self.hook: GraphHook | None = None
        self._hook_error: Exception | None = None
        self.listener: BatchListener | None = None
        parameters = context_parameters(request, self.max_outputs)
        if request.instrumented:
            parameters.cb_eval = self._callback = llama_cpp.ggml_backend_sched_eval_callback(self._eval_callback)
        self.handle = llama_cpp.llama_init_from_model(model.handle, parameters)
        if not self.handle:
            raise log.failure(f"make a context of {request.context:,} tokens", BAD_FILE_ADVICE)
        self.size: int = llama_cpp.llama_n_ctx(self.handle)
        self._memory = llama_cpp.llama_get_memory(self.handle)
        self._checkpoints = Checkpoints(model.handle, self.handle)
        self.is_recurrent = self._checkpoints.is_recurrent
        self.has_window: bool = llama_cpp.llama_model_n_swa(model.handle) > 0
        self.restored = 0  # tokens that came from a file, which lacks what lay outside a sliding window

    def close(self) -> None:
        llama_cpp.llama_free(self.handle)

    def _eval_callback(self, node: int, asking: bool, _user_data: object) -> bool:
        """ggml asks whether we want a node, then calls again once it is computed. False would then stop the graph."""
        if self.hook is None:
            return False
        if asking:
            return self.hook.wants(node)
        try:
            self.hook.on_computed(node)
        except Exception as error:  # noqa: BLE001 (ctypes would print it and go on)
            self._hook_error = error
        return True

    @contextmanager
    def hooked(self, hook: GraphHook) -> Iterator[None]:
        self.hook, self._hook_error = hook, None
        try:
            yield
        finally:
            self.hook = None

    def clear(self) -> None:
        llama_cpp.llama_memory_clear(self._memory, False)
        self._checkpoints.forget_after(0)
        del self.tokens[:], self.forks[:]
        self.restored = 0
        if self.listener:
            self.listener.on_cleared()

    def fork(self) -> Fork:
        sequence = min({*range(1, self.sequences)} - {fork.sequence for fork in self.forks})
        llama_cpp.llama_memory_seq_cp(self._memory, 0, sequence, -1, -1)
        self.forks.append(fork := Fork(sequence, self.tokens[:]))
        return fork

    def adopt(self, fork: Fork) -> None:
        """Make it the main sequence."""
        self._checkpoints.forget_after(common_prefix_length(self.tokens, fork.tokens))
        llama_cpp.llama_memory_seq_rm(self._memory, 0, -1, -1)
        llama_cpp.llama_memory_seq_cp(self._memory, fork.sequence, 0, -1, -1)
        llama_cpp.llama_memory_seq_rm(self._memory, fork.sequence, -1, -1)
        self.tokens = fork.tokens
        self.forks.remove(fork)

    def drop_forks(self) -> None:
        while self.forks:
            llama_cpp.llama_memory_seq_rm(self._memory, self.forks.pop().sequence, -1, -1)

    def warm_up(self, tokens: int) -> None:
        """Run a batch, a draft and one token, since each uses kernels of its own."""
        self.clear()
        for count in (min(tokens, self.ubatch, self.size // 2), self.max_outputs, 1):
            self.evaluate([0] * count, outputs=count if count == self.max_outputs else 1)
            self.wait()
        self.clear()

    def checkpoint(self, replacing_after: int | None = None) -> bool:
        """Let a recurrent model rewind to this position. Returns whether its state had to be copied."""
        position = len(self.tokens)
        return self._checkpoints.save(position, position if replacing_after is None else replacing_after)

    def rewind_for(self, prompt: Sequence[int]) -> None:
        """Keep as much of the cache as `prompt` starts with, leaving at least one token to evaluate."""
        length = min(common_prefix_length(self.tokens, prompt), len(prompt) - 1)
        if self.has_window and length < self.restored:
            self.clear()
        else:
            self.rewind(length)

    def rewind(self, length: int) -> Sequence[int]:
        """Cut the cache to `length`. A recurrent model may go back further; returns the tokens lost that way."""
        if length == len(self.tokens):
            return ()
        self._checkpoints.forget_after(length)
        if self._truncate(length):
            return ()
        restored = self._checkpoints.restore_latest()
        lost = self.tokens[restored:length]
        if not self._truncate(restored):
            lost = self.tokens[:length]
            self.clear()
        return lost

    def _truncate(self, length: int) -> bool:
        """Cut the cache. Returns False if a recurrent state is already past `length`."""
        if not llama_cpp.llama_memory_seq_rm(self._memory, 0, length, -1):
            return False
        del self.tokens[length:]
        return True

    def extend(self, tokens: Sequence[int]) -> None:
        for start in range(0, len(tokens), self.ubatch):
            self.evaluate(tokens[start : start + self.ubatch], outputs=0)

    def evaluate(self, tokens: Sequence[int], *, outputs: int = 1, forks: Mapping[Fork, int] | None = None) -> None:
        """Decode at most a micro-batch, with logits for its last `outputs` tokens. `wait` and `logits` synchronize.

        The batch begins with a token for each of the `forks`.
        """
        forks, count = forks or {}, len(tokens)
        size = len(forks) + count
        ids = (llama_cpp.llama_token * size)(*forks.values(), *tokens)  # must outlive the batch
        batch = llama_cpp.llama_batch_get_one(ids, size)
        batch.logits = (ctypes.c_int8 * size)(*[1] * len(forks), *[0] * (count - outputs), *[1] * outputs)
        if forks:  # llama.cpp finds the positions
            sequences = [ctypes.c_int32(number) for number in (*(fork.sequence for fork in forks), *[0] * count)]
            batch.seq_id = (ctypes.POINTER(ctypes.c_int32) * size)(*map(ctypes.pointer, sequences))
            batch.n_seq_id = (ctypes.c_int32 * size)(*[1] * size)
        if llama_cpp.llama_decode(self.handle, batch):
            self.clear()
            raise log.failure("run the model", "Try a smaller --ctx or --ubatch.")
        self.tokens.extend(tokens)
        for fork, token in forks.items():
            fork.tokens.append(token)
        if self.listener:
            self.listener.on_evaluated(len(self.tokens) - count, count)
        if self.hook:
            self.wait()
        if self._hook_error:
            raise self._hook_error

    def wait(self) -> None:
        llama_cpp.llama_synchronize(self.handle)
        log.check_command_buffers()

    def logits(self, before_last: int = 0) -> NDArray[np.float32]:
        """The logits after the last token, or after an earlier output; valid until the next evaluation."""
        return self.logits_at(-1 - before_last)

    def logits_at(self, index: int) -> NDArray[np.float32]:
        """The logits after that token of the last batch."""
        self.wait()
        return floats(llama_cpp.llama_get_logits_ith(self.handle, index), self.model.vocabulary_size)

    def all_logits(self, tokens: Sequence[int]) -> NDArray[np.float32]:
        """Evaluate, and return the logits after each token; valid until the next evaluation."""
        self.evaluate(tokens, outputs=len(tokens))
        self.wait()
        logits = floats(llama_cpp.llama_get_logits(self.handle), len(tokens) * self.model.vocabulary_size)
        return check_finite(logits.reshape(len(tokens), -1))


def context_parameters(request: Load, max_outputs: int) -> Any:
    parameters = llama_cpp.llama_context_default_params()
    parameters.n_ctx = request.context
    parameters.n_batch = parameters.n_ubatch = request.ubatch
    # Uncapped, llama.cpp reserves a row of logits for each token of a micro-batch.
    parameters.n_outputs_max = max_outputs
    parameters.n_seq_max, parameters.kv_unified = request.sequences, request.sequences > 1
    parameters.n_threads = parameters.n_threads_batch = request.threads
    parameters.op_offload = request.op_offload
    parameters.flash_attn_type = _FLASH_ATTENTION[request.flash_attention]
    parameters.type_k, parameters.type_v = (
        getattr(llama_cpp, f"GGML_TYPE_{name.upper()}") for name in cache_types(request.kv_type)
    )
    return parameters


def floats(pointer: Any, count: int) -> NDArray[np.float32]:
    values = (ctypes.c_float * count).from_address(ctypes.addressof(pointer.contents))
    return np.frombuffer(memoryview(values), np.float32)


def check_finite(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    if not np.isfinite(logits).all():
        raise EdgekitError(
            "The model computes NaN or infinite scores. Its weights may be damaged: get them again. "
            "On a GPU, also run `edgekit doctor`."
        )
    return logits
