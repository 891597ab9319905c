"""Logs of release 0.1.0 hold tool results only as text. Recover their parts, so that they are shown as new ones are."""

import re

from edgekit.agent import records
from edgekit.agent.tools.results import CommandOutput, FileLines, FileSaved, ResultData

_COMMAND = re.compile(r"(Exit code: (-?\d+)|[^\n]*)\nSTDOUT:(?:\n(.*?))??\nSTDERR:(?:\n(.*))?", re.DOTALL)
_NUMBERED_LINE = re.compile(r"(\d{1,9})\. (.*)")


def result_data(tool: str, result: records.Result) -> ResultData | None:
    if result.data:
        return result.data
    if tool == "Bash" and (found := _COMMAND.fullmatch(result.output)):
        status, exit_code, stdout, stderr = found.groups("")
        return CommandOutput(status, int(exit_code) if exit_code else None, stdout, stderr)
    if result.is_error:
        return None
    first, *rest = result.output.split("\n")
    if tool in ("Write", "Edit"):
        return FileSaved(first, "\n".join(rest) or None)
    if tool == "Read" and (numbered := list(filter(None, map(_NUMBERED_LINE.fullmatch, rest)))):
        notes = tuple(line for line in rest if not _NUMBERED_LINE.fullmatch(line))
        return FileLines(first, int(numbered[0][1]), tuple(line[2] for line in numbered), notes)
    return None
