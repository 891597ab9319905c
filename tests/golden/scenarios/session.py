"""One session that has every kind of event, record and undo step."""

import asyncio
import json

import msgspec

from edgekit.profiles.layout import Overrides
from edgekit.session.options import SessionOptions
from edgekit.tui.app import EdgekitApp
from tests.evaluation.support import write_files
from tests.golden.recorder import SMALL
from tests.standins.parrot import turn, xml_call
from tests.support import commit_all, git
from tests.tui.support import User

PROJECT = {"notes.txt": "one\ntwo\n", "old.txt": "moved\n", "gone.txt": "deleted\n", ".gitignore": "*.local\n"}
TEST = "grep -q zwei notes.txt"
_EVERY_CHANGE = (
    "mkdir tests; mv old.txt tests/new.txt; rm gone.txt; ln -s notes.txt link; printf '\\0' > blob; "
    "echo six > requirements.txt; chmod +x notes.txt; touch made.local; seq 300"
)
WORK = [
    turn("Change much.", xml_call("Bash", command=_EVERY_CHANGE)),
    turn("That may do.", "It is done."),
    turn("The test wants more.", xml_call("Edit", file_path="notes.txt", old_string="two", new_string="zwei")),
    turn("Now it passes.", "Translated."),
]
_SEARCH = [xml_call("Glob", pattern="*.txt"), "Here.\n<final_answer>\nnotes.txt:1-2\nghost.txt:1-2\n</final_answer>"]
_FOLLOW_UP = [turn("One more.", xml_call("Write", file_path="second.txt", content="é")), turn("Enough.", "Written.")]


def make_project(folder):
    commit_all(write_files(folder, PROJECT))
    return folder


def play(recorder):
    project = make_project(recorder.root / "project")
    write_files(recorder.root, {"project/secret.local": "", "lent/data.txt": ""})
    explorer = recorder.parrot("explorer", _SEARCH)
    first = recorder.parrot("first", [turn("Look.", xml_call("Explore", query="Where are the notes?")), *WORK])
    second = recorder.parrot("second", _FOLLOW_UP)

    def run(*arguments):
        printed = recorder.output("run", *arguments, *SMALL, "--repo", project, "--json")
        events = recorder.note_each("run --json", map(json.loads, printed.splitlines()))
        assert events[-1]["reason"] == "finished", events[-1]
        return events[-1]["session"]

    recorder.run_json("explore", "Where are the notes?", "--model", explorer, "--repo", project, "--ctx", 8192, *SMALL)
    kept = ("--explorer", explorer, "--read-only", "lent", "--carry", "secret.local", "--mcp", "--think-budget", 500)
    name = run("Translate the notes.", "--model", first, "--ctx", 8192, "--test", TEST, *kept)
    recorder.stored("sessions/*/workspace/original.json", lambda data: list(json.loads(data).values()))
    recorder.stored("sessions/*/workspace/lent.json")
    recorder.run_json("apply", name)
    run("Add a file.", "--resume", name, "--model", second, "--ctx", 5120, "--no-test")  # too small, so it compacts
    asyncio.run(_use_the_tui(second, project, recorder.home / "sessions" / name))

    recorder.run_json("sessions")
    recorder.run_json("sessions list")
    (log,) = recorder.home.glob("sessions/*/session.jsonl")
    recorder.note_each("sessions/*/session.jsonl", map(json.loads, log.read_bytes().splitlines()))
    recorder.stored("sessions/*/undo/*.apply", _apply_record)
    for pattern in ("changes.patch", "undo/*.turn", "undo/*.discard"):
        recorder.stored(f"sessions/*/{pattern}", bytes)
    recorder.keep(log, log.with_name("changes.patch"), log.with_name("undo"), *recorder.stored("theme.json"))
    recorder.kept |= _project_as_patches(project)
    recorder.run_json("undo", name)
    recorder.run_json("undo", name)


async def _use_the_tui(model, project, folder):
    """Nothing else discards, or chooses a theme."""
    app = EdgekitApp(
        model, SessionOptions(project, resume=folder.name, overrides=Overrides(5120, gpu_layers=0, threads=1))
    )
    try:
        async with app.run_test() as pilot:
            user, patch = User(pilot), folder / "changes.patch"
            await user.send("/theme")
            await user.send("!echo more >> second.txt")  # a turn that starts from a patch
            await user.send("/discard")
            await user.until(lambda: not patch.exists())
            await user.send("!echo third > third.txt")
            await user.until(patch.exists)
            await user.rests()
    finally:
        app.close_sessions()


def _apply_record(data):
    """A swap is an array, so its places stand for keys."""
    record = msgspec.msgpack.decode(data)
    return record | {"swaps": [dict(enumerate(swap)) for swap in record["swaps"]]}


def _project_as_patches(project):
    """As the session found it and as the apply left it. Unlike a folder, a patch holds links and modes anywhere."""
    git(project, "add", "--all")
    start = git(project, "diff-tree", "--root", "--patch", "--no-commit-id", "HEAD")
    return {"project/start.patch": start, "project/applied.patch": git(project, "diff", "--cached", "--binary")}
