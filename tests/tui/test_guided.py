from threading import Event

from edgekit.tui.dialogs import ChoiceScreen
from edgekit.tui.review import ReviewScreen
from tests.agent.support import DONE, calling
from tests.support import FIXED_LINE, sample_passes
from tests.tui.support import median

UNITTEST = "python -m unittest"
RIGHT, WRONG = median(FIXED_LINE), median("    return 0", "A wild guess.")


async def test_a_guided_run_shows_each_try_and_folds_what_was_dropped(scripted, repository):
    async with scripted(WRONG, RIGHT, seen := Event(), supports_tools=False, test=UNITTEST) as user:
        await user.sees("Strategy: guided")
        await user.send("Fix the median.")
        await user.sees("Try 2/4 · Rewriting median…", "○ Rewrite stats.py:8-11 median", "It ignores an even count.")
        assert "guided" in user.status
        seen.set()
        await user.sees(ReviewScreen, "Tests passed")
        await user.press("ctrl+y")
        await user.sees("Applied", "Try 1 of 4 (guided)", "✗ Rewrite stats.py:8-11 median Dropped: the tests fail.")
        await user.sees("✓ Rewrite stats.py:8-11 median It ignores an even count.", "Kept: the tests pass.")
        assert "A wild guess." not in user.text
        assert "No try passed" not in user.text
        await user.press("ctrl+o")
        await user.sees("A wild guess.", "0 != 5", f"✓ Tests {UNITTEST}")
    assert sample_passes(repository)


async def test_the_status_line_follows_the_fallback_and_the_next_task_starts_with_tools(scripted):
    circling = [calling("Read", file_path="stats.py")] * 4
    async with scripted(*circling, RIGHT, seen := Event(), DONE, test=UNITTEST) as user:
        await user.sees("Strategy: tools")
        await user.until(lambda: "tools" in user.status)
        await user.send("Fix the median.")
        await user.sees("starts over with the guided strategy", "Rewriting median")
        assert "guided" in user.status
        seen.set()
        await user.sees(ReviewScreen)
        await user.press("escape")
        await user.rests()
        assert "guided" in user.status
        await user.send("Thanks.")
        await user.sees("Done.")
        await user.rests()
        assert "tools" in user.status


async def test_strategy_and_tries_change_the_next_task_which_says_that_no_try_passed(scripted):
    async with scripted(WRONG, test=UNITTEST) as user:
        await user.send("/strategy Guided")
        await user.send("/tries 1")
        await user.sees("Strategy: guided", "A task gets one try.")
        assert "guided" in user.status
        await user.send("Fix the median.")
        await user.sees(ReviewScreen, "Tests failed")
        await user.press("escape")
        await user.sees("Try 1 of 1 (guided)", "No try passed the tests.")
        await user.send("/strategy")
        await user.sees(ChoiceScreen, "now starts with guided")
        await user.press("enter")
        await user.sees("Strategy: tools")
        await user.rests()
        assert "tools" in user.status


async def test_bad_settings_are_refused_and_tools_for_a_model_without_them_get_a_warning(scripted):
    async with scripted(supports_tools=False) as user:
        for count, setting in enumerate(["/strategy best", "/tries 0", "/tries 101", "/tries ²"], 1):
            await user.send(setting)
            await user.until(lambda count=count: user.app.chat.transcript.text.count("Write it as") == count)
        assert (user.session.strategy, user.session.options.tries) == ("guided", None)
        await user.send("/strategy tools")
        await user.sees("template has no tools")


async def test_a_try_with_tools_that_changes_the_tests_is_shown_as_dropped(scripted):
    cheat = calling("Bash", command="sed -i.bak 's/2.5/3/' test_stats.py; rm *.bak")
    async with scripted(cheat, DONE, test=UNITTEST, tries=1) as user:
        await user.send("Fix the median.")
        await user.sees(ReviewScreen)
        await user.press("escape")
        await user.sees("Try 1 of 1 (tools)", "Dropped: the try changed the tests that judge it")


async def test_escape_ends_a_guided_run_and_later_output_is_not_folded_into_it(scripted):
    async with scripted("Let me see.", Event(), supports_tools=False, test=UNITTEST) as user:
        await user.send("Fix the median.")
        await user.sees("Let me see.")
        await user.press("escape")
        await user.sees("Stopped.", "✗ Rewrite stats.py")
        await user.send("!echo $((6 * 7))nd")
        await user.sees("42nd")
        assert user.text.index("Stopped.") < user.text.index("42nd")
        assert "Try 1/4" not in user.screen


async def test_a_piece_from_outside_is_never_markup_or_an_escape(scripted, repository):
    (repository / "[b].py").write_text("def shout(text):\n    return text\n")
    answer = "[/b] \x1b[2J\n```python\ndef shout(text):\n    return text.upper()\n```"
    async with scripted(answer, Event(), supports_tools=False) as user:
        await user.send("Make `shout` give capitals.")
        await user.sees("Rewrite [b].py:1-2 shout", r"[/b] \x1b[2J")
        assert "\x1b" not in user.text


async def test_a_resumed_session_shows_guided_work_answers_and_the_test_outcome(scripted):
    async with scripted(WRONG, RIGHT, "The middle value.", strategy="guided", test=UNITTEST) as user:
        await user.send("Fix the median.")
        await user.sees(ReviewScreen)
        await user.press("escape")
        await user.send("/chat What is a median?")
        await user.sees("The middle value.")
        await user.rests()
        name = user.session.journal.folder.name
    async with scripted(resume=name, test=None) as user:
        await user.sees("The session is resumed.", "Strategy: guided")
        story = ["Fix the median.", "I changed median in stats.py.", "What is a median?", "The middle value."]
        places = [user.text.index(part) for part in [*story, "1 file changed", "Tests passed"]]
        assert places == sorted(places)
        assert [part for part in ("A wild guess.", "unfinished", "Go on.") if part in user.text] == []
