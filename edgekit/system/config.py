"""The user's one config file, and the environment variables that override it. A project never supplies either."""

import os
import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from edgekit.system import storage
from edgekit.system.errors import RefusedError

FORMAT_VERSION = 1
API_KEY_VARIABLE = "EDGEKIT_API_KEY"
_LARGEST_FILE = 256 * 1024
_SHAPE = "docs/models.md has an example."
_reader: ContextVar[Callable[[], "Config"]] = ContextVar("reader")
_Seconds = Annotated[float, msgspec.Meta(gt=0, le=86_400)]


class _Table(msgspec.Struct, forbid_unknown_fields=True):
    """A misspelt key is an error: ignoring it would leave the user with a setting that does nothing."""


class AgentTable(_Table):
    """Each key is a flag's name, and that flag checks its value."""

    sandbox: str | None = None
    max_steps: int | None = None
    think: bool | None = None
    think_budget: int | None = None
    explore: bool | None = None
    explorer: str | None = None
    checklist: bool | None = None
    mcp: bool | None = None
    speculate: bool | None = None
    seed: int | None = None
    strategy: str | None = None
    tries: int | None = None
    temperature: float | None = None
    grep: bool | None = None
    confirm: bool | None = None


class EngineTable(_Table):
    """Each key is a flag's name, as in `AgentTable`."""

    ctx: int | None = None
    gpu_layers: int | None = None
    kv_type: str | None = None
    ubatch: int | None = None
    threads: int | None = None
    flash_attn: bool | None = None
    load_mode: str | None = None
    reserve: str | None = None


class MemoryTable(_Table):
    """What plans for this machine may use, in place of what is detected."""

    ram: str | None = None
    gpu: str | None = None


class SandboxTable(_Table):
    image: str | None = None
    read_only: list[str] = []
    carry: list[str] = []
    variables: dict[str, str] = {}
    memory: str | None = None
    processes: Annotated[int, msgspec.Meta(ge=16, le=1_000_000)] | None = None
    growth: str | None = None
    cpus: Annotated[float, msgspec.Meta(ge=0.1, le=1024)] | None = None
    git_history: bool | None = None


class ServerTable(_Table):
    """A local MCP server."""

    command: str | list[str]  # a line of words, as a shell would split it, or the words
    args: list[str] = []
    tools: list[str] | None = None  # None: all that it offers
    read_only: list[str] = []
    variables: dict[str, str] = {}
    confined: bool = True
    timeout: _Seconds = 120
    start_timeout: _Seconds = 30


class Config(_Table):
    model: str | None = None
    agent: AgentTable = msgspec.field(default_factory=AgentTable)
    engine: EngineTable = msgspec.field(default_factory=EngineTable)
    memory: MemoryTable = msgspec.field(default_factory=MemoryTable)
    sandbox: SandboxTable = msgspec.field(default_factory=SandboxTable)
    projects: dict[str, SandboxTable] = {}
    mcp: dict[str, ServerTable] = {}


class Setting(NamedTuple):
    value: str | int | float | bool
    source: str  # the variable or the file, as a message names it


def config_file() -> Path:
    return storage.home() / "config.toml"


def variable_name(key: str) -> str:
    """`engine.ctx` has EDGEKIT_ENGINE_CTX."""
    return f"EDGEKIT_{key.replace('.', '_').upper()}"


def from_environment(key: str) -> Setting | None:
    value = os.environ.get(name := variable_name(key), "").strip()
    return Setting(value, name) if value else None


def settings() -> dict[str, Setting]:
    """Every single value that is set, by its dotted key: from the environment, or else from the file."""
    config = read_config()
    tables = {"agent": config.agent, "engine": config.engine, "memory": config.memory, "sandbox": config.sandbox}
    values = {f"{name}.{key}": getattr(table, key) for name, table in tables.items() for key in table.__struct_fields__}
    found = {}
    for key, value in ({"model": config.model} | values).items():
        if isinstance(value, list | dict):
            continue
        if overriding := from_environment(key):
            found[key] = overriding
        elif value not in (None, ""):
            is_path = key in ("model", "agent.explorer") and isinstance(value, str)
            found[key] = Setting(_anchored(value) if is_path else value, str(config_file()))
    return found


@contextmanager
def read_once() -> Iterator[None]:
    """Within this, the file is read at its first use only, so that one command sees one version of it."""
    token = _reader.set(cache(_read_file))
    try:
        yield
    finally:
        _reader.reset(token)


def read_config() -> Config:
    return _reader.get(_read_file)()


def _read_file() -> Config:
    if not (path := config_file()).exists():
        return Config()
    try:
        values = tomllib.loads(storage.read_small(path, _LARGEST_FILE, "a config file").decode("utf-8-sig"))
        if str(version := values.pop("version", FORMAT_VERSION)) != str(FORMAT_VERSION):
            raise RefusedError(f"{path} is of version {version!r}; this edgekit reads {FORMAT_VERSION}. Update it.")
        config = msgspec.convert(values, Config)
    except UnicodeDecodeError:
        raise RefusedError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise RefusedError(f"{path} is not valid TOML: {error}. {_SHAPE}") from None
    except msgspec.ValidationError as error:
        example = "docs/tools.md has an example." if "mcp" in str(error) else _SHAPE
        raise RefusedError(f"{path} has a mistake: {str(error).replace('$.', '')}. {example}") from None
    texts = [config.model or "", config.agent.explorer or ""]
    tables: list[SandboxTable | ServerTable] = [config.sandbox, *config.projects.values(), *config.mcp.values()]
    for table in tables:
        texts += *table.read_only, *table.variables.values()
        texts += table.carry if isinstance(table, SandboxTable) else [*table.command, *table.args]
        for name in table.variables:
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                raise RefusedError(f"{path}: {name!r} cannot name a variable. Use letters, digits and _.")
    if "\0" in "".join(texts):
        raise RefusedError(f"{path} has a NUL character in a value. Take it out.")
    return config


def _anchored(model: str) -> str:
    """A relative path in the file starts at the file, so that it means the same in every project."""
    path = config_file().parent / storage.user_path(model)
    return str(path) if os.path.isfile(path) else model  # noqa: PTH113 (never raises)
