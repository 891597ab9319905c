"""The Docker sandbox. Each command gets a new container, so that no process outlives it."""

import os
import secrets
import shlex
import socket
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from typing import Any

from docker.errors import NotFound
from docker.types import LogConfig, Mount
from docker.utils.socket import STDOUT, frames_iter

from edgekit.sandbox import docker_engine
from edgekit.sandbox.base import POLL_SECONDS, CommandResult, NoSandboxError, OnOutput, Pipes, Sandbox
from edgekit.sandbox.capture import OutputBuffer
from edgekit.sandbox.dependencies import link_packages
from edgekit.sandbox.docker_engine import DEFAULT_IMAGE, ENGINE_FAILURES, explain
from edgekit.sandbox.interpreter import site_folders
from edgekit.sandbox.lease import LEASE_KEY, Lease
from edgekit.sandbox.limits import Watchdog
from edgekit.sandbox.policy import TMPFS_BYTES, SandboxPolicy
from edgekit.sandbox.temporary import HOME, TMP, Temporary
from edgekit.system.errors import EdgekitError

# Kills the container's processes when stdin closes, which happens even if edgekit is killed.
_KILL_ON_EOF = "{ read -r; kill -KILL -1; } <&0 >/dev/null 2>&1 &"
_USES_ITS_PACKAGES = "import sys; sys.exit(not any(p.startswith(sys.prefix) and 'packages' in p for p in sys.path))"
_PROBE_SECONDS = 60


class Docker(Sandbox):
    name = "docker"

    def __init__(self, copy: Path, policy: SandboxPolicy, lease: Lease) -> None:
        """An image that the user names uses its own Python. The default image uses the project's environment."""
        self._address = docker_engine.engine_address()
        self._image, self._engine_info = self._inspect(policy.settings.image or DEFAULT_IMAGE)
        self._readable = policy.user_paths
        self._mounts_host_env = policy.is_project_environment and not policy.settings.image
        self._uses_host_python = False
        if self._mounts_host_env:  # a Mac's interpreter cannot run in Linux, and its folder may not be shared
            self._readable += tuple(p for p in policy.runtime if sys.platform == "linux" or p == policy.environment)
        temporary = Temporary.mounted_at_tmp(lease, (policy.repository, *self._readable))
        super().__init__(copy, policy, lease, policy.repository, temporary)
        self.environment = None  # until the probe shows that the host's Python runs
        lease.record_engine(self._address)
        self._probe()

    def _execute(self, command: str, watchdog: Watchdog, on_output: OnOutput, pipes: Pipes | None) -> CommandResult:
        if "\0" in command:
            raise ValueError("embedded null byte")
        stdout, stderr, interruption = OutputBuffer(on_output), OutputBuffer(on_output), None
        argv = watchdog.argv(command, prelude="" if pipes else _KILL_ON_EOF, keep_stdin=bool(pipes))
        try:
            with self._container(argv) as (engine, container):
                streams = dict.fromkeys(("stdin", "stdout", "stderr", "stream"), 1)
                with closing(engine.attach_socket(container, streams)) as connection:
                    reader = Thread(target=_read_output, args=(connection, stdout, stderr, pipes), daemon=True)
                    reader.start()
                    engine.start(container)
                    if pipes:  # the thread may outlive this call, so it gets its own descriptor
                        writable = getattr(connection, "_sock", connection)  # the SDK wraps it for reading
                        Thread(target=_write_input, args=(writable, os.dup(pipes.stdin)), daemon=True).start()
                    while reader.is_alive() and not (interruption := watchdog.poll()):
                        reader.join(POLL_SECONDS)
                    if interruption:
                        with suppress(*ENGINE_FAILURES):  # it exited in the meantime
                            engine.kill(container)
                    exit_code = engine.wait(container, timeout=_PROBE_SECONDS)["StatusCode"]
                    reader.join(_PROBE_SECONDS)
                if exit_code and engine.inspect_container(container)["State"]["OOMKilled"]:
                    interruption = interruption or "memory"
        except (NoSandboxError, *ENGINE_FAILURES) as error:
            raise EdgekitError(f"Docker could not run a command ({explain(error)}).") from None
        return CommandResult(exit_code, stdout.output(), stderr.output(), interruption)

    def _inspect(self, image: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """Describe the image and the engine. Unlike the SDK's `run`, this never pulls a missing image."""
        with closing(docker_engine.connect(self._address)) as engine:
            try:
                return engine.inspect_image(image), engine.info()  # type: ignore[no-untyped-call]
            except NotFound:
                fix = docker_engine.fetch_command(image)
                raise NoSandboxError(f"Docker has no image {image}; getting it needs the network.", fix) from None
            except ENGINE_FAILURES as error:
                raise NoSandboxError(f"Docker cannot use the image {image} ({explain(error)}).") from None

    def _probe(self) -> None:
        policy, marker = self._policy, f"trial-{secrets.token_hex(4)}.pyc"  # .pyc files stay out of patches
        python = shlex.join([f"{policy.environment}/bin/python3", "-I", "-c", _USES_ITS_PACKAGES])
        try:
            probe = self.run(f": > {marker}; {python if self._mounts_host_env else ''}", _PROBE_SECONDS, Event())
        except EdgekitError as error:
            raise NoSandboxError(f"{error} The image needs bash, and the engine must see {self._copy}.") from None
        if not (self._copy / marker).exists():
            reason = probe.stderr.text.strip() or "the engine does not share that folder"
            raise NoSandboxError(f"A container cannot write to {self._copy} ({reason}).")
        (self._copy / marker).unlink()
        self._uses_host_python = self._mounts_host_env and probe.exit_code == 0
        if self._uses_host_python:
            self.environment = policy.environment
        elif self._mounts_host_env:
            self.warnings = [
                f"The Python of {policy.environment} cannot run in Docker, so the image's own is used with its "
                "packages. Compiled ones will not load: for those, give an image of the project with --sandbox-image."
            ]
        capabilities = {"MemoryLimit": "memory", "PidsLimit": "processes", "CpuCfsQuota": "CPU time"}
        if unsupported := [what for key, what in capabilities.items() if not self._engine_info.get(key)]:
            self.warnings = [*self.warnings, f"This Docker engine cannot limit {' or '.join(unsupported)}."]

    @contextmanager
    def _container(self, argv: list[str]) -> Iterator[tuple[Any, str]]:
        with closing(docker_engine.connect(self._address)) as engine:
            is_rootless = "name=rootless" in (self._engine_info.get("SecurityOptions") or ())  # then uid 0 is the user
            container = engine.create_container(
                self._image["Id"],
                entrypoint=argv[:1],
                command=argv[1:],
                user="0:0" if is_rootless else f"{os.getuid()}:{os.getgid()}",
                working_dir=str(self.root),
                environment=self._variables(),
                labels={LEASE_KEY: self._lease.token},
                healthcheck={"test": ["NONE"]},
                stdin_open=True,
                use_config_proxy=False,  # a proxy's address may hold a password
                host_config=engine.create_host_config(**self._host_config()),
            )["Id"]
            try:
                yield engine, container
            finally:
                with suppress(*ENGINE_FAILURES):  # the lease's clean-up retries
                    engine.remove_container(container, force=True, v=True)

    def _host_config(self) -> dict[str, Any]:
        limits, cpus = self._policy.settings.limits, self._engine_info["NCPU"]
        allowed_cpus = min(cpus, limits.cpus or max(1, cpus - 1))
        readable = (path for path in self._policy.prepare_mounts(self._copy, self._readable) if path.exists())
        mounts = [Mount(str(path), str(path.resolve()), "bind", read_only=True) for path in readable]
        for packages, place in link_packages(self._policy, self._copy, can_mount=True):
            mounts.append(Mount(str(place), str(packages), "bind", read_only=True))
        for path in self._policy.credentials:
            if any(map(path.is_relative_to, self._readable)):
                mounts.append(Mount(str(path), str(self._lease.blank(path)), "bind", read_only=True))
        mounts.append(Mount(str(self.root), str(self._copy), "bind"))
        mounts.append(Mount(str(TMP), str(self.temporary.folder), "bind"))
        # An image's volumes would be writable disk outside the quota, so they become tmpfs.
        volumes = set(self._image["Config"].get("Volumes") or ()) - {mount["Target"] for mount in mounts}
        return {
            "network_mode": "none",
            "cap_drop": ["ALL"],
            "security_opt": ["no-new-privileges"],
            "read_only": True,
            "mounts": mounts,
            "tmpfs": dict.fromkeys(volumes, f"exec,mode=1777,size={TMPFS_BYTES}"),
            "shm_size": TMPFS_BYTES,
            "mem_limit": limits.memory,
            "memswap_limit": limits.memory,
            "pids_limit": limits.processes,
            "nano_cpus": int(1e9 * allowed_cpus) if self._engine_info.get("CpuCfsQuota") else 0,
            "oom_score_adj": 1000,  # when memory runs out, kill the command and not the model
            "log_config": LogConfig(type="none"),
        }

    def _variables(self) -> dict[str, str]:
        policy = self._policy
        image_env = dict(entry.partition("=")[::2] for entry in self._image["Config"].get("Env") or ())
        path = policy.bin_folders(with_environment=self._uses_host_python)
        variables = {"PATH": ":".join([*path, image_env.get("PATH", "/usr/local/bin:/usr/bin:/bin")]), "USER": "agent"}
        if not self._uses_host_python:  # an image may have the project installed elsewhere
            host_packages = map(str, site_folders(policy.environment) if self._mounts_host_env else ())
            imports = [*policy.python_path(self.root), *host_packages, image_env.get("PYTHONPATH")]
            variables["PYTHONPATH"] = ":".join(filter(None, imports))
        return variables | policy.variables(HOME, with_toolchains=False)


def _read_output(connection: Any, stdout: OutputBuffer, stderr: OutputBuffer, pipes: Pipes | None) -> None:
    with suppress(OSError, ValueError):  # another thread closed the connection
        for stream, data in frames_iter(connection, tty=False):  # type: ignore[no-untyped-call]
            if pipes and stream == STDOUT:
                while data:
                    data = data[os.write(pipes.stdout, data) :]
            else:
                (stdout if stream == STDOUT else stderr).add(data)


def _write_input(connection: socket.socket, source: int) -> None:
    with suppress(OSError), open(source, "rb", buffering=0) as pipe:
        while data := pipe.read(65_536):
            connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
