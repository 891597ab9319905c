"""The Linux sandbox: bubblewrap namespaces that show only the system, the read-only paths and the copy."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from threading import Event

from edgekit.sandbox.base import CommandResult, NoSandboxError, OnOutput, Pipes, Sandbox
from edgekit.sandbox.lease import LEASE_KEY, Lease
from edgekit.sandbox.limits import Watchdog, fork_bomb_guard
from edgekit.sandbox.policy import SYSTEM_PATHS, TMPFS_BYTES, SandboxPolicy
from edgekit.sandbox.process import run_process
from edgekit.sandbox.seccomp import seccomp_filter
from edgekit.sandbox.temporary import HOME, TMP, Temporary

_ISOLATION = ("--unshare-all", "--unshare-user", "--die-with-parent", "--new-session", "--as-pid-1")
_ETC_FILES = ("alternatives", "ld.so.cache", "localtime", "passwd", "group", "hosts", "nsswitch.conf")
_PROBE_SECONDS = 20


class Bubblewrap(Sandbox):
    name = "bwrap"

    def __init__(self, copy: Path, policy: SandboxPolicy, lease: Lease) -> None:
        """Mount the copy at the repository's own path, so that an editable install imports the edited code."""
        temporary = Temporary.mounted_at_tmp(lease, (policy.repository, *policy.read_only))
        super().__init__(copy, policy, lease, policy.repository, temporary)
        self._guard = fork_bomb_guard(policy.settings.limits)
        if not (program := shutil.which("bwrap")):
            raise NoSandboxError("bubblewrap is not installed.", "sudo apt install bubblewrap")
        self._program = program
        self._usage = subprocess.run([program, "--help"], env={}, capture_output=True).stdout.decode()
        probe = self.run("true", _PROBE_SECONDS, Event())
        if probe.exit_code:
            raise NoSandboxError(
                f"bubblewrap is installed but cannot start ({probe.stderr.text.strip() or 'no reason given'}). "
                "It needs unprivileged user namespaces, which Ubuntu 24.04 restricts.",
                "sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0",
            )

    def _execute(self, command: str, watchdog: Watchdog, on_output: OnOutput, pipes: Pipes | None) -> CommandResult:
        path = ":".join([*self._policy.bin_folders(), "/usr/local/bin:/usr/bin:/bin"])
        variables = {"PATH": path} | self._policy.variables(HOME)
        with tempfile.TemporaryFile(buffering=0) as rules:
            has_rules = rules.write(seccomp_filter() or b"") > 0
            rules.seek(0)
            argv = [
                *(self._program, *_ISOLATION, "--cap-drop", "ALL", *self._if_supported("--disable-userns")),
                *(("--seccomp", str(rules.fileno())) if has_rules else ()),
                *self._mounts(),
                *(word for name, value in variables.items() for word in ("--setenv", name, value)),
                *("--chdir", str(self.root), "--"),
                *watchdog.argv(command, prelude=self._guard, keep_stdin=bool(pipes)),
            ]
            fds = [rules.fileno()] if has_rules else []
            return run_process(argv, {LEASE_KEY: self._lease.token}, Path("/"), watchdog, on_output, fds, pipes)

    def _if_supported(self, option: str, *values: str) -> tuple[str, ...]:
        """The option with its values, or nothing if this bubblewrap is too old to have it."""
        return (option, *values) if option in self._usage else ()

    def _mounts(self) -> Iterator[str]:
        for path in SYSTEM_PATHS:
            if path.is_symlink():
                yield from ("--symlink", str(path.readlink()), str(path))
            else:
                yield from ("--ro-bind-try", str(path), str(path))
        for name in _ETC_FILES:
            yield from ("--ro-bind-try", f"/etc/{name}", f"/etc/{name}")
        yield from ("--proc", "/proc", "--dev", "/dev")
        yield from (*self._if_supported("--size", str(TMPFS_BYTES)), "--tmpfs", "/dev/shm")
        yield from ("--bind", str(self.temporary.folder), str(TMP))
        readable = self._policy.prepare_mounts(self._copy, self._policy.read_only)
        binds = {path: ("--ro-bind-try", str(path), str(path)) for path in readable}
        binds[self.root] = ("--bind", str(self._copy), str(self.root))
        for path in sorted(binds):  # parents first
            yield from binds[path]
        # With uid 0, parts of /proc/sys are writable even without capabilities. /dev and / are unbounded tmpfs.
        for place in ("/proc", "/dev", "/"):
            yield from ("--remount-ro", place)
