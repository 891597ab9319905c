"""edgekit against llama-imatrix plus llama-quantize, on the widened SmolLM2 with the same calibration text."""

import argparse
import re
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from edgekit.model import hub
from edgekit.model.header import read_header
from edgekit.profiles.host import read_host
from edgekit.quant import quality, texts
from edgekit.quant.allocation import WIDE_ERRORS
from edgekit.quant.budget import QuantizeMethod
from edgekit.quant.convert import convert
from edgekit.quant.job import QuantizeOptions, prepare
from edgekit.quant.quantize import quantize
from edgekit.quant.targets import TypeTarget
from edgekit.system.progress import unreported
from tests import peer
from tests.benchmarks.measuring import measure, row
from tests.standins.full_size import save_wide_smollm2
from tests.support import SMOLLM2

ABLATIONS = {
    "no layout search": QuantizeMethod(search=False),
    "no error feedback": QuantizeMethod(feedback=False),
    "no head importance": QuantizeMethod(head=False),
}
WINDOWS = 10


def make_base(folder):
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
        source = hub.download(SMOLLM2, name, unreported).parent
    save_wide_smollm2(folder / "wide", source)
    return convert(str(folder / "wide"), folder / "base.gguf").header


def perplexity_tool(folder, base, cores):
    """A second opinion, on text from another project: a manual and some Python of llama.cpp's."""
    parts = [(peer.source() / name).read_text("utf-8")[:12_000] for name in ("docs/build.md", "conversion/base.py")]
    (folder / "other.txt").write_text("\n".join(parts), "utf-8")
    options = ("-t", cores, "-c", 512, "--chunks", WINDOWS, "--kl-divergence-base", folder / "base.logits")
    peer.run("perplexity", "-m", base.path, "-f", folder / "other.txt", *options)
    return lambda path: float(
        re.search(r"Mean +KLD: +([\d.]+)", peer.run("perplexity", "-m", path, "--kl-divergence", *options))[1]
    )


def timed_quantize(folder, base, name, output):
    """The quality, the seconds until rounding begins, and the seconds from then on, with scoring."""
    started, reached = time.perf_counter(), {}
    with prepare(str(base.path), folder / "ours.gguf", [TypeTarget(name)], QuantizeOptions()) as job:
        (made,) = quantize(
            job, lambda progress: reached.setdefault(progress.stage, time.perf_counter()), keep_work=True
        )
    ended = time.perf_counter()
    made.header.path.rename(output)
    for kind in WIDE_ERRORS:  # so that the next file gets no rounding for free
        for rounded in job.folder.glob(f"*.{kind}"):
            rounded.unlink()
    return made.quality, reached["Rounding"] - started, ended - reached["Rounding"]


def compare(folder, base, types):
    cores = read_host().cores
    (folder / "text.txt").write_text(texts.bundled_calibration(), "utf-8")
    second_opinion = perplexity_tool(folder, base, cores)
    options = ("-f", folder / "text.txt", "-o", folder / "imatrix.gguf", "-t", cores, "--no-ppl", "--parse-special")
    calibration = measure(peer.tool("imatrix"), "-m", base.path, *options)
    row("Size of", "MB", "KL", "ratio", "KL by llama-perplexity", "ratio", "Same top token", "Seconds", "ratio")
    studying = 0
    for name in types:
        stock, ours = folder / f"stock-{name}.gguf", folder / f"ours-{name}.gguf"
        rounding = measure(peer.tool("quantize"), "--imatrix", folder / "imatrix.gguf", base.path, stock, name, cores)
        mine, shared, own = timed_quantize(folder, base, name, ours)
        studying = studying or shared  # like llama-imatrix, it runs once and is charged to every file
        (theirs,) = quality.measure([read_header(stock)], base, texts.held_out())
        other = second_opinion(ours), second_opinion(stock)
        seconds = calibration.seconds + rounding.seconds
        row(
            name,
            f"{ours.stat().st_size / 1e6:.2f} ({stock.stat().st_size / 1e6:.2f})",
            *(f"{mine.kl_mean:.4f} ({theirs.kl_mean:.4f})", f"{mine.kl_mean / theirs.kl_mean:.2f}"),
            *("{:.4f} ({:.4f})".format(*other), f"{other[0] / other[1]:.2f}"),
            f"{mine.top1_agreement:.1%} ({theirs.top1_agreement:.1%})",
            *(f"{studying + own:.0f} ({seconds:.0f})", f"{(studying + own) / seconds:.1f}"),
        )


def ablate(folder, base, types):
    row("Size of", "Method", "MB", "KL")
    with prepare(str(base.path), folder / "ours.gguf", list(map(TypeTarget, types)), QuantizeOptions()) as job:
        cases = [(recipe, name) for recipe in job.recipes.values() for name in ABLATIONS]
        recipes = {
            folder / f"{n}.gguf": replace(recipe, method=ABLATIONS[name]) for n, (recipe, name) in enumerate(cases)
        }
        for (recipe, name), made in zip(cases, quantize(replace(job, recipes=recipes)), strict=True):
            row(recipe.file_type, name, f"{made.header.file_bytes / 1e6:.2f}", f"{made.quality.kl_mean:.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--types", nargs="+", default=["IQ2_M", "Q3_K_M", "Q4_K_M"])
    parser.add_argument("--ablate", nargs="+", default=["IQ2_M"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        model = make_base(Path(scratch))
        compare(Path(scratch), model, arguments.types)
        ablate(Path(scratch), model, arguments.ablate)
