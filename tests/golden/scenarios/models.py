"""A tiny model is converted, quantized, bundled, measured and evaluated."""

import csv
import json
import tomllib
from pathlib import Path

from edgekit import api
from edgekit.quant import texts
from tests.evaluation.support import write_files
from tests.golden.recorder import SMALL
from tests.standins.parrot import turn, xml_call

_TINY = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 1, "num_key_value_heads": 1}
_TASK = {
    "task.toml": 'version = "1.0"\n\n[verifier]\ntimeout_sec = 120.0\n',
    "instruction.md": "Make /app/note.txt say yes.\n",
    "environment/note.txt": "no\n",
    "tests/test.sh": "#!/bin/bash\ngrep -c yes /app/note.txt > /logs/verifier/reward.txt\n",
    "solution/solve.sh": "#!/bin/bash\necho yes > /app/note.txt\n",
}
# None is left at its default, since the hash in an evaluation's name has to cover each.
METHOD = (
    *("--max-steps", 1, "--seed", 3, "--think", "--think-budget", 64, "--time-factor", 2.5, "--reserve", "1MiB"),
    *("--ctx", 4096, "--kv-type", "f16", "--ubatch", 256, "--no-flash-attn", "--load-mode", "mmap", *SMALL),
)
LAYOUT = ("--ctx", 1024, "--gpu-layers", 0)


def play(recorder):
    model = _quantized(recorder)
    recorder.run_json("models default", model)
    recorder.run_json("bundle create", "-o", "tiny.bundle")
    recorder.run_json("bundle verify", "tiny.bundle")
    recorder.keep(recorder.root / "tiny.bundle", *recorder.stored("default-model.json"))
    _measure(recorder, model)
    _evaluate(recorder, model)


def _quantized(recorder):
    from tests.standins import checkpoints  # torch takes seconds to load

    checkpoints.save_dense(Path("checkpoint"), num_hidden_layers=1, tie_word_embeddings=True, **_TINY)
    (text := recorder.root / "calibration.txt").write_text(texts.bundled_calibration()[:1500], "utf-8")
    scored = texts.held_out()[:1500]  # all of it takes seconds for each file
    recorder.monkeypatch.setattr(texts, "held_out", lambda: scored)
    model, calibrated = recorder.root / "models/tiny.gguf", ("--calibration", text, "--fast")
    recorder.run_json("convert", "checkpoint", "-o", "base.gguf")
    recorder.run_json(
        "quantize", "base.gguf", "--type", "Q4_K_M", *calibrated, "--save-imatrix", "imatrix", "-o", model
    )
    recorder.run_json("quality", model, "--base", "base.gguf", "--text", "checkpoint/config.json")
    recorder.keep(text, *recorder.stored("quality/*.json"))

    several = ("base.gguf", "--type", "Q4_K_M", "--for", "gpu-4gb", "--fast", "--imatrix", "imatrix", "-o", "many.gguf")
    recorder.run_json("quantize", *several, "--dry-run", variant="--dry-run")
    others = recorder.run_json("quantize", *several, variant="with several outputs")["files"]
    for path in (model, *(file["path"] for file in others)):
        recorder.note("edgekit.recipe", json.loads(recorder.run_json("inspect", path)["recipe"]))
    recorder.note("Quantized.quality", api.quantize("base.gguf", "api.gguf", file_type="Q8_0").quality)
    return model


def _measure(recorder, model):
    recorder.run_json("profiles", "--save", "laptop", variant="--save")
    recorder.run_json("bench", model, "--profile", "here,gpu-4gb", *LAYOUT, "--quick", "--tune")
    for row in csv.DictReader(recorder.output("bench", model, *LAYOUT, "--no-run", "--format", "csv").splitlines()):
        recorder.note("bench --format csv", row)
    recorder.keep(*recorder.stored("measurements.json"))
    recorder.keep(*recorder.stored("profiles/laptop.toml", lambda data: tomllib.loads(data.decode())))


def _evaluate(recorder, model):
    recorder.keep(task := write_files(recorder.root / "task", _TASK))
    recorder.run_json("eval", model, "--tasks", task, *METHOD)
    recorder.keep(*recorder.stored("evaluations/*.json"))
    solver = recorder.parrot("solver", [turn("Yes.", xml_call("Bash", command="echo yes | tee note.txt reward.txt"))])
    (broken := model.with_name("broken.gguf")).write_bytes(model.read_bytes().replace(b"ffn_up", b"ffn_xx"))
    recorder.run_json("eval", model, solver, broken, "--tasks", task, *METHOD)
    recorder.stored("evaluations/*.json")
    write_files(task, {"environment/Dockerfile": "FROM scratch"})  # so that it is skipped
    recorder.run_json("eval", "--check", "--tasks", task, variant="--check")
