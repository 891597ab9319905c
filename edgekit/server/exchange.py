"""What each API's route has: it reads a query, and writes the reply whole or as server-sent events."""

import json
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator

from edgekit.chat.messages import Reasoning, Text
from edgekit.chat.serving.queries import ChatQuery, Reply, TextQuery
from edgekit.server.errors import ApiError, Json


class Exchange(ABC):
    """One request and its reply. The methods that stream give events as they go on the wire."""

    query: ChatQuery | TextQuery
    streams: bool

    @abstractmethod
    def __init__(self, body: bytes, model: str) -> None: ...

    @abstractmethod
    def whole(self, reply: Reply) -> Json: ...

    @abstractmethod
    def start(self, prompt_tokens: int) -> Iterator[str]: ...

    @abstractmethod
    def fragment(self, delta: Reasoning | Text) -> Iterator[str]: ...

    @abstractmethod
    def end(self, reply: Reply) -> Iterator[str]: ...

    @abstractmethod
    def failure(self, error: ApiError) -> str: ...

    @abstractmethod
    def keep_alive(self) -> str:
        """An event that says nothing. Clients time out by events, so a comment would not do."""


def event(data: Json, *, named: bool = False) -> str:
    return (f"event: {data['type']}\n" if named else "") + f"data: {json.dumps(data)}\n\n"


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(12)
