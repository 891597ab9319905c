"""Folders of wheels that need neither the network nor a compiler."""

import re
from importlib.metadata import distribution

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from edgekit.bundle.repack import write_wheel
from edgekit.bundle.wheelhouse import own_requirements

_MADE_BY_PIP = ("RECORD", "WHEEL", "INSTALLER", "REQUESTED", "direct_url.json")


def repack_installed(folder, *others):
    """Real wheels of everything that edgekit runs on here."""
    folder.mkdir()
    waiting, seen = [*_unconditional(own_requirements()), *map(Requirement, others)], set()
    while waiting:
        if (need := waiting.pop()) not in seen:
            seen.add(need)
            waiting += _unconditional(map(Requirement, distribution(need.name).requires or ()), need.extras)
    for name in {canonicalize_name(need.name) for need in seen}:
        _repack(folder, distribution(name))
    return folder


def hollow_wheels(folder, platform, python="cp311", libraries=(), real=()):
    """Named as the real ones would be on that platform, with nothing in them."""
    folder.mkdir()
    tags = {"llama_cpp_python": f"py3-none-{platform}", "numpy": f"{python}-{python}-{platform}"}
    for need in _unconditional(own_requirements()):
        name, version = canonicalize_name(need.name).replace("-", "_"), distribution(need.name).version
        files = {f"{name}-{version}.dist-info/METADATA": f"Name: {name}\nVersion: {version}\n".encode()}
        files |= {f"llama_cpp/lib/{library}": b"" for library in libraries if name == "llama_cpp_python"}
        if name in real:
            _repack(folder, distribution(name))
        else:
            write_wheel(folder, f"{name}-{version}", tags.get(name, "py3-none-any"), files)
    return folder


def _repack(folder, installed):
    (about,) = {file.parts[0] for file in installed.files if file.parts[0].endswith(".dist-info")}
    files = {
        str(file): file.locate()
        for file in installed.files
        if file.parts[0] not in ("..", "lib", "include")  # scripts, and the engine's second copy
        and {"__pycache__", "tests"}.isdisjoint(file.parts)
        and not (file.parts[0] == about and file.name in _MADE_BY_PIP)
    }
    tag = re.findall(r"(?m)^Tag: (\S+)", installed.read_text("WHEEL"))[-1]
    write_wheel(folder, about.removesuffix(".dist-info"), tag, files)


def _unconditional(needs, extras=()):
    return [n for n in needs if not n.marker or any(n.marker.evaluate({"extra": extra}) for extra in ("", *extras))]
