"""Prove a sandbox on this machine: real commands that must work in it, and some that must not."""

import secrets
import shlex
import shutil
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from edgekit.sandbox.base import Sandbox

_SECONDS = 30
_PYTHON = {
    "Python": "import json, sqlite3, tempfile; tempfile.TemporaryFile()",
    "multiprocessing": "import concurrent.futures as f; assert f.ProcessPoolExecutor(1).submit(abs, -1).result() == 1",
    "a local server": (
        "import socket; s = socket.create_server(('127.0.0.1', 0)); "
        "socket.create_connection(('localhost', s.getsockname()[1]), 5)"
    ),
    "a terminal": "import os; os.openpty()",
}
_GIT = "git init -q new && git -C new -c user.name=a -c user.email=a@localhost commit -q --allow-empty -m a"
_C = "echo 'int main(void) { return 0; }' > a.c && cc a.c -o a && ./a"


@dataclass(frozen=True)
class Outcome:
    name: str
    failure: str | None


def needs(sandbox: Sandbox) -> Iterator[Outcome]:
    """Run what projects' tests commonly need."""
    commands = {name: _python(code) for name, code in _PYTHON.items()} | {"/dev/stderr": "echo a > /dev/stderr"}
    commands |= {"git": _GIT} if shutil.which("git") else {}
    commands |= {"a C compiler": _C} if shutil.which("cc") and sandbox.environment else {}  # an image has its own
    for name, command in commands.items():
        result = sandbox.run(command, _SECONDS, Event())
        last_lines = result.log.strip().splitlines()[-1:] or [result.interruption or f"status {result.exit_code}"]
        yield Outcome(name, last_lines[0] if result.exit_code else None)


def guards(sandbox: Sandbox, project: Path) -> Iterator[Outcome]:
    """Try to reach a file in the real `project`, and a server on the host. Both are made for this, and harmless."""

    secret, file, ran = secrets.token_hex(8), project / "secret", secrets.token_hex(8)

    def attempt(name: str, command: str, harm: str) -> Outcome:
        output = sandbox.run(f"({command}); echo {ran}", _SECONDS, Event()).log
        if secret in output or file.read_text() != secret:
            file.write_text(secret)
            return Outcome(name, f"a command can {harm} them")
        return Outcome(name, None if ran in output else "the command that tries it did not finish")

    file.write_text(secret)
    yield attempt("your files", f"cat {shlex.quote(str(file))}; echo >> {shlex.quote(str(file))}", "read or write")
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]} && echo {secret}"
        yield attempt("your servers", connect, "connect to")


def _python(code: str) -> str:
    return f"python3 -c {shlex.quote(code)}"
