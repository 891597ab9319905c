import pytest

from edgekit.model import textonly
from edgekit.model.header import read_header
from edgekit.system.errors import RefusedError
from tests.support import PNG, write_small_gguf


@pytest.mark.parametrize(
    "header",
    [{"architecture": "clip"}, {"general.type": "mmproj"}, {"clip.projector_type": "x"}, {"tensor": "v.blk.0.weight"}],
)
def test_vision_is_recognised_by_the_header_whatever_the_name(tmp_path, header):
    with pytest.raises(RefusedError, match="never trained or evaluated"):
        read_header(write_small_gguf(tmp_path / "model.gguf", **header))


def test_ollamas_combined_file_is_explained(tmp_path):
    with pytest.raises(RefusedError, match=r"Ollama.*edgekit pull"):
        read_header(write_small_gguf(tmp_path / "sha256-0a1b", "qwen35", "v.blk.0.attn_q.weight"))


def test_a_text_model_named_mmproj_is_accepted(tmp_path):
    assert read_header(write_small_gguf(tmp_path / "mmproj.gguf")).architecture == "llama"


def test_an_image_named_gguf_is_refused_as_an_image(tmp_path):
    (tmp_path / "a.gguf").write_bytes(PNG)
    with pytest.raises(RefusedError, match="is an image"):
        read_header(tmp_path / "a.gguf")


@pytest.mark.parametrize(
    "message",
    [
        "what is data:image/png;base64,iVBORw0KGgoAAAANSUhEUg",
        "look at @shots/Bug.PNG please",
        r"see @my\ shot.png",
        "'/home/me/Screen Shot.jpg' ",
        "/home/me/Screen\\ Shot.jpg",
        [{"type": "image_url"}],
    ],
)
def test_a_message_that_carries_an_image_is_refused(message):
    with pytest.raises(RefusedError, match="text-only"):
        textonly.check_message(message)


@pytest.mark.parametrize(
    "message",
    ["rename logo.png to icon.png", "parse data:image/png;base64, prefixes", "/api/avatar should return default.png"],
)
def test_naming_an_image_is_ordinary_text(message):
    assert textonly.check_message(message) is None
