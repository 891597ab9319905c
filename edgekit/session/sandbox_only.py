"""Find the tests that fail only because the sandbox lacks something that the user's own run has.

The tests are run again with the ignored files, in a copy and a sandbox that the model never sees.
"""

import os
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from threading import Event
from time import monotonic

from edgekit.code import testlog
from edgekit.sandbox import choose
from edgekit.sandbox.base import CommandResult
from edgekit.sandbox.lease import Lease
from edgekit.sandbox.missing import find_missing
from edgekit.sandbox.policy import SandboxPolicy
from edgekit.sandbox.unconfined import Unconfined
from edgekit.system.config import config_file
from edgekit.workspace import nofollow
from edgekit.workspace.listing import list_ignored
from edgekit.workspace.workspace import Workspace

_LONGEST_RUN, _SEARCH_SECONDS = 20, 30
_LARGEST_PROJECT, _LARGEST_FOLDER, _MOST_CANDIDATES, _MOST_NAMED = 20_000, 5000, 200, 5
_LARGEST_BYTES = 100_000_000
_NEVER_NEEDED = (".DS_Store", ".idea", ".vscode")
_NO_NETWORK = re.compile(
    r"Temporary failure in name resolution|Network is unreachable|EAI_AGAIN|Could not resolve host"
)
_VARIABLE = re.compile(r"KeyError: '([A-Z][A-Z0-9_]{2,99})'")


@dataclass(frozen=True)
class Diagnosis:
    tests: tuple[str, ...]
    advice: str


def diagnose(
    policy: SandboxPolicy, kind: str, own: Workspace, command: str, first: CommandResult, seconds: float, stop: Event
) -> Diagnosis | None:
    """Unconfined tests get no second run: with the user's .env, they could reach a real service."""
    if kind != Unconfined.name and seconds <= _LONGEST_RUN and len(own.files) <= _LARGEST_PROJECT:

        def run_with(names: Sequence[str]) -> CommandResult:
            with Lease.acquire() as lease:
                carry = [*policy.carry, *map(_pattern, names)]
                copy = Workspace(policy.repository, lease.probe_folder, carry, policy.mounted).copy
                return choose.start(kind, copy, policy, lease).run(command, 2 * seconds + _LONGEST_RUN, stop)

        if found := _needs_ignored_files(first, _candidates(policy, own.copy, first.log), run_with):
            return found
    return _from_output(policy, own.copy, first, is_confined=kind != Unconfined.name)


def _needs_ignored_files(
    first: CommandResult, needed: list[str], run_with: Callable[[Sequence[str]], CommandResult]
) -> Diagnosis | None:
    deadline, start = monotonic() + _SEARCH_SECONDS, _progress(first)
    if not needed or (best := _progress(with_all := run_with(needed))) <= start:
        return None
    if _progress(run_with(())) > start:  # a flaky test
        return None
    while len(needed) > 1 and monotonic() < deadline:
        parts = [needed[:1], needed[: len(needed) // 2], needed[len(needed) // 2 :]]
        parts += [needed[:at] + needed[at + 1 :] for at in range(len(needed)) if len(needed) <= 2 * _MOST_NAMED]
        tried = (part for part in dict.fromkeys(map(tuple, parts)) if monotonic() < deadline)
        if not (enough := next((part for part in tried if _progress(run_with(part)) >= best), None)):
            break
        needed = list(enough)
    still = testlog.failing_tests(with_all.log) if with_all.exit_code else ()
    flags = " ".join(f"--carry {shlex.quote(_pattern(name))}" for name in needed[:_MOST_NAMED])
    more = f", and maybe some of {len(needed) - _MOST_NAMED} more" if len(needed) > _MOST_NAMED else ""
    tests = tuple(name for name in testlog.failing_tests(first.log) if name not in still)
    return Diagnosis(tests, f"They need files that git ignores. Add {flags}{more}")


def _progress(result: CommandResult) -> tuple[bool, int, int]:
    """A sort key; higher is better."""
    if result.interruption:
        return False, -2, 0
    if not result.exit_code:
        return True, 0, 0
    passed = testlog.count_tests(result.log).passed
    return False, -1 if passed is None else passed, -len(testlog.failing_tests(result.log))


def _candidates(policy: SandboxPolicy, copy: Path, log: str) -> list[str]:
    """The ignored files and folders that are small enough to carry, the likeliest first."""

    def is_likely(name: str) -> bool:
        return Path(name).name.partition(".")[0] in words or name.endswith(".egg-info/")

    words = set(re.findall(r"[\w-]+", log))
    ignored = (name for name in list_ignored(policy.repository) if Path(name).name not in _NEVER_NEEDED)
    absent = [name for name in ignored if name.endswith("/") or not os.path.lexists(copy / name)]
    likely_first = sorted(absent, key=lambda name: not is_likely(name))[:_MOST_CANDIDATES]
    return [
        name for name in likely_first if name.rstrip("/") not in policy.mounted and _is_small(policy.repository, name)
    ]


def _is_small(repository: Path, name: str) -> bool:
    if not name.endswith("/"):
        return (repository / name).lstat().st_size <= _LARGEST_BYTES
    entries = islice(nofollow.walk(repository, name.rstrip("/")), _LARGEST_FOLDER)
    sizes = [entry.stat(follow_symlinks=False).st_size for _, entry in entries]
    return len(sizes) < _LARGEST_FOLDER and sum(sizes) <= _LARGEST_BYTES


def _pattern(name: str) -> str:
    """For --carry. With no slash but at its end, a pattern would match in every folder."""
    return "/" + re.sub(r"([*?\[\\])", r"\\\1", name)


def _from_output(policy: SandboxPolicy, copy: Path, result: CommandResult, *, is_confined: bool) -> Diagnosis | None:
    """A test counts if its own message names what is lacking."""
    found = find_missing(result, policy.repository, copy, policy.environment)
    lacking = {lack.name: lack.advice for lack in found if lack.is_on_host}
    if is_confined:
        lacking |= dict.fromkeys(
            _NO_NETWORK.findall(result.log), "They use the network, which the sandbox does not have."
        )
        for name in filter(os.environ.__contains__, _VARIABLE.findall(result.log)):
            lacking[name] = f"They read the variable {name}. Set it under `variables` in {config_file()}"
    if not lacking:
        return None
    failures = testlog.failures(result.log, str)
    tests = tuple(testlog.name_of(one) for one in failures if any(word in one.message for word in lacking))
    return Diagnosis(tests, " ".join(dict.fromkeys(lacking.values())))
