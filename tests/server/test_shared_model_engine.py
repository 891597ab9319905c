"""`run`, `ask` and `explore` use the model that `edgekit serve` holds."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from edgekit.profiles.layout import Overrides
from edgekit.session import served
from edgekit.session.options import SessionOptions
from tests.server.support import wait_for
from tests.support import edgekit, json_lines

URL = "http://127.0.0.1:1"  # never connected to


@contextmanager
def serving(model, *options):
    argv = [sys.executable, "-m", "edgekit", "serve", "--model", model, "--port", "0", "--ctx", "8192", *options]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            assert server.stdout.readline().startswith("Serving")
            yield server
        finally:
            server.kill()


def test_a_run_uses_the_server_and_loads_its_own_model_once_that_is_killed(fixing_parrot, repository, home):
    def run(*options):
        done = edgekit("run", "--model", fixing_parrot, "--repo", repository, "--json", *options)
        assert "leave this machine" not in done.stderr
        return done.returncode, json_lines(done)[0]["plan"]

    with serving(fixing_parrot):
        wait_for(lambda: any(home.glob("servers/*/server.json")))
        status, plan = run("Fix it.")
    assert (status, plan["base_url"][:17], plan["context"], plan["gpu_layers"]) == (0, "http://127.0.0.1:", 8192, 0)
    status, plan = run("--resume")
    assert (status, "base_url" in plan, list(home.glob("servers/*"))) == (0, False, [])


@pytest.fixture
def model(header_only, tmp_path):
    return Path(shutil.copy(header_only, tmp_path))


@pytest.mark.parametrize(
    ("servers", "ours", "is_used"),
    [
        ({}, {}, True),
        ({"overrides": Overrides(8192)}, {}, True),
        ({"overrides": Overrides(8192)}, {"overrides": Overrides(8192), "seed": 1}, True),
        ({}, {"thinking": False}, True),
        ({"overrides": Overrides(8192)}, {"overrides": Overrides(4096)}, False),
        ({}, {"speculate": False}, False),
        ({}, {"thinking_budget": 100}, False),
        ({"thinking": False}, {}, False),
    ],
)
def test_a_server_is_used_unless_it_lacks_what_is_asked_for(model, servers, ours, is_used):
    with served.announce(URL, model, SessionOptions(**servers), {}):
        assert bool(served.loader_for(model, SessionOptions(**ours))) == is_used
    assert not served.loader_for(model, SessionOptions(**ours))


def test_only_the_very_file_counts_under_any_name(model, tmp_path):
    (link := tmp_path / "lïnk.gguf").symlink_to(model)
    with served.announce(URL, model, SessionOptions(), {}):
        assert served.loader_for(link, SessionOptions())
        assert not served.loader_for(Path(shutil.copy2(model, tmp_path / "b.gguf")), SessionOptions())
        os.utime(model, (1, 1))
        assert not served.loader_for(model, SessionOptions())


@pytest.mark.parametrize("url", ["http://192.0.2.1:8080", "http://example.invalid:8080", 7])
def test_a_record_cannot_send_code_to_another_machine(model, home, url):
    with served.announce(URL, model, SessionOptions(), {}):
        (record,) = home.glob("servers/*/server.json")
        record.write_text(json.dumps(json.loads(record.read_bytes()) | {"url": url}))
        assert not served.loader_for(model, SessionOptions())


@pytest.mark.parametrize(
    ("chosen", "has_state", "is_used"), [({}, False, True), ({}, True, False), ({"thinking_budget": 9}, False, False)]
)
def test_a_resume_keeps_its_own_cache_and_way_to_reason(model, scripted_session, chosen, has_state, is_used):
    with scripted_session(model=model, **chosen) as session:
        session.do("Go.", "Done.")
    if has_state:
        session.journal.folder.state.touch()
    with served.announce(URL, model, SessionOptions(), {}):
        assert bool(served.loader_for(model, SessionOptions(resume=session.name))) == is_used
