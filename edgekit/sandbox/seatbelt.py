"""The macOS sandbox: Seatbelt, which can deny access to paths but cannot mount them."""

import os
import re
import socket
import subprocess
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from threading import Event

from edgekit.sandbox.base import CommandResult, NoSandboxError, OnOutput, Pipes, Sandbox
from edgekit.sandbox.dependencies import furnish_home, link_packages
from edgekit.sandbox.lease import LEASE_KEY, Lease
from edgekit.sandbox.limits import Watchdog, fork_bomb_guard
from edgekit.sandbox.policy import SandboxPolicy
from edgekit.sandbox.process import run_process
from edgekit.sandbox.temporary import Temporary
from edgekit.system import storage
from edgekit.workspace import nofollow

PROGRAM = Path("/usr/bin/sandbox-exec")
_SYSTEM_PATH = "/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin"
_PROBE_SECONDS = 20
_NETSTAT = ("/usr/sbin/netstat", "-an", "-p", "tcp")
_LISTENING = re.compile(r"^tcp\S*\s+\d+\s+\d+\s+\S+\.(\d+)\s+\S+\s+LISTEN", re.MULTILINE)


@dataclass(frozen=True)
class SeatbeltProfile:
    text: str
    parameters: dict[str, str]  # paths are passed as parameters, so that none can inject a rule


def build_profile(policy: SandboxPolicy, writable: Sequence[Path]) -> SeatbeltProfile:
    """Build the Seatbelt profile. The last matching rule wins, so parents come before their subfolders."""
    parameters: dict[str, str] = {}

    def named(kind: str, path: Path) -> str:
        parameters[name := f"PATH_{len(parameters)}"] = str(path)
        return f'({kind} (param "{name}"))'

    readable = (*policy.read_only, *policy.packages)
    rules = {path.resolve(): "allow file-read* file-map-executable" for path in readable}
    ancestors = {place for path in (*readable, *writable) for place in (*path.parents, path)}
    ancestors |= {place for path in rules for place in path.parents}
    rules[policy.repository] = "deny file-read* file-map-executable"  # it may be inside a read-only folder
    rules |= dict.fromkeys(policy.credentials, "deny file-read-data")
    rules |= dict.fromkeys(writable, "allow file-read* file-map-executable file-write*")
    lines = [f"({rules[path]} {named('subpath', path)})" for path in sorted(rules)]
    lines += [f"(allow file-read-metadata {named('literal', path)})" for path in sorted(ancestors)]
    # Otherwise a command could replace the folder with a symlink, which edgekit would follow.
    lines += [f"(deny file-write-unlink {named('literal', path)})" for path in writable]
    lines += [f"(allow network-bind network-outbound {named('subpath', path)})" for path in writable]  # Unix sockets
    fixed = resources.files(__package__).joinpath("seatbelt.sb").read_text("utf-8")
    return SeatbeltProfile("\n".join([fixed, *lines]), parameters)


def loopback_rules(in_use: Collection[int]) -> str:
    """Let a test reach its own server. Seatbelt has no network of its own, so the ports in use are closed one by one.

    If those are unknown, the loopback stays closed.
    """
    rules = [
        '(allow network-bind network-inbound (local tcp "localhost:*"))',
        '(allow network-outbound (remote tcp "localhost:*"))',
        *(f'(deny network-outbound (remote tcp "localhost:{port}"))' for port in sorted(in_use)),
    ]
    return "\n".join(rules) if in_use else ""


def listening_ports() -> set[int]:
    """The TCP ports with a server on them; empty if they cannot be listed. psutil could list them only as root."""
    with suppress(OSError, subprocess.SubprocessError), socket.create_server(("127.0.0.1", 0)) as own:
        listed = subprocess.run(_NETSTAT, capture_output=True, check=True, timeout=10, errors="replace").stdout
        ports = set(map(int, _LISTENING.findall(listed)))
        return ports if own.getsockname()[1] in ports else set()  # some releases of macOS list nothing
    return set()


def _warnings(root: Path) -> Iterator[str]:
    if " " in str(root):
        yield (
            f"The project's copy is in {storage.home()}, and the space in that path breaks some builds. "
            "Set EDGEKIT_HOME to a path without one."
        )
    if not listening_ports():
        yield "netstat does not list this Mac's servers, so a test cannot start one of its own. Docker allows that."


class Seatbelt(Sandbox):
    name = "seatbelt"

    def __init__(self, copy: Path, policy: SandboxPolicy, lease: Lease) -> None:
        if not PROGRAM.exists():
            raise NoSandboxError(f"Seatbelt is part of macOS, and there is no {PROGRAM} here.")
        super().__init__(copy, policy, lease, copy.resolve(), Temporary.on_host(lease))
        self._guard = fork_bomb_guard(policy.settings.limits)
        self._profile = build_profile(policy, [self.root, lease.host_tmp])
        self.warnings = list(_warnings(self.root))
        variables = {
            "PATH": ":".join([*policy.bin_folders(lease.host_tmp), _SYSTEM_PATH]),
            "PYTHONPATH": ":".join(policy.python_path(self.root)),
            "TMPDIR": str(lease.host_tmp),
            # Apple's tools ask dirhelper for the temporary folder, which then answers with this one.
            "DIRHELPER_USER_DIR_SUFFIX": lease.host_tmp.name,
            "xcrun_db": str(lease.host_tmp / "xcrun_db"),  # the user's own cache decides what runs outside
            "GIT_CONFIG_NOSYSTEM": "1",  # Homebrew's gitconfig is in a denied folder
            "JAVA_TOOL_OPTIONS": "-Djava.net.preferIPv4Stack=true",  # `localhost` does not match ::ffff:127.0.0.1
            "OPENSSL_CONF": os.devnull,
        }
        variables |= policy.variables(lease.host_tmp)
        self._variables = variables | {"LANG": "en_US.UTF-8", LEASE_KEY: lease.token}
        probe = self.run("true", _PROBE_SECONDS, Event())
        if probe.exit_code:
            raise NoSandboxError(
                f"Seatbelt cannot start ({probe.stderr.text.strip() or f'exit status {probe.exit_code}'}). "
                "It does not work from within another sandbox, so start edgekit in a plain terminal."
            )
        furnish_home(policy, lease.host_tmp, has_overlays=False)

    def _execute(self, command: str, watchdog: Watchdog, on_output: OnOutput, pipes: Pipes | None) -> CommandResult:
        list(link_packages(self._policy, self.root, can_mount=False))
        for name in self._policy.mounted:
            if not os.path.lexists(self.root / name):
                with suppress(OSError):
                    nofollow.write_link(self.root, name, os.fsencode(self._policy.repository / name))
        parameters = (f"-D{name}={path}" for name, path in self._profile.parameters.items())
        confined = [str(PROGRAM), "-p", f"{self._profile.text}\n{loopback_rules(listening_ports())}", *parameters]
        try:
            argv = [*confined, "/usr/bin/env", *watchdog.argv(command, prelude=self._guard, keep_stdin=bool(pipes))]
            return run_process(argv, self._variables, self.root, watchdog, on_output, pipes=pipes)
        finally:
            self._lease.kill_processes()
