"""Stage the agent's changes in the private index, leaving out caches, and ignored, built and oversized files."""

import re
import stat
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import accumulate
from pathlib import Path

from edgekit.workspace import moves, nofollow
from edgekit.workspace.git import Git
from edgekit.workspace.ignoring import ignored_by, ignored_by_user
from edgekit.workspace.listing import CACHES, ENVIRONMENT_NAMES
from edgekit.workspace.patch import Patch
from edgekit.workspace.test_output import TestOutput

MAX_PATCH_BYTES = 100_000_000  # of changed files
_TEST_ARTIFACTS = (*CACHES, ".tox", ".nox", ".eggs", ".benchmarks", "htmlcov", ".gradle", ".nyc_output")
_ARTIFACT_SUFFIXES = (".pyc", ".egg-info")
_CACHE_TAG = "/CACHEDIR.TAG"  # cargo and others mark their output with it
# ELF, Mach-O, a Java class, a static library, WebAssembly, and Windows' PE.
_COMPILED = re.compile(rb"\x7fELF|[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba\xbe|!<arch>\n|\0asm|MZ.\0", re.DOTALL)
_REMOVE = ("update-index", "--force-remove", "-z", "--stdin")


class StagingArea:
    def __init__(
        self,
        git: Git,
        repository: Path,
        sizes: Mapping[str, int],
        excluded: Collection[str],
        test_output: TestOutput,
        included: set[str],
        patterns: Collection[str],
    ) -> None:
        """`sizes` has the baseline's files. `excluded` has the carried and mounted paths, which are never staged.

        New files in `included` always are. It gains those that match the `patterns`, and the targets of moves.
        """
        self._git = git
        self._copy = git.work_tree
        self._repository = repository
        self._sizes = sizes
        self._excluded = excluded
        self._test_output = test_output
        self._included, self._patterns = included, patterns
        self._folders = {path for parent in {name.rpartition("/")[0] for name in sizes} for path in _prefixes(parent)}

    def update(self, previous: str) -> Patch:
        """Stage the copy while no command runs. `previous` is the tree that was staged last.

        The result has only the names of what is left out.
        """
        present = set(self._files())
        new = {name for name in present - self._sizes.keys() if not self._is_excluded(name)}
        tagged = {name.removesuffix(_CACHE_TAG) for name in new if name.endswith(_CACHE_TAG)}
        self._included.update(filter(self._matches_a_pattern, new))
        unasked = new - self._included
        cached = {name for name in unasked if self._is_in_cache(name, tagged)}
        ignored = self._ignored(unasked - cached)
        built = {
            name for name in unasked - cached - ignored if self._test_output.is_usual(name) or self._is_compiled(name)
        }
        kept = (present & self._sizes.keys()) | (new - cached - ignored - built)
        too_large, withheld = self._stage(kept), set[str]()
        if self._sizes.keys() - present:
            moved, withheld = self._moves(present - kept, previous)
            if moved:
                self._included.update(moved)  # they stay, even if the old name is used again
                too_large = self._stage(kept := kept | moved)
            if too_large:  # any of them may hold what a deleted file held
                withheld |= moves.unpaired_deletions(self._git)
            self._unstage(withheld)
        unexpected = (name for name in ignored - kept if not self._test_output.wrote(name))
        left_out, programs = tuple(sorted(unexpected)), tuple(sorted(built - kept))
        return Patch(
            left_out=left_out, too_large=tuple(sorted(too_large)), built=programs, withheld=tuple(sorted(withheld))
        )

    def _stage(self, kept: set[str]) -> set[str]:
        """Make the index hold these files. Return the changes that there is no room for."""
        git = self._git
        indexed = set(git.names("ls-files", "-z"))
        if indexed - kept:  # first, so that git never looks into a folder that has taken a file's place
            git.names(*_REMOVE, paths=indexed - kept)
        touched = (kept - indexed) | set(git.names("diff-files", "--name-only", "-z"))
        if too_large := self._too_large(touched, kept):  # perhaps only their timestamps changed, as after `touch`
            same_size = {name for name in touched if self._size(name) == self._sizes.get(name)}
            self._add(same_size)
            touched -= same_size
            too_large = self._too_large(touched, kept)
        self._add(touched - too_large)
        self._unstage(too_large)
        return too_large

    def _moves(self, left_out: set[str], previous: str) -> tuple[set[str], set[str]]:
        """The left-out files that deleted ones were moved to; and the deleted ones whose target cannot be staged."""
        if not (own := [name for name in left_out if not self._test_output.wrote(name)]):
            return set(), set()
        git = self._git
        deleted = {name: self._sizes[name] for name in moves.unpaired_deletions(git)}
        just_gone = {
            name: self._sizes[name] for name in moves.unpaired_deletions(git, previous, moves.SAME) & self._sizes.keys()
        }
        sizes = {name: self._size(name) for name in own}
        targets = moves.likely_targets(deleted | just_gone, sizes)
        huge = {name for name in targets if sizes[name] > MAX_PATCH_BYTES}  # not worth reading
        for name in targets:
            _make_readable(self._copy / name)
        # First as they were staged last: a file may have been edited before its move, or look like another new one.
        found = moves.find_moves(git, previous, moves.SAME, just_gone, targets - huge)
        found |= moves.find_moves(
            git, "HEAD", moves.SIMILAR, deleted.keys() - found.values(), targets - huge - found.keys()
        )
        moved = {name: old for name, old in found.items() if not self._is_excluded(name)}
        withheld = set(found.values())
        # Too much of such a file may have changed for git to tell.
        doubtful = (name for name in targets - found.keys() if not (self._is_compiled(name) or self._is_excluded(name)))
        near = {moves.without_suffixes(name) for name in doubtful if not _is_cache(name.rpartition("/")[2])}
        withheld |= {name for name in deleted if moves.without_suffixes(name) in near}
        if huge:
            withheld |= {name for name, size in deleted.items() if size > MAX_PATCH_BYTES / 2}
        return set(moved), withheld.difference(moved.values())

    def _add(self, names: set[str]) -> None:
        for name in names:
            _make_readable(self._copy / name)
        if names:
            self._git.names("update-index", "--add", "--replace", "-z", "--stdin", paths=sorted(names))

    def _unstage(self, names: set[str]) -> None:
        if names:
            git = self._git
            git.names(*_REMOVE, paths=names)
            entries = (line for line in git.names("ls-tree", "-rz", "HEAD") if line.partition("\t")[2] in names)
            git.names("update-index", "-z", "--index-info", paths=entries)

    def _files(self) -> Iterator[str]:
        """List the copy's files without git, which would open a nested repository and obey its configuration."""
        for name, entry in nofollow.walk(self._copy, skip=(".git",), unlock=True):
            if entry.is_file(follow_symlinks=False) or entry.is_symlink():
                if entry.name.lower() != ".git":
                    yield name
            elif not entry.is_dir():  # a patch cannot hold a FIFO, and one named .gitignore would hang git
                (self._copy / name).unlink()

    def _matches_a_pattern(self, name: str) -> bool:
        return any(fnmatchcase(form, one) for one in self._patterns for form in (name, name.rpartition("/")[2]))

    def _is_excluded(self, name: str) -> bool:
        return any(part in self._excluded for part in _prefixes(name))

    def _is_in_cache(self, name: str, tagged: set[str]) -> bool:
        """A folder with a cache's name is none if the baseline has files in it."""
        return any(
            (part in tagged or _is_cache(part.rpartition("/")[2])) and part not in self._folders
            for part in _prefixes(name)
        )

    def _is_compiled(self, name: str) -> bool:
        with suppress(OSError), nofollow.open_file(self._copy, name) as file:
            return bool(_COMPILED.match(file.read(8)))
        return False

    def _too_large(self, touched: set[str], kept: set[str]) -> set[str]:
        """The largest changes, which must be left out to bring the patch under its limit. No move is cut in two."""
        names = touched.union(self._git.names("diff-index", "--cached", "--name-only", "--no-renames", "-z", "HEAD"))
        sizes = {name: max(self._sizes.get(name, 0), self._size(name)) for name in names}
        deleted, arrived = names - kept, Counter(sizes[name] for name in names & kept)
        moved = set()  # to judge by their size; they take no room beside their new name
        for name in sorted(deleted):
            if arrived[sizes[name]]:
                arrived[sizes[name]] -= 1
                moved.add(name)
        too_large = _over_limit({name: sizes[name] for name in names - moved})
        moved_sizes = {sizes[name] for name in moved}
        if any(sizes[name] in moved_sizes for name in too_large):
            halves = {
                name for name in names if sizes[name] in moved_sizes and (name in deleted or name not in self._sizes)
            }
            return halves | _over_limit({name: sizes[name] for name in names - halves})
        return too_large

    def _size(self, name: str) -> int:
        with suppress(OSError):
            status = (self._copy / name).lstat()
            return 0 if stat.S_ISDIR(status.st_mode) else status.st_size
        return 0

    def _ignored(self, names: set[str]) -> set[str]:
        """By the rules in the copy, or by the user's, which may be outside it."""
        if not names:
            return set()
        environments = (name for name in names if name.partition("/")[0] in ENVIRONMENT_NAMES and "/" in name)
        return {*ignored_by(self._git, names), *environments, *ignored_by_user(self._repository, names)}


def _over_limit(sizes: Mapping[str, int]) -> set[str]:
    by_size = sorted((nofollow.size_on_disk(size), name) for name, size in sizes.items())
    totals = accumulate(size for size, _ in by_size)
    return {name for (_, name), total in zip(by_size, totals, strict=True) if total > MAX_PATCH_BYTES}


def _prefixes(name: str) -> Iterator[str]:
    """For a/b/c: a, a/b and a/b/c."""
    return accumulate(name.split("/"), lambda above, part: f"{above}/{part}")


def _is_cache(name: str) -> bool:
    is_numbered = name.startswith((".coverage.", nofollow.TEMPORARY_PREFIX))
    return name in _TEST_ARTIFACTS or is_numbered or name.endswith(_ARTIFACT_SUFFIXES)


def _make_readable(path: Path) -> None:
    mode = path.lstat().st_mode
    if stat.S_ISREG(mode) and not mode & stat.S_IRUSR:
        path.chmod(stat.S_IMODE(mode) | stat.S_IRUSR)
