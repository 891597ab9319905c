from pathlib import Path

import pytest

from edgekit.model import catalog, store
from edgekit.system.errors import RefusedError


def test_names_are_read_in_any_case():
    entry, file_type = catalog.lookup(" FrogNano:iq2_m")
    assert entry.file_name(file_type) == "FrogNano-4B-2609-IQ2_M.gguf"


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        (None, "No model is installed"),
        ("frognano", "edgekit pull frognano"),
        ("frognano:Q9", "Choose from IQ2_M"),
        ("missing.gguf", "does not exist"),
        ("~nobody-by-this-name/a.gguf", "does not exist"),
    ],
)
def test_a_missing_model_comes_with_the_next_step(reference, message):
    with pytest.raises(RefusedError, match=message):
        store.resolve(reference)


def test_the_default_is_remembered_while_its_file_lasts(tmp_path):
    model = tmp_path / "my modèle.gguf"
    model.touch()
    store.set_default(model)
    assert store.resolve(None) == model
    model.unlink()
    with pytest.raises(store.NotInstalledError):
        store.resolve(None)


def test_version_1_of_the_default_record_opens(tmp_path, home):
    (tmp_path / "a.gguf").touch()
    (home / "default-model.json").write_text(f'{{"version": 1, "path": "{tmp_path}/a.gguf"}}')
    assert store.resolve(None) == tmp_path / "a.gguf"


def test_a_default_named_through_dots_outlives_the_folder_and_is_named_when_it_goes(header_only, tmp_path, monkeypatch):
    (model := tmp_path / "mine.gguf").hardlink_to(header_only)
    (project := tmp_path / "project").mkdir()
    monkeypatch.chdir(project)
    store.set_default(Path("../mine.gguf"))
    monkeypatch.chdir(tmp_path)
    project.rmdir()
    assert store.resolve(None) == model.resolve()
    model.unlink()
    with pytest.raises(store.NotInstalledError, match=r"mine\.gguf, is gone"):
        store.resolve(None)
