"""Helpers that several test modules share."""

import json
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np

from edgekit.engine.memory_probe import MemoryProbe
from edgekit.profiles import confirm
from tests.standins.parrot import turn, xml_call

PROJECT = Path(__file__).resolve().parent.parent
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
NO_DOCKER = "unix:///nonexistent/docker.sock"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(24)
FIXED_LINE = "    return (ordered[middle] + ordered[~middle]) / 2"
FIX_SCRIPT = [
    turn("First, the tests.", xml_call("Bash", command="python -m unittest")),
    turn("The median is wrong.", xml_call("Read", file_path="stats.py")),
    turn(
        "An even count has two middles.",
        xml_call("Edit", file_path="stats.py", old_string="    return ordered[middle]", new_string=FIXED_LINE),
    ),
    turn("Check again.", xml_call("Bash", command="python -m unittest -v")),
    turn("They pass.", "The median now averages the two middle values."),
]


def edgekit(*arguments, **options):
    """Run the command as a user would. No input may end in a traceback."""
    argv = [sys.executable, "-m", "edgekit", *map(str, arguments)]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=900, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def json_lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def git(folder, *arguments, stdin=None):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.run(
        ["git", *identity, *arguments], cwd=folder, input=stdin, capture_output=True, check=True
    ).stdout


def commit_all(folder):
    git(folder, "init", "--quiet")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", "Start")


def sample_passes(folder):
    return subprocess.run([sys.executable, "-B", "-m", "unittest"], cwd=folder, capture_output=True).returncode == 0


def write_small_gguf(path, architecture="llama", tensor="token_embd.weight", **strings):
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in strings.items():
        writer.add_string(key, value)
    writer.add_tensor(tensor, np.ones((4, 32), np.float32))
    finish_gguf(writer)
    return path


def finish_gguf(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def plan_here(header, overrides):
    with MemoryProbe() as probe:
        return confirm.plan_here(probe, header, overrides)
