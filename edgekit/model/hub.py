"""Downloads from the Hugging Face hub: the only code in edgekit that touches the network."""

import io
import os
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

from edgekit import storage
from edgekit.errors import EdgekitError, RefusedError
from edgekit.progress import OnProgress, Progress

# The client reads these once, at import.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("HF_HUB_VERBOSITY", "error")

import huggingface_hub
from huggingface_hub import constants, errors

Answer = TypeVar("Answer")


def cached(repository: str, file_name: str) -> Path | None:
    """The file's place in the hub cache, found without the network."""
    found = huggingface_hub.try_to_load_from_cache(repository, file_name)
    return Path(found) if isinstance(found, str) else None


def cache_folder() -> Path:
    return Path(constants.HF_HUB_CACHE)


def check_cache_space(needed: int) -> None:
    storage.check_free_space(cache_folder(), needed)


def download(repository: str, file_name: str, on_progress: OnProgress) -> Path:
    path = download_if_present(repository, file_name, on_progress)
    if path is None:
        raise RefusedError(f"{repository} has no {file_name}. Check its page on huggingface.co.")
    return path


def download_if_present(repository: str, file_name: str, on_progress: OnProgress) -> Path | None:
    class Reporter(tqdm):  # type: ignore[type-arg]
        def __init__(self, **options: Any) -> None:
            super().__init__(total=options.get("total"), initial=options.get("initial", 0), file=io.StringIO())

        def display(self, *_args: Any, **_options: Any) -> None:
            if self.total and self.total > 5e6:  # small files would only flash by
                on_progress(Progress(f"Downloading {file_name}", self.n, self.total))

        def update_transfer(self, *_args: Any, **_options: Any) -> None:
            """Without this method, a Xet download reports through two bars at once."""

        set_transfer_postfix_str = update_transfer

    return _ask(
        repository, file_name, lambda: Path(huggingface_hub.hf_hub_download(repository, file_name, tqdm_class=Reporter))
    )


def list_tensors(repository: str, file_name: str) -> dict[str, tuple[tuple[int, ...], str]] | None:
    """Each tensor's shape and type, from the header of a safetensors file; None if there is no such file."""
    found = _ask(repository, file_name, lambda: huggingface_hub.parse_safetensors_file_metadata(repository, file_name))
    return None if found is None else {name: (tuple(t.shape), t.dtype) for name, t in found.tensors.items()}


def _ask(repository: str, file_name: str, request: Callable[[], Answer]) -> Answer | None:
    try:
        return request()
    except errors.SafetensorsParsingError:
        raise RefusedError(f"{file_name} in {repository} is not a safetensors file. Tell its publisher.") from None
    except errors.GatedRepoError:
        raise RefusedError(
            f"{repository} is gated. Accept its terms on huggingface.co, run `hf auth login`, and try again."
        ) from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise RefusedError(
            f"{repository} is neither a folder here nor a repository that the hub shows you. Check the name."
        ) from None
    except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError) as error:
        cause = error if isinstance(error, errors.HfHubHTTPError) else error.__cause__ or error
        # By status, because a mirror's answer lacks the header that marks a missing file.
        if isinstance(cause, errors.HfHubHTTPError) and cause.response.status_code == HTTPStatus.NOT_FOUND:
            return None
        raise EdgekitError(
            f"Could not download {file_name} from {repository}: {_first_line(cause)} "
            "Check the name and your connection, or use a copy on disk."
        ) from None


def _first_line(error: BaseException) -> str:
    if isinstance(error, errors.HfHubHTTPError):
        return f"the hub answered {error.response.status_code} {error.response.reason_phrase}."
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".") + "."
