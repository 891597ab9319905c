import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.sandbox.policy import SandboxPolicy
from edgekit.sandbox.settings import SandboxSettings, config_file, read_settings
from edgekit.system.display import GIB
from edgekit.system.errors import RefusedError


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_the_general_part_the_projects_part_and_the_flags_add_up(repository, tmp_path, encoding, newline):
    config_file().write_text(
        f'version = 1\n[sandbox]\ncarry = ["a"]\nmemory = "1GiB"\nprocesses = 50\n'
        f'[projects."{repository}/"]\ncarry = ["b"]\nread_only = ["node_modules"]\nmemory = "3 gib"\nimage = "own"\n'
        f'[projects."{tmp_path}"]\ncarry = ["of another project"]\n',
        encoding,
        newline=newline,
    )
    settings = read_settings(repository, carry=("c",))
    assert (settings.carry, settings.read_only) == (("a", "b", "c"), (repository / "node_modules",))
    assert (settings.limits.memory, settings.limits.processes, settings.image) == (3 * GIB, 50, "own")
    assert read_settings(repository, "flag").image == "flag"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"[sandbox", "not valid TOML"),
        (b"[sandbox]\nreadonly = []", "unknown field `readonly`"),
        (b"[sandbox]\ncarry = 'a'", "Expected `array`"),
        (b"[sandbox]\nmemory = '1MiB'", "at least 64MiB"),
        (b"[sandbox]\nmemory = 'lots'", "lots"),
        (b"[projects.app]", "full path"),
        (b"[sandbox.variables]\n'A=B' = 'c'", "cannot name a variable"),
        (b"version = 2", "Update"),
        ("[sandbox]".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_mistake_is_named_with_the_file(repository, content, cause):
    config_file().write_bytes(content)
    with pytest.raises(RefusedError, match=rf"config\.toml.*{cause}"):
        read_settings(repository)


VALUES = st.text() | st.integers() | st.floats(0, 1e9) | st.lists(st.text(max_size=300), max_size=2)
KEYS = st.sampled_from(["image", "read_only", "carry", "memory", "processes", "growth", "cpus"])


@given(table=st.sampled_from(["sandbox", 'projects."/"', 'projects."~nobody-here"']), key=KEYS, value=VALUES)
def test_any_value_is_taken_or_refused(repository, table, key, value):
    config_file().write_text(f"[{table}]\n{key} = {json.dumps(value, ensure_ascii=False)}", "utf-8")
    with suppress(RefusedError):
        limits = SandboxPolicy.for_repository(repository, read_settings(repository)).settings.limits
        assert limits.memory > 0 < limits.processes


def test_a_project_cannot_widen_its_own_sandbox(repository, monkeypatch):
    for name in ("config.toml", "edgekit.toml", ".edgekit/config.toml"):
        (repository / name).parent.mkdir(exist_ok=True)
        (repository / name).write_text("[sandbox]\ncarry = ['.env']\n")
    monkeypatch.chdir(repository)
    assert read_settings(repository) == SandboxSettings()
    monkeypatch.setenv("EDGEKIT_HOME", ".edgekit")
    with pytest.raises(RefusedError, match="lies in the project"):
        read_settings(repository)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("/", "sockets"), ("/dev", "sockets"), ("../user", "home"), ("absent", "not a file"), ("link", "by a link")],
)
def test_some_paths_are_never_lent(repository, tmp_path, monkeypatch, name, cause):
    (tmp_path / "user/.ssh").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    (repository / "link").symlink_to(tmp_path / "user/.ssh")
    with pytest.raises(RefusedError, match=cause):
        SandboxPolicy.for_repository(repository, SandboxSettings(read_only=(repository / name,)))
