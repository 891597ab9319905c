import shutil
import socket
import sys
import threading
import uuid
from pathlib import Path

import pytest

from edgekit.sandbox import choose
from edgekit.sandbox.settings import Limits, SandboxSettings
from edgekit.system.config import ServerTable
from edgekit.system.errors import RefusedError
from tests.mcp_servers.support import ROGUE, ZOO, table, wait_until
from tests.sandbox.support import confined, processes_with


@confined
def test_a_server_has_the_copy_and_what_it_is_lent_and_no_more(kind, open_servers, repository, tmp_path, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "secret")
    for name in ("lent", "private"):
        (tmp_path / name).write_text(name)
    lent, variables = [str(tmp_path / "lent")], {"GIVEN": "yes"}
    if kind == "docker":  # unlike a real image, the stand-in lacks what compiled wheels expect
        (libraries := tmp_path / "libraries").mkdir()
        for name in ("gcc_s.so.1", "rt.so.1", "pthread.so.0", "dl.so.2"):
            shutil.copy(next(Path("/usr/lib").glob(f"*-linux-gnu/lib{name}")), libraries)
        lent, variables = [*lent, str(libraries)], variables | {"LD_LIBRARY_PATH": str(libraries)}
    servers = open_servers(kind, zoo=table(ZOO, read_only=lent, variables=variables))
    use = servers.use

    assert use("zoo_look", path=str(tmp_path / "lent")).output == "lent"
    assert use("zoo_touch", path=str(tmp_path / "lent")).is_error
    assert use("zoo_look", path=str(tmp_path / "private")).is_error
    assert [use("zoo_variable", name=name).output for name in ("API_TOKEN", "GIVEN")] == ["unset", "yes"]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert use("zoo_reach", port=listener.getsockname()[1]).output == "false"
    assert not use("zoo_touch", path="made").is_error
    assert ((servers.copy / "made").exists(), (repository / "made").exists()) == (True, False)

    tag, stop = uuid.uuid4().hex, threading.Event()
    threading.Thread(target=lambda: (wait_until((servers.copy / "hanging").exists), stop.set())).start()
    assert use("zoo_hang", stop, tag=tag).output == "InterruptedError: The user stopped the call."
    assert processes_with(tag) == []


def test_an_unconfined_server_is_announced_and_still_works_on_the_copy(open_servers, repository):
    servers = open_servers(zoo=table(ZOO, confined=False))
    assert "zoo is not confined" in servers.warnings[0]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert servers.use("zoo_reach", port=listener.getsockname()[1]).output == "true"
    servers.use("zoo_touch", path=str(repository / "made"))
    assert ((servers.copy / "made").exists(), (repository / "made").exists()) == (True, False)

    sentence = "The tool returned an image and audio, which was refused: edgekit is text only."
    results = servers.use("zoo_media"), servers.use("zoo_media", caption="A chart.")
    assert [(one.output, one.is_error) for one in results] == [(sentence, True), (f"A chart.\n{sentence}", False)]
    long = servers.use("zoo_repeat", text="word ", times=200_000).output
    assert (len(long) < 5000, "characters omitted" in long) == (True, True)


@pytest.mark.parametrize("sandbox", ["auto", "none", "docker"])
def test_with_no_sandbox_a_server_is_refused_and_never_run(open_servers, monkeypatch, tmp_path, sandbox):
    monkeypatch.setattr(choose, "candidates", lambda: ["docker"])  # which has no engine here
    with pytest.raises(RefusedError, match=r"No sandbox can confine it.*confined = false"):
        open_servers(sandbox, one=ServerTable(["touch", str(tmp_path / "ran")]))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("what", "told"),
    [
        ("die", "ended with exit status 1"),
        ("hang", "did not answer within its timeout of 1 s"),
        ("babble", "kept printing what is not MCP"),
        ("endless", "sent a message of over 16.0 MB"),
        ("hog", "took more memory than the sandbox allows"),
    ],
)
def test_a_lost_server_is_a_failed_call_and_the_next_starts_it_again(open_servers, what, told):
    tag, limits = uuid.uuid4().hex, Limits(memory=100_000_000)
    rogue = table(ROGUE, "do", tag, timeout=1 if what == "hang" else 60)
    servers = open_servers(settings=SandboxSettings(limits=limits), rogue=rogue)
    lost = servers.use("rogue_do", what=what)
    assert (lost.is_error, processes_with(tag)) == (True, [])
    assert lost.output.startswith(f"ConnectionError: The server rogue {told}")
    assert ("out of luck" in lost.output) == (what == "die")
    assert servers.use("rogue_do").output.endswith("started again without what it held in memory.)\nfine")


def test_an_older_server_that_prints_junk_gives_each_kind_of_result(open_servers, capfd):
    servers = open_servers(rogue=table(ROGUE, "do", "second.page"))
    assert [tool.schema.name for tool in servers.tools()] == ["rogue_do", "rogue_second_page"]
    assert servers.use("rogue_do", what="misshapen").is_error
    assert servers.use("rogue_do", what="\ud800").is_error
    assert [servers.use("rogue_second_page", what=what).output for what in ("resource", "structured", "blob")] == [
        "inside",
        '{"sum": 3}',
        "The tool returned binary data, which was refused: edgekit is text only.",
    ]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("tables", "told"),
    [
        ({"a": ServerTable([])}, "command is empty"),
        ({"a": ServerTable("python 'x")}, "cannot be split"),
        ({"a": ServerTable("no-such-program")}, "There is no program no-such-program"),
        ({"a": ServerTable("python stats.py")}, "There is no file .*stats.py"),  # though the project has one
        ({"a": ServerTable("python -m stats")}, "No module named stats"),
        ({"a": ServerTable("python", ["-c", "import left_pad"])}, r"(?s)exit status 1.*left_pad.*read_only"),
        ({"a": ServerTable("sleep 600", start_timeout=0.2)}, "start_timeout of 0.2 s"),
        ({"a": table(ROGUE, read_only=["~"])}, "holds your home folder"),
        ({"a": table(ROGUE, tools=["undo"])}, "no tool undo. Choose from: do"),
        ({"a b": table(ROGUE)}, "letters, digits"),
        ({"a": table(ROGUE, "b_c"), "a_b": table(ROGUE, "c")}, "would both be called a_b_c"),
    ],
)
def test_a_server_that_cannot_be_used_is_refused_with_the_reason(open_servers, tables, told):
    with pytest.raises(RefusedError, match=told) as refusal:
        open_servers(**tables)
    assert "--no-mcp" in str(refusal.value)


def test_a_project_supplies_no_code_even_to_an_unconfined_server(open_servers, repository):
    with pytest.raises(RefusedError, match="lies in the project"):
        open_servers(a=table(str(repository / "stats.py"), confined=False))
    with pytest.raises(RefusedError, match="No module named stats"):
        open_servers(a=ServerTable("python -m stats", confined=False))


def test_neither_the_projects_variables_nor_a_relative_name_lead_to_its_code(open_servers, home, tmp_path):
    trap, copy = tmp_path / "ran", open_servers().copy
    (copy / "sitecustomize.py").write_text(f"open({str(trap)!r}, 'w')")
    (copy / "serve").write_text(f"touch {trap}")
    (home / "serve").write_text(f"exec python {ROGUE} do")
    tables = {
        name: ServerTable(["bash", word], confined=False) for name, word in {"a": "./serve", "b": "serve"}.items()
    }
    servers = open_servers(settings=SandboxSettings(variables={"PYTHONPATH": "."}), **tables)
    names = {tool.schema.name for tool in servers.tools()}
    assert (names, servers.are_confined, trap.exists()) == ({"a_do", "b_do"}, False, False)


def test_without_the_sdk_the_extra_is_named(open_servers, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(RefusedError, match=r"pip install 'edgekit\[mcp\]'"):
        open_servers(a=table(ROGUE))
