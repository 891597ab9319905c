"""Runs edgekit in a folder of its own, and notes what it prints and stores."""

import json
from collections import defaultdict
from contextlib import contextmanager

import pytest

from tests import peer
from tests.golden.shapes import shape_of
from tests.inprocess import call
from tests.standins.parrot import write_parrot
from tests.support import NO_DOCKER

SMALL = ("--gpu-layers", 0, "--threads", 1)


class Recorder:
    def __init__(self, root, monkeypatch):
        self.root, self.home, self.monkeypatch = root, root / "state", monkeypatch
        self.kept = {}  # the content of each golden file
        self._samples = defaultdict(list)
        (root / "models").mkdir()

    @property
    def shapes(self):
        return {name: shape_of(samples) for name, samples in sorted(self._samples.items())}

    def note(self, name, value):
        self._samples[name].append(value)
        return value

    def note_each(self, name, records):
        """Records that have a `type` get a shape for each."""
        return [self.note(f"{name}: {record['type']}", record) for record in records]

    def output(self, *arguments):
        done = call(*arguments)
        assert done.exit_code in (0, 1), done.stderr  # 1 may be a finding, such as the doctor's
        assert done.stdout, done.stderr
        return done.stdout

    def run_json(self, command, *arguments, variant=""):
        printed = json.loads(self.output(*command.split(), *arguments, "--json"))
        return self.note(f"{command} --json {variant}".strip(), printed)

    def stored(self, pattern, parse=json.loads):
        """Notes the files of this name in the state folder."""
        paths = sorted(self.home.glob(pattern))
        assert paths, f"Nothing is stored as {pattern}."
        for path in paths:
            self.note(pattern, parse(path.read_bytes()))
        return paths

    def keep(self, *paths):
        """They become golden files as they are now, under the names that they have in `root`."""
        for path in paths:
            for file in path.rglob("*") if path.is_dir() else [path]:
                if file.is_file():
                    self.kept[str(file.relative_to(self.root))] = file.read_bytes()

    def parrot(self, name, turns):
        template = (peer.source() / "models/templates/Qwen3.5-4B.jinja").read_text("utf-8")
        write_parrot(path := self.root / f"models/{name}.gguf", turns, template)
        return path


@contextmanager
def recording(root):
    with pytest.MonkeyPatch.context() as monkeypatch:
        recorder = Recorder(root := root.resolve(), monkeypatch)
        variables = {"EDGEKIT_HOME": recorder.home, "DOCKER_HOST": NO_DOCKER, "HF_HUB_CACHE": root / "hub"}
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(root / "hub"))
        monkeypatch.chdir(root)
        yield recorder
