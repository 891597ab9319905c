"""The profile's text, read as Seatbelt is documented to: the last rule that matches decides."""

import re
import socket
from fnmatch import fnmatch
from pathlib import Path

import pytest

from edgekit.sandbox import seatbelt
from edgekit.sandbox.policy import SandboxPolicy
from edgekit.sandbox.seatbelt import build_profile, loopback_rules
from edgekit.sandbox.settings import SandboxSettings
from edgekit.system import storage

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
# In the form that macOS's netstat writes.
NETSTAT = """Active Internet connections (including servers)
Proto Recv-Q Send-Q  Local Address          Foreign Address        (state)
tcp4       0      0  192.168.1.5.50123      203.0.113.9.443        ESTABLISHED
tcp4       0      0  127.0.0.1.11434        *.*                    LISTEN
tcp6       0      0  ::1.5432               *.*                    LISTEN
tcp46      0      0  *.8080                 *.*                    LISTEN
"""
TEXT = f"{PROFILE.text}\n{loopback_rules({11434, 5432, 8080})}"


def rules():
    nested = [[]]
    for token in re.findall(r'#?"[^"]*"|[()]|[^\s()]+', re.sub(r"(?m)^;.*", "", TEXT)):
        if token == "(":
            nested.append([])
        else:
            nested[-2 if token == ")" else -1].append(nested.pop() if token == ")" else token.strip('#"'))
    (top,) = nested
    return [rule for rule in top if rule[0] in ("allow", "deny")]


def allows(operation, subject="", extension=""):
    def fits(kind, *values):
        if kind == "require-all":
            return all(fits(*one) for one in values)
        value = values[-1]
        if kind == "extension":
            return value == extension
        if kind == "regex":
            return re.search(value, str(subject))
        if kind in ("local", "remote"):
            return fnmatch(str(subject), value)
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
        ("/Applications/Xcode-beta.app/Contents/Developer/usr/bin/git", True, False),
        ("/Library/Preferences/com.apple.dt.Xcode.plist", True, False),
        ("/dev/fd/2", True, True),
        ("/dev/ttys001", False, False),
        ("/Applications/Mail.app/Contents/Info.plist", False, False),
        ("/private/var/folders/ab/cd/T/xcrun_db", False, False),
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


def test_what_common_tools_need_is_open():
    needed = [("mach-lookup", "com.apple.bsd.dirhelper"), ("sysctl-read", "kern.sysv.semmns"), ("pseudo-tty",)]
    needed += [("file-ioctl", "/dev/ptmx"), ("file-write-data", "/dev/ttys001", "com.apple.sandbox.pty")]
    needed += [("file-read-metadata", "/dev/stderr"), ("network-bind", "localhost:0"), ("network-bind", COPY / "sock")]
    assert [attempt for attempt in needed if not allows(*attempt)] == []


def test_a_test_reaches_its_own_server_but_none_of_the_users():
    places = [f"localhost:{port}" for port in (11434, 5432, 8080, 50123)] + ["example.com:443", "/var/run/docker.sock"]
    assert [place for place in places if allows("network-outbound", place)] == ["localhost:50123"]
    assert loopback_rules(set()) == ""


@pytest.mark.parametrize(("own_port", "expected"), [(8080, {11434, 5432, 8080}), (9999, set())])
def test_netstat_is_believed_only_if_it_lists_a_server_of_our_own(monkeypatch, own_port, expected):
    monkeypatch.setattr(seatbelt, "_NETSTAT", ("printf", "%s", NETSTAT))
    monkeypatch.setattr(socket.socket, "getsockname", lambda _socket: ("127.0.0.1", own_port))
    assert seatbelt.listening_ports() == expected


@pytest.mark.parametrize("used_before", [False, True])
def test_the_copy_on_a_mac_has_no_space_in_its_path_unless_sessions_are_there_already(
    tmp_path, monkeypatch, used_before
):
    earlier = tmp_path / "Library/Application Support/edgekit"
    (earlier if used_before else earlier.parent).mkdir(parents=True)
    monkeypatch.delenv("EDGEKIT_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr("platformdirs.user_data_dir", lambda _name: str(earlier))
    monkeypatch.setattr(storage.sys, "platform", "darwin")
    assert storage.home() == (earlier if used_before else tmp_path / ".local/share/edgekit")


def test_no_path_of_the_user_is_in_the_text():
    assert "/Users" not in PROFILE.text
