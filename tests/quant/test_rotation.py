import json

import pytest

from edgekit.model.header import read_header
from edgekit.quant.convert import convert
from edgekit.quant.edits import Edits
from edgekit.quant.rotation import plan_rotation
from edgekit.system.errors import RefusedError
from tests.quant.oracle import engine_logits, relative_error
from tests.standins import checkpoints
from tests.support import edgekit

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("save", "file_type"),
    [
        (checkpoints.save_dense, "F16"),
        (lambda folder: checkpoints.save_dense(folder, "Qwen3", tie_word_embeddings=True, hidden_size=192), "F32"),
        (checkpoints.save_qwen35, "BF16"),
    ],
    ids=["untied", "tied", "hybrid"],
)
def test_a_rotated_model_computes_the_same_and_a_runtime_that_ignores_the_keys_does_not(tmp_path, save, file_type):
    save(tmp_path)
    base = convert(str(tmp_path), tmp_path / "base.gguf", file_type=file_type).header
    rotation, expected = plan_rotation(base), engine_logits(base.path)
    Edits(rotation, metadata=rotation.metadata()).write(base, tmp_path / "rotated.gguf")
    Edits(rotation).write(base, tmp_path / "unmarked.gguf")

    assert relative_error(engine_logits(tmp_path / "rotated.gguf"), expected) < (0.1 if file_type == "BF16" else 0.01)
    assert relative_error(engine_logits(tmp_path / "unmarked.gguf"), expected) > 0.9
    with pytest.raises(RefusedError, match="already rotated"):
        plan_rotation(read_header(tmp_path / "rotated.gguf"))


def test_rotation_spreads_outliers_and_every_way_out_warns(tmp_path, text, make):
    model = checkpoints.save_dense(tmp_path / "checkpoint", tie_word_embeddings=True)
    for weights in (weights for weights in model.parameters() if weights.ndim == 2):
        weights.data.view(-1)[::37] *= 8
        weights.data /= 4
    model.save_pretrained(tmp_path / "checkpoint")
    plain = make(tmp_path / "checkpoint", tmp_path / "plain.gguf", "Q3_K_M", score=True)
    arguments = ("--type", "Q3_K_M", "--rotate", "--calibration", text, "-o", "q.gguf", "--json")
    done = edgekit("quantize", "checkpoint", *arguments, cwd=tmp_path)

    made = json.loads(done.stdout)
    assert made["rotated"]
    assert made["quality"]["kl_mean"] < 0.8 * plain.quality.kl_mean
    assert "nonsense" in done.stderr
    exports = [("plan", "q.gguf", "--profile", "cpu-8gb", "--emit", program) for program in ("ollama", "llama-server")]
    for command in (("inspect", "q.gguf"), ("bundle", "create", "q.gguf", "-o", "q.bundle"), *exports):
        done = edgekit(*command, cwd=tmp_path)
        assert (done.returncode, "nonsense" in done.stdout + done.stderr) == (0, True), done.stderr
    assert "nonsense" not in edgekit("inspect", plain.header.path).stdout


def test_a_rotated_hybrid_is_rounded_as_well_as_a_plain_one(tmp_path, make):
    checkpoints.save_qwen35(source := tmp_path / "checkpoint")
    plain, rotated = (make(source, tmp_path / f"{on}.gguf", "Q3_K_M", score=True, rotate=on) for on in (False, True))
    assert (
        json.loads(rotated.header.metadata["edgekit.recipe"])["method"]
        == json.loads(plain.header.metadata["edgekit.recipe"])["method"]
    )
    assert rotated.quality.kl_mean < 1.3 * plain.quality.kl_mean


@pytest.mark.parametrize(
    ("options", "message"), [({"family": "Qwen2"}, "this is a qwen2"), ({"intermediate_size": 96}, "multiples of 64")]
)
def test_a_model_that_llama_cpp_cannot_rotate_is_refused_at_once(tmp_path, make, options, message):
    checkpoints.save_dense(tmp_path, **options)
    with pytest.raises(RefusedError, match=message):
        make(tmp_path, tmp_path / "q.gguf", "Q4_K_M", rotate=True)
    assert not (tmp_path / "q.gguf.work").exists()
