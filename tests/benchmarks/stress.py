"""Kill `edgekit apply`, `undo` and `redo` at random moments, and run pairs of applies at once. Counts what is lost."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from edgekit.session.store import write_ahead
from edgekit.session.store.folder import SessionFolder
from edgekit.session.store.undo_stack import StepStack
from edgekit.workspace.nofollow import remove_tree
from tests.benchmarks.measuring import row
from tests.cli.test_changes import store_session
from tests.workspace.trees import LINES, Link, read, write

FILES = 60
START = {f"in/{n % 6}/{n}": b"%d\n" % n + LINES for n in range(FILES)} | {"file": b"file", "gone/deep": b"deep"}
CHANGES = {name: content + b"agent\n" for name, content in list(START.items())[:FILES:2]}
CHANGES |= {"file/inner": b"1", "gone": Link("in"), "new/deep/x": b"x", "in/1/1": None, "moved": START["in/1/1"]}


def start(*words, stderr=subprocess.DEVNULL):
    argv = [sys.executable, "-m", "edgekit", *words]
    return subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=stderr, start_new_session=True)


def kills(scratch, count, chance):
    """Most of a run is its start, so kills are timed from the journal's entry or from the first change."""
    project, seen = write(scratch / "project", START), Counter()
    folder, before = store_session(project, CHANGES), read(project)
    patch, after, seconds = folder.read_patch(), read(folder.workspace / "copy"), 0.1

    def progress():
        return (project / "in/1/1").exists(), (project / "moved").exists(), is_early and bool(folder.unfinished_apply)

    while seen["kills"] < count:
        forwards, is_early = ["apply", "redo"] if StepStack(folder.redo).top() else ["apply"], chance.random() < 0.5
        at_first = progress()
        verb = "undo" if read(project) == after else chance.choice(forwards)
        with (scratch / "stderr").open("wb") as stderr, start(verb, folder.name, stderr=stderr) as process:
            while process.poll() is None and progress() == at_first:
                time.sleep(0.001)
            time.sleep(chance.uniform(0, seconds if is_early else seconds / 4))
            process.kill()
        if process.returncode > 0:
            print(f"{verb} failed after {seen['kills']} kills: {(scratch / 'stderr').read_text()}", flush=True)
        was_in_journal = bool(folder.unfinished_apply)
        seconds *= 1.01 if was_in_journal else 0.9  # so that the kills keep covering the whole of it
        files = {name: value for name, value in read(project).items() if ".edgekit-" not in name}
        list(write_ahead.recover_all())
        is_right = (read(project), folder.read_patch()) in ((before, patch), (after, b""))
        seen["kills"] += process.returncode < 0
        seen["in the journal"] += was_in_journal
        seen["with only some files changed"] += files not in (before, after)
        seen["failed"] += process.returncode > 0
        seen["wrong or lost"] += not is_right
        if not is_right:
            break
    return seen


def pairs(scratch, count):
    """Both change the same files, at different lines, and each adds its own."""
    seen, names = Counter(), list(START)[:FILES]
    for _ in range(count):
        project = write(scratch / "project", START)
        top = store_session(project, {name: b"one\n" + START[name] for name in names[:40]} | {"in/one": b"1"})
        end = store_session(project, {name: START[name] + b"two\n" for name in names[20:]} | {"in/two": b"2"})
        both = {name: b"one\n" * (at < 40) + START[name] + b"two\n" * (at >= 20) for at, name in enumerate(names)}
        codes = [process.wait() for process in [start("apply", folder.name) for folder in (top, end)]]
        seen["pairs"] += 1
        seen["failed"] += codes != [0, 0]
        seen["wrong or lost"] += read(project) != START | both | {"in/one": b"1", "in/two": b"2"}
        for path in (project, *(folder.path for folder in SessionFolder.all())):
            remove_tree(path)
    return seen


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--pairs", type=int, default=200)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder).resolve()
        os.environ["EDGEKIT_HOME"] = str(scratch / "home")
        results = [kills(scratch / "kills", options.kills, random.Random(0)), pairs(scratch / "pairs", options.pairs)]
    for seen in results:
        row(*(f"{what}: {number:,}" for what, number in seen.items()))
    sys.exit(any(seen["wrong or lost"] or seen["failed"] for seen in results))


if __name__ == "__main__":
    main()
