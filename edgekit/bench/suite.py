"""Plan every model on every profile, and measure the plans that this machine can run."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from edgekit.bench.cases import BenchJob, BenchOptions, Case, job_for
from edgekit.bench.rows import Row, rows_for
from edgekit.bench.tune import Tuner
from edgekit.engine.crash import EngineError
from edgekit.engine.memory_probe import MemoryProbe
from edgekit.model.resolved import ResolvedModel
from edgekit.profiles import library, measurements
from edgekit.profiles.confirm import confirm
from edgekit.profiles.layout import Overrides
from edgekit.profiles.measurements import Measurement, Records
from edgekit.profiles.model_file import choose_file
from edgekit.profiles.planner import plan_shape
from edgekit.profiles.profile import THIS_MACHINE, Profile
from edgekit.system.errors import RefusedError


def chosen_profiles(names: Sequence[str]) -> tuple[list[Profile | None], list[str]]:
    """The profiles that --profile names, with None for this machine, and the errors of files that `all` skipped."""
    chosen: list[Profile | None] = []
    errors: list[str] = []
    listed = [part for each in names for part in ([each] if ".toml" in each.lower() else each.split(","))]
    for name in listed or ["here"]:
        match name.strip().lower():
            case "here" | "this machine":
                chosen.append(None)
            case "generic":
                chosen += library.generic_profiles().values()
            case "all":
                known, errors = library.all_profiles()
                chosen += [None, *known]
            case _:
                chosen.append(library.named_profile(name))
    return list(dict.fromkeys(chosen)), errors


class BenchSuite:
    def __init__(
        self,
        models: Sequence[ResolvedModel],
        profiles: Sequence[Profile | None],
        overrides: Overrides,
        reserve: int,
        options: BenchOptions,
    ) -> None:
        self._options = options
        self.errors: dict[object, str] = {}
        with MemoryProbe() as probe:
            self._machine = probe.machine
            devices = [(profile or self._machine).with_reserve(reserve) for profile in profiles]
            records = measurements.saved()
            cases = [case for model in models for case in _cases(model, devices, overrides, records, probe)]
        self.cases = list(_with_distinct_names(cases))
        self.warnings = list(dict.fromkeys(warning for case in self.cases for warning in case.plan.warnings))
        for job in self.jobs(skip_saved=False):
            if beyond := sorted(set(options.depths) - set(job.workload.depths)):
                context = job.plan.layout.context
                self.warnings.append(f"{job.title}: a depth of {beyond[0]:,} leaves no room in {context:,} tokens.")

    def jobs(self, *, skip_saved: bool) -> list[BenchJob]:
        """The distinct jobs. `skip_saved` leaves out those already measured on that hardware, with any context."""
        saved = {run.key: run for run in measurements.saved().measurements}
        jobs: dict[object, BenchJob] = {}
        for case in self.cases:
            job = self._job(case)
            earlier = job and (case.plan.layout_measurement or saved.get(job.key))
            if job and not (skip_saved and earlier and earlier.covers(job.workload.depths)):
                jobs.setdefault(job.key, job)
        return list(jobs.values())

    def run(self, jobs: Sequence[BenchJob], measure: Callable[[BenchJob], Measurement]) -> None:
        """Run the jobs, saving each result as it comes. One that fails does not stop the others."""
        for job in jobs:
            try:
                measurements.save(Records((measure(job),)))
            except EngineError as error:
                self.errors[job.key] = str(error)

    def results(self, records: Records) -> list[tuple[Case, list[Row]]]:
        def error(case: Case) -> str | None:
            return self.errors.get(job.key) if (job := self._job(case)) else None

        return [(case, list(rows_for(case, records, error(case)))) for case in self.cases]

    def tuner(self) -> Tuner:
        case = self.cases[0]
        if case.file.path is None:
            raise RefusedError(f"--tune needs the file of {case.file.name}. While online, run `edgekit pull`.")
        if not case.plan.fits:
            raise RefusedError(" ".join((*case.plan.reasons, "Tune with a smaller file.")))
        return Tuner(case.file.path, case.plan, self._options.quick)

    def _job(self, case: Case) -> BenchJob | None:
        return job_for(case, self._machine, self._options)


def _cases(
    model: ResolvedModel, devices: Sequence[Profile], overrides: Overrides, records: Records, probe: MemoryProbe
) -> Iterator[Case]:
    file = None
    for device in devices:
        # --gpu-layers is meant for the profiles that have a GPU.
        is_cpu_profile = not device.gpu and device.name != THIS_MACHINE
        own_overrides = replace(overrides, gpu_layers=0) if is_cpu_profile and overrides.gpu_layers else overrides
        if file is None or file.path is None:  # a file is the same for every device; a recommendation is not
            file = choose_file(model, device, own_overrides, probe)
        plan = plan_shape(file.shape, device, own_overrides, records)
        if file.path and (device.name == THIS_MACHINE or not file.shape.is_modelled):
            plan = confirm(probe, file.path, plan)
        yield Case(file, plan)


def _with_distinct_names(cases: list[Case]) -> Iterator[Case]:
    """Name files by their paths where they share a name and a type."""
    counts = Counter((name, kind) for name, kind, _ in {(c.file.name, c.file.file_type, c.file.path) for c in cases})
    for case in cases:
        if case.file.path and counts[case.file.name, case.file.file_type] > 1:
            case = replace(case, file=replace(case.file, name=str(case.file.path)))
        yield case
