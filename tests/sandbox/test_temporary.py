"""The private folder for temporary files, as commands and the file tools share it."""

import uuid
from pathlib import Path
from threading import Event

import pytest

from edgekit.agent.tools.tree import FileTree
from edgekit.sandbox import choose
from edgekit.sandbox.lease import Lease
from edgekit.sandbox.policy import SandboxPolicy
from edgekit.sandbox.settings import Limits, SandboxSettings
from edgekit.sandbox.temporary import TMP
from edgekit.sandbox.unconfined import Unconfined
from edgekit.system.display import MIB
from tests.agent.support import file_toolbox, use
from tests.sandbox.support import every_kind, said

mounting = pytest.mark.parametrize(
    "kind", [pytest.param("bwrap", marks=pytest.mark.bubblewrap), "docker"], indirect=True
)


def tools_of(sandbox):
    toolbox = file_toolbox(FileTree(sandbox.workspace.copy, sandbox.root, temporary=sandbox.temporary))
    return lambda name, **arguments: use(toolbox, name, **arguments)


@every_kind
def test_commands_and_file_tools_share_it_and_it_stays_out_of_the_patch(kind, sandbox):
    call, folder, name = tools_of(sandbox), said(sandbox.sh('printf %s "${TMPDIR:-/tmp}"')), uuid.uuid4().hex
    assert (folder == "/tmp") == (kind in ("bwrap", "docker"))
    path = f"{folder}/{name}/try.txt"
    assert call("Write", file_path=path, content="one\n") == f"Wrote {path} (4 bytes)."
    sandbox.sh(f"echo two >> {path}")
    assert call("Edit", file_path=path, old_string="two", new_string="2") == f"Edited {path} (1 replacement)."
    assert said(sandbox.sh(f"cat {path}")) == "one\n2\n"
    assert call("Read", file_path=path) == f"{path}\n1. one\n2. 2"
    assert call("Glob", pattern=f"{folder}/*/try.*") == call("Glob", pattern="**/try.*", path=folder) == path
    assert call("Glob", pattern="**/try.*") == "No files matched."
    assert call("Read", file_path=f"{sandbox.root}/stats.py").startswith("stats.py\n1. ")
    assert sandbox.workspace.patch().files == ()
    assert not (TMP / name).exists()


@every_kind
def test_it_goes_with_its_lease_and_no_other_lease_sees_it(kind, repository, tmp_path, home):
    (copy := tmp_path / "copy").mkdir()
    for _ in range(2):
        with Lease.acquire() as lease:
            parts = copy, SandboxPolicy.for_repository(repository, SandboxSettings()), lease
            sandbox = Unconfined(*parts) if kind == "none" else choose.start(kind, *parts)
            assert sandbox.run('mkdir -m 0 "${TMPDIR:-/tmp}/locked"', 60, Event()).exit_code == 0
        assert not sandbox.temporary.folder.exists()
        assert list(home.glob("sandboxes/*")) == []


@every_kind
def test_it_counts_as_growth(open_sandbox):
    sandbox = open_sandbox(limits=Limits(growth=20 * MIB))
    assert sandbox.sh("head -c 12000000 /dev/zero > a").interruption is None
    assert sandbox.sh('head -c 12000000 /dev/zero > "${TMPDIR:-/tmp}/b"').interruption == "disk"


@every_kind
def test_no_name_or_link_leads_the_file_tools_out_of_it(sandbox, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "key").write_text("fake")
    call, folder = tools_of(sandbox), sandbox.temporary.visible
    assert sandbox.sh(f"cd {folder} && ln -s {outside} link && ln -s .. up").exit_code == 0
    for path in (f"{folder}/link/key", f"{folder}/up/key", f"{folder}/../key"):
        assert "is outside the repository" in call("Read", file_path=path)
        assert "is outside the repository" in call("Write", file_path=path, content="changed")
    assert call("Glob", pattern=f"{folder}/**/key") == "No files matched."
    assert (outside / "key").read_text() == "fake"


@mounting
def test_a_link_left_on_the_way_to_a_mount_is_not_followed(open_sandbox, tmp_path):
    if TMP not in tmp_path.parents:
        pytest.skip("needs pytest's folders to lie under /tmp")
    (outside := tmp_path / "outside").mkdir()
    (lent := tmp_path / "lent.txt").write_text("lent\n")
    sandbox, top = open_sandbox(read_only=(lent,)), Path(*tmp_path.parts[:3])
    swap = f"cd / && mv {top} /tmp/moved && ln -s {outside} {top}"
    assert sandbox.sh(f"{swap} && mv /tmp/home /tmp/old && ln -s {outside}/home /tmp/home").exit_code == 0
    assert said(sandbox.sh(f"ls stats.py; cat {lent}; touch ~/a")) == "stats.py\nlent\n"
    assert list(outside.iterdir()) == []
    assert "is outside the repository" in tools_of(sandbox)("Write", file_path=str(lent), content="x")


@pytest.mark.parametrize("kind", ["none"], indirect=True)
def test_where_it_is_not_at_tmp_the_file_tools_say_where_it_is(sandbox):
    path = TMP / uuid.uuid4().hex
    assert f"go in {sandbox.temporary.visible}." in tools_of(sandbox)("Write", file_path=str(path), content="x")
    assert not path.exists()
