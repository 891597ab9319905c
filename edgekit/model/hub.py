"""The Hugging Face hub and its cache. Its standard variables choose the cache, the mirror and the token."""

import errno
import io
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

from tqdm import tqdm

from edgekit.model import checksum
from edgekit.system import storage
from edgekit.system.display import MIB, file_size
from edgekit.system.errors import EdgekitError, RefusedError
from edgekit.system.progress import OnProgress, Progress

# The client reads these once, at import.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("HF_HUB_VERBOSITY", "error")

import httpx2
import huggingface_hub
from huggingface_hub import constants, errors, file_download
from huggingface_hub.utils import WeakFileLock, build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

constants.DOWNLOAD_CHUNK_SIZE = MIB  # on a slow line, the default 10 MiB take minutes with no progress
_TIMEOUT_SECONDS = 30
_MIN_REPORTED_BYTES = 5 * 10**6  # smaller files would only flash by


class OfflineError(EdgekitError):
    """The hub cannot be reached."""


class MissingError(RefusedError):
    """The repository has no such file."""


@dataclass(frozen=True)
class Listing:
    repository: str  # as the hub spells it
    sizes: dict[str, int]
    licence: str | None


@dataclass(frozen=True)
class RemoteFile:
    repository: str
    name: str
    revision: str
    commit: str
    etag: str
    size: int

    @property
    def url(self) -> str:
        return huggingface_hub.hf_hub_url(self.repository, self.name, revision=self.revision)

    @property
    def blob(self) -> Path:
        return _folder(self.repository) / "blobs" / self.etag

    @property
    def partial(self) -> Path:
        return self.blob.with_name(f"{self.etag}.incomplete")

    @property
    def link(self) -> Path:
        return _folder(self.repository) / "snapshots" / self.commit / self.name

    @property
    def missing_bytes(self) -> int:
        present = (path.stat().st_size for path in (self.link, self.blob, self.partial) if path.exists())
        return max(0, self.size - max(present, default=0))


def cached(repository: str, file_name: str) -> Path | None:
    """The file's place in the hub cache, found without the network."""
    try:
        found = huggingface_hub.try_to_load_from_cache(repository, file_name)
    except errors.HFValidationError:
        return None
    return Path(found) if isinstance(found, str) else None


def cache_folder() -> Path:
    return Path(constants.HF_HUB_CACHE).absolute()


def check_cache_space(needed: int) -> None:
    try:
        storage.check_free_space(cache_folder(), needed)
    except EdgekitError as error:
        raise EdgekitError(f"{error} HF_HUB_CACHE moves the downloads.") from None


def remove_cached(paths: Collection[Path]) -> None:
    """Delete these files from the cache, keeping any blob that another file shares."""
    cache = huggingface_hub.scan_cache_dir(cache_folder())
    wanted = set(map(storage.real_path, paths))
    files = [file for repo in cache.repos for one in repo.revisions for file in one.files if file.file_path in wanted]
    if len(files) < len(wanted):
        raise EdgekitError(f"The cache is damaged near {min(paths)}. Delete that repository's models-- folder.")
    cache.delete_files(*files).execute()


def list_files(repository: str, revision: str) -> Listing:
    with _translating_errors(repository, None):
        info = huggingface_hub.model_info(repository, revision=revision, files_metadata=True, timeout=_TIMEOUT_SECONDS)
    card = vars(info.card_data) if info.card_data else {}
    licence = card.get("license_name") or card.get("license")
    sizes = {file.rfilename: file.size or 0 for file in info.siblings or ()}
    return Listing(info.id, sizes, ", ".join(map(str, licence)) if isinstance(licence, list) else licence)


def describe(repository: str, file_name: str, revision: str = "main") -> RemoteFile:
    """Ask the hub for the file's commit, ETag and size."""
    with _translating_errors(repository, file_name):
        url = huggingface_hub.hf_hub_url(repository, file_name, revision=revision)
        found = huggingface_hub.get_hf_file_metadata(url)
    commit, tag = found.commit_hash or "", found.etag or ""
    if not (checksum.is_safe_file_name(commit) and checksum.is_safe_file_name(tag)):  # both become paths in the cache
        raise _not_a_hub()
    if found.size is None or found.size > constants.MAX_HTTP_DOWNLOAD_SIZE:
        limit = file_size(constants.MAX_HTTP_DOWNLOAD_SIZE)
        raise RefusedError(f"{file_name} is over {limit}, or of unknown size. Fetch it with `hf download`.")
    return RemoteFile(repository, file_name, revision, commit, tag, found.size)


def read_start(file: RemoteFile, size: int) -> bytes:
    headers = build_hf_headers() | {"Range": f"bytes=0-{size - 1}"}
    with (
        _translating_errors(file.repository, file.name),
        huggingface_hub.get_session().stream("GET", file.url, headers=headers, timeout=_TIMEOUT_SECONDS) as response,
    ):
        hf_raise_for_status(response)
        return next(response.iter_bytes(size), b"")  # a server that ignores the range is cut off


def fetch(file: RemoteFile, on_progress: OnProgress) -> Path:
    """Download the file into the cache and verify it. A copy that is already there is replaced if it is damaged.

    `hf_hub_download` alone neither checks the hash nor keeps what an interrupted run had received.
    """
    lock = cache_folder() / ".locks" / _folder(file.repository).name / f"{file.etag}.lock"
    for folder in (lock.parent, file.blob.parent):
        folder.mkdir(parents=True, exist_ok=True)
    with _translating_errors(file.repository, file.name):
        with WeakFileLock(lock):
            present = next((path for path in (file.link, file.blob) if path.exists()), None)
            if not (present and _is_intact(present, file, on_progress)):
                _receive(file, on_progress)
                file.link.unlink(missing_ok=True)
                file.partial.replace(file.blob)
        # This finds the blob in place, and only adds the links and refs that other users of the cache expect.
        return Path(huggingface_hub.hf_hub_download(file.repository, file.name, revision=file.revision)).absolute()


def download(repository: str, file_name: str, on_progress: OnProgress) -> Path:
    """Fetch the file unless its cached copy is current. If the hub cannot be reached, use any cached copy."""
    try:
        file = describe(repository, file_name)
    except EdgekitError as error:
        if not isinstance(error, MissingError) and (path := cached(repository, file_name)):
            return path
        raise
    is_current = file.link.exists() and file.link == cached(repository, file_name)
    return file.link if is_current else fetch(file, on_progress)


def download_if_present(repository: str, file_name: str, on_progress: OnProgress) -> Path | None:
    try:
        return download(repository, file_name, on_progress)
    except MissingError:
        return None


def list_tensors(repository: str, file_name: str) -> dict[str, tuple[tuple[int, ...], str]] | None:
    """Each tensor's shape and type, from the header of a safetensors file; None if there is no such file."""
    try:
        with _translating_errors(repository, file_name):
            found = huggingface_hub.parse_safetensors_file_metadata(repository, file_name)
    except MissingError:
        return None
    except errors.SafetensorsParsingError:
        raise RefusedError(f"{file_name} in {repository} is not a safetensors file. Tell its publisher.") from None
    return {name: (tuple(tensor.shape), tensor.dtype) for name, tensor in found.tensors.items()}


def _folder(repository: str) -> Path:
    return cache_folder() / file_download.repo_folder_name(repo_id=repository, repo_type="model")


def _receive(file: RemoteFile, on_progress: OnProgress) -> None:
    class Reporter(tqdm):  # type: ignore[type-arg]
        def __init__(self, **options: Any) -> None:
            super().__init__(total=file.size, initial=options.get("initial", 0), file=io.StringIO())

        def display(self, *_args: Any, **_options: Any) -> None:
            if file.size > _MIN_REPORTED_BYTES:
                on_progress(Progress(f"Downloading {file.name}", self.n, file.size))

    with file.partial.open("ab") as partial:
        received = min(partial.tell(), file.size)
        check_cache_space(file.size - received)
        headers = build_hf_headers()
        if received < file.size:
            # The size is checked below: the client's own check ends in advice for programmers.
            file_download.http_get(file.url, partial, resume_size=received, headers=headers, tqdm_class=Reporter)
    if not _is_intact(file.partial, file, on_progress):
        file.partial.unlink()
        raise EdgekitError(
            f"{file.name} arrived damaged: its size or hash is not what {file.repository} lists. It was discarded. "
            "Try again; if that fails too, check your mirror or proxy."
        )


def _is_intact(path: Path, file: RemoteFile, on_progress: OnProgress) -> bool:
    def report(done: int) -> None:
        if file.size > _MIN_REPORTED_BYTES:
            on_progress(Progress(f"Checking {file.name}", done, file.size))

    return path.stat().st_size == file.size and checksum.matches(path, file.etag, report)


@contextmanager
def _translating_errors(repository: str, file_name: str | None) -> Iterator[None]:
    """Turn the client's exceptions into messages that say what to do."""
    try:
        yield
    except errors.GatedRepoError:
        raise RefusedError(
            f"{repository} is gated. Accept its terms on huggingface.co, run `hf auth login` or set HF_TOKEN, "
            "and try again."
        ) from None
    except errors.RevisionNotFoundError:
        raise RefusedError(f"{repository} has no such branch, tag or commit. Check the name.") from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise _no_repository(repository) from None
    except errors.HfHubHTTPError as error:
        raise _status_error(error.response, repository, file_name) from None
    except errors.OfflineModeIsEnabled:
        raise OfflineError(f"HF_HUB_OFFLINE is set, so {repository} cannot be fetched. Unset it.") from None
    except (httpx2.RequestError, errors.LocalEntryNotFoundError) as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        raise OfflineError(
            f"Could not reach {_address()} for {repository} ({cause}). This machine seems to be offline. Run the "
            "command again when it is connected, and it goes on where it stopped; or use `edgekit bundle`."
        ) from None
    except (ValueError, httpx2.InvalidURL):  # a page in place of JSON, as a hotel's network serves
        raise _not_a_hub() from None
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise EdgekitError(
            f"The disk of {cache_folder()} is full. Free some space and run the command again: it goes on where it "
            "stopped. HF_HUB_CACHE moves the downloads."
        ) from None


def _status_error(response: httpx2.Response, repository: str, file_name: str | None) -> EdgekitError:
    # By status, because a mirror's answer lacks the header that marks a missing file.
    if response.status_code == HTTPStatus.NOT_FOUND:
        missing = MissingError(f"{repository} has no {file_name}. Check its page on huggingface.co.")
        return missing if file_name else _no_repository(repository)
    answer = f"{_address()} answered {response.status_code} {response.reason_phrase} for {repository}."
    if response.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return RefusedError(f"{answer} Check HF_TOKEN, or run `hf auth login`. A proxy or mirror may also block it.")
    return EdgekitError(f"{answer} Try again later.")


def _no_repository(repository: str) -> RefusedError:
    return RefusedError(
        f"{repository} is neither a folder here nor a repository that the hub shows you. Check the name; "
        "if it is private, run `hf auth login` or set HF_TOKEN."
    )


def _not_a_hub() -> EdgekitError:
    return EdgekitError(
        f"{_address()} does not answer as a hub does. Check HF_ENDPOINT, and your proxy or sign-in page."
    )


def _address() -> str:
    """The hub's address, without the password that a mirror's may hold."""
    return constants.ENDPOINT.split("://")[-1].rpartition("@")[2]
