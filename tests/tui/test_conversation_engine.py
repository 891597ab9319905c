from edgekit.tui.review import ReviewScreen
from tests.agent.support import DONE, calling, context_text
from tests.standins.parrot import turn
from tests.support import FIXED_LINE, git, sample_passes


async def test_a_parrot_fixes_the_failing_test(start, fixing_parrot, repository):
    async with start(fixing_parrot, test=None) as user:
        await user.enter("Fix it")  # while the model is still loading
        assert user.session is None
        await user.sees(ReviewScreen, f"+ {FIXED_LINE.strip()}", "Tests passed: python -m pytest -q")
        assert git(repository, "status", "--porcelain") == b""
        await user.press("ctrl+y")
        await user.sees("Applied the changes to 1 file", "✗ Bash python -m unittest", "FAILED", "now averages")
        await user.sees("✓ Tests python -m pytest -q", "passed in")
        status = user.screen.splitlines()[-1]
        assert all(
            part in status
            for part in ("F32", "CPU", "GiB", "/8K", "tok/s", user.session.environment.sandbox.name, "offline")
        )
        assert "<tool_call>" not in user.text
        assert "def median" not in user.text
        await user.press("ctrl+o")
        await user.sees("def median", "▾ Reasoning")
    assert sample_passes(repository)


async def test_escape_stops_reading_and_writing_and_the_conversation_goes_on(start, speaker, script):
    async with start(speaker, context=131_072, speculate=False) as user:
        script.set([turn("Hm.", "again and " * 3000)] * 2)
        await user.send("7" * 12_000)
        await user.sees("Reading…", " left")
        await user.press("escape")
        await user.sees("Stopped.")
        await user.send("/new")
        await user.send("Talk.")
        await user.sees("again and again")
        await user.press("escape")
        await user.sees("Stopped.")
        assert user.session.history.context_tokens < 6000
        script.set([DONE])
        await user.send("Enough.")
        await user.sees("Done.")


async def test_think_and_compact_change_the_next_prompt(start, speaker, script):
    async with start(speaker) as user:
        script.set([calling("Bash", command="seq 300"), DONE, "At once."])
        await user.send("Count.")
        await user.send("/think off")
        await user.send("/compact")
        await user.sees("will be compacted")
        before = user.session.history.context_tokens
        await user.send("Again.")
        await user.sees("At once.", f"rewritten, from {before:,} tokens")
        await user.rests()
        assert user.session.history.context_tokens < before - 500
        assert context_text(user.session).endswith("[<think>]\n\n[</think>]\n\nAt once.")
