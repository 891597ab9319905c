"""Commands in bubblewrap.

They have no network, no home folder and none of the user's environment variables. They can read the
system's programs and one Python environment, and write only to the workspace and to temporary
folders that vanish. Memory, process count and the workspace's growth are not limited.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path
from threading import Event

from edgekit.errors import RefusedError
from edgekit.sandbox.command import NO_BYTECODE, QUIET_TOOLS, CommandResult, run_bounded
from edgekit.sandbox.interpreter import python_environment, runtime_paths

_ISOLATION = ("--unshare-all", "--unshare-user", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_CONFIGURATION = ("alternatives", "ld.so.cache", "localtime", "passwd", "group", "hosts", "nsswitch.conf")
_HOME = "/tmp/home"
_TEMPORARY_BYTES = 2**30
_INSTALL = "Install it with `sudo apt install bubblewrap` (or your system's package manager)."


class NoSandboxError(RefusedError):
    """Commands cannot be confined on this machine."""


class Bubblewrap:
    name = "bwrap"

    def __init__(self, copy: Path, repository: Path) -> None:
        """The copy appears at the repository's own path, so that an editable install imports the edited code."""
        self.root = repository
        program = shutil.which("bwrap")
        if program is None:
            raise NoSandboxError(f"bubblewrap is not installed (it runs on Linux only). {_INSTALL}")
        environment = python_environment(repository)
        usage = run_bounded([program, "--help"], {}, copy, 10, Event()).stdout.text
        variables = QUIET_TOOLS | NO_BYTECODE | {"HOME": _HOME, "LANG": "C.UTF-8"}
        variables["PATH"] = f"{environment}/bin:/usr/local/bin:/usr/bin:/bin"
        self._argv = [
            program,
            *_ISOLATION,
            *(["--disable-userns"] if "--disable-userns" in usage else []),  # older releases lack these two
            *_mounts(copy, repository, environment, sized="--size" in usage),
            *(word for name, value in variables.items() for word in ("--setenv", name, value)),
            *("--chdir", str(repository), "--", "bash", "-c"),
        ]
        trial = self.run("true", 10, Event())
        if trial.exit_code:
            raise NoSandboxError(
                f"bubblewrap is installed but cannot start ({trial.stderr.text.strip() or 'no reason given'}). "
                "It needs unprivileged user namespaces: on Ubuntu 24.04, give /usr/bin/bwrap an AppArmor profile "
                "that allows them."
            )

    def run(self, command: str, timeout: float, stop: Event) -> CommandResult:
        # An empty environment, not --clearenv: bwrap's own would stay readable at /proc/1/environ.
        return run_bounded([*self._argv, command], {}, Path("/"), timeout, stop)


def _mounts(copy: Path, repository: Path, environment: Path, *, sized: bool) -> Iterator[str]:
    for path in map(Path, _SYSTEM):
        if path.is_symlink():
            yield from ("--symlink", str(path.readlink()), str(path))
        else:
            yield from ("--ro-bind-try", str(path), str(path))
    for name in _CONFIGURATION:
        yield from ("--ro-bind-try", f"/etc/{name}", f"/etc/{name}")
    yield from ("--proc", "/proc", "--dev", "/dev")
    # With uid 0, parts of /proc/sys are writable even without capabilities.
    yield from ("--remount-ro", "/proc")
    for temporary in ("/tmp", "/dev/shm"):
        yield from (*(("--size", str(_TEMPORARY_BYTES)) if sized else ()), "--tmpfs", temporary)
    yield from ("--dir", _HOME)
    binds = {
        path: ("--ro-bind", str(path), str(path))
        for path in runtime_paths(environment)
        if not any(path.is_relative_to(system) for system in _SYSTEM)
    }
    binds[repository] = ("--bind", str(copy), str(repository))
    for path in sorted(binds):  # a folder before whatever is mounted inside it
        yield from binds[path]
    yield from ("--remount-ro", "/")
