"""Put the code of a model's answer into a file. Only the definitions are taken, and all other bytes stay."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from textwrap import dedent

from tree_sitter import Node

from edgekit.agent.guided.answer import code_blocks
from edgekit.agent.guided.sources import CodePiece, Source
from edgekit.agent.tools.placeholders import find_placeholder
from edgekit.code.languages import GO, JAVASCRIPT, PYTHON, TSX, TYPESCRIPT
from edgekit.code.outline import Definition, descendants, identifiers, text_of
from edgekit.code.syntax import syntax_error

_STRINGS = ("string", "template_string", "raw_string_literal", "string_literal")
_LEAST_SHARE_KEPT = 0.5  # of a file that has no definitions to go by
_MEMBERS = ("method_definition", "pair")


class SpliceError(Exception):
    """Why an answer cannot be used, in words for the user."""


@dataclass(frozen=True)
class _Edit:
    start: int
    end: int
    text: str


def splice(piece: CodePiece, answer: str, *, is_cut_off: bool = False, is_repair: bool = False) -> bytes:
    """The file's new content. Models often quote the old code first, so the last block that changes anything counts.

    In a repair the docstring says what is right, so the model may not change it.
    """
    trouble = SpliceError("the answer was cut off" if is_cut_off else "the answer has no code block")
    for number, block in enumerate(reversed(_blocks(piece, answer, closed_only=is_cut_off))):
        try:
            return _checked(piece, _spliced(piece, block, is_repair))
        except SpliceError as error:
            trouble = error if number == 0 or "does not define" in str(trouble) else trouble
    raise trouble


def is_answered(piece: CodePiece, answer: str) -> bool:
    """Whether the answer has just closed a block that can be spliced in, or one that it has written before."""
    if not (answer.endswith(("```", "~~~")) and (blocks := _blocks(piece, answer, closed_only=True))):
        return False
    try:
        _checked(piece, _spliced(piece, blocks[-1], is_repair=True))
    except SpliceError:
        return blocks[-1] in blocks[:-1]
    return True


def _spliced(piece: CodePiece, block: str, is_repair: bool) -> bytes:
    source, block = piece.source, block.encode(errors="replace").decode()
    if placeholder := find_placeholder(block, piece.code):
        raise SpliceError(f"the code is not whole: {placeholder}")
    if piece.definition:
        return _apply(source, _replacing(piece.definition, source, block, is_repair))
    written = Source(source.path, block.encode())
    if not _names(source) and len(block.strip()) < len(source.text.strip()) * _LEAST_SHARE_KEPT:
        raise SpliceError("the file is not whole")
    if source.is_small and _names(source) <= _names(written) and _statements(source) <= _statements(written):
        start = len(codecs.BOM_UTF8) if source.content.startswith(codecs.BOM_UTF8) else 0
        return _apply(source, [_Edit(start, len(source.content), block.strip("\n") + "\n")])
    return _apply(source, _merging(source, written))


def _checked(piece: CodePiece, content: bytes) -> bytes:
    source = piece.source
    if _tokens(Source(source.path, content)) == _tokens(source):
        raise SpliceError("the code is unchanged")
    error = syntax_error(source.path, content)
    if error and not (source.content and syntax_error(source.path, source.content)):
        raise SpliceError(f"it has a syntax error: {error.partition(chr(10))[0]}")
    return content


def _replacing(old: Definition, source: Source, block: str, is_repair: bool) -> list[_Edit]:
    """The definition itself, with the helpers and imports that it newly needs."""
    for written in _readings(old, source, block):
        namesakes = [one for one in written.definitions if one.name == old.name and one.kind != "type"]
        if fitting := [one for one in namesakes if (one.node.type in _MEMBERS) == (old.node.type in _MEMBERS)]:
            new = _most_similar(old, fitting)
            break
    else:
        raise SpliceError(f"the code does not define {old.name}")
    edits, needed = [_replacement(source, old, written, new, is_repair)], identifiers(new.node)
    known = identifiers(source.language.parse(source.content)) if source.language else set()
    waiting = [one for one in written.definitions if one.kind in ("function", "value") and one.name not in known]
    while helper := next((one for one in waiting if one.name in needed), None):
        waiting.remove(helper)
        needed |= identifiers(helper.node)
        is_sibling = bool(old.owner) and helper.node.start_point.column == new.node.start_point.column
        beside = old if is_sibling or not old.owner else old.owner
        edits.insert(0, _inserted_before(source, beside, written, helper))
    return [*_imports(source, written, needed), *edits]


def _merging(source: Source, written: Source) -> list[_Edit]:
    """A part of a file: its definitions replace those of the same name, or are added."""
    olds = {one.qualified_name: one for one in source.definitions if one.name}
    used = {name for one in written.definitions if one.kind == "function" for name in identifiers(one.node)}
    edits, needed = [], set()
    for new in written.definitions:
        namesakes = [one for one in source.definitions if new.name and one.qualified_name == new.qualified_name]
        old = _most_similar(new, namesakes) if namesakes else None
        owner = olds.get(new.owner.qualified_name) if new.owner else None
        is_wanted = new.kind in ("function", "type") or new.name in used
        if old and new.kind != "type":
            edits.append(_replacement(source, old, written, new))
        elif not old and is_wanted and (owner or not new.owner):
            last = next((one for one in reversed(source.definitions) if one.name and one.owner == owner), None)
            place = last.statement.end_byte if last else len(source.content.rstrip())
            indent = _indent_at(source, last.start) if last else ""
            code = _reindented(written, new.statement, indent)
            edits.append(_Edit(place, place, f"{_gap(source, indent)}{indent}{code}"))
        else:
            continue
        needed |= identifiers(new.node)
    if not edits:
        raise SpliceError("the code does not define anything")
    return [*_imports(source, written, needed), *edits]


def _most_similar(definition: Definition, namesakes: Sequence[Definition]) -> Definition:
    return next((one for one in reversed(namesakes) if one.modifiers == definition.modifiers), namesakes[-1])


def _statements(source: Source) -> Counter[str]:
    """How many of each kind the file has at its top level. None can be counted on where it does not parse."""
    if not source.language or (root := source.language.parse(source.content)).has_error:
        return Counter()
    nodes = (node.named_children[0] if node.type == "expression_statement" else node for node in root.named_children)
    return Counter(node.type for node in nodes if "comment" not in node.type and node.type != "string")


def _blocks(piece: CodePiece, answer: str, *, closed_only: bool) -> list[str]:
    """A page that has fences of its own is all that lies between the answer's first fence and its last."""
    if not _has_fences(piece):
        return code_blocks(answer, closed_only=closed_only)
    return [] if closed_only else re.findall(r"(?ms)^`{3,}[^\n]*\n(.*)\n`{3,}[ \t]*$", answer)


def _has_fences(piece: CodePiece) -> bool:
    return not piece.definition and ("```" in piece.code or piece.path.lower().endswith(".md"))


def _readings(old: Definition, source: Source, block: str) -> Iterator[Source]:
    """A method parses only inside a class, which models leave out, and they may write it as a function."""
    code = dedent(block)
    if source.language in (JAVASCRIPT, TYPESCRIPT, TSX) and old.node.type in _MEMBERS:
        method = re.sub(rf"(?m)^(async )?function (?={re.escape(old.name)}\b)", r"\1", code)
        codes = [code, f"class _ {{\n{method}\n}}", f"_ = {{\n{method}\n}}"]
        yield from sorted((Source(source.path, one.encode()) for one in codes), key=_has_error)
    else:
        yield Source(source.path, f"{code}\n".encode())


def _replacement(source: Source, old: Definition, written: Source, new: Definition, is_repair: bool = False) -> _Edit:
    indent = _indent_at(source, old.start)
    code = _reindented(written, new.node, indent)
    if source.language is PYTHON and (docstring := _docstring(old.node)) and (is_repair or not _docstring(new.node)):
        code = _with_docstring(code, source.excerpt(docstring.start_byte, docstring.end_byte), new.node)
    if "\n\t" in source.text and "\n " not in source.excerpt(old.start, old.end):
        code = re.sub(r"(?m)^(\t*)((?:    )+)", lambda found: found[1] + "\t" * (len(found[2]) // 4), code)
    return _Edit(old.start, old.end, code)


def _inserted_before(source: Source, beside: Definition, written: Source, helper: Definition) -> _Edit:
    place, indent = beside.leading_trivia_start, _indent_at(source, beside.start)
    return _Edit(place, place, f"{_reindented(written, helper.statement, indent)}{_gap(source, indent)}{indent}")


def _imports(source: Source, written: Source, needed: set[str]) -> Iterator[_Edit]:
    """An example of use imports the very code that it shows, so only imports of names that the file lacks count."""
    present = [one for one in source.definitions if one.kind == "import"]
    have = _names(source) | {name for one in present for name in _imported(one)}
    for new in (one for one in written.definitions if one.kind == "import"):
        line = text_of(new.node).decode().strip()
        is_header = line.startswith("#") and "<" in line  # C does not say which names it brings
        if line not in source.text and (is_header or (_imported(new) & needed) - have):
            if source.language is GO:
                end = next(node for node in source.language.parse(source.content).children if "package" in node.type)
                yield _Edit(end.end_byte, end.end_byte, f"\n\nimport {line}")
            elif present:
                yield _Edit(present[-1].end, present[-1].end, f"\n{line}")
            elif first := next(iter(source.definitions), None):
                yield _Edit(first.leading_trivia_start, first.leading_trivia_start, f"{line}{_gap(source, '')}")


def _imported(definition: Definition) -> set[str]:
    return set(re.findall(r"\w+", re.sub(r"^from \S+", "", text_of(definition.node).decode())))


def _reindented(written: Source, node: Node, indent: str) -> str:
    """The first line is left bare, as it follows the file's own indentation. Lines inside a string are its value."""
    own, first_row = _indent_at(written, node.start_byte), node.start_point.row
    strings = (one for one in descendants(node) if one.type in _STRINGS and one != _docstring(node))
    literal = {row for one in strings for row in range(one.start_point.row + 1, one.end_point.row + 1)}
    first, *rest = text_of(node).decode().rstrip().split("\n")
    for at, line in enumerate(rest):
        if first_row + at + 1 not in literal:
            rest[at] = indent + line.removeprefix(own) if line.strip() else ""
    return "\n".join([first, *rest])


def _docstring(function: Node) -> Node | None:
    body = function.child_by_field_name("body")
    first = body.named_child(0) if body and body.named_child_count else None
    string = first.named_child(0) if first and first.type == "expression_statement" else None
    return string if string and string.type == "string" else None


def _with_docstring(code: str, docstring: str, new: Node) -> str:
    """Models drop it, or reword it, when they rewrite a function."""
    colon = next((child for child in new.children if child.type == ":"), None)
    lines, at = code.split("\n"), colon.start_point.row - new.start_point.row + 1 if colon else 0
    body = next((line for line in lines[at:] if line.strip()), "")
    indent = body[: len(body) - len(body.lstrip())]
    rest = own.end_point.row - new.start_point.row + 1 if (own := _docstring(new)) else at
    return "\n".join([*lines[:at], indent + docstring.lstrip(), *lines[rest:]]) if at and body else code


def _apply(source: Source, edits: Sequence[_Edit]) -> bytes:
    content = source.content
    line_end = "\r\n" if b"\r\n" in content else "\n"
    for edit in sorted(edits, key=lambda edit: edit.start)[::-1]:
        content = content[: edit.start] + edit.text.replace("\n", line_end).encode() + content[edit.end :]
    return content


def _tokens(source: Source) -> object:
    """Alike for two texts that differ only in comments and spacing."""
    if not source.language:
        return source.text.strip()
    nodes = (node for node in descendants(source.language.parse(source.content)) if "comment" not in node.type)
    return [text_of(node) if not node.child_count or node.type in _STRINGS else _shape(node) for node in nodes]


def _shape(node: Node) -> tuple[str, int]:
    return node.type, sum("comment" not in child.type for child in node.children)


def _indent_at(source: Source, position: int) -> str:
    line = source.excerpt(position, position)
    return line[: len(line) - len(line.lstrip())]


def _gap(source: Source, indent: str) -> str:
    return "\n\n\n" if source.language is PYTHON and not indent else "\n\n"


def _names(source: Source) -> set[str]:
    return {one.qualified_name for one in source.definitions if one.name}


def _has_error(source: Source) -> bool:
    return bool(syntax_error(source.path, source.content))
