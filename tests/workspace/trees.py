"""Folders as dictionaries, to write, to compare and to draw at random."""

import os
import shutil
import stat
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import strategies as st

from edgekit.session.store.folder import SessionFolder
from edgekit.session.working_copy import WorkingCopy
from edgekit.workspace import rollback
from edgekit.workspace.transaction import Transaction

NOT_UTF8 = os.fsdecode(b"caf\xe9")
ODD_NAMES = ("new\nline", NOT_UTF8, "-rf", ":(top)x", "é ü", 'q"\\t\t', "*", " edge ", "x b", "@@ -1 +1 @@")
BINARY = bytes(range(256))
LINES = b"".join(b"line %d\n" % number for number in range(40))


@dataclass(frozen=True)
class Link:
    target: str


@dataclass(frozen=True)
class Program:
    content: bytes


def write(root, tree):
    """None deletes. Whatever is in the way goes."""
    root.mkdir(parents=True, exist_ok=True)
    for name, value in tree.items():
        path = root / name
        for place in (root / above for above in Path(name).parents[-2::-1]):
            if place.is_symlink() or place.is_file():
                place.unlink()
            place.mkdir(exist_ok=True)
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        if isinstance(value, Link):
            path.symlink_to(value.target)
        elif isinstance(value, Program):
            path.write_bytes(value.content)
            path.chmod(0o755)
        elif value is not None:
            path.write_bytes(value)
    return root


def _paths(root):
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name != ".git"]
        yield from (Path(folder, name) for name in folders + files if name != ".git")


def read(root):
    tree = {}
    for path in _paths(root):
        name = str(path.relative_to(root))
        if path.is_symlink():
            tree[name] = Link(str(path.readlink()))
        elif path.is_file():
            tree[name] = Program(path.read_bytes()) if path.stat().st_mode & stat.S_IXUSR else path.read_bytes()
    return tree


def exactly(root):
    """With folders and every permission bit."""
    return read(root), {path: path.lstat().st_mode for path in _paths(root)}


def take_turn(copy, changes):
    copy.begin_turn()
    write(copy.root, changes)
    copy.save()
    return copy


def changed(project, changes, **options):
    """A new session whose first turn has made these changes."""
    return take_turn(WorkingCopy(project, SessionFolder.new(), **options), changes)


def folder_of(copy):
    return SessionFolder(copy.root.parent.parent)


class _Killed(BaseException):
    pass


@contextmanager
def cut_short():
    """An apply or an undo in here ends as if it were killed with every file changed, just before its commit."""

    def die(*_arguments):
        raise _Killed

    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(Transaction, "_late_conflicts", die)
        patched.setattr(rollback, "roll_back", die)
        with pytest.raises(_Killed):
            yield


@contextmanager
def scratch_project(tree):
    with tempfile.TemporaryDirectory() as folder:
        yield write(Path(folder).resolve() / "project", tree)


_names = st.lists(st.sampled_from(["a", "b"]) | st.sampled_from(ODD_NAMES), min_size=1, max_size=2).map("/".join)
_lines = st.sampled_from([b"x\n", b"y\r\n", b"\n", b"-- a/x\n", b"diff --git a/a b/a\n", b"@@ -1 +1 @@\n", b"\rz"])
_bytes = st.lists(_lines, max_size=6).map(b"".join) | st.sampled_from([LINES, LINES + b"more", BINARY, BINARY * 2])
_values = _bytes | _bytes.map(Program) | st.sampled_from(["a", "../b", "/nowhere", NOT_UTF8]).map(Link)


@st.composite
def projects_and_changes(draw):
    """Half the changes are aimed at a name in use, above one or below one, since chance would seldom hit those."""
    tree = draw(st.dictionaries(_names, _values, min_size=2, max_size=6))
    used = st.sampled_from(list(tree))
    near = used | used.map("{}/a".format) | used.map(lambda name: name.partition("/")[0])
    values = st.none() | _values | st.sampled_from(list(tree.values()))
    return tree, draw(st.dictionaries(near | _names, values, min_size=2, max_size=6))
