"""Tell from its path whether a file is a test, or could change a test run's result."""

import re
import shlex
import sys
from pathlib import Path

_TEST = re.compile(
    r"(.*/)?((tests?|__tests__|specs?)/.*|test[_-][^/]*|tests?\.\w+|[^/]*[._](test|spec)\.\w+)", re.I | re.S
)
_RUNNER_SETTINGS = re.compile(
    r"(.*/)?("
    r"conftest\.[^/]*|\.?(pytest|tox)\.(ini|toml)|(jest|vitest)\.config\.\w+|\.mocharc[^/]*"
    r"|(site|user)customize([./].*)?|[^/]*\.pth|[^/]*\.(dist|egg)-info(/.*)?"  # loaded without being imported
    r")",
    re.I | re.S,
)
_RUNNERS = frozenset({"pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py"})


def is_test(path: str) -> bool:
    """Whether the file is a test or test data."""
    return bool(_TEST.fullmatch(path))


def configures_test_runner(path: str) -> bool:
    return bool(_RUNNER_SETTINGS.fullmatch(path))


def shadows_module(path: str, project: Path) -> bool:
    """Whether a new file, such as unittest.py or pytest/, would be imported in place of the real module."""
    folder = "src" if path.startswith("src/") else ""
    first = path.removeprefix("src/").partition("/")[0]
    module = first.partition(".")[0]
    is_importable = all(Path(name).suffix in ("", ".py", ".pyc", ".so") for name in (first, path))
    is_taken = module in sys.stdlib_module_names or module in _RUNNERS
    return is_importable and is_taken and not (project / folder / first).exists()


def is_test_script(path: str, command: str) -> bool:
    """Whether the command runs this file, as `./check.sh` and `python check.py` do, but `cc lib.c` does not."""
    try:
        words = [word.removeprefix("./") for word in shlex.split(command)]
    except ValueError:
        return False
    is_interpreted = words[:1] and re.fullmatch(r"(ba)?sh|python[\d.]*|node", words[0])
    return path in words[: 2 if is_interpreted else 1]
