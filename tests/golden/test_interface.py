"""No command, flag, choice or signature of a release is lost."""

import json

import pytest

from tests.golden.interface import api_lines, command_lines
from tests.golden.shapes import breaches, shape_of


@pytest.mark.parametrize(("name", "lines"), [("commands.txt", command_lines), ("api.txt", api_lines)])
def test_all_that_was_released_is_still_there(release, name, lines):
    assert sorted({*(release / name).read_text().splitlines()} - {*lines()}) == []


def test_every_command_with_json_has_a_shape(release):
    pinned = {name for path in release.glob("shapes/*.json") for name in json.loads(path.read_bytes())}
    commands = {line for line in (release / "commands.txt").read_text().splitlines() if line.endswith(" --json")}
    assert commands - {name.partition(":")[0] for name in pinned} == set()


@pytest.mark.parametrize(
    ("today", "found"),
    [
        ({"files": [{"added": 1, "new": 2}], "rate": 1, "image": "a"}, []),
        ({"files": [{"lines": 1}], "rate": 0.5, "image": None}, [".files[].added is gone"]),
        ({"files": [{"added": 1.5}], "rate": 0.5, "image": None}, [".files[].added was integer, and is number"]),
        ({"files": [{"added": 1}], "rate": None, "image": None}, [".rate was number, and is null"]),
    ],
)
def test_a_key_may_be_added_but_not_lost_or_retyped(today, found):
    released = {"files": [{"added": 1}], "rate": 0.5, "image": None}
    assert list(breaches({"x": shape_of([released])}, {"x": shape_of([today])})) == [f"x: {line}" for line in found]
