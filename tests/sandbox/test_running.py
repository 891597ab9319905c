"""Commands, their output and their limits, on every sandbox."""

import uuid
from threading import Event

import pytest

from edgekit.sandbox.settings import Limits
from edgekit.system.display import MIB
from tests.sandbox.support import every_kind, processes_with, said

pytestmark = every_kind


def test_a_command_works_in_the_copy(sandbox, repository):
    result = sandbox.sh("echo out; echo err >&2; touch made; git status --short; cat; exit 3")
    assert (result.exit_code, result.stdout.text, result.stderr.text) == (3, "out\n?? made\n", "err\n")
    assert [change.path for change in sandbox.workspace.patch().files] == ["made"]
    assert not (repository / "made").exists()
    assert sandbox.sh("pwd").stdout.text == f"{sandbox.root}\n"


def test_the_users_variables_reach_commands(open_sandbox):
    assert said(open_sandbox(variables={"MODE": "tést 1"}).sh('echo "$MODE"')) == "tést 1\n"


def test_long_output_keeps_both_ends(sandbox):
    output = sandbox.sh("seq 1 500000").stdout
    assert output.text.startswith("1\n2\n")
    assert output.text.endswith("499999\n500000\n")
    assert len(output.text) + output.omitted_bytes == sum(len(f"{n}\n") for n in range(1, 500001))


def test_endless_output_ends_with_the_timeout(sandbox):
    result = sandbox.sh("yes", 1)
    assert (result.interruption, len(result.stdout.text)) == ("timeout", 65_536)


@pytest.mark.slow
@pytest.mark.parametrize("ending", [None, "timeout", "cancelled"])
def test_nothing_survives_a_command_not_even_a_daemon(sandbox, ending):
    name, stop, alive = uuid.uuid4().hex, Event(), []
    daemon = "import os, time; os.fork() and os._exit(0); os.setsid(); print('up', flush=True); time.sleep(300)"

    def on_output(_data):
        alive.extend(processes_with(name))
        (sandbox.workspace.copy / "seen").touch()
        if ending == "cancelled":
            stop.set()

    command = f'python -c "{daemon}" {name}; until [ -e seen ]; do sleep 0.05; done; {"sleep 300" if ending else ""}'
    result = sandbox.run(command, 4 if ending == "timeout" else 60, stop, on_output)
    assert result.interruption == ending
    assert alive
    assert processes_with(name) == []


@pytest.mark.slow
def test_memory_is_limited_over_all_of_a_commands_processes(open_sandbox):
    sandbox = open_sandbox(limits=Limits(memory=200 * MIB))
    hold = "python -c 'import sys, time; data = b\"x\" * 120 * 2**20; time.sleep(float(sys.argv[1]))'"
    assert sandbox.sh(f"{hold} 0.5").exit_code == 0
    assert sandbox.sh(f"{hold} 20 & {hold} 20 & wait -n").interruption == "memory"


@pytest.mark.slow
def test_processes_are_limited(open_sandbox):
    sandbox = open_sandbox(limits=Limits(processes=40))
    spawn = "import subprocess; [p.wait() for p in [subprocess.Popen(['sleep', '{}']) for _ in range({})]]"
    assert sandbox.python(spawn.format(0.3, 20)).exit_code == 0
    result = sandbox.python(spawn.format(20, 60))
    assert result.interruption == "processes" or "Resource temporarily unavailable" in said(result)


@pytest.mark.slow
def test_growth_is_limited_and_a_command_can_still_clean_up(open_sandbox):
    sandbox = open_sandbox(limits=Limits(growth=20 * MIB))
    assert sandbox.sh("head -c 10M /dev/zero > a").interruption is None
    assert sandbox.sh("cat /dev/zero > b").interruption == "disk"
    assert (sandbox.workspace.copy / "b").stat().st_size < 25 * MIB
    assert sandbox.sh("rm b").interruption is None
    hidden = "mkdir -p c/.git; for n in $(seq 500); do head -c 1M /dev/zero > c/.git/$n; sleep 0.02; done"
    assert sandbox.sh(hidden).interruption == "disk"
    assert len(list(sandbox.workspace.copy.glob("c/.git/*"))) < 500
