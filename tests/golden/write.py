"""Writes the golden files of the installed version: `python -m tests.golden.write`.

Run it at a release, on the released commit, and commit the new folder. An earlier release's folder is never written
again: its users still have those files and scripts.
"""

import json
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.evaluation.support import write_files
from tests.golden.interface import api_lines, command_lines
from tests.golden.placeholders import moved
from tests.golden.recorder import recording
from tests.golden.scenarios import SCENARIOS


def _played():
    for name, play in SCENARIOS.items():
        with TemporaryDirectory() as scratch, recording(Path(scratch)) as recorder:
            play(recorder)
        yield f"shapes/{name}.json", json.dumps(recorder.shapes, indent=0).encode() + b"\n"
        yield from ((file, moved(file, content, recorder.root, "")) for file, content in recorder.kept.items())


def write(folder):
    files = dict(_played())
    cpu = tomllib.loads(files["state/profiles/laptop.toml"].decode())["cpu"].encode()
    for name in ("state/profiles/laptop.toml", "state/measurements.json"):
        files[name] = files[name].replace(cpu, b"Example CPU")
    for name, lines in {"commands.txt": command_lines(), "api.txt": api_lines()}.items():
        files[name] = "".join(f"{line}\n" for line in lines)
    write_files(folder, files)


if __name__ == "__main__":
    if (release := Path(__file__).resolve().with_name("releases") / version("edgekit")).exists():
        sys.exit(f"{release} is written already. Raise the version first.")
    write(release)
