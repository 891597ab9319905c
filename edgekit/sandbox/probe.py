"""Which sandboxes work on this machine, found by running each."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from edgekit.sandbox import choose
from edgekit.sandbox.base import NoSandboxError
from edgekit.sandbox.lease import Lease, clear_abandoned
from edgekit.sandbox.policy import SandboxPolicy
from edgekit.sandbox.self_test import Outcome, guards, needs


@contextmanager
def empty_workspace() -> Iterator[tuple[Path, Lease]]:
    clear_abandoned()
    with Lease.acquire() as lease:
        lease.probe_folder.mkdir(mode=0o700)
        yield lease.probe_folder, lease


def probe_sandboxes(policy: SandboxPolicy) -> Iterator[tuple[str, NoSandboxError | None]]:
    with empty_workspace() as (copy, lease):
        for name in choose.candidates():
            try:
                choose.start(name, copy, policy, lease)
            except NoSandboxError as error:
                yield name, error
            else:
                yield name, None


def run_self_test(name: str, policy: SandboxPolicy) -> tuple[list[Outcome], list[Outcome], Sequence[str]]:
    """How a sandbox did with what must work and with what must not, and its warnings. The project must be a new one."""
    with empty_workspace() as (copy, lease):
        sandbox = choose.start(name, copy, policy, lease)
        return list(needs(sandbox)), list(guards(sandbox, policy.repository)), sandbox.warnings
