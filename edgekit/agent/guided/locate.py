"""Fault localization: rank the project's functions by the traceback, the failing test's calls and the task's words."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from edgekit.agent.guided import mentions
from edgekit.agent.guided.callgraph import CallGraph, names_in
from edgekit.agent.guided.evidence import CHECK, Evidence
from edgekit.agent.guided.sources import CodePiece, Source, Sources
from edgekit.code.outline import identifiers
from edgekit.code.syntax import syntax_error

# What each sign adds to a piece's score.
_RAISED_IN = 7.0
_CALLED_BY_THE_ASSERTION = 6.0
_CALLED_BY_THE_TEST = 3.0
_NAMED_AS_CODE = 5.0
_NAMED_AS_A_WORD = 1.5
_IN_A_NAMED_FILE = 1.5
_BEST_MATCH_OF_WORDS = 2.0
_OWN_WORDS = 0.5  # counted again, for the piece itself and not for what it calls
_OF_A_VALUE = 0.4  # constants are seldom wrong
_OF_A_TESTED_HELPER = 0.6  # nor is a helper whose own tests pass

_MOST_FILES_PARSED = 300
_FILES_FOLLOWED = 10
_DEEPEST_IMPORT = 2
_IMPORT = re.compile(r"^[ \t]*(?:from|import|use|mod|#include)\b.*|\brequire\(.*", re.MULTILINE)
_MISSING_MODULE = re.compile(r"No module named '([\w.]+)'")

Scores = defaultdict[CodePiece, float]


def rank(task: str, evidence: Sequence[Evidence], sources: Sources) -> dict[CodePiece, float]:
    """The pieces that anything points to, likeliest first. Tests are among them only if the task asks for one."""
    named = mentions.existing_files(task, sources)
    frames = [frame for one in evidence for frame in one.failure.frames]
    told = "\n".join([task, *(one.test_code for one in evidence)])
    graph = CallGraph(_worth_parsing(sources, told, {*named, *(frame.path for frame in frames)}))
    named_scores, raising = _by_names(graph, task, named), _by_traceback(graph, evidence)
    words, called = _by_words(graph, task, evidence), _by_calls(graph, evidence)
    direct = {piece: called[piece] + named_scores[piece] + words.get(piece, 0) for piece in graph.pieces}
    # A report names what the user sees, and the fault may lie in anything that it calls. Only a test can tell.
    reached = graph.spread(direct) if evidence else direct
    scores: Scores = defaultdict(float)
    for piece in graph.pieces:
        score = reached[piece] + _OWN_WORDS * words.get(piece, 0) + raising[piece]
        if score and not _is_a_check(piece, evidence):
            scores[piece] = score * _prior(piece, graph, is_called=bool(called[piece]))
    best = max(scores.values(), default=_NAMED_AS_CODE)
    if scores and not evidence and _may_hide_the_fault(likeliest := max(scores, key=scores.__getitem__), task):
        scores[CodePiece.of(likeliest.source)] = 2 * best
    for piece, share in _whole_files(task, evidence, sources, named):
        scores[piece] = max(scores[piece], best * share)
    return dict(sorted(scores.items(), key=lambda item: -item[1]))


def named_pieces(text: str, sources: Sources) -> list[CodePiece]:
    """The functions that a text names as code."""
    graph = CallGraph(_worth_parsing(sources, text, set()))
    return [piece for name in sorted(mentions.code_names(text)) for piece in graph.by_name.get(name, ())]


def _prior(piece: CodePiece, graph: CallGraph, *, is_called: bool) -> float:
    """How likely such a piece is to be at fault, whatever points to it."""
    assert piece.definition
    if piece.definition.kind == "value":
        return _OF_A_VALUE
    return _OF_A_TESTED_HELPER if piece.definition.name in graph.tested and not is_called else 1


def _may_hide_the_fault(piece: CodePiece, task: str) -> bool:
    """With no test to tell a function from the helpers beside it, the model must see them all: their small file."""
    assert piece.definition
    own, source = piece.definition, piece.source
    if not source.is_small or own.name in mentions.code_names(task):
        return False
    called = identifiers(own.node) - {own.name}
    return any(one.kind == "function" and one.name in called for one in source.definitions)


def _is_a_check(piece: CodePiece, evidence: Sequence[Evidence]) -> bool:
    """A header that defines the tests' own macros is no place for a fix."""
    macros = (one.name for one in piece.source.definitions if one.kind == "value" and CHECK.match(one.name))
    return any(one.assertion.startswith(name) for name in macros for one in evidence)


def _by_calls(graph: CallGraph, evidence: Sequence[Evidence]) -> Scores:
    """What the failing tests call. It is the mean over them, so that what they share stands out."""
    total: Scores = defaultdict(float)
    for one in evidence:
        own: Scores = defaultdict(float)
        in_test = names_in(one.test_code)
        helpers = (piece for name in in_test if name != "main" for piece in graph.helpers.get(name, ()))
        signs = (
            (sorted({*in_test, *(name for piece in helpers for name in names_in(piece.code))}), _CALLED_BY_THE_TEST),
            (names_in(one.assertion), _CALLED_BY_THE_ASSERTION),
            (sorted(mentions.code_names(one.failure.message)), _CALLED_BY_THE_TEST),
        )
        for names, weight in signs:
            for piece, sureness in graph.called(names, one.test_file).items():
                own[piece] = max(own[piece], weight * sureness)
        for piece, score in own.items():
            total[piece] += score / len(evidence)
    return total


def _by_traceback(graph: CallGraph, evidence: Sequence[Evidence]) -> Scores:
    total: Scores = defaultdict(float)
    for one in evidence:
        frames = reversed(one.failure.frames)
        raising = [piece for frame in frames for piece in graph.pieces if _holds(piece, frame.path, frame.line)]
        for depth, piece in enumerate(dict.fromkeys(raising), 1):
            total[piece] += _RAISED_IN / depth / len(evidence)
    return total


def _by_names(graph: CallGraph, task: str, named_files: Sequence[str]) -> Scores:
    as_code, words = mentions.code_names(task), set(re.findall(r"\w+", task))
    scores: Scores = defaultdict(float)
    for piece in graph.pieces:
        name = piece.name.rpartition(".")[2]
        if name in words:
            scores[piece] += _NAMED_AS_CODE if name in as_code else _NAMED_AS_A_WORD
        if piece.path in named_files:
            scores[piece] += _IN_A_NAMED_FILE
    return scores


def _by_words(graph: CallGraph, task: str, evidence: Sequence[Evidence]) -> dict[CodePiece, float]:
    """BM25 with its usual constants. A piece's name counts three times."""
    query = set(mentions.stems(" ".join([task, *(one.failure.test for one in evidence)])))
    documents = {
        piece: Counter(mentions.stems(f"{piece.path} {piece.name} {piece.name} {piece.code}")) for piece in graph.pieces
    }
    holding = Counter(word for words in documents.values() for word in query & words.keys())
    usual_length = sum(words.total() for words in documents.values()) / (len(documents) or 1) or 1
    scores = {}
    for piece, words in documents.items():
        damping = 1.2 * (0.25 + 0.75 * words.total() / usual_length)
        scores[piece] = sum(
            math.log(1 + (len(documents) - holding[word] + 0.5) / (holding[word] + 0.5))
            * words[word]
            / (words[word] + damping)
            for word in sorted(query & words.keys())
        )
    best = max(scores.values(), default=0)
    return {piece: _BEST_MATCH_OF_WORDS * score / best for piece, score in scores.items() if score}


def _whole_files(
    task: str, evidence: Sequence[Evidence], sources: Sources, named: Sequence[str]
) -> Iterable[tuple[CodePiece, float]]:
    """Where no one function is at fault. Each comes with its score as a share of the best function's."""
    missing = [name for one in evidence for name in _MISSING_MODULE.findall(one.failure.message)]
    wanted = [f"{name.replace('.', '/')}.py" for name in missing if name.rpartition(".")[2] in task]
    for order, path in enumerate([*mentions.new_files(task, sources), *wanted]):
        if not sources.find(path):
            yield CodePiece.of(Source(path, b"")), 4 / (1 + order / 10)
    for one in evidence:
        for source in one.missing_definitions(sources):
            yield CodePiece.of(source), 3
        for frame in one.failure.frames[-1:]:
            raising = sources.get(frame.path)
            if raising and raising.is_small and not raising.is_test() and _is_outside_functions(raising, frame.line):
                yield CodePiece.of(raising), 3
    for source in filter(None, map(sources.get, named)):
        defined = {one.name for one in source.definitions}
        if source.is_test():
            if not evidence and mentions.asks_to_add(task, "test"):
                yield CodePiece.of(source), 3
        elif source.language and (mentions.asks_to_add(task, "function|method|class|helper") or not defined - {""}):
            yield CodePiece.of(source), 3
        elif source.is_small and (source.language or mentions.asks_to_edit(task, source.path)):
            yield CodePiece.of(source), 0.4 if source.language else 1 if evidence else 3


def _worth_parsing(sources: Sources, text: str, essential: set[str]) -> list[Source]:
    """In a large project, the files that hold the rarest of the text's names and words, and what they import."""
    every = sources.parsable()
    if len(every) <= _MOST_FILES_PARSED:
        return every
    terms = {term.encode() for term in (*mentions.code_names(text.lower()), *mentions.stems(text))}
    held = {}
    for source in every:
        lowered = source.content.lower()
        held[source] = [term for term in terms if term in lowered]
    holding = Counter(term for found in held.values() for term in found)

    def worth(source: Source) -> tuple[bool, float]:
        return source.path in essential, sum(1 / holding[term] for term in held[source])

    ranked = sorted(every, key=worth, reverse=True)
    chosen = dict.fromkeys(ranked[:_FILES_FOLLOWED])
    for _ in range(_DEEPEST_IMPORT):
        names = {name for source in chosen for line in _IMPORT.findall(source.text) for name in names_in(line)}
        chosen |= dict.fromkeys(source for source in ranked if PurePosixPath(source.path).stem in names)
    return list(chosen | dict.fromkeys(ranked))[:_MOST_FILES_PARSED]


def _is_outside_functions(source: Source, line: int) -> bool:
    """Where a file does not parse, the bounds of its functions cannot be trusted."""
    return not source.definition_at(line) or bool(syntax_error(source.path, source.content))


def _holds(piece: CodePiece, path: str, line: int) -> bool:
    return piece.path == path and line in piece.lines
