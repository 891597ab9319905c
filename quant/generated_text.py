"""More calibration text than there is: the model answers pieces of it, in its own chat template."""

from collections.abc import Sequence
from pathlib import Path

from edgekit.engine.instrumented import InstrumentedEngine
from edgekit.engine.protocol import Generate
from edgekit.model.catalog import Sampling
from edgekit.quant.chunks import BATCH, Tokens
from edgekit.quant.workfolder import load_json, save_json
from edgekit.system.progress import OnProgress, Progress

_UNCHANGED = Sampling(temperature=1, top_p=1, top_k=0)  # so that the text is as varied as the model's predictions


def generate(
    engine: InstrumentedEngine, prompts: Sequence[Tokens], wanted: int, folder: Path, on_progress: OnProgress
) -> list[Tokens]:
    """Prompts with their replies, until there are `wanted` tokens. They are saved as they come."""
    saved = folder / "generated.json"
    chunks: list[Tokens] = list(map(tuple, load_json(saved, [])))
    while (done := sum(map(len, chunks))) < wanted:
        on_progress(Progress("Writing calibration text", done, wanted))
        prompt = prompts[len(chunks) % len(prompts)]
        reply = engine.call(Generate(prompt, BATCH - len(prompt), _UNCHANGED, seed=len(chunks)))
        chunks.append((*prompt, *reply.tokens))
        save_json(saved, chunks)
    if chunks:
        on_progress(Progress("Writing calibration text", wanted, wanted))
    return chunks
