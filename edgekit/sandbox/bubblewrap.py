"""The Linux sandbox: bubblewrap namespaces that show only the system, the read-only paths and the copy."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from threading import Event

from edgekit.sandbox.base import CommandResult, NoSandboxError, OnOutput, Pipes, Sandbox
from edgekit.sandbox.dependencies import Overlays, furnish_home, link_packages
from edgekit.sandbox.lease import LEASE_KEY, Lease
from edgekit.sandbox.limits import Watchdog, fork_bomb_guard
from edgekit.sandbox.policy import SYSTEM_PATH, SYSTEM_PATHS, TMPFS_BYTES, SandboxPolicy
from edgekit.sandbox.process import run_process
from edgekit.sandbox.seccomp import seccomp_filter
from edgekit.sandbox.temporary import HOME, TMP, Temporary

_ISOLATION = ("--unshare-all", "--unshare-user", "--die-with-parent", "--new-session", "--as-pid-1")
_ETC_FILES = (
    *("alternatives", "ld.so.cache", "localtime", "passwd", "group", "hosts", "nsswitch.conf"),
    *("os-release", "mime.types", "protocols", "services"),
    # Distributions move these out of the JDK and Maven. Those that may hold a password are not among them.
    *("java*/*.cfg", "java*/logging.properties", "java*/security", "java/*/*/conf/security", "java/*/*/lib"),
    *("crypto-policies", "ssl/certs/java", "maven/m2.conf", "maven/logging", "m2.conf"),
)
_PROBE_SECONDS = 20


class Bubblewrap(Sandbox):
    name = "bwrap"

    def __init__(self, copy: Path, policy: SandboxPolicy, lease: Lease) -> None:
        """Mount the copy at the repository's own path, so that an editable install imports the edited code."""
        self._layered = [*policy.packages, *(cache.path for cache in policy.toolchains.caches)]
        self._overlays = Overlays(lease.tmp_parent / "overlays", self._layered)
        temporary = Temporary.mounted_at_tmp(lease, (policy.repository, *policy.read_only, *self._layered))
        super().__init__(copy, policy, lease, policy.repository, temporary, self._overlays.written)
        self._etc = [str(path) for pattern in _ETC_FILES for path in Path("/etc").glob(pattern)]
        self._guard = fork_bomb_guard(policy.settings.limits)
        if not (program := shutil.which("bwrap")):
            raise NoSandboxError("bubblewrap is not installed.", "sudo apt install bubblewrap")
        self._program = program
        self._usage = subprocess.run([program, "--help"], env={}, capture_output=True).stdout.decode()
        self.has_overlays = bool(self._layered) and "--overlay" in self._usage
        probe = self.run("true", _PROBE_SECONDS, Event())
        if probe.exit_code and self.has_overlays:  # the kernel or the disk cannot do them
            self.has_overlays = False
            probe = self.run("true", _PROBE_SECONDS, Event())
        if probe.exit_code:
            raise NoSandboxError(
                f"bubblewrap is installed but cannot start ({probe.stderr.text.strip() or 'no reason given'}). "
                "It needs unprivileged user namespaces, which Ubuntu 24.04 restricts.",
                "sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0",
            )
        furnish_home(policy, temporary.folder / HOME.name, has_overlays=self.has_overlays)

    def restore_packages(self) -> None:
        if not self.has_overlays:
            super().restore_packages()
        for packages in self._policy.packages:
            self._overlays.forget(packages)

    def _execute(self, command: str, watchdog: Watchdog, on_output: OnOutput, pipes: Pipes | None) -> CommandResult:
        path = ":".join([*self._policy.bin_folders(HOME), SYSTEM_PATH])
        variables = {"PATH": path} | self._policy.variables(HOME, has_overlays=self.has_overlays)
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
        for name in self._etc:
            yield from ("--ro-bind-try", name, name)
        yield from ("--proc", "/proc", "--dev", "/dev")
        yield from (*self._if_supported("--size", str(TMPFS_BYTES)), "--tmpfs", "/dev/shm")
        yield from ("--bind", str(self.temporary.folder), str(TMP))
        binds = self._binds()
        for path in sorted(binds):  # parents first
            yield from binds[path]
        # With uid 0, parts of /proc/sys are writable even without capabilities. /dev and / are unbounded tmpfs.
        for place in ("/proc", "/dev", "/"):
            yield from ("--remount-ro", place)

    def _binds(self) -> dict[Path, tuple[str, ...]]:
        policy = self._policy
        readable = policy.prepare_mounts(self._copy, policy.read_only)
        binds: dict[Path, tuple[str, ...]] = {path: ("--ro-bind-try", str(path), str(path)) for path in readable}
        binds[self.root] = ("--bind", str(self._copy), str(self.root))
        if self.has_overlays:
            layered = policy.prepare_mounts(self._copy, tuple(filter(Path.is_dir, self._layered)))
            binds |= {path: self._overlays.arguments(path) for path in layered}
        else:
            for packages, place in link_packages(policy, self._copy, can_mount=True):
                binds[place] = ("--ro-bind-try", str(packages), str(place))
        return binds | {path: ("--ro-bind", str(self._lease.blank(path)), str(path)) for path in policy.credentials}
