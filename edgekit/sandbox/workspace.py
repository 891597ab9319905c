"""The agent's private copy of a repository, and the patch that its changes make."""

import os
import shutil
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from edgekit.errors import EdgekitError
from edgekit.sandbox.git import Git, GitError
from edgekit.sandbox.listing import CACHES, list_files, path_in_repository

_DIFF = ("diff-index", "--cached", "--no-renames", "--no-ext-diff", "--no-textconv")
_CHECK_IGNORE = ("check-ignore", "--no-index", "-z", "--stdin")


@dataclass(frozen=True)
class FileChange:
    path: str
    added: int | None  # None for a binary file
    removed: int | None


@dataclass(frozen=True)
class Patch:
    content: bytes = b""
    files: tuple[FileChange, ...] = ()
    left_out: tuple[str, ...] = ()  # new files that the project's ignore rules cover


class Workspace:
    """The baseline lives in a git directory that the sandbox cannot see.

    The copy has a repository of its own, so that `git diff` works for the model. Once the model
    has run, the host never opens that one.
    """

    def __init__(self, repository: Path, folder: Path) -> None:
        self.repository = repository
        self.copy = folder / "copy"
        self._folder = folder
        self._baseline = folder / "baseline.git"
        self._git = Git(self.copy, self._baseline)
        self._prefix = path_in_repository(repository) or ""
        self.reset()

    def reset(self) -> None:
        """Drop every change, and copy the user's files as they are now."""
        self.remove()
        names = list_files(self.repository)
        self.copy.mkdir(parents=True)
        for name in names:
            (self.copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(self.repository / name, self.copy / name, follow_symlinks=False)
        git = Git(self.copy, self.copy / ".git")
        git.create()
        (self.copy / ".git/info/exclude").write_text("\n".join(CACHES), encoding="utf-8")
        git.names("-c", "core.looseCompression=0", "update-index", "--add", "-z", "--stdin", given=names)
        commit = git("commit-tree", "-m", "Baseline", git("write-tree").decode().strip())
        git("update-ref", "HEAD", commit.decode().strip())
        shutil.copytree(self.copy / ".git", self._baseline)
        self._original = frozenset(names)

    def patch(self) -> Patch:
        """Paths are relative to the top of the user's git repository, which is where `git apply` reads them from."""
        present = set(_files_under(self.copy))
        new = sorted(name for name in present - self._original if not set(CACHES) & set(name.split("/")))
        # "./" keeps a name that starts with a colon from being read as a pattern.
        asked = (f"./{name}" for name in new)
        ignored = [name[2:] for name in self._git.names(*_CHECK_IGNORE, given=asked, accept=(0, 1))]
        kept = (present & self._original) | (set(new) - set(ignored))
        gone = set(self._git.names("ls-files", "-z")) - kept
        self._git.names("update-index", "--force-remove", "-z", "--stdin", given=gone)
        self._git.names("update-index", "--add", "--replace", "-z", "--stdin", given=sorted(kept))
        prefixes = f"--src-prefix=a/{self._prefix}", f"--dst-prefix=b/{self._prefix}"
        return Patch(
            self._git(*_DIFF, "--patch", "--binary", *prefixes, "HEAD"),
            tuple(map(_file_change, self._git.names(*_DIFF, "--numstat", "-z", "HEAD"))),
            tuple(ignored),
        )

    def apply(self, patch: Patch) -> None:
        """Change the user's files: all of them, or none."""
        try:
            strip = f"-p{1 + self._prefix.count('/')}"
            Git(self.repository, self._baseline)("apply", "--whitespace=nowarn", strip, stdin=patch.content)
        except GitError as error:
            cause = error.complaint.splitlines()[-1].removeprefix("error: ")
            raise EdgekitError(
                f"Nothing was applied ({cause}). If you changed the same lines meanwhile, undo that and apply again."
            ) from None

    def remove(self) -> None:
        remove_tree(self._folder)


def remove_tree(folder: Path) -> None:
    if folder.exists():
        for _ in _entries(folder, skip=None):  # makes every folder deletable
            pass
        shutil.rmtree(folder)


def _files_under(root: Path) -> Iterator[str]:
    """Walked here, not by git, which would open any nested repository and obey its configuration."""
    for entry in _entries(root, skip=".git"):
        if entry.is_symlink() or entry.is_file():
            yield entry.path[len(str(root)) + 1 :]
        else:  # a patch cannot hold a FIFO, and one named .gitignore would hang git
            Path(entry.path).unlink()


def _entries(root: Path, skip: str | None) -> Iterator[os.DirEntry[str]]:
    """Everything but folders, following no link."""
    pending = [root]
    while pending:
        folder = pending.pop()
        if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):  # a command may have locked it
            folder.chmod(stat.S_IRWXU)
        for entry in list(os.scandir(folder)):
            if entry.name.lower() == skip:
                continue
            if entry.is_dir(follow_symlinks=False):
                pending.append(Path(entry.path))
            else:
                yield entry


def _file_change(numstat: str) -> FileChange:
    added, removed, path = numstat.split("\t", 2)
    return FileChange(path, None, None) if added == "-" else FileChange(path, int(added), int(removed))
