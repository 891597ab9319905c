"""List the files to copy: tracked and untracked ones, but none that git ignores."""

import os
import stat
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from edgekit.system import storage
from edgekit.system.display import file_size
from edgekit.system.errors import RefusedError
from edgekit.workspace.git import Git, GitTimeoutError
from edgekit.workspace.ignoring import ignored_by_user, is_under_git
from edgekit.workspace.nofollow import MAX_PATH_LENGTH, TEMPORARY_PREFIX
from edgekit.workspace.states import parent_folders

CACHES = (
    *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", "node_modules", ".coverage"),
    f"{TEMPORARY_PREFIX}*",
)
ENVIRONMENT_NAMES = (".venv", "venv")
MAX_FILES = 200_000
MAX_BYTES = 2_000_000_000
_LISTING_SECONDS = 20
_MAX_EMPTY = 100  # folders in a tree that has no files
_NEVER_COPIED = (".git", *CACHES, *ENVIRONMENT_NAMES)
_UNTRACKED = ("--others", "--exclude-standard", *(f"--exclude={name}" for name in CACHES))
_NOT_ENVIRONMENTS = tuple(f"--exclude=/{name}/" for name in ENVIRONMENT_NAMES)


def check_repository(folder: Path) -> Path:
    repository = folder.resolve()
    if ".git" in repository.parts:
        raise RefusedError(f"{folder} is git's own folder. Give the project's folder with --repo.")
    if not repository.is_dir():
        raise RefusedError(f"{folder} is not a folder. Give the project's folder with --repo.")
    if Path.home().resolve().is_relative_to(repository):
        raise RefusedError(
            f"{repository} holds your whole home folder, which the agent should not read. "
            "Start in a project's folder, or give one with --repo."
        )
    return repository


def list_files(repository: Path) -> dict[str, os.stat_result]:
    return _within_limits(repository, _files(repository, ()))


def list_carried(repository: Path, patterns: Sequence[str]) -> dict[str, os.stat_result]:
    """The ignored files to copy anyway (--carry). Patterns are written as in .gitignore."""
    return _within_limits(repository, _files(repository, patterns)) if patterns else {}


def list_ignored(repository: Path) -> list[str]:
    """What git ignores, but for caches. A folder that is ignored as a whole is one entry, which ends in a slash."""
    if not is_under_git(repository):
        return []
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory", "--no-empty-directory")
    names = Git(repository, timeout=_LISTING_SECONDS).names(*listing)
    above = parent_folders(names)  # git also lists a folder that merely holds nothing else
    return [name for name in names if name.rstrip("/") not in above and set(name.split("/")).isdisjoint(_NEVER_COPIED)]


def list_unlisted_folders(repository: Path, files: Iterable[str]) -> tuple[set[str], list[str]]:
    """The folders with no file at any depth, which a project's tests may need; and those that cannot be read."""
    known = {"", *parent_folders({f"{name.rpartition('/')[0]}/-" for name in files if "/" in name})}
    others: list[str] = []
    for folder in known:
        with suppress(OSError), os.scandir(repository / folder) as entries:
            inner = (f"{folder}/{one.name}".lstrip("/") for one in entries if one.is_dir(follow_symlinks=False))
            others += (name for name in inner if name not in known)
    locked = {f"{name}/" for name in others if not os.access(repository / name, os.R_OK | os.X_OK)}
    unreadable = sorted(locked.difference(ignored_by_user(repository, locked))) if locked else []
    return {empty for name in others for empty in _empty_tree(repository, name)}, unreadable


def _empty_tree(repository: Path, top: str) -> list[str]:
    """`top` and its subfolders, if they hold no file. It stops at the first file, so large folders are cheap."""
    names = [top]
    with suppress(OSError):
        for name in names:
            if len(names) > _MAX_EMPTY or len(name) > MAX_PATH_LENGTH or name.rpartition("/")[2] in _NEVER_COPIED:
                return []
            with os.scandir(repository / name) as entries:
                for entry in entries:
                    if not entry.is_dir(follow_symlinks=False):
                        return []
                    names.append(f"{name}/{entry.name}")
        return names
    return []


def _within_limits(repository: Path, files: Iterator[tuple[str, os.stat_result]]) -> dict[str, os.stat_result]:
    found, size = {}, 0
    try:
        for name, st in files:
            if len(name) > MAX_PATH_LENGTH:  # `nofollow.walk` would miss it, so the patch would delete it
                continue
            found[name] = st
            size += st.st_size
            if len(found) > MAX_FILES or size > MAX_BYTES:
                break
        else:
            return found
        excess = f"has over {MAX_FILES:,} files or {file_size(MAX_BYTES)} that git does not ignore"
    except GitTimeoutError:
        excess = f"takes over {_LISTING_SECONDS} s to list"
    raise RefusedError(
        f"{repository} {excess}, too much to copy. Give a subfolder with --repo, or add the large files to .gitignore."
    )


def _files(folder: Path, carried: Sequence[str]) -> Iterator[tuple[str, os.stat_result]]:
    own_state = f"{storage.home().resolve()}/"

    @cache
    def is_usable(parent: str) -> bool:
        """False under edgekit's state folder, or behind a symlink, where git's index may still list files."""
        path = folder / parent
        return os.path.realpath(path) == str(path) and (
            f"{folder}/".startswith(own_state) or not f"{path}/".startswith(own_state)
        )

    for name in _ls_files(folder, carried):
        if not is_usable(name.rpartition("/")[0]):
            continue
        try:
            st = os.lstat(f"{folder}/{name}")
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            continue
        if stat.S_ISREG(st.st_mode) or stat.S_ISLNK(st.st_mode):
            yield name, st
        elif name != "./" and (folder / name / ".git").exists():  # a submodule; a broken one lists itself
            yield from ((f"{name.rstrip('/')}/{inner}", st) for inner, st in _files(folder / name, carried))


def _ls_files(folder: Path, carried: Sequence[str]) -> list[str]:
    listing: tuple[str, ...] = ("ls-files", "-z", "--cached", *_UNTRACKED, *_NOT_ENVIRONMENTS)
    if carried:
        wanted = (f"--exclude={pattern}" for pattern in carried)
        listing = ("ls-files", "-z", "--others", "--ignored", *wanted, "--", *(f":!{n}" for n in ENVIRONMENT_NAMES))
    elif is_under_git(folder):  # ls-files lists a file with a merge conflict three times
        return list(dict.fromkeys(Git(folder, timeout=_LISTING_SECONDS).names(*listing)))
    with tempfile.TemporaryDirectory() as scratch:  # an empty repository, so that .gitignore files still count
        git = Git(folder, Path(scratch), timeout=_LISTING_SECONDS)
        git.init()
        names = git.names(*listing)
    hidden = set() if carried else set(ignored_by_user(folder, names))
    return [name for name in names if name not in hidden]
