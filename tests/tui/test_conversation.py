import shutil
from threading import Event

from edgekit.tui.dialogs import ApprovalScreen
from edgekit.tui.review import ReviewScreen
from tests.agent.support import DONE
from tests.standins.parrot import turn, xml_call
from tests.tui.support import WRITE, WRITING


async def test_output_shows_live_and_escape_stops_the_command_and_returns_what_was_typed_ahead(scripted):
    slow = turn("One.", xml_call("Bash", command="echo $((6 * 7))nd; sleep 300"))
    async with scripted(slow, turn("Two.", "Here.")) as user:
        await user.send("Go.")
        await user.sees("42nd", "Running Bash")
        await user.enter("Hello?")
        await user.sees("Next: Hello?")
        await user.press("escape")
        await user.sees("Stopped.")
        assert user.typed == "Hello?"
        await user.press("enter")
        await user.sees("Here.")


async def test_messages_typed_ahead_run_in_order_but_apply_never_does(scripted, repository):
    async with scripted(WRITING[0], typed := Event(), *WRITING[1:]) as user:
        for message in ("Write.", "!cat note.txt note.txt", "More?", "/apply"):
            await user.enter(message)
        typed.set()
        await user.sees("keptkept", "Nothing more.", "cannot be typed ahead")
        assert user.text.index("Written.") < user.text.index("keptkept") < user.text.index("Nothing more.")
    assert not (repository / "note.txt").exists()


async def test_the_users_commands_are_confined_and_the_model_hears_of_them(scripted, repository, tmp_path):
    (repository / ".gitignore").write_text("built\n")
    async with scripted("<final_answer>\nstats.py:1-2\n</final_answer>", DONE) as user:
        await user.send(f"!echo made-before > built; touch {tmp_path}/outside")
        await user.send("!cat built | tr a-z A-Z")
        await user.sees("MADE-BEFORE")
        await user.send("/test python -m unittest")
        await user.sees("Tests failed (exit status 1).")
        await user.send("/explore Where is the median?")
        await user.sees("stats.py:1-2")
        await user.send("Why?")
        await user.sees("Done.")
        await user.rests()
        assert all(
            told in user.session.backend.last_prompt for told in ("MADE-BEFORE", "AssertionError", "stats.py:1-2")
        )
    assert not (tmp_path / "outside").exists()


async def test_without_a_sandbox_each_command_needs_a_yes(scripted, tmp_path, monkeypatch):
    for program in ("git", "touch", "bash"):
        (tmp_path / program).symlink_to(shutil.which(program))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("edgekit.sandbox.seatbelt.PROGRAM", tmp_path / "absent")
    calls = [
        turn(f"For {name}.", xml_call("Bash", command=f"touch {tmp_path / name} # {name}!")) for name in ("no", "yes")
    ]
    async with scripted(*calls, turn("End.", "Finished.")) as user:
        await user.sees("No Docker engine", "NO SANDBOX")
        assert "offline" not in user.screen.splitlines()[-1]
        await user.send("Go.")
        await user.sees(ApprovalScreen)
        await user.press("y", "enter", "escape")  # typing ahead is no consent
        await user.sees(ApprovalScreen, "yes!")
        await user.press("ctrl+y")
        await user.sees("Finished.")
    assert [(tmp_path / name).exists() for name in ("no", "yes")] == [False, True]


async def test_quitting_in_mid_task_keeps_the_changes(scripted, home):
    async with scripted(turn("One.", WRITE), turn("Two.", xml_call("Bash", command="sleep 300"))) as user:
        await user.send("Go.")
        await user.sees("Running Bash")
        await user.press("ctrl+c")
        assert user.app.return_code is None
        await user.press("ctrl+c")
    assert user.app.return_code == 0
    (saved,) = home.glob("sessions/*/changes.patch")
    assert b"+kept" in saved.read_bytes()


async def test_outside_text_is_never_markup_or_an_escape(scripted):
    text = "x[/b] [i y=[1 list<int> a[k](v) [@click=app.quit]z &#x202e; __init__ \x1b[2J"
    shown = text.replace("\x1b", r"\x1b")
    write = turn(f"1{text}", xml_call("Write", file_path="[b]\x1b[0m", content=text))
    async with scripted(write, turn("Two.", f"2{text}")) as user:
        await user.send("[/nothing]")
        await user.sees(ReviewScreen, shown, r"[b]\x1b[0m")
        await user.press("escape", "ctrl+o")
        await user.send(r"!printf '\033]0;title\007[/b]'")
        await user.sees("[/nothing]", r"Write [b]\x1b[0m", f"1{shown}", f"2{shown}", r"\x1b]0;title\x07[/b]")
        assert "\x1b" not in user.text


async def test_the_first_task_sees_edits_made_since_the_start(scripted, repository):
    async with scripted(turn("One.", xml_call("Read", file_path="late.txt")), turn("Two.", "Seen.")) as user:
        await user.rests()
        (repository / "late.txt").write_text("a late edit")
        await user.press("ctrl+o")
        await user.send("Read it.")
        await user.sees("1 a late edit")
