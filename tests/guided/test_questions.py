"""Questions, and files that are attached to a message."""

from dataclasses import replace

import pytest

from edgekit.agent import events
from edgekit.agent.attachments import attach
from edgekit.agent.questions import is_question
from edgekit.agent.tools.tree import FileTree
from edgekit.ops import questions
from tests.agent.support import of_kind
from tests.guided.support import RIGHT, UNITTEST, write
from tests.inprocess import call
from tests.standins.backend import ScriptedBackend, ScriptedLoader
from tests.standins.parrot import xml_call

QUESTION = "What is a Python generator?"


@pytest.fixture
def ask(header_only, repository, monkeypatch):
    def run(*arguments, turns=(), **kind):
        backend = ScriptedBackend(turns, **kind)
        monkeypatch.setattr(questions, "LocalLoader", lambda _mtp: ScriptedLoader(backend))
        return call("ask", *arguments, "--model", header_only, "--repo", repository), backend

    return run


@pytest.mark.parametrize(
    ("message", "asks"),
    [
        (QUESTION, True),
        ("can you explain how median works", True),
        ("Does mean handle an empty list?", True),
        ("How do I add an item to a set?", True),
        ("Why does the test fail? Fix it.", False),
        ("Can you fix the median?", False),
        ("When the list is empty, mean crashes.", False),
        ("Do the rename.", False),
    ],
)
def test_a_question_is_told_from_a_task(message, asks):
    assert is_question(message) == asks


@pytest.mark.parametrize("strategy", ["auto", "tools"])
def test_a_model_without_tools_may_simply_answer(scripted_session, strategy):
    with scripted_session(supports_tools=False, strategy=strategy, test=None) as session:
        *stream, changes, done = session.do(QUESTION, "It yields.")
        assert session.backend.requests[0].tool_choice == "auto"
    assert (of_kind(stream, events.TestRun), changes.files, done.reason) == ([], (), "finished")


def test_chat_can_read_but_not_write_and_remembers(scripted_session):
    with scripted_session(test=UNITTEST) as session:
        session.backend.turns = [xml_call("Bash", command="touch a"), xml_call("Grep", pattern="def med"), "In stats."]
        *stream, changes, done = session.ask("Where is it?", only_answer=True)
        assert [result.output for result in of_kind(stream, events.ToolResult)] == ["stats.py:8:def median(values):"]
        assert (changes.files, done.reason, of_kind(stream, events.TestRun)) == ((), "finished", [])
        session.configure(replace(session.options, test=""))
        session.do("Go on.", "Done.")
        assert "In stats." in session.backend.last_prompt


def test_ask_prints_only_the_answer_and_cannot_read_what_git_ignores(ask, repository, home):
    write(repository, {".gitignore": ".env", ".env": "SECRET"})
    turns = [xml_call("Read", path=".env"), "It \x1b[2Jyields."]
    done, backend = ask("What is in @.env?", "--temperature", "0", "--system", "Be terse.", turns=turns)
    assert (done.exit_code, "\x1b" in done.stdout, done.stdout[:3], done.stdout[-8:]) == (0, False, "It ", "yields.\n")
    assert ("SECRET" in backend.last_prompt, list(home.glob("sessions/*"))) == (False, [])
    request = backend.requests[0]
    assert (request.messages[0].content, request.settings.temperature) == ("Be terse.", 0)
    assert set(request.tools) == {"Read", "Glob", "Grep"}


@pytest.mark.parametrize(
    ("question", "shown"), [("Explain @stats.py.", 2), ("What does median() do?", 1), (QUESTION, 0)]
)
def test_a_model_without_tools_is_shown_the_code_that_the_question_names(ask, question, shown):
    _, backend = ask(question, turns=["So."], supports_tools=False)
    assert (backend.requests[0].tools, backend.last_prompt.count("(values):")) == ({}, shown)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([" "], "empty"),
        (["Hi", "--temperature", "nan"], "from 0 to 2"),
        (["Hi", "--system", " "], "empty"),
        (["What is @a.png?"], "text-only"),
        (["word " * 9000, "--ctx", "4096"], "4,096"),
    ],
)
def test_bad_input_is_refused(ask, arguments, message):
    done, _ = ask(*arguments)
    assert (done.exit_code, message in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("typed", "text", "paths"),
    [
        ("Fix @src/app.py", "Fix src/app.py", ["src/app.py"]),
        ("(@./src/app.py:12), then @src/app.py.", "(src/app.py:12), then src/app.py.", ["src/app.py"]),
        ('See @my\\ né.txt or @"my né.txt"?', "See my né.txt or my né.txt?", ["my né.txt"]),
        ("Use @property, @types/node, a@src/app.py and `@src/app.py`", None, []),
    ],
)
def test_what_is_attached(tmp_path, typed, text, paths):
    write(tmp_path, {"src/app.py": "", "my né.txt": ""})
    attached = attach(typed, FileTree(tmp_path, tmp_path))
    assert (attached.text, list(attached.paths), attached.warnings) == (text or typed, paths, ())


@pytest.mark.parametrize(
    ("name", "warning"), [("Stats.py", "Did you mean stats.py"), ("../a.py", "outside"), ("wide.txt", "UTF-16")]
)
def test_a_file_that_cannot_be_attached_is_reported(scripted_session, repository, name, warning):
    (repository / "wide.txt").write_text("a", "utf-16")
    with scripted_session() as session:
        assert warning in of_kind(session.do(f"Fix @{name}", "Done."), events.Notice)[0].text


def test_an_attached_file_counts_as_read(scripted_session):
    with scripted_session() as session:
        stream = session.do("Empty @stats.py", xml_call("Write", file_path="stats.py", content="x = 1"), "Done.")
        assert ("8. def median" in session.backend.last_prompt, "@" in session.backend.last_prompt) == (True, False)
    assert not of_kind(stream, events.ToolResult)[0].is_error


def test_guided_is_given_an_attached_log(scripted_session, repository):
    write(repository, {"crash.log": "\ufeffIt gave 3.\r\n"})
    with scripted_session(strategy="guided", test=UNITTEST) as session:
        session.do("Fix @stats.py; see @crash.log", RIGHT)
        assert "```\nIt gave 3.\n```" in session.backend.last_prompt
