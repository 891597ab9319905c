import json
import shutil

import pytest

from edgekit.model import store
from tests.inprocess import call
from tests.support import write_small_gguf


@pytest.fixture
def cache_one(hub_cache, fixing_parrot):
    """As another program leaves it."""

    def put(name, source=fixing_parrot):
        folder = hub_cache / "models--owner--name"
        link, blob = folder / "snapshots" / ("a" * 40) / name, folder / "blobs" / name.encode().hex()
        for path in (link, blob):
            path.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(shutil.copy(source, blob))
        return link

    return put


def listed():
    return {row["name"]: row for row in json.loads(call("models", "--json").stdout)["models"]}


def test_the_only_usable_model_is_the_default(cache_one, tmp_path):
    model = cache_one("é Q4_K_M.GGUF")
    cache_one("mmproj-f16.gguf")
    cache_one("renamed.gguf", write_small_gguf(tmp_path / "projector", "clip"))
    model.with_name("gone.gguf").symlink_to("nowhere")
    assert (store.resolve(None), store.installed_models()) == (model, [model])
    assert {name: (row["default"], bool(row["problem"])) for name, row in listed().items()} == {
        "owner/name/é Q4_K_M.GGUF": (True, False),
        "owner/name/renamed.gguf": (False, True),
    }


def test_among_several_the_user_chooses_by_any_listed_name(cache_one, fixing_parrot, home):
    (home / "models").mkdir()
    cache_one("a.gguf")
    shutil.copy(fixing_parrot, home / "models/Mine.gguf")
    with pytest.raises(store.NotInstalledError, match="2 models are installed"):
        store.resolve(None)
    for name, row in listed().items():
        assert call("models", "default", name.upper()).exit_code == 0
        assert call("models", "default").stdout == f"{row['path']}\n"
        assert f"*  {name}" in call("models").stdout


def test_removing_frees_the_disk_but_spares_the_users_own_file(cache_one, fixing_parrot, tmp_path):
    cached, own = cache_one("a.gguf"), shutil.copy(fixing_parrot, tmp_path / "own.gguf")
    blob = cached.resolve()
    assert call("models", "remove", "a.gguf", own).exit_code == 2
    assert blob.exists()
    call("models", "default", own)
    assert call("models", "remove", "a.gguf", own).exit_code == 0
    assert (blob.exists(), own.exists(), listed()) == (False, True, {})
    assert all("is not on this machine" in call("models", "remove", name).stderr for name in ("a.gguf", "frognano"))


def test_removing_takes_nothing_that_lies_beside_and_never_guesses(fixing_parrot, home):
    for name in ("one", "two"):
        (folder := home / "models" / name).mkdir(parents=True)
        (folder / "manifest.json").write_text("{}")
        shutil.copy(fixing_parrot, folder / "FrogNano-4B-2609-IQ2_M.gguf")
    shutil.copy(fixing_parrot, folder / "mine.gguf")
    assert call("models", "remove", "mine.gguf").exit_code == 0
    assert "could mean several" in call("models", "remove", "frognano:IQ2_M").stderr
    assert [path.name for path in home.glob("models/*/*.gguf")] == ["FrogNano-4B-2609-IQ2_M.gguf"] * 2


@pytest.mark.parametrize("content", [b"", b"GGUF\3\0\0\0", b"<html>", None])
def test_a_bad_file_does_not_become_the_default(tmp_path, content):
    if content is not None:
        (tmp_path / "a.gguf").write_bytes(content)
    assert call("models", "default", tmp_path / "a.gguf").exit_code == 2
    assert store.saved_default() is None


def test_a_name_cannot_drive_the_terminal(fixing_parrot, tmp_path):
    call("models", "default", shutil.copy(fixing_parrot, tmp_path / "a\x1b[2J.gguf"))
    assert "a\\x1b[2J.gguf" in call("models").stdout
