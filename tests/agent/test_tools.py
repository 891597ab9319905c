from functools import partial

import pytest

from edgekit.agent.instructions import project_instructions
from edgekit.agent.tools.file_tracker import FileTracker
from edgekit.agent.tools.registry import leaf_tools
from edgekit.agent.tools.shell import Shell
from edgekit.agent.tools.toolbox import Toolbox
from edgekit.agent.tools.tree import FileTree
from edgekit.chat.messages import ToolCall
from edgekit.chat.tools import validate_call
from edgekit.sandbox.lease import Lease
from edgekit.sandbox.policy import SandboxPolicy
from edgekit.sandbox.settings import SandboxSettings
from edgekit.sandbox.unconfined import Unconfined
from tests.agent.support import TOOLS, answering, count_tokens, file_toolbox, use
from tests.support import PNG


@pytest.fixture
def copy(tmp_path):
    (tmp_path / "copy/src").mkdir(parents=True)
    (tmp_path / "copy/src/m.py").write_text("one\ntwo\nthree\n")
    return tmp_path / "copy"


@pytest.fixture
def sandbox(copy):
    with Lease.acquire() as lease:
        yield Unconfined(copy, SandboxPolicy.for_repository(copy, SandboxSettings()), lease)


@pytest.fixture
def call(copy, sandbox):
    tree = FileTree(copy, copy)
    shell = Shell(sandbox, answering(lambda command: "deny" not in command), needs_approval=True)
    toolbox = Toolbox(leaf_tools(tree, FileTracker(tree), shell), 4096, count_tokens)
    return lambda name, **arguments: use(toolbox, name, **arguments)


def test_results_have_the_shapes_that_the_model_was_trained_on(call):
    assert call("Read", file_path="src/m.py", offset=2, limit=1) == "src/m.py\n2. two"
    assert call("Write", file_path="a/b.txt", content="é\n") == "Wrote a/b.txt (3 bytes)."
    assert call("Edit", file_path="src/m.py", old_string="two", new_string="2") == "Edited src/m.py (1 replacement)."
    assert call("Glob", pattern="**/*") == "a/b.txt\nsrc/m.py"
    assert call("Glob", pattern="*.py") == "No files matched."
    assert call("Bash", command="echo a; echo b >&2; exit 2") == "Exit code: 2\nSTDOUT:\na\nSTDERR:\nb"


@pytest.mark.parametrize("content", [b"a\nb\n", b"a\r\nb\r\n", b"\xef\xbb\xbfa\nb"])
def test_read_gives_the_same_lines_however_the_file_was_saved(call, copy, content):
    (copy / "f").write_bytes(content)
    assert call("Read", file_path="f") == "f\n1. a\n2. b"


@pytest.mark.parametrize(("content", "word"), [(PNG, "image"), (b"\x7fELF\0\0", "binary")])
def test_read_of_an_image_or_a_binary_is_a_short_error(call, copy, content, word):
    (copy / "f.txt").write_bytes(content * 1000)
    output = call("Read", file_path="f.txt")
    assert output.startswith("ValueError")
    assert word in output
    assert len(output) < 100


@pytest.mark.parametrize(
    ("before", "after"), [(b"a\r\nb\r\nc\n", b"x\r\ny\r\nc\n"), (b"\xe9\na\nb\n\xff", b"\xe9\nx\ny\n\xff")]
)
def test_an_edit_changes_no_other_byte(call, copy, before, after):
    (copy / "f").write_bytes(before)
    call("Edit", file_path="f", old_string="a\nb", new_string="x\ny")
    assert (copy / "f").read_bytes() == after


def test_errors_help_the_model_to_recover(call, copy):
    (copy / "k").write_text("k\nk\n")
    assert "at lines 1, 2" in call("Edit", file_path="k", old_string="k", new_string="j")
    assert "3. three" in call("Edit", file_path="src/m.py", old_string="threee", new_string="3")
    assert "Did you mean src/m.py?" in call("Read", file_path="/repo/src/m.py")
    assert "have not read it" in call("Write", file_path="k", content="")
    assert (copy / "k").read_text() == "k\nk\n"


@pytest.mark.parametrize("path", ["../outside", "link/outside", "{parent}/outside"])
def test_file_tools_stay_inside_the_copy(call, copy, path):
    outside = copy.parent / "outside"
    outside.write_text("private")
    (copy / "link").symlink_to(copy.parent)
    path = path.format(parent=copy.parent)
    assert call("Read", file_path=path).startswith("PermissionError")
    assert call("Edit", file_path=path, old_string="private", new_string="x").startswith("PermissionError")
    assert call("Write", file_path=f"{path}2", content="x").startswith("PermissionError")
    assert call("Glob", pattern=path) == "No files matched."
    assert outside.read_text() == "private"


def test_output_is_bounded_and_says_so(call, copy):
    (copy / "wide").write_text("x" * 10**6)
    (copy / "long").write_text("line\n" * 10**5)
    outputs = [call("Read", file_path="wide"), call("Read", file_path="long"), call("Bash", command="seq 1 200000")]
    assert all(len(output) < 2300 and "[..." in output for output in outputs)
    assert "200000" in outputs[2]


def test_a_slow_command_times_out(call):
    assert call("Bash", command="echo begun; sleep 300", timeout=1).startswith(
        "TimeoutError: The command was stopped after 1 s"
    )


def test_a_refused_command_does_not_run(call, copy):
    assert "did not allow" in call("Bash", command="touch deny")
    assert not (copy / "deny").exists()


def test_output_is_bounded_in_tokens_whatever_its_script(call, copy):
    (copy / "chinese").write_text("漢字漢字漢字\n" * 5000)
    assert 300 < count_tokens(call("Read", file_path="chinese")) <= 4096 / 7


@pytest.mark.parametrize(("command", "output"), [("sleep 300 & echo ok", "STDOUT:\nok"), ("cat", "STDOUT:")])
def test_a_command_does_not_wait_for_input_or_for_its_background(call, command, output):
    assert call("Bash", command=command, timeout=60) == f"Exit code: 0\n{output}\nSTDERR:"


def test_our_own_omission_notice_is_never_written_into_a_file(call, copy):
    (copy / "long").write_text("line\n" * 10**4)
    notice = call("Read", file_path="long").splitlines()[-1]
    assert "left out" in call("Write", file_path="long", content=f"line\n{notice}")
    assert "left out" in call("Edit", file_path="src/m.py", old_string="two", new_string=notice)
    assert (copy / "long").read_text() == "line\n" * 10**4


@pytest.mark.parametrize(
    ("name", "good", "place"),
    [
        ("a.py", "x = 0\ny = [1]\n", "line 2"),
        ("a.JSON", '{\n"y": [1]}', "line 2"),
        ("a.toml", "y = [1]\nz = 2\n", "line 2"),
        ("a.js", "let x = 0;\nlet y = [1];\n", "line 2"),
    ],
)
@pytest.mark.parametrize("save", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_breaking_the_syntax_is_noted_until_it_is_mended(call, copy, name, good, place, save):
    (copy / name).write_bytes(save(good))
    broken = call("Edit", file_path=name, old_string="[1]", new_string="[1")
    assert broken.startswith(f"Edited {name} (1 replacement).\nThe file now has a syntax error")
    assert place in broken
    assert "syntax error" in call("Edit", file_path=name, old_string="[1", new_string="[2")
    assert call("Edit", file_path=name, old_string="[2", new_string="[2]") == f"Edited {name} (1 replacement)."
    assert "syntax error" in call("Write", file_path=f"new/{name}", content="[[(")


def test_a_file_that_never_parsed_gets_no_note_and_nothing_runs(call, copy):
    (copy / "tsconfig.json").write_text('// comment\n{"a": 1}')
    assert "syntax" not in call("Edit", file_path="tsconfig.json", old_string="1", new_string="2")
    assert "syntax" not in call("Write", file_path="a.py", content=f"open({str(copy / 'ran')!r}, 'w'); '\\d'")
    assert "syntax" not in call("Write", file_path="deep.json", content="[" * 10**5)
    assert not (copy / "ran").exists()


def numbers(count):
    return "".join(f"line {number}\n" for number in range(1, count + 1))


def test_write_is_refused_until_every_line_has_been_seen(call, copy):
    (copy / "f").write_text(numbers(200))
    call("Read", file_path="f", limit=5)
    assert "'// rest unchanged'" in call("Write", file_path="f", content=numbers(5) + "// rest unchanged\n")
    assert "all 200 lines of f" in call("Write", file_path="f", content=numbers(5))
    for offset in range(31, 200, 25):
        call("Read", file_path="f", offset=offset, limit=25)
    assert "from line 6." in call("Write", file_path="f", content=numbers(5))
    assert (copy / "f").read_text() == numbers(200)
    call("Read", file_path="f", offset=6, limit=25)
    call("Edit", file_path="f", old_string="line 200", new_string="two\nlines")
    assert call("Write", file_path="f", content="x") == "Wrote f (1 bytes)."


@pytest.mark.parametrize(
    "content", [numbers(5000), "a\n" + "2. " * 10**4, "漢字漢字\n" * 150], ids=["long", "wide", "dense"]
)
def test_what_the_output_cap_cut_has_not_been_seen(call, copy, content):
    (copy / "f").write_text(content)
    call("Read", file_path="f")
    assert "seen only a part" in call("Write", file_path="f", content="x")
    assert (copy / "f").read_text() == content


def test_parts_read_before_and_after_lines_moved_do_not_add_up(call, copy):
    (copy / "f").write_text(numbers(20))
    call("Read", file_path="f", limit=10)
    call("Edit", file_path="f", old_string=numbers(5), new_string="")
    call("Read", file_path="f", offset=11)
    assert "seen only a part" in call("Write", file_path="f", content="x")


def test_a_resumed_session_knows_what_was_seen_and_edited(call, copy):
    for name, length in {"part": 200, "cut": 5000, "pages": 20, "whole": 20, "gone": 1}.items():
        (copy / name).write_text(numbers(length))
    edit = {"file_path": "whole", "old_string": "line 20", "new_string": "line 20\nmore"}
    calls = [ToolCall("Read", {"file_path": name, "limit": 10}) for name in ("part", "pages", "gone")]
    calls += [ToolCall("Read", {"file_path": name}) for name in ("cut", "whole")]
    calls += [ToolCall("Read", {"file_path": "pages", "offset": 11}), ToolCall("Edit", edit)]
    calls += [ToolCall("Write", {"file_path": "own", "content": "a"}), ToolCall("Bash", {"command": "rm gone"})]
    tracker = FileTracker(tree := FileTree(copy, copy))
    tracker.replay([(one, call(one.name, **one.arguments)) for one in calls])
    resumed = partial(use, file_toolbox(tree, tracker))
    assert "already applied" in resumed("Edit", **edit)
    for name in ("part", "cut"):
        assert "seen only a part" in resumed("Write", file_path=name, content="x")
    for name in ("pages", "whole", "own"):
        assert resumed("Write", file_path=name, content="x") == f"Wrote {name} (1 bytes)."


def test_an_edit_cannot_put_a_placeholder_in_place_of_code(call, copy):
    assert "left out" in call("Edit", file_path="src/m.py", old_string="two\nthree", new_string="# ... existing code")
    assert (copy / "src/m.py").read_text() == "one\ntwo\nthree\n"


@pytest.mark.parametrize("new", ["2", "", "two\nmore", "before two", "two two"])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_an_edit_sent_again_is_already_applied(call, copy, new, line_end):
    (copy / "f").write_bytes(b"one\ntwo\nthree\n".replace(b"\n", line_end))
    call("Edit", file_path="f", old_string="two", new_string=new)
    call("Edit", file_path="f", old_string="one", new_string="1")
    once = (copy / "f").read_bytes()
    assert "already applied" in call("Edit", file_path="f", old_string="two", new_string=new)
    assert (copy / "f").read_bytes() == once


def test_an_edit_that_only_looks_applied_or_was_undone_is_made(call, copy):
    for _ in range(2):
        (copy / "f").write_text("a\nb\n")
        call("Edit", file_path="f", old_string="a", new_string="a\n")
        assert (copy / "f").read_text() == "a\n\nb\n"
    assert "is not in f" in call("Edit", file_path="f", old_string="c", new_string="b")


def test_a_miss_in_a_long_table_shows_the_closest_row(call, copy):
    (copy / "t.csv").write_text(
        "".join(f"{row},customer {row * 7919 % 10007},{row % 97}.50\n" for row in range(25_000))
    )
    output = call("Edit", file_path="t.csv", old_string="24000,customer 3056,41.5O", new_string="x")
    assert output.splitlines()[1].startswith("24001. 24000,customer")


def test_a_file_that_is_not_utf8_takes_only_ascii_edits(call, copy):
    (copy / "f").write_bytes(b"caf\xe9\n")
    assert call("Read", file_path="f").startswith("f\n1. caf\ufffd\n[This file is not UTF-8")
    assert "not UTF-8" in call("Edit", file_path="f", old_string="caf", new_string="ñ")
    assert "not UTF-8" in call("Edit", file_path="f", old_string="caf\ufffd", new_string="tea")
    assert "not UTF-8" in call("Write", file_path="f", content="caf\ufffd\n")
    call("Edit", file_path="f", old_string="caf", new_string="th")
    assert (copy / "f").read_bytes() == b"th\xe9\n"


def test_write_keeps_the_byte_order_mark_that_read_hides(call, copy):
    (copy / "f").write_bytes(b"\xef\xbb\xbfa\r\n")
    call("Read", file_path="f")
    call("Write", file_path="f", content="b\n")
    assert (copy / "f").read_bytes() == b"\xef\xbb\xbfb\r\n"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32"])
def test_wide_text_is_said_not_to_be_utf8(call, copy, encoding):
    (copy / "f.cs").write_text("class A {}\n", encoding)
    assert "not UTF-8" in call("Read", file_path="f.cs")
    assert "not UTF-8" in call("Write", file_path="f.cs", content="")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_an_agents_md_that_is_not_utf8_is_reported_and_not_used(copy, encoding):
    (copy / "AGENTS.md").write_text("Say café.\n", encoding)
    text, warning = project_instructions(copy, FileTree(copy, copy), 4096, count_tokens)
    assert text == ""
    assert "not UTF-8" in warning


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("src/*.{c,h}", "src/a.c src/b.h"),
        ("{src,pages}/{a.{c,o},x.js}", "pages/x.js src/a.c"),
        ("./src/[ab].?", "src/a.c src/b.h"),
        ("src/[!a].h", "src/b.h"),
        ("pages/[id].js", "pages/[id].js"),
        ("**/[...slug]/*.{ts,tsx}", "(app)/[...slug]/page.tsx"),
        ("(app)/**", "(app)/[...slug]/page.tsx"),
        ("{a,b}.txt", "{a,b}.txt"),
        ("**/*.yml", ".ci/.x.yml"),
    ],
)
def test_glob_expands_braces_and_finds_names_that_hold_brackets(call, copy, pattern, found):
    names = "src/a.c src/b.h pages/[id].js pages/x.js (app)/[...slug]/page.tsx {a,b}.txt .ci/.x.yml"
    for name in names.split():
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        (copy / name).touch()
    assert call("Glob", pattern=pattern).split() == found.split()


def test_a_pattern_with_too_many_alternatives_is_an_error(call):
    assert "too complex" in call("Glob", pattern="{1..99999999}")


@pytest.mark.parametrize(
    ("given", "real"),
    [
        ("报告 2.txt", "报告2.txt"),
        ("readme.md", "README.md"),
        ("src/utlis.py", "src/utils.py"),
        ("App.js", "src/App.jsx"),
        ("Shot 9.41 AM.txt", "Shot 9.41\u202fAM.txt"),
        ("notes", "notes "),
    ],
)
def test_the_real_name_is_suggested_and_can_be_read(call, copy, given, real):
    for name in (real, "报告3.txt"):
        (copy / name).write_text("text")
    if (copy / given).exists():
        pytest.skip("this file system takes the two names for one")
    assert f"Did you mean {real}?" in call("Read", file_path=given)
    assert call("Read", file_path=real) == f"{real}\n1. text"


def test_a_name_that_looks_the_same_is_spelled_out(call, copy):
    (copy / "src/cafe\u0301.txt").touch()
    assert r"'src/cafe\u0301.txt'" in call("Read", file_path="caf\xe9.txt")


def test_a_folder_is_suggested_too_but_nothing_unlike(call):
    assert "Did you mean src?" in call("Glob", pattern="*", path="srcs")
    assert call("Read", file_path="src/other.py") == "FileNotFoundError: There is no file src/other.py."


@pytest.mark.parametrize("given", [{"timeout": "0.3"}, {"timeout_ms": "300"}])
def test_a_timeout_may_be_a_fraction_or_in_milliseconds(call, given):
    arguments = validate_call(TOOLS, "Bash", {"command": "sleep 300", **given}, unquoted=True).arguments
    assert "stopped after 0.3 s" in call("Bash", **arguments)


def test_a_progress_bar_leaves_its_last_frame(call):
    output = call("Bash", command=r"for n in $(seq 500); do printf '\r%300s' $n; done >&2; printf 'a\r\nb\r\n'")
    assert output == f"Exit code: 0\nSTDOUT:\na\r\nb\r\nSTDERR:\n{500:300}"


def test_a_command_that_is_refused_tmp_is_told_where_to_write(call, sandbox):
    output = call("Bash", command="echo 'bash: /tmp/out: Operation not permitted' >&2")
    assert output.endswith(f"Temporary files go in {sandbox.temporary.visible}, which is $TMPDIR.")
