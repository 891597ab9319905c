"""Run git so that no configuration or attribute can run a program or change a file's bytes."""

import fcntl
import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import IO

from edgekit.system.errors import EdgekitError

_BUFFER_BYTES, _PIPE_BYTES = 2**16, 2**20
_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding !eol !diff !merge\n"
_IDENTITY = {f"GIT_{role}_{part}": "edgekit" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
_SETTINGS = ("core.fsmonitor=false", "core.quotePath=false", "core.protectHFS=true", "core.looseCompression=0")


class GitError(EdgekitError):
    def __init__(self, stderr: str) -> None:
        super().__init__(f"git failed: {stderr}")
        self.stderr = stderr


class GitTimeoutError(GitError):
    pass


@dataclass(frozen=True)
class Git:
    work_tree: Path
    git_dir: Path | None = None  # None: the user's own repository, with their ignore rules
    index: Path | None = None
    timeout: float = 300
    objects: Path | None = None  # where new objects go, if not to the repository's own folder
    alternate: Path | None = None  # another folder of objects to read

    def __call__(self, *arguments: str, stdin: bytes = b"", accept: Iterable[int] = (0,)) -> bytes:
        with self._start(arguments, subprocess.PIPE, subprocess.PIPE) as process:
            try:
                output, stderr = process.communicate(stdin, self.timeout)
            except subprocess.TimeoutExpired:
                raise GitTimeoutError(f"`git {arguments[0]}` took over {self.timeout:g} s") from None
            finally:
                process.kill()
        if process.returncode not in accept:
            raise GitError(stderr.decode(errors="replace").strip())
        return output

    def object_id(self, *arguments: str, stdin: bytes = b"", accept: Iterable[int] = (0,)) -> str:
        """Run a command that prints an object's id or name."""
        return os.fsdecode(self(*arguments, stdin=stdin, accept=accept)).strip()

    def path_of(self, name: str) -> Path:
        """Where a file of the git folder is. In a linked work tree, some are in the main one."""
        return self.work_tree / os.fsdecode(self("rev-parse", "--git-path", name)).removesuffix("\n")

    def commit_as_head(self, tree: str) -> None:
        self("update-ref", "HEAD", self.object_id("commit-tree", "-m", "Baseline", tree))

    def read_objects(self, ids: Iterable[str]) -> dict[str, bytes]:
        stream = BytesIO(self("cat-file", "--batch", stdin="".join(f"{one}\n" for one in ids).encode()))
        found = {}
        while heading := stream.readline().split():
            found[heading[0].decode()] = stream.read(int(heading[2]) + 1)[:-1]
        return found

    def write_objects(self, kind: str, contents: Sequence[bytes]) -> list[str]:
        with tempfile.TemporaryDirectory() as scratch:
            paths = [Path(scratch, str(number)) for number in range(len(contents))]
            for path, content in zip(paths, contents, strict=True):
                path.write_bytes(content)
            listed = os.fsencode("".join(f"{path}\n" for path in paths))
            return self("hash-object", "-w", "-t", kind, "--no-filters", "--stdin-paths", stdin=listed).decode().split()

    def names(self, *arguments: str, paths: Iterable[str] = (), accept: Iterable[int] = (0,)) -> list[str]:
        """Run a command that reads and prints NUL-separated paths."""
        stdin = os.fsencode("".join(f"{name}\0" for name in paths))
        return list(filter(None, os.fsdecode(self(*arguments, stdin=stdin, accept=accept)).split("\0")))

    @contextmanager
    def stream_to(self, *arguments: str) -> Iterator[IO[bytes]]:
        """Run a command and yield its stdin, for input that is too large to hold in memory."""
        with tempfile.TemporaryFile() as stderr:
            with suppress(BrokenPipeError), self._start(arguments, subprocess.DEVNULL, stderr.fileno()) as process:
                assert process.stdin
                with suppress(AttributeError, OSError):  # Linux only; a larger pipe lets both sides work at once
                    fcntl.fcntl(process.stdin, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
                yield process.stdin
            if process.returncode:
                stderr.seek(0)
                raise GitError(stderr.read().decode(errors="replace").strip())

    def init(self) -> None:
        assert self.git_dir
        self.git_dir.parent.mkdir(parents=True, exist_ok=True)
        self("init", "--quiet", "--template=")
        self("config", "--unset", "core.worktree", accept=(0, 5))  # 5: it was not set
        (self.git_dir / "info").mkdir()
        (self.git_dir / "info" / "attributes").write_text(_ATTRIBUTES, encoding="utf-8")

    def _start(self, arguments: Iterable[str], stdout: int, stderr: int) -> subprocess.Popen[bytes]:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        environment |= {"LC_ALL": "C", "GIT_ALLOW_PROTOCOL": ""}  # or a partial clone would fetch what it lacks
        if not self.git_dir:  # these may name the user's ignore rules
            environment |= {name: value for name, value in os.environ.items() if name.startswith("GIT_CONFIG_")}
        if self.index:
            environment["GIT_INDEX_FILE"] = str(self.index)
        if self.alternate:
            quoted = str(self.alternate).replace("\\", r"\\").replace('"', r"\"")  # or a colon would split it
            environment["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = f'"{quoted}"'
        if self.objects:
            environment["GIT_OBJECT_DIRECTORY"] = str(self.objects)
        # A relative entry would find a `git` that the model wrote, since git runs in the copy.
        environment["PATH"] = ":".join(place for place in os.get_exec_path() if place.startswith("/")) or os.defpath
        if self.git_dir:
            environment |= _IDENTITY | {
                "GIT_DIR": str(self.git_dir),
                "GIT_WORK_TREE": str(self.work_tree),
                "GIT_CONFIG_GLOBAL": os.devnull,
                "GIT_CONFIG_NOSYSTEM": "1",
            }
        # What edgekit keeps in git can be made again from the project and the patch, so it need not wait for the disk.
        settings = (*_SETTINGS, "core.fsync=none") if self.git_dir or self.objects else _SETTINGS
        argv = ["git", *(word for setting in settings for word in ("-c", setting)), *arguments]
        try:
            return subprocess.Popen(
                argv,
                bufsize=_BUFFER_BYTES,
                cwd=self.work_tree,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
            )
        except FileNotFoundError as error:
            if error.filename != "git":
                raise
            raise EdgekitError("git is not installed, and edgekit needs it to make patches. Install git.") from None
