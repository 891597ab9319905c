"""Call git so that no configuration or attribute can run a program or change a byte."""

import os
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from edgekit.errors import EdgekitError

_TIMEOUT_SECONDS = 300
_VERBATIM = "* -text -filter -ident -working-tree-encoding !eol !diff\n"
_IDENTITY = {f"GIT_{role}_{part}": "edgekit" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}


class GitError(EdgekitError):
    def __init__(self, complaint: str) -> None:
        super().__init__(f"git failed: {complaint}")
        self.complaint = complaint


@dataclass(frozen=True)
class Git:
    work_tree: Path
    private_directory: Path | None = None  # None: the user's own repository, with their ignore rules

    def __call__(self, *arguments: str, stdin: bytes = b"", accept: tuple[int, ...] = (0,)) -> bytes:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        environment["LC_ALL"] = "C"
        if self.private_directory:
            environment |= _IDENTITY | {
                "GIT_DIR": str(self.private_directory),
                "GIT_WORK_TREE": str(self.work_tree),
                "GIT_CONFIG_GLOBAL": os.devnull,
                "GIT_CONFIG_NOSYSTEM": "1",
            }
        argv = ["git", "-c", "core.fsmonitor=false", "-c", "core.quotePath=false", *arguments]
        try:
            done = subprocess.run(
                argv, cwd=self.work_tree, env=environment, input=stdin, capture_output=True, timeout=_TIMEOUT_SECONDS
            )
        except FileNotFoundError:
            raise EdgekitError("git is not installed, and edgekit needs it to make patches. Install git.") from None
        except subprocess.TimeoutExpired:
            raise GitError(f"`git {arguments[0]}` took over {_TIMEOUT_SECONDS} s") from None
        if done.returncode not in accept:
            raise GitError(done.stderr.decode(errors="replace").strip())
        return done.stdout

    def names(self, *arguments: str, given: Iterable[str] = (), accept: tuple[int, ...] = (0,)) -> list[str]:
        """For commands that read and write NUL-separated paths."""
        stdin = b"".join(os.fsencode(name) + b"\0" for name in given)
        return [os.fsdecode(name) for name in self(*arguments, stdin=stdin, accept=accept).split(b"\0") if name]

    def create(self) -> None:
        assert self.private_directory
        self("init", "--quiet", "--template=")
        self("config", "--unset", "core.worktree", accept=(0, 5))  # 5: it was not set
        (self.private_directory / "info").mkdir()
        (self.private_directory / "info" / "attributes").write_text(_VERBATIM, encoding="utf-8")
