"""Tell why the engine failed, from its exit status and what llama.cpp wrote."""

import re
import signal

from edgekit.system.errors import EdgekitError, OutOfMemoryError

# CUDA, cuBLAS, Vulkan and Metal, in that order. The first three abort when a scratch buffer cannot grow.
_GPU_MEMORY = re.compile(
    r" error: out of memory|cudaMalloc failed"
    r"|the resource allocation failed|CUBLAS_STATUS_ALLOC_FAILED|cublasCreate"
    r"|ErrorOutOfDeviceMemory|ggml_vulkan: Device memory allocation of size|exceeds device buffer size limit"
    r"|tensor \(cache_.*Vulkan.*cannot run the operation"  # one layer's cache is over the device's limit for a buffer
    r"|ErrorOutOfMemory|failed to allocate Metal buffer"
)
_RAM = re.compile(
    r"ErrorOutOfHostMemory|bad_alloc"
    r"|GGML_ASSERT\((ctx->mem_buffer|galloc->\S+|sched->\S+) != NULL"  # ggml asserts that malloc has succeeded
)


class EngineError(EdgekitError):
    """llama.cpp failed or crashed."""


class EngineMemoryError(EngineError, OutOfMemoryError):
    """An allocation failed, or the system killed the engine."""


def memory_error(output: str) -> EngineMemoryError | None:
    """The error for output that says that memory ran out."""
    # Pinned memory is only quicker, and llama.cpp goes on without it.
    fatal = "\n".join(line for line in output.splitlines() if "pinned memory" not in line)
    of_ram = bool(_RAM.search(fatal))
    if not (of_ram or _GPU_MEMORY.search(fatal)):
        return None
    what = "Memory ran out" if of_ram else "The GPU ran out of memory"
    return EngineMemoryError(f"{what}. Close other programs, or use a smaller --ctx.", of_ram=of_ram)


def exit_error(status: int, output: str) -> EngineError:
    if status == -signal.SIGKILL:
        return EngineMemoryError(
            "The engine was killed, most likely because memory ran out. "
            "Close other programs, or use a smaller --ctx or a smaller file.",
            of_ram=True,
        )
    if error := memory_error(output):
        return error
    how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    if status > 0 or status == -signal.SIGILL:
        next_step = "It may be missing or built for another machine: run `edgekit engine install`."
    elif "no kernel image" in output or "unsupported toolchain" in output:
        next_step = "It was built for another GPU or a newer driver: run `edgekit engine install cuda`."
    elif "ErrorDeviceLost" in output or "CUDA error" in output:
        next_step = "The GPU's driver failed. Run `edgekit doctor`, or try --gpu-layers 0."
    else:
        next_step = "The model file may be damaged: download or convert it again. If not, try a smaller --ctx."
    cause = re.findall("CUDA error: .*", output)[:1] or output.strip().splitlines()[-1:]
    return EngineError(f"The engine crashed ({': '.join([str(how), *cause])}). {next_step}")
