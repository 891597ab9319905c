"""What today's code prints and stores has every key of a release, with the same type."""

import json

import pytest

from tests.golden.recorder import recording
from tests.golden.scenarios import SCENARIOS
from tests.golden.shapes import breaches


@pytest.fixture(scope="module", params=SCENARIOS)
def played(request, tmp_path_factory):
    with recording(tmp_path_factory.mktemp(request.param)) as recorder:
        SCENARIOS[request.param](recorder)
    return request.param, recorder.shapes


def test_no_key_is_lost_or_retyped(played, release):
    name, shapes = played
    assert list(breaches(json.loads((release / f"shapes/{name}.json").read_bytes()), shapes)) == []
