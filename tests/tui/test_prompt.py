from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st
from textual.command import CommandPalette

from edgekit.system.errors import RefusedError
from edgekit.tui import commands, theme
from edgekit.tui.dialogs import HelpScreen
from edgekit.tui.pasting import check_paste
from tests.support import PNG, PROJECT
from tests.tui.support import WRITING


async def test_lines_pastes_history_and_completion(scripted, repository):
    (repository / "My Notés.md").touch()
    async with scripted(*WRITING) as user:
        await user.send("!true")
        await user.rests()
        await user.press("a", "ctrl+j")
        await user.paste("日本\r\nb\x1b[2J")
        assert user.typed == (draft := "a\n日本\nb\\x1b[2J")
        await user.press("up", "up", "up")
        assert user.typed == "!true"
        await user.press("down")
        assert user.typed == draft
        await user.paste(" @STAT")
        await user.sees("@stats.py @test_stats.py")
        await user.press("down", "tab")
        await user.paste("@not")
        await user.press("enter")
        assert user.typed == f"{draft} @test_stats.py @My\\ Notés.md "


async def test_images_are_refused_and_a_mention_of_one_is_not(scripted, tmp_path):
    (shot := tmp_path / "Screen Shöt.PNG").write_bytes(PNG)
    async with scripted(*WRITING) as user:
        await user.rests()
        drops = [f"'{shot}' ", str(shot).replace(" ", "\\ "), shot.as_uri(), "data:image/png;base64," + "A" * 40, ""]
        for count, drop in enumerate(drops, 1):
            await user.paste(drop)
            await user.until(lambda count=count: user.app.chat.transcript.text.count("text-only") == count)
            assert user.typed == ""
        for message, reason in {"see @a.png": "a.png is an image", "7" * 10_000: "context holds 8,192"}.items():
            await user.send(message)
            await user.sees(reason)
            assert user.typed == message
            user.app.chat.prompt.clear()
        await user.send("/static/logo.png is missing; see logo.png")
        await user.sees("kept")


async def test_commands_complete_and_are_in_the_help_and_the_palette(scripted):
    async with scripted(*WRITING) as user:
        await user.enter("/HEL")
        await user.sees(HelpScreen, "/resume [ID]")
        await user.press("escape")
        await user.send("/ap")  # completed, not run
        assert user.typed == "/apply "
        user.app.chat.prompt.clear()
        await user.send("/hardwear")
        await user.sees("Did you mean /hardware?")
        await user.press("ctrl+p")
        await user.sees(CommandPalette)
        await user.paste("theme")
        await user.until(lambda: "/theme" in user.screen and "/apply" not in user.screen)
        await user.press("enter")
        await user.until(lambda: not user.app.current_theme.dark)
    assert theme.chosen_theme() == theme.LIGHT


def test_the_manual_lists_every_command():
    manual = (PROJECT / "docs/tui.md").read_text("utf-8").replace("\\|", "|")
    assert [command.usage for command in commands.COMMANDS if f"`{command.usage}`" not in manual] == []


@given(st.lists(st.sampled_from(["/", "~", "'", "\\", " ", "test", "file://", "%00", "\n"]) | st.text(max_size=300)))
def test_any_text_is_taken_or_refused(pieces):
    text = "".join(pieces)
    with suppress(RefusedError):
        check_paste(text)
    with suppress(RefusedError):
        assert (parsed := commands.parse(text)) is None or text.strip().endswith(parsed[1])
