"""Format benchmark rows as tables, Markdown, CSV and JSON."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from itertools import groupby

import msgspec

from edgekit.bench.rows import METRICS, PREDICTED_PROMPT_TOKENS, Metric, Row
from edgekit.profiles import measurements
from edgekit.profiles.measurements import Records
from edgekit.profiles.profile import THIS_MACHINE
from edgekit.system.display import MIB, one_line

_MARKDOWN_SYNTAX = re.compile(r"[\\`*|<>\[\]&~#!]|(?<!\w)_|_(?!\w)")


@dataclass(frozen=True)
class Table:
    title: str
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]
    left: tuple[int, ...] = (0,)  # the columns that are aligned left


def tables(rows: Sequence[Row]) -> Iterator[Table]:
    """A memory table and a speed table for each model."""
    for model, group in groupby(rows, lambda row: row.model):
        model_rows = list(group)
        kinds = {row.file_type for row in model_rows}
        title = f"{model} {min(kinds)}" if len(kinds) == 1 else model
        key = ("Profile",) if len(kinds) == 1 else ("Profile", "File")
        text = tuple(range(len(key)))
        last = {(row.profile, row.file_type): row for row in model_rows}  # a measured row follows a predicted one
        yield Table(
            f"{title}: memory, MiB",
            (*key, "Context", "Layers", "Cache", "GPU plan", "GPU peak", "RAM plan", "RAM peak"),
            [(*(row.profile, row.file_type)[: len(key)], *_memory_cells(row)) for row in last.values()],
            text,
        )
        yield Table(
            f"{title}: speed",
            (*key, "Depth", "Load s", "First s", "Prefill/s", "Decode/s", "Source"),
            [(*(row.profile, row.file_type)[: len(key)], *_speed_cells(row)) for row in model_rows if row.fits],
            (*text, len(key) + 5),
        )


def notes(rows: Sequence[Row]) -> Iterator[str]:
    if any(row.source == "predicted" for row in rows):
        yield f"Plans and ranges are predictions, for a prompt of {PREDICTED_PROMPT_TOKENS} tokens."
    if measured := [row for row in rows if row.source == "measured"]:
        prompts = " or ".join(map(str, sorted({row.prompt_tokens for row in measured})))
        yield f"Peaks are measured. Speeds are medians, for a prompt of {prompts} tokens after Depth tokens of context."
    if any(not row.own_speed for row in rows):
        yield "Where other hardware ran a profile's plan, the memory holds for the profile, but the speed does not."
    if any(row.gpu_bytes and row.profile != THIS_MACHINE for row in measured):
        yield "A GPU's peak counts its driver at the profile's size."
    yield from (f"{row.model} on {row.profile} failed: {row.error}" for row in rows if row.error)


def as_markdown(rows: Sequence[Row]) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(_as_markdown_text, cells))} |"

    blocks = []
    for table in tables(rows):
        rule = "|" + "|".join("---" if index in table.left else "--:" for index in range(len(table.header))) + "|"
        blocks += [
            f"### {_as_markdown_text(table.title)}",
            "\n".join([line(table.header), rule, *map(line, table.rows)]),
        ]
    return "\n\n".join([*blocks, "\n".join(map(_as_markdown_text, notes(rows)))]) + "\n"


def as_csv(rows: Sequence[Row]) -> str:
    plain = [field.name for field in fields(Row) if field.name not in METRICS]
    parts = {"": "value", "_low": "low", "_high": "high", "_source": "source"}
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*plain, *(name + suffix for name in METRICS for suffix in parts)])
    for row in rows:
        metrics = (getattr(getattr(row, name), part, None) for name in METRICS for part in parts.values())
        writer.writerow(map(_as_csv_cell, [*(getattr(row, name) for name in plain), *metrics]))
    return text.getvalue()


def as_json(rows: Sequence[Row], records: Records) -> str:
    """The rows and the measurements behind them, which another machine can import."""
    dates = {row.date for row in rows}
    used = Records(tuple(run for run in records.measurements if run.date in dates), records.tunings)
    content = {"version": measurements.VERSION, "rows": [asdict(row) for row in rows], **msgspec.to_builtins(used)}
    return json.dumps(content) + "\n"


def _memory_cells(row: Row) -> tuple[str, ...]:
    def mib(size: float) -> str:
        return f"{size / MIB:,.0f}" if size else ""

    def peak(metric: Metric | None) -> str:
        return mib(metric.value) if metric and metric.source == "measured" else ""

    return (
        f"{row.context:,}" if row.fits else "no fit",
        f"{row.gpu_layers}/{row.layers}" if row.gpu_limit_bytes else "CPU",
        row.kv_type,
        *(mib(row.planned_gpu_bytes), peak(row.gpu_bytes), mib(row.planned_ram_bytes), peak(row.ram_bytes)),
    )


def _speed_cells(row: Row) -> tuple[str, ...]:
    metrics = (row.load_seconds, row.first_token_seconds, row.prefill_tps, row.decode_tps)
    source = "predicted" if row.source == "predicted" else f"measured on {row.speed_of}"
    return f"{row.depth:,}", *map(_metric, metrics), source


def _metric(metric: Metric | None) -> str:
    if metric is None:
        return ""
    if metric.source == "measured":
        return _rounded(metric.value, 3)
    return f"{_rounded(metric.low, 2)}-{_rounded(metric.high, 2)}"


def _rounded(value: float, digits: int) -> str:
    return f"{float(f'{value:.{digits}g}'):,g}"


def _as_markdown_text(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", one_line(text))


def _as_csv_cell(value: object) -> object:
    if isinstance(value, str):  # a spreadsheet would run a name that starts like a formula
        text = one_line(value)
        return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
    return round(value, 4) if isinstance(value, float) else value
