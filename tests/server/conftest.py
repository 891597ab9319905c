import pytest

from edgekit.quant.convert import convert
from tests.agent.conftest import make_speaker, speaker
from tests.server.support import running
from tests.standins import checkpoints
from tests.standins.scripted import scripted_engines

__all__ = ["make_speaker", "speaker"]


@pytest.fixture(scope="module")
def module_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EDGEKIT_HOME", str(home := tmp_path_factory.mktemp("home")))
        yield home


@pytest.fixture(scope="module")
def scripted(speaker, module_home):
    """A hybrid with Qwen3.5's template. It gains `say(*turns)`, which sets its next replies."""
    with scripted_engines(module_home / "script") as script, running(speaker) as served:
        served.say = lambda *turns: script.set(turns)
        yield served


@pytest.fixture(scope="session")
def random_models(tmp_path_factory):
    """Their output depends on every token of the prompt, so a wrong cache shows."""
    models = {}
    for kind in ("qwen35", "dense"):
        getattr(checkpoints, f"save_{kind}")(folder := tmp_path_factory.mktemp(kind))
        models[kind] = convert(str(folder), folder / f"{kind}.gguf").header.path
    return models
