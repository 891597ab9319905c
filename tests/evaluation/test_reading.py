"""Task folders, rewards and paths, as people write them."""

import json
import math
import re
from contextlib import suppress
from pathlib import Path

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from edgekit.evaluation.config import expand_env, parse_config
from edgekit.evaluation.relocation import relocated
from edgekit.evaluation.reward import parse_reward, read_reward
from edgekit.evaluation.task import CannotRunError, find_tasks
from edgekit.system.errors import RefusedError
from tests.evaluation.support import FILES, write_files, write_task
from tests.support import PNG

PLACES = {"/app": Path("/new/app"), "/tests": Path("/new/tests")}


def test_tasks_are_found_at_any_depth_and_chosen_by_name(tmp_path):
    for name in ("b", "set/Café 1", "set/café 2", ".hidden"):
        write_task(tmp_path / name)
    (tmp_path / "set/again").symlink_to(tmp_path)

    def names(*arguments):
        return [task.name for task in find_tasks(*arguments)]

    assert names(tmp_path) == ["b", "set/Café 1", "set/café 2"]
    assert names(tmp_path, ["*CAFÉ*", "set/café 1/"]) == ["set/Café 1", "set/café 2"]
    assert names(tmp_path / "b") == ["b"]
    with pytest.raises(RefusedError, match=r"No task is named c\. There are: b, "):
        names(tmp_path, ["b", "c"])


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("task.toml", None, "does not exist"),
        ("task.toml", "[verifier", "is not valid TOML"),
        ("task.toml", PNG, "is not UTF-8"),
        ("task.toml", "[agent]\ntimeout_sec = -1", "has a mistake.*agent.timeout_sec"),
        ("task.toml", "[verifier]\ntimeout_sec = nan", "has a mistake"),
        ("task.toml", "[environment]\nworkdir = 'app'", "has a mistake.*workdir"),
        ("task.toml", "[verifier.env]\n'A; b' = 'c'", "has a mistake"),
        ("instruction.md", None, "does not exist"),
        ("instruction.md", "<!-- a canary -->\n\n", "is empty"),
        ("instruction.md", "Fix it.".encode("utf-16"), "is not UTF-8"),
        ("tests/test.sh", None, "does not exist"),
        ("tests/test.sh", "", "is empty"),
    ],
)
def test_a_broken_file_is_named(tmp_path, name, content, complaint):
    write_task(tmp_path / "task", {name: content})
    with pytest.raises(RefusedError, match=f"{re.escape(name)} {complaint}"):
        find_tasks(tmp_path)


def test_the_canary_and_windows_marks_are_no_part_of_the_instruction(tmp_path):
    text = "\ufeff<!-- harbor-canary GUID 1 -->\r\n# CANARY 2\r\n\r\nFeed the canary.\r\nTwice.\r\n"
    (task,) = find_tasks(write_task(tmp_path, {"instruction.md": text, "task.toml": "\ufeff[agent]\r\ntimeout_sec=9"}))
    assert (task.instruction, task.config.agent.timeout_sec) == ("Feed the canary.\nTwice.", 9)


@pytest.mark.parametrize(
    ("changes", "need"),
    [
        ({"environment/Dockerfile": "FROM ubuntu"}, "a Dockerfile with no image"),
        ({"environment/docker-compose.yaml": "services: {}"}, "Docker Compose"),
        ({"task.toml": "[[steps]]\nname = 'one'", "instruction.md": None}, "several steps"),
        ({"task.toml": "[environment]\ngpus = 1\nos = 'Windows'"}, "a Windows container and a GPU"),
        ({"task.toml": "[verifier]\nenv = { KEY = '${API_KEY}' }"}, "your variable API_KEY"),
    ],
)
def test_what_cannot_be_given_is_named(tmp_path, changes, need):
    (task,) = find_tasks(write_task(tmp_path, changes))
    with pytest.raises(CannotRunError, match=need):
        task.check_supported()


def test_a_link_cannot_bring_the_tests_into_the_project(tmp_path):
    (task,) = find_tasks(write_task(tmp_path))
    (tmp_path / "environment/same.py").symlink_to("maths.py")
    task.check_supported()
    (tmp_path / "environment/peek").symlink_to("../tests")
    with pytest.raises(CannotRunError, match="peek links out of environment/"):
        task.check_supported()


def test_the_users_variables_stay_out(monkeypatch):
    monkeypatch.setenv("LEVEL", "secret")
    assert expand_env({"A": "${LEVEL:-2}", "B": "plain"}) == {"A": "2", "B": "plain"}


def test_a_digest_follows_each_file_but_not_the_folders_name_or_bytecode(tmp_path):
    def digest(name, changes):
        return find_tasks(write_task(tmp_path / name, changes))[0].digest

    assert digest("one", {}) == digest("two", {"tests/__pycache__/check.pyc": "x"})
    edits = [{name: text.replace("2", "3") + "# More"} for name, text in FILES.items()]
    assert len({digest(str(at), edit) for at, edit in enumerate([{}, *edits])}) == 1 + len(FILES)


_KEYS = st.sampled_from(["agent", "verifier", "environment", "solution", "timeout_sec", "env", "os", "workdir", "A"])
_VALUES = st.recursive(
    st.text(max_size=5) | st.floats() | st.integers(-9, 9) | st.booleans(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner, max_size=3),
    max_leaves=6,
)


@given(st.text(max_size=40) | st.dictionaries(_KEYS, _VALUES, max_size=3).map(tomli_w.dumps))
def test_any_config_is_usable_or_a_value_error(text):
    with suppress(ValueError):
        config = parse_config(text)
        assert 0 < config.verifier.timeout_sec < math.inf
        assert all(isinstance(need, str) for need in config.unsupported_features())


@pytest.mark.parametrize(
    ("files", "reward"),
    [
        ({"reward.txt": "\ufeff1\r\n"}, 1),
        ({"reward.txt": "0.5"}, 0.5),
        ({"reward.json": '{"reward": 1, "failures": 0}'}, 1),
        ({"reward.json": '{"style": 1, "correct": 0.5}'}, 0.5),
        ({"reward.txt": "0", "reward.json": '{"reward": 1}'}, 0),
        ({"reward.txt": "", "reward.json": '{"reward": 1}'}, None),
        ({"reward.txt": "inf"}, None),
        ({"reward.json": "{}"}, None),
        ({"other.txt": "1"}, None),
    ],
)
def test_rewards(tmp_path, files, reward):
    write_files(tmp_path / "logs", files)
    assert read_reward(tmp_path, "logs") == reward


def test_a_reward_is_not_read_through_a_link(tmp_path):
    write_files(tmp_path, {"logs/other": "1"})
    (tmp_path / "logs/reward.txt").symlink_to("other")
    assert read_reward(tmp_path, "logs") is None


@given(st.binary(max_size=20) | _VALUES.map(lambda value: json.dumps(value).encode()), st.booleans())
def test_any_reward_is_a_finite_number_or_none(content, is_json):
    reward = parse_reward(content, is_json=is_json)
    assert reward is None or math.isfinite(reward)


@pytest.mark.parametrize("text", ["cd /app", "in /app.", 'f"/app/{x}"', "A=/app:/tests/x", "${D:-/app}", "`/app/a`"])
def test_a_fixed_path_is_rewritten(text):
    assert relocated(text, PLACES) == text.replace("/app", "/new/app").replace("/tests", "/new/tests")


@pytest.mark.parametrize(
    "text", ["/apple", "/app.py", "/app-2", "./tests", "$(pwd)/tests", '"$ROOT"/tests', "${A}/app", "http://app/tests"]
)
def test_what_only_looks_like_one_is_not(text):
    assert relocated(text, PLACES) == text


@given(st.lists(st.sampled_from(["/app", "/tests", "/", ".", " ", '"', "$", "é", "\n", "-", ":"])).map("".join))
def test_rewriting_changes_nothing_else_and_nothing_twice(text):
    once = relocated(text, PLACES)
    assert once.replace("/new", "") == text
    assert relocated(once, PLACES) == once
