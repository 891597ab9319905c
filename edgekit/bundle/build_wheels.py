"""Fill a folder with wheels for a laptop: download edgekit's dependencies, and compile a portable engine."""

import sys
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

from packaging.utils import canonicalize_name

from edgekit.bundle.target import this_system, version_tuple
from edgekit.bundle.wheelhouse import Wheelhouse, own_extras, own_requirements, read_wheelhouse, unmet_in, wheels_in
from edgekit.install.backends import check_tools
from edgekit.install.engine import ENGINE, Build, compile_wheel
from edgekit.install.pip import Pip
from edgekit.system import storage
from edgekit.system.errors import RefusedError


def build_wheelhouse(
    folder: Path,
    backend: str | None,
    pythons: Sequence[str],
    extras: Sequence[str],
    say: Callable[[str], None],
) -> Wheelhouse:
    """Fill `folder` with wheels. The engine is compiled only if the folder has none."""
    if unknown := [extra for extra in extras if extra not in own_extras()]:
        raise RefusedError(f"edgekit has no extra {unknown[0]}. Choose from {', '.join(own_extras())}.")
    if not storage.can_write_in(folder):
        raise RefusedError(f"{folder} is not a folder that you can write to. Choose another.")
    if not find_spec("pip"):
        raise RefusedError(f"This Python has no pip. Run `{sys.executable} -m ensurepip`, and try again.")
    engines = [wheel.path for wheel in wheels_in(folder) if wheel.name == ENGINE]
    if engines and backend:
        raise RefusedError(f"{engines[0]} is there already. To compile another engine, delete it or use a new folder.")
    backend = backend or ("metal" if this_system() == ("macOS", "arm64") else "cpu")
    if not engines:
        check_tools(backend)
    folder.mkdir(parents=True, exist_ok=True)
    pip = Pip(Path(sys.executable), folder / "pip.log", say)
    requirements = {
        canonicalize_name(req.name): f"{req.name}[{','.join(req.extras)}]{req.specifier}"
        for req in own_requirements()
        if not req.marker or any(req.marker.evaluate({"extra": extra}) for extra in ("", *extras))
    }
    engine = requirements[canonicalize_name(ENGINE)]
    if not engines:
        compile_wheel(pip, engine, Build(backend, portable=True), folder)
        engines = [wheel.path for wheel in wheels_in(folder) if wheel.name == ENGINE]
    # Give the engine by path, or pip might prefer a wheel that was compiled for this processor.
    requirements[canonicalize_name(ENGINE)] = str(engines[0].absolute())
    for python in pythons or [f"{sys.version_info.major}.{sys.version_info.minor}"]:
        _download(pip, folder, python, list(requirements.values()), extras)
    return read_wheelhouse(folder)


def _download(pip: Pip, folder: Path, python: str, requirements: list[str], extras: Sequence[str]) -> None:
    """Run `pip download` until nothing is missing: pip evaluates markers for this Python, not the target's."""
    download = ["download", "--only-binary", ":all:", "--python-version", python, "--dest", str(folder)]
    requested: set[str] = set()
    while requirements:
        title = f"Downloading {'more' if requested else 'the other'} wheels for Python {python}"
        pip.run(title, [*download, *requirements], "Check your connection and the options, and try again.")
        requested.update(requirements)
        requirements = [req for req in unmet_in(folder, version_tuple(python)[1], extras) if req not in requested]
