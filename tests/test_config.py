import json
import re
import shutil
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.cli import agent, defaults
from edgekit.model import store
from edgekit.sandbox.settings import read_settings
from edgekit.system import config
from edgekit.system.display import GIB
from edgekit.system.errors import RefusedError
from tests.inprocess import call, hub_cache  # noqa: F401 (a fixture)
from tests.support import PROJECT, edgekit, json_lines

KEYS = [f"agent.{key}" for key in config.AgentTable.__struct_fields__]
KEYS += [f"engine.{key}" for key in config.EngineTable.__struct_fields__]


@pytest.fixture
def options_of(monkeypatch, fixing_parrot, repository):
    """What `run` hands to its session."""

    def read(*flags):
        seen = []

        def stop(_model, options, _on_event, loader=None):
            seen.append(options)
            raise RefusedError("far enough")

        monkeypatch.setattr("edgekit.ops.agent.open_session", stop)
        done = call("run", "Hi", "--model", fixing_parrot, "--repo", repository, *flags)
        assert seen, done.stderr
        return seen[0]

    return read


def test_a_command_reads_the_file_once(scripted_model, repository, monkeypatch):
    config.config_file().write_text("[engine]\nctx = 8192\n")
    reads, parse = [], config.tomllib.loads
    monkeypatch.setattr(config.tomllib, "loads", lambda text: reads.append(text) or parse(text))
    done = call("run", "Hi", "--model", scripted_model(["Done."]), "--repo", repository, "--sandbox", "none")
    assert (done.exit_code, reads.count("[engine]\nctx = 8192\n")) == (0, 1)


def test_every_key_has_its_flag():
    assert all(defaults.option_for(key, agent.tui) for key in KEYS)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_flags_over_environment_over_file(options_of, monkeypatch, encoding, newline):
    text = '[agent]\nspeculate = false\nthink = false\n[engine]\nctx = 1024\nthreads = 1\nubatch = 64\nkv_type = "Q8_0"'
    config.config_file().write_text(f'{text}\nreserve = "1 gib"', encoding, newline=newline)
    for name, value in {
        "ENGINE_CTX": "2048",
        "ENGINE_THREADS": " 2",
        "ENGINE_UBATCH": "",
        "AGENT_THINK": "Yes",
    }.items():
        monkeypatch.setenv(f"EDGEKIT_{name}", value)
    options = options_of("--ctx", 4096)
    assert (options.overrides.context, options.overrides.threads, options.overrides.ubatch) == (4096, 2, 64)
    assert (options.overrides.kv_type, options.reserve, options.speculate, options.thinking) == (
        "q8_0",
        GIB,
        False,
        True,
    )
    assert options_of("--speculate").speculate
    shown = json.loads(call("config", "--json").stdout)["settings"]
    assert (shown["engine.ctx"]["source"], shown["engine.ubatch"]["value"]) == ("EDGEKIT_ENGINE_CTX", 64)


def test_a_default_does_not_contradict_a_flag(options_of):
    config.config_file().write_text('[agent]\nthink = false\nsandbox = "bwrap"\nexplorer = "absent"')
    options = options_of("--think-budget", 9, "--sandbox-image", "own", "--no-explore")
    assert (options.thinking, options.sandbox, options.explorer) == (None, "auto", None)


def test_a_resumed_session_keeps_its_own_values(options_of, fixing_parrot, repository):
    config.config_file().write_text(
        f'model = "{fixing_parrot}"\n[agent]\nsandbox = "none"\nmax_steps = 1\n[engine]\nctx = 8192'
    )
    start, *_, done = json_lines(edgekit("run", "Fix the test.", "--repo", repository, "--json"))
    assert (start["sandbox"], start["plan"]["context"], done["reason"]) == ("none", 8192, "max_steps")
    config.config_file().write_text('model = "absent"\n[agent]\nthink = false\nchecklist = true\nmax_steps = 7')
    options = options_of("--resume")
    assert (options.thinking, options.checklist, options.max_steps) == (None, None, 7)


def test_the_settings_apply_to_a_plan_for_this_machine_only(fixing_parrot):
    config.config_file().write_text("[engine]\nctx = 1024")
    here, there = (call("plan", fixing_parrot, "--json", *flags) for flags in ((), ("--profile", "cpu-8gb")))
    assert json.loads(here.stdout)["context"] == 1024 < json.loads(there.stdout)["context"]


def test_the_model_comes_from_the_environment_then_the_file_then_the_last_choice(home, fixing_parrot, monkeypatch):
    store.set_default(fixing_parrot)
    beside = shutil.copy(fixing_parrot, home / "mon modèle.gguf")
    config.config_file().write_text('model = "mon modèle.gguf"', "utf-8")
    assert store.resolve(None) == beside
    assert call("config").stderr == ""
    assert "is used until" in call("models", "default", fixing_parrot).stderr
    monkeypatch.setenv("EDGEKIT_MODEL", "frognano")
    with pytest.raises(RefusedError, match="EDGEKIT_MODEL names the model, but frognano is not downloaded"):
        store.resolve(None)
    assert "frognano is not downloaded" in call("config").stderr


def test_the_environment_overrides_the_sandboxs_limits(repository, monkeypatch):
    config.config_file().write_text(f'[projects."{repository}"]\nmemory = "1GiB"\nprocesses = 50', "utf-8")
    monkeypatch.setenv("EDGEKIT_SANDBOX_PROCESSES", "60")
    limits = read_settings(repository).limits
    assert (limits.memory, limits.processes) == (GIB, 60)
    monkeypatch.setenv("EDGEKIT_SANDBOX_MEMORY", "lots")
    with pytest.raises(RefusedError, match="EDGEKIT_SANDBOX_MEMORY: lots"):
        read_settings(repository)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[engine]\nctx = 5", "engine.ctx: 5 is not in the range"),
        ("[engine]\ncontext = 4096", "unknown field `context`"),
        ('[engine]\nreserve = "1"', "not a size"),
        ('[sandbox]\nmemory = "lots"', "lots"),
        ('[agent]\nsandbox = "jail"', "agent.sandbox: 'jail' is not one of"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(text, cause, fixing_parrot):
    config.config_file().write_text(text)
    for done in (call("config"), call("run", "Hi", "--model", fixing_parrot)):
        assert (done.exit_code, "config.toml" in done.stderr) == (2, True)
        assert cause in done.stderr


def test_the_manuals_example_is_valid():
    example = re.findall(r"(?s)```toml\n(.*?)```", (PROJECT / "docs/models.md").read_text("utf-8"))[0]
    config.config_file().write_text(example)
    assert "is valid" in call("config").stdout


@given(key=st.sampled_from(["model", *KEYS]), value=st.text() | st.integers() | st.booleans() | st.just("x" * 5000))
def test_any_value_is_taken_or_refused(key, value):
    config.config_file().write_text(f"{key} = {json.dumps(value, ensure_ascii=False)}", "utf-8")
    assert call("config").exit_code in (0, 2)
    with suppress(RefusedError):
        store.resolve(None)
