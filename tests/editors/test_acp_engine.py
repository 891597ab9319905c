import asyncio

import acp
import pytest
from acp import schema

from edgekit.acp.prompts import read_prompt
from edgekit.ops import sessions
from tests.editors.support import editor_with
from tests.standins.parrot import turn, xml_call
from tests.support import FIXED_LINE, edgekit, sample_passes


async def test_a_patch_is_shown_kept_resumed_and_applied_only_when_allowed(fixing_parrot, repository):
    async with editor_with(fixing_parrot, repository) as editor:
        assert await editor.ask("Fix it.", "keep") == "end_turn"
    calls = editor.of(schema.ToolCallStart)
    assert [call.kind for call in calls[:4]] == ["execute", "read", "edit", "execute"]
    assert [end.tool_call_id for end in editor.of(schema.ToolCallProgress)] == [call.tool_call_id for call in calls]
    assert (calls[2].content[0].path, calls[2].content[0].new_text) == (str(repository / "stats.py"), FIXED_LINE)
    assert "two middles" in editor.text(schema.AgentThoughtChunk)
    assert "now averages" in editor.text()
    ((offer, options),) = editor.questions
    summary, diff = offer.content
    assert "stats.py  +1 -1" in summary.content.text
    assert (FIXED_LINE in diff.old_text, FIXED_LINE in diff.new_text) == (False, True)
    assert diff.old_text in (repository / "stats.py").read_text()
    assert [option.kind for option in options] == ["allow_once", "reject_once", "reject_once"]
    assert not sample_passes(repository)

    async with editor_with(fixing_parrot, repository, resume=editor.session) as again:
        assert (again.text(schema.UserMessageChunk), "Send /apply" in again.text()) == ("Fix it.", True)
        assert [one.title for one in (await again.agent.list_sessions(cwd=str(repository))).sessions] == ["Fix it."]
        assert await again.ask("/apply", None) == "cancelled"
        assert not sample_passes(repository)
        assert await again.ask("/apply", "allow") == "end_turn"
    assert sample_passes(repository)


async def test_a_command_is_asked_for_and_a_conflict_or_a_discard_changes_nothing(parrot, repository):
    model = parrot(
        [
            turn("One.", xml_call("Bash", command="touch refused")),
            turn("Two.", xml_call("Bash", command="echo '```' | tee new.txt")),
            turn("Good.", "Done."),
        ]
    )
    async with editor_with(model, repository, "--confirm", "--no-test") as editor:
        await editor.ask("Go.", "reject", "allow", "keep")
        refused, allowed, _ = editor.of(schema.ToolCallProgress)
        assert (refused.status, allowed.content[0].content.text[:5]) == ("failed", "````\n")
        assert [(diff.old_text, diff.new_text) for diff in editor.questions[-1][0].content[1:]] == [(None, "```\n")]
        (repository / "new.txt").write_text("Mine.")
        await editor.ask("/apply", "allow")
        assert editor.of(schema.ToolCallProgress)[-1].status == "failed"
        await editor.ask("/apply", "discard")
        await editor.ask("/apply")
        assert "No changes are waiting" in editor.text()
    assert (repository / "new.txt").read_text() == "Mine."


async def test_a_cancel_stops_a_command_and_sessions_take_turns(parrot, repository):
    model = parrot([turn("Wait.", xml_call("Bash", command="sleep 600")), turn("Well.", "Stopped, then.")])
    async with editor_with(model, repository, "--no-test") as editor:
        await editor.agent.new_session(cwd=str(repository), mcp_servers=[])  # before the first has anything to save
        asking = asyncio.create_task(editor.ask("Go."))
        await editor.until(lambda: editor.of(schema.ToolCallStart))
        await editor.agent.cancel(session_id=editor.session)
        assert await asking == "cancelled"

        assert (await editor.agent.new_session(cwd=str(repository), mcp_servers=[])).session_id != editor.session
        assert await editor.ask("And now?") == "end_turn"
        assert "Stopped, then." in editor.text()
        assert [one["id"] for one in sessions.list_all().sessions] == [editor.session]

        with pytest.raises(acp.RequestError, match="text-only"):
            await editor.ask([schema.ImageContentBlock(data="AAAA", mime_type="image/png")])
        with pytest.raises(acp.RequestError, match="no session"):
            await editor.agent.load_session(cwd=str(repository), session_id="../lost", mcp_servers=[])


async def test_an_editor_that_quits_amid_a_task_loses_nothing(parrot, repository):
    model = parrot(
        [
            turn("Write.", xml_call("Write", file_path="a", content="b")),
            turn("So.", xml_call("Bash", command="sleep 600")),
        ]
    )
    async with editor_with(model, repository, "--no-test") as editor:
        asking = asyncio.create_task(editor.ask("Go."))
        await editor.until(lambda: len(editor.of(schema.ToolCallStart)) == 2)
    await asyncio.gather(asking, return_exceptions=True)
    (saved,) = sessions.list_all().sessions
    assert (saved["status"], bool(saved["patch"])) == ("cancelled", True)


def test_mentions_become_attachments(repository):
    blocks = [
        schema.TextContentBlock(text="Compare"),
        schema.ResourceContentBlock(name="a", uri=(repository / "a b é.py").as_uri()),
        schema.ResourceContentBlock(name="b", uri="file:///etc/hosts"),
        schema.EmbeddedResourceContentBlock(
            resource=schema.TextResourceContents(uri=f"{(repository / 'c.py').as_uri()}#L1:2", text="x = 1")
        ),
    ]
    message, texts = read_prompt(blocks, repository)
    assert (message.split("  "), texts) == (['Compare @"a b é.py"', "file:///etc/hosts", "c.py"], {"c.py": "x = 1"})


def test_a_user_who_runs_it_is_told_what_it_is_for(tmp_path):
    with (tmp_path / "input").open("w+") as file:
        assert "for an editor" in edgekit("acp", stdin=file).stderr
