"""The runners are the real ones where every machine has them. The other logs are model-written in their format."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.agent.guided import locate
from edgekit.agent.guided.evidence import gather
from edgekit.agent.guided.prompt import prompt
from edgekit.code import testlog
from tests.guided.support import unit_test, write

PYTHON = {
    "shop/prices.py": "def net(x):\n    return x\n\n\ndef gross(x):\n    return net(x) - 1\n",
    "shop/cart.py": "from shop.prices import gross\n\n\ndef total(xs):\n    return sum(map(gross, xs))\n",
    "shop/other.py": "def unrelated(d):\n    return d['key']\n",
    "test_shop.py": unit_test(
        "from shop.cart import total\nfrom shop.prices import net",
        "self.assertEqual(net(1), 1)",
        "items = [1]\n        self.assertTrue(items)\n        self.assertEqual(total(items), 2)",
    ),
}
NODE = {
    "lib/a.js": "exports.pair = (x) => [x];\nexports.other = () => 1;\n",
    "a.test.js": "const test = require('node:test'), assert = require('node:assert/strict');\n"
    "const { pair } = require('./lib/a.js');\ntest('fine', () => {});\n"
    "test('two', () => {\n  const x = 1;\n  assert.deepEqual(pair(x), [1, 1]);\n});\n",
}
C = {
    "a.c": "int twice(int x) { int unused; return x; }\nint other(void) { return 1; }\n",
    "test_a.c": "#include <assert.h>\nint twice(int), other(void);\n"
    "int main(void) {\n  assert(other());\n  assert(twice(2) == 4);\n}\n",
}
WRITTEN = {
    "go": (
        {
            "a.go": "package a\nfunc Twice(x int) int { return x }\nfunc Other() {}\n",
            "a_test.go": "package a\nfunc TestIt(t *testing.T) {\n\tgot := Twice(2)\n"
            '\tif got != 4 {\n\t\tt.Errorf("no")\n\t}\n}\n',
        },
        "--- FAIL: TestIt (0.00s)\n    a_test.go:5: got 2, want 4\nFAIL\nFAIL\ta\t0.002s\n",
        "Twice",
    ),
    "cargo": (
        {
            "src/lib.rs": "fn twice(x: u8) -> u8 { x }\nfn other() {}\n"
            "mod tests {\n fn it() {\n  assert_eq!(twice(2), 4);\n }\n}\n"
        },
        "---- tests::it stdout ----\nthread 'tests::it' panicked at src/lib.rs:5:3:\nassertion `left == right` failed\n"
        "  left: 2\n right: 4\nstack backtrace:\n   5: a::tests::it::{{closure}}\n      at ./src/lib.rs:4:9\n"
        "\nfailures:\n    tests::it\n\ntest result: FAILED. 1 passed; 1 failed; 0 ignored\n",
        "twice",
    ),
    "jest": (
        {
            "src/a.ts": "export function twice(x: number) { return x; }\nexport function other() {}\n",
            "src/a.test.ts": "test('it', () => {\n  expect(twice(2)).toBe(4);\n});\n",
        },
        "  ● it\n\n    Expected: 4\n    Received: 2\n\n      at Object.<anonymous> (src/a.test.ts:2:20)\n\n"
        "Test Suites: 1 failed, 1 total\nTests:       1 failed, 1 total\n",
        "twice",
    ),
}


def run(folder, command):
    done = subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True)
    return f"{done.stdout}\n{done.stderr}"


def ranked(task, output, sources):
    evidence = gather(output, task, sources) if output else []
    return [piece.name or piece.path for piece in locate.rank(task, evidence, sources)], evidence


@pytest.mark.parametrize("runner", ["unittest", "pytest -q -p no:asyncio"])
def test_a_failure_leads_down_the_call_graph_and_a_tested_helper_comes_last(tmp_path, runner):
    sources = write(folder := tmp_path / "my projé", PYTHON)
    output = run(folder, f"{sys.executable} -B -m {runner}")
    names, [evidence] = ranked("It is off.", output, sources)
    assert (names, testlog.count_tests(output)) == (["total", "gross", "net"], testlog.TestCounts(1, 1))
    assert evidence.test_code == "items = [1]\nself.assertEqual(total(items), 2)"
    pieces = list(locate.rank("It is off.", [evidence], sources))
    text = prompt("It is off.", pieces[1], [evidence], pieces)
    assert all(part in text for part in ("def gross", "def total", "Expected 2, but got 0"))
    assert "unrelated" not in text


def test_the_function_that_raised_comes_first(tmp_path):
    sources = write(tmp_path, PYTHON | {"shop/prices.py": PYTHON["shop/prices.py"].replace("- 1", "/ 0")})
    names, [evidence] = ranked("It is off.", run(tmp_path, f"{sys.executable} -B -m unittest"), sources)
    assert (names[0], evidence.failure.message) == ("gross", "ZeroDivisionError: division by zero")


@pytest.mark.parametrize("reporter", ["tap", "spec"])
def test_nodes_failures(tmp_path, reporter):
    sources = write(folder := tmp_path / "my projé", NODE)
    output = run(folder, f"node --test --test-reporter={reporter}")
    names, [evidence] = ranked("It is off.", output, sources)
    assert (names, testlog.count_tests(output)) == (["pair"], testlog.TestCounts(1, 1))
    assert evidence.test_code == "const x = 1;\nassert.deepEqual(pair(x), [1, 1]);"
    assert evidence.failure.message.replace(",", "") == "Expected [ 1 1 ] but got [ 1 ]"


def test_cs_assert_is_told_from_a_warning_and_a_compile_error_leads_to_its_function(tmp_path):
    command = "cc -Wall a.c test_a.c -o t && ./t"
    sources = write(tmp_path, C)
    names, [evidence] = ranked("It is off.", run(tmp_path, command), sources)
    assert (names[0], evidence.assertion) == ("twice", "assert(twice(2) == 4);")
    sources = write(tmp_path, {"a.c": "int twice(int x) { return x; }\nint other(void) { return y; }\n"})
    assert ranked("It is off.", run(tmp_path, command), sources)[0][0] == "other"


@pytest.mark.parametrize("runner", WRITTEN)
def test_other_runners(tmp_path, runner):
    files, output, wanted = WRITTEN[runner]
    names, [evidence] = ranked("It is off.", output, write(tmp_path, files))
    assert (names, "4" in evidence.failure.message, wanted in evidence.test_code) == ([wanted], True, True)


@pytest.mark.parametrize(
    ("task", "first"),
    [
        ("`gross` is one too low.", "gross"),
        ("The cart's totals are wrong.", "total"),
        ("The gross amount is one too low.", "shop/prices.py"),  # `net`, which it calls, may be at fault
        ("Fix SHOP/Other.py.", "unrelated"),
        ("Create shop/tax.py with a function vat.", "shop/tax.py"),
        ("Create new/shop/cart.py.", "new/shop/cart.py"),
        ("Add a function to cart.py that counts.", "shop/cart.py"),
        ("Add a test to test_shop.py for gross.", "test_shop.py"),
        ("A test in test_shop.py fails, in gross().", "gross"),
        ("Update notes.md with the price.", "notes.md"),
        ("Fix gross(); see notes.md.", "gross"),
        ("Create ../../evil.py, and fix gross().", "gross"),
    ],
)
def test_without_a_failure_the_task_decides(tmp_path, task, first):
    assert ranked(task, "", write(tmp_path, PYTHON | {"notes.md": "Notes.\n"}))[0][0] == first


def test_a_large_project_is_narrowed_before_it_is_parsed(tmp_path):
    filler = {f"a/m{n}.py": f"def f{n}():\n    return {n}\n" for n in range(900)}
    sources = write(tmp_path, filler | PYTHON)
    assert ranked("It is off.", run(tmp_path, f"{sys.executable} -B -m unittest"), sources)[0][:2] == ["total", "gross"]
    assert sum("definitions" in vars(source) for source in sources.parsable()) < 400


@given(
    st.lists(
        st.sampled_from(
            [
                *WRITTEN["cargo"][1].split(" "),
                "\n",
                'File "a.py", line 0',
                "a.py:99",
                "FAIL: a (",
                "not ok 1 - ",
                "+ actual - expected\n\n",
            ]
        )
    )
)
def test_any_output_is_at_least_one_failure(parts):
    output = " ".join(parts)
    assert testlog.failures(output, lambda path: path)
    assert testlog.count_tests(output).passed in (None, 0, 1)  # the only counts among the words


def test_a_long_diff_at_the_very_end_of_the_output_is_read():
    output = "+ actual - expected\n\n" + "+   'some value',\n" * 30 + "-   1"
    assert testlog.failures("\n" * 60_000 + output, lambda path: path)[0].message.startswith(
        "Expected 1, but got 'some"
    )
