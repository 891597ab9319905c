import itertools
import os
import shutil
import sys
from contextlib import closing, contextmanager

import hypothesis
import pytest

from edgekit.model import hub
from edgekit.model.header import read_header
from edgekit.model.shape import read_shape
from edgekit.profiles.layout import Overrides
from edgekit.quant.convert import convert
from edgekit.sandbox import docker_engine
from edgekit.session.options import SessionOptions
from edgekit.system.errors import EdgekitError
from edgekit.system.progress import unreported
from tests import peer
from tests.agent.support import watched_session
from tests.slow import is_slow, uses_docker
from tests.standins.backend import ScriptedBackend, ScriptedLoader
from tests.standins.image import BASE_IMAGE, import_base_image
from tests.standins.parrot import write_parrot
from tests.standins.twin import SHAPES, Shape, Type, write_twin
from tests.support import FIX_SCRIPT, NO_DOCKER, PROJECT, SMOLLM2, commit_all

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.load_profile("seeded")


if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_THREAD_LIMIT"] = "1"  # ggml's threads spin while they wait, which on shared cores costs tenfold


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups, and -m the marks
def pytest_collection_modifyitems(items):
    for item in items:  # a file shares its fixtures, and Docker's tests count one engine's containers
        item.add_marker(pytest.mark.xdist_group("docker" if uses_docker(item) else item.module.__name__))
        if is_slow(item):
            item.add_marker(pytest.mark.slow)
    for marker, platform in {"bubblewrap": "linux", "seatbelt": "darwin"}.items():
        for item in items:
            if item.get_closest_marker(marker) and sys.platform != platform:
                item.add_marker(
                    pytest.mark.skip(f"{marker} runs only on {'Linux' if platform == 'linux' else 'macOS'}")
                )


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("EDGEKIT_HOME", str(folder))
    monkeypatch.setenv("DOCKER_HOST", NO_DOCKER)  # no test may reach the machine's own engine
    return folder


@pytest.fixture(scope="session")
def _private_engine():
    if not (address := os.environ.get("EDGEKIT_TEST_DOCKER")):
        pytest.skip("needs the private Docker engine that .ci/with-docker starts")
    with closing(docker_engine.connect(address)) as engine, pytest.MonkeyPatch.context() as patch:
        patch.setenv("DOCKER_HOST", address)
        if not engine.images(docker_engine.DEFAULT_IMAGE):
            import_base_image(engine)
            list(docker_engine.build_image(BASE_IMAGE, docker_engine.DEFAULT_IMAGE))
        patch.undo()
        yield engine


@pytest.fixture
def docker(_private_engine, monkeypatch):
    """A real engine, with the default image."""
    monkeypatch.setenv("DOCKER_HOST", os.environ["EDGEKIT_TEST_DOCKER"])
    return _private_engine


@pytest.fixture
def kind(request):
    """A sandbox's name, made ready to use."""
    if request.param == "docker":
        request.getfixturevalue("docker")
    return request.param


@pytest.fixture(scope="session")
def llama_cpp_source():
    return peer.source()


@pytest.fixture(scope="session")
def qwen35_template(llama_cpp_source):
    return (llama_cpp_source / "models/templates/Qwen3.5-4B.jinja").read_text("utf-8")


@pytest.fixture(scope="session")
def qwen3_template(llama_cpp_source):
    return (llama_cpp_source / "models/templates/Qwen-Qwen3-0.6B.jinja").read_text("utf-8")


@pytest.fixture(scope="session")
def parrot(tmp_path_factory, qwen35_template):
    folder, numbers = tmp_path_factory.mktemp("parrots"), itertools.count()

    def make(turns, template=qwen35_template):
        path = folder / f"parrot-{next(numbers)}.gguf"
        write_parrot(path, turns, template)
        return path

    return make


@pytest.fixture(scope="session")
def fixing_parrot(parrot):
    return parrot(FIX_SCRIPT)


@pytest.fixture(scope="session")
def twins(tmp_path_factory, qwen35_template):
    folder = tmp_path_factory.mktemp("twins")
    for name, shape in SHAPES.items():
        write_twin(folder / f"{name}.gguf", shape, Type.IQ2_S, Type.IQ4_XS, qwen35_template)
    return {name: folder / f"{name}.gguf" for name in SHAPES}


@pytest.fixture(scope="session")
def twin_shapes(twins):
    return {name: read_shape(read_header(path)) for name, path in twins.items()}


@pytest.fixture(scope="session")
def smollm2_checkpoint():
    try:
        for name in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
            path = hub.download(SMOLLM2, name, unreported)
    except EdgekitError as error:
        pytest.skip(f"the model is unavailable: {error}")
    return path.parent


@pytest.fixture(scope="session")
def smollm2(smollm2_checkpoint, tmp_path_factory):
    return convert(SMOLLM2, tmp_path_factory.mktemp("smollm2") / "f16.gguf").header.path


@pytest.fixture
def repository(tmp_path):
    """The sample project, whose one test fails."""
    folder = tmp_path / "my projé"
    shutil.copytree(PROJECT / "docs" / "sample", folder)
    commit_all(folder)
    return folder


@pytest.fixture(scope="session")
def header_only(tmp_path_factory):
    """A model file for the scripted backend, which reads only its header."""
    path = tmp_path_factory.mktemp("scripted") / "scripted.gguf"
    write_twin(path, Shape("qwen3", 1, 256, 256, 1, 1, 256, 512), Type.Q4_K, Type.Q4_K, "{{ messages }}")
    return path


@pytest.fixture
def scripted_session(header_only, repository):
    """A session with no engine. It gains `do(task, *turns)`, which plays the whole script and gives all events."""

    @contextmanager
    def opened(context=16_384, approve=None, supports_tools=True, model=header_only, **chosen):
        backend = ScriptedBackend(supports_tools=supports_tools)
        options = SessionOptions(
            **{"repository": repository, "sandbox": "none", "test": "", "overrides": Overrides(context)} | chosen
        )
        with watched_session(model, options, approve, loader=ScriptedLoader(backend)) as session:

            def do(task, *turns):
                backend.turns = list(turns)
                stream = list(session.ask(task))
                assert backend.turns == [], stream[-1]
                return stream

            session.do = do
            yield session

    return opened


@pytest.fixture
def scripted_model(header_only, monkeypatch):
    """Like `parrot`, but with no engine, for commands that run in this process. A resume goes on with the turns."""

    def make(turns):
        loader = ScriptedLoader(ScriptedBackend(turns))
        monkeypatch.setattr("edgekit.session.session.LocalLoader", lambda _mtp: loader)
        return header_only

    return make
