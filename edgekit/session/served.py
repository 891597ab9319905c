"""Use the model that this user's `edgekit serve` holds, in place of loading a second copy."""

import ipaddress
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from edgekit.agent import records
from edgekit.model import catalog, remote
from edgekit.model.header import Header
from edgekit.profiles.layout import Overrides
from edgekit.session.models import LoadedModels, ModelPlans, ModelSource, read_chat_model
from edgekit.session.options import SessionOptions
from edgekit.session.store.folder import SessionFolder, sessions_root
from edgekit.session.store.saved import SavedSession
from edgekit.system import storage
from edgekit.system.errors import EdgekitError
from edgekit.system.progress import OnReport

_RECORD = "server.json"


@dataclass(frozen=True)
class _Server:
    url: str
    file: list[int]
    options: dict[str, Any]  # as given to `serve`
    thinking: bool
    thinking_budget: int | None
    plan: dict[str, Any]


class _RunningError(EdgekitError):
    """A server holds its folder's lock for as long as it listens, so no other program can have its port."""


@contextmanager
def announce(url: str, model: Path, options: SessionOptions, plan: dict[str, Any]) -> Iterator[None]:
    """Offer a server that needs no key to this user's other commands. If that fails, they load their own model."""
    folder = _root() / str(os.getpid())
    with ExitStack() as stack:
        with suppress(OSError, EdgekitError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.callback(_remove, folder)
            (folder / _RECORD).unlink(missing_ok=True)  # of a killed server that had this process id
            stack.enter_context(storage.lock_folder(folder, _RunningError(""), wait=1))
            own = _settings(model, options, None)
            server = _Server(url, _identity(model), _loading_options(options), own.thinking, own.thinking_budget, plan)
            storage.write_atomically(folder / _RECORD, msgspec.json.encode(server))
        yield


def loader_for(model: ModelSource, options: SessionOptions) -> "ServedLoader | None":
    """A running server is used if it has this very file, and the options ask for nothing that it lacks."""
    if not isinstance(model, Path):
        return None
    for server in _running_servers():
        with suppress(OSError):
            if server.file == _identity(model) and _suits(server, model, options):
                return ServedLoader(server)
    return None


class ServedLoader:
    def __init__(self, server: _Server) -> None:
        self._server = server

    def plan(self, header: Header, second: Header | None, overrides: Overrides, reserve: int) -> ModelPlans:
        return ModelPlans(header, None)

    def load(self, plans: ModelPlans, options: SessionOptions, state: Path | None, on_report: OnReport) -> LoadedModels:
        from edgekit.chat.remote import RemoteBackend  # slow to import

        model = remote.connect(self._server.url, None)
        assert model.context
        backend = RemoteBackend(model, model.context, catalog.defaults_for(plans.header).reply_tokens)
        return LoadedModels(plans, backend, backend, served_plan=self._server.plan | {"base_url": model.url})


def _running_servers() -> Iterator[_Server]:
    for record in sorted(_root().glob(f"*/{_RECORD}")):
        with suppress(OSError, ValueError, msgspec.MsgspecError):
            try:
                with storage.lock_folder(record.parent, _RunningError(""), shared=True):
                    _remove(record.parent)  # its server was killed
            except _RunningError:
                server = msgspec.json.decode(record.read_bytes(), type=_Server)
                if ipaddress.ip_address(urlsplit(server.url).hostname or "").is_loopback:
                    yield server


def _suits(server: _Server, model: Path, options: SessionOptions) -> bool:
    earlier = None
    if options.resume:
        saved = SavedSession(SessionFolder(sessions_root() / options.resume))
        if saved.folder.state.exists():  # the server would have to read the whole conversation
            return False
        earlier = saved.settings
    ours, usual = _settings(model, options, earlier), _loading_options(SessionOptions())
    # A request can turn reasoning off, but otherwise gets the server's.
    reasons_alike = not ours.thinking or (server.thinking and server.thinking_budget == ours.thinking_budget)
    loads_alike = all(
        value in (usual[key], server.options.get(key)) for key, value in _loading_options(options).items()
    )
    return reasons_alike and loads_alike and not ours.explorer


def _settings(model: Path, options: SessionOptions, earlier: records.Settings | None) -> records.Settings:
    return options.settings(model, catalog.defaults_for(read_chat_model(model)), earlier)


def _loading_options(options: SessionOptions) -> dict[str, Any]:
    return asdict(options.overrides) | {"mtp": options.mtp, "reserve": options.reserve, "speculate": options.speculate}


def _identity(model: Path) -> list[int]:
    stat = model.stat()
    return [stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns]


def _remove(folder: Path) -> None:
    with suppress(OSError):
        (folder / _RECORD).unlink(missing_ok=True)
        folder.rmdir()


def _root() -> Path:
    return storage.home() / "servers"
