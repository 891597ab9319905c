"""Turn a server's table into a command and a sandbox. Nothing that the project holds may decide what runs."""

import os
import re
import shlex
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from edgekit.sandbox.base import NoSandboxError, Sandbox
from edgekit.sandbox.choose import SandboxKind, choose_sandbox
from edgekit.sandbox.interpreter import own_environment
from edgekit.sandbox.lease import Lease
from edgekit.sandbox.policy import SYSTEM_PATHS, SandboxPolicy
from edgekit.sandbox.unconfined import Unconfined
from edgekit.system import storage
from edgekit.system.config import ServerTable, config_file
from edgekit.system.errors import RefusedError

_SCRIPT = re.compile(r"[^-\s].*\.(pyz?|[cm]?[jt]s|sh|rb|pl|php|lua|jar)")
_PYTHONS = ("python", "python3")


@dataclass(frozen=True)
class LaunchContext:
    """Where the agent works."""

    copy: Path
    root: Path  # where its commands see the copy
    policy: SandboxPolicy
    sandbox: SandboxKind


@dataclass(frozen=True)
class Launch:
    command: str
    sandbox: Sandbox


def prepare(table: ServerTable, context: LaunchContext, lease: Lease) -> Launch:
    """The lease must be the server's own, since the end of a command ends all else under the same one."""
    repository, words = context.policy.repository, _words(table)
    program, arguments = _program(words[0]), list(map(_argument, words[1:]))
    environment = _environment_of(program)
    named = [Path(word) for word in arguments if word.startswith("/") and os.path.isfile(word)]  # noqa: PTH113
    own = [*([] if environment else [program]), *named, *map(_anchored, table.read_only)]
    # A project's environment that edgekit itself runs from is trusted already.
    for path in [*own, *([environment] if environment and environment != own_environment() else [])]:
        if Path(os.path.realpath(path)).is_relative_to(repository):
            raise RefusedError(f"{path} lies in the project, which may not supply a server. Keep a copy elsewhere.")
    lent = [path for path in own if table.confined and not _is_system_path(path)]
    # `python -m NAME` would look in the working folder first, and that is the copy.
    variables = {"PYTHONSAFEPATH": "1"} if {"-m", "-c"} & set(arguments) else {}
    usual = context.policy.settings
    # The project's variables stay out: a PYTHONPATH among them would run the copy's code.
    settings = replace(usual, image=None, read_only=(*usual.read_only, *lent), variables=variables | table.variables)
    policy = SandboxPolicy.for_repository(repository, settings, own_env=environment or own_environment())
    sandbox = _confined(context, policy, lease) if table.confined else Unconfined(context.copy, policy, lease)
    first = str(program)
    # An image has its own system programs, and its Python stands in for one that cannot run there.
    if sandbox.name == "docker" and (_is_system_path(program) or (environment and program.name in _PYTHONS)):
        first = Path(words[0]).name
    return Launch(f"exec {shlex.join([first, *arguments])}", sandbox)


def _is_system_path(path: Path) -> bool:
    return any(map(path.is_relative_to, SYSTEM_PATHS))


def _confined(context: LaunchContext, policy: SandboxPolicy, lease: Lease) -> Sandbox:
    """`--sandbox none` speaks only of the model's commands."""
    wanted: SandboxKind = "auto" if context.sandbox == "none" else context.sandbox
    try:
        return choose_sandbox(wanted, context.copy, policy, lease, can_ask=False).sandbox
    except NoSandboxError:
        raise RefusedError(
            "No sandbox can confine it; `edgekit sandbox` says why. To let it run with your files and network, "
            "set confined = false in its table."
        ) from None


def _words(table: ServerTable) -> list[str]:
    try:
        words = shlex.split(table.command) if isinstance(table.command, str) else table.command
    except ValueError as error:
        raise RefusedError(f"Its command cannot be split into words ({error}). Give a list of them.") from None
    if not (words and words[0]):
        raise RefusedError('Its command is empty. Give one such as ["python", "~/tools/sheets.py"].')
    return [*words, *table.args]


def _anchored(name: str) -> Path:
    return Path(os.path.normpath(config_file().parent / storage.user_path(name)))


def _program(word: str) -> Path:
    """`python` is edgekit's own, which has the SDK."""
    if word in _PYTHONS:
        return own_environment() / "bin/python3"
    folders = [str(own_environment() / "bin"), *filter(os.path.isabs, os.get_exec_path())]
    if not (found := shutil.which(str(_anchored(word)) if "/" in word else word, path=os.pathsep.join(folders))):
        raise RefusedError(f"There is no program {word}. Give its full path; a script needs its interpreter before it.")
    # An environment's python is a link out of it, and a pipx command a link into one.
    return Path(found) if _environment_of(Path(found)) else Path(found).resolve()


def _argument(word: str) -> str:
    """Left relative, a script's name would mean the project's file of that name."""
    if _SCRIPT.fullmatch(word):
        if not os.path.isfile(script := _anchored(word)):  # noqa: PTH113 (never raises)
            raise RefusedError(f"There is no file {script}. Give the script's full path.")
        return str(script)
    if word.startswith(("./", "../")) or os.path.isfile(_anchored(word)):  # noqa: PTH113
        return str(_anchored(word))
    return str(storage.user_path(word)) if word.startswith("~/") else word


def _environment_of(program: Path) -> Path | None:
    folder = program.parent.parent
    is_one = folder == own_environment() or (folder / "pyvenv.cfg").is_file() or (folder / "conda-meta").is_dir()
    return folder if is_one else None
