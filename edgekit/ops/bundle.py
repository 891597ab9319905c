"""Create, verify and install bundles, and gather the wheels for one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from edgekit.bundle import archive, install_program
from edgekit.bundle.build_wheels import build_wheelhouse
from edgekit.bundle.create import create as write_bundle
from edgekit.bundle.install_model import install as install_model
from edgekit.bundle.install_program import summary as summary
from edgekit.bundle.manifest import Manifest as Manifest
from edgekit.bundle.target import TargetPlatform, mismatches
from edgekit.bundle.wheelhouse import PYTHON_MINORS, Wheelhouse, read_wheelhouse
from edgekit.model import reports
from edgekit.model.header import read_header
from edgekit.ops import models
from edgekit.system import progress, storage
from edgekit.system.errors import RefusedError
from edgekit.system.progress import Info, OnReport

_LARGEST_ON_FAT32 = 2**32 - 1
_COMMON_FEATURES = {"ssse3", "avx", "avx2", "bmi2", "f16c", "fma"}


def create(
    model: Path,
    output: Path,
    on_report: OnReport,
    *,
    wheels: Path | None = None,
    docker: bool = False,
    image: str | None = None,
    licence: Path | None = None,
    overwrite: bool = False,
) -> Manifest:
    """`docker` adds the sandbox's default image, and `image` another one."""
    header = read_header(model)
    if docker and not image:
        from edgekit.sandbox.docker_engine import DEFAULT_IMAGE  # slow to import

        image = DEFAULT_IMAGE
    storage.check_output(output, overwrite=overwrite)
    wheelhouse = read_wheelhouse(wheels) if wheels else None
    manifest = write_bundle(header, output, on_report, wheelhouse, image, licence)
    if wheelhouse:
        _warn_unless_portable(wheelhouse.target, on_report)
    if not any(member.file_name == reports.FILE_NAME for member in manifest.members):
        on_report(Info("This file has no quality report. To add one, first run `edgekit quality MODEL --base FILE`."))
    if header.runtime_warning:
        on_report(progress.Warning(header.runtime_warning))
    if output.stat().st_size > _LARGEST_ON_FAT32:
        on_report(progress.Warning("It is over 4 GiB, so the stick must not be FAT32. exFAT will do."))
    return manifest


def verify(file: Path, on_report: OnReport) -> Manifest:
    with archive.reading(file) as opened:
        opened.check(opened.manifest.members, on_report)
    if (target := opened.manifest.contents.target) and (reasons := list(mismatches(target))):
        on_report(Info(f"Its wheels would not install here: {', and '.join(reasons)}."))
    return opened.manifest


def install(file: Path, prefix: Path | None, on_report: OnReport, *, wheels: bool, docker: bool) -> dict[str, Any]:
    """Returns what was installed, and where."""
    with archive.reading(file) as opened:
        if wheels and opened.manifest.contents.target:
            place = prefix or storage.user_path(install_program.DEFAULT_PREFIX)
            installed = install_program.install(opened, place, on_report, docker=docker)
        else:
            installed = install_model(opened, on_report, docker=docker)
    models.warn_if_overridden(on_report)
    return installed


def gather_wheels(
    folder: Path,
    backend: str | None,
    pythons: Sequence[str],
    extras: Sequence[str],
    on_report: OnReport,
) -> Wheelhouse:
    releases = [".".join(python.strip().split(".")[:2]) for python in pythons]
    if unknown := {*releases} - {f"3.{minor}" for minor in PYTHON_MINORS}:
        raise RefusedError(f"--python takes a release from 3.{PYTHON_MINORS[0]} on, such as 3.12, not {min(unknown)}.")
    extras = [extra.strip().lower() for extra in extras]
    wheelhouse = build_wheelhouse(folder, backend, releases, extras, lambda text: on_report(Info(text)))
    _warn_unless_portable(wheelhouse.target, on_report)
    return wheelhouse


def _warn_unless_portable(target: TargetPlatform, on_report: OnReport) -> None:
    if rare := sorted({*(target.cpu_features or ())} - _COMMON_FEATURES):
        advice = "Unless it was compiled on one like yours, run `edgekit bundle wheels` on a new folder."
        on_report(progress.Warning(f"This engine needs {' '.join(rare)}, which many laptops lack. {advice}"))
