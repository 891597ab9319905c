"""One guided try: show a piece, splice the answer in, test it, and keep it or drop it."""

import re
from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from edgekit.agent import events
from edgekit.agent.events import Event
from edgekit.agent.guided import locate, mentions, prompt
from edgekit.agent.guided.answer import fenced
from edgekit.agent.guided.callgraph import reachable
from edgekit.agent.guided.evidence import Evidence, gather
from edgekit.agent.guided.sources import CodePiece, Sources
from edgekit.agent.guided.splice import SpliceError, is_answered, splice
from edgekit.agent.tools.output import truncate_middle
from edgekit.chat.backend import Request
from edgekit.chat.messages import SystemMessage, UserMessage
from edgekit.code import testlog
from edgekit.code.languages import language_of
from edgekit.code.testfiles import configures_test_runner, is_test_script
from edgekit.session.project_tests import TIMEOUT_SECONDS
from edgekit.session.task import TaskContext
from edgekit.session.tries import TryResult
from edgekit.system.errors import cause_of

_MOST_MISSES = 3  # pieces in a row whose change is dropped, after which a try ends
_SHARE_WORTH_SHOWING = 0.5  # of the likeliest piece's score
_SHARE_OF_A_CALLER = 0.7
CHANCE_OF_A_RETRY, CHANCE_AFTER_A_MISS = 0.25, 0.4  # that a later try asks for the same piece, in the easy tier
_PROSE_TOKENS = 300
_NEW_CODE_TOKENS = 1200
_SHORTEST_TEST_LIMIT = 20  # seconds; a change may loop for ever
_LONGEST_RECALLED = 600  # characters
_TRYING_AGAIN = re.compile(r"\W*(please )?(go on|continue|keep (going|trying)|(try )?again|retry)\W*", re.IGNORECASE)
_NO_CHANGE = "I found no change to make."
_NOTHING_TO_SHOW = "Nothing points to any code. Name the file or the function, or give a failing test with --test."
_NOTHING_TO_GO_BY = "The tests failed only after the model's changes, so there is no failure to start from."
_PASSED_BEFORE = "The tests pass already, so they cannot show that the task is done. Review the change closely."


@dataclass(frozen=True)
class _State:
    """The project with some changes, and what its tests then say."""

    result: TryResult
    evidence: Sequence[Evidence] = ()
    ranking: dict[CodePiece, float] | None = None


class GuidedRepair:
    def __init__(self, task: TaskContext, tries: int) -> None:
        self._tries = tries
        self._task, self._text = task, task.history.current_task()
        if _TRYING_AGAIN.fullmatch(self._text):
            self._text = next((one for one in reversed(task.history.tasks()) if not _TRYING_AGAIN.fullmatch(one)), "")
        self._heard: list[str] = []
        self._backend = task.history.backend
        self._shown: Counter[CodePiece] = Counter()  # over all tries, so that later ones look further
        self._failed: set[bytes] = set()  # patches that have been dropped
        self._test_seconds: float = TIMEOUT_SECONDS

    def prepare(self, *, needs_failure: bool) -> Generator[Event, None, TryResult | None]:
        """Run the tests as they are. Gives a result only if there is nothing to try."""
        self._backend.save_state()
        self._start = yield from self._tested(reuse=True)
        self._test_seconds = min(TIMEOUT_SECONDS, _SHORTEST_TEST_LIMIT + 10 * self._task.tests.seconds)
        if self._task.stop.is_set():
            return replace(self._start.result, reason="cancelled")
        if needs_failure and not self._start.evidence:  # any harmless change would win over the work done so far
            yield events.Notice(_NOTHING_TO_GO_BY)
            return replace(self._start.result, reason="stuck")
        sources = self._sources()
        self._start = self._located(self._start, sources)
        for path in mentions.existing_files(self._text, sources):
            if not sources.get(path):
                yield events.Notice(sources.refusals[path])
        if not self._start.ranking:
            yield events.Notice(_NOTHING_TO_SHOW)
            return replace(self._start.result, reason="stuck", summary=_NO_CHANGE)
        if self._start.result.outcome == "passed":
            yield events.Notice(_PASSED_BEFORE)
        return None

    def one_try(self, number: int) -> Generator[Event, None, TryResult]:
        task, state, missed = self._task, self._start, set[CodePiece]()
        tested = [replace(state.result, reason="stuck", summary=_NO_CHANGE)]
        for _ in range(task.max_steps):
            if (yield from self._hear_remarks()):
                state, missed = self._located(state, self._sources()), set()
            if len(missed) == _MOST_MISSES or task.stop.is_set() or not (piece := self._next_piece(state, missed)):
                break
            missed.add(piece)
            if not (answer := (yield from self._propose(piece, state, number))):
                continue
            self._backend.decode_ahead(is_on=True)
            try:
                after = yield from self._tested(f"{state.result.summary}\n\n{_summary(piece, answer)}".strip())
            finally:
                self._backend.decode_ahead(is_on=False)
            tested.append(after.result)
            yield (verdict := _verdict(state, after, piece))
            if after.result.outcome != "failed" and verdict.kept:
                return after.result
            if verdict.kept:
                state, missed = self._located(after, self._sources()), set()
            else:
                self._failed.add(after.result.patch.content)
                task.copy.restore(state.result.patch.content)
        failed = (result for result in tested if result.outcome == "failed" or result.reason == "stuck")
        return max(failed, key=lambda result: result.rank(self._start.result.patch))

    def _hear_remarks(self) -> Generator[Event, None, bool]:
        """Add what the user has said meanwhile to the task. Gives whether there was anything."""
        task = self._task
        for remark in task.remarks.collect():
            yield remark
            task.history.add_task(remark.text, is_remark=True)
        new = [text for text in task.remarks.texts if text not in self._text.split("\n\n") and text not in self._heard]
        self._text, self._heard = "\n\n".join([self._text, *new]), list(task.remarks.texts)
        return bool(new)

    def _next_piece(self, state: _State, missed: set[CodePiece]) -> CodePiece | None:
        """Each piece gets turns in proportion to its score. With no failing test, nothing would catch a wrong guess."""
        ranking = state.ranking or {}
        best = max(ranking.values(), default=0)
        if not state.evidence:
            return next((piece for piece in list(ranking)[:1] if piece not in missed), None)
        worth = [one for one in ranking if one not in missed and ranking[one] >= best * _SHARE_WORTH_SHOWING]
        piece = max(worth, key=lambda one: ranking[one] / (1 + self._shown[one]), default=None)
        if piece and not self._shown[piece]:
            # A caller can be made to hide its helper's bug and still pass, so a helper as likely as this goes first.
            close = (
                one for one in worth if not self._shown[one] and ranking[one] >= ranking[piece] * _SHARE_OF_A_CALLER
            )
            called = reachable(piece, list(ranking))
            return next((one for one in close if one in called), piece)
        return piece

    def _propose(self, piece: CodePiece, state: _State, number: int) -> Generator[Event, None, str | None]:
        """The model's answer, if its code is now in the copy."""
        task, backend = self._task, self._backend
        self._shown[piece] += 1
        yield events.Piece(piece.path, piece.name, piece.lines.start, piece.lines.stop - 1)
        request, code_tokens = self._request(piece, state, number), backend.count(piece.code)
        if piece.definition and (
            code_tokens > backend.max_reply_tokens or backend.measure(request) + code_tokens > backend.context
        ):
            yield events.Verdict(kept=False, reason="the code is too long for this context; raise --ctx")
            return None
        completion = yield from backend.complete(request, task.stop)
        yield task.meter.add(completion)
        if completion.finish == "cancelled":
            return None
        try:
            answer, is_cut_off = completion.message.content, completion.finish == "length"
            content = splice(piece, answer, is_cut_off=is_cut_off, is_repair=bool(state.evidence))
            task.tree.save(task.tree.inside(piece.path), content)
        except (SpliceError, OSError) as error:
            yield events.Verdict(kept=False, reason=cause_of(error))
            return None
        task.copy.save()
        task.environment.tracker.forget({piece.path})
        if task.copy.patch.content in self._failed:
            yield events.Verdict(kept=False, reason="the same change has failed before")
            task.copy.restore(state.result.patch.content)
            return None
        return answer

    def _request(self, piece: CodePiece, state: _State, number: int) -> Request:
        task, backend = self._task, self._backend
        system = SystemMessage((task.settings.system or prompt.SYSTEM_PROMPT) + task.conversation.instructions)
        text = "\n\n".join([self._text, *self._attachments(piece)])
        settings = replace(task.history.opening.settings, seed=task.seed(number))
        room = _PROSE_TOKENS + (2 * backend.count(piece.code) if piece.definition else _NEW_CODE_TOKENS)
        return Request(
            [system, UserMessage(prompt.prompt(text, piece, state.evidence, list(state.ranking or ())))],
            settings=settings,
            max_tokens=None if settings.thinking and backend.can_reason else room,
            stop_when=partial(is_answered, piece),
            cache_key="guided",
            ends_with_code=True,
            prediction=prompt.prediction(piece),
            # Later tries begin at the start, and will hardly come to the same changes.
            later_seeds=tuple(map(task.seed, range(number + 1, self._tries + 1))) if state is self._start else (),
            chance_of_later=CHANCE_OF_A_RETRY if self._shown.total() == 1 else CHANCE_AFTER_A_MISS,
        )

    def _attachments(self, piece: CodePiece) -> list[str]:
        """Logs and notes. Attached code only tells where to look, since a small model does best with one piece."""
        task = self._task
        paths = [path for path in task.attached.paths if path != piece.path and not language_of(path)]
        budget = task.toolbox.budget(calls_left=len(paths) + len(task.attached.texts) or 1)
        files = [f"{path}:\n{fenced(budget.fit(chr(10).join(task.tree.lines(path))))}" for path in paths]
        return [*files, *map(budget.fit, task.attached.excerpts())]

    def _tested(self, summary: str = "", *, reuse: bool = False) -> Generator[Event, None, _State]:
        task, evidence = self._task, []
        if task.tests.find_command():
            run = yield from task.tests.run(
                task.toolbox.budget(), task.stop, self._test_seconds, tidy=True, reuse=reuse
            )
            if run.outcome == "failed":
                evidence = gather(task.tests.output.strip() or run.detail, self._text, self._sources())
                lacking = before.sandbox_only if (before := task.tests.before) else ()
                evidence = [one for one in evidence if testlog.name_of(one.failure) not in lacking]
        return _State(replace(TryResult.from_task(task, "finished"), summary=summary), evidence)

    def _sources(self) -> Sources:
        """Not what the tests have written, such as a coverage report's scripts."""
        return Sources(self._task.tree, self._task.copy.files())

    def _located(self, state: _State, sources: Sources) -> _State:
        """A follow-up such as "now also for lists" may name nothing that the message before it did not."""
        earlier = self._task.history.tasks()[-2:]
        logs = () if state.evidence else self._task.attached.excerpts()  # the tests' own failures say it better
        text = "\n".join([self._text, *map(self._task.toolbox.budget().fit, logs)])
        ranking = locate.rank(text, state.evidence, sources) or locate.rank("\n".join(earlier), (), sources)
        if state.evidence:  # what judges a repair is no place for it
            command = self._task.tests.command or ""
            ranking = {
                piece: score
                for piece, score in ranking.items()
                if not (configures_test_runner(piece.path) or is_test_script(piece.path, command))
            }
        return replace(state, ranking=ranking)


def _verdict(before: _State, after: _State, piece: CodePiece) -> events.Verdict:
    old, new = before.result, after.result
    if new.outcome == "passed":
        return events.Verdict(kept=True, reason="the tests pass")
    if new.cause == "sandbox" and old.outcome == "failed":
        return events.Verdict(kept=True, reason="the tests pass, but for those that fail only in the sandbox")
    if new.outcome == "not_run":
        return events.Verdict(kept=old.outcome == "not_run", reason=f"it is untested ({new.detail})")
    if old.outcome == "failed" and new.tally.rank > old.tally.rank and old.tally != testlog.TestCounts():
        return events.Verdict(kept=True, reason="fewer tests fail")
    if old.outcome == "failed" and _gets_further(before, after, piece):
        return events.Verdict(kept=True, reason="the tests get further")
    return events.Verdict(kept=False, reason="the tests fail")


def _gets_further(before: _State, after: _State, piece: CodePiece) -> bool:
    """One test may meet several bugs: it now fails on a later line, or no longer raises in the piece."""
    if after.result.tally.rank < before.result.tally.rank:
        return False
    if before.result.tally == testlog.TestCounts() != after.result.tally:  # they did not even build
        return True
    old = before.evidence[0]
    new = next((one for one in after.evidence if one.failure.test == old.failure.test), None)
    if not (new and old.failure.frames and new.failure.frames and old.test_file):
        return False
    was, now = old.failure.frames, new.failure.frames
    if was[0].path == now[0].path != piece.path and was[0].line != now[0].line:
        return now[0].line > was[0].line
    raised_in_it = was[-1].path == piece.path and was[-1].line in piece.lines
    return raised_in_it and now[-1].path not in (piece.path, old.test_file.path)


def _summary(piece: CodePiece, answer: str) -> str:
    """What the conversation keeps of a change."""
    prose = answer.partition("```")[0].strip()
    subject = f"`{piece.name}` in {piece.path}" if piece.name else piece.path
    verb = "changed" if piece.source.content else "wrote"
    return f"I {verb} {subject}. {truncate_middle(prose, _LONGEST_RECALLED)}".strip()
