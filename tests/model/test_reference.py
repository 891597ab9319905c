from pathlib import PurePosixPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.model.reference import HubReference, language_models, matching, parse


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" a/b\r\n", HubReference("a/b")),
        ("a/b:q4_k_m", HubReference("a/b", "q4_k_m")),
        ("a/b@v2/Q8/x.gguf", HubReference("a/b", "Q8/x.gguf", "v2")),
        ("hf.co/a/b:IQ2_M", HubReference("a/b", "IQ2_M")),
        ("hf://a/b/x.gguf", HubReference("a/b", "x.gguf")),
        ("https://huggingface.co/a/b/tree/main", HubReference("a/b")),
        ("HTTPS://huggingface.co/a/b/resolve/v2/my%20x.gguf?download=true", HubReference("a/b", "my x.gguf", "v2")),
        *((text, None) for text in ("llama", "models/x.gguf", "/a/b", "a/b/../x.gguf", "https://example.com/a/b")),
    ],
)
def test_names_as_people_paste_them(text, expected):
    assert parse(text) == expected


@given(st.lists(st.sampled_from(["hf.co/", "a/b", "/", ":", "@", "..", "%2e", "%2F", "blob/", "x.gguf"]) | st.text()))
def test_no_name_leads_out_of_its_repository(pieces):
    if name := parse("".join(pieces)):
        path = PurePosixPath(name.repository, name.revision, name.wanted)
        assert not path.is_absolute()
        assert ".." not in path.parts


def test_a_type_means_that_type_only_and_never_a_projector():
    files = ["m-Q4_K.gguf", "m-Q4_K_M.gguf", "m.BF16.gguf", "mmproj-m-f16.gguf", "m-imatrix.gguf", "../m-F16.gguf"]
    models = language_models([*files, "Q8_0/m-00001-of-00002.gguf", "Q8_0/m-00002-of-00002.gguf"])
    assert [matching(kind, models) for kind in ("q4_k", "F16", "bf16", "imatrix")] == [files[:1], [], files[2:3], []]
    assert matching("q8_0", models) == matching("M-00002-of-00002.gguf", models) == ["Q8_0/m-00001-of-00002.gguf"]
