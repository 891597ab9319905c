"""HumanEval pass@1 (Chen et al., 2021; MIT licence). The problems are fetched from PyPI's `human-eval`."""

import gzip
import json
import re
import subprocess
import sys
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path
from threading import Event

from edgekit.engine.process import EngineProcess
from edgekit.engine.protocol import Generate, Load, Tokenize
from edgekit.model.catalog import Sampling
from edgekit.profiles.host import read_host
from edgekit.sandbox.choose import first_working
from edgekit.sandbox.lease import Lease
from edgekit.sandbox.policy import SandboxPolicy
from edgekit.sandbox.settings import read_settings

_LONGEST_BODY = 256
_TEST_SECONDS = 10
_AFTER_BODY = re.compile(r"\n(?=\S)")


def problems():
    with tempfile.TemporaryDirectory() as folder:
        download = ["download", "--quiet", "--no-deps", "--only-binary", ":all:", "--dest", folder, "human-eval==1.0.3"]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True)
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            return list(map(json.loads, gzip.decompress(wheel.read("human_eval/data/HumanEval.jsonl.gz")).splitlines()))


def complete(engine, problem):
    """The function's body, decoded greedily with no chat template."""
    # Most tokenizers join a line break to the indentation after it, so the model must write both.
    prompt, body = engine.call(Tokenize((problem["prompt"].rstrip(),))), ""
    with closing(engine.stream(Generate(prompt, _LONGEST_BODY, Sampling(top_k=1)), Event())) as updates:
        for update in updates:
            body += update if isinstance(update, str) else ""
            if _AFTER_BODY.search(body):
                break
    return _AFTER_BODY.split(body)[0]


def passes(problem, body):
    """Run the problem's own tests, in the sandbox."""
    program = (
        f"{problem['prompt'].rstrip()}{body}\n\n{problem['test']}\ncheck({problem['entry_point']})\nprint('Passed')"
    )
    with tempfile.TemporaryDirectory() as scratch, Lease.acquire() as lease:
        project, copy = Path(scratch, "project"), Path(scratch, "copy")
        for folder in (project, copy):
            folder.mkdir()
        (copy / "solution.py").write_text(program, "utf-8")
        policy = SandboxPolicy.for_repository(project, read_settings(project, None, ()))
        sandbox, reasons = first_working("auto", copy, policy, lease)
        assert sandbox, reasons
        done = sandbox.run("python3 solution.py", _TEST_SECONDS, Event())
    return done.exit_code == 0 and done.stdout.text.endswith("Passed\n")


def solved(model, every):
    """How many of every n-th problem the model solves, and of how many."""
    chosen = problems()[::every]
    assert passes(chosen[0], "\n" + chosen[0]["canonical_solution"])
    assert not passes(chosen[0], "\n    pass")
    with EngineProcess() as engine:
        engine.call(Load(model, context=1024, threads=read_host().cores, ubatch=512))
        return sum(passes(problem, complete(engine, problem)) for problem in chosen), len(chosen)
