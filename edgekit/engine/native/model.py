"""A model's weights and vocabulary."""

import ctypes
import os

import llama_cpp

from edgekit.engine.native import devices, log
from edgekit.engine.protocol import Load, Loaded
from edgekit.system.progress import OnProgress, Progress, unreported

_SPECIAL = (
    llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN
)
_NEVER_MERGED = "\ufdd0"  # a noncharacter, which is spelled in byte tokens
BAD_FILE_ADVICE = "Download or convert the file again, and check that llama.cpp knows its architecture."


class Model:
    def __init__(self, request: Load, on_progress: OnProgress = unreported, *, allocate: bool = True) -> None:
        def report(fraction: float, _user_data: object) -> bool:
            on_progress(Progress("Loading the model", fraction, 1))
            return True

        # Null-terminated. An empty list keeps a CPU plan off every GPU.
        self._devices = (ctypes.c_void_p * 2)(devices.by_name(request.device.encode()) if request.device else None)
        parameters = llama_cpp.llama_model_default_params()
        parameters.devices = ctypes.addressof(self._devices)
        parameters.n_gpu_layers = request.gpu_layers
        parameters.load_mtp = request.mtp and allocate
        parameters.no_alloc = not allocate
        mapped = request.mmap and allocate
        parameters.load_mode = llama_cpp.LLAMA_LOAD_MODE_MMAP if mapped else llama_cpp.LLAMA_LOAD_MODE_NONE
        # Repacking mapped weights would keep them resident twice.
        parameters.use_extra_bufts = not request.mmap
        parameters.progress_callback = llama_cpp.llama_progress_callback(report)
        self.handle = llama_cpp.llama_model_load_from_file(os.fsencode(request.path), parameters)
        if not self.handle:
            raise log.failure("load the model", BAD_FILE_ADVICE)
        self.vocabulary = llama_cpp.llama_model_get_vocab(self.handle)
        self.vocabulary_size: int = llama_cpp.llama_vocab_n_tokens(self.vocabulary)

    def close(self) -> None:
        llama_cpp.llama_model_free(self.handle)

    def tokenize(self, text: str) -> list[int]:
        """Tokenize with special tokens parsed, and no BOS or EOS added."""
        data = text.encode()
        # SentencePiece may put a space, of three bytes, before each run of text.
        tokens = (llama_cpp.llama_token * (4 * len(data) + 4))()
        count = llama_cpp.llama_tokenize(self.vocabulary, data, len(data), tokens, len(tokens), False, True)
        return list(tokens[:count])

    def tokenize_continuation(self, text: str) -> list[int]:
        """Tokenize text that follows other text, without the space that SentencePiece puts before a first word."""
        if llama_cpp.llama_vocab_type(self.vocabulary) != llama_cpp.LLAMA_VOCAB_TYPE_SPM:
            return self.tokenize(text)
        return self.tokenize(_NEVER_MERGED + text)[len(self.tokenize(_NEVER_MERGED)) :]

    def piece(self, token: int, size: int = 64) -> bytes:
        buffer = ctypes.create_string_buffer(size)
        length = llama_cpp.llama_token_to_piece(self.vocabulary, token, buffer, size, 0, True)
        return self.piece(token, -length) if length < 0 else buffer.raw[:length]

    def is_end_of_generation(self, token: int) -> bool:
        return bool(llama_cpp.llama_vocab_is_eog(self.vocabulary, token))

    def describe(self, context: int) -> Loaded:
        def text(token: int) -> str:
            return self.piece(token).decode(errors="replace") if token >= 0 else ""

        attributes, vocabulary = llama_cpp.llama_vocab_get_attr, self.vocabulary
        return Loaded(
            context=context,
            special_tokens=tuple(text(t) for t in range(self.vocabulary_size) if attributes(vocabulary, t) & _SPECIAL),
            bos_text=text(llama_cpp.llama_vocab_bos(vocabulary)),
            eos_text=text(llama_cpp.llama_vocab_eos(vocabulary)),
            adds_bos=llama_cpp.llama_vocab_get_add_bos(vocabulary),
            vocabulary_size=self.vocabulary_size,
        )
