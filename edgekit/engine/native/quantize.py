"""Run llama.cpp's quantizer, following its log for progress and fallbacks."""

import ctypes
import os
import re

import llama_cpp
from gguf import QK_K, GGMLQuantizationType

from edgekit.engine.native import log
from edgekit.engine.protocol import Fallback, Quantize, StockTensorTypes
from edgekit.model.header import read_header
from edgekit.system.progress import OnProgress, Progress

_BUFFER_BYTES = 2**28  # by default it would unpack a whole embedding to F32 at once
_TENSOR_STARTED = re.compile(r"\[ *\d+/ *\d+\] (\S+)")
_FALLBACK = re.compile(
    r"warning: (\S+) +- ncols +(\d+) not divisible by +(\d+) \(required for type +(\w+)\).*falling back to +(\w+)"
)
_PLANNED_TYPE = re.compile(r"\[ *\d+/ *\d+\] (\S+) [^\n]* MiB \((\w+)\)")


def stock_tensor_types(request: StockTensorTypes) -> dict[str, str]:
    parameters = llama_cpp.llama_model_quantize_default_params()
    parameters.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{request.file_type}")
    parameters.dry_run = True
    # Some choices depend on whether there is an importance matrix.
    parameters.imatrix = (llama_cpp.llama_model_imatrix_data * 2)((b"-", (ctypes.c_float * 1)(1), 1))
    lines: list[str] = []
    with log.listening(lines.append):
        if llama_cpp.llama_model_quantize(
            os.fsencode(request.source), os.fsencode(os.devnull), ctypes.byref(parameters)
        ):
            raise log.failure("read the model", "Check that llama.cpp knows its architecture.")
    return {name: kind.upper() for name, kind in _PLANNED_TYPE.findall("".join(lines))}


def quantize(request: Quantize, on_progress: OnProgress) -> tuple[Fallback, ...]:
    parameters = llama_cpp.llama_model_quantize_default_params()
    parameters.nthread = request.threads
    parameters.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{request.file_type}")
    parameters.max_buf_size = _BUFFER_BYTES
    # Both lists end with an entry of zeros.
    if request.importance:
        parameters.imatrix = (llama_cpp.llama_model_imatrix_data * (len(request.importance) + 1))(
            *(
                (name.encode(), columns.ctypes.data_as(ctypes.POINTER(ctypes.c_float)), columns.size)
                for name, columns in request.importance.items()
            )
        )
    parameters.tt_overrides = (llama_cpp.llama_model_tensor_override * (len(request.overrides) + 1))(
        *((f"^{re.escape(name)}$".encode(), GGMLQuantizationType[kind]) for name, kind in request.overrides.items())
    )

    # The embeddings are large but quick to quantize, so counting them in full would skew the estimated time.
    work = {
        tensor.name: tensor.elements * (1 if tensor.name.startswith("blk.") else 0.25)
        for tensor in read_header(request.source).tensors
    }
    total = sum(work.values())
    done = 0.0
    lines: list[str] = []

    def on_log(text: str) -> None:
        nonlocal done
        lines.append(text)
        if started := _TENSOR_STARTED.match(text):
            on_progress(Progress("Quantizing", done, total))
            done += work.get(started[1], 0)

    with log.listening(on_log):
        paths = os.fsencode(request.source), os.fsencode(request.output)
        if llama_cpp.llama_model_quantize(*paths, ctypes.byref(parameters)):
            raise log.failure("quantize the model", "Check the free disk space, and that the source is whole.")
    on_progress(Progress("Quantizing", total, total))
    logged = {
        name: Fallback(name, int(columns), int(block), wanted.upper(), used.upper())
        for name, columns, block, wanted, used in _FALLBACK.findall("".join(lines))
    }
    return tuple((_head_fallback(request) | logged).values())


def _head_fallback(request: Quantize) -> dict[str, Fallback]:
    """The output head's fallback to another type, which llama.cpp does not log."""
    tensors = {tensor.name: tensor for tensor in read_header(request.output).tensors}
    head = tensors.get("output.weight") or tensors["token_embd.weight"]
    if request.file_type == "Q8_0" or head.shape[0] % QK_K == 0:
        return {}
    wanted = "Q5_K" if request.file_type in ("IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ2_M", "IQ3_XXS") else "Q6_K"
    return {head.name: Fallback(head.name, head.shape[0], QK_K, wanted, head.type)}
