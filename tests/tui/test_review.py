from edgekit.tui.dialogs import QuestionScreen
from edgekit.tui.review import ReviewScreen
from tests.agent.support import DONE, calling
from tests.support import edgekit, git
from tests.tui.support import WRITING

NUMBERS = "".join(f"{number}\n" for number in range(1, 41))
CHANGE = "seq 40 | sed 's/^2$/two/; s/^38$/thirty-eight/' > a.txt; echo new > b.txt; echo pytest > requirements.txt"


async def test_only_accepted_hunks_are_saved_and_applied_and_undo_goes_back_step_by_step(
    scripted, repository, tmp_path
):
    (repository / "a.txt").write_text(NUMBERS)
    async with scripted(calling("Bash", command=CHANGE), DONE) as user:
        await user.send("Go.")
        await user.sees(ReviewScreen, "a.txt +2 -2", "Look closely: requirements.txt sets dependencies")
        await user.press("space", "left", "f", "escape", "ctrl+r")  # the marks outlast the screen
        await user.sees(ReviewScreen, "2 hunks rejected", "~ a.txt", "✗ ! requirements.txt")
        await user.press("ctrl+s")
        await user.sees(QuestionScreen)
        await user.enter(str(repository / "stats.py"))
        await user.sees("is not a patch")
        await user.enter(f"'{tmp_path / 'my é.patch'}'")
        await user.sees(ReviewScreen, "Saved")
        assert git(repository, "apply", "--numstat", tmp_path / "my é.patch") == b"1\t1\ta.txt\n1\t0\tb.txt\n"
        await user.press("ctrl+y")
        await user.sees("Applied the changes to 2 files")
        assert (repository / "a.txt").read_text() == NUMBERS.replace("38", "thirty-eight")
        assert [(repository / name).exists() for name in ("b.txt", "requirements.txt")] == [True, False]
        await user.send("/undo")
        await user.sees("The apply is undone in your files; changes to 2 files")
        assert git(repository, "status", "--porcelain") == b"?? a.txt\n"
        await user.send("/diff")
        await user.sees(ReviewScreen)
        await user.press("ctrl+z")
        await user.sees("changes to 3 files")
        await user.send("/undo")
        await user.sees("The last turn is undone; nothing is")


async def test_asking_for_changes_takes_out_what_was_rejected_and_tells_the_model(scripted):
    turns = [calling("Bash", command="echo 1 > a; echo 2 > b"), DONE, calling("Bash", command="echo 3 > c"), DONE]
    async with scripted(*turns) as user:
        await user.send("Go.")
        await user.sees(ReviewScreen)
        await user.press("space", "ctrl+e")
        await user.sees(QuestionScreen)
        await user.enter("Use c, please.")
        await user.sees(ReviewScreen, "✓ c +1")
        assert [change.path for change in user.session.copy.patch.files] == ["b", "c"]
        assert all(told in user.session.backend.last_prompt for told in ("I rejected a part", "Use c, please."))


async def test_discard_leaves_the_files_alone_and_the_conversation_goes_on(scripted, repository):
    async with scripted(*WRITING) as user:
        await user.send("Write.")
        await user.sees(ReviewScreen)
        await user.press("f", "ctrl+y")
        await user.sees("Everything is rejected")
        await user.press("ctrl+x")
        await user.send("More?")
        await user.sees("Discarded", "Nothing more.")
        await user.send("/discard")
        await user.sees("There are no unapplied changes.")
    assert git(repository, "status", "--porcelain") == b""


async def test_a_failed_apply_keeps_the_patch_for_another_try(scripted, repository):
    async with scripted(*WRITING) as user:
        await user.send("Write.")
        await user.sees(ReviewScreen)
        (repository / "note.txt").write_text("mine")
        await user.press("ctrl+y")
        await user.sees("Nothing was applied")
        (repository / "note.txt").unlink()
        await user.press("ctrl+n")
        await user.sees("Your unapplied changes are kept")
        await user.send("/apply")
        await user.sees("Applied")
    assert (repository / "note.txt").read_text() == "kept"


async def test_what_a_command_changed_outlives_a_session_that_never_had_a_task(scripted, repository):
    async with scripted(*WRITING) as user:
        await user.send("!echo mine > new.txt")
        await user.send("/copy patch")
        await user.sees("Copied the patch")
        assert "+mine" in user.app.clipboard
        await user.send("/quit")
    assert edgekit("apply", cwd=repository).returncode == 0
    assert (repository / "new.txt").read_text() == "mine\n"
