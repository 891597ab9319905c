"""The promise of working offline, checked from outside: by a network namespace, and by watching the system calls."""

import json
import os
import pty
import re
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import click
import httpx2
import psutil
import pytest

from edgekit.cli import commands
from edgekit.quant.texts import held_out
from tests.editors.support import editor_with
from tests.inprocess import call
from tests.standins import checkpoints
from tests.standins.hub import serve_hub
from tests.standins.parrot import turn, xml_call
from tests.standins.wheels import repack_installed
from tests.support import FIXED_LINE, NO_DOCKER, PROJECT, git, sample_passes

pytestmark = pytest.mark.bubblewrap

UNPLUGGED = ("bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent")
DOWNLOADS = {"pull", "bundle wheels", "engine install", "sandbox build"}
LISTENERS = {"serve", "acp"}  # they run until they are ended
# In order: each finds what those before it left. `{}` marks a model that is only in the hub cache.
OFFLINE = {
    "models": "",
    "models list": "",
    "models default": "{}",
    "config": "",
    "inspect": "{}",
    "plan": "frognano",
    "profiles": "",
    "doctor": "",
    "sandbox": "",
    "tools": "",
    "eval": "../writer.gguf --only 01* --ctx 8192",
    "run": "Write --model ../writer.gguf --ctx 8192 --no-test",
    "diff": "",
    "apply": "",
    "undo": "",
    "redo": "",
    "sessions": "",
    "sessions list": "",
    "sessions export": "last",
    "sessions delete": "last --force",
    "explore": "Where? --model ../explorer.gguf --ctx 8192",
    "ask": "Where? --model ../explorer.gguf --ctx 8192 --no-think",
    "tui": "--ctx 8192",
    "bench": "{} --quick --repeats 1 --ctx 1024 --chart ../chart.svg",
    "convert": "../checkpoint -o ../f16.gguf",
    "quantize": "../f16.gguf --type Q8_0 -o ../q8.gguf",
    "quality": "../q8.gguf --base ../f16.gguf --text ../scored.txt",
    "bundle create": "{} -o ../bundle",
    "bundle verify": "../bundle",
    "bundle install": "../bundle",
    "models remove": "{}",
}
# Every process, so also the engine's native code and the sandbox.
WATCHER = ("strace", "-ff", "--seccomp-bpf", "-qq", "--signal=none", "--trace=socket,bind,connect")
# urllib3, which Docker's SDK imports, binds a socket to the loopback address to learn if IPv6 exists, and closes it.
IPV6_PROBE = re.compile(r'socket\(AF_INET6, .* = (\d+)\nbind\(\1, .*htons\(0\).*"::1".*\n')


@pytest.mark.slow
def test_a_laptop_with_only_python_and_no_route_installs_a_bundle_and_makes_a_patch(
    tmp_path, fixing_parrot, repository
):
    bundle, wheels, laptop = tmp_path / "my stick.bundle", repack_installed(tmp_path / "wheels"), tmp_path / "José B"
    made = call("bundle", "create", shutil.copy(fixing_parrot, wheels), "-o", bundle, "--wheels", wheels, "--json")
    assert made.exit_code == 0, made.stderr
    target = json.loads(made.stdout)["target"]
    assert target["cpu_features"] is not None  # the real engine said what it was compiled for
    assert target["least_release"]
    shutil.rmtree(wheels)
    laptop.mkdir()
    hidden = [part for place in {str(PROJECT), sys.prefix} - {sys.base_prefix} for part in ("--tmpfs", place)]

    def on_laptop(*argv):
        variables = {"HOME": str(laptop), "PATH": os.defpath, "DOCKER_HOST": NO_DOCKER}
        done = subprocess.run([*UNPLUGGED, *hidden, *argv], cwd=repository, env=variables, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    assert re.findall(r"(\S+):", on_laptop("cat", "/proc/net/dev")) == ["lo"]
    assert on_laptop("cat", "/proc/net/route").splitlines()[1:] == []
    assert "Installed" in on_laptop(Path(sys.executable).resolve(), "-S", bundle)
    bundle.unlink()
    options = ("--ctx", "8192", "--test", "python -m unittest", "--patch", "../fix", "--json")
    events = on_laptop(laptop / ".local/bin/edgekit", "run", "Fix it.", *options)

    start, *_, changes, _ = map(json.loads, events.splitlines())
    assert (start["sandbox"], changes["tests"]["outcome"], sample_passes(repository)) == ("bwrap", "passed", False)
    assert f"+{FIXED_LINE}" in (tmp_path / "fix").read_text()
    git(repository, "apply", "../fix")
    assert sample_passes(repository)


def names_of(group):
    for name, command in group.commands.items():
        if not isinstance(command, click.Group) or command.invoke_without_command:
            yield name
        if isinstance(command, click.Group):
            yield from (f"{name} {inner}" for inner in names_of(command))


def test_every_command_is_a_download_or_is_watched():
    assert set(names_of(commands)) == DOWNLOADS | LISTENERS | set(OFFLINE)


@pytest.mark.slow
def test_no_command_but_a_download_opens_an_internet_socket(tmp_path, fixing_parrot, parrot, repository):
    parrot(["See.\n<final_answer>\nstats.py:2-3\n</final_answer>"]).rename(tmp_path / "explorer.gguf")
    parrot([turn("Now.", xml_call("Bash", command="touch new")), turn("Good.", "Done.")]).rename(
        tmp_path / "writer.gguf"
    )
    checkpoints.save_dense(tmp_path / "checkpoint", num_hidden_layers=1, hidden_size=128, intermediate_size=128)
    (tmp_path / "scored.txt").write_text(held_out()[:2400], "utf-8")

    def internet_calls(name, arguments, variables):
        words = [*name.split(), *arguments.format("owner/name").split()]
        (logs := tmp_path / "calls" / name).mkdir(parents=True)
        argv = [*WATCHER, "-o", logs / "thread", sys.executable, "-m", "edgekit", *words]
        status, output = in_a_terminal(argv, repository, variables, typing=name == "tui")
        assert status == 0, output
        return logged_calls(logs)

    with serve_hub({"owner/name/m.gguf": fixing_parrot.read_bytes()}, tmp_path) as (variables, requests):
        port = variables["HF_ENDPOINT"].rpartition(":")[2]
        assert any(f"htons({port})" in line for line in internet_calls("pull", "{}", variables))  # the watcher sees
        requests.clear()
        found = {name: internet_calls(name, rest, variables) for name, rest in OFFLINE.items()}
    # To prove the sandbox, doctor starts servers of its own on the loopback.
    assert {*re.findall(r'"([\d.:a-f]{3,})"', "".join(found.pop("doctor")))} - {"::1"} == {"127.0.0.1"}
    assert (requests, {name: calls for name, calls in found.items() if calls}) == ([], {})


def logged_calls(logs):
    return re.findall(r".*AF_INET.*", "".join(IPV6_PROBE.sub("", log.read_text()) for log in logs.iterdir()))


def test_serve_only_listens_on_loopback_and_ends_quietly(tmp_path, parrot):
    (logs := tmp_path / "calls").mkdir()
    model = parrot([turn("Hm.", "Hello.")])
    argv = [*WATCHER, "-o", logs / "thread", sys.executable, "-m", "edgekit", "serve", "--model", model, "--port", "0"]
    with psutil.Popen([*argv, "--ctx", "2048"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", run.stdout.readline())[0]
            request = {"messages": [{"role": "user", "content": "Hi."}]}
            answer = httpx2.post(f"{url}/v1/chat/completions", json=request, timeout=60, trust_env=False)
        finally:
            run.children()[0].send_signal(signal.SIGINT)
        settings, log = run.stdout.read(), run.stderr.read()
    assert (answer.json()["choices"][0]["message"]["content"], run.returncode) == ("Hello.", 0)
    assert f"--openai-api-base {url}/v1" in settings
    assert re.search(r"POST /v1/chat/completions: \d+ prompt tokens \(0 cached\).*\n\Z", log)
    assert [call.partition("(")[0] for call in logged_calls(logs)] == ["socket", "bind"]


async def test_acp_opens_no_internet_socket(tmp_path, fixing_parrot, repository):
    (logs := tmp_path / "calls").mkdir()
    async with editor_with(fixing_parrot, repository, before=(*WATCHER, "-o", logs / "thread")) as editor:
        assert await editor.ask("Fix it.", "allow") == "end_turn"
    assert (sample_passes(repository), logged_calls(logs)) == (True, [])


def in_a_terminal(argv, folder, variables, *, typing):
    """With `typing`, it gives the TUI a task, and quits once a command has run."""
    script = [(b"0/8K", b"Fix it.\r"), (b"stats.py", b"\x03\x03")] if typing else []
    ours, theirs = pty.openpty()
    output, deadline = b"", time.monotonic() + 180
    options = {"stdin": theirs, "stdout": theirs, "stderr": theirs, "cwd": folder, "start_new_session": True}
    with subprocess.Popen(argv, env=variables | {"TERM": "xterm"}, **options) as run, os.fdopen(ours, "r+b", 0) as tty:
        os.close(theirs)
        with suppress(OSError):  # reading fails once the command has ended
            while time.monotonic() < deadline:
                output += tty.read(2**16) if select.select([tty], [], [], 1)[0] else b""
                if script and script[0][0] in output:
                    tty.write(script.pop(0)[1])
            os.killpg(run.pid, signal.SIGKILL)
        return run.wait(), output[-2000:].decode(errors="replace")
