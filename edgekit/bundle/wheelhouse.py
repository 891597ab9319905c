"""Choose the wheels that edgekit needs from a folder, and infer the platform that they support.

pip cannot do this for another machine: with --platform and --python-version it still evaluates markers for this one.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from edgekit.bundle.engine_wheel import engine_requirements
from edgekit.bundle.target import TargetPlatform, this_system, version_tuple
from edgekit.bundle.wheel import Wheel, read_wheel
from edgekit.install.engine import ENGINE
from edgekit.model.reference import listed
from edgekit.system.errors import RefusedError

PYTHON_MINORS = range(11, 20)
_MAX_WHEELS = 900
_HINT = "`edgekit bundle wheels DIR` fills it, on a machine like the laptop."


@dataclass(frozen=True)
class Wheelhouse:
    files: list[Path]
    target: TargetPlatform
    extras: list[str]


@dataclass(frozen=True)
class _TargetEnv:
    system: str
    machine: str
    minor: int

    def requires(self, req: Requirement, extras: Iterable[str]) -> bool:
        """Whether the requirement's environment marker holds on this target."""
        is_mac = self.system == "macOS"
        values = {
            "python_version": f"3.{self.minor}",
            "python_full_version": f"3.{self.minor}.99",
            "sys_platform": "darwin" if is_mac else "linux",
            "platform_system": "Darwin" if is_mac else "Linux",
            "platform_machine": "aarch64" if self.machine == "arm64" and not is_mac else self.machine,
        }
        marker = req.marker
        return not marker or any(marker.evaluate(values | {"extra": extra}) for extra in ("", *extras))


def own_requirements() -> list[Requirement]:
    return list(map(Requirement, distribution("edgekit").requires or ()))


def own_extras() -> list[str]:
    return distribution("edgekit").metadata.get_all("Provides-Extra") or []


def wheels_in(folder: Path) -> list[Wheel]:
    # macOS leaves a hidden ._ file beside each file that it copies to a USB stick.
    paths = sorted(path for path in folder.glob("*.whl") if not path.name.startswith("."))
    if len(paths) > _MAX_WHEELS:
        raise RefusedError(f"{folder} has over {_MAX_WHEELS} wheels. Give a folder of only edgekit's. {_HINT}")
    return list(map(read_wheel, paths))


def read_wheelhouse(folder: Path) -> Wheelhouse:
    if not folder.is_dir():
        raise RefusedError(f"{folder} is not a folder of wheels. {_HINT}")
    wheels = wheels_in(folder)
    engines = [wheel for wheel in wheels if wheel.name == ENGINE and wheel.platforms]
    if len(engines) != 1:
        raise RefusedError(
            f"{folder} has {len(engines) or 'no'} wheels of the engine, {ENGINE}, and needs one. {_HINT}"
        )
    system, machine, _ = engines[0].platforms[0]
    if system not in ("Linux", "macOS"):
        raise RefusedError(f"{engines[0].path} is for {system}. For Windows, make Linux wheels, and use WSL2 there.")
    candidates = [_TargetEnv(system, machine, minor) for minor in PYTHON_MINORS]
    unmet = {target: _resolve(wheels, target, ())[1] for target in candidates}
    if not (targets := [target for target in unmet if not unmet[target]]):
        nearest = min(unmet, key=lambda target: len(unmet[target]))
        wanted = f"{system} {machine} with Python 3.{nearest.minor}"
        raise RefusedError(f"{folder} lacks wheels for {wanted}: {listed(unmet[nearest], 6)}. {_HINT}")
    extras = [extra for extra in own_extras() if not any(_resolve(wheels, target, [extra])[1] for target in targets)]
    used = {wheel.path: wheel for target in targets for wheel in _resolve(wheels, target, extras)[0]}
    engine, releases = engine_requirements(engines[0]), []
    for wheel in used.values():
        own = [platform.least_release for platform in wheel.platforms if platform[:2] == (system, machine)]
        releases.append(min(own, key=version_tuple, default=""))
    min_release, pythons = max(engine.glibc, *releases, key=version_tuple), [f"3.{target.minor}" for target in targets]
    supported = TargetPlatform(system, machine, min_release, pythons, engine.backend, engine.cpu_features)
    return Wheelhouse(sorted(used), supported, extras)


def unmet_in(folder: Path, minor: int, extras: Sequence[str]) -> list[str]:
    """The requirements that the folder does not meet, on this kind of system with that Python."""
    return _resolve(wheels_in(folder), _TargetEnv(*this_system(), minor), extras)[1]


def _resolve(wheels: Sequence[Wheel], target: _TargetEnv, extras: Sequence[str]) -> tuple[list[Wheel], list[str]]:
    """Return the newest wheel for each requirement, and the unmet ones. pip resolves versions at install time."""
    supported = [wheel for wheel in wheels if wheel.supports(target.system, target.machine, target.minor)]
    pending = [req for req in own_requirements() if target.requires(req, extras)]
    found, unmet, seen = [], set(), set()
    while pending:
        req = pending.pop()
        if req in seen:
            continue
        seen.add(req)
        name = canonicalize_name(req.name)
        matches = [w for w in supported if w.name == name and req.specifier.contains(w.version, prereleases=True)]
        if matches:
            found.append(wheel := max(matches, key=lambda wheel: wheel.version))
            pending += (dep for dep in wheel.requirements if target.requires(dep, req.extras))
        else:
            unmet.add(f"{name}{req.specifier}")
    return found, sorted(unmet)
