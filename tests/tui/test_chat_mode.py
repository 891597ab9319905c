from threading import Event

import pytest

from edgekit.engine.crash import EngineError
from edgekit.tui.dialogs import ChoiceScreen
from edgekit.tui.review import ReviewScreen
from tests.agent.support import DONE
from tests.tui.support import WRITING

ANSWERING = "Chat: the model answers, and changes no file."


async def test_in_chat_mode_a_message_is_a_question_until_the_mode_is_off(scripted):
    async with scripted("I can only read.", *WRITING) as user:
        await user.send("/chat")
        await user.sees("Chat mode: read-only", "Ask a question", "/chat goes back to tasks")
        await user.send("Rewrite @stats.py")
        await user.sees(ANSWERING, "I can only read.")
        await user.rests()
        backend = user.session.backend
        assert "def median" in backend.last_prompt
        assert not {"Write", "Edit", "Bash"} & set(backend.requests[-1].tools)
        assert ("chat" in user.status, "ctx 0/" in user.status) == (True, False)
        await user.send("/chat")
        await user.sees("Describe a task")
        assert ("tools" in user.status, "Chat mode:" in user.screen) == (True, False)
        await user.send("Write.")
        await user.sees(ReviewScreen)


@pytest.mark.parametrize("message", ["/chat What is a median?", "What is a median?"])
async def test_one_question_brings_up_no_changes_and_leaves_the_mode_alone(scripted, message):
    async with scripted("The middle value.", seen := Event(), supports_tools=False) as user:
        await user.send("!echo new > new.txt")
        await user.sees("1 file changed")
        await user.send(message)
        await user.sees(f"┃ What is a median? {ANSWERING} The middle value.", "Answering…")
        assert "chat" in user.status
        seen.set()
        await user.rests()
        await user.sees("1 step", "Describe a task")
        assert user.app.chat.transcript.text.count("1 file changed") == 1
        assert "guided" in user.status


async def test_the_mode_changes_in_the_order_that_was_typed_ahead(scripted):
    async with scripted(DONE, typed := Event(), "An answer.", "Not an answer.") as user:
        for message in ("One.", "/chat", "Two.", "/chat", "Three."):
            await user.enter(message)
        typed.set()
        await user.sees("Not an answer.")
        assert ["Write" in request.tools for request in user.session.backend.requests] == [True, False, True]


async def test_a_refused_question_comes_back_as_a_question(scripted):
    async with scripted() as user:
        await user.send(message := "/chat " + "7" * 9000)
        await user.sees("context holds 8,192")
        assert user.typed == message


async def test_after_a_crash_a_question_is_still_only_answered(scripted):
    async with scripted(EngineError("The engine was killed."), "Recovered.") as user:
        await user.send("/chat Rewrite the median.")
        await user.sees(ChoiceScreen, "The engine was killed.")
        await user.press("enter")
        await user.sees("Recovered.")
        backend = user.session.backend
        assert ("Rewrite the median." in backend.last_prompt, "Write" in backend.requests[-1].tools) == (True, False)
