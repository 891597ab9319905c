"""Each screen at 80x24 against its snapshot, and legible in both themes. UPDATE_SNAPSHOTS=1 rewrites them."""

import os
from dataclasses import replace
from pathlib import Path

import pytest
from textual.color import Color

from edgekit.agent import events
from edgekit.agent.tools.results import CommandOutput, FileSaved
from edgekit.model import catalog, hub
from edgekit.model.estimated_shape import published_shape
from edgekit.ops import profiles
from edgekit.profiles.layout import Overrides
from edgekit.profiles.library import generic_profiles
from edgekit.profiles.planner import plan_shape
from edgekit.session.options import SessionOptions
from edgekit.tui import theme, welcome
from edgekit.tui.app import EdgekitApp
from edgekit.tui.commands import COMMANDS, KEYS
from edgekit.tui.dialogs import ApprovalScreen, ChoiceScreen, HelpScreen, QuestionScreen
from edgekit.tui.hardware import HardwareScreen
from edgekit.tui.review import ReviewScreen
from edgekit.tui.status import Status
from edgekit.workspace.workspace import Workspace
from tests.support import FIXED_LINE
from tests.tui.support import User

LAPTOP = generic_profiles()["gpu-4gb"]
PLAN = plan_shape(published_shape(catalog.entries()["frognano"], "Q4_K_M"), LAPTOP, Overrides())
TESTS = events.TestSummary("python -m pytest -q", "passed", "", ())
EDITED = FileSaved("Edited stats.py (1 replacement).")
COUNTED = CommandOutput("Exit code: 1", 1, "0", "")
EVENTS = [
    events.Reasoning("An even count has two middles.\nAverage them."),
    events.ToolCall(
        "Edit", {"file_path": "stats.py", "old_string": "    return ordered[middle]", "new_string": FIXED_LINE}
    ),
    events.ToolResult("Edit", str(EDITED), False, data=EDITED),
    events.ToolCall("Bash", {"command": 'grep -c "中央値" README.md'}),
    events.ToolResult("Bash", str(COUNTED), False, data=COUNTED),
    events.Text("The **median** is mended:\n\n```python\nmedian([1, 2])  # 1.5、中央値\n```"),
]


@pytest.fixture
async def user(repository, monkeypatch):
    """With no model: what is shown is given."""
    monkeypatch.setattr(EdgekitApp, "_start", lambda app: app.thread.run(lambda: None))
    async with EdgekitApp(None, SessionOptions(repository)).run_test(size=(80, 24)) as pilot:
        await (user := User(pilot)).rests()
        user.app.chat.status.show(
            Status("FrogNano-4B-2609", "Q4_K_M", PLAN, "seatbelt", PLAN.layout.context, 12_600, 41.5)
        )
        yield user


def contrast(segment):
    def light(colour):
        shares = (value / 255 for value in Color.from_rich_color(colour).rgb)
        linear = (((share + 0.055) / 1.055) ** 2.4 if share > 0.04045 else share / 12.92 for share in shares)
        return 0.05 + sum(weight * share for weight, share in zip((0.2126, 0.7152, 0.0722), linear, strict=True))

    return max(pair := (light(segment.style.color), light(segment.style.bgcolor))) / min(pair)


async def check(user, name):
    await user.pilot.pause(0.3)
    snapshot = Path(__file__).with_name("snapshots") / f"{name}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_text(f"{user.screen}\n", "utf-8")
    assert f"{user.screen}\n" == snapshot.read_text("utf-8")
    for colours in (theme.LIGHT, theme.DARK):
        user.app.theme = colours.name
        await user.pilot.pause(0.1)
        assert {row.cell_length for row in user.rows} == {80}
        if not user.app.screen.is_modal:  # which dims what lies behind
            written = (part for row in user.rows for part in row if any(map(str.isalnum, part.text)))
            assert [(colours.name, part.text) for part in written if contrast(part) < 3.5] == []


async def test_conversation(user):
    transcript = user.app.chat.transcript
    transcript.echo("テストが失敗します。 Fix the median.")
    for event in EVENTS:
        transcript.show(event)
    await check(user, "conversation")
    await user.press("/")
    await check(user, "completion")


async def test_guided_tries(user):
    chat, failed = user.app.chat, events.TestResult("failed", "exit status 1", "1 failed")
    piece, run = events.Piece("stats.py", "median", 8, 11), events.TestRun(TESTS.command)
    answer = events.Text(f"It ignores an even count.\n```python\n{FIXED_LINE}\n```")
    for event in [
        *(events.Try(1, 4, "guided"), piece, answer, run, failed, events.Verdict(False, "the tests fail")),
        *(events.Piece("stats.py", "mean", 4, 5), events.Text("No."), events.Verdict(False, "it has no code")),
        *(events.Try(2, 4, "guided"), piece, answer, run),
    ]:
        chat.show(event)
    await user.sees("Try 2/4 · Testing the new median…")
    chat.show(failed)
    chat.show(events.Verdict(True, "fewer tests fail"))
    chat.activity.show_idle("")  # its seconds would tick
    await check(user, "guided")


async def test_chat_mode(user):
    chat = user.app.chat
    chat.set_chat_mode(True)
    chat.transcript.echo("What does @stats.py do?")
    chat.show(events.Start("", "", "", "", {}, None, "answer"))
    chat.show(events.Text("It has `mean` and `median`."))
    await user.sees("Answering…")
    chat.activity.show_idle("")
    await check(user, "chat")


async def test_the_help_fits_without_scrolling(user):
    await user.app.push_screen(HelpScreen())
    await user.sees(*(one.usage for one in COMMANDS), *(f"{key} {does}" for key, does in KEYS.items()))
    assert user.app.screen.query_one("VerticalScroll").max_scroll_y == 0


async def test_the_conversation_follows_its_end_through_resizes_but_not_while_the_user_reads_back(user):
    transcript = user.app.chat.transcript

    async def say(numbers):
        for number in numbers:
            transcript.say(f"<{number}> " + "長い" * 15)
        await user.pilot.pause(0.1)

    await say(range(1500))
    for size in [(40, 12), (160, 50), (80, 24)]:
        await user.pilot.resize_terminal(*size)
        await user.until(lambda: "<1499>" in user.screen)
    assert "<0>" not in transcript.text
    await user.press("pageup", "pageup")
    reading = user.screen.splitlines()[1][:70]
    await say(range(1500, 1520))
    assert user.screen.splitlines()[1][:70] == reading
    await user.press(*["pagedown"] * 6)
    await say([1520])
    assert "<1520>" in user.screen


async def test_text_can_be_selected_and_copied(user):
    user.app.chat.transcript.say("日本語 copy this")
    await user.pilot.pause(0.1)
    await user.pilot.mouse_down(offset=(8, 1))
    await user.pilot.hover(offset=(11, 1))
    await user.pilot.mouse_up(offset=(11, 1))
    await user.press("ctrl+c")
    assert user.app.clipboard.strip() == "copy"


async def test_welcome(user, monkeypatch):
    monkeypatch.setattr(profiles, "this_machine", lambda: LAPTOP)
    monkeypatch.setattr(hub, "cached", lambda *_: None)
    await user.app.push_screen(welcome.WelcomeScreen(user.app.thread))
    await user.sees("Licence")
    await check(user, "welcome")


async def test_review(user, repository, tmp_path):
    workspace = Workspace(repository, tmp_path / "workspace")
    code = workspace.copy / "stats.py"
    code.write_text("# 統計\n" + code.read_text().replace("    return ordered[middle]", FIXED_LINE))
    (workspace.copy / "key").symlink_to("/outside")
    (workspace.copy / "logo.bin").write_bytes(b"\0")
    await user.app.push_screen(ReviewScreen(workspace.patch(), TESTS, set()))
    await user.press("left", "space")
    await check(user, "review")


async def test_hardware_trades_context_against_offload(user):
    chosen = []
    await user.app.push_screen(HardwareScreen("FrogNano-4B Q4_K_M", PLAN, 12_600), chosen.append)
    await check(user, "hardware")
    await user.press("right", "right")
    await check(user, "hardware-traded")
    await user.press("a", "down", "left", "left", "enter")
    traded = plan_shape(PLAN.shape, LAPTOP, *chosen).layout
    assert (traded.gpu_layers, traded.context > PLAN.layout.context) == (PLAN.layout.gpu_layers - 2, True)


async def test_hardware_does_not_reload_what_cannot_fit(user):
    cramped = replace(LAPTOP, gpu=None, host_bytes=3_400_000_000)
    await user.app.push_screen(HardwareScreen("FrogNano", plan_shape(PLAN.shape, cramped, Overrides()), 0))
    await user.press("right", "right", "enter")
    await user.sees(HardwareScreen, "does not fit")


@pytest.mark.parametrize(
    ("name", "screen"),
    [
        ("help", HelpScreen),
        ("approval", lambda: ApprovalScreen("rm -r build\nmake")),
        ("choice", lambda: ChoiceScreen("The engine was killed.", {"a": f"Go on with a smaller plan: {PLAN.summary}"})),
        ("question", lambda: QuestionScreen("Save as:", "changes.patch")),
    ],
)
async def test_small_screens(user, name, screen):
    await user.app.push_screen(screen())
    await check(user, name)
