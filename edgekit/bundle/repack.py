"""Repack the running edgekit as a wheel, so that a bundle needs no checkout and matches its installer."""

import base64
import csv
import hashlib
import io
import os
import zipfile
from collections.abc import Mapping
from importlib.metadata import distribution
from pathlib import Path

import edgekit


def own_wheel(folder: Path) -> Path:
    installed, package = distribution("edgekit"), Path(edgekit.__file__).parent
    files: dict[str, Path | bytes] = {}
    for place, folders, names in os.walk(package, followlinks=True):  # a checkout links to quant/, profiles/ and tui/
        folders[:] = [name for name in folders if name != "__pycache__"]
        files |= {str(Path(place, name).relative_to(package.parent)): Path(place, name) for name in names}
    metadata = {
        "METADATA": installed.read_text("METADATA") or installed.read_text("PKG-INFO"),
        "entry_points.txt": installed.read_text("entry_points.txt"),
        "licenses/LICENSE": installed.read_text("licenses/LICENSE"),
    }
    files |= {f"edgekit-{installed.version}.dist-info/{name}": text.encode() for name, text in metadata.items() if text}
    return write_wheel(folder, f"edgekit-{installed.version}", "py3-none-any", files)


def write_wheel(folder: Path, name: str, tag: str, files: Mapping[str, Path | bytes]) -> Path:
    """Write a wheel, adding WHEEL and RECORD to `files`. `name` includes the version."""
    about = f"Wheel-Version: 1.0\nGenerator: edgekit\nRoot-Is-Purelib: true\nTag: {tag}\n".encode()
    rows = csv.writer(record := io.StringIO())
    with zipfile.ZipFile(path := folder / f"{name}-{tag}.whl", "w") as wheel:
        for inner, source in {**files, f"{name}.dist-info/WHEEL": about}.items():
            content = source if isinstance(source, bytes) else source.read_bytes()
            entry = zipfile.ZipInfo(inner)
            entry.external_attr = (0o100644 if isinstance(source, bytes) else source.stat().st_mode) << 16
            wheel.writestr(entry, content)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
            rows.writerow((inner, f"sha256={digest}", len(content)))
        rows.writerow((f"{name}.dist-info/RECORD", "", ""))
        wheel.writestr(f"{name}.dist-info/RECORD", record.getvalue())
    return path
