"""HumanEval pass@1 (Chen et al., 2021; MIT licence). The problems are fetched from PyPI's `human-eval`."""

import gzip
import json
import re
import subprocess
import sys
import tempfile
import zipfile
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


def complete(engine, start, problem):
    """The function's body, decoded greedily with no chat template. `start` is the text of the model's BOS, if any."""
    # Most tokenizers join a line break to the indentation after it, so the model must write both.
    prompt, body, stop = engine.call(Tokenize((start + problem["prompt"].rstrip(),))), "", Event()
    for update in engine.stream(Generate(prompt, _LONGEST_BODY, Sampling(top_k=1)), stop):
        body += update if isinstance(update, str) else ""
        if _AFTER_BODY.search(body):
            stop.set()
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
    """Whether the model solves each of every n-th problem, by the problem's id."""
    chosen = problems()[::every]
    assert passes(chosen[0], "\n" + chosen[0]["canonical_solution"])
    assert not passes(chosen[0], "\n    pass")
    with EngineProcess() as engine:
        loaded = engine.call(Load(model, context=1024, threads=read_host().cores, ubatch=512))
        start = loaded.bos_text if loaded.adds_bos else ""
        return {problem["task_id"]: passes(problem, complete(engine, start, problem)) for problem in chosen}
