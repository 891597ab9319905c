"""What the TUI costs, on a pseudo-terminal: its start, decode speed beside `run`, and a long day's keys and memory."""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from edgekit.system.display import MIB
from tests.agent.conftest import COMMON_WORDS, TINY_HYBRID
from tests.benchmarks.agent.scripts import Turn, write_project
from tests.benchmarks.agent.stage import CONTEXT, Stage
from tests.benchmarks.measuring import EDGEKIT, row
from tests.benchmarks.tui.terminal import Terminal
from tests.standins.scripted import Script

MARK, BACKSPACE = "§", "\x7f"  # a key that nothing else puts on the screen
READY = "F1 help"
TURNS_PER_TASK = 10
ANSWER = Turn(
    "other",
    "The question is how entries leave the cache.",
    "## Eviction\n\nThe **oldest** entry goes first:\n\n```python\nwhile self.size > self.capacity:\n"
    "    self.state.popitem(last=False)\n```\n\n- `capacity` is in bytes\n- a hit moves an entry to the end",
)


class Scripted:
    """Starts `edgekit` on one project and one script."""

    def __init__(self, stage, model, *options):
        self.script = Script(stage.scratch())
        self.script.folder.mkdir()
        (notes := self.script.folder / "tasks.jsonl").touch()
        self._notes = notes
        self._options = ("--model", model, "--repo", write_project(stage.scratch()), "--no-test", *options)

    @property
    def tasks(self):
        return [json.loads(line) for line in self._notes.read_text().split("\n")[:-1]]

    def start(self, *command):
        program = (sys.executable, "-m", "tests.benchmarks.tui.program", self.script.folder)
        return Terminal(*program, *command, *self._options)

    def send(self, terminal, task, turns):
        self.script.set(turn.text for turn in turns)
        before = len(self.tasks)
        terminal.type(f"{task}\r")
        terminal.wait_until(lambda: len(self.tasks) > before)
        assert self.tasks[-1]["steps"] == len(turns)
        terminal.pause(0.3)


def spread(values, digits):
    low, middle, high = statistics.quantiles(values, n=4)
    return f"{middle:.{digits}f} ({low:.{digits}f}-{high:.{digits}f})"


def key_milliseconds(terminal):
    """Until the character is written to the terminal."""
    for _ in range(40):
        started = time.perf_counter()
        terminal.type(MARK)
        terminal.wait_for(MARK)
        yield (time.perf_counter() - started) * 1000
        terminal.pause(0.1)
        terminal.type(BACKSPACE)
        terminal.pause(0.1)


def start(stage):
    """From the command to the echo of a key that was typed as soon as the prompt was drawn."""
    model, project, seconds = stage.large, write_project(stage.scratch()), []
    for _ in range(9):
        with Terminal(*EDGEKIT, "tui", "--model", model, "--repo", project) as terminal:
            terminal.wait_for("a task, then press Enter")
            terminal.type(MARK)
            terminal.wait_for(MARK)
            seconds.append(time.perf_counter() - terminal.started)
    row("Seconds until the prompt takes a key", spread(seconds, 2))


def decode(stage):
    """The same answer in alternation. The TUI stays open, and each `run` resumes one conversation of its own."""
    tui, run = (Scripted(stage, stage.large, "--ctx", CONTEXT, "--no-speculate") for _ in range(2))
    with tui.start("tui") as terminal:
        terminal.wait_for(READY)
        for number in range(6):
            tui.send(terminal, "Explain eviction.", [ANSWER])
            run.script.set([ANSWER.text])
            with run.start("run", "Explain eviction.", *["--resume"] * bool(number)) as other:
                other.wait_until(lambda: not other.is_running)
    row("Program", "Decode, tokens/s", "Its own CPU use, % of a core")
    for name, program in (("TUI", tui), ("run", run)):
        speeds, shares = zip(*((task["decode_tps"], 100 * task["cpu"]) for task in program.tasks), strict=True)
        row(name, spread(speeds, 2), spread(shares, 1))
    ratios = [ours["decode_tps"] / peer["decode_tps"] for ours, peer in zip(tui.tasks, run.tasks, strict=True)]
    row("Ratio", spread(ratios, 3), "")


def working_turns(number):
    for step in range(TURNS_PER_TASK - 1):
        line = 1 + (number * TURNS_PER_TASK + step) % 140
        calls = [
            ("Read", {"file_path": "llama_cache.py", "offset": line, "limit": 4}),
            ("Bash", {"command": f"seq {line} {line + 8}"}),
            ("Glob", {"pattern": f"*{line}.py"}),
        ]
        yield Turn("other", f"Step {step}.", calls=(calls[step % len(calls)],))
    yield ANSWER


def day(stage):
    tui = Scripted(stage, stage.write("tiny-q4", {"tiny": TINY_HYBRID}, COMMON_WORDS), "--ctx", 8192)
    row("Turns", "Key, ms", "Slowest", "Memory, MiB", "Idle CPU, % of a core", "Bytes drawn when idle")
    with tui.start("tui") as terminal:
        terminal.wait_for(READY)
        for turns in (0, 100, 250, 500, 750, 1000):
            while (done := len(tui.tasks)) * TURNS_PER_TASK < turns:
                tui.send(terminal, f"Task {done}: explain eviction.", list(working_turns(done)))
            keys = list(key_milliseconds(terminal))
            terminal.pause(1)
            terminal.process.cpu_percent()
            drawn, idle = terminal.pause(5), terminal.process.cpu_percent()
            row(turns, spread(keys, 1), f"{max(keys):.0f}", terminal.process.memory_info().rss // MIB, idle, drawn)


def main():
    parts = {part.__name__: part for part in (start, decode, day)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--twin", default="frognano-q4")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["EDGEKIT_HOME"] = f"{scratch}/home"
        stage = Stage(Path(scratch), options.twin, None)
        for name in options.parts:
            parts[name](stage)


if __name__ == "__main__":
    main()
