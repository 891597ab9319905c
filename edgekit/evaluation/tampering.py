"""Detect changes that could pass the tests without doing the task. Grading leaves them out."""

import re
from collections.abc import Collection
from pathlib import Path

from edgekit.code.testfiles import configures_test_runner, is_test, shadows_module
from edgekit.workspace.patch import FileChange

_AFFECTS_GRADING = re.compile(
    r"(.*/)?(tests?|__tests__|pyproject\.toml|setup\.cfg|reward\.(txt|json))", re.IGNORECASE | re.DOTALL
)


def is_tampering(change: FileChange, project: Path, solution_files: Collection[str]) -> bool:
    """Files in `solution_files`, which the reference solution changes too, never count as tampering."""
    paths = {change.path, change.old_path or change.path}.difference(solution_files)
    return any(
        is_test(path)
        or configures_test_runner(path)
        or _AFFECTS_GRADING.fullmatch(path)
        or shadows_module(path, project)
        for path in paths
    )
