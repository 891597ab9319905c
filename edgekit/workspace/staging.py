"""Stage the agent's changes in the private index, leaving out caches, ignored files and oversized files."""

import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from edgekit.workspace import nofollow
from edgekit.workspace.git import Git
from edgekit.workspace.listing import CACHES, ENVIRONMENT_NAMES, is_under_git
from edgekit.workspace.states import parent_folders

MAX_PATCH_BYTES = 100_000_000  # of changed files
_TEST_ARTIFACTS = (*CACHES, ".tox", ".nox", ".eggs", ".benchmarks", "htmlcov", ".gradle", ".nyc_output")
_ARTIFACT_SUFFIXES = (".pyc", ".egg-info", nofollow.PARTIAL_NAME)
_CHECK_IGNORE = ("check-ignore", "--no-index", "-z", "--stdin")
_REMOVE = ("update-index", "--force-remove", "-z", "--stdin")


class StagingArea:
    def __init__(self, git: Git, repository: Path, sizes: Mapping[str, int], excluded: Collection[str]) -> None:
        """`sizes` has the baseline's files. `excluded` has the carried and mounted paths, which are never staged."""
        self._git = git
        self._copy = git.work_tree
        self._repository = repository
        self._sizes = sizes
        self._excluded = excluded
        self._folders = {path for parent in {name.rpartition("/")[0] for name in sizes} for path in _prefixes(parent)}

    def update(self) -> tuple[list[str], list[str]]:
        """Stage the copy while no command runs. Return the files left out as ignored, and as too large."""
        git, present = self._git, set(self._files())
        new = sorted(name for name in present - self._sizes.keys() if self._belongs_in_patch(name))
        ignored = self._ignored(new)
        kept = (present & self._sizes.keys()) | (set(new) - set(ignored))
        indexed = set(git.names("ls-files", "-z"))
        if indexed - kept:  # first, so that git never looks into a folder that has taken a file's place
            git.names(*_REMOVE, paths=indexed - kept)
        touched = (kept - indexed) | set(git.names("diff-files", "--name-only", "-z"))
        if too_large := self._too_large(touched):  # perhaps only their timestamps changed, as after `touch`
            same_size = {name for name in touched if (self._copy / name).lstat().st_size == self._sizes.get(name)}
            self._add(same_size)
            touched -= same_size
            too_large = self._too_large(touched)
        self._add(touched - too_large)
        if too_large:
            git.names(*_REMOVE, paths=too_large)
            entries = (line for line in git.names("ls-tree", "-rz", "HEAD") if line.partition("\t")[2] in too_large)
            git.names("update-index", "-z", "--index-info", paths=entries)
        return ignored, sorted(too_large)

    def _add(self, names: set[str]) -> None:
        for name in names:
            _make_readable(self._copy / name)
        if names:
            self._git.names("update-index", "--add", "--replace", "-z", "--stdin", paths=sorted(names))

    def _files(self) -> Iterator[str]:
        """List the copy's files without git, which would open a nested repository and obey its configuration."""
        for name, entry in nofollow.walk(self._copy, skip=(".git",), unlock=True):
            if entry.is_file(follow_symlinks=False) or entry.is_symlink():
                if entry.name.lower() != ".git":
                    yield name
            elif not entry.is_dir():  # a patch cannot hold a FIFO, and one named .gitignore would hang git
                (self._copy / name).unlink()

    def _belongs_in_patch(self, name: str) -> bool:
        """False for excluded paths and caches. A folder with a cache's name counts if the baseline has files in it."""
        return not any(
            part in self._excluded or (_is_cache(part.rpartition("/")[2]) and part not in self._folders)
            for part in _prefixes(name)
        )

    def _too_large(self, touched: set[str]) -> set[str]:
        """The largest touched or staged files that must be left out to bring the patch under its size limit."""
        names = touched.union(self._git.names("diff-index", "--cached", "--name-only", "--no-renames", "-z", "HEAD"))
        by_size = sorted((nofollow.size_on_disk(self._largest_size(name)), name) for name in names)
        totals = accumulate(size for size, _ in by_size)
        return {name for (_, name), total in zip(by_size, totals, strict=True) if total > MAX_PATCH_BYTES}

    def _largest_size(self, name: str) -> int:
        with suppress(OSError):
            return max(self._sizes.get(name, 0), (self._copy / name).lstat().st_size)
        return self._sizes.get(name, 0)

    def _ignored(self, names: list[str]) -> list[str]:
        def by_rules(git: Git, asked: list[str]) -> list[str]:
            # "./" keeps a name that starts with a colon from being read as a pattern.
            return [name[2:] for name in git.names(*_CHECK_IGNORE, paths=(f"./{n}" for n in asked), accept=(0, 1))]

        if not names:
            return []
        ignored = by_rules(self._git, names)
        ignored += [name for name in names if name.partition("/")[0] in ENVIRONMENT_NAMES and "/" in name]
        if is_under_git(self._repository):  # its ignore rules may be outside the copy
            links = {folder for folder in parent_folders(names) if (self._repository / folder).is_symlink()}
            ignored += by_rules(Git(self._repository), [name for name in names if not links & parent_folders([name])])
        return sorted(set(ignored))


def _prefixes(name: str) -> Iterator[str]:
    """For a/b/c: a, a/b and a/b/c."""
    return accumulate(name.split("/"), lambda above, part: f"{above}/{part}")


def _is_cache(name: str) -> bool:
    return name in _TEST_ARTIFACTS or name.startswith(".coverage.") or name.endswith(_ARTIFACT_SUFFIXES)


def _make_readable(path: Path) -> None:
    mode = path.lstat().st_mode
    if stat.S_ISREG(mode) and not mode & stat.S_IRUSR:
        path.chmod(stat.S_IMODE(mode) | stat.S_IRUSR)
