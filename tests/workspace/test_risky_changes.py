"""Changes that review points out."""

import pytest

from edgekit.workspace.risky_changes import flag_for_name
from tests.workspace.trees import LINES, Link, changed, write


@pytest.mark.parametrize(
    ("word", "paths"),
    [
        ("CI", [".github/workflows/test.yml", ".gitlab-ci.yml", "Jenkinsfile", ".ci/new\nline"]),
        ("hooks", [".husky/pre-push", ".pre-commit-config.yaml", "scripts/pre-commit", "a/.gitattributes"]),
        ("dependencies", ["requirements-dev.txt", "web/package.json", "uv.lock", "Cargo.toml", "setup.py", "go.mod"]),
        ("by itself", [".envrc", ".vscode/tasks.json", "sitecustomize.py"]),
    ],
)
def test_names_that_take_effect_unasked_are_flagged(word, paths):
    assert [path for path in paths if word not in (flag_for_name(path) or "")] == []


def test_ordinary_names_are_not():
    assert not any(map(flag_for_name, ["stats.py", "docs/ci.md", "test_setup.py", "lock.py", "github/workflows.py"]))


def test_deleting_or_renaming_counts_and_so_does_the_place_of_a_subfolder(repository):
    project = write(repository / ".github", {"workflows/a.yml": b"a\n", "workflows/b.yml": LINES})
    patch = changed(project, {"workflows": None, "b.off": LINES, "notes": b""}).patch
    flags = {change.path: change.flag for change in patch.files}
    assert flags == {"workflows/a.yml": "runs in CI", "b.off": "runs in CI", "notes": None}


def test_links_are_flagged_by_where_they_lead(tmp_path):
    write(tmp_path, {"a/top": Link(".."), "old": Link("/nowhere")})
    outside = {"absolute": "/nowhere", "a/up": "../../x", "chain": "old/x", "looks_inside": "a/top/../x"}
    inside = {"a/near": "../x", "through": "a/top/x", "loop": "loop"}
    links = outside | inside | {"hooks": ".git/hooks"}
    patch = changed(tmp_path, {name: Link(target) for name, target in links.items()}).patch
    assert {change.path: change.flag for change in patch.files} == (
        dict.fromkeys(outside, "links outside the project")
        | dict.fromkeys(inside)
        | {"hooks": "links into git's own folder"}
    )
