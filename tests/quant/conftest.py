import pytest

from edgekit.quant import chunks
from edgekit.quant.convert import convert
from edgekit.quant.job import QuantizeOptions, prepare
from edgekit.quant.quantize import quantize
from edgekit.quant.targets import parse_size, parse_type
from edgekit.quant.texts import bundled_calibration
from edgekit.system.progress import unreported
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
def short_probes(monkeypatch):
    monkeypatch.setattr(chunks, "PROBE_LENGTH", 128)


@pytest.fixture
def make(text, short_probes):
    """Quantize to one type or size, on a short text."""

    def run(source, output, target, on_progress=unreported, score=False, **settings):
        target = parse_size(target) if target[0].isdigit() else parse_type(target)
        with prepare(str(source), output, [target], QuantizeOptions(**{"calibration": text} | settings)) as job:
            return quantize(job, on_progress, score=score)[0]

    return run
