"""The agent killed at random points of a real run, each followed by a new start."""

import os
import random
import subprocess
import sys
import time
import uuid
from contextlib import suppress

import psutil
import pytest

from edgekit.sandbox.lease import LEASE_KEY
from tests.sandbox.support import CONFINED
from tests.standins.parrot import turn, xml_call
from tests.support import edgekit

KILLS = {"bwrap": 38, "seatbelt": 38, "docker": 12, "none": 4}
DAEMON = "python -c 'import os, time; os.fork() and os._exit(0); os.setsid(); time.sleep(600)'"
SCRIPT = [
    turn("One.", xml_call("Bash", command=f"{DAEMON}; rm README.md; sleep 0.5")),
    turn("Two.", xml_call("Write", file_path="new/note.txt", content="kept")),
    turn("Three.", xml_call("Bash", command=f"{DAEMON}; echo broken > stats.py; git add -A; sleep 600")),
]


def snapshot(folder):
    return {path: (path.lstat().st_mode, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


def survivors(tag, leases):
    """edgekit's own children have the tag, and commands the name of their lease."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.environ().get("TAG") == tag or process.environ().get(LEASE_KEY) in leases:
                found.append(process)
    return found


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*CONFINED, "none"], indirect=True)
def test_a_kill_leaves_the_repository_intact_and_nothing_running(kind, parrot, repository, home, request):
    tag, before, chance = uuid.uuid4().hex, snapshot(repository), random.Random(kind)
    argv = [sys.executable, "-m", "edgekit", "run", "Go.", "--model", parrot(SCRIPT), "--ctx", "8192", "--json"]
    argv += ["--repo", repository, "--sandbox", kind]

    def killed(after_seconds=None):
        """With no time given, it is in the middle of the last command."""
        started = time.monotonic()
        with subprocess.Popen(argv, stdout=subprocess.PIPE, env=os.environ | {"TAG": tag}) as agent:
            if after_seconds is None:
                next(line for line in agent.stdout if b'"tool_call"' in line and b"broken" in line)
            with pytest.raises(subprocess.TimeoutExpired):
                agent.communicate(timeout=after_seconds or 1)
            agent.kill()
        return time.monotonic() - started

    whole_run, caught_at_work = killed(), 0
    for number in range(KILLS[kind] + 1):
        if number:  # one in each slice of the run, but for the interpreter's own start
            killed(whole_run * (0.1 + 0.9 * (number - chance.random()) / KILLS[kind]))
        leases = {path.name for path in home.glob("sandboxes/[0-9a-f]*")}
        caught_at_work += bool(leases)
        edgekit("sandbox", "--repo", repository)
        assert snapshot(repository) == before
        assert [process.cmdline() for process in psutil.wait_procs(survivors(tag, leases), timeout=0)[1]] == []
        assert list(home.glob("sandboxes/*")) == []
        assert kind != "docker" or request.getfixturevalue("docker").containers(all=True) == []
    assert caught_at_work > KILLS[kind] / 3
