"""What a bundle takes from the workstation, and what the laptop then has."""

import errno
import json
import shutil
from pathlib import Path

import pytest

from edgekit.bundle.staging import staging_folder
from edgekit.model import catalog, reports, store
from edgekit.model.header import read_header
from edgekit.sandbox.docker_engine import DEFAULT_IMAGE
from tests.inprocess import call
from tests.standins.split import write_split
from tests.support import NO_DOCKER, PNG


def installed(path, *options):
    done = call("bundle", "install", path, "--json", *options)
    assert done.exit_code == 0, done.stderr
    return Path(json.loads(done.stdout)["path"])


def state(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_model_travels_with_its_entry_report_and_licence(bundle_of, fixing_parrot, tmp_path, monkeypatch):
    model = shutil.copy(fixing_parrot, tmp_path / "FrogNano-4B é.gguf")
    (terms := tmp_path / "terms.txt").write_bytes(b"\xef\xbb\xbfThe terms.\r\n")
    with monkeypatch.context() as workstation:
        workstation.setenv("EDGEKIT_HOME", str(tmp_path / "workstation"))
        reports.save(read_header(model), {"kl_mean": 0.25}, "base.gguf", None)
    path = installed(bundle_of("--licence", terms, model=model))

    assert store.resolve(None) == store.resolve("frognano") == path
    assert (path.read_bytes(), path.with_name("LICENSE").read_bytes()) == (model.read_bytes(), terms.read_bytes())
    assert json.loads(path.with_name("quality.json").read_bytes())["kl_mean"] == 0.25
    entry = catalog.entries()["frognano"]
    monkeypatch.setattr(catalog, "_all_entries", dict)  # as in an edgekit from before that model
    assert catalog.entry_for(read_header(path)) == entry


def test_a_laptop_can_pass_it_on_whole_and_remove_it_whole(bundle_of, tmp_path, home):
    (terms := tmp_path / "terms").write_text("The terms.")
    first = bundle_of("--licence", terms)
    path = installed(first)
    passed_on = json.loads(call("bundle", "create", "-o", tmp_path / "second", "--json").stdout)
    assert passed_on["files"] == json.loads(call("bundle", "verify", first, "--json").stdout)["files"]
    assert call("models", "remove", path.name).exit_code == 0
    assert list((home / "models").iterdir()) == []


def test_a_split_model_travels_whole(bundle_of, fixing_parrot, tmp_path):
    parts = write_split(fixing_parrot, tmp_path / "m.gguf", 10)
    arrived = read_header(installed(bundle_of(model=parts[-1]))).paths
    assert [part.read_bytes() for part in arrived] == [part.read_bytes() for part in parts]


def test_the_same_name_replaces_nothing_and_the_same_bundle_mends(bundle_of, fixing_parrot, tmp_path):
    (other := tmp_path / fixing_parrot.name).write_bytes(fixing_parrot.read_bytes()[:-1] + b"!")
    first = installed(bundle := bundle_of())
    second = installed(bundle_of(model=other, name="other"))
    assert (first.read_bytes(), store.resolve(None)) == (fixing_parrot.read_bytes(), second)
    first.write_bytes(b"spoilt")
    assert (installed(bundle), first.read_bytes()) == (first, fixing_parrot.read_bytes())


@pytest.mark.parametrize("step", ["os.fsync", "edgekit.model.store.set_default"])
@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_an_install_that_fails_changes_nothing(bundle_of, fixing_parrot, home, monkeypatch, step, failure):
    def fail(_argument):
        raise failure

    store.set_default(fixing_parrot)
    bundle, before = bundle_of(), state(home)
    monkeypatch.setattr(step, fail)
    assert call("bundle", "install", bundle).exit_code in (1, 130)
    assert state(home) == before


def test_one_install_at_a_time_and_a_killed_one_leaves_nothing_lasting(bundle_of, fixing_parrot, home):
    bundle = bundle_of()
    with staging_folder(home / "models", 0) as scratch:
        assert "Another bundle is being installed" in call("bundle", "install", bundle).stderr
    scratch.mkdir()
    shutil.copy(fixing_parrot, scratch)
    assert store.all_models() == []
    assert [installed(bundle).parent] == list((home / "models").iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.gguf"], "does not exist"),
        (["empty"], "is empty"),
        (["half.gguf"], "is incomplete"),
        (["picture"], "image"),
        (["m.gguf", "--licence", "absent"], "does not exist"),
        (["m.gguf", "--licence", "empty"], "is empty"),
        (["m.gguf", "--licence", "picture"], "is not text"),
        (["m.gguf", "--wheels", "empty"], "not a folder of wheels"),
        (["m.gguf", "--wheels", "."], "has no wheels of the engine"),
        (["m.gguf", "-o", "empty"], "already exists"),
        (["m.gguf", "-o", "m.gguf", "--force"], "is the model itself"),
        (["m.gguf", "--docker"], "No Docker engine answers"),
    ],
)
def test_create_refuses_bad_input_and_writes_nothing(fixing_parrot, tmp_path, monkeypatch, arguments, message):
    whole = fixing_parrot.read_bytes()
    for name, content in {"m.gguf": whole, "half.gguf": whole[:-1000], "empty": b"", "picture": PNG}.items():
        (tmp_path / name).write_bytes(content)
    monkeypatch.chdir(tmp_path)
    before, done = state(tmp_path), call("bundle", "create", "-o", "out", *arguments)
    assert (done.exit_code, state(tmp_path)) == (2, before)
    assert message in done.stderr


def test_the_docker_image_travels(docker, bundle_of, fixing_parrot, home, monkeypatch):
    absent = call("bundle", "create", fixing_parrot, "-o", home / "b", "--sandbox-image", "absent")
    assert "docker pull absent" in absent.stderr
    container = docker.create_container(DEFAULT_IMAGE, "true")
    image = docker.commit(container, "edgekit-test-carried")["Id"]  # its own, since the others need the default
    docker.remove_container(container, v=True)
    bundle = bundle_of("--sandbox-image", "edgekit-test-carried")
    docker.remove_image("edgekit-test-carried")

    with monkeypatch.context() as without_docker:
        without_docker.setenv("DOCKER_HOST", NO_DOCKER)
        assert "add --no-docker" in call("bundle", "install", bundle).stderr
        assert state(home) == {}
        installed(bundle, "--no-docker")
    assert not docker.images("edgekit-test-carried")
    installed(bundle)
    assert docker.inspect_image("edgekit-test-carried")["Id"] == image
    docker.remove_image("edgekit-test-carried")
