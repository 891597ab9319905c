"""The names of a split GGUF's parts. llama.cpp is given the first, and finds the others by name."""

import re
from collections.abc import Iterator

MAX_PARTS = 999
_PART = re.compile(r"(.+)-(\d{5})-of-(\d{5})\.gguf", re.ASCII | re.DOTALL)


def part_name(stem: str, number: int, count: int) -> str:
    return f"{stem}-{number:05}-of-{count:05}.gguf"


def parts(name: str) -> Iterator[str]:
    """Every part of the model that `name` is a part of, in order. Any other name is its own only part."""
    found = _PART.fullmatch(name)
    if found and 1 <= int(found[2]) <= (count := int(found[3])) <= MAX_PARTS:
        yield from (part_name(found[1], number, count) for number in range(1, count + 1))
    else:
        yield name


def first_part(name: str) -> str:
    return next(parts(name))


def stem(name: str) -> str:
    """The name without its part number and its suffix."""
    found = _PART.fullmatch(name)
    return found[1] if found else re.sub(r"(?i)\.gguf\Z", "", name)
