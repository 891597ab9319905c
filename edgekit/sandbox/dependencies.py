"""Set up a project's installed dependencies, so that commands can write beside them and never change the user's."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from edgekit.sandbox.policy import SandboxPolicy
from edgekit.sandbox.toolchains import COMMANDS, PACKAGES
from edgekit.workspace import nofollow

ORIGINAL = f".edgekit/{PACKAGES}"  # in a folder of links; under this name, the packages there find each other
_TOOL_CACHES = (".cache", ".vite", ".vite-temp", ".vitest", ".tmp")


class Overlays:
    """Bubblewrap's overlays: each folder is seen whole, and what commands write goes to a private layer."""

    def __init__(self, folder: Path, lowers: Sequence[Path]) -> None:
        self._folder = folder
        self._numbers = {lower: str(number) for number, lower in enumerate(lowers)}

    @property
    def written(self) -> Path:
        return self._folder / "upper"

    def arguments(self, lower: Path) -> tuple[str, ...]:
        upper, work = (self._folder / part / self._numbers[lower] for part in ("upper", "work"))
        for folder in (upper, work):
            folder.mkdir(parents=True, exist_ok=True)
        return "--overlay-src", str(lower), "--overlay", str(upper), str(work), str(lower)

    def forget(self, lower: Path) -> None:
        nofollow.remove_tree(self.written / self._numbers[lower])


def link_packages(policy: SandboxPolicy, copy: Path, *, can_mount: bool) -> Iterator[tuple[Path, Path]]:
    """Where there are no overlays: make each node_modules in the copy a folder of links, which takes new files.

    Yields each of the user's folders with the path to mount it at. Without `can_mount`, that path is a link.
    """
    for packages in policy.packages:
        name = str(packages.relative_to(policy.repository))
        with suppress(OSError):  # a command has left a link in the way
            if not os.path.lexists(copy / name / ORIGINAL):
                for inner, target in _links(packages, ""):
                    with (
                        nofollow.parent(copy, f"{name}/{inner}", create=True) as (dir_fd, last),
                        suppress(FileExistsError),
                    ):
                        os.symlink(target, last, dir_fd=dir_fd)
                if not can_mount:
                    nofollow.write_link(copy, f"{name}/{ORIGINAL}", os.fsencode(packages))
            if can_mount:
                with nofollow.folder(copy, f"{name}/{ORIGINAL}", create=True):
                    yield packages, packages / ORIGINAL


def furnish_home(policy: SandboxPolicy, home: Path, *, has_overlays: bool) -> None:
    """Give the private home what tools expect there. Call it before any of the model's commands has run."""
    for name, content in policy.toolchains.home_files.items():
        nofollow.write_file(home, name, content, None)
    for name, program in policy.toolchains.commands.items():
        nofollow.write_link(home, f"{COMMANDS}/{name}", os.fsencode(program))
    for cache in policy.toolchains.caches:
        if cache.link and (has_overlays or not cache.needs_writes):
            nofollow.write_link(home, cache.link, os.fsencode(cache.path))


def _links(packages: Path, folder: str) -> Iterator[tuple[str, str]]:
    """A link stays as it is, so that a workspace's own packages are those of the copy."""
    for path in (packages / folder).iterdir():
        name = f"{folder}{path.name}"
        if path.is_symlink():
            yield name, str(path.readlink())
        elif not folder and path.is_dir() and (name == ".bin" or name.startswith("@")):
            yield from _links(packages, f"{name}/")
        elif name not in _TOOL_CACHES:
            yield name, f"{'../' if folder else ''}{ORIGINAL}/{name}"
