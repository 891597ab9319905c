"""Read a wheel's requirements, and the platforms and Python versions that it supports."""

import re
import zipfile
import zlib
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.tags import Tag, compatible_tags, cpython_tags
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from edgekit.bundle.target import machine_name
from edgekit.system.errors import RefusedError

_PLATFORM = re.compile(r"(linux|manylinux|musllinux|macosx|win)(\d*)_(?:(\d+)_(\d+)_)?(\w+)")
_SYSTEMS = {"macosx": "macOS", "win": "Windows"}
_GLIBC_OF_OLD_TAGS = {"1": "2.5", "2010": "2.12", "2014": "2.17"}


class Platform(NamedTuple):
    system: str
    machine: str
    least_release: str


@dataclass(frozen=True)
class Wheel:
    path: Path
    name: str
    version: Version
    tags: frozenset[Tag]
    requirements: tuple[Requirement, ...]
    pythons: SpecifierSet

    @property
    def platforms(self) -> list[Platform]:
        """Empty for a pure-Python wheel."""
        return sorted({platform for tag in self.tags for platform in _platforms(tag.platform)})

    def supports(self, system: str, machine: str, minor: int) -> bool:
        if self.platforms and not any(platform[:2] == (system, machine) for platform in self.platforms):
            return False
        python, abi, platforms = (3, minor), f"cp3{minor}", [tag.platform for tag in self.tags]
        supported = {*cpython_tags(python, [abi], platforms), *compatible_tags(python, abi, platforms)}
        return f"3.{minor}.99" in self.pythons and not self.tags.isdisjoint(supported)


def read_wheel(path: Path) -> Wheel:
    try:
        name, version, _, tags = parse_wheel_filename(path.name)
        with zipfile.ZipFile(path) as files:
            if files.testzip():
                raise ValueError("a checksum is wrong")
            (inner,) = (n for n in files.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", n))
            metadata = BytesHeaderParser().parsebytes(files.read(inner))
        requirements = tuple(Requirement(str(line)) for line in metadata.get_all("Requires-Dist", []))
        return Wheel(path, name, version, tags, requirements, SpecifierSet(str(metadata.get("Requires-Python", ""))))
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise RefusedError(f"{path} is not a whole wheel ({error}). Delete it, or copy it again.") from None


def _platforms(tag: str) -> list[Platform]:
    if not (found := _PLATFORM.fullmatch(tag)):
        return [] if tag == "any" else [Platform(tag, "", "")]
    kind, year, major, minor, machine = found.groups()
    release = f"{major}.{minor}" if major and kind != "musllinux" else _GLIBC_OF_OLD_TAGS.get(year, "")
    machines = ("arm64", "x86_64") if machine == "universal2" else (machine_name(machine),)
    return [Platform(_SYSTEMS.get(kind, "Linux"), one, release) for one in machines]
