"""Read a request's JSON, within limits."""

import json
from itertools import chain
from typing import Any, TypeVar

import msgspec
from starlette.requests import Request

from edgekit.server.errors import ApiError
from edgekit.system.display import MIB
from edgekit.system.errors import RefusedError

MAX_BYTES = 4 * MIB
MAX_DEPTH = 64

Body = TypeVar("Body")


async def receive_body(request: Request) -> bytes:
    too_large = ApiError(413, f"The request is over {MAX_BYTES // MIB} MiB. Send less text, and no images.")
    if int(request.headers.get("content-length", 0)) > MAX_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BYTES:
            raise too_large
    return bytes(body)


def decode(body: bytes, kind: type[Body]) -> Body:
    """Unknown keys are ignored."""
    try:
        value = json.loads(body)
    except ValueError as error:
        raise RefusedError(f"The request is not JSON: {error}.") from None
    except RecursionError:
        raise _too_deep() from None
    check_depth(value)
    try:
        # JavaScript clients cut text amid a surrogate pair, which msgspec would refuse.
        return msgspec.json.decode(json.dumps(value, ensure_ascii=False).encode(errors="replace"), type=kind)
    except msgspec.DecodeError as error:
        raise RefusedError(f"The request has a mistake: {str(error).replace('$.', '')}.") from None


def check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH):
        items = (node.values() if isinstance(node, dict) else node for node in level if isinstance(node, dict | list))
        level = list(chain.from_iterable(items))
    if level:
        raise _too_deep()


def _too_deep() -> RefusedError:
    return RefusedError(f"The request nests more than {MAX_DEPTH} levels deep. Flatten it.")
