"""Save a context's KV cache and recurrent state to a file, so that its tokens need no second prefill.

A file that is damaged, or comes from another model file or engine version, is ignored.
"""

import ctypes
import hashlib
import mmap
import os
import struct
import zlib
from array import array
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import llama_cpp

from edgekit.engine.native.context import Context
from edgekit.engine.protocol import Load, StateFile
from edgekit.engine.tokens import common_prefix_length
from edgekit.model import split
from edgekit.system import storage
from edgekit.system.display import GIB, MIB
from edgekit.system.errors import EdgekitError

_MAGIC = b"edgekit.state 1\n"
_HEADER = struct.Struct("<16s32sII")  # magic, fingerprint, token count, state's CRC; then tokens and state
_MIN_FREE_DISK = GIB


class StateFiles:
    def __init__(self, context: Context, load: Load) -> None:
        self._context = context
        stat = load.path.stat()
        with load.path.open("rb") as file:
            start = file.read(MIB)
            file.seek(max(0, stat.st_size - MIB))
            settings = llama_cpp.__version__, stat.st_size, stat.st_mtime_ns, load.kv_type, load.flash_attention
            fingerprint = hashlib.sha256(repr(settings).encode() + start + file.read())
        for part in map(load.path.with_name, list(split.parts(load.path.name))[1:]):
            if part.exists():  # a file that was merged may keep a part's name
                fingerprint.update(repr((part.stat().st_size, part.stat().st_mtime_ns)).encode())
        self._fingerprint = fingerprint.digest()

    def save(self, target: StateFile) -> bool:
        """Write the file. Returns False if there is no room for it."""
        context, tokens = self._context, self._context.tokens.tobytes()
        start, size = _HEADER.size + len(tokens), llama_cpp.llama_state_seq_get_size(context.handle, 0)
        if not tokens or start + size > target.max_bytes:
            return False
        # Written through mmap: llama.cpp's own file writer takes memory for a whole layer, which no plan has spare.
        with suppress(OSError, EdgekitError):
            storage.check_free_space(target.path.parent, size + _MIN_FREE_DISK)
            with storage.scratch_beside(target.path, "partial") as partial, partial.open("w+b") as file:
                file.truncate(start + size)
                data = mmap.mmap(file.fileno(), 0)
                state = (ctypes.c_uint8 * size).from_buffer(data, start)
                if llama_cpp.llama_state_seq_get_data(context.handle, state, size, 0) == size:
                    header = _HEADER.pack(_MAGIC, self._fingerprint, len(context.tokens), zlib.crc32(state))
                    data[:start] = header + tokens
                    partial.replace(target.path)  # unsynced: the checksum finds what a power cut leaves
                    return True
        return False

    def restore(self, path: Path, prompt: Sequence[int]) -> bool:
        """Load the file if it holds more of the prompt's start than the context does."""
        context = self._context
        with suppress(OSError, ValueError, struct.error), path.open("rb") as file:
            magic, fingerprint, count, checksum = _HEADER.unpack(file.read(_HEADER.size))
            if (magic, fingerprint) != (_MAGIC, self._fingerprint) or not len(context.tokens) < count <= context.size:
                return False
            tokens = array("i", file.read(4 * count))
            usable = min(common_prefix_length(tokens, prompt), len(prompt) - 1)
            if usable <= len(context.tokens) or (usable < count and (context.is_recurrent or context.has_window)):
                return False
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
            state = (ctypes.c_uint8 * (len(data) - file.tell())).from_buffer(data, file.tell())
            if zlib.crc32(state) != checksum:
                return False
            context.clear()
            if llama_cpp.llama_state_seq_set_data(context.handle, state, len(state), 0):
                context.tokens += tokens
                context.rewind(usable)
                context.restored = usable
                os.utime(path)  # the least recently used files are the first to be removed
                return True
            context.clear()
        return False
