import gguf
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.model.header import read_header
from edgekit.model.shape import read_shape
from edgekit.system.errors import RefusedError
from tests.standins.twin import Shape, Type, write_twin
from tests.support import finish_gguf, write_small_gguf

integers = st.integers(-(2**31), 2**31 - 1)
values = st.text(min_size=1) | integers | st.booleans() | st.floats(width=32, allow_nan=False)
metadata = st.dictionaries(st.text("abc._", min_size=1), values | st.lists(integers, min_size=1).map(tuple))
shapes = st.lists(st.lists(st.integers(1, 5), min_size=1, max_size=4), min_size=1, max_size=5)


@pytest.fixture(scope="module")
def tiny_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("tiny") / "tiny.gguf"
    shape = Shape("qwen35", 2, 32, 32, 1, 1, 32, 270, attention_every=2, delta_heads=(1, 1, 32))
    write_twin(path, shape, Type.Q8_0, Type.Q8_0, "template")
    return path.read_bytes()


@given(metadata=metadata, shapes=shapes)
def test_reads_what_the_gguf_library_writes(tmp_path, metadata, shapes):
    writer = gguf.GGUFWriter(tmp_path / "a.gguf", "llama")
    for key, value in metadata.items():
        value = list(value) if isinstance(value, tuple) else value
        writer.add_key_value(f"x.{key}", value, gguf.GGUFValueType.get_type(value))
    for number, shape in enumerate(shapes):
        writer.add_tensor(f"t{number}", np.zeros(shape, np.float16))
    finish_gguf(writer)

    header = read_header(tmp_path / "a.gguf")

    assert {key[2:]: value for key, value in header.metadata.items() if key.startswith("x.")} == metadata
    expected = [(t.name, tuple(t.shape), t.n_bytes) for t in gguf.GGUFReader(tmp_path / "a.gguf").tensors]
    assert [(t.name, t.shape, t.size) for t in header.tensors] == expected


@given(data=st.data())
def test_a_cut_file_is_called_incomplete(tmp_path, tiny_model, data):
    (tmp_path / "cut.gguf").write_bytes(tiny_model[: data.draw(st.integers(4, len(tiny_model) - 40))])
    with pytest.raises(RefusedError, match="incomplete"):
        read_header(tmp_path / "cut.gguf")


@given(damage=st.dictionaries(st.integers(0, 1100) | st.integers(4500, 6800), st.integers(0, 255), min_size=1))
def test_a_damaged_header_is_refused_or_read_within_the_file(tmp_path, tiny_model, damage):
    content = bytearray(tiny_model)
    for position, byte in damage.items():
        content[position] = byte
    (tmp_path / "bad.gguf").write_bytes(content)
    try:
        header = read_header(tmp_path / "bad.gguf")
        read_shape(header)
    except RefusedError:
        return
    assert all(tensor.offset + tensor.size <= len(content) for tensor in header.tensors)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><html>", "HTML page"),
        (b"\x10" + bytes(7) + b'{"a": {}}', "safetensors"),
        (b"just text", "not a GGUF"),
    ],
)
def test_a_stranger_is_named_for_what_it_is(tmp_path, content, cause):
    (tmp_path / "model.gguf").write_bytes(content)
    with pytest.raises(RefusedError, match=cause):
        read_header(tmp_path / "model.gguf")


def test_a_gguf_that_is_no_language_model_cannot_be_sized(tmp_path):
    with pytest.raises(RefusedError, match="not a language model"):
        read_shape(read_header(write_small_gguf(tmp_path / "a.gguf")))


def test_the_frognano_twin_has_the_published_parameter_count(twins):
    assert read_header(twins["frognano"]).parameters == 4_205_751_296
