import pytest

from edgekit.model.header import read_header
from edgekit.quant.tensors import read_rows, write_copy
from edgekit.system.errors import RefusedError
from tests.standins.split import write_split


def weights(header):
    return {
        t.name: read_rows(header.part_with(t), t, range(t.elements // t.shape[0])).tobytes() for t in header.tensors
    }


def test_a_split_source_gives_one_file_with_the_same_weights(llama_f16, make, tmp_path):
    parts = write_split(llama_f16, tmp_path / "f16.gguf", 8)
    assert weights(read_header(parts[0])) == weights(read_header(llama_f16))
    write_copy(read_header(parts[0]), tmp_path / "copy.gguf", {}, {})
    assert weights(read_header(tmp_path / "copy.gguf")) == weights(read_header(llama_f16))

    whole, joined = (
        make(source, tmp_path / name, "Q8_0").header for source, name in ((llama_f16, "a"), (parts[1], "b"))
    )
    assert weights(joined) == weights(whole)
    with pytest.raises(RefusedError, match="the source itself"):
        make(parts[0], parts[2], "Q8_0", overwrite=True)
