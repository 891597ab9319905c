"""The languages that edgekit can parse. Their grammars ship in wheels, so nothing is downloaded."""

from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import PurePath

import tree_sitter


@dataclass(frozen=True)
class Language:
    name: str  # as a Markdown fence gives it
    suffixes: tuple[str, ...]
    grammar: str  # module:function
    query_source: str  # a query that captures each @function, @value, @type and @import, and the @name of each

    def parse(self, source: bytes) -> tree_sitter.Node:
        return tree_sitter.Parser(self._grammar).parse(source).root_node

    @cached_property
    def query(self) -> tree_sitter.Query:
        return tree_sitter.Query(self._grammar, self.query_source)

    @cached_property
    def _grammar(self) -> tree_sitter.Language:
        module, _, function = self.grammar.partition(":")
        return tree_sitter.Language(getattr(import_module(module), function)())


_PYTHON = """
(function_definition name: (identifier) @name) @function
(class_definition name: (identifier) @name) @type
(module (expression_statement (assignment left: (identifier) @name)) @value)
(module [(import_statement) (import_from_statement) (future_import_statement)] @import)
"""
_JAVASCRIPT = """
(function_declaration name: (_) @name) @function
(generator_function_declaration name: (_) @name) @function
(method_definition name: (_) @name) @function
(pair key: (property_identifier) @name value: [(arrow_function) (function_expression)]) @function
(expression_statement (assignment_expression
  left: (member_expression property: (_) @name) right: [(arrow_function) (function_expression)])) @function
([(lexical_declaration (variable_declarator name: (identifier) @name value: [(arrow_function) (function_expression)]))
  (variable_declaration (variable_declarator name: (identifier) @name value: [(arrow_function) (function_expression)]))
 ] @function)
(program (lexical_declaration (variable_declarator name: (identifier) @name)) @value)
(export_statement (lexical_declaration (variable_declarator name: (identifier) @name)) @value)
(class_declaration name: (_) @name) @type
(import_statement) @import
"""
_TYPESCRIPT = f"{_JAVASCRIPT}(abstract_class_declaration name: (_) @name) @type"
_C = """
(function_definition declarator: [
  (function_declarator declarator: (identifier) @name)
  (pointer_declarator declarator: (function_declarator declarator: (identifier) @name))
  (pointer_declarator declarator: (pointer_declarator declarator: (function_declarator declarator: (identifier) @name)))
]) @function
(preproc_def name: (identifier) @name value: (_)) @value
(preproc_function_def name: (identifier) @name) @value
(translation_unit (declaration declarator: (init_declarator declarator: [
  (identifier) @name (_ declarator: (identifier) @name) (_ declarator: (_ declarator: (identifier) @name))
])) @value)
(preproc_include) @import
"""
_GO = """
(function_declaration name: (_) @name) @function
(method_declaration name: (_) @name) @function
(source_file (const_declaration (const_spec name: (_) @name)) @value)
(source_file (var_declaration (var_spec name: (_) @name)) @value)
(import_spec) @import
"""
_RUST = """
(function_item name: (_) @name) @function
(impl_item type: (_) @name) @type
(mod_item name: (_) @name body: (_)) @type
(const_item name: (_) @name) @value
(static_item name: (_) @name) @value
(source_file (use_declaration) @import)
"""

PYTHON = Language("python", (".py", ".pyi"), "tree_sitter_python:language", _PYTHON)
JAVASCRIPT = Language("javascript", (".js", ".mjs", ".cjs", ".jsx"), "tree_sitter_javascript:language", _JAVASCRIPT)
TYPESCRIPT = Language("typescript", (".ts", ".mts", ".cts"), "tree_sitter_typescript:language_typescript", _TYPESCRIPT)
TSX = Language("tsx", (".tsx",), "tree_sitter_typescript:language_tsx", _TYPESCRIPT)
C = Language("c", (".c", ".h"), "tree_sitter_c:language", _C)
GO = Language("go", (".go",), "tree_sitter_go:language", _GO)
RUST = Language("rust", (".rs",), "tree_sitter_rust:language", _RUST)

_LANGUAGES = PYTHON, JAVASCRIPT, TYPESCRIPT, TSX, C, GO, RUST
_BY_SUFFIX = {suffix: language for language in _LANGUAGES for suffix in language.suffixes}


def language_of(path: str) -> Language | None:
    return _BY_SUFFIX.get(PurePath(path).suffix.lower())
