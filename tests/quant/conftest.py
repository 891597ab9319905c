import pytest

from edgekit.quant.convert import convert
from tests.standins import checkpoints


@pytest.fixture(scope="session")
def llama_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    checkpoints.save_llama(folder, shard_size="2MB")
    return folder


@pytest.fixture(scope="session")
def llama_f16(llama_folder, tmp_path_factory):
    return convert(str(llama_folder), tmp_path_factory.mktemp("f16") / "llama.gguf").header.path
