from contextlib import asynccontextmanager

import pytest

from edgekit.profiles.layout import Overrides
from edgekit.session.options import SessionOptions
from edgekit.tui.app import EdgekitApp
from tests.agent.conftest import make_speaker, script, speaker  # noqa: F401 (fixtures)
from tests.standins.backend import ScriptedLoader
from tests.tui.support import WRITING, HeldBackend, User


@pytest.fixture
def start(repository):
    @asynccontextmanager
    async def started(model, sandbox="auto", test="", context=8192, loader=None, **chosen):
        app = EdgekitApp(
            model,
            SessionOptions(repository, sandbox=sandbox, overrides=Overrides(context), test=test, **chosen),
            loader,
        )
        try:
            async with app.run_test(size=(80, 24), notifications=True) as pilot:
                try:
                    yield User(pilot)
                finally:
                    app.workers.cancel_all()  # a real exit does so before it closes the screens; `run_test` does not
        finally:
            app.close_sessions()

    return started


@pytest.fixture
def scripted(start, header_only):
    """Like `start`, with no engine: the model says the given turns."""

    def started(*turns, model=header_only, supports_tools=True, **chosen):
        return start(model, loader=ScriptedLoader(HeldBackend(turns, supports_tools=supports_tools)), **chosen)

    return started


@pytest.fixture(scope="session")
def writing_parrot(parrot):
    return parrot(WRITING)
