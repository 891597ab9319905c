"""Damage is found wherever it lies, and a bundle that was made to do harm writes nothing."""

import hashlib
import json
import subprocess
import sys
import tarfile

import pytest

from edgekit.bundle import archive, manifest
from edgekit.bundle.manifest import INSTRUCTIONS, Contents
from edgekit.system.errors import RefusedError
from edgekit.system.progress import unreported
from tests.inprocess import call
from tests.support import PNG


def forge(path, files, model="model/m.gguf", extras=()):
    """With right checksums and a right seal, which anyone can compute."""
    with archive.writing(path, 0, unreported) as writer:
        for name, content in ((INSTRUCTIONS, b""), *files):
            writer.add(name, content)
        writer.finish(Contents("0", model, "m", "F16", "MIT", None, list(extras), None), {"__main__.py": b""})
    return path


def is_whole(path):
    try:
        with archive.reading(path) as bundle:
            bundle.check(bundle.manifest.members, unreported)
    except RefusedError:
        return False
    return True


def test_a_change_to_any_one_byte_is_found(tmp_path):
    path = forge(tmp_path / "b", [("model/m.gguf", b"GGUF" * 50)])
    assert is_whole(path)
    with path.open("r+b", buffering=0) as file:
        for place, byte in enumerate(path.read_bytes()):
            for value in (byte ^ 1 << place % 8, byte):
                file.seek(place)
                file.write(bytes([value]))
                assert value == byte or not is_whole(path), place
    assert is_whole(path)


@pytest.mark.parametrize("command", ["verify", "install"])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda whole: b"", "it is empty"),
        (lambda whole: whole[:10], "cut short"),
        (lambda whole: whole[: len(whole) // 2], "cut short"),
        (lambda whole: whole[:-1], "cut short"),
        (lambda whole: whole + b"\n", "its end has changed"),
        (lambda whole: whole.replace(b"\n", b"\r\n"), "is damaged"),
        (lambda whole: whole.replace(b"general.architecture", b"general.architecturE"), "wrong for model/parrot"),
        (lambda whole: whole[whole.index(b"GGUF") :][:-100], "is a model, not a bundle"),
        (lambda whole: PNG, "is not a bundle"),
    ],
)
def test_a_bad_copy_is_named_and_installs_nothing(bundle_of, home, command, spoil, message):
    path = bundle_of()
    path.write_bytes(spoil(path.read_bytes()))
    done = call("bundle", command, path)
    assert (done.exit_code, [file for file in home.rglob("*") if file.is_file()]) == (2, [])
    assert message in done.stderr


@pytest.mark.parametrize("command", ["verify", "install"])
def test_a_folder_or_nothing_is_no_bundle(tmp_path, command):
    assert "is not a file" in call("bundle", command, tmp_path).stderr
    assert "does not exist" in call("bundle", command, tmp_path / "absent").stderr


@pytest.mark.parametrize(
    "name",
    [
        "../escaped",
        "model/../../../escaped",
        "model/..",
        "model/sub/escaped",
        "model/..\\escaped",
        "model/Manifest.json",
        "model/M.gguf",
        "model/a\x1b[2J",
        "wheels/../escaped.whl",
        "{folder}/escaped",
    ],
)
def test_no_path_in_the_archive_is_trusted(tmp_path, fixing_parrot, home, name):
    files = [("model/m.gguf", fixing_parrot), (name.format(folder=tmp_path), b"harm")]
    done = call("bundle", "install", forge(tmp_path / "b", files))
    assert (done.exit_code, "Do not use it" in done.stderr, "\x1b" in done.stderr) == (2, True, False)
    assert [path.name for path in (*home.iterdir(), *tmp_path.iterdir())] == ["b"]


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE, tarfile.DIRTYPE])
def test_only_plain_files_are_taken(tmp_path, fixing_parrot, monkeypatch, kind):
    def entry(name, size, plain=archive._entry):
        made = plain(name, size)
        made.type, made.linkname = (kind, "..") if name == "model/LICENSE" else (made.type, "")
        return made

    monkeypatch.setattr(archive, "_entry", entry)
    path = forge(tmp_path / "b", [("model/m.gguf", fixing_parrot), ("model/LICENSE", b"")])
    assert "'model/LICENSE' is not a plain file" in call("bundle", "install", path).stderr


@pytest.mark.parametrize(
    ("described", "message"),
    [
        ({"model": "../../m.gguf"}, "lacks a file that it describes"),
        ({"model": 5}, "mistyped value"),
        ({"extras": ["a] --index-url=x"]}, "impossible name"),
        ({}, "cannot be used: m.gguf is an HTML page"),
    ],
)
def test_what_the_manifest_says_is_checked(tmp_path, home, described, message):
    done = call("bundle", "install", forge(tmp_path / "b", [("model/m.gguf", b"<html>")], **described))
    assert (done.exit_code, list(home.glob("*/*"))) == (2, [])
    assert message in done.stderr


def test_a_newer_format_asks_for_a_newer_edgekit(bundle_of, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(manifest, "FORMAT_VERSION", 2)
        path = bundle_of()
    assert "is of version 2; this edgekit reads 1" in call("bundle", "verify", path).stderr


def test_tar_alone_opens_it(bundle_of, fixing_parrot):
    path = bundle_of()

    def member(name):
        return subprocess.run(["tar", "xOf", path, name], capture_output=True, check=True).stdout

    sums = dict(line.split("  ")[::-1] for line in member("SHA256SUMS").decode().splitlines())
    assert sums == {name: hashlib.sha256(member(name)).hexdigest() for name in sums}
    assert member(json.loads(member("manifest.json"))["contents"]["model"]) == fixing_parrot.read_bytes()


def test_the_installer_needs_only_python_even_at_the_end_of_a_huge_file(bundle_of, tmp_path):
    def bare_python(*arguments):
        return subprocess.run([sys.executable, "-I", "-S", *arguments], capture_output=True, text=True)

    path = bundle_of()
    assert bare_python(path, "--verify").stdout == f"{path} is whole.\n"
    assert "holds a model but not edgekit" in bare_python(path).stderr
    with (tmp_path / "huge").open("wb") as huge:
        huge.seek(5 * 2**30)  # sparse, and past what a zip's own offsets can say
        huge.write(path.read_bytes()[-(2**16) :])
    assert "--prefix" in bare_python(tmp_path / "huge", "--help").stdout
