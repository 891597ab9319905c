"""The short prompt in which a model is shown one piece."""

import re
from collections.abc import Sequence
from textwrap import dedent

from edgekit.agent.guided.answer import fenced
from edgekit.agent.guided.evidence import Evidence
from edgekit.agent.guided.sources import CodePiece
from edgekit.code.outline import identifiers

SYSTEM_PROMPT = "You are an expert programmer. You fix bugs carefully, and change only what is needed."
_MOST_FAILURES_SHOWN = 2
_MOST_CONTEXT_LINES = 20
_MOST_SIGNATURES = 30
_MOST_CALLERS = 2
_UNEQUAL = re.compile(
    r"^(?:AssertionError: )?(?:\w+ differ: |assert )?(?P<actual>.+) (?:!==?|==) (?P<expected>.+)$", re.M
)
_ACTUAL_FIRST = re.compile(
    r"(self\.assertEqual|assert\.(strict|deep|deepStrict)?[eE]qual)\(\s*[\w.]+\(|assert [\w.]+\(.* == "
)


def prompt(task: str, piece: CodePiece, evidence: Sequence[Evidence], others: Sequence[CodePiece] = ()) -> str:
    """`others` are the pieces that the failure points to, likeliest first."""
    language = _language(piece)
    parts = [task.strip(), *_code(piece, language)]
    if piece.definition and (callers := _callers(piece, evidence, others)):
        code = "\n\n".join(dedent(caller.code) for caller in callers)
        parts.append(f"It is called by this code, which is correct:\n{fenced(code, language)}")
    for one in evidence[:_MOST_FAILURES_SHOWN]:
        if one.test_code:
            parts.append(f"This test fails:\n{fenced(one.test_code, language)}\n{_in_plain_words(one)}")
        else:
            parts.append(f"The tests fail:\n{one.failure.message}")
    return "\n\n".join([*parts, _instruction(piece, is_repair=bool(evidence))])


def prediction(piece: CodePiece) -> str:
    """The old code, as the answer would introduce and quote it. It is the draft of the new."""
    if not piece.definition:
        return ""
    return f".\n\nHere is the corrected {_noun(piece)}:\n\n{fenced(dedent(piece.code), _language(piece))}"


def _language(piece: CodePiece) -> str:
    return piece.source.language.name if piece.source.language else ""


def _in_plain_words(evidence: Evidence) -> str:
    """Small models misread `3 != 2.5`. It is reworded only if the test plainly gives the actual value first."""
    message = evidence.failure.message
    found = _UNEQUAL.search(message)
    if found and _ACTUAL_FIRST.match(evidence.assertion):
        return f"Expected {found['expected']}, but got {found['actual']}"
    return message


def _callers(piece: CodePiece, evidence: Sequence[Evidence], others: Sequence[CodePiece]) -> list[CodePiece]:
    """How the failing test comes to a helper that it does not name."""
    assert piece.definition
    in_test = set(re.findall(r"\w+", "\n".join(one.test_code for one in evidence)))
    chain, name = list[CodePiece](), piece.definition.name
    while evidence and name not in in_test and len(chain) < _MOST_CALLERS:
        calling = (one for one in others if one.definition and name in identifiers(one.definition.node))
        if not (caller := next((one for one in calling if one != piece and one not in chain), None)):
            break
        assert caller.definition
        chain.insert(0, caller)
        name = caller.definition.name
    return chain if sum(len(one.lines) for one in chain) <= _MOST_CONTEXT_LINES else []


def _code(piece: CodePiece, language: str) -> list[str]:
    source, definition = piece.source, piece.definition
    if definition:
        context = [f"It uses these:\n{fenced(used, language)}"] if (used := _what_it_uses(piece)) else []
        owner = f" of `{definition.owner.name}`" if definition.owner else ""
        heading = f"Here is the {_noun(piece)} `{definition.name}`{owner} from {piece.path}:"
        return [f"{heading}\n{fenced(dedent(piece.code), language)}", *context]
    if not source.content:
        return []
    if source.is_small:
        return [f"Here is {piece.path}:\n{fenced(piece.code, language)}"]
    signatures = [source.lines[one.lines.start - 1] for one in source.definitions[:_MOST_SIGNATURES]]
    return [f"{piece.path} has these definitions:\n{fenced(chr(10).join(signatures), language)}"]


def _what_it_uses(piece: CodePiece) -> str:
    """The file's constants that it reads, and the constructor that sets up a method's object."""
    assert piece.definition
    source, own = piece.source, piece.definition
    names, shown = identifiers(own.node), []
    for other in source.definitions:
        is_constructor = other.name in ("__init__", "constructor") and other.owner == own.owner
        if other != own and (is_constructor or (other.kind == "value" and other.name in names)):
            shown += dedent(source.excerpt(other.start, other.end)).split("\n")
    return "\n".join(shown) if len(shown) <= _MOST_CONTEXT_LINES else ""


def _instruction(piece: CodePiece, *, is_repair: bool) -> str:
    if piece.definition:
        noun, name = _noun(piece), piece.definition.name
        if is_repair:
            return (
                f"First say in one sentence what is wrong with the {noun} `{name}`. "
                f"Then write the corrected {noun} in a code block."
            )
        return f"First say what must change in the {noun} `{name}`. Then write the new {noun} in a code block."
    if not piece.source.content:
        return f"Write the whole file {piece.path} in one code block."
    if not piece.source.is_small:
        return f"Write only the new code for {piece.path}, in one code block."
    return f"First say what must change in {piece.path}. Then write the whole new file in one code block."


def _noun(piece: CodePiece) -> str:
    assert piece.definition
    return "constant" if piece.definition.kind == "value" else "method" if piece.definition.owner else "function"
