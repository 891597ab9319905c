"""Measure memory and speed for each profile, and report them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from edgekit.bench import report
from edgekit.bench.cases import BenchJob, Case
from edgekit.bench.cases import BenchOptions as BenchOptions
from edgekit.bench.rows import Row
from edgekit.bench.suite import BenchSuite
from edgekit.bench.suite import chosen_profiles as chosen_profiles
from edgekit.model.resolved import ResolvedModel
from edgekit.profiles import measurements
from edgekit.profiles.layout import Overrides
from edgekit.profiles.profile import Profile
from edgekit.system import progress, storage
from edgekit.system.display import counted, duration
from edgekit.system.errors import EdgekitError, RefusedError
from edgekit.system.progress import Info, OnProgress, OnReport, Report

_FORMATS = {".json": "json", ".csv": "csv", ".md": "markdown"}
_PICTURES = (".svg", ".png", ".pdf")


@dataclass(frozen=True)
class BenchRequest:
    overrides: Overrides
    reserve: int
    options: BenchOptions
    tune: bool = False  # first find the best threads and micro-batch
    run: bool = True  # else only saved results and predictions are reported
    resume: bool = False  # skip the cases that have a saved result
    files: Sequence[Path] = ()  # to write the results to, each in the format that its name gives


@dataclass(frozen=True)
class BenchResults:
    """The last event. It also comes when the run is interrupted."""

    cases: list[tuple[Case, list[Row]]]
    records: measurements.Records

    @property
    def rows(self) -> list[Row]:
        return [row for _, rows in self.cases for row in rows]

    def tables(self) -> list[report.Table]:
        return list(report.tables(self.rows))

    def notes(self) -> list[str]:
        return list(report.notes(self.rows))

    def as_text(self, text_format: str) -> str:
        if text_format == "json":
            return report.as_json(self.rows, self.records)
        return report.as_csv(self.rows) if text_format == "csv" else report.as_markdown(self.rows)


def check_outputs(outputs: Sequence[Path], chart: Path | None, *, overwrite: bool) -> list[Path]:
    """Returns all of the files. Call it first, so that no long run is lost to a bad name."""
    suffixes_for = {path: tuple(_FORMATS) for path in outputs}
    if chart:
        suffixes_for[chart] = _PICTURES
    for path, suffixes in suffixes_for.items():
        if path.suffix.lower() not in suffixes:
            raise RefusedError(f"The name {path} does not say what to write. End it in one of {', '.join(suffixes)}.")
        storage.check_output(path, overwrite=overwrite)
    return list(suffixes_for)


def import_results(paths: Sequence[Path], on_report: OnReport) -> None:
    """Add other machines' measurements: all of the files, or none."""
    for path, records in [(path, measurements.read(path)) for path in paths]:
        measurements.save(records)
        on_report(Info(f"Imported {counted(len(records.measurements), 'measurement')} from {path}."))


def bench(
    models: Sequence[ResolvedModel],
    devices: Sequence[Profile | None],
    request: BenchRequest,
    on_event: Callable[[Report | BenchResults], None],
) -> None:
    """A device of None is this machine."""
    if request.tune:
        _tune(BenchSuite(models[:1], [None], request.overrides, request.reserve, request.options), on_event)
    suite = BenchSuite(models, devices, request.overrides, request.reserve, request.options)
    for warning in suite.warnings:
        on_event(progress.Warning(warning))
    try:
        if request.run:
            _measure(suite, request.resume, on_event)
    except KeyboardInterrupt:
        on_event(Info("The finished cases are saved. Add --resume to go on."))
        raise
    finally:
        records = measurements.saved()
        results = BenchResults(suite.results(records), records)
        for path in request.files:
            _write(results, path)
            on_event(Info(f"Wrote {path}"))
        on_event(results)
    if suite.errors:
        raise EdgekitError(f"{counted(len(suite.errors), 'case')} failed; the report says why.")


def _runner(on_progress: OnProgress) -> Callable[[BenchJob], measurements.Measurement]:
    return lambda job: job.run(lambda event: on_progress(replace(event, stage=job.title)))


def _tune(suite: BenchSuite, on_report: OnReport) -> None:
    tuner = suite.tuner()
    on_report(Info(f"Tuning will take about {duration(tuner.seconds)}."))
    tuning = tuner.run(_runner(on_report))
    measurements.save(measurements.Records((), (tuning,)))
    threads = counted(tuning.threads, "thread")
    on_report(Info(f"Plans for this machine now use {threads} and a micro-batch of {tuning.ubatch}."))


def _measure(suite: BenchSuite, resume: bool, on_report: OnReport) -> None:
    if not (jobs := suite.jobs(skip_saved=resume)):
        why = "that needs the file, and a device of the profile's kind with room"
        on_report(Info(f"There is nothing to measure here: {why}."))
        return
    seconds = sum(job.seconds for job in jobs)
    on_report(Info(f"Measuring {counted(len(jobs), 'case')} will take about {duration(seconds)}."))
    suite.run(jobs, _runner(on_report))


def _write(results: BenchResults, path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix in _PICTURES:
        from edgekit.bench.chart import draw  # matplotlib is slow to import

        storage.write_atomically(path, draw(results.cases, suffix[1:]))
    else:
        storage.write_atomically(path, results.as_text(_FORMATS[suffix]).encode())
