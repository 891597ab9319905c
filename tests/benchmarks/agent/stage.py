"""What the parts of the benchmark share: twins with Qwen's vocabulary, and sessions recorded as engine requests."""

from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path

from edgekit.engine.load_request import load_request
from edgekit.engine.process import EngineProcess
from edgekit.engine.protocol import Generate, Generation
from edgekit.model.header import read_header
from edgekit.profiles.layout import Overrides
from edgekit.session.options import SessionOptions
from edgekit.session.session import Session
from tests import peer
from tests.benchmarks.agent.scripts import SESSIONS, Turn, write_project
from tests.standins.scripted import scripted_engines
from tests.standins.twin import SHAPES, SIZES, write_speaking_twin
from tests.support import plan_here

CONTEXT = 16_384


@dataclass(frozen=True)
class Recorded:
    turn: Turn
    request: Generate
    tokens: tuple[int, ...]


class Stage:
    def __init__(self, folder: Path, twin: str, llama_server: Path | None):
        self.folder, self._twin, self.llama_server = folder, twin, llama_server
        self._numbers = count()

    def scratch(self):
        return self.folder / f"scratch-{next(self._numbers)}"

    @cached_property
    def small(self):
        return self.write("small-hybrid-q4")

    @cached_property
    def large(self):
        return self.write(self._twin)

    @cached_property
    def load(self):
        return load_request(self.large, plan_here(read_header(self.large), Overrides(CONTEXT)))

    @contextmanager
    def engine(self):
        """The large twin, with a script of its own."""
        load = self.load
        with scripted_engines(self.scratch()) as script:
            process = EngineProcess()
        with process:
            process.call(load)
            yield process, script

    @contextmanager
    def session(self, model, repository=None, context=CONTEXT, **chosen):
        """With its script, and each reply so far: the request, the generation and the times."""
        options = SessionOptions(
            repository or write_project(self.scratch()), overrides=Overrides(context), test="", **chosen
        )
        with scripted_engines(self.scratch()) as script, Session(model, replace(options, sandbox="none")) as session:
            generate, made = session.backend.engine.generate, []

            def watched(request, stop):
                request = replace(request, prompt=request.prompt[:])
                for update in generate(request, stop):
                    if isinstance(update, Generation):
                        made.append((request, update, script.times))
                    yield update

            session.backend.engine.generate = watched
            yield session, script, made

    def record(self, name):
        turns = []
        with self.session(self.small) as (session, script, made):
            for task, scripted in SESSIONS[name]():
                script.set(turn.text for turn in scripted)
                *_, done = session.ask(task)
                assert (done.reason, done.steps) == ("finished", len(scripted))
                turns += scripted
        return [
            Recorded(turn, replace(request, saved_states=(), shared_prefix=None), generation.tokens)
            for turn, (request, generation, _) in zip(turns, made, strict=True)
        ]

    def write(self, name, shapes=SHAPES, words=None):
        shape, _, size = name.rpartition("-")
        template = (peer.source() / "models/templates/Qwen3.5-4B.jinja").read_text("utf-8")
        return write_speaking_twin(self.folder / f"{name}.gguf", shapes[shape], *SIZES[size], template, words)
