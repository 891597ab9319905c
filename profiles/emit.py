"""A plan in the words of other programs."""

import shlex

from edgekit.display import memory_size
from edgekit.errors import RefusedError
from edgekit.model.catalog import Sampling
from edgekit.profiles.layout import cache_types
from edgekit.profiles.memory import CHECKPOINTS
from edgekit.profiles.plan import Plan


def llama_server(plan: Plan, model: str, sampling: Sampling) -> str:
    layout, gpu = plan.layout, plan.profile.gpu
    keys, values = cache_types(layout.kv_type)
    mapped = layout.load_mode == "mmap"
    device = (gpu.device if gpu else None) if layout.gpu_layers else "none"
    options = {
        "--model": model,
        "--ctx-size": layout.context,
        "--gpu-layers": plan.engine_gpu_layers,
        **({"--device": device} if device else {}),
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
    switches = ["--jinja", "--no-mmproj", *(["--no-repack"] if mapped else [])]
    return shlex.join(["llama-server", *(str(word) for pair in options.items() for word in pair), *switches])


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
    # Unless it caps them as edgekit does, it reserves scores for a whole micro-batch.
    scores = layout.ubatch * plan.shape.vocabulary * 4
    spare = plan.profile.budget_bytes - (plan.device.total if layout.gpu_layers else plan.host.total)
    extra = memory_size(scores)
    lines = [
        "# A Modelfile cannot set the cache, so start the server with:",
        f"#   {variables} ollama serve",
        *(
            [f"# Ollama sizes its own buffers, and may want up to {extra} more. If so, plan with --reserve."]
            if spare < scores
            else []
        ),
        f"FROM {model}",
        *(f"PARAMETER {name} {value}" for name, value in parameters.items()),
    ]
    return "\n".join(lines)


def emit(program: str, plan: Plan, model: str, sampling: Sampling) -> str:
    if not model.isprintable():
        raise RefusedError(f"The path {model!r} has a control character, which cannot be written here. Rename it.")
    return (ollama if program == "ollama" else llama_server)(plan, model, sampling)
