"""Find, list and save device profiles."""

from pathlib import Path

from edgekit.engine.machine import this_machine
from edgekit.profiles import library
from edgekit.profiles.library import as_toml as as_toml
from edgekit.profiles.library import folder as folder
from edgekit.profiles.profile import Profile
from edgekit.system import progress, storage
from edgekit.system.progress import OnReport


def find(name: str | None, reserve: int = 0) -> Profile:
    """A named profile or a .toml file; for None, this machine. `reserve` bytes are held back from it."""
    return (library.named_profile(name) if name else this_machine()).with_reserve(reserve)


def list_all() -> tuple[list[Profile], list[str]]:
    """With the mistakes in those of the user's files that are left out."""
    return library.all_profiles()


def save_this_machine(name: str, reserve: int, on_report: OnReport, *, overwrite: bool) -> tuple[Profile, Path]:
    path = library.file_for(name, overwrite=overwrite)
    machine = find(None, reserve)
    with storage.atomic_output(path) as partial:
        partial.write_text(as_toml(machine), "utf-8")
        library.read_profile(partial)  # a machine with next to nothing free would give a file that is refused
    for warning in machine.warnings:
        on_report(progress.Warning(warning))
    return library.read_profile(path), path
