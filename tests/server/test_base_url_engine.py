"""The agent on edgekit's own server."""

import json
import shutil

import pytest

from edgekit.server.access import Access
from tests.inprocess import call
from tests.server.support import running
from tests.standins.parrot import turn, xml_call
from tests.standins.scripted import scripted_engines
from tests.support import FIX_SCRIPT, FIXED_LINE, sample_passes

KEY = "s3cret-key"


@pytest.fixture(scope="module")
def workstation(speaker, module_home):
    with scripted_engines(module_home / "script") as script, running(speaker, Access(api_key=KEY), 16_384) as served:
        served.say = lambda *turns: script.set(turns)
        yield served


@pytest.fixture
def remotely(workstation, repository, monkeypatch):
    monkeypatch.setenv("EDGEKIT_API_KEY", KEY)
    monkeypatch.chdir(repository)
    return lambda *arguments: call(*arguments, "--base-url", workstation.url)


def test_a_repair_reads_no_token_twice_and_says_that_code_leaves(workstation, remotely, repository):
    workstation.say(*FIX_SCRIPT)
    done = remotely("run", "Fix it.", "--json", "--apply")
    start, *events = map(json.loads, done.stdout.splitlines())
    steps = [event for event in events if event["type"] == "step"]
    assert (done.exit_code, sample_passes(repository), len(steps)) == (0, True, len(FIX_SCRIPT))
    assert (start["model"], start["plan"]) == ("speaker", {"base_url": f"{workstation.url}/v1", "context": 16_384})
    assert f"leave this machine: they are sent to {workstation.url}/v1, unencrypted" in done.stderr
    assert (
        sum(step["prompt_tokens_evaluated"] + step["generated_tokens"] for step in steps) <= steps[-1]["context_tokens"]
    )


def test_the_key_is_stored_nowhere_and_a_resume_connects_only_when_asked(workstation, remotely, home):
    workstation.say(turn("Look.", xml_call("Bash", command="env")), turn("So.", "Done."), turn("So.", "Still done."))
    first = remotely("run", "Look.", "--sandbox", "none", "--no-test")
    unasked, asked = call("run", "More.", "--resume"), remotely("run", "More.", "--resume", "--sandbox", "none")
    assert ("EDGEKIT_HOME=" in first.stdout, "Give --base-url again" in unasked.stderr) == (True, True)
    assert "Still done." in asked.stdout
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert KEY not in first.output + asked.output + stored.decode(errors="replace")


def test_a_question_is_answered(workstation, remotely):
    workstation.say(turn("Look.", xml_call("Read", file_path="stats.py")), turn("So.", "It sorts."))
    assert remotely("ask", "What does median do?").stdout.strip() == "It sorts."


def test_a_guided_repair_stops_the_server_at_the_end_of_the_code(workstation, remotely, repository):
    code = (repository / "stats.py").read_text().replace("    return ordered[middle]", FIXED_LINE)
    workstation.say(f"```python\n{code[code.index('def median') :]}```\n" + "And so on. " * 3000)
    done = remotely("run", "Fix the median.", "--strategy", "guided", "--no-think", "--apply")
    assert (done.exit_code, sample_passes(repository)) == (0, True), done.output


def test_an_evaluation_names_the_server(workstation, remotely):
    workstation.say(turn("No.", "I give up."))
    done = remotely("eval", "--only", "01*", "--json")
    (score,) = json.loads(done.stdout)["models"]
    assert (score["model"], score["path"], score["attempts"]) == ("speaker", f"{workstation.url}/v1", 1)
    assert "leave this machine" in done.stderr


def test_a_wrong_key_or_model_is_refused(remotely, monkeypatch):
    assert "It has: speaker." in remotely("ask", "Why?", "--model", "other").stderr
    monkeypatch.setenv("EDGEKIT_API_KEY", "wrong")
    assert "Check EDGEKIT_API_KEY" in remotely("ask", "Why?").stderr


def test_no_file_and_no_variable_turns_it_on(workstation, repository, home, monkeypatch):
    monkeypatch.chdir(repository)
    for name in ("EDGEKIT_BASE_URL", "EDGEKIT_AGENT_BASE_URL", "OPENAI_BASE_URL"):
        monkeypatch.setenv(name, workstation.url)
    (repository / "config.toml").write_text(f'[agent]\nbase_url = "{workstation.url}"\n')
    requests = len(workstation.log)
    assert call("ask", "Why?", "--model", "missing.gguf").exit_code == 2
    shutil.copy(repository / "config.toml", home)
    assert "unknown field `base_url`" in call("ask", "Why?").stderr
    assert len(workstation.log) == requests
