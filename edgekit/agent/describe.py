"""Events in words, the same for `run` and the TUI."""

from collections.abc import Sequence

from edgekit.agent.events import (
    Cause,
    Changes,
    Compacted,
    Done,
    ExplorerCall,
    Outcome,
    Piece,
    Reason,
    TestsBefore,
    TestSummary,
    ToolCall,
    Try,
    Verdict,
)
from edgekit.agent.tools.display import CallDisplay as CallDisplay
from edgekit.system.display import counted, file_name, file_size, some_names
from edgekit.workspace.patch import FileChange, Patch
from edgekit.workspace.staging import MAX_PATCH_BYTES

ENDINGS: dict[Reason, str] = {
    "finished": "The model has answered.",
    "tests_failed": "The model has answered, but the tests did not pass.",
    "max_steps": "The step limit was reached. Raise it with --max-steps.",
    "context_full": "The task leaves too little of the context to work in. Give a shorter one, or a larger --ctx.",
    "stuck": "The model kept repeating itself or its mistakes. Reword the task, or use a larger model file.",
    "cancelled": "Stopped.",
}
_CAUSES: dict[Cause, str] = {
    "patch": "Broken by this patch",
    "before": "Failed before this patch too",
    "sandbox": "Failing only in the sandbox",
}
_MOST_FILES_RECALLED = 30


def display_call(call: ToolCall | ExplorerCall) -> CallDisplay:
    # Imported here, because the TUI shows its prompt before it loads the tools.
    from edgekit.agent.tools.base import Tool
    from edgekit.agent.tools.registry import BUILT_IN

    return BUILT_IN.get(call.name, Tool).display(call.name, call.arguments)


def file_line(change: FileChange) -> str:
    kind = {"added": "new", "deleted": "deleted", "renamed": f"was {change.old_path}"}.get(change.status)
    notes = ", ".join(filter(None, [kind, change.mode, "binary" if change.added is None else None]))
    counts = f"+{change.added} -{change.removed}" if change.added is not None else None
    return file_name("  ".join(filter(None, [change.path, counts, notes and f"({notes})"])))


def review_warnings(changes: Changes | Patch) -> list[str]:
    """What needs a careful look, and what the patch lacks."""
    lines = [f"Look closely: {change.path} {change.flag}." for change in changes.files if change.flag]
    reasons = {
        "the project ignores them": changes.left_out,
        "they were built (to keep one, use --include or /include)": changes.built,
        f"it holds at most {file_size(MAX_PATCH_BYTES)} of files": changes.too_large,
    }
    lines += [f"Left out of the patch, because {why}: {some_names(names)}" for why, names in reasons.items() if names]
    if changes.withheld:
        lines.append(
            f"Not deleted, because they may have moved to a name that is left out: {some_names(changes.withheld)}"
        )
    return list(map(file_name, lines))


def changes_so_far(patch: Patch) -> str:
    """For the model, after a compaction."""
    lines = [file_line(change) for change in patch.files[:_MOST_FILES_RECALLED]]
    if rest := len(patch.files) - len(lines):
        lines.append(f"and {rest:,} more")
    return (
        "\n".join(["So far you have changed (`git diff` shows how):", *lines]) if lines else "No file is changed yet."
    )


def try_line(event: Try) -> str:
    return f"Try {event.number} of {event.of} ({event.strategy})"


def piece_line(piece: Piece) -> str:
    if not piece.last_line:
        return file_name(f"Write {piece.path}")
    return file_name(f"Rewrite {piece.path}:{piece.first_line}-{piece.last_line} {piece.name}".rstrip())


def verdict_line(verdict: Verdict) -> str:
    return f"{'Kept' if verdict.kept else 'Dropped'}: {verdict.reason}."


def compaction_line(event: Compacted) -> str:
    return f"The context was rewritten, from {event.tokens_before:,} tokens to {event.tokens_after:,}."


def test_line(command: str | None, outcome: Outcome, detail: str) -> str:
    line = f"Tests {outcome.replace('_', ' ')}"
    if detail:
        line += f" ({detail})"
    return f"{line}: {command}" if command else line


def test_report(tests: TestSummary) -> str:
    changed = f"\nThe patch changes tests: {', '.join(tests.changed)}" if tests.changed else ""
    cause = f"\n{cause_line(tests.cause, tests.failing)}" if tests.cause else ""
    return test_line(tests.command, tests.outcome, tests.detail) + cause + changed


def cause_line(cause: Cause, failing: Sequence[str]) -> str:
    return f"{_CAUSES[cause]}: {some_names(failing)}" if failing else f"{_CAUSES[cause]}."


def tests_before_lines(tests: TestsBefore) -> str:
    if tests.outcome == "passed":
        line = "Before any change, the tests pass."
    elif tests.outcome == "failed":
        line = f"Before any change, the tests fail: {some_names(tests.failing) or tests.detail}"
    else:
        line = f"Before any change, the tests could not run ({tests.detail})."
    return f"{line}\nSome of that is only in the sandbox. {tests.advice}" if tests.advice else line


def speeds(done: Done) -> str:
    return (
        f"{counted(done.steps, 'step')}; read {counted(done.prompt_tokens_evaluated, 'token')} at "
        f"{done.prefill_tps:g} tokens/s, wrote {done.generated_tokens:,} at {done.decode_tps:g} tokens/s"
    )
