"""What llama.cpp's back ends write when they fail, put together as their sources do."""

import signal

import pytest

from edgekit.engine.crash import EngineMemoryError, exit_error
from edgekit.engine.native import log
from edgekit.system.errors import OutOfMemoryError

VULKAN = "terminate called after throwing an instance of 'vk::{}'\n  what():  vk::Device::allocateMemory: {}"


@pytest.mark.parametrize(
    ("output", "of_ram"),
    [
        ("CUDA error: out of memory\n  current device: 0, in function alloc\nggml-cuda.cu:115: CUDA error", False),
        ("CUDA error: the resource allocation failed\n  cublasCreate_v2(&cublas_handles[device])", False),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED", False),
        ("ggml_vulkan: Device memory allocation of size 536870912 failed.", False),
        (VULKAN.format("OutOfDeviceMemoryError", "ErrorOutOfDeviceMemory"), False),
        ("pre-allocated tensor (cache_k_l1 (view)) in a buffer (Vulkan0) that cannot run the operation", False),
        ("error: Insufficient Memory (00000008:kIOGPUCommandBufferCallbackErrorOutOfMemory)", False),
        (VULKAN.format("OutOfHostMemoryError", "ErrorOutOfHostMemory"), True),
        ("terminate called after throwing an instance of 'std::bad_alloc'", True),
        ("ggml.c:1660: GGML_ASSERT(ctx->mem_buffer != NULL) failed", True),
        ("ggml-alloc.c: GGML_ASSERT(galloc->node_allocs != NULL) failed", True),
    ],
)
def test_running_out_of_memory_is_not_blamed_on_the_file(output, of_ram):
    error = exit_error(-signal.SIGABRT, output)
    assert (type(error), error.of_ram, "damaged" in str(error)) == (EngineMemoryError, of_ram, False)


@pytest.mark.parametrize(
    ("output", "advice"),
    [
        ("Failed to allocate pinned memory (ErrorOutOfDeviceMemory)\nGGML_ASSERT(n_dims) failed", "may be damaged"),
        ("CUDA error: an illegal memory access was encountered", "driver failed"),
        (VULKAN.format("DeviceLostError", "ErrorDeviceLost"), "driver failed"),
    ],
)
def test_another_crash_does_not_lead_to_a_smaller_plan(output, advice):
    error = exit_error(-signal.SIGABRT, output)
    assert (isinstance(error, EngineMemoryError), advice in str(error)) == (False, True)


def test_a_build_for_another_gpu_is_named_with_cudas_own_words():
    output = "CUDA error: no kernel image is available for execution on the device\nggml-cuda.cu:115: CUDA error"
    assert "no kernel image" in (message := str(exit_error(-signal.SIGABRT, output)))
    assert "edgekit engine install cuda" in message


def test_a_batch_that_metal_only_logged_as_failed_is_an_error():
    log.clear_errors()
    log.check_command_buffers()
    log._record(log._ERROR, b"ggml_metal_synchronize: error: command buffer 0 failed with status 5\n", None)
    log._record(log._ERROR, b"error: Insufficient Memory (00000008:kIOGPUCommandBufferCallbackErrorOutOfMemory)", None)
    with pytest.raises(OutOfMemoryError) as failure:
        log.check_command_buffers()
    assert not failure.value.of_ram
