"""All the time of a task that is not llama.cpp's graph, for each token, as one conversation grows."""

import shutil
from itertools import cycle
from statistics import median
from time import perf_counter

import llama_cpp.llama

from tests.benchmarks.agent.scripts import Turn, explaining_session, write_project
from tests.benchmarks.measuring import row

DEPTHS = (4096, 16_384, 65_536, 131_072)
_REPEATS = 5


def measure(stage):
    repository = write_project(stage.scratch())
    shutil.copy(llama_cpp.llama.__file__, repository)
    offsets = cycle(range(1, 2200, 200))
    [(question, [answer])] = explaining_session()
    probe = [Turn("other", "Let me see what is here.", calls=(("Glob", {"pattern": "*.py"}),)), answer]
    row("Context, tokens", "Overhead, ms a token", "llama.cpp, ms a token")
    with stage.session(stage.small, repository, context=DEPTHS[-1] + 16_384) as (session, script, made):
        for depth in DEPTHS:
            while session.history.context_tokens < depth - 1000:
                read = "Read", {"file_path": "llama.py", "offset": next(offsets), "limit": 200}
                script.set([Turn("other", "More.", calls=(read,)).text, Turn("other", "Seen.", "Read.").text])
                list(session.ask("Read on."))
            samples = [_timed(session, script, made, question, probe) for _ in range(_REPEATS)]
            row(
                f"{session.history.context_tokens:,}",
                *(f"{1000 * median(column):.2f}" for column in zip(*samples, strict=True)),
            )
        assert not session.history.compactions


def _timed(session, script, made, question, probe):
    script.set(turn.text for turn in probe)
    made.clear()
    started = perf_counter()
    *_, done = session.ask(question)
    seconds, computing = perf_counter() - started, sum(times["computing"] for *_, times in made)
    return (seconds - computing) / done.generated_tokens, computing / done.generated_tokens
