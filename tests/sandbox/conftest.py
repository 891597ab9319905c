import shlex
from contextlib import ExitStack
from threading import Event

import pytest

from edgekit.sandbox import choose
from edgekit.sandbox.lease import Lease
from edgekit.sandbox.policy import SandboxPolicy
from edgekit.sandbox.settings import SandboxSettings
from edgekit.sandbox.unconfined import Unconfined
from edgekit.workspace.workspace import Workspace


@pytest.fixture
def open_sandbox(kind, repository, home, monkeypatch):
    """The sandbox gains `workspace`, `sh(command)` for the result and `python(code)`."""
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)

    def opened(project=repository, **settings):
        policy = SandboxPolicy.for_repository(project, SandboxSettings(**settings))
        workspace = Workspace(project, home / "workspace", policy.settings.carry, policy.mounted)
        parts = workspace.copy, policy, stack.enter_context(Lease.acquire())
        sandbox = Unconfined(*parts) if kind == "none" else choose.start(kind, *parts)
        sandbox.workspace = workspace
        sandbox.sh = lambda command, timeout=60, stop=None: sandbox.run(command, timeout, stop or Event())
        sandbox.python = lambda code: sandbox.sh(shlex.join(["python", "-c", code]))
        return sandbox

    with ExitStack() as stack:
        yield opened


@pytest.fixture
def sandbox(open_sandbox):
    return open_sandbox()
