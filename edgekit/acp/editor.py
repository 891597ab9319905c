"""Talk to the editor about one session, from the thread that runs it."""

import asyncio
from collections.abc import Coroutine, Mapping
from concurrent.futures import Future, wait
from threading import Event
from typing import Any, TypeVar

import acp
from acp import schema

from edgekit.acp.updates import Update

Answer = TypeVar("Answer")

_POLL_SECONDS = 0.05


class Editor:
    def __init__(self, client: acp.Client, loop: asyncio.AbstractEventLoop, session_id: str, stop: Event) -> None:
        self._client, self._loop, self._session_id, self.stop = client, loop, session_id, stop

    def send(self, *updates: Update) -> None:
        """In order, and without waiting: an editor that has gone must not hold the session up."""
        for update in updates:
            self._submit(self._client.session_update(self._session_id, update))

    def choose(self, call: schema.ToolCallUpdate, allow: str, others: Mapping[str, str]) -> str | None:
        """Gives "allow", a key of `others`, or None if the user does not answer. Nothing is allowed for good."""
        options = [schema.PermissionOption(option_id="allow", name=allow, kind="allow_once")]
        options += [
            schema.PermissionOption(option_id=key, name=name, kind="reject_once") for key, name in others.items()
        ]
        request = self._client.request_permission(session_id=self._session_id, tool_call=call, options=options)
        answer = self._submit(request)
        while not (self.stop.is_set() or answer.done()):
            wait([answer], _POLL_SECONDS)
        if self.stop.is_set() or answer.cancelled() or answer.exception():
            answer.cancel()
            return None
        outcome = answer.result().outcome
        return outcome.option_id if isinstance(outcome, schema.AllowedOutcome) else None

    def _submit(self, message: Coroutine[Any, Any, Answer]) -> "Future[Answer]":
        try:
            return asyncio.run_coroutine_threadsafe(message, self._loop)
        except RuntimeError:  # the connection has closed
            message.close()
            self.stop.set()
            return Future()
