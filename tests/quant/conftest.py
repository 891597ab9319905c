import pytest

from edgekit.progress import unreported
from edgekit.quant.convert import convert
from edgekit.quant.job import Settings, prepare
from edgekit.quant.quantize import quantize
from edgekit.quant.texts import bundled_calibration
from edgekit.quant.wishes import parse_size, parse_type
from tests.standins import checkpoints


@pytest.fixture(scope="session")
def llama_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    checkpoints.save_dense(folder, shard_size="2MB")
    return folder


@pytest.fixture(scope="session")
def llama_f16(llama_folder, tmp_path_factory):
    return convert(str(llama_folder), tmp_path_factory.mktemp("f16") / "llama.gguf").header.path


@pytest.fixture
def text(tmp_path):
    path = tmp_path / "my téxt.txt"
    path.write_text(bundled_calibration()[:2400], "utf-8")
    return path


@pytest.fixture
def make(text):
    """Quantize to one type or size, on a short text."""

    def run(source, output, wish, on_progress=unreported, score=False, **settings):
        wish = parse_size(wish) if wish[0].isdigit() else parse_type(wish)
        with prepare(str(source), output, [wish], Settings(**{"calibration": text} | settings)) as job:
            return quantize(job, on_progress, score=score)[0]

    return run
