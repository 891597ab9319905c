"""Seconds to the first token in a new process, with and without saved state. Loading the weights is left out."""

import os
from time import perf_counter

from edgekit.system import storage
from tests.benchmarks.agent.scripts import logger_session, write_project
from tests.benchmarks.agent.server import serving
from tests.benchmarks.measuring import row

_ANSWER = "Yes.\n</think>\n\nDone."


def compare(stage):
    repository = write_project(stage.scratch())
    [(task, turns)] = logger_session()

    def first_turn(task, script=(_ANSWER,), **chosen):
        _evict(storage.home().rglob("*.state"))
        with stage.session(stage.large, repository, **chosen) as (session, scripted, made):
            scripted.set(script)
            *_, done = session.ask(task)
        return made[0][0].prompt, made[0][1], done.session

    def show(case, prompt, without, saved):
        row(case, f"{len(prompt):,}", f"{without:.2f}", f"{saved:.2f}", f"{without / saved:.0f}")

    row("Case", "Prompt tokens", "Re-reading, s", "From saved state, s", "Times sooner")
    _, cold, _ = first_turn(task)
    prompt, warm, name = first_turn(task, [turns[0].text, _ANSWER])
    show("edgekit, new session", prompt, cold.first_token_seconds, warm.first_token_seconds)
    prompt, warm, _ = first_turn("Go on.", resume=name)
    for state in storage.home().rglob("*.state"):
        state.unlink()
    longer, cold, _ = first_turn("Go on.", resume=name)
    # The second resume had one more short turn to read, which is not held against it.
    show("edgekit, resume", prompt, cold.first_token_seconds * len(prompt) / len(longer), warm.first_token_seconds)
    if stage.llama_server:
        show("llama-server, slot restored by hand", prompt, *_served(stage, list(prompt), warm.prompt_tokens_evaluated))


def _served(stage, prompt, new):
    saving = "--slot-save-path", stage.folder
    with serving(stage.llama_server, stage.load, *saving) as server:
        started = perf_counter()
        server.post("/completion", prompt=prompt[:-new], n_predict=0)
        without = perf_counter() - started
        server.post("/slots/0?action=save", filename="slot.state")
        without += server.post("/completion", prompt=prompt, n_predict=1)["timings"]["prompt_ms"] / 1000
    _evict([stage.folder / "slot.state"])
    with serving(stage.llama_server, stage.load, *saving) as server:
        started = perf_counter()
        server.post("/slots/0?action=restore", filename="slot.state")
        server.post("/completion", prompt=prompt, n_predict=1)
        return without, perf_counter() - started


def _evict(paths):
    """From the page cache, as after a restart."""
    for path in paths:
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
