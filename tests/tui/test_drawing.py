from hypothesis import given
from hypothesis import strategies as st

from edgekit.agent.describe import display_call
from edgekit.agent.events import Piece, ToolCall, Verdict
from edgekit.agent.tools.results import CommandOutput, FileLines, FileSaved
from edgekit.system.display import printable
from edgekit.tui.blocks import ReasoningBlock, UserMessageBlock
from edgekit.tui.code import Line, hunk_lines
from edgekit.tui.lines import RenderContext
from edgekit.tui.markdown import AnswerBlock
from edgekit.tui.tool_call import ToolCallBlock
from edgekit.tui.tries import ProposalBlock

PIECES = [
    "word ",
    "日本語",
    "\n",
    "\n\n",
    "# ",
    "- ",
    "1. ",
    "> ",
    "```\n",
    "```py\n",
    "    ",
    "**",
    "`",
    "|a|b|\n|-|-|\n",
]
ODD = ["\x1b[2J", "\r", "\t", "\u202e", "\ufeff", "\x0c", "\u2028", "[/b]", "&#27;", "<b>", "\ud800"]
LOOKS = st.builds(RenderContext, st.integers(20, 100), st.booleans())


def words(block, look):
    return "".join(row.text for row in block.rows(look)).replace(" ", "")


@given(st.lists(st.sampled_from(PIECES), max_size=25))
def test_streamed_markdown_ends_up_with_every_word(pieces):
    streamed, look = AnswerBlock(), RenderContext(60, dark=True)
    for piece in pieces:
        streamed.add(piece)
        streamed.rows(look)
    whole = AnswerBlock("".join(pieces))
    assert [words(streamed, look).count(word) for word in ("word", "日本語")] == [
        words(whole, look).count(word) for word in ("word", "日本語")
    ]


@given(st.lists(st.sampled_from(PIECES + ODD) | st.text(max_size=90), max_size=12).map("".join), LOOKS, st.booleans())
def test_no_block_draws_an_escape_or_past_the_edge(text, look, unfolded):
    arguments = {"Bash": ["command"], "Edit": ["file_path", "old_string", "new_string"], "Read": ["file_path"]}
    shown = [display_call(ToolCall(name, {key: text + key for key in keys})) for name, keys in arguments.items()]
    calls = list(map(ToolCallBlock, [*shown, shown[0]]))
    lines = FileLines(text, 1, tuple(text.split("\n")))
    for call, result in zip(
        calls, [CommandOutput(text, 1, text, text), FileSaved(text, text), lines, text], strict=True
    ):
        call.finish(result, failed=False)
    proposal = ProposalBlock(Piece(text, text, 1, 2))
    proposal.add(AnswerBlock(text))
    proposal.finish(Verdict(kept=False, reason=text))
    foldable = [*calls, proposal, ReasoningBlock("Reasoning", text), UserMessageBlock(text)]
    for block in foldable:
        block.unfold(unfolded)
    for row in (row for block in (*foldable, AnswerBlock(text)) for row in block.rows(look)):
        assert (printable(row.text), "\n" in row.text, row.cell_length <= look.width) == (row.text, False, True)


def test_a_diff_is_numbered_and_shows_line_ends_only_where_they_change():
    assert list(hunk_lines(b"@@ -7,2 +9,2 @@\n a\r\n-b\r\n+c\r\n")) == [
        Line("a", " ", 9),
        Line("b", "-", 8),
        Line("c", "+", 10),
    ]
    assert [line.text for line in hunk_lines(b"@@ -1 +1 @@\n-b\r\n+b\n")] == ["b\r", "b"]
