"""A model file in words and in JSON."""

from typing import TYPE_CHECKING, Any

from edgekit.system.display import file_size

if TYPE_CHECKING:
    from edgekit.ops.models import Header


def file_json(header: "Header") -> dict[str, Any]:
    return {
        "path": str(header.path),
        "name": header.name,
        "architecture": header.architecture,
        "type": header.file_type,
        "bytes": header.file_bytes,
        "parameters": header.parameters,
        "rotated": header.is_rotated,
        "tensors": {tensor.name: tensor.type for tensor in header.tensors},
    }


def wrote(header: "Header") -> str:
    return f"Wrote {header.path}: {header.file_type}, {file_size(header.file_bytes)}, {bits(header)}. It loads."


def bits(header: "Header") -> str:
    return f"{8 * sum(header.bytes_by_type.values()) / header.parameters:.2f} bits a weight"


def shares(header: "Header") -> str:
    return ", ".join(f"{kind} {file_size(size)}" for kind, size in header.bytes_by_type.items())
