"""The lines here are model-written."""

import pytest

from edgekit.agent.tools.placeholders import find_placeholder


@pytest.mark.parametrize(
    "line",
    [
        "// rest unchanged",
        "// ... existing code ...",
        "# ... rest of the file remains the same",
        "# Rest of the code",
        "# (other methods unchanged)",
        "# ... existing imports",
        "# ... (unchanged)",
        "/* ... remaining styles ... */",
        "{/* rest of the component stays the same */}",
        "<!-- existing content goes here -->",
        "-- everything else is unchanged",
        "; rest of config omitted",
        "% remainder of the document as before",
        "REM rest of script unchanged",
        "function f() { // ... existing implementation",
        "# Helper functions omitted for brevity",
        "// lines 6-200 unchanged",
        "... rest of the file ...",
        "[rest of file unchanged]",
        "// 其余代码保持不变",
        "[... 195 more lines; Read again with offset 6 ...]",
    ],
)
def test_a_placeholder_is_found_unless_the_file_had_it(line):
    assert find_placeholder(f"a = 1\n    {line}\r\nb = 2\n", "a = 0\n") == line
    assert find_placeholder(f"a = 1\n    {line}\n", f"{line}\r\n") is None


@pytest.mark.parametrize(
    "line",
    [
        "...",
        "# ...",
        "def f(): ...",
        "const { a, ...rest } = props",
        "...rest,",
        "...rest",
        "...existing.items,",
        "...otherStyles,",
        "...existing.config,",
        "# The rest of the file is binary.",
        "# Other keys remain unchanged.",
        "# Existing code calls this with two arguments.",
        "# Other methods",
        "return x  # unchanged",
        '"unchanged code",',
        'print("rest unchanged")',
        "* Existing tests are unchanged.",
        "# TODO: handle the remaining cases...",
    ],
)
def test_ordinary_code_and_comments_are_not(line):
    assert find_placeholder(line, "") is None


def test_one_placeholder_in_the_file_does_not_excuse_another():
    assert find_placeholder("# rest unchanged\n// rest unchanged", "# rest unchanged") == "// rest unchanged"
