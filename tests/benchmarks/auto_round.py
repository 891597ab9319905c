"""Intel's auto-round as a peer. It needs an environment of its own: `pip install auto-round gguf`."""

import json
import tempfile
from pathlib import Path

from edgekit.quant import texts
from tests.benchmarks.measuring import measure

TYPE = "Q2_K_S"  # its smallest, since it writes no IQ types
_SAMPLES, _TOKENS = 32, 512


def quantize(program, checkpoint, output):
    """In its advised mode for GGUF, on pieces from all over edgekit's calibration text."""
    text = texts.bundled_calibration()
    length = len(text) // _SAMPLES  # it drops a sample that is too short, and cuts a longer one
    samples = [json.dumps({"text": text[at * length : (at + 1) * length]}) for at in range(_SAMPLES)]
    with tempfile.TemporaryDirectory(dir=output.parent) as folder:
        (data := Path(folder, "calibration.jsonl")).write_text("\n".join(samples), "utf-8")
        made = measure(
            *(program, "--model", checkpoint, "--output_dir", folder, "--iters", 0),
            *("--scheme", f"GGUF:{TYPE}", "--format", f"gguf:{TYPE.lower()}"),
            *("--dataset", data, "--seqlen", _TOKENS, "--nsamples", _SAMPLES),
            *("--device_map", "cpu", "--model_dtype", "fp32", "--disable_amp", "--disable_torch_compile"),
        )
        (file,) = Path(folder).rglob("*.gguf")
        file.replace(output)
    return made
