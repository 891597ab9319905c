"""These tests need a GPU that the engine can use. `.ci/with-vulkan pytest tests/gpu` supplies a software one."""

import pytest

from edgekit.engine.machine import this_machine
from edgekit.model.random_model import write_random_model


@pytest.fixture(scope="session", autouse=True)
def machine():
    if not (found := this_machine()).gpu:
        pytest.skip("needs a GPU")
    return found


@pytest.fixture
def vulkan(machine):
    if machine.gpu.backend != "vulkan":
        pytest.skip("needs a GPU through Vulkan")


@pytest.fixture(scope="session")
def random_model(tmp_path_factory):
    write_random_model(path := tmp_path_factory.mktemp("random") / "random.gguf")
    return path
