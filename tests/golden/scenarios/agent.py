"""The agent, through `edgekit.api`."""

from edgekit import api
from tests.golden.scenarios.session import TEST, WORK, make_project


def play(recorder):
    model, project = recorder.parrot("parrot", WORK), make_project(recorder.root / "project")
    with api.Agent(model, project, test=TEST, context=6144, max_steps=4, seed=0) as agent:
        recorder.note_each("Agent.ask", agent.ask("Translate the notes."))
        recorder.note("Agent.patch", agent.patch)
        for _ in range(6):
            events = recorder.note_each("Agent.ask", agent.ask("Long tasks fill the context. " * 30))
            if any(event["type"] == "compacted" for event in events):
                break
