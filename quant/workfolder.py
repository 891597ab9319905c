"""The folder beside the output that holds each finished step, so that a rerun resumes."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgekit.system import storage
from edgekit.system.errors import RefusedError

_MARKER = "edgekit-work.json"
_SAMPLE = "sample.json"
_FORMAT_VERSION = 2


def path_for(output: Path, chosen: Path | None = None) -> Path:
    """The output's work folder, unless one is chosen. Refuses if something of the user's has that name."""
    folder = chosen.absolute() if chosen else output.absolute().with_name(f"{output.name}.work")
    if folder.exists() and not (folder / _MARKER).is_file() and (folder.is_file() or any(folder.iterdir())):
        other = "give --work a new folder" if chosen else "choose another output name"
        raise RefusedError(f"{folder} is in the way of edgekit's work folder. Move it, or {other}.")
    return folder


def reusable_bytes(folder: Path) -> int:
    """The size of what an earlier run left there, all of which is either reused or freed."""
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@contextmanager
def locked(folder: Path, fingerprint: str, *, is_kept: bool = False) -> Iterator[None]:
    """Lock the folder. If it was filled from other inputs, empty it, or refuse if it is one that the user keeps."""
    folder.mkdir(parents=True, exist_ok=True)
    busy = RefusedError(f"Another edgekit is working in {folder}. Wait for it, or stop it.")
    with storage.lock_folder(folder, busy):
        marker, record = folder / _MARKER, json.dumps({"version": _FORMAT_VERSION, "inputs": fingerprint}).encode()
        same = marker.exists() and marker.read_bytes() == record
        if is_kept and marker.exists() and not same:
            raise RefusedError(
                f"{folder} holds the calibration of another model, text or release of edgekit, or was made with "
                "another --effort, --rotate, --prune-vocabulary or --imatrix. Give --work a new folder."
            )
        for path in folder.iterdir():
            if path != marker and (not same or path.name.endswith(".partial")):
                path.unlink()
        marker.write_bytes(record)
        (folder / ".gitignore").write_text("*\n", encoding="utf-8")  # or it would join a project's calibration text
        yield


def save_sample(folder: Path, project: Path, text: str) -> None:
    """Keep a project's calibration text, or an edit to the project would cost a rerun all its work."""
    save_json(folder / _SAMPLE, {str(project.resolve()): text})


def saved_sample(folder: Path, project: Path) -> str | None:
    samples: dict[str, str] = load_json(folder / _SAMPLE, {})
    return samples.get(str(project.resolve()))


def remove(folder: Path) -> None:
    shutil.rmtree(folder)


def save_array(path: Path, array: NDArray[Any]) -> None:
    with storage.atomic_output(path) as partial, partial.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
        file.write(array.data)  # np.save would not say why a write failed


def save_json(path: Path, value: object) -> None:
    storage.write_atomically(path, json.dumps(value).encode())


def load_json(path: Path, default: Any) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else default
