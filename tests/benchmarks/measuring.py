"""Time a command, and watch the private memory of all its processes. Linux only."""

import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

EDGEKIT = (sys.executable, "-m", "edgekit")


@dataclass(frozen=True)
class Measured:
    seconds: float
    private_mib: int
    stdout: str


def measure(*argv):
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+", errors="replace") as errors:
        with psutil.Popen(list(map(str, argv)), stdout=out, stderr=errors, stdin=subprocess.DEVNULL) as process:
            while process.poll() is None:
                with suppress(psutil.Error):
                    peak = max(peak, sum(map(_private_kib, [process, *process.children(recursive=True)])))
                time.sleep(0.1)
        errors.seek(0)
        assert process.returncode == 0, errors.read()[-3000:]
        out.seek(0)
        return Measured(time.perf_counter() - started, peak // 1024, out.read())


def _private_kib(process):
    with suppress(OSError, TypeError):  # it has just ended
        return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
    return 0


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
