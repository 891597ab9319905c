import asyncio
import os
import shutil
import signal

from edgekit.engine.crash import EngineMemoryError
from edgekit.engine.engine import Engine
from edgekit.model import store
from edgekit.model.remote import connect
from edgekit.tui.dialogs import ChoiceScreen
from edgekit.tui.hardware import HardwareScreen
from edgekit.tui.review import ReviewScreen
from edgekit.tui.welcome import WelcomeScreen
from tests.inprocess import hub_cache  # noqa: F401 (fixture)
from tests.server.support import running, wait_for
from tests.standins.parrot import turn
from tests.support import write_small_gguf
from tests.tui.support import READY, WRITE


async def test_hardware_and_model_reload_without_losing_the_conversation(start, writing_parrot, tmp_path):
    """A parrot says its third turn only if the first two are in its context."""
    async with start(writing_parrot) as user:
        await user.send("Write.")
        await user.sees(ReviewScreen)
        await user.press("escape")
        await user.send("/hardware")
        await user.sees(HardwareScreen, "8,192 tokens")
        await user.press("right", "right", "enter")
        await user.sees("CPU, 16,384 tokens of context", "/16K")
        await user.send(f"/model {write_small_gguf(tmp_path / 'base.gguf')}")
        await user.sees("no chat template")
        (cut := tmp_path / "cut.gguf").write_bytes(
            writing_parrot.read_bytes().replace(b"blk.1.ffn_up", b"blk.1.ffn_xx")
        )
        await user.send(f"/model {cut}")
        await user.rests()
        assert (user.session.header.path, user.session.backend.engine.loaded.context) == (writing_parrot, 16_384)
        await user.send(f"/model '{shutil.copy(writing_parrot, tmp_path / 'an öther.gguf')}'")
        await user.send("More?")
        await user.sees("Nothing more.", "Changes to 1 file are not applied")
        assert user.session.backend.engine.path == store.resolve(None) == tmp_path / "an öther.gguf"
        await user.send("/model")
        await user.sees(WelcomeScreen, "This machine:")
        await user.press("escape")
        await user.rests()


async def test_after_a_crash_the_task_goes_on_with_a_smaller_plan(start, speaker, script):
    async with start(speaker, context=65_536, speculate=False) as user:
        script.set([turn("One.", WRITE), turn("Two.", "again and " * 3000), turn("Three.", "Recovered.")])
        await user.send("Go.")
        await user.sees("again and again")
        os.kill(user.session.backend.engine.pid, signal.SIGKILL)
        await user.sees(ChoiceScreen, "The engine was killed", "Go on with a smaller plan")
        await user.press("enter")
        await user.sees(ReviewScreen, "kept")
        await user.press("escape")
        await user.sees("Now on", "Recovered.")
        assert user.session.backend.engine.loaded.context < 65_536


async def test_a_failed_allocation_at_the_start_offers_to_drop_the_users_context(start, writing_parrot, monkeypatch):
    def start_unless_long(engine, on_progress, plan, usual=Engine._start):
        if plan.layout.context > 100_000:
            raise EngineMemoryError("The cache could not be allocated.", of_ram=True)
        return usual(engine, on_progress, plan)

    monkeypatch.setattr(Engine, "_start", start_unless_long)
    async with start(writing_parrot, context=131_072) as user:
        await user.sees(ChoiceScreen, "could not be allocated")
        await user.press("enter")
        await user.sees(READY, "Memory ran out with the first plan")


async def test_a_server_is_named_on_screen_until_a_local_model_takes_over(start, writing_parrot):
    with running(writing_parrot, context=8192) as served:
        async with start(connect(served.url, None)) as user:
            await user.sees("leave this machine", "CODE SENT")
            await user.send("Write.")
            await user.sees(ReviewScreen)
            await user.press("escape")
            await user.send("/hardware")
            await user.sees("runs on a server")
            assert "offline" not in user.status
            await user.send(f"/model {writing_parrot}")
            await user.sees("The conversation goes on", "offline")
            assert "CODE SENT" not in user.status


async def test_the_system_prompt_is_read_while_the_user_types(start, speaker, script, home):
    async with start(speaker):
        await asyncio.to_thread(wait_for, lambda: any(home.glob("prompts/*.state")))
