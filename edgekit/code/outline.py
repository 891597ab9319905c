"""The functions, constants and imports of a source file, and where each one lies."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, get_args

from tree_sitter import Node, QueryCursor

from edgekit.code.languages import Language

Kind = Literal["function", "value", "type", "import"]
_KINDS: tuple[Kind, ...] = get_args(Kind)
_WRAPPERS = ("decorated_definition", "export_statement")
_LEADING_TRIVIA = ("comment", "line_comment", "block_comment", "attribute_item", "decorator")


@dataclass(frozen=True)
class Definition:
    kind: Kind
    name: str  # empty for an import
    node: Node
    owner: "Definition | None" = None  # the class, impl or module around it

    @property
    def start(self) -> int:
        return self.node.start_byte

    @property
    def end(self) -> int:
        """The end byte, without the newline that a C macro's node includes."""
        return self.start + len(text_of(self.node).rstrip())

    @property
    def lines(self) -> range:
        """Its line numbers, counted from 1."""
        first = self.node.start_point.row + 1
        return range(first, first + text_of(self.node).rstrip().count(b"\n") + 1)

    @property
    def qualified_name(self) -> str:
        if receiver := self.node.child_by_field_name("receiver"):  # a Go method's
            types = (text_of(node).decode() for node in descendants(receiver) if node.type == "type_identifier")
            return f"{next(types, '')}.{self.name}"
        return f"{self.owner.name}.{self.name}" if self.owner else self.name

    @property
    def modifiers(self) -> list[bytes]:
        """The words before its name, which tell a getter from a setter."""
        name = self.node.child_by_field_name("name") or self.node
        return text_of(self.statement)[: name.start_byte - self.statement.start_byte].split()

    @property
    def statement(self) -> Node:
        """Its node, including any decorators or `export`."""
        parent = self.node.parent
        return parent if parent and parent.type in _WRAPPERS else self.node

    @property
    def leading_trivia_start(self) -> int:
        """The start byte of the comments and attributes directly above it."""
        first = self.statement
        while (above := first.prev_named_sibling) and above.type in _LEADING_TRIVIA:
            before = above.prev_sibling
            is_trailing = before and before.end_point.column and before.end_point.row == above.start_point.row
            next_row = above.end_point.row + 1 if above.end_point.column else above.end_point.row
            if next_row < first.start_point.row or is_trailing:
                break
            first = above
        return first.start_byte


def outline(language: Language, source: bytes) -> list[Definition]:
    """The definitions in source order, without those nested inside a function."""
    found: dict[int, Definition] = {}
    for _, captures in QueryCursor(language.query).matches(language.parse(source)):
        kind = next(kind for kind in _KINDS if kind in captures)
        node, names = captures[kind][0], captures.get("name")
        if node.start_byte not in found or kind == "function":  # `const f = () => {}` is also a value
            found[node.start_byte] = Definition(kind, text_of(names[0]).decode(errors="replace") if names else "", node)
    definitions: list[Definition] = []
    enclosing: list[Definition] = []
    for _, definition in sorted(found.items()):
        enclosing = [outer for outer in enclosing if outer.end > definition.start]
        if not any(outer.kind == "function" for outer in enclosing):
            owner = next((outer for outer in reversed(enclosing) if outer.kind == "type"), None)
            definitions.append(replace(definition, owner=owner))
            enclosing.append(definitions[-1])
    return definitions


def descendants(node: Node) -> Iterator[Node]:
    """The node and its descendants in source order. Not recursive, since files may nest deeply."""
    pending = [node]
    while pending:
        yield (current := pending.pop())
        pending += reversed(current.children)


def identifiers(node: Node) -> set[str]:
    leaves = (leaf for leaf in descendants(node) if leaf.type.endswith("identifier") and not leaf.child_count)
    return {text_of(leaf).decode(errors="replace") for leaf in leaves}


def text_of(node: Node) -> bytes:
    return node.text or b""
