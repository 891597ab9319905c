"""Quantize a model with an importance matrix that edgekit collects itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from edgekit import storage
from edgekit.engine.engine import load_test
from edgekit.engine.process import EngineProcess
from edgekit.engine.protocol import Calibrate, Fallback, Importance, Quantize
from edgekit.errors import RefusedError
from edgekit.model import textonly
from edgekit.model.header import Header, read_header
from edgekit.model.shape import read_shape
from edgekit.profiles.detect import read_host
from edgekit.progress import OnProgress, Progress, unreported
from edgekit.quant.convert.checkpoint import open_checkpoint
from edgekit.quant.convert.writer import write_gguf

TYPES = (
    *("Q8_0", "Q6_K", "Q5_K_M", "Q5_K_S", "Q4_K_M", "Q4_K_S", "Q4_0", "IQ4_NL", "IQ4_XS"),
    *("Q3_K_L", "Q3_K_M", "Q3_K_S", "IQ3_M", "IQ3_S", "IQ3_XS", "IQ3_XXS", "Q2_K", "IQ2_M"),
)
_UNQUANTIZED = {"F32", "F16", "BF16"}
_TYPE_WITHOUT_IMPORTANCE = "Q4_K"
_LARGEST_CALIBRATION_BYTES = 4_000_000


@dataclass(frozen=True)
class Quantized:
    header: Header
    fallbacks: tuple[Fallback, ...]
    uncalibrated: tuple[str, ...]  # matrices that the model never ran, such as an MTP block's


def quantize(
    source: str,
    output: Path,
    file_type: str,
    *,
    calibration: Path | None = None,
    overwrite: bool = False,
    on_progress: OnProgress = unreported,
) -> Quantized:
    """`source` is an unquantized GGUF, a checkpoint folder or a hub id."""
    file_type = file_type.strip().upper()
    if file_type not in TYPES:
        raise RefusedError(f"{file_type} is not a type that edgekit makes. Choose from {', '.join(TYPES)}.")
    storage.check_output(output, overwrite=overwrite)
    text = _read_calibration(calibration) if calibration else bundled_calibration()
    threads = read_host().cores
    with _unquantized(source, output, on_progress) as base, storage.atomic_output(output) as partial:
        importance: Importance = {}
        if file_type != "Q8_0":  # it rounds every column alike
            with EngineProcess() as process:
                importance = process.call(Calibrate(base.path.absolute(), text, threads), on_progress)
        uncalibrated = _uncalibrated(base, importance) if file_type.startswith(("IQ2", "IQ3")) else ()
        overrides = dict.fromkeys(uncalibrated, _TYPE_WITHOUT_IMPORTANCE)
        with EngineProcess() as process:
            request = Quantize(base.path.absolute(), partial.absolute(), file_type, importance, overrides, threads)
            fallbacks = process.call(request, on_progress)
        on_progress(Progress("Load test", 0, 1))
        load_test(partial)
        on_progress(Progress("Load test", 1, 1))
    return Quantized(read_header(output), fallbacks, uncalibrated)


def bundled_calibration() -> str:
    parts = sorted(files(__package__).joinpath("calibration").iterdir(), key=lambda part: part.name)
    return "\n".join(part.read_text(encoding="utf-8") for part in parts if part.name.endswith(".txt"))


def _read_calibration(path: Path) -> str:
    if not path.is_file():
        raise RefusedError(f"{path} is not a file. Give a UTF-8 text file, or leave out --calibration.")
    if path.stat().st_size > _LARGEST_CALIBRATION_BYTES:
        raise RefusedError(f"{path} is over 4 MB, and calibration reads only 16,384 tokens. Give a sample of it.")
    textonly.check_not_media(path, path.read_bytes())
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise RefusedError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from None
    if not text.strip():
        raise RefusedError(f"{path} is empty. Give text like what the model will read, or leave out --calibration.")
    return text


@contextmanager
def _unquantized(source: str, output: Path, on_progress: OnProgress) -> Iterator[Header]:
    path = storage.user_path(source)
    if not path.is_file():
        checkpoint = open_checkpoint(source, on_progress)
        with storage.scratch_beside(output, "f16") as converted:
            write_gguf(checkpoint, converted, "F16", on_progress)
            yield read_header(converted)
        return
    header = read_header(path)
    read_shape(header)  # refuses whatever is not a whole language model
    if not header.bytes_by_type.keys() <= _UNQUANTIZED:
        raise RefusedError(
            f"{source} is already quantized ({header.file_type}), and rounding twice loses far more than rounding "
            "once. Give the checkpoint, or an F16 or BF16 GGUF."
        )
    if output.exists() and output.samefile(path):
        raise RefusedError(f"{output} is the source itself. Choose another name for the output.")
    yield header


def _uncalibrated(base: Header, importance: Importance) -> tuple[str, ...]:
    return tuple(
        tensor.name
        for tensor in base.tensors
        if tensor.name.startswith("blk.")
        and len(tensor.shape) > 1
        and "conv1d" not in tensor.name
        and tensor.name not in importance
    )
