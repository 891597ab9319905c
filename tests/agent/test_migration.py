import pytest

from edgekit.agent.records import Result
from edgekit.agent.tools.results import CommandOutput, FileLines, FileSaved
from edgekit.session.store.migration import result_data


@pytest.mark.parametrize(
    ("tool", "data"),
    [
        ("Bash", CommandOutput("Exit code: 1", 1, "", "")),
        ("Bash", CommandOutput("Exit code: 0", 0, "one\n\ntwo", "a warning")),
        ("Bash", CommandOutput("Exit code: -9", -9, "", "Killed")),
        ("Bash", CommandOutput("TimeoutError: The command was stopped after 120 s.", None, "so far", "")),
        ("Read", FileLines("a.py", 7, ("x = 1", "", "8. not a number"), ("(20 more lines)",))),
        ("Edit", FileSaved("Edited a.py (1 replacement).", "The file now has a syntax error: line 2")),
        ("Write", FileSaved("Wrote a.py (2 bytes).")),
    ],
)
def test_a_result_that_was_logged_as_text_gets_its_parts_back(tool, data):
    assert result_data(tool, Result(str(data), is_error=False)) == data


@pytest.mark.parametrize("tool", ["Bash", "Read", "Edit", "sheets_read"])
def test_an_error_stays_text(tool):
    assert result_data(tool, Result("PermissionError: No.\n1. line", is_error=True)) is None
