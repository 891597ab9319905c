"""Check the config file."""

import os
from pathlib import Path

from edgekit.model import store
from edgekit.profiles.detect import given_memory
from edgekit.sandbox.settings import read_settings
from edgekit.system import config, progress
from edgekit.system.errors import RefusedError
from edgekit.system.progress import OnReport


def check(on_report: OnReport) -> dict[str, config.Setting]:
    """Returns every setting in force, by its dotted key."""
    settings = config.settings()
    given_memory()
    read_settings(Path(os.devnull))  # checks what applies to every project
    if "model" in settings:
        try:
            store.resolve(None)
        except RefusedError as error:  # not a mistake yet: it may be pulled next
            on_report(progress.Warning(str(error)))
    return settings
