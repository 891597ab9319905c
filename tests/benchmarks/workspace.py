"""How soon a workspace is ready, and how long the patch takes after a step, beside plain cp and git."""

import argparse
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from edgekit.session.store.folder import SessionFolder
from edgekit.session.working_copy import WorkingCopy
from edgekit.system import storage
from edgekit.workspace.nofollow import remove_tree
from tests.benchmarks.measuring import row
from tests.support import git

FILES_PER_FOLDER = 20
STEPS = 3


def name_of(number):
    folder = number // FILES_PER_FOLDER
    return f"package{folder // 25}/module{folder}/file{number}.py"


def commit(folder):
    """With no `git gc` left running behind the next measurement."""
    git(folder, "init", "--quiet")
    git(folder, "add", "--all")
    git(folder, "-c", "gc.auto=0", "-c", "maintenance.auto=false", "commit", "--quiet", "--message", "Start")


def write_project(root, count):
    """Files that all differ, of 4 kB on average."""
    chance = random.Random(0)
    lines = [f"value_{number} = compute({chance.getrandbits(64)})\n" for number in range(5000)]
    for number in range(count):
        path = root / name_of(number)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"# {number}\n" + "".join(chance.choices(lines, k=chance.randint(10, 185))))
    commit(root)
    git(root, "gc", "--quiet")  # as in a clone
    time.sleep(2)  # a file saved more recently is always copied again


def read_all(root, count):
    """So that every run starts with the project in the page cache."""
    for number in range(count):
        (root / name_of(number)).read_bytes()


def edit(root, step):
    for number in range(3):
        with (root / name_of(100 * step + number)).open("a") as file:
            file.write("edited = True\n")
    (root / f"new{step}.py").write_text("new = True\n")


def timed(seconds, action):
    started = time.perf_counter()
    result = action()
    seconds.append(time.perf_counter() - started)
    return result


def run_edgekit(project, ready, diff, again):
    """Each later session finds a file that the user has edited, and the copy of the one before."""
    first = timed(ready, lambda: WorkingCopy(project, SessionFolder.new()))
    for step in range(STEPS):
        edit(first.root, step)
        timed(diff, first.save)
    assert len(first.patch.files) == 4 * STEPS
    first.set_aside()  # its patch is still unapplied
    for _ in range(2):
        os.utime(project / name_of(0))
        copy = timed(again, lambda: WorkingCopy(project, SessionFolder.new()))
        assert (copy.workspace.patch().files, (copy.root / "new0.py").exists()) == ((), False)
        copy.release()
    return storage.home()


def run_peer(project, ready, diff, _again):
    """It leaves out the project's .git, as edgekit does."""
    copy = Path(tempfile.mkdtemp(dir=project.parent))
    sources = [path for path in project.iterdir() if path.name != ".git"]
    timed(ready, lambda: (subprocess.run(["cp", "-a", *sources, copy], check=True), commit(copy)))
    for step in range(STEPS):
        edit(copy, step)
        timed(diff, lambda: (git(copy, "add", "--all"), git(copy, "diff", "--cached")))
    return copy


def compare(count, repeats):
    seconds, loads = defaultdict(list), []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["EDGEKIT_HOME"] = f"{scratch}/home"
        write_project(project := Path(scratch, "project").resolve(), count)
        for _ in range(repeats):
            for run in (run_edgekit, run_peer):
                os.sync()  # or one run would pay for the writes of the last
                read_all(project, count)
                remove_tree(run(project, *(seconds[what, run] for what in ("ready", "diff", "again"))))
                loads.append(os.getloadavg()[0])
    samples = [seconds[what, run] for what in ("ready", "diff") for run in (run_edgekit, run_peer)]
    samples.insert(2, seconds["again", run_edgekit])
    cells = (f"{statistics.median(some):.2f} ({min(some):.2f} to {max(some):.2f})" for some in samples)
    row(f"{count:,}", *cells, f"{statistics.median(loads):.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, nargs="+", default=[10_000, 100_000], help="at least 300")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    row(
        "Files",
        "Ready, s",
        "cp and git, s",
        "A later session, s",
        "Diff after a step, s",
        "git add and diff, s",
        "Load",
    )
    row(*["---"] * 7)
    for count in options.files:
        compare(count, options.repeats)


if __name__ == "__main__":
    main()
