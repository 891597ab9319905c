"""The other files that a release stored or accepted are read whole."""

import importlib.metadata
import json
import tarfile
import tomllib
from types import SimpleNamespace

import gguf

from edgekit.tui import theme
from tests.golden.scenarios.models import METHOD
from tests.golden.shapes import cut_to
from tests.golden.support import printed, printed_json
from tests.inprocess import call


def single_values(config):
    tables = {f"{name}.{key}": value for name in ("agent", "engine", "sandbox") for key, value in config[name].items()}
    single = {key: value for key, value in tables.items() if not isinstance(value, list | dict)}
    return single | {"model": config["model"]}


def test_a_config_file_with_every_key(restore):
    (path,) = restore("config.toml")
    settings = printed_json("config")["settings"]
    assert {key: one["value"] for key, one in settings.items()} == single_values(tomllib.loads(path.read_text()))


def test_each_setting_has_its_variable(release, monkeypatch):
    values = single_values(tomllib.loads((release / "state/config.toml").read_text()))
    names = {key: f"EDGEKIT_{key.replace('.', '_').upper()}" for key in values}
    for key, value in values.items():
        monkeypatch.setenv(names[key], str(value))
    assert {key: one["source"] for key, one in printed_json("config")["settings"].items()} == names


def test_the_default_model(restore, model):
    restore("default-model.json")
    assert printed_json("models", "default")["default"] == str(model)


def test_the_theme(restore, monkeypatch):
    monkeypatch.delenv("COLORFGBG", raising=False)
    assert theme.chosen_theme().dark
    restore("theme.json")
    assert not theme.chosen_theme().dark


def test_profiles(restore):
    stored = {path.stem: tomllib.loads(path.read_text()) for path in restore("profiles/*.toml")}
    read = {name: tomllib.loads(printed("profiles", name)) for name in ("card", "laptop")}
    assert cut_to(stored, read) == stored


def test_measurements(release, home):
    printed("bench", "--import", path := release / "state/measurements.json")
    stored = json.loads(path.read_bytes())
    assert cut_to(stored, json.loads((home / "measurements.json").read_bytes())) == stored


def test_a_bundle_is_verified_and_installed(release, home, model):
    with tarfile.open(path := release / "tiny.bundle") as bundle:
        manifest = json.load(bundle.extractfile("manifest.json"))
    stored = manifest["contents"] | {"files": manifest["members"]}
    assert cut_to(stored, printed_json("bundle", "verify", path)) == stored

    printed("bundle", "install", path)
    (installed,) = home.glob("models/*/tiny.gguf")
    (report,) = release.glob("state/quality/*.json")
    assert (printed_json("models", "default")["default"], installed.read_bytes()) == (
        str(installed),
        model.read_bytes(),
    )
    assert (home / "quality" / report.name).read_bytes() == report.read_bytes()


def test_a_new_bundle_has_the_same_layout_and_finds_the_quality_report(release, restore, model, tmp_path):
    (report,) = restore("quality/*.json")
    printed("bundle", "create", model, "-o", tmp_path / "new.bundle")
    with tarfile.open(release / "tiny.bundle") as released, tarfile.open(tmp_path / "new.bundle") as new:
        assert [name for name in new.getnames() if name in released.getnames()] == released.getnames()
        assert new.extractfile("model/quality.json").read() == report.read_bytes()


def test_the_recipe(release, model):
    recipe = gguf.GGUFReader(model).fields["edgekit.recipe"].contents()
    assert printed_json("inspect", model)["recipe"] == recipe
    assert "would flatter it" in call("quality", model, "--base", model, "--text", release / "calibration.txt").stderr


def test_an_evaluation_is_found_by_its_name_and_not_made_again(release, restore, model, monkeypatch):
    (path,) = restore("evaluations/*.json")
    stored = list(json.loads(path.read_bytes())["attempts"].values())
    # The version is in the hash on purpose, so today's code has to claim the release's.
    installed, claimed = importlib.metadata.distribution, SimpleNamespace(version=release.name)
    monkeypatch.setattr("importlib.metadata.distribution", lambda n: claimed if n == "edgekit" else installed(n))

    done = call("eval", model, "--tasks", release / "task", *METHOD, "--json")
    assert "Using 1 of 1 attempt from earlier runs" in done.stderr
    assert cut_to(stored, json.loads(done.stdout)["models"][0]["results"]) == stored
