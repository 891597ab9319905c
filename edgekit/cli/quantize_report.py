"""What `quantize` and `quality` print, in words and in JSON."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edgekit.cli import describe
from edgekit.cli.output import say, say_fields, say_json, warn
from edgekit.system.display import counted, duration, file_size, memory_size

if TYPE_CHECKING:
    from edgekit.ops.quantize import Prepared, Quality, QualityReport, QuantizeJob, QuantizeResult, Recipe

_LITTLE_PRUNED = 0.9  # share of the tokens that are kept


def announcement(prepared: "Prepared") -> Iterator[str]:
    job, expected = prepared.job, prepared.forecast
    yield from job.source.checkpoint.notes if job.source.checkpoint else ()
    yield from _pruning(job)
    for path, recipe in job.recipes.items():
        how = f"stock {recipe.file_type}" if recipe.is_stock else "a type chosen for each tensor"
        bits = 8 * recipe.budget / job.edited.header.parameters
        yield f"{path}: {file_size(recipe.budget)}, {bits:.2f} bits a weight, {how}."
        yield from _trade_offs(recipe)
        yield from _speed_trade_off(job, recipe)
        yield from recipe.notes
    if warning := job.edited.header.runtime_warning:
        yield warning
    if job.uncalibrated and (job.calibrates or job.options.imatrix):
        cause = "are not in the importance matrix, or never run" if job.options.imatrix else "never run in calibration"
        yield f"Tensors that {cause} get a type that needs none: {_roles(job.uncalibrated)}."
    if job.options.imatrix and job.rounds:
        yield (
            "An importance matrix holds too little for error feedback, and often nothing on the output head, "
            "whose columns then count alike. Without --imatrix, the file would be better."
        )
    yield (
        f"Expect about {duration(expected.seconds)} on this CPU, {memory_size(expected.memory_bytes)} of memory "
        f"and {file_size(expected.disk_bytes)} of disk."
    )


def _pruning(job: "QuantizeJob") -> Iterator[str]:
    if not (facts := _vocabulary_json(job)):
        return
    yield f"Keeping {facts['kept']:,} of {facts['tokens']:,} tokens. Any text can still be read and written."
    rises = (f"{name} {ratio - 1:+.0%}" for name, ratio in facts["token_ratios"].items())
    yield f"  Tokens that a text needs: {', '.join(rises)}."
    if facts["kept"] > _LITTLE_PRUNED * facts["tokens"]:
        yield "  Few of its tokens are in other scripts. --keep-tokens N prunes rare ones too."


def _vocabulary_json(job: "QuantizeJob") -> dict[str, Any] | None:
    if not job.options.pruning:
        return None
    tokens, kept = (len(model.header.metadata["tokenizer.ggml.tokens"]) for model in (job.source, job.edited))
    return {"tokens": tokens, "kept": kept, "token_ratios": job.edited.token_ratios}


def _speed_trade_off(job: "QuantizeJob", recipe: "Recipe") -> Iterator[str]:
    if not (both := job.allocator.speed_trade_off(recipe)):
        return
    mark, cost = "  <- this file", f", for {both.kl_ratio - 1:.0%} more KL"
    yield f"  Decoding on {both.profile} (predicted):"
    yield f"    --prefer quality  {_range(both.quality_tps)} tokens/s{'' if recipe.speed_on else mark}"
    yield f"    --prefer speed    {_range(both.speed_tps)} tokens/s{cost}{mark if recipe.speed_on else ''}"


def _range(speeds: tuple[float, float]) -> str:
    return "{:.0f} to {:.0f}".format(*speeds)


def _trade_offs(recipe: "Recipe") -> Iterator[str]:
    if recipe.trade_offs:
        yield f"  What {recipe.target.label} has room for:"
        yield f"  {'context':>9}{'file':>11}{'bits':>6}  tokens/s (predicted)"
    for row in recipe.trade_offs:
        speed = _range(row.decode_tps) + ("  <- this file" if row.context == recipe.context else "")
        yield f"  {row.context:>9,}{file_size(row.file_bytes):>11}{row.bits:>6.1f}  {speed}"


def planned_json(job: "QuantizeJob", path: Path) -> dict[str, Any]:
    recipe = job.recipes[path]
    file = describe.file_json(job.allocator.file(job.allocator.layout_for(recipe)))
    return file | {"path": str(path), "type": recipe.file_type} | recipe_json(job, path)


def recipe_json(job: "QuantizeJob", path: Path) -> dict[str, Any]:
    recipe = job.recipes[path]
    device = {"context": recipe.context, "trade_offs": list(map(asdict, recipe.trade_offs))} if recipe.context else {}
    both = job.allocator.speed_trade_off(recipe)
    return device | {
        "budget_bytes": recipe.budget,
        "uncalibrated": job.uncalibrated,
        "prefers": "speed" if recipe.speed_on else "quality",
        "speed_trade_off": asdict(both) if both else None,
        "vocabulary": _vocabulary_json(job),
    }


def result_json(result: "QuantizeResult") -> dict[str, Any]:
    scores = result.quality and asdict(result.quality)
    return describe.file_json(result.header) | {"fallbacks": list(map(asdict, result.fallbacks)), "quality": scores}


def say_reports(reports: list[dict[str, Any]]) -> None:
    say_json(reports[0] if len(reports) == 1 else {"files": reports})


def say_result(result: "QuantizeResult") -> None:
    say(f"\n{describe.wrote(result.header)}\nWeights by type: {describe.shares(result.header)}")
    causes: dict[str, list[str]] = {}
    for f in result.fallbacks:
        cause = f"fell back from {f.wanted} to {f.used}: {f.columns:,} columns do not divide into blocks of {f.block}"
        causes.setdefault(cause, []).append(f.tensor)
    for cause, names in causes.items():
        say(f"{counted(len(names), 'tensor')} {cause}.\n  {_roles(names)}")
    if result.quality:
        say_quality(result.quality)
    if warning := result.header.runtime_warning:
        warn(warning)


def say_quality(report: "QualityReport") -> None:
    from edgekit.ops.quantize import verdict

    _say_scores(report, "not used in calibration")
    if report.outside:
        _say_scores(report.outside, f"of {report.outside_text}")
    say(f"Verdict: {verdict.in_words(report)}")
    say(f"  For scale, {verdict.FOR_SCALE}\n  `edgekit eval` measures what this file solves.")


def _say_scores(scores: "Quality", text: str) -> None:
    say(f"Against the base, on {counted(scores.tokens, 'token')} {text}:")
    fields = {
        "  KL divergence": f"{scores.kl_mean:.4f} ± {scores.kl_standard_error:.4f} (0 is identical)",
        "  99th percentile": f"{scores.kl_p99:.3f}",
        "  Same top token": f"{scores.top1_agreement:.1%}",
        "  Perplexity": f"{scores.perplexity:.2f} (base {scores.base_perplexity:.2f})",
    }
    if scores.removed_probability:
        fields["  Pruned tokens"] = f"had {scores.removed_probability:.2%} of the probability, counted in the above"
    say_fields(fields)


def _roles(names: Iterable[str]) -> str:
    roles = Counter(name.removesuffix(".weight").rpartition(".")[2] for name in names)
    return ", ".join(f"{role} ({count})" for role, count in roles.items())
