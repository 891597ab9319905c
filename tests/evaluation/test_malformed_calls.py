"""Malformed calls are counted from a real session's log."""

from edgekit.agent.events import Step
from edgekit.evaluation.attempt import count_malformed
from tests.standins.parrot import turn, xml_call


def test_invalid_and_cut_calls_count_but_failed_calls_and_empty_replies_do_not(scripted_session):
    turns = [
        turn("One.", xml_call("Read", file_path="absent.py")),
        turn("Two.", "<tool_call>\n<function=Bash>\n<parameter=command>\nls"),
        turn("Three.", xml_call("Glob", pattern="*.py")),
        "Four.\n</think>",
        turn("Five.", xml_call("Glob", pattern="*.md") + xml_call("Read", offset="1")),
    ]
    with scripted_session(max_steps=5) as session:
        session.backend.turns = turns
        counts = [
            count_malformed(session.journal.conversation())
            for event in session.ask("Look around.")
            if isinstance(event, Step)
        ]
        assert [*counts[1:], count_malformed(session.journal.conversation())] == [0, 1, 1, 1, 2]
