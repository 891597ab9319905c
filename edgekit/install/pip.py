"""Run pip and other long steps quietly, and show the cause when one fails."""

import re
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

from edgekit.system.errors import EdgekitError

_BUILD_ERROR = re.compile(r"CMake Error|: (?:fatal )?error: |nvcc fatal|^ *cannot compile ")
_SHOWN_LINES, _SHOWN_COLUMNS = 12, 300
_WORTH_TIMING_SECONDS = 30


@dataclass(frozen=True)
class Pip:
    python: Path  # of the environment to install into
    log: Path  # kept only after a failure
    say: Callable[[str], None]

    def run(
        self, title: str, arguments: Sequence[str], next_step: str, variables: Mapping[str, str] | None = None
    ) -> None:
        # -P: the working directory may be the user's project, and must not supply modules.
        argv = [str(self.python), "-P", "-m", "pip", "--disable-pip-version-check", *arguments]
        self.run_program(title, argv, next_step, variables)

    def run_program(
        self, title: str, argv: Sequence[str], next_step: str, variables: Mapping[str, str] | None = None
    ) -> None:
        self.say(f"{title}.")
        started = monotonic()
        with self.log.open("wb") as log:
            failed = subprocess.run(argv, env=variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log).returncode
        if failed:
            raise EdgekitError(f"That failed:\n{self._cause()}\nThe whole log is in {self.log}. {next_step}")
        self.log.unlink()
        if (seconds := monotonic() - started) >= _WORTH_TIMING_SECONDS:
            self.say(f"That took {seconds:.0f} s.")

    def _cause(self) -> str:
        lines = self.log.read_text("utf-8", "replace").splitlines()
        # pip's last lines only say that a build failed; the compiler's come earlier.
        first = next((number for number, line in enumerate(lines) if _BUILD_ERROR.search(line)), None)
        shown = lines[-_SHOWN_LINES:] if first is None else lines[first : first + _SHOWN_LINES]
        return "\n".join(line[:_SHOWN_COLUMNS] for line in shown)
