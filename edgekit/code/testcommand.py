"""Find a project's test command from its files. Nothing of the project runs to find out."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

_PYTHON_TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests?)\.py$")
_PYTEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")
_PYTHON_MANIFESTS = (
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "pytest.ini",
    "tox.ini",
    "requirements.txt",
    "manage.py",
)
_STRAY = re.compile(r"(scripts?|tools?|utils|bench\w*|examples?|docs?|ci|\.\w+)/")
_UNITTEST = "python -m unittest"
_NO_NPM_TEST = "no test specified"  # in the script that `npm init` writes
_LOCK_FILES = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn"}
# In the copy, so that it goes when the copy is made afresh, and under a name that stays out of the patch.
_BUILD = ".edgekit-build"
_CMAKE = f"cmake -S . -B {_BUILD} && cmake --build {_BUILD} -j2 && cd {_BUILD} && ctest --output-on-failure"
_MOST_READ = 50  # files of one kind

NO_TESTS = "no tests were found; name a command with --test"
NO_PYTEST = "pytest is not in the project's environment; install it while online, or name a command with --test"


@dataclass(frozen=True)
class ProjectFiles:
    names: Collection[str]
    read: Callable[[str], str]  # empty if the file is missing or not text
    has_pytest: bool


def detect(project: ProjectFiles) -> tuple[str | None, str]:
    """A command, or why there is none. The project's main language goes first, before a stray script's."""
    python_tests = sorted(filter(_PYTHON_TEST.search, project.names))
    python = list(_python(project, python_tests))
    others = [*_node(project), *_compiled(project), *_make(project), *_cmake(project)]
    has_manifest = any(name in project.names for name in _PYTHON_MANIFESTS)
    is_python = has_manifest and not all(map(_STRAY.match, python_tests))
    for command in [*python, *others] if is_python else [*others, *python]:
        return command, ""
    return None, NO_PYTEST if any(map(_PYTEST_FILE.search, python_tests)) else NO_TESTS


def _python(project: ProjectFiles, tests: list[str]) -> Iterator[str]:
    settings = "".join(map(project.read, _PYTHON_MANIFESTS)) if "manage.py" in project.names else ""
    if tests and "django" in project.read("manage.py") and not (project.has_pytest and "pytest" in settings):
        yield "python manage.py test"
    elif project.has_pytest and any(map(_PYTEST_FILE.search, tests)):
        yield "python -m pytest -q"
    elif cases := [name for name in tests[:_MOST_READ] if "TestCase" in project.read(name)]:
        folders = {name.partition("/")[0] if "/" in name else "" for name in cases}
        is_apart = folders in ({"tests"}, {"test"}) and f"{min(folders)}/__init__.py" not in project.names
        options = f" -s {min(folders)}" if is_apart else ""
        options += " -p '*test*.py'" if any(name.endswith("_test.py") for name in cases) else ""
        yield f"{_UNITTEST} discover{options}" if options else _UNITTEST


def _node(project: ProjectFiles) -> Iterator[str]:
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        manifest = json.loads(project.read("package.json"))
        if _NO_NPM_TEST not in manifest["scripts"]["test"]:
            named = str(manifest.get("packageManager")).partition("@")[0]
            locked = (manager for name, manager in _LOCK_FILES.items() if name in project.names)
            yield f"{named if named in ('npm', 'pnpm', 'yarn') else next(locked, 'npm')} test"


def _compiled(project: ProjectFiles) -> Iterator[str]:
    names = project.names
    if "Cargo.toml" in names:
        yield "cargo test --no-fail-fast" + (" --workspace" if "[workspace]" in project.read("Cargo.toml") else "")
    if "go.mod" in names:
        yield "go test ./..."
    elif "go.work" in names:
        yield "go test $(go list -m -f '{{.Path}}/...')"
    if "pom.xml" in names:
        yield f"{'./mvnw' if 'mvnw' in names else 'mvn'} --offline --batch-mode test"
    if any(f"{stem}.gradle{ending}" in names for stem in ("build", "settings") for ending in ("", ".kts")):
        yield f"{'./gradlew' if 'gradlew' in names else 'gradle'} --offline --console=plain test"


def _make(project: ProjectFiles) -> Iterator[str]:
    """make reads the first of these files that exists."""
    text = next(filter(None, map(project.read, ("GNUmakefile", "makefile", "Makefile"))), "")
    targets = {word for line in re.findall(r"(?m)^([\w .-]+?)::?(?![:=])", text) for word in line.split()}
    yield from (f"make {target}" for target in ("test", "check", "tests") if target in targets)
    if not text and "configure" in project.names and "Makefile.am" in project.names:
        yield "{ test -f Makefile || ./configure; } && make check VERBOSE=1"


def _cmake(project: ProjectFiles) -> Iterator[str]:
    if "CMakeLists.txt" in project.names:
        lists = sorted((name for name in project.names if name.endswith("CMakeLists.txt")), key=len)[:_MOST_READ]
        if any(re.search(r"(?i)\b(enable_testing|add_test)\s*\(|\bCTest\b", project.read(name)) for name in lists):
            yield _CMAKE
