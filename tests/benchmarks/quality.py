"""edgekit's files of a real model beside llama-quantize's, which gets the importance matrix that edgekit saved."""

import argparse
import json
import random
import re
from dataclasses import asdict
from importlib.metadata import distributions
from pathlib import Path

from edgekit.model.header import read_header
from edgekit.profiles.host import read_host
from edgekit.quant import quality, texts
from edgekit.quant.convert import convert
from edgekit.system import storage
from tests import peer
from tests.benchmarks import auto_round, humaneval, quality_chart
from tests.benchmarks.measuring import EDGEKIT, measure, row

CORES = read_host().cores
_WINDOWS = 10
_PIECES, _PIECE = 12, 800  # characters


class Results:
    """Each file's figures, saved as they come, since the whole takes hours."""

    def __init__(self, folder):
        self._path = folder / "results.json"
        self.files = json.loads(self._path.read_bytes()) if self._path.exists() else {}

    def add(self, file, **figures):
        self.files.setdefault(file.stem, {}).update(figures)
        self._path.write_text(json.dumps(self.files, indent=1), "utf-8")

    def lacking(self, files, figure):
        return [file for file in files if figure not in self.files.get(file.stem, {})]


def make(base, kind, results):
    """The types share a calibration, so only the first one's time includes it."""
    folder = base.parent
    ours, stock, imatrix = folder / f"edgekit {kind}.gguf", folder / f"llama.cpp {kind}.gguf", folder / "imatrix.gguf"
    options = ("--type", kind, "--save-imatrix", imatrix, "--work", folder / "calibration", "--force")
    commands = {
        ours: lambda: measure(*EDGEKIT, "quantize", base, "-o", ours, *options),
        stock: lambda: measure(peer.tool("quantize"), "--imatrix", imatrix, base, stock, kind, CORES),
    }
    if kind == "Q8_0":  # edgekit would make the same file
        commands = {stock: lambda: measure(peer.tool("quantize"), base, stock, kind, CORES)}
    return [make_once(file, command, results) for file, command in commands.items()]


def make_with_auto_round(program, checkpoint, folder, results):
    file = folder / f"auto-round {auto_round.TYPE}.gguf"
    return make_once(file, lambda: auto_round.quantize(program, checkpoint, file), results)


def make_once(file, command, results):
    if not file.exists() or results.lacking([file], "minutes"):  # an interrupted peer leaves part of a file
        results.files.pop(file.stem, None)
        made = command()
        results.add(file, minutes=made.seconds / 60, memory=made.private_mib)
    results.add(file, size=file.stat().st_size / 1e6)
    return file


def packages_text():
    """Pieces of installed packages' READMEs and Python, drawn by lot so that no calibration suits them."""
    lot, pieces = random.Random(0), []
    for package in lot.sample(sorted(distributions(), key=lambda each: each.name), 40):
        modules = sorted(file for file in package.files if file.suffix == ".py" and (file.size or 0) > 8 * _PIECE)
        readme = package.metadata.get_payload() or ""
        if modules and len(readme) > 4 * _PIECE and package.name != "edgekit":
            pieces += [text[len(text) // 3 :][:_PIECE] for text in (readme, lot.choice(modules).read_text())]
    return "\n\n".join(pieces[:_PIECES])


def score(base, files, results, figure):
    text = {"outside": texts.outside, "packages": packages_text, "own": texts.held_out}[figure]()
    for file, found in zip(files, quality.measure(list(map(read_header, files)), read_header(base), text), strict=True):
        results.add(file, **{figure: found.kl_mean, f"{figure} in full": asdict(found)})


def second_opinion(base, files, results, figure):
    """llama-perplexity, on a manual and some Python of llama.cpp's."""
    text, logits = base.with_name("other.txt"), base.with_name("base.logits")
    parts = [(peer.source() / name).read_text("utf-8")[:12_000] for name in ("docs/build.md", "conversion/base.py")]
    text.write_text("\n".join(parts), "utf-8")
    options = ("-t", CORES, "-c", 512, "--chunks", _WINDOWS, "--kl-divergence-base")
    if not logits.exists():
        with storage.atomic_output(logits) as partial:
            peer.run("perplexity", "-m", base, "-f", text, *options, partial)
    for file in files:
        said = peer.run("perplexity", "-m", file, "--kl-divergence", *options, logits)
        results.add(file, **{figure: float(re.search(r"Mean +KLD: +([\d.]+)", said)[1])})


def decode_speed(_base, files, results, figure):
    for file in files:
        said = peer.run("bench", "-m", file, "-t", CORES, "-p", 0, "-n", 32, "-r", 3, "-o", "jsonl")
        results.add(file, **{figure: json.loads(said.splitlines()[0])["avg_ts"]})


def easy_tasks(_base, files, results, figure):
    options = ("--tier", "easy", "--only", "held-out/*", "--tries", 4, "--max-steps", 8, "--ctx", 4096)
    for file in files:
        said = measure(*EDGEKIT, "eval", file, *options).stdout
        results.add(file, **{figure: re.search(r"Solved +(\d+ of \d+)", said)[1]})


def human_eval(_base, files, results, figure):
    for file in files:
        solved = humaneval.solved(file, every=4)
        results.add(file, **{figure: f"{sum(solved.values())} of {len(solved)}", f"{figure} in full": solved})


STEPS = {
    "outside": score,
    "packages": score,
    "own": score,
    "perplexity": second_opinion,
    "speed": decode_speed,
    "humaneval": human_eval,
    "tasks": easy_tasks,
}
COLUMNS = {
    "size": "MB",
    "outside": "KL, outside text",
    "packages": "KL, packages",
    "own": "KL, own text",
    "perplexity": "KL by llama-perplexity",
    "minutes": "Minutes",
    "memory": "MiB",
    "speed": "Tokens/s",
    "tasks": "Easy tasks",
    "humaneval": "HumanEval",
}


def cell(figure):
    if isinstance(figure, str):
        return figure
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the files and their figures; a later run goes on from them")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--types", nargs="+", default=["IQ2_M", "Q3_K_M", "Q8_0"])
    parser.add_argument("--steps", nargs="*", choices=STEPS, default=list(STEPS))
    parser.add_argument("--auto-round", type=Path, metavar="PROGRAM", help="also measure its smallest file")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    base, results = given.folder.absolute() / "base.gguf", Results(given.folder)
    if not base.exists():
        convert(given.model, base)
    files = [file for kind in given.types for file in make(base, kind, results)]
    if given.auto_round:
        files.append(make_with_auto_round(given.auto_round, given.model, base.parent, results))
    for step in given.steps:
        if lacking := results.lacking(files, step):
            STEPS[step](base, lacking, results, step)
    quality_chart.draw(results.files, given.folder / "quality.svg")
    row("File", *COLUMNS.values())
    for name, figures in results.files.items():
        row(name, *(cell(figures.get(key, "")) for key in COLUMNS))


if __name__ == "__main__":
    main()
