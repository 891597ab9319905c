"""The baseline: the model is handed the very function that the reference solution changes, and retried on the test."""

import re
from functools import partial
from threading import Event
from time import monotonic

from edgekit.agent.guided.answer import fenced
from edgekit.agent.guided.evidence import gather
from edgekit.agent.guided.sources import CodePiece, Sources
from edgekit.agent.guided.splice import SpliceError, is_answered, splice
from edgekit.agent.tools.tree import FileTree
from edgekit.agent.usage import UsageMeter
from edgekit.chat.backend import GenerationSettings, Request
from edgekit.chat.messages import SystemMessage, UserMessage
from edgekit.evaluation.environment import ALL_FILES
from edgekit.evaluation.grading import grade
from edgekit.session.options import SessionOptions
from edgekit.session.session import Session
from tests.agent.support import drain

_SYSTEM = SystemMessage("You are a helpful programming assistant.")
_TEST_SECONDS = 20
_LONGEST_REPLY = 600


def solve(model, env, validation, method):
    """Whether the hidden tests pass, the model's turns, tokens read and written, seconds, and its answers."""
    options = SessionOptions(env.project, sandbox=env.confinement, carry=ALL_FILES, overrides=method.overrides)
    with Session(model, options) as session:
        started, meter, answers = monotonic(), UsageMeter(), []
        tree = FileTree(session.copy.root, session.environment.sandbox.root)
        _passes(session)
        piece = _right_function(env.task, Sources(tree))
        prompt = _prompt(env.task.instruction, piece, gather(session.environment.tests.output, "", Sources(tree))[0])
        for number in range(method.tries):
            session.copy.restore(b"")
            request = Request(
                [_SYSTEM, UserMessage(prompt)],
                settings=GenerationSettings(thinking=False, seed=method.seed + 7919 * number),
                max_tokens=_LONGEST_REPLY,
                stop_when=partial(is_answered, piece),
            )
            meter.add(completion := drain(session.backend.complete(request, Event()))[1])
            answers.append(completion.message.content)
            try:
                tree.save(tree.inside(piece.path), splice(piece, answers[-1]))
            except SpliceError:
                continue
            session.copy.save()
            if _passes(session):
                break
        seconds, patch = monotonic() - started, session.copy.patch
    solved = grade(env, patch, validation.solution_files, method.time_factor).solved
    return solved, meter.steps, *meter.usage.figures()[:2], seconds, [prompt, *answers]


def _right_function(task, sources):
    patch = (task.folder / "solution/fix.patch").read_text("utf-8")
    path, start, hunk = re.search(r"(?ms)^--- a/(\S+)\n.*?^@@ -(\d+)[^\n]*\n(.*)", patch).groups()
    line = int(start) + next(at for at, text in enumerate(hunk.split("\n")) if text[:1] in ("+", "-"))
    source = sources.get(path)
    return CodePiece.of(source, source.definition_at(line) or source.definition_at(line - 1))


def _prompt(instruction, piece, evidence):
    language = piece.source.language.name
    return (
        f"{instruction}\n\nThe bug is in this function:\n{fenced(piece.code, language)}\n\n"
        f"This assertion fails:\n{fenced(evidence.test_code, language)}\n{evidence.failure.message}\n\n"
        "Say what is wrong, and then write the corrected function."
    )


def _passes(session):
    run = session.environment.tests.run(session.conversation.toolbox.budget(), Event(), _TEST_SECONDS, tidy=True)
    return drain(run)[1].outcome == "passed"
