"""What is particular to Docker, on a real engine."""

import json
from contextlib import suppress
from threading import Event

import pytest
from docker import APIClient

from edgekit.sandbox import docker_engine
from edgekit.sandbox.base import NoSandboxError
from edgekit.sandbox.settings import Limits
from edgekit.system.display import MIB
from edgekit.system.errors import EdgekitError
from tests.sandbox.support import in_docker, said
from tests.standins.image import BASE_IMAGE
from tests.support import edgekit

pytestmark = in_docker


def test_the_engine_is_asked_for_every_limit_and_the_container_goes(open_sandbox, docker):
    sandbox, stop, seen = open_sandbox(limits=Limits(memory=300 * MIB, processes=77, cpus=0.5)), Event(), []

    def look(_output):
        # Output can arrive before the engine lists the container as running.
        seen.extend(docker.inspect_container(container) for container in docker.containers(all=True))
        stop.set()

    sandbox.run("echo up; sleep 60", 60, stop, look)
    wanted = {"NetworkMode": "none", "CapDrop": ["ALL"], "ReadonlyRootfs": True, "Privileged": False}
    wanted |= {"Memory": 300 * MIB, "MemorySwap": 300 * MIB, "PidsLimit": 77, "NanoCpus": 500_000_000}
    assert {key: seen[0]["HostConfig"][key] for key in wanted} == wanted
    assert "volume" not in [mount["Type"] for mount in seen[0]["Mounts"]]
    assert docker.containers(all=True) == []


def test_a_named_image_brings_its_own_environment(open_sandbox, repository):
    (repository / ".venv").mkdir()
    (repository / ".venv/pyvenv.cfg").touch()
    sandbox = open_sandbox(image=BASE_IMAGE)
    assert (
        said(sandbox.sh("echo $OF_THE_IMAGE; ls .venv/* 2>/dev/null; command -v python"))
        == "1\n/usr/local/bin/python\n"
    )
    assert "1 failed" in said(sandbox.sh("python -m pytest -q"))
    assert sandbox.workspace.patch().files == ()


def test_an_environment_that_cannot_run_there_lends_its_packages_with_a_warning(open_sandbox, repository):
    (site := repository / ".venv/lib/python3.9/site-packages").mkdir(parents=True)
    (site / "dependency.py").write_text("print('found')\n")
    (repository / ".venv/pyvenv.cfg").touch()
    sandbox = open_sandbox()
    assert said(sandbox.python("import dependency")) == "found\n"
    assert "cannot run in Docker" in sandbox.warnings[0]


def test_a_missing_image_is_never_pulled(open_sandbox, monkeypatch):
    monkeypatch.setattr(APIClient, "pull", lambda *_, **__: pytest.fail("pulled"))
    with pytest.raises(NoSandboxError, match="docker pull absent:1"):
        open_sandbox(image="absent:1")
    with pytest.raises(NoSandboxError, match="cannot use the image Not An Image"):
        open_sandbox(image="Not An Image")


def test_the_clients_proxy_password_stays_out(open_sandbox, tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text(
        json.dumps({"proxies": {"default": {"httpProxy": "http://a:fake@proxy.invalid"}}})
    )
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    assert "proxy.invalid" not in said(open_sandbox().sh("env"))


def test_a_container_removed_under_a_command_is_an_error_or_an_exit_status(sandbox, docker):
    def remove(_output):
        docker.remove_container(docker.containers(all=True)[0], force=True)

    with suppress(EdgekitError):
        assert sandbox.run("echo up; sleep 60", 60, Event(), remove).exit_code == 137
    assert said(sandbox.sh("echo again")) == "again\n"


def test_build_makes_the_image_that_a_refusal_asks_for(kind, docker, repository):
    docker.remove_image(docker_engine.DEFAULT_IMAGE)
    before = json.loads(edgekit("sandbox", "--json", cwd=repository).stdout)["sandboxes"][1]
    built = edgekit("sandbox", "build", "--base", BASE_IMAGE)
    after = json.loads(edgekit("sandbox", "--json", cwd=repository).stdout)["sandboxes"][1]
    assert (before["fix"], built.returncode, after["works"]) == ("edgekit sandbox build", 0, True)
    assert edgekit("sandbox", "build", "--base", "a\nRUN b").returncode == 2
