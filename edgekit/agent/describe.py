"""Events in words, the same for `run` and the TUI."""

from edgekit.agent.events import Done, ToolCall
from edgekit.display import counted
from edgekit.sandbox.workspace import FileChange

_SUBJECTS = ("command", "file_path", "pattern")


def call_title(call: ToolCall) -> str:
    return f"{call.name} {next(call.arguments[key] for key in _SUBJECTS if key in call.arguments)}"


def call_body(call: ToolCall) -> list[str]:
    """The lines that the call removes and adds, marked as in a diff."""
    marks = {"old_string": "-", "new_string": "+", "content": "+"}
    return [mark + line for key, mark in marks.items() for line in call.arguments.get(key, "").splitlines()]


def file_line(change: FileChange) -> str:
    return f"{change.path}  {'(binary)' if change.added is None else f'+{change.added} -{change.removed}'}"


def left_out_line(names: tuple[str, ...]) -> str:
    more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
    return f"Left out of the patch, because the project ignores them: {', '.join(names[:5])}{more}"


def speeds(done: Done) -> str:
    return (
        f"{counted(done.steps, 'step')}; read {counted(done.prompt_tokens_evaluated, 'token')} at "
        f"{done.prefill_tps:g} tokens/s, wrote {done.generated_tokens:,} at {done.decode_tps:g} tokens/s"
    )
