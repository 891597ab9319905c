"""Shell completion of models, profiles and sessions."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from edgekit.system.errors import EdgekitError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

Complete = Callable[[click.Context, click.Parameter, str], list["CompletionItem"]]


def _completing(names: Callable[[], Iterable[str]], *, or_files: bool) -> Complete:
    def complete(_context: click.Context, _parameter: click.Parameter, typed: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        found = []
        with suppress(EdgekitError, OSError):  # the command itself will say what is wrong
            found = [name for name in dict.fromkeys(names()) if name.lower().startswith(typed.lower())]
        # Bash cannot offer both names and files, and click's scripts cannot quote a name.
        items = [CompletionItem(name) for name in found if name.isprintable() and " " not in name]
        return items or ([CompletionItem(typed, type="file")] if or_files else [])

    return complete


def _models() -> list[str]:
    from edgekit.ops import names

    return names.of_models()


def _profiles() -> list[str]:
    from edgekit.ops import names

    return names.of_profiles()


def _sessions() -> list[str]:
    from edgekit.ops import names

    return names.of_sessions()


models = _completing(_models, or_files=True)
profiles = _completing(_profiles, or_files=True)
sessions = _completing(_sessions, or_files=False)
sessions_or_files = _completing(_sessions, or_files=True)
