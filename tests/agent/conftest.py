from contextlib import contextmanager
from dataclasses import replace

import pytest

from edgekit.profiles.layout import Overrides
from edgekit.session.options import SessionOptions
from tests.agent.support import watched_session
from tests.standins.scripted import scripted_engines
from tests.standins.twin import SIZES, Shape, write_speaking_twin

COMMON_WORDS = 24_000  # Qwen's whole vocabulary takes seconds to load
TINY_HYBRID = Shape("qwen35", 2, 256, 256, 1, 1, 256, COMMON_WORDS + 64, attention_every=2, delta_heads=(1, 2, 128))


@pytest.fixture(scope="session")
def make_speaker(tmp_path_factory, qwen35_template):
    def make(name="speaker", template=qwen35_template, words=COMMON_WORDS, **changes):
        path = tmp_path_factory.mktemp("twin") / f"{name}.gguf"
        return write_speaking_twin(path, replace(TINY_HYBRID, **changes), *SIZES["q4"], template, words)

    return make


@pytest.fixture(scope="session")
def speaker(make_speaker):
    """A tiny hybrid with Qwen's commonest tokens and Qwen3.5's template."""
    return make_speaker()


@pytest.fixture
def script(tmp_path):
    with scripted_engines(tmp_path / "script") as running:
        yield running


@pytest.fixture
def open_session(speaker, repository, script):
    """As `scripted_session`, but on the real engine: only for tests of the engine's own path."""

    @contextmanager
    def opened(model=speaker, context=16_384, **chosen):
        chosen = {"sandbox": "none", "test": "", "overrides": Overrides(context)} | chosen
        with watched_session(model, SessionOptions(repository, **chosen)) as session:

            def do(task, *turns):
                script.set(turns)
                stream = list(session.ask(task))
                assert script.turns == [], stream[-1]
                return stream

            session.do = do
            yield session

    return opened
