import pytest

from edgekit.quant.convert import convert


@pytest.fixture(scope="session")
def random_hybrid(tmp_path_factory):
    from tests.standins.checkpoints import save_qwen35  # slow to import

    folder = tmp_path_factory.mktemp("hybrid")
    save_qwen35(folder / "checkpoint")
    return convert(str(folder / "checkpoint"), folder / "f32.gguf", file_type="F32").header.path
