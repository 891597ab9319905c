"""The real clients: how each is installed and run, and what a scripted model says to it."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from edgekit.cli.serve import client_settings
from tests.standins.parrot import turn, xml_call
from tests.support import FIXED_LINE

TASK = "In stats.py, median is wrong for a list of even length. Fix it."
FOLLOW_UP = "Is anything else wrong?"
_PYTHON = {"aider": "aider-chat==0.86.2", "mini": "mini-swe-agent==2.4.6"}
_NODE = ("opencode-ai@1.19.5", "@openai/codex@0.177.3")
_OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MSWEA_CONFIGURED": "true",
    **{f"OPENCODE_DISABLE_{name}": "1" for name in ("AUTOUPDATE", "MODELS_FETCH", "SHARE", "LSP_DOWNLOAD")},
}
_OLD_LINE = "    return ordered[middle]"
_COMMANDS = ("python3 -m unittest", "cat stats.py", f"sed -i 's|^{_OLD_LINE[:-8]}.*|{FIXED_LINE}|' stats.py")
_THOUGHT = "I will take this one step at a time, and check what each step shows before I go on to the next."
_ANSWERS = [turn(_THOUGHT, "The median now averages the two middle values."), turn(_THOUGHT, "Nothing else is.")]


@dataclass(frozen=True)
class Client:
    runs: tuple[str, ...]  # what follows the command that `serve` prints: for the task, and for a follow-up
    turns: list[str]


def _shell(tool, argument, *more, **others):
    commands = (*_COMMANDS, _COMMANDS[0], *more)
    return [turn(_THOUGHT, xml_call(tool, **{argument: command}, **others)) for command in commands]


_AIDER = "--yes-always --no-analytics --no-check-update --no-show-model-warnings --no-pretty stats.py"
_CODEX = "-c analytics.enabled=false -c check_for_update_on_startup=false -c 'web_search=\"disabled\"' exec"
_UNCONFINED = "--dangerously-bypass-approvals-and-sandbox"  # it runs only the script's commands, in a scratch project
_BLOCK = f"stats.py\n```python\n<<<<<<< SEARCH\n{_OLD_LINE}\n=======\n{FIXED_LINE}\n>>>>>>> REPLACE\n```"
CLIENTS = {
    "aider": Client(
        (
            f"{_AIDER} --edit-format diff -m '{TASK}'",
            f"{_AIDER} --edit-format diff --restore-chat-history -m '{FOLLOW_UP}'",
        ),
        [turn(_THOUGHT, _BLOCK), _ANSWERS[1]],
    ),
    "mini-swe-agent": Client(
        (f"--yolo --exit-immediately --task '{TASK}'",),
        _shell("bash", "command", "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"),
    ),
    "opencode": Client(
        (f"run '{TASK}'", f"run --continue '{FOLLOW_UP}'"),
        [*_shell("bash", "command", description="The next step"), *_ANSWERS],
    ),
    "Codex CLI": Client(
        (f"{_CODEX} {_UNCONFINED} '{TASK}'", f"{_CODEX} resume --last {_UNCONFINED} '{FOLLOW_UP}'"),
        [*_shell("exec_command", "cmd"), *_ANSWERS],
    ),
}
AIDER_UNSCRIPTED = f"{_AIDER} --no-auto-commits --map-tokens 0 -m '{TASK}'"


def install(folder):
    for name, requirement in _PYTHON.items():
        if not (folder / name / "bin" / name).exists():
            subprocess.run([sys.executable, "-m", "venv", folder / name], check=True)
            subprocess.run([folder / name / "bin/pip", "install", "--quiet", "--no-compile", requirement], check=True)
    if not (folder / "node_modules/.bin/codex").exists():
        subprocess.run(["npm", "install", "--silent", "--prefix", folder, *_NODE], check=True)


def run(name, arguments, served, project, home, folder):
    """With the very settings that `serve` prints, an empty home, and no variable of ours."""
    printed = client_settings(served.url, served.serving.name, served.serving.model.context, "none")
    settings = dict(entry.strip().split(":\n  ") for entry in printed)
    programs = [*(folder / own / "bin" for own in _PYTHON), folder / "node_modules/.bin"]
    path = os.pathsep.join(map(str, [*programs, Path(shutil.which("node")).parent, os.defpath]))
    home.mkdir(exist_ok=True)
    return subprocess.run(
        ["sh", "-c", f"{next(iter(settings.values()))}; {settings[name]} {arguments}"],
        cwd=project,
        env={"HOME": str(home), "PATH": path, "LANG": "C.UTF-8"} | _OFFLINE,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )
