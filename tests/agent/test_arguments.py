"""Arguments that the models' own harnesses accept."""

import json

import pytest

from edgekit.agent.mcp.schemas import served
from edgekit.agent.tools.registry import search_tools
from edgekit.agent.tools.toolbox import Toolbox
from edgekit.agent.tools.tree import FileTree
from edgekit.chat.tools import CallError, validate_call
from tests.agent.support import SEARCH_TOOLS, TOOLS, count_tokens, use


def test_an_unknown_argument_is_ignored():
    assert validate_call(TOOLS, "Read", {"file_path": "a", "reason": "to see"}).arguments == {"file_path": "a"}


def test_a_misspelt_required_argument_is_named_beside_the_right_one():
    with pytest.raises(CallError, match=r"no parameter patern\..*It needs pattern\."):
        validate_call(TOOLS, "Glob", {"patern": "*"})


def test_a_servers_tool_refuses_an_unknown_argument():
    schema = {"properties": {"dry_run": {"type": "boolean"}}}
    tool = served("db", {"name": "drop", "description": "", "inputSchema": schema}).tool
    with pytest.raises(CallError, match="no parameter dryrun"):
        validate_call({tool.name: tool}, tool.name, {"dryrun": True})


@pytest.mark.parametrize("as_tool", [False, True])
def test_a_name_in_an_error_is_escaped_and_bounded(as_tool):
    name = "a\n\x1b[2J\ud800" + "x" * 5000
    with pytest.raises(CallError) as caught:
        validate_call(TOOLS, name if as_tool else "Glob", {name: "*"})
    assert r"a\n\x1b[2J\ud800" in str(caught.value)
    assert len(str(caught.value)) < 200


def test_what_is_also_accepted_stays_out_of_the_prompt():
    bash, grep = (tool.as_schema()["function"]["parameters"] for tool in (TOOLS["Bash"], SEARCH_TOOLS["Grep"]))
    assert (
        json.dumps(bash["properties"]["timeout"]) == '{"type": "integer", "description": "Seconds; 120 unless given."}'
    )
    assert list(bash["properties"]) == ["command", "description", "timeout"]
    assert grep["properties"].keys().isdisjoint({"-n", "type", "multiline"})


@pytest.mark.parametrize(
    ("given", "found"),
    [
        ({"pattern": "one", "-n": "true", "type": "py"}, "a.py:1:one\nb.pyi:1:one"),
        ({"pattern": "one", "type": "rust"}, "c.rs:1:one"),
        ({"pattern": "one", "type": "go"}, "src/d.go:1:one"),
        ({"pattern": "one", "type": "python", "glob": "b*"}, "b.pyi:1:one"),
        ({"pattern": "two.*four", "multiline": "true"}, "a.py:2:two\na.py:3:three\na.py:4:four"),
        ({"pattern": r"^two\n", "multiline": "true"}, "a.py:2:two"),
        ({"pattern": "two.*four"}, "No matches."),
    ],
)
def test_grep_takes_all_of_fastcontexts_arguments(tmp_path, given, found):
    (tmp_path / "src").mkdir()
    (tmp_path / "a.py").write_bytes(b"one\r\ntwo\r\nthree\r\nfour\r\n")
    for name in ("b.pyi", "c.rs", "src/d.go"):
        (tmp_path / name).write_text("one\n")
    toolbox = Toolbox(search_tools(FileTree(tmp_path, tmp_path)), 4096, count_tokens)
    assert use(toolbox, "Grep", **validate_call(SEARCH_TOOLS, "Grep", given, unquoted=True).arguments) == found
