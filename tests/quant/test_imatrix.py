"""Importance matrices, to and from llama.cpp's own tools."""

import gguf
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.model.header import read_header
from edgekit.quant.imatrix import read_imatrix, write_imatrix
from edgekit.quant.job import QuantizeOptions, prepare
from edgekit.quant.targets import TypeTarget
from edgekit.quant.texts import bundled_calibration
from edgekit.system.errors import RefusedError
from tests import peer


def weights(path):
    return {tensor.name: (tensor.tensor_type, tensor.data.tobytes()) for tensor in gguf.GGUFReader(path).tensors}


@pytest.fixture(scope="module")
def theirs(llama_f16, tmp_path_factory):
    folder = tmp_path_factory.mktemp("imatrix")
    (folder / "text").write_text(bundled_calibration()[:2400], "utf-8")
    for form in ("gguf", "dat"):
        options = ("-o", folder / f"imatrix.{form}", "--output-format", form, "--no-ppl", "-t", 2)
        peer.run("imatrix", "-m", llama_f16, "-f", folder / "text", *options)
    return folder / "imatrix.gguf"


def test_both_of_llama_cpps_forms_read_alike(theirs, llama_f16):
    new, old = (read_imatrix(theirs.with_suffix(form), read_header(llama_f16)) for form in (".gguf", ".dat"))
    assert len(new) == 2 * 7
    for name, squares in new.items():
        np.testing.assert_allclose(old[name], squares, rtol=1e-4)


@pytest.mark.parametrize("file_type", ["IQ2_M", "Q4_K_M"])
def test_fast_with_their_matrix_gives_llama_quantizes_weights(theirs, llama_f16, tmp_path, make, file_type):
    peer.run("quantize", "--imatrix", theirs, llama_f16, tmp_path / "theirs.gguf", file_type)
    ours = make(llama_f16, tmp_path / "ours.gguf", file_type, fast=True, imatrix=theirs)
    assert weights(ours.header.path) == weights(tmp_path / "theirs.gguf")


def test_llama_quantize_reads_our_matrix(theirs, llama_f16, tmp_path, make):
    make(llama_f16, tmp_path / "ours.gguf", "Q8_0", save_imatrix=tmp_path / "imatrix.gguf")
    log = peer.run("quantize", "--imatrix", tmp_path / "imatrix.gguf", llama_f16, tmp_path / "q.gguf", "IQ3_XXS")
    assert "15 importance matrix entries" in log
    ours, reference = (read_imatrix(path, read_header(llama_f16)) for path in (tmp_path / "imatrix.gguf", theirs))
    name = "blk.1.ffn_down.weight"  # the text is the same, though ours goes through the chat template
    assert ours[name].mean() == pytest.approx(reference[name].mean(), rel=0.1)
    assert np.corrcoef(ours[name], reference[name])[0, 1] > 0.6


@pytest.mark.parametrize("fast", [True, False])
def test_a_tensor_that_the_matrix_lacks_is_named_first_and_gets_a_safe_type(theirs, llama_f16, tmp_path, make, fast):
    importance = dict(read_imatrix(theirs, read_header(llama_f16)))
    del importance["blk.1.ffn_up.weight"]
    write_imatrix(partial := tmp_path / "partial.gguf", importance, "text", 1)
    with prepare(
        str(llama_f16), tmp_path / "q.gguf", [TypeTarget("IQ2_M")], QuantizeOptions(fast, imatrix=partial)
    ) as job:
        assert job.uncalibrated == ("blk.1.ffn_up.weight",)
        (recipe,) = job.recipes.values()
    made = make(llama_f16, tmp_path / "q.gguf", "IQ2_M", fast=fast, imatrix=partial)
    assert made.header.file_bytes <= recipe.budget
    assert {tensor.name: tensor.type for tensor in made.header.tensors}["blk.1.ffn_up.weight"] == "Q4_K"


@pytest.mark.parametrize(
    ("importance", "message"),
    [
        ({"blk.0.attn_q.weight": np.ones(64)}, "another model"),
        ({"blk.0.attn_q.weight": np.full(256, np.nan)}, "impossible values"),
        ({"blk.9.attn_q.weight": np.ones(256)}, "none of this model's"),
    ],
)
def test_a_matrix_for_another_model_is_refused(llama_f16, tmp_path, importance, message):
    write_imatrix(tmp_path / "i.gguf", {name: row.astype(np.float32) for name, row in importance.items()}, "text", 1)
    with pytest.raises(RefusedError, match=message):
        read_imatrix(tmp_path / "i.gguf", read_header(llama_f16))


@given(data=st.data(), form=st.sampled_from([".gguf", ".dat"]))
def test_a_cut_or_foreign_file_is_refused(theirs, llama_f16, tmp_path, data, form):
    whole = theirs.with_suffix(form).read_bytes()
    (tmp_path / "bad").write_bytes(data.draw(st.binary() | st.integers(0, len(whole) // 2).map(lambda n: whole[:n])))
    with pytest.raises(RefusedError):
        read_imatrix(tmp_path / "bad", read_header(llama_f16))
