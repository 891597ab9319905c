"""The platform that a bundle's wheels are for, and how this machine differs from it."""

import ctypes
import platform
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from edgekit.system.errors import RefusedError

_DRIVERS = {"cuda": ("libcuda.so.1", "NVIDIA's driver"), "vulkan": ("libvulkan.so.1", "Vulkan's loader")}


@dataclass(frozen=True)
class TargetPlatform:
    system: str  # Linux or macOS
    machine: str
    least_release: str  # the minimum version of glibc, or of macOS
    pythons: list[str]
    backend: str
    cpu_features: list[str] | None  # as /proc/cpuinfo names them; None if unknown

    def __str__(self) -> str:
        parts = [f"{self.system} {self.machine}"]
        if self.least_release:
            parts.append(f"{'glibc' if self.system == 'Linux' else 'macOS'} {self.least_release}+")
        features = f"a processor with {' '.join(self.cpu_features)}" if self.cpu_features else ""
        return ", ".join(filter(None, (*parts, f"Python {' or '.join(self.pythons)}", self.backend, features)))


def this_system() -> tuple[str, str]:
    return "macOS" if sys.platform == "darwin" else platform.system(), machine_name(platform.machine())


def machine_name(name: str) -> str:
    """Normalize an architecture's name, which wheels, kernels and Docker spell differently."""
    return {"aarch64": "arm64", "amd64": "x86_64"}.get(name.lower(), name.lower())


def version_tuple(release: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"[0-9]{1,9}", release))


def mismatches(target: TargetPlatform) -> Iterator[str]:
    if (target.system, target.machine) != this_system():
        yield f"this machine is {' '.join(this_system())}"
        return
    if (python := f"{sys.version_info.major}.{sys.version_info.minor}") not in target.pythons:
        yield f"this is Python {python}"
    name, release = ("macOS", platform.mac_ver()[0]) if target.system == "macOS" else ("glibc", platform.libc_ver()[1])
    if version_tuple(release) < version_tuple(target.least_release):
        yield f"this system has {name} {release}" if release else f"this system has no {name}"
    if target.cpu_features and (missing := {*target.cpu_features} - {*Path("/proc/cpuinfo").read_text().split()}):
        yield f"this processor lacks {' '.join(sorted(missing))}"
    if target.backend in _DRIVERS:
        library, title = _DRIVERS[target.backend]
        try:
            ctypes.CDLL(library)
        except OSError:
            yield f"{title} ({library}) is not installed"


def check_compatible(target: TargetPlatform) -> None:
    if reasons := list(mismatches(target)):
        raise RefusedError(
            f"This bundle's wheels are for another platform ({target}): {', and '.join(reasons)}. "
            "Make wheels for this one with `edgekit bundle wheels`, and create the bundle again. Where edgekit is "
            "installed already, `edgekit bundle install --no-wheels` takes the rest."
        )
