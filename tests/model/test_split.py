import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.model import split
from edgekit.model.header import read_header
from edgekit.model.shape import read_shape
from edgekit.system.errors import RefusedError
from tests.inprocess import call
from tests.standins.split import write_split
from tests.support import edgekit, json_lines, sample_passes


@pytest.fixture
def parts(fixing_parrot, tmp_path):
    return write_split(fixing_parrot, tmp_path / "mon modèle.gguf", 10, small_first_part=True)


def test_any_part_stands_for_the_whole_model(parts, fixing_parrot):
    whole = read_header(fixing_parrot)
    assert len(parts) > 2
    for part in parts:
        header = read_header(part)
        assert (header.paths, header.parameters) == (parts, whole.parameters)
        assert read_shape(header).layers == read_shape(whole).layers
    facts = json.loads(call("inspect", parts[1], "--json").stdout)
    assert (facts["parts"], facts["bytes"]) == (len(parts), sum(part.stat().st_size for part in parts))


@pytest.mark.slow
def test_the_agent_runs_on_it(parts, repository):
    options = ("--repo", repository, "--ctx", 8192, "--sandbox", "none", "--apply", "--json")
    assert json_lines(edgekit("run", "Fix the test.", "--model", parts[-1], *options))[-1]["reason"] == "finished"
    assert sample_passes(repository)


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda parts: parts[2].unlink(), "lacks mon modèle-00003-of"),
        (lambda parts: parts[2].write_bytes(parts[2].read_bytes()[:-99]), "00003-of.* is incomplete"),
        (lambda parts: parts[2].write_bytes(parts[1].read_bytes()), "do not make one model"),
        (lambda parts: parts.insert(0, parts[0].rename(parts[0].with_name("a.gguf"))), "found by name"),
    ],
)
def test_a_fault_in_one_part_is_named(parts, harm, message):
    harm(parts)
    with pytest.raises(RefusedError, match=message):
        read_header(parts[0])


@given(st.text() | st.builds(split.part_name, st.text(min_size=1), st.integers(0, 20), st.integers(0, 99999)))
def test_a_name_is_among_its_parts_which_all_agree(name):
    names = list(split.parts(name))
    assert name in names
    assert {split.first_part(other) for other in names} == {names[0]}
