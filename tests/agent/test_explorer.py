import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.agent import events
from edgekit.agent.explorer.citations import GRAMMAR, Citation, read_findings
from edgekit.agent.tools import grep
from edgekit.agent.tools.registry import search_tools
from edgekit.agent.tools.toolbox import Toolbox
from edgekit.agent.tools.tree import FileTree
from tests.agent.support import DONE, calling, count_tokens, of_kind, outputs, use
from tests.standins.parrot import xml_call

ANSWER = "In median.\n<final_answer>\n/repo/stats.py:1-999\n/repo/ghost.py:1-2\n</final_answer>"
ASK = calling("Explore", query="Where is the median?")


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    root = tmp_path_factory.mktemp("tree")
    files = {"src/a b.py": "one\r\nTwo\r\nthree\r\n", "src/c.toml": "two\n", "many.txt": "x\n" * 500, ".env": "two"}
    for name, text in (files | {"blob": "two\0"}).items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    (root / "link").symlink_to(".env")
    return FileTree(root, root, only=["src/a b.py", "src/c.toml", "many.txt", "blob", "link"])


@pytest.fixture
def call(tree):
    toolbox = Toolbox(search_tools(tree), 16_384, count_tokens)
    return lambda name, **arguments: use(toolbox, name, **arguments)


def test_the_tools_answer_as_fastcontext_expects(call, tree):
    assert call("Read", path=f"{tree.root}/src/a b.py", offset=2, limit=1) == "src/a b.py\n2|Two"
    assert call("Glob", pattern="*.py", directory="src") == "src/a b.py"
    assert call("Grep", pattern="two") == "src/c.toml:1:two"
    assert call("Grep", pattern="two", glob="*.py", **{"-i": True, "-B": 1}) == "src/a b.py-1-one\nsrc/a b.py:2:Two"
    assert call("Grep", pattern="wo", glob="*.{py,toml}", output_mode="files_with_matches") == "src/a b.py\nsrc/c.toml"
    assert call("Grep", pattern="x", path="many.txt", output_mode="count") == "many.txt:500"
    assert [len(call("Grep", pattern="x", head_limit=most).splitlines()) for most in (3, 900)] == [4, 101]
    assert call("Grep", pattern="(").startswith("ValueError: The pattern is not")


@pytest.mark.parametrize("path", [".env", "link", "/etc/passwd", "../x"])
def test_ignored_and_outside_files_do_not_exist_for_it(call, tree, path):
    assert all("Error: " in call(name, path=path, **more) for name, more in (("Read", {}), ("Grep", {"pattern": "."})))
    assert read_findings(f"<final_answer>\n{path}:1-1", tree).citations == ()


def test_a_pattern_that_would_take_for_ever_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(grep, "_TIMEOUT_SECONDS", 0.2)
    (tmp_path / "f").write_text("a" * 5000 + "!")
    toolbox = Toolbox(search_tools(FileTree(tmp_path, tmp_path)), 4096, count_tokens)
    assert use(toolbox, "Grep", pattern=r"(a|aa)+\1$").startswith("TimeoutError")


@pytest.mark.parametrize(
    ("line", "cited"),
    [
        ("{root}/src/a b.py:2-3", (2, 3)),
        ("- `src/a b.py:2` (the one)", (2, 2)),
        ("1. /invented/root/src/a b.py:L1-L90", (1, 3)),
        ("src/a b.py:4-5", None),
        ("src/a b.py:3-2", None),
        ("src/a b.py:0-2", None),
        ("src/other.py:1-2", None),
        ("src:1-2", None),
    ],
)
def test_citations_are_checked(tree, line, cited):
    findings = read_findings(f"Note.\n<final_answer>\n{line.format(root=tree.root)}\n</final_answer>", tree)
    assert findings.citations == ((Citation("src/a b.py", *cited),) if cited else ())
    assert (findings.note, len(findings.rejected)) == ("Note.", not cited)


@given(
    st.lists(
        st.sampled_from(["<final_answer>", "\n", "src/", "a b.py", "many.txt", ":", "-", "1", "99", "/", "\0", ".."])
    )
)
def test_whatever_is_cited_exists(tree, parts):
    for citation in read_findings("".join(parts), tree).citations:
        assert 1 <= citation.start <= citation.end <= len(tree.lines(citation.path))


def test_a_search_stays_out_of_the_main_context(scripted_session):
    with scripted_session(explore=True) as session:
        stream = session.do("Go.", ASK, xml_call("Grep", pattern="sorted"), ANSWER, DONE)
        lines = len((session.copy.root / "stats.py").read_text().splitlines())
        assert outputs(stream) == [f"In median.\nstats.py:1-{lines}"]
        assert "sorted" not in session.backend.last_prompt
    assert [call.name for call in of_kind(stream, events.ExplorerCall)] == ["Grep"]


def test_it_cannot_write_and_must_answer_by_its_sixth_turn(scripted_session):
    write = xml_call("Write", file_path="a", content="b")
    with scripted_session(explore=True) as session:
        stream = session.do("Go.", ASK, write, *(xml_call("Glob", pattern=f"*{n}") for n in range(4)), ANSWER, DONE)
        assert (session.copy.patch.files, "stats.py:1-" in outputs(stream)[0]) == ((), True)
        assert [request.grammar for request in session.backend.requests[1:-1]] == [None] * 5 + [GRAMMAR]


def test_invented_citations_are_questioned_once(scripted_session):
    invented = "<final_answer>\n/repo/ghost.py:1-2\n</final_answer>"
    with scripted_session(explore=True) as session:
        assert "found nothing" in outputs(session.do("Go.", ASK, invented, invented, DONE))[0]
