"""The agent reaches its model only through the backend."""

import json
import subprocess
import sys

from tests.support import PROJECT

# In a new interpreter, as other tests import llama_cpp into this one.
WATCHED_SESSION = """
import json, sys
from pathlib import Path

started = []
sys.addaudithook(lambda event, details: started.append(str(details[1])) if event == "subprocess.Popen" else None)

from edgekit.session.options import SessionOptions
from edgekit.session.session import Session
from tests.standins.backend import ScriptedBackend, ScriptedLoader
from tests.support import FIX_SCRIPT

model, repository = map(Path, sys.argv[1:])
options = SessionOptions(repository, sandbox="none", test="")
with Session(model, options, loader=ScriptedLoader(ScriptedBackend(FIX_SCRIPT))) as session:
    *_, done = session.ask("Fix the test.")
print(json.dumps([done.reason, started, list(sys.modules)]))
"""


def test_a_scripted_session_starts_no_engine_and_imports_no_llama_cpp(header_only, repository):
    argv = [sys.executable, "-c", WATCHED_SESSION, header_only, repository]
    reason, started, modules = json.loads(subprocess.check_output(argv, cwd=PROJECT))
    assert (reason, any("python -m unittest" in command for command in started)) == ("finished", True)
    assert [name for name in started + modules if "edgekit.engine.native" in name or "llama_cpp" in name] == []
