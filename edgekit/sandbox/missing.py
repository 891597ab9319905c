"""Recognize missing dependencies in a command's output. Only the user can install them."""

import re
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from edgekit.sandbox.base import CommandResult
from edgekit.sandbox.toolchains import is_shim

_MODULE = re.compile(r"(?m)(?:ModuleNotFoundError|/python[\d.]*): No module named '?([A-Za-z_][\w.]{0,99})'?$")
_NODE_MODULE = re.compile(r"Cannot find (?:module|package) '([@\w][\w@/.-]{0,99})'")
_PROGRAM = re.compile(
    r"(?m)^(?:\S*sh: (?:line )?(?:\d+: )?|make\S*: |\S*env: .)([\w][\w.+-]{0,49}).?: "
    r"(?:(?:command )?not found|No such file or directory)$"
)
_OFFLINE = re.compile(
    r"in offline mode and|for offline mode|you're using offline mode|--offline was specified|disabled by GOPROXY=off"
    r"|Network access disabled by the environment"
)
_DOWNLOAD = re.compile(r"No matching distribution found for ([A-Za-z0-9][\w.-]{0,99})")


@dataclass(frozen=True)
class Dependency:
    name: str
    advice: str  # never an install command: the model chose the name, and anyone can publish a package
    is_on_host: bool = False  # so only the sandbox lacks it


NOT_DOWNLOADED = Dependency(
    "a dependency", "A dependency is not downloaded. If the project needs it, run the tests yourself while online."
)


def find_missing(result: CommandResult, repository: Path, copy: Path, environment: Path | None) -> Iterator[Dependency]:
    """`environment` is None where packages come from a Docker image."""
    text = result.log
    place = str(environment) if environment else "an image to give with --sandbox-image"
    install = f"If the project needs it, install it while online, in {place}."
    for name in _MODULE.findall(text):
        if ignored := _uncopied_path(name, repository, copy):
            yield Dependency(
                name, f"{ignored} is not in the copy, because git ignores it. Add --carry {ignored}", is_on_host=True
            )
        elif not _is_project_module(name, copy):
            yield Dependency(name, f"The Python module {name} is not installed. {install}")
    for name in _DOWNLOAD.findall(text):
        yield Dependency(name, f"The model could not download {name}, since the sandbox is offline. {install}")
    for name in _NODE_MODULE.findall(text):
        yield Dependency(name, f"The package {name} is missing. If the project needs it, install it while online.")
    for name in _PROGRAM.findall(text):
        yield _missing_program(name, repository)
    if lacks_download(result):
        yield NOT_DOWNLOADED


def lacks_download(result: CommandResult) -> bool:
    return bool(result.exit_code and _OFFLINE.search(result.log))


def _missing_program(name: str, repository: Path) -> Dependency:
    lacking = f"The program {name} is not in the sandbox."
    if (found := shutil.which(name)) and not is_shim(Path(found)):
        folder = Path(found).resolve().parent
        return Dependency(name, f"{lacking} Add --read-only {shlex.quote(str(folder))}", is_on_host=True)
    if (repository / "package.json").exists() and not (repository / "node_modules").exists():
        return Dependency(name, f"{lacking} The project has no node_modules: install its packages while online.")
    return Dependency(
        name, f"{lacking} If the project needs it, install it while online, or name its folder with --read-only."
    )


def _module_paths(module: str, root: Path) -> Iterator[Path]:
    name = module.strip(".").replace(".", "/")
    for pattern in (name, f"{name}.py", f"{name}.so", f"{name}.*.so"):
        yield from (*root.glob(pattern), *root.glob(f"*/{pattern}"))


def _uncopied_path(module: str, repository: Path, copy: Path) -> Path | None:
    found = (path.relative_to(repository) for path in _module_paths(module, repository))
    return next((name for name in found if not (copy / name).exists() and (copy / name).parent.exists()), None)


def _is_project_module(module: str, copy: Path) -> bool:
    return any(_module_paths(module.partition(".")[0], copy))
