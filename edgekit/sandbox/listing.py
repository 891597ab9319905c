"""Which of the user's files the agent gets: tracked and untracked ones, and none that git ignores."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from edgekit.display import file_size
from edgekit.errors import RefusedError
from edgekit.sandbox.git import Git, GitError
from edgekit.sandbox.interpreter import ENVIRONMENT_NAMES

CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", "node_modules", ".coverage")
MOST_FILES = 200_000
MOST_BYTES = 2_000_000_000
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


def path_in_repository(folder: Path) -> str | None:
    """The folder's place in its git repository, such as "" or "src/"; None if it is in none."""
    try:
        return Git(folder)("rev-parse", "--show-prefix").decode(errors="surrogateescape").removesuffix("\n")
    except GitError as error:
        if "not a git repository" in error.complaint:
            return None
        raise


def is_under_git(folder: Path) -> bool:
    """Not so if the enclosing repository ignores the whole folder."""
    prefix = path_in_repository(folder)
    return prefix is not None and not (prefix and Git(folder)("check-ignore", ".", accept=(0, 1)))


def list_files(repository: Path) -> list[str]:
    names, size = [], 0
    for name in _files(repository):
        names.append(name)
        size += (repository / name).lstat().st_size
        if len(names) > MOST_FILES or size > MOST_BYTES:
            raise RefusedError(
                f"{repository} has over {MOST_FILES:,} files or {file_size(MOST_BYTES)} that git does not ignore, "
                "too much to copy. Give a subfolder with --repo, or add the large files to .gitignore."
            )
    return names


def _files(folder: Path) -> Iterator[str]:
    for name in _listed(folder):
        path = folder / name
        if path.parent.resolve() != path.parent:  # still in git's index, but its folder has become a link
            continue
        if path.is_symlink() or path.is_file():
            yield name
        elif (path / ".git").exists():  # a submodule or a nested repository
            yield from (str(Path(name, inner)) for inner in _files(path))


def _listed(folder: Path) -> list[str]:
    listing = ("ls-files", "-z", *_UNTRACKED, *_NOT_ENVIRONMENTS)
    if is_under_git(folder):
        return list(dict.fromkeys(Git(folder).names(*listing, "--cached")))  # a conflicted file is listed thrice
    with tempfile.TemporaryDirectory() as scratch:  # an empty repository, so that .gitignore files still count
        git = Git(folder, Path(scratch))
        git.create()
        return git.names(*listing)
