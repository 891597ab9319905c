"""Every model on every profile: planned, then measured where this machine can."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from edgekit.bench.cases import Case, Effort, Job, job_for
from edgekit.bench.rows import Row, rows_for
from edgekit.bench.tune import Tuner
from edgekit.engine.fitting import Surveyor
from edgekit.engine.process import EngineError
from edgekit.engine.subject import find_subject
from edgekit.errors import RefusedError
from edgekit.profiles import library, measurements
from edgekit.profiles.layout import Pins
from edgekit.profiles.measurements import Measurement, Records
from edgekit.profiles.planner import plan_shape
from edgekit.profiles.profile import THIS_MACHINE, Profile


def chosen_profiles(names: Sequence[str]) -> tuple[list[Profile | None], list[str]]:
    """None stands for this machine. With the mistakes in any of the user's files that `all` left out."""
    chosen: list[Profile | None] = []
    mistakes: list[str] = []
    listed = [part for each in names for part in ([each] if ".toml" in each.lower() else each.split(","))]
    for name in listed or ["here"]:
        match name.strip().lower():
            case "here" | "this machine":
                chosen.append(None)
            case "generic":
                chosen += library.generic_profiles().values()
            case "all":
                known, mistakes = library.all_profiles()
                chosen += [None, *known]
            case _:
                chosen.append(library.named_profile(name))
    return list(dict.fromkeys(chosen)), mistakes


class Suite:
    def __init__(
        self, models: Sequence[str], profiles: Sequence[Profile | None], pins: Pins, reserve: int, effort: Effort
    ) -> None:
        self._effort = effort
        self.errors: dict[object, str] = {}
        with Surveyor() as surveyor:
            self._machine = surveyor.machine
            devices = [(profile or self._machine).holding_back(reserve) for profile in profiles]
            records = measurements.saved()
            self.cases = _named_apart(
                [case for model in dict.fromkeys(models) for case in _cases(model, devices, pins, records, surveyor)]
            )
        self.warnings = list(dict.fromkeys(warning for case in self.cases for warning in case.plan.warnings))
        for job in self.jobs(skip_saved=False):
            if beyond := sorted(set(effort.depths) - set(job.workload.depths)):
                context = job.plan.layout.context
                self.warnings.append(f"{job.title}: a depth of {beyond[0]:,} leaves no room in {context:,} tokens.")

    def jobs(self, *, skip_saved: bool) -> list[Job]:
        """With `skip_saved`, a saved run on the profile's own hardware counts whatever its context was."""
        saved = {run.case: run for run in measurements.saved().measurements}
        jobs: dict[object, Job] = {}
        for case in self.cases:
            job = self._job(case)
            earlier = job and (case.plan.own_run or saved.get(job.case))
            if job and not (skip_saved and earlier and earlier.covers(job.workload.depths)):
                jobs.setdefault(job.case, job)
        return list(jobs.values())

    def run(self, jobs: Sequence[Job], measure: Callable[[Job], Measurement]) -> None:
        """Each result is saved as it comes, and a case that fails does not stop the others."""
        for job in jobs:
            try:
                measurements.save(Records((measure(job),)))
            except EngineError as error:
                self.errors[job.case] = str(error)

    def results(self, records: Records) -> list[tuple[Case, list[Row]]]:
        def error(case: Case) -> str | None:
            return self.errors.get(job.case) if (job := self._job(case)) else None

        return [(case, list(rows_for(case, records, error(case)))) for case in self.cases]

    def tuner(self) -> Tuner:
        case = self.cases[0]
        if case.subject.path is None:
            raise RefusedError(f"--tune needs the file of {case.subject.name}. While online, run `edgekit pull`.")
        if not case.plan.fits:
            raise RefusedError(" ".join((*case.plan.reasons, "Tune with a smaller file.")))
        return Tuner(case.subject.path, case.plan, self._effort.quick)

    def _job(self, case: Case) -> Job | None:
        return job_for(case, self._machine, self._effort)


def _cases(model: str, devices: Sequence[Profile], pins: Pins, records: Records, surveyor: Surveyor) -> Iterator[Case]:
    subject = None
    for device in devices:
        # Pinned layers are meant for the profiles that have a GPU.
        for_others = pins.gpu_layers and not device.gpu and device.name != THIS_MACHINE
        own_pins = replace(pins, gpu_layers=0) if for_others else pins
        if subject is None or subject.path is None:  # a file is the same for every device; a recommendation is not
            subject = find_subject(model, device, own_pins, surveyor)
        plan = plan_shape(subject.shape, device, own_pins, records)
        if subject.path and (device.name == THIS_MACHINE or not subject.shape.is_modelled):
            plan = surveyor.confirm(subject.path, plan)
        yield Case(subject, plan)


def _named_apart(cases: list[Case]) -> list[Case]:
    """Files that share a name and a type are told apart by their paths."""
    counts = Counter(
        (name, kind) for name, kind, _ in {(c.subject.name, c.subject.file_type, c.subject.path) for c in cases}
    )
    return [
        replace(case, subject=replace(subject, name=str(subject.path or subject.name)))
        if counts[(subject := case.subject).name, subject.file_type] > 1
        else case
        for case in cases
    ]
