"""Tool results as data, for front ends. `str` of each is the text that the model reads."""

from msgspec import Struct


class _Result(Struct, frozen=True, tag_field="kind"):
    pass


class CommandOutput(_Result, frozen=True, tag="command"):
    status: str  # the exit code in words, or why the command was stopped
    exit_code: int | None  # None if it was stopped
    stdout: str
    stderr: str

    def __str__(self) -> str:
        return "\n".join(part for part in (self.status, "STDOUT:", self.stdout, "STDERR:", self.stderr) if part)


class FileLines(_Result, frozen=True, tag="lines"):
    path: str
    first_line: int
    lines: tuple[str, ...]
    notes: tuple[str, ...] = ()  # such as how many more lines there are
    separator: str = ". "

    def __str__(self) -> str:
        numbered = (f"{number}{self.separator}{line}" for number, line in enumerate(self.lines, self.first_line))
        return "\n".join([self.path, *numbered, *self.notes])


class FileSaved(_Result, frozen=True, tag="saved"):
    summary: str
    warning: str | None = None

    def __str__(self) -> str:
        return f"{self.summary}\n{self.warning}" if self.warning else self.summary


ResultData = CommandOutput | FileLines | FileSaved
