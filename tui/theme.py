"""Colours. Text names one of the terminal's sixteen, and each theme gives those shades that can be read on it."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rich.style import Style
from rich.terminal_theme import TerminalTheme
from rich.theme import Theme as Styles
from textual.theme import BUILTIN_THEMES, Theme

from edgekit.system import storage

PLAIN, STRONG, MUTED = Style(), Style(bold=True), Style(color="bright_black")
ADDED, REMOVED, WARNING, ACCENT = (Style(color=name) for name in ("green", "red", "yellow", "blue"))
DIFF_BACKGROUNDS = {True: {"+": "#15301d", "-": "#3b1a1d"}, False: {"+": "#cfe8d2", "-": "#f2d5d5"}}
MARKDOWN_STYLES = Styles({"markdown.code": "cyan", "markdown.block_quote": MUTED, "markdown.hr": MUTED})
_FORMAT_VERSION = 1


def _shades(background: str, text: str, grey: str, colours: str) -> TerminalTheme:
    """`colours` are red, green, yellow, blue, magenta and cyan."""
    back, fore, muted, *six = ((*bytes.fromhex(code),) for code in (background, text, grey, *colours.split()))
    return TerminalTheme(back, fore, [fore, *six, fore], [muted, *six, fore])


DARK_SHADES = _shades("121212", "e0e0e0", "9a9fa6", "ff8a85 7fd48a e8c268 74b6ff d2a0ff 6ad0d8")
LIGHT_SHADES = _shades("e0e0e0", "1f1f1f", "565b62", "b0201e 15662a 7a5200 0b52b0 7a2fb8 07626e")


def _matching(base: str, shades: TerminalTheme) -> Theme:
    """So that widgets use the same shades as text."""
    theme, numbers = (
        BUILTIN_THEMES[f"textual-{base}"],
        {"error": 1, "success": 2, "warning": 3, "accent": 4, "primary": 6, "secondary": 5},
    )
    variables = {f"text-{name}": shades.ansi_colors[number].hex for name, number in numbers.items()}
    variables["foreground-muted"] = shades.ansi_colors[8].hex
    return replace(theme, name=f"edgekit-{base}", variables=theme.variables | variables)


DARK, LIGHT = _matching("dark", DARK_SHADES), _matching("light", LIGHT_SHADES)


def syntax_theme(*, dark: bool) -> str:
    return "ansi_dark" if dark else "ansi_light"


def chosen_theme() -> Theme:
    """The user's last choice, else what the terminal says of its background."""
    with suppress(OSError, ValueError, KeyError, TypeError):  # a damaged file is not worth a refusal
        return {"dark": DARK, "light": LIGHT}[json.loads(_record().read_bytes())["theme"]]
    return LIGHT if os.environ.get("COLORFGBG", "").rpartition(";")[2] in ("7", "15") else DARK


def remember_theme(*, dark: bool) -> None:
    record = {"version": _FORMAT_VERSION, "theme": "dark" if dark else "light"}
    storage.write_atomically(_record(), json.dumps(record).encode())


def _record() -> Path:
    return storage.home() / "theme.json"
