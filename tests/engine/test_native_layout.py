"""The structs and constants that edgekit mirrors, against a C compiler's reading of llama.cpp's headers."""

import ctypes
import subprocess

import llama_cpp

from edgekit.engine.native import candidates, devices, ggml, log

BOUND_STRUCTS = (
    "llama_model_params",
    "llama_context_params",
    "llama_model_quantize_params",
    "llama_model_imatrix_data",
    "llama_model_tensor_override",
    "llama_batch",
)


def test_layouts_match_the_headers(llama_cpp_source, tmp_path):
    expected = {
        "GGML_BACKEND_DEVICE_TYPE_GPU": devices._DISCRETE_GPU,
        "GGML_BACKEND_DEVICE_TYPE_IGPU": devices._INTEGRATED_GPU,
        "GGML_TENSOR_FLAG_COMPUTE": ggml.FLAG_COMPUTE,
        "GGML_LOG_LEVEL_ERROR": log._ERROR,
        "sizeof(llama_token_data)": candidates._CANDIDATE.itemsize,
    }
    structs = {name: getattr(llama_cpp, name) for name in BOUND_STRUCTS}
    expected |= {f"sizeof(struct {name})": ctypes.sizeof(struct) for name, struct in structs.items()}
    mirrored = {"ggml_tensor": ggml.GgmlTensor, "ggml_backend_dev_props": devices.DeviceProperties}
    for name, struct in (structs | mirrored).items():
        expected |= {
            f"offsetof(struct {name}, {f})": getattr(struct, f).offset for f, *_ in struct._fields_ if f[0] != "_"
        }
    expected[f"(sizeof(struct ggml_backend_dev_props) <= {ctypes.sizeof(devices.DeviceProperties)})"] = 1
    checks = "".join(f'_Static_assert({expression} == {value}, "differs");\n' for expression, value in expected.items())
    (tmp_path / "check.c").write_text(f'#include "llama.h"\n{checks}')

    includes = [f"-I{llama_cpp_source / folder}" for folder in ("include", "ggml/include")]
    done = subprocess.run(["cc", "-fsyntax-only", *includes, tmp_path / "check.c"], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
