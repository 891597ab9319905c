"""Between them, these run every command that has --json, and write every stored format."""

from tests.golden.scenarios import agent, machine, models, session

SCENARIOS = {"agent": agent.play, "machine": machine.play, "models": models.play, "session": session.play}
