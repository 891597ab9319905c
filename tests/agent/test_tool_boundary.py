"""The file tools run on the host, so they keep to the sandbox's boundary by themselves."""

import os
import socket

import pytest

from edgekit.agent.tools.tree import FileTree
from tests.agent.support import file_toolbox, use

CALLS = {"Read": {}, "Write": {"content": "changed"}, "Edit": {"old_string": "fake", "new_string": "changed"}}
each_tool = pytest.mark.parametrize("tool", CALLS)


@pytest.fixture
def outside(tmp_path):
    (folder := tmp_path / "outside").mkdir()
    (folder / "key").write_text("fake swordfish")
    yield folder
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"key": "fake swordfish"}


@pytest.fixture
def tree(tmp_path):
    (tmp_path / "copy/src").mkdir(parents=True)
    (tmp_path / "copy/src/key").write_text("fake herring")
    return FileTree(tmp_path / "copy", tmp_path / "project")


@pytest.fixture
def call(tree):
    toolbox = file_toolbox(tree)
    return lambda name, **arguments: use(toolbox, name, **CALLS.get(name, {}), **arguments)


@each_tool
@pytest.mark.parametrize("name", ["../outside/key", "{0}/key", "{0}/../project/../outside/key", "folder/key", "file"])
def test_no_name_leads_out(call, tree, outside, tool, name):
    (tree.root / "folder").symlink_to(outside)
    (tree.root / "file").symlink_to("../outside/key")
    assert call(tool, file_path=name.format(outside)).startswith("PermissionError")


def test_glob_lists_nothing_outside(call, tree, outside):
    (tree.root / "folder").symlink_to(outside)
    assert call("Glob", pattern="**/key") == "src/key"
    assert {call("Glob", pattern=pattern) for pattern in ("../*/*", f"{outside}/*")} == {"No files matched."}
    assert call("Glob", pattern="*", path="folder").startswith("PermissionError")


@each_tool
@pytest.mark.parametrize("swapped", ["src", "src/key"])
@pytest.mark.parametrize("after_check", [1, 2, 3])
def test_a_link_swapped_in_after_a_check_is_not_followed(call, tree, outside, tool, swapped, after_check):
    call("Read", file_path="src/key")
    inside, checks = tree.inside, []

    def check_then_swap(given):
        checks.append(path := inside(given))
        if len(checks) == after_check:
            (tree.root / swapped).rename(tree.root / "moved")
            (tree.root / swapped).symlink_to(outside if swapped == "src" else outside / "key")
        return path

    tree.inside = check_then_swap
    assert "swordfish" not in call(tool, file_path="src/key")
    assert checks


@each_tool
@pytest.mark.parametrize("name", ["fifo", "socket", "device", "loop"])
def test_what_is_no_file_is_an_error_and_no_wait(call, tree, tool, name, monkeypatch):
    monkeypatch.chdir(tree.root)
    os.mkfifo("fifo")
    (tree.root / "device").symlink_to("/dev/zero")
    (tree.root / "loop").symlink_to("loop")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("socket")
        assert "Error" in call(tool, file_path=name).partition(":")[0]
