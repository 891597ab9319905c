"""Talking to the model during its task, approving its commands, and keys that come early."""

import asyncio
import threading

import pytest
from textual import events
from textual._xterm_parser import XTermParser

from edgekit.ops import changes
from edgekit.tui.app import EdgekitApp
from edgekit.tui.dialogs import ApprovalScreen
from tests.agent.support import DONE, NOTE, calling
from tests.guided.support import RIGHT, UNITTEST, WRONG
from tests.tui.support import READY


@pytest.mark.parametrize(
    ("options", "first", "rest"),
    [
        ({}, NOTE, [DONE]),
        (
            {"tries": 2, "test": "test -f second"},
            NOTE,
            [DONE, DONE, DONE, calling("Bash", command="touch second"), DONE],
        ),
        ({"strategy": "guided", "test": UNITTEST}, WRONG, [RIGHT]),
    ],
    ids=["tools", "a later try", "guided"],
)
async def test_a_message_typed_during_a_task_reaches_the_model_at_its_next_step(scripted, options, first, rest):
    async with scripted(first, held := threading.Event(), *rest, **options) as user:
        await user.send("Fix the median.")
        await user.until(lambda: user.session.backend.requests)
        await user.enter("Keep it short.")
        await user.sees("Next: Keep it short.")
        held.set()
        await user.until(lambda: user.session.journal.ending() == "finished")
        prompts = [str(request.messages) for request in user.session.backend.requests]
        assert [prompt.count("Keep it short.") for prompt in prompts] == [0] + [1] * len(rest)
        assert user.session.history.tasks() == ["Fix the median.", "Keep it short."]
        assert (list(user.app.chat.waiting), user.app.chat.transcript.text.count("Keep it short.")) == ([], 1)


async def test_a_command_typed_during_a_task_waits_and_so_does_what_follows(scripted):
    async with scripted(NOTE, held := threading.Event(), DONE, DONE) as user:
        await user.send("First.")
        await user.until(lambda: user.session.backend.requests)
        await user.enter("/new")
        await user.enter("Second.")
        held.set()
        await user.rests()
        assert user.session.history.tasks() == ["Second."]


async def test_confirm_asks_before_each_of_the_models_commands(scripted):
    turns = [calling("Bash", command=f"touch {name}") for name in ("allowed", "refused", "unasked")]
    async with scripted(*turns[:2], DONE, turns[2], DONE, confirm=True) as user:
        await user.send("Do it.")
        for name, key in (("allowed", "ctrl+y"), ("refused", "escape")):
            await user.sees(ApprovalScreen, "run this in the sandbox", f"touch {name}")
            await user.press(key)
        await user.until(lambda: user.session.journal.ending())
        await user.sees("Review: 1 file changed")
        await user.press("escape")
        await user.send("/confirm off")
        await user.send("More.")
        await user.until(lambda: len(user.session.copy.patch.files) == 2)
        assert [change.path for change in user.session.copy.patch.files] == ["allowed", "unasked"]


async def test_keys_typed_before_the_first_frame_are_kept(scripted, monkeypatch):
    def type_early(app):
        for event in XTermParser().feed("Fix ix\x7ft é\n"):  # the terminal still turns Enter into a line feed
            app.post_message(event)

    monkeypatch.setattr(EdgekitApp, "on_load", type_early, raising=False)
    async with scripted(DONE) as user:
        await user.sees("Done.")
        assert user.session.history.tasks() == ["Fix it é"]


async def test_alt_enter_as_a_terminal_sends_it_is_a_new_line(scripted):
    async with scripted() as user:
        await user.sees(READY)
        for event in XTermParser().feed("a\x1b\rb"):
            assert isinstance(event, events.Key)
            user.app.post_message(event)
        await user.until(lambda: user.typed == "a\nb")


async def test_redo_and_include(scripted, repository):
    async with scripted() as user:
        await user.send(r"!printf '\177ELF' > app; echo 1 > main.c")
        for message, seen in {"/include app": "Now in the patch: app", "/undo": "/redo", "/redo": "is back"}.items():
            await user.send(message)
            await user.sees(seen)
        await user.send("/apply")
        await user.sees("Applied the changes to 2 files")


async def test_a_resumed_session_says_that_its_changes_are_applied(scripted, scripted_session):
    def stopped_and_applied():
        with scripted_session(max_steps=1) as session:
            assert session.do("Note it.", NOTE)[-1].reason == "max_steps"
            changes.apply(session)
        return session.name

    async with scripted(resume=await asyncio.to_thread(stopped_and_applied)) as user:
        await user.sees("Its changes are applied to your files")
        assert "unfinished" not in user.text
