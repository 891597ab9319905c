"""What `doctor` runs to prove a sandbox."""

import psutil
import pytest

from edgekit.ops import doctor
from edgekit.sandbox import choose, self_test
from edgekit.sandbox.lease import Lease
from edgekit.sandbox.policy import SandboxPolicy
from edgekit.sandbox.probe import run_self_test
from edgekit.sandbox.settings import SandboxSettings
from edgekit.sandbox.unconfined import Unconfined


@pytest.fixture
def policy(tmp_path):
    return SandboxPolicy.for_repository(tmp_path.resolve(), SandboxSettings())


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param("bwrap", marks=pytest.mark.bubblewrap),
        pytest.param("seatbelt", marks=pytest.mark.seatbelt),
        "docker",
    ],
    indirect=True,
)
def test_common_tools_work_and_the_host_is_out_of_reach(kind, policy):
    needs, guards, _ = run_self_test(kind, policy)
    assert {one.name: one.failure for one in (*needs, *guards) if one.failure} == {}
    assert {"multiprocessing", "a local server", "a terminal", "git"} <= {one.name for one in needs}


def test_doctor_fails_a_sandbox_that_does_not_confine_and_names_what_does_not_run(policy, monkeypatch):
    monkeypatch.setattr(choose, "start", lambda _name, *arguments: Unconfined(*arguments))
    monkeypatch.setitem(self_test._PYTHON, "a terminal", "raise OSError('out of pty devices')")
    sandbox, commands = doctor._check_commands("seatbelt", policy)
    assert (sandbox.status, "your files" in sandbox.detail, "your servers" in sandbox.detail) == ("failed", True, True)
    assert (commands.status, commands.detail) == (
        "warning",
        "In the sandbox, a terminal fails: OSError: out of pty devices.",
    )


def test_cleaning_up_survives_psutils_system_error(monkeypatch):
    def environ(_process):
        raise SystemError("<built-in function proc_environ> returned a result with an exception set")

    monkeypatch.setattr(psutil.Process, "environ", environ)
    with Lease.acquire() as lease:
        assert lease.file.exists()
    assert not lease.file.exists()
