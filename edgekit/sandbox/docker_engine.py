"""Reach the local Docker engine, build the default image in it, and move images in and out."""

import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from io import BytesIO
from pathlib import Path

import docker
from docker.errors import DockerException, NotFound

from edgekit.sandbox.base import NoSandboxError
from edgekit.system.errors import EdgekitError, RefusedError

DEFAULT_IMAGE = "edgekit-sandbox:1"
DEFAULT_BASE = f"python:{sys.version_info.major}.{sys.version_info.minor}-slim"
ENGINE_FAILURES = (DockerException, OSError)  # the errors of `requests` are OSErrors
_API_TIMEOUT = 20
_IMAGE_TIMEOUT = 1800  # the engine sends nothing while it saves or loads an image
_DOCKERFILE = """\
FROM {base}
RUN command -v git || (apt-get update && apt-get install -y --no-install-recommends git && rm -rf /var/lib/apt/lists/*)
RUN python -m pytest --version || python -m pip install --no-cache-dir pytest
"""


def engine_address() -> str:
    """Find the engine as `docker` does. A remote one is refused: it needs the network and cannot see the copy."""
    address = os.environ.get("DOCKER_HOST")
    if not address:
        with suppress(Exception):  # the SDK raises the bare class on a damaged context
            context = docker.ContextAPI.get_context(os.environ.get("DOCKER_CONTEXT"))
            address = context.Host if context else None
    if not address or not address.startswith(("unix://", "http+unix://")):
        found = f"Docker is set to use {address}, not a local socket." if address else "Docker's context is unreadable."
        raise NoSandboxError(found, "unset DOCKER_HOST; docker context use default")
    return address


def connect(address: str) -> docker.APIClient:
    try:
        return docker.APIClient(address, version="auto", timeout=_API_TIMEOUT)
    except ENGINE_FAILURES as error:
        if "Permission denied" in str(error):
            fix = 'sudo usermod -aG docker "$USER" && newgrp docker'
            raise NoSandboxError(f"You may not use the Docker engine at {address}.", fix) from None
        fix = "open -a Docker" if sys.platform == "darwin" else "sudo systemctl start docker"
        raise NoSandboxError(f"No Docker engine answers at {address}: it is stopped, or not installed.", fix) from None


def remove_containers(address: str, label: str) -> bool:
    try:
        with closing(connect(address)) as engine:
            for container in engine.containers(all=True, filters={"label": label}):
                with suppress(NotFound):
                    engine.remove_container(container["Id"], force=True, v=True)
    except (NoSandboxError, *ENGINE_FAILURES):
        return False
    return True


def build_image(base: str, tag: str) -> Iterator[str]:
    """Build the sandbox image and yield the build log. The engine downloads what `base` lacks."""
    dockerfile = BytesIO(_DOCKERFILE.format(base=base).encode())
    try:
        with closing(connect(engine_address())) as engine:
            for message in engine.build(fileobj=dockerfile, tag=tag, rm=True, forcerm=True, decode=True):
                if "error" in message:
                    raise DockerException(message["error"])
                if not message.get("progressDetail"):
                    yield message.get("stream") or message.get("status", "")
    except ENGINE_FAILURES as error:
        raise EdgekitError(f"The image was not built ({explain(error)}). Check the network and --base.") from None


def engine_machine() -> str:
    with closing(connect(engine_address())) as engine:
        try:
            return str(engine.version()["Arch"])
        except ENGINE_FAILURES as error:
            raise NoSandboxError(f"Docker does not answer ({explain(error)}).") from None


def save_image(name: str, path: Path) -> tuple[str, str]:
    """Write an image to a tar file. Return its tagged name and its architecture."""
    tagged = name if ":" in name.rpartition("/")[2] else f"{name}:latest"  # without a tag, Docker saves all
    with closing(connect(engine_address())) as engine, path.open("wb") as file:
        engine.timeout = _IMAGE_TIMEOUT
        try:
            architecture = engine.inspect_image(tagged)["Architecture"]  # type: ignore[no-untyped-call]
            file.writelines(engine.get_image(tagged))
        except NotFound:
            raise RefusedError(f"Docker has no image {name}. While online, run `{fetch_command(name)}`.") from None
        except ENGINE_FAILURES as error:
            raise EdgekitError(
                f"Docker could not save {name} ({explain(error)}). Check its name and the disk."
            ) from None
    return tagged, architecture


def load_image(path: Path, name: str) -> None:
    with closing(connect(engine_address())) as engine, path.open("rb") as file:
        engine.timeout = _IMAGE_TIMEOUT
        try:
            for message in engine.load_image(file) or ():  # type: ignore[no-untyped-call]
                if "error" in message:
                    raise DockerException(message["error"])
            engine.inspect_image(name)  # type: ignore[no-untyped-call]
        except ENGINE_FAILURES as error:
            raise EdgekitError(
                f"Docker could not load {name} ({explain(error)}). Check its disk, or add --no-docker."
            ) from None


def fetch_command(image: str) -> str:
    return "edgekit sandbox build" if image == DEFAULT_IMAGE else shlex.join(["docker", "pull", image])


def explain(error: Exception) -> str:
    return str(getattr(error, "explanation", None) or error).strip()
