from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.agent.guided.answer import code_blocks, fenced
from edgekit.agent.guided.splice import SpliceError, is_answered, splice
from edgekit.code.syntax import syntax_error
from tests.guided.support import answer, piece

# A file, in which "a - b" is to become "a + b", and the function alone as a model would write it.
LANGUAGES = {
    "a.py": (
        "import os\n\n\n@cache\ndef add(a, b):\n    return a - b\n\n\nx = 1\n",
        "def add(a, b):\n    return a + b",
    ),
    "method.py": ("class A:\n    def add(s, a, b):\n        return a - b\n", "def add(s, a, b):\n    return a + b"),
    "tabs.py": ("class A:\n\tdef add(s, a, b):\n\t\treturn a - b\n", "def add(s, a, b):\n    return a + b"),
    "a.js": ("// Sums.\nexport function add(a, b) {\n  return a - b;\n}\n", "function add(a, b) {\n  return a + b;\n}"),
    "arrow.mjs": ("export const add = (a, b) => a - b;\nlet c;\n", "export const add = (a, b) => a + b;"),
    "method.js": ("class A {\n  add(a, b) {\n    return a - b;\n  }\n}\n", "add(a, b) {\n  return a + b;\n}"),
    "loose.js": ("class A {\n  add(a, b) {\n    return a - b;\n  }\n}\n", "function add(a, b) {\n  return a + b;\n}"),
    "exports.cjs": ("exports.add = (a, b) => a - b;\n", "exports.add = (a, b) => a + b;"),
    "a.ts": ("function add<T>(a: T, b: T): T { return a - b; }\n", "function add<T>(a: T, b: T): T { return a + b; }"),
    "a.tsx": ("const add = (a: X) => <p>{a - b}</p>;\n", "const add = (a: X) => <p>{a + b}</p>;"),
    "a.c": ("#include <x.h>\nchar *add(int a, int b) { return a - b; }\n", "char *add(int a, int b) { return a + b; }"),
    "macro.h": ("#define add(a, b) (a - b)\nint c;\n", "#define add(a, b) (a + b)"),
    "a.go": (
        "package a\n\nfunc (s S) add(a, b int) int {\n\treturn a - b\n}\n",
        "func (s S) add(a, b int) int {\n    return a + b\n}",
    ),
    "a.rs": (
        "impl S {\n    #[inline]\n    pub fn add(a: u8, b: u8) -> u8 {\n        a - b\n    }\n}\n",
        "pub fn add(a: u8, b: u8) -> u8 {\n    a + b\n}",
    ),
}
PLAIN = piece("a.py", "def f(x):\n    return x\n\n\ndef g():\n    return 1\n", "f")


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["plain", "windows"])
@pytest.mark.parametrize("path", LANGUAGES)
def test_only_the_function_changes(path, saved):
    text, written = LANGUAGES[path]
    assert splice(piece(path, saved(text), "add"), answer(written)) == saved(text.replace("a - b", "a + b")).encode()


@pytest.mark.parametrize("path", LANGUAGES)
def test_a_syntax_error_is_found_in_each_language(path):
    text = LANGUAGES[path][0]
    assert syntax_error(path, text.encode()) is None
    assert "(line " in syntax_error(path, f"{text}\n)(\n".encode())


def test_examples_and_other_functions_in_the_answer_are_left_out():
    block = "from a import f\nimport os\n\ndef f(x):\n    return -x\n\ndef g():\n    return 2\n\nprint(f(1))"
    assert splice(PLAIN, answer(block)) == PLAIN.source.content.replace(b"return x", b"return -x")


def test_new_helpers_and_imports_that_it_needs_come_along():
    block = "import math\n\ndef h(x):\n    return math.floor(x)\n\ndef f(x):\n    return h(x)"
    assert splice(PLAIN, answer(block)).decode() == (
        "import math\n\n\ndef h(x):\n    return math.floor(x)\n\n\n"
        "def f(x):\n    return h(x)\n\n\ndef g():\n    return 1\n"
    )


@pytest.mark.parametrize(
    ("path", "text", "block", "line"),
    [
        ("a.go", "package a\n\nfunc f() {}\n", 'import "fmt"\nfunc f() { fmt.Println() }', 'a\n\nimport "fmt"\n'),
        ("a.c", '#include "a.h"\nint f() {}\n', "#include <math.h>\nint f() { 1; }", '"a.h"\n#include <math.h>\n'),
        ("a.rs", "use a::b;\nfn f() {}\n", "use std::cmp::max;\nfn f() { max(1, 2); }", "b;\nuse std::cmp::max;\n"),
    ],
)
def test_imports_come_along_in_other_languages(path, text, block, line):
    assert line in splice(piece(path, text, "f"), answer(block)).decode()


def test_a_quotation_of_the_old_code_and_a_later_example_are_passed_over():
    quoted = answer("def f(x):\n    return x  # here")
    whole = quoted + "\n" + answer("def f(x):\n    return 0")
    assert (is_answered(PLAIN, quoted), is_answered(PLAIN, whole)) == (False, True)
    assert b"return 0" in splice(PLAIN, whole + "\n" + answer("f(2)"))


@pytest.mark.parametrize("written", ["", '    """Something else."""\n'])
def test_a_repair_keeps_the_docstring(written):
    old = piece("a.py", 'class A:\n    def f(s):\n        """One.\n\n        Two."""\n        return 1\n', "f")
    new = splice(old, answer(f"def f(s):\n{written}    return 2"), is_repair=True)
    assert new == old.source.content.replace(b"return 1", b"return 2")


def test_a_string_keeps_its_lines_when_a_method_is_indented():
    old = piece("a.py", "class A:\n    def f(s):\n        return 1\n", "f")
    assert b'        return """a\n  b"""\n' in splice(old, answer('def f(s):\n    return """a\n  b"""'))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("Change the sign.", "no code block"),
        (answer("def other(x):\n    return 1"), "does not define f"),
        (answer("def f(x):\n    # Fixed.\n    return  x"), "unchanged"),
        (answer("def f(x):\n    y = 1\n      return y"), "syntax error"),
        (answer("def f(x):\n    x += 1\n    # ... rest of the function unchanged"), "not whole"),
    ],
)
def test_an_unusable_answer_is_refused_with_the_reason(text, reason):
    with pytest.raises(SpliceError, match=reason):
        splice(PLAIN, text)


def test_an_unclosed_block_counts_unless_the_answer_was_cut_off():
    text = "```python\ndef f(x):\n    x += 1"
    assert b"x += 1" in splice(PLAIN, text)
    with pytest.raises(SpliceError, match="cut off"):
        splice(PLAIN, text, is_cut_off=True)


def test_a_part_of_a_file_is_merged_and_loses_nothing():
    whole = piece("a.py", "class A:\n    def f(s):\n        return 1\n\n\ndef g():\n    return 1\n")
    block = "class A:\n    def h(s):\n        return 3\n\ndef k():\n    return 4"
    assert splice(whole, answer(block)).decode() == (
        "class A:\n    def f(s):\n        return 1\n\n    def h(s):\n        return 3\n\n\n"
        "def g():\n    return 1\n\n\ndef k():\n    return 4\n"
    )


def test_a_large_file_is_never_replaced_by_what_was_written_without_seeing_it():
    large = piece("a.py", "def f():\n    return 1\n" + "print(1)\n" * 200)
    assert splice(large, answer("def f():\n    return 1\n\ndef g():\n    return 2")).count(b"print(1)") == 200


def test_a_text_file_must_come_back_whole():
    notes = piece("notes.md", "".join(f"Line {n}.\n" for n in range(20)))
    assert splice(notes, answer(notes.code.replace("3.", "three."))).count(b"three") == 2
    with pytest.raises(SpliceError, match="not whole"):
        splice(notes, answer("Line three."))


@given(st.text(st.sampled_from("`~ \nx")))
def test_any_code_survives_its_fence(code):
    assert code_blocks(f"Before.\n{fenced(code, 'c')}\nAfter.") == [code]


@pytest.mark.parametrize("path", ["a.py", "method.js", "a.c", "a.go", "a.rs"])
@given(data=st.data())
def test_any_answer_gives_a_file_that_parses_or_a_reason(path, data):
    text, written = LANGUAGES[path]
    words = [written, *written.split(" "), "\n", "```\n", "é", "\ud800", "\0", "import x\n", "}", "    "]
    block = "".join(data.draw(st.lists(st.sampled_from(words), max_size=8)))
    for target in (piece(path, text, "add"), piece(path, text)):
        with suppress(SpliceError):
            assert syntax_error(path, splice(target, answer(block))) is None


def test_an_answer_without_the_files_other_statements_is_merged_with_its_constants():
    text = "import sys\n\n\ndef f():\n    return 1\n\n\nsys.exit(f())\n"
    block = "LIMIT = 3\n\ndef f():\n    return 1\n\ndef g():\n    return LIMIT"
    merged = splice(piece("a.py", text), answer(block)).decode()
    assert merged == text.replace("sys.exit", "LIMIT = 3\n\n\ndef g():\n    return LIMIT\n\n\nsys.exit")


def test_a_page_with_fences_of_its_own_is_not_cut():
    page = piece("README.md", "A long enough start.\n```sh\nmake\n```\nEnd.\n")
    written = page.code.replace("make", "make all")
    assert not is_answered(page, answer(written).partition("\nEnd")[0])
    assert splice(page, answer(written, "md")).decode() == f"{written}\n"


def test_a_namesake_is_not_overwritten():
    text = "class A:\n    @property\n    def x(s):\n        return 1\n    @x.setter\n    def x(s, v):\n        pass\n"
    assert splice(piece("a.py", text, "x"), answer(text.replace("1", "2"))).decode() == text.replace("1", "2")
    text, added = "package a\n\nfunc (a A) String() {}\n", "func (b *B) String() {}"
    assert splice(piece("a.go", text), answer(added)).decode() == f"{text}\n{added}\n"
