import shutil
import sys

import pytest

from edgekit.sandbox.base import NoSandboxError
from edgekit.sandbox.choose import choose_sandbox
from edgekit.sandbox.lease import Lease
from edgekit.sandbox.policy import SandboxPolicy
from edgekit.sandbox.settings import SandboxSettings

pytestmark = pytest.mark.bubblewrap


@pytest.fixture
def choose(repository, tmp_path):
    (tmp_path / "copy").mkdir()
    with Lease.acquire() as lease:
        yield lambda wanted="auto", can_ask=False, **settings: choose_sandbox(
            wanted,
            tmp_path / "copy",
            SandboxPolicy.for_repository(repository, SandboxSettings(**settings)),
            lease,
            can_ask=can_ask,
        )


@pytest.fixture
def broken_bubblewrap(tmp_path, monkeypatch):
    (tmp_path / "git").symlink_to(shutil.which("git"))
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'uid map: Permission denied' >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    return tmp_path / "bwrap"


@pytest.mark.usefixtures("docker")
def test_bubblewrap_comes_first_unless_an_image_is_named(choose):
    assert (choose().sandbox.name, choose().warnings) == ("bwrap", [])
    assert choose(image="edgekit-sandbox:1").sandbox.name == "docker"


@pytest.mark.usefixtures("docker", "broken_bubblewrap")
def test_docker_is_next_and_the_user_is_told_why(choose):
    choice = choose()
    assert choice.sandbox.name == "docker"
    assert "uid map: Permission denied" in choice.warnings[0]


def test_with_none_working_each_reason_comes_with_its_fix(choose, broken_bubblewrap):
    broken_bubblewrap.unlink()
    with pytest.raises(NoSandboxError, match=r"(?s)not installed.*apt install.*No Docker engine.*systemctl.*none"):
        choose()
    asking = choose(can_ask=True)
    assert (asking.sandbox.name, "asked before each" in asking.warnings[0]) == ("none", True)
    with pytest.raises(NoSandboxError):
        choose("docker", can_ask=True)


def test_a_mac_tries_seatbelt_first(choose, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(NoSandboxError, match=r"(?s)Seatbelt.*open -a Docker"):
        choose()


def test_an_engine_on_another_machine_is_refused_without_a_call(choose, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", "tcp://engine.invalid:2375")
    with pytest.raises(NoSandboxError, match="not a local socket"):
        choose("docker")
