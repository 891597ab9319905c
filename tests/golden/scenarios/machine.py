"""Commands about this machine, its settings and its downloads."""

import json
import platform
import sys
import tomllib

import tomli_w

from edgekit import api
from tests.golden.scenarios.session import make_project
from tests.mcp_servers.support import ROGUE
from tests.standins.hub import serve_hub
from tests.standins.wheels import hollow_wheels
from tests.support import edgekit

_SANDBOX = {"image": "python:3.12", "read_only": ["lent"], "carry": ["*.local"], "variables": {"MODE": "test"}}
_LIMITS = {"memory": "2GiB", "processes": 64, "growth": "1GB", "cpus": 1.5}
# Only people write a config file, so this is one with every key.
_CONFIG = {
    "version": 1,
    "model": "frognano:IQ2_M",
    "agent": {"sandbox": "auto", "max_steps": 60, "think": True, "think_budget": 1024, "explore": True}
    | {"explorer": "smollm2", "checklist": False, "mcp": True, "speculate": False, "seed": 7},
    "engine": {"ctx": 8192, "gpu_layers": 3, "kv_type": "q8_0", "ubatch": 128, "threads": 2, "flash_attn": True}
    | {"load_mode": "mmap", "reserve": "1GiB"},
    "sandbox": _SANDBOX | _LIMITS,
    "projects": {"/another": _SANDBOX | _LIMITS},
    "mcp": {
        "sheets": {"command": "python sheets.py", "args": ["--quiet"], "tools": ["read"], "read_only": ["lent"]}
        | {"variables": {"MODE": "test"}, "confined": True, "timeout": 60, "start_timeout": 10},
        "words": {"command": ["python", "words.py"]},
    },
}


def play(recorder):
    recorder.run_json("doctor")
    _plans(recorder)
    _downloads(recorder)
    _wheels(recorder)
    _settings(recorder)


def _plans(recorder):
    (recorder.home / "profiles").mkdir(parents=True)
    (recorder.home / "profiles/broken.toml").write_text("?")
    (card := recorder.home / "profiles/card.toml").write_text(recorder.output("profiles", "gtx-1650"))
    recorder.note("profiles NAME", tomllib.loads(card.read_text()))
    recorder.keep(card)
    recorder.run_json("profiles")
    recorder.run_json("profiles", "card", variant="NAME")
    recorder.run_json("plan", "frognano", "--profile", "gpu-4gb", "--emit", "ollama")
    recorder.run_json("plan", "frognano:Q8_0", "--profile", "gpu-4gb", "--gpu-layers", 33, "--kv-type", "q4_0")
    recorder.note("api.plan", api.plan("frognano", profile="gpu-4gb"))


def _downloads(recorder):
    files = {"owner/name/m-Q4_K_M.gguf": recorder.parrot("parrot", ["Hello."]).read_bytes()}
    with serve_hub(files, recorder.root) as (environment, _):
        recorder.note("pull --json", json.loads(edgekit("pull", "owner/name:Q4_K_M", "--json", env=environment).stdout))
    (recorder.home / "models").mkdir()
    (recorder.home / "models/damaged.gguf").write_text("?")
    recorder.run_json("models")
    recorder.run_json("models list")
    recorder.run_json("models remove", "owner/name:Q4_K_M")


def _wheels(recorder):
    here = f"{'macosx_11_0' if sys.platform == 'darwin' else 'linux'}_{platform.machine()}"
    wheels = hollow_wheels(recorder.root / "wheels", here, f"cp3{sys.version_info.minor}")
    recorder.monkeypatch.setenv("PIP_NO_INDEX", "1")
    recorder.monkeypatch.setenv("PIP_FIND_LINKS", wheels.as_uri())
    recorder.run_json("bundle wheels", wheels)
    model = recorder.parrot("FrogNano-4B", ["Hello."])  # by that name, it gets a catalog entry
    recorder.run_json("bundle create", model, "--wheels", wheels, "-o", "laptop.bundle", variant="--wheels")
    recorder.run_json("bundle verify", "laptop.bundle", variant="with wheels")
    recorder.run_json("bundle install", "laptop.bundle", "--no-wheels")
    recorder.stored("models/*/manifest.json")
    recorder.stored("models/*/catalog.json")


def _settings(recorder):
    project, config = make_project(recorder.root / "project"), recorder.home / "config.toml"
    (project / "lent").mkdir()
    config.write_text(tomli_w.dumps(_CONFIG))
    recorder.run_json("config")
    recorder.keep(config)

    servers = {"plain": {"command": ["python", ROGUE], "start_timeout": 120}, "absent": {"command": "no-such-program"}}
    config.write_text(tomli_w.dumps({"sandbox": _SANDBOX | _LIMITS, "mcp": servers}))
    recorder.run_json("sandbox", "--repo", project)
    config.write_text(tomli_w.dumps({"mcp": servers}))
    recorder.run_json("sandbox", "--repo", project)
    recorder.run_json("tools", "--repo", project)
