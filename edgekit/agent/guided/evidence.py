"""A failure, joined with the code of the test that it comes from."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from textwrap import dedent

from tree_sitter import Node

from edgekit.agent.guided import mentions
from edgekit.agent.guided.sources import Source, Sources
from edgekit.code import testlog
from edgekit.code.outline import text_of
from edgekit.code.testlog import TestFailure

_MOST_FAILURES = 5
_MOST_TEST_LINES = 15
_BODIES = ("block", "statement_block", "compound_statement", "statement_list")
_FUNCTIONS = ("function_definition", "function_declaration", "function_item", "arrow_function", "function_expression")
CHECK = re.compile(r"\s*(self\.)?(assert|expect|check)", re.IGNORECASE)
_UNDEFINED = re.compile(
    r"cannot import name '(?P<name>\w+)' from '(?P<module>[\w.]+)'"
    r"|module '(?P<owner>[\w.]+)' has no attribute '(?P<attribute>\w+)'"
    r"|requested module '(?P<file>[^']+)' does not provide an export"
)


@dataclass(frozen=True)
class Evidence:
    failure: TestFailure
    test_file: Source | None = None
    assertion: str = ""  # the test's statement that failed
    test_code: str = ""  # that statement, and what the test did to get there

    def missing_definitions(self, sources: Sources) -> Iterator[Source]:
        """The file that does not define what the test imports from it."""
        for found in _UNDEFINED.finditer(self.failure.message):
            module = (found["module"] or found["owner"] or "").replace(".", "/")
            names = [PurePosixPath(found["file"]).name] if found["file"] else [f"{module}.py", f"{module}/__init__.py"]
            yield from filter(None, map(sources.get, filter(None, map(sources.resolve, names))))


def gather(output: str, task: str, sources: Sources) -> list[Evidence]:
    """The failures that have most to do with the task come first."""
    found = [_with_its_test(failure, sources) for failure in testlog.failures(output, sources.resolve)]
    words = set(mentions.stems(task))
    found.sort(key=lambda one: -len(words.intersection(mentions.stems(f"{one.failure.test} {one.assertion}"))))
    return found[:_MOST_FAILURES]


def _with_its_test(failure: TestFailure, sources: Sources) -> Evidence:
    """A failure inside a test's helper is told from the test itself, which is the outermost frame."""
    for frame in failure.frames:
        source = sources.get(frame.path)
        if not (source and source.language and 0 < frame.line <= len(source.lines)):
            continue
        if source.is_test(source.definition_at(frame.line)):
            line = source.lines[frame.line - 1]
            place = frame.line - 1, len(line.encode()) - len(line.lstrip().encode())
            node = source.language.parse(source.content).descendant_for_point_range(place, place)
            if statement := _statement_around(node):
                assertion = dedent(source.excerpt(statement.start_byte, statement.end_byte))
                return Evidence(failure, source, assertion, _leading_up_to(statement, source))
            return Evidence(failure, source, line.strip(), line.strip())
    return Evidence(failure)


def _statement_around(node: Node | None) -> Node | None:
    """The statement of a function's own body, or of a bare block in it, that holds the node."""
    while node and (body := node.parent):
        owner = body.parent.parent if body.type == "statement_list" and body.parent else body.parent
        if body.type in _BODIES and owner and owner.type in (*_FUNCTIONS, "compound_statement"):
            return node
        node = body
    return None


def _leading_up_to(statement: Node, source: Source) -> str:
    """Checks that have passed would only distract."""
    assert statement.parent
    earlier = [one for one in statement.parent.named_children if one.end_byte <= statement.start_byte]
    steps = [one for one in earlier if not (one.type in _BODIES or CHECK.match(text_of(one).decode()))]
    lines = "\n".join(source.excerpt(one.start_byte, one.end_byte) for one in (*steps, statement)).split("\n")
    return dedent("\n".join(lines[-_MOST_TEST_LINES:]))
