"""Writing systems: which tokens belong to them, and a sample of each."""

import tomllib
from collections.abc import Iterable
from importlib.resources import files

import regex

from edgekit.system.errors import RefusedError

_ALIASES = {"chinese": ("han",), "japanese": ("han", "kana"), "korean": ("hangul",)}
# Japanese is written in three scripts, and shares a few marks between them.
_PROPERTIES = {"kana": r"\p{scx=Hiragana}\p{scx=Katakana}"}


def parse_scripts(names: Iterable[str]) -> tuple[str, ...]:
    typed = (name.strip().lower() for listed in names for name in listed.split(",") if name.strip())
    scripts = tuple(sorted({script for name in typed for script in _ALIASES.get(name, (name,))}))
    for script in scripts:
        if not _is_known(script):
            raise RefusedError(
                f"{script} is not a script. Choose from {', '.join(samples())}, or another of Unicode's. "
                "Latin is always kept."
            )
    return scripts


def written_in(scripts: Iterable[str]) -> "regex.Pattern[str]":
    """Matches text in these scripts, with ASCII and the symbols and marks that all scripts share."""
    return regex.compile(rf"[\x00-\x7f\p{{scx=Common}}\p{{scx=Inherited}}{''.join(map(_property, scripts))}]*")


def samples() -> dict[str, str]:
    return tomllib.loads(files(__package__).joinpath("samples.toml").read_text(encoding="utf-8"))


def _property(script: str) -> str:
    return _PROPERTIES.get(script, rf"\p{{scx={script}}}")


def _is_known(script: str) -> bool:
    try:
        return bool(regex.fullmatch("[a-z_]+", script) and regex.compile(_property(script)))
    except regex.error:
        return False
