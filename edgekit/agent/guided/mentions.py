"""What a task names: files, identifiers and plain words."""

import re
from pathlib import PurePosixPath

from edgekit.agent.guided.sources import Sources
from edgekit.code.languages import language_of

_PATH = re.compile(r"(?<![\w./-])(?:\./)?((?:[\w.-]+/)*[\w-][\w.-]*\.[A-Za-z]\w{0,4})(?![\w/(])")
_CODE_NAME = re.compile(r"(\w+)\(|\b(\w*[a-z\d]_\w+|_\w+|[a-z\d]+[A-Z]\w*|[A-Z]{2,}_\w+)\b|\w\.(\w+)")
_WORD = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])")
_ENDING = re.compile(r"(?<=...)(ations?|ing|ie[sd]|ed|es|er|ly|[sey])$")
_CREATING = re.compile(r"\b(create|add|write|make|new|implement|generate)\b", re.IGNORECASE)
_EDITING = re.compile(r"\b(fix|correct|update|change|edit|set|add|remove|replace|rename|reword|bump)\b", re.IGNORECASE)
_CITING = re.compile(r"\b(see|as in|according to|describe[sd]|says|shows|from|error in \S+\.log)\b", re.IGNORECASE)
_TEXT_SUFFIXES = (".md", ".txt", ".toml", ".json", ".yaml", ".yml", ".sh", ".html", ".css", ".sql", ".ini", ".cfg")


def existing_files(task: str, sources: Sources) -> list[str]:
    spaced = [path for path in sources.paths if " " in path and PurePosixPath(path).name in task]
    dotless = [path for path in sources.paths if path in ("Makefile", "Dockerfile") and path in task]
    return list(dict.fromkeys([*spaced, *filter(None, map(sources.find, _PATH.findall(task))), *dotless]))


def new_files(task: str, sources: Sources) -> list[str]:
    """Those that the task asks for, and that the project lacks."""
    found = []
    for mention in _PATH.finditer(task):
        path, sentence = mention[1], re.split(r"[.!?]\s|\n\n", task[: mention.start()])[-1]
        is_file = (language_of(path) or path.endswith(_TEXT_SUFFIXES)) and path.lower() != "node.js"
        is_inside = not any(part in ("..", ".git") for part in path.split("/"))
        is_part_of_a_name = any(other.endswith(f" {path}") for other in sources.paths)
        if is_file and is_inside and _CREATING.search(sentence) and not (sources.find(path) or is_part_of_a_name):
            found.append(path)
    return list(dict.fromkeys(found))


def asks_to_add(task: str, what: str) -> bool:
    """As in "add a test" or "write the function"; `what` is a pattern."""
    return bool(re.search(rf"{_CREATING.pattern}(\W+\w+){{0,3}}?\W+({what})s?\b", task, re.IGNORECASE))


def asks_to_edit(task: str, path: str) -> bool:
    """A log or a README may be named only for what it says."""
    sentences = (one for one in re.split(r"[.!?]\s|\n\n", task) if PurePosixPath(path).name.lower() in one.lower())
    return any(_EDITING.search(one) and not _CITING.search(one) for one in sentences)


def code_names(text: str) -> set[str]:
    """Words that are written as code: in backticks, before a bracket, after a dot, or in snake or camel case."""
    text = _PATH.sub(lambda path: "" if language_of(path[1]) else path[0], text)
    quoted = {name for span in re.findall(r"`([^`\n]+)`", text) for name in re.findall(r"\w+", span)}
    return quoted | {name for groups in _CODE_NAME.findall(text) for name in groups if name}


def stems(text: str) -> list[str]:
    """Rough stems of the words, also of those inside identifiers."""
    return [_ENDING.sub("", word.lower()) for word in _WORD.findall(text)]
