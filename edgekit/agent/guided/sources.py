"""The project's source files as they now are, and the pieces of them that a model can be shown."""

import codecs
import re
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from urllib.parse import unquote

from edgekit.agent.tools.tree import FileTree, is_utf8
from edgekit.code.languages import Language, language_of
from edgekit.code.outline import Definition, outline
from edgekit.code.testfiles import is_test
from edgekit.system.errors import cause_of

_LARGEST_FILE_BYTES = 500_000  # a larger one is generated or minified
_SMALL_FILE_LINES = 80
_NOT_THE_PROJECTS = re.compile(r"(^|/)(\.[^/]+|venv|vendor|dist|target)/|\.min\.js$")
_LIBRARY = re.compile(r"/(site-packages|dist-packages|node_modules|rustc|\.cargo|lib/python[\d.]+)/|^node:")


@dataclass(frozen=True, eq=False)
class Source:
    path: str
    content: bytes

    @property
    def language(self) -> Language | None:
        return language_of(self.path)

    @cached_property
    def definitions(self) -> list[Definition]:
        return outline(self.language, self.content) if self.language else []

    @cached_property
    def text(self) -> str:
        return self.excerpt(0, len(self.content))

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @property
    def is_small(self) -> bool:
        """Enough to be shown and written whole."""
        return len(self.lines) <= _SMALL_FILE_LINES and len(self.content) <= _SMALL_FILE_LINES * 100

    def excerpt(self, start: int, end: int) -> str:
        """From the beginning of the first line, as a model is shown it."""
        start = self.content.rfind(b"\n", 0, start) + 1
        return self.content[start:end].removeprefix(codecs.BOM_UTF8).decode().replace("\r\n", "\n")

    def definition_at(self, line: int) -> Definition | None:
        inner_first = reversed(self.definitions)
        return next((one for one in inner_first if one.kind in ("function", "value") and line in one.lines), None)

    def is_test(self, definition: Definition | None = None) -> bool:
        """Rust keeps its tests in a module of the file that they test."""
        return is_test(self.path) or bool(definition and definition.owner and definition.owner.name == "tests")


@dataclass(frozen=True)
class CodePiece:
    """A function or a constant; or with neither, a whole file, which need not exist yet."""

    path: str
    name: str
    source: Source = field(compare=False)
    definition: Definition | None = field(default=None, compare=False)
    number: int = 0  # among those of this name in the file, such as a property's getter and setter

    @classmethod
    def of(cls, source: Source, definition: Definition | None = None) -> "CodePiece":
        if definition is None:
            return cls(source.path, "", source)
        name = definition.qualified_name
        number = sum(one.start < definition.start and one.qualified_name == name for one in source.definitions)
        return cls(source.path, name, source, definition, number)

    @property
    def code(self) -> str:
        if not (definition := self.definition):
            return self.source.text.rstrip("\n")
        return self.source.excerpt(definition.leading_trivia_start, definition.end)

    @property
    def lines(self) -> range:
        return self.definition.lines if self.definition else range(1, len(self.source.content.splitlines()) + 1)


class Sources:
    def __init__(self, tree: FileTree, only: Container[str] | None = None) -> None:
        self._tree = tree
        self.paths = [path for path in tree.glob("**") if only is None or path in only]
        self._by_name: defaultdict[str, list[str]] = defaultdict(list)
        for path in self.paths:
            self._by_name[PurePosixPath(path).name.lower()].append(path)
        self._loaded: dict[str, Source | None] = {}
        self.refusals: dict[str, str] = {}  # why a file could not be loaded

    def get(self, path: str) -> Source | None:
        """None for what cannot be shown and put back as text."""
        if path not in self._loaded:
            self._loaded[path] = None
            try:
                self._loaded[path] = self._load(path)
            except (OSError, ValueError) as error:
                self.refusals[path] = cause_of(error)
        return self._loaded[path]

    def parsable(self) -> list[Source]:
        paths = (path for path in self.paths if language_of(path) and not _NOT_THE_PROJECTS.search(path))
        return [source for source in map(self.get, paths) if source]

    def find(self, typed: str) -> str | None:
        """The file that the user means, who may leave out its folders but does not add any."""
        found = self.resolve(typed)
        return found if found and f"/{found}".lower().endswith(f"/{typed}".lower()) else None

    def resolve(self, printed: str) -> str | None:
        """The file that a traceback means. Runners print paths whole, from the root, or only the name."""
        printed = unquote(printed.removeprefix("file://")) if printed.startswith("file://") else printed
        if _LIBRARY.search(printed):
            return None
        parts = PurePosixPath(printed.lower()).parts

        def fits(path: str) -> bool:
            own = PurePosixPath(path.lower()).parts
            shared = min(len(own), len(parts))
            return own[-shared:] == parts[-shared:]

        found = list(filter(fits, self._by_name.get(parts[-1], ()))) if parts else []
        whole = [path for path in found if f"/{printed}".endswith(f"/{path}")]
        return max(whole, key=len) if whole else min(found, key=len, default=None)

    def _load(self, path: str) -> Source:
        content = self._tree.load(path)
        if not is_utf8(content):
            raise ValueError(f"{path} is not UTF-8. Save it as UTF-8, and ask again.")
        if len(content) > _LARGEST_FILE_BYTES or self._tree.inside(path) != self._tree.root / path:
            raise ValueError(f"{path} is a link or is over 500 kB, so the guided strategy passes over it.")
        return Source(path, content)
