"""Commands with no confinement: they start in the copy, but can do whatever the user can."""

import os
from pathlib import Path
from threading import Event

from edgekit.sandbox.command import NO_BYTECODE, QUIET_TOOLS, CommandResult, run_bounded
from edgekit.sandbox.interpreter import python_environment


class Unconfined:
    name = "none"

    def __init__(self, copy: Path, repository: Path) -> None:
        self.root = copy
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        self._environment = inherited | QUIET_TOOLS | NO_BYTECODE
        self._environment["PATH"] = f"{python_environment(repository)}/bin:{os.environ.get('PATH', os.defpath)}"
        # Ahead of an editable install, which points at the user's own files.
        self._environment["PYTHONPATH"] = f"{copy / 'src'}:{copy}"

    def run(self, command: str, timeout: float, stop: Event) -> CommandResult:
        return run_bounded(["/bin/bash", "-c", command], self._environment, self.root, timeout, stop)
