"""Choose what stays when the context is rewritten. The same history always gives the same choice.

A hybrid model has to read again whatever stays, so a compaction frees much and comes rarely.
"""

from collections.abc import Callable, Sequence

from msgspec import structs

from edgekit.agent import records
from edgekit.agent.tools.output import truncate_middle
from edgekit.agent.turn import Turn, current_steps
from edgekit.system.display import counted

_REMOVED = "(Old output, removed to save room. Make the call again if you need it.)"
_MARKUP_TOKENS = 16  # that a template puts around a message
_SHORT_OUTPUT = 120  # characters; such as "Edited a.py (1 replacement)."
_LONGEST_OLD_CALL = 200  # tokens
_MOST_EARLIER_TASKS = 8


def compact(steps: Sequence[Turn], state: str, budget: int, count: Callable[[str], int]) -> list[Turn]:
    """The task, `state` and the last step stay whatever they cost. Then, from the latest back and within the budget:
    whole steps in up to half of it, and steps without their reasoning and output in the rest."""
    first, *candidates = current = current_steps(steps)
    earlier = [task for step in steps[: -len(current)] for task in step.tasks()]

    def cost(step: Turn) -> int:
        texts = [step.reply.reasoning, step.reply.text] if step.reply else []
        texts += [said.output if isinstance(said, records.Result) else said.text for said in step.inputs]
        return sum(count(text) + _MARKUP_TOKENS for text in texts)

    recap = _recap(earlier, first.reply, budget)
    kept = [candidates.pop()] if candidates else []
    room = budget - count("".join([recap, *first.tasks(), state])) - sum(map(cost, kept))
    while candidates and (size := cost(candidates[-1])) <= room - budget // 2:
        kept.append(candidates.pop())
        room -= size
    for step in map(_without_output, reversed(candidates)):
        if (size := cost(step)) > room:
            break
        if size <= _LONGEST_OLD_CALL:
            kept.append(step)
            room -= size
    dropped = len(current) - 1 - len(kept)
    shown = {task for step in kept for task in step.tasks()}
    remarks = [task for step in current[1:] for task in step.tasks() if task not in shown][-_MOST_EARLIER_TASKS:]
    tasks = [*first.tasks(), *(truncate_middle(task, budget) for task in remarks[:-1]), *remarks[-1:]]
    progress = f"To save room, {counted(dropped, 'step')} of your work are left out below. " if dropped else ""
    said: list[records.Input] = [records.Feedback(recap)] if recap else []
    said += [*map(records.Task, tasks), records.Feedback(f"[{progress}{state}]")]
    return [Turn(None, said), *reversed(kept)]


def truncated(step: Turn, characters: int) -> Turn:
    """A last resort, where the latest step alone is too large."""
    reply = step.reply and structs.replace(step.reply, reasoning="", text=truncate_middle(step.reply.text, characters))
    said = [
        structs.replace(said, output=truncate_middle(said.output, characters // len(step.inputs)))
        if isinstance(said, records.Result)
        else said
        for said in step.inputs
    ]
    return Turn(reply, said)


def _recap(tasks: Sequence[str], last_reply: records.Reply | None, budget: int) -> str:
    """A follow-up may mean nothing without the tasks before it, above all the first."""
    if not tasks:
        return ""
    later = tasks[1:][1 - _MOST_EARLIER_TASKS :]
    lines = [
        f"- {truncate_middle(tasks[0], 2 * budget)}",
        *(f"- {truncate_middle(task, budget // len(later))}" for task in later),
    ]
    if last_reply and last_reply.text and not last_reply.calls:
        lines.append(f"You last answered: {truncate_middle(last_reply.text, budget // 2)}")
    return "[My earlier messages were:\n" + "\n".join(lines) + "]"


def _without_output(step: Turn) -> Turn:
    said = [
        structs.replace(said, output=_REMOVED)
        if isinstance(said, records.Result) and len(said.output) > _SHORT_OUTPUT
        else said
        for said in step.inputs
    ]
    return Turn(step.reply and structs.replace(step.reply, reasoning=""), said)
