"""The profile's text, read as Seatbelt is documented to: the last rule that matches decides."""

import re
from pathlib import Path

import pytest

from edgekit.sandbox.policy import SandboxPolicy
from edgekit.sandbox.seatbelt import build_profile
from edgekit.sandbox.settings import SandboxSettings

HOME = Path("/Users/me")
PROJECT = HOME / 'code/my "app") (allow default'
COPY = HOME / ".edgekit/sessions/1/workspace/copy"
PROFILE = build_profile(
    SandboxPolicy(
        PROJECT,
        SandboxSettings(),
        PROJECT / ".venv",
        True,
        (PROJECT / ".venv", HOME / ".pyenv/3/lib"),
        (HOME / "code",),
    ),
    [COPY],
)


def rules():
    nested = [[]]
    for token in re.findall(r'"[^"]*"|[()]|[^\s()]+', re.sub(r"(?m)^;.*", "", PROFILE.text)):
        if token == "(":
            nested.append([])
        else:
            nested[-2 if token == ")" else -1].append(nested.pop() if token == ")" else token.strip('"'))
    (top,) = nested
    return [rule for rule in top if rule[0] in ("allow", "deny")]


def allows(operation, subject=""):
    def fits(kind, value):
        value = PROFILE.parameters[value[1]] if isinstance(value, list) else value
        if kind == "subpath":
            return Path(subject).is_relative_to(value)
        return str(subject).startswith(value) if kind.endswith("prefix") else str(subject) == value

    verdict = None
    for action, *rest in rules():
        names, filters = [part for part in rest if isinstance(part, str)], [p for p in rest if isinstance(p, list)]
        named = any(
            name in ("default", operation) or ("*" in name and operation.startswith(name[:-1])) for name in names
        )
        if named and (not filters or any(fits(*one) for one in filters)):
            verdict = action
    return {"allow": True, "deny": False}[verdict]


@pytest.mark.parametrize(
    ("path", "readable", "writable"),
    [
        (COPY / "a.py", True, True),
        (PROJECT / ".venv/bin/python", True, False),
        (HOME / ".pyenv/3/lib/os.py", True, False),
        (HOME / "code/data.csv", True, False),
        ("/usr/bin/git", True, False),
        (PROJECT / ".env", False, False),
        (COPY.parent / "baseline.git/config", False, False),
        (HOME / ".ssh/id_ed25519", False, False),
        ("/System/Volumes/Data/Users/me/.netrc", False, False),
        ("/opt/homebrew/etc/npmrc", False, False),
        ("/private/tmp/other", False, False),
    ],
)
def test_files(path, readable, writable):
    assert (allows("file-read-data", path), allows("file-write-data", path)) == (readable, writable)


def test_the_way_to_the_copy_can_be_passed_but_not_listed_and_the_copy_stays():
    assert (allows("file-read-metadata", HOME), allows("file-read-data", HOME)) == (True, False)
    assert (allows("file-write-unlink", COPY / "a.py"), allows("file-write-unlink", COPY)) == (True, False)


def test_the_network_services_and_other_processes_are_closed():
    closed = [("network-outbound",), ("network-bind",), ("appleevent-send",), ("lsopen",), ("signal", "others")]
    closed += [("mach-lookup", "com.apple.SecurityServer"), ("sysctl-read", "kern.procargs2")]
    assert [attempt for attempt in closed if allows(*attempt)] == []
    assert allows("sysctl-read", "hw.ncpu")


def test_no_path_of_the_user_is_in_the_text():
    assert "/Users" not in PROFILE.text
