"""Export a plan as a llama-server command or an Ollama Modelfile."""

import shlex

from edgekit.model.catalog import Sampling
from edgekit.model.header import ROTATION_WARNING
from edgekit.profiles.layout import cache_types
from edgekit.profiles.memory import CHECKPOINTS, offloads_operations
from edgekit.profiles.plan import Plan
from edgekit.system.display import memory_size
from edgekit.system.errors import RefusedError

# Without these, Ollama refuses tools for an imported file of the architecture.
_OLLAMA_RENDERERS = {"qwen35": "qwen3.5"}


def llama_server(plan: Plan, model: str, sampling: Sampling) -> str:
    layout, gpu = plan.layout, plan.profile.gpu
    keys, values = cache_types(layout.kv_type)
    mapped = layout.load_mode == "mmap"
    gpu_device = gpu.device if gpu else None
    options = {
        "--model": model,
        "--ctx-size": layout.context,
        "--gpu-layers": plan.engine_gpu_layers,
        "--device": gpu_device if layout.gpu_layers else "none",
        "--cache-type-k": keys,
        "--cache-type-v": values,
        "--flash-attn": "on" if layout.flash_attention else "off",
        "--batch-size": layout.ubatch,
        "--ubatch-size": layout.ubatch,
        "--threads": plan.threads,
        "--load-mode": "mmap" if mapped else "none",
        # The server's defaults for these would take memory that the plan does not count.
        "--parallel": 1,
        "--ctx-checkpoints": CHECKPOINTS,
        "--cache-ram": 0,
        "--fit": "off",
        "--temp": sampling.temperature,
        "--top-p": sampling.top_p,
        "--top-k": sampling.top_k,
        "--min-p": 0,
    }
    words = [str(word) for pair in options.items() if pair[1] is not None for word in pair]
    words += ["--jinja", "--no-mmproj"]
    if mapped:
        words.append("--no-repack")
    if layout.gpu_layers and not offloads_operations(plan.shape):
        words.append("--no-op-offload")
    return shlex.join(["llama-server", *words])


def ollama(plan: Plan, model: str, sampling: Sampling) -> str:
    layout = plan.layout
    keys, values = cache_types(layout.kv_type)
    if keys != values:
        raise RefusedError("Ollama has one type for both keys and values. Give --kv-type a single type.")
    parameters = {
        "num_ctx": layout.context,
        "num_gpu": plan.engine_gpu_layers,
        "num_batch": layout.ubatch,
        "num_thread": plan.threads,
        "use_mmap": str(layout.load_mode == "mmap").lower(),
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        "top_k": sampling.top_k,
        "repeat_penalty": 1,
    }
    variables = f"OLLAMA_FLASH_ATTENTION={layout.flash_attention:d} OLLAMA_KV_CACHE_TYPE={keys} OLLAMA_NUM_PARALLEL=1"
    lines = ["# A Modelfile cannot set the cache, so start the server with:", f"#   {variables} ollama serve"]
    # Ollama may reserve logits for a whole micro-batch, which the plan does not count.
    logits = layout.ubatch * plan.shape.vocabulary * 4
    spare = plan.profile.budget_bytes - (plan.device.total if layout.gpu_layers else plan.host.total)
    if spare < logits:
        extra = memory_size(logits)
        lines.append(f"# Ollama sizes its own buffers, and may want up to {extra} more. If so, plan with --reserve.")
    lines.append(f"FROM {model}")
    if renderer := _OLLAMA_RENDERERS.get(plan.shape.architecture):
        lines += ("TEMPLATE {{ .Prompt }}", f"RENDERER {renderer}", f"PARSER {renderer}")
    return "\n".join([*lines, *(f"PARAMETER {name} {value}" for name, value in parameters.items())])


def emit(program: str, plan: Plan, model: str, sampling: Sampling) -> str:
    if not model.isprintable():
        raise RefusedError(f"The path {model!r} has a control character, which cannot be written here. Rename it.")
    text = (ollama if program == "ollama" else llama_server)(plan, model, sampling)
    return f"# {ROTATION_WARNING}\n{text}" if plan.shape.is_rotated else text
