"""The protocol's methods. The work is done on one other thread, so that a cancel can arrive during a prompt."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path
from threading import Event
from typing import Any, TypeVar, cast

import acp
from acp import schema

from edgekit.acp.editor import Editor
from edgekit.acp.turns import Turns
from edgekit.ops import sessions
from edgekit.system.display import one_line, printable
from edgekit.system.errors import EdgekitError, RefusedError, from_os_error

Result = TypeVar("Result")

_INVALID_PARAMS, _INTERNAL_ERROR = -32602, -32603
_CAPABILITIES = schema.AgentCapabilities(
    load_session=True,
    prompt_capabilities=schema.PromptCapabilities(embedded_context=True),
    session_capabilities=schema.SessionCapabilities(
        list=schema.SessionListCapabilities(), resume=schema.SessionResumeCapabilities()
    ),
)


def serve(turns: Turns) -> None:
    """On standard input and output, until the editor closes them."""
    with ThreadPoolExecutor(1) as thread:
        agent = _Agent(turns, thread)
        try:
            asyncio.run(agent.run())
        finally:
            agent.stop_all()
            thread.submit(turns.close).result()


class _Agent:
    def __init__(self, turns: Turns, thread: ThreadPoolExecutor) -> None:
        self._turns, self._thread = turns, thread
        self._stops: list[tuple[str, Event]] = []  # of the prompts that run or wait, with their sessions

    async def run(self) -> None:
        try:
            await acp.run_agent(cast(acp.Agent, self))  # the methods that it lacks are optional
        finally:
            self.stop_all()

    def stop_all(self) -> None:
        for _, stop in self._stops:
            stop.set()

    def on_connect(self, conn: acp.Client) -> None:
        self._client = conn

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        about = schema.Implementation(name="edgekit", version=version("edgekit"))
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION, agent_capabilities=_CAPABILITIES, agent_info=about
        )

    async def new_session(self, cwd: str, mcp_servers: Sequence[object] = (), **_: Any) -> schema.NewSessionResponse:
        name = await self._run(partial(self._turns.new, cwd, has_servers=bool(mcp_servers)))
        return schema.NewSessionResponse(session_id=name)

    async def load_session(self, cwd: str, session_id: str, **_: Any) -> schema.LoadSessionResponse:
        await self._run(partial(self._turns.load, session_id, cwd, self._editor(session_id)))
        return schema.LoadSessionResponse()

    async def resume_session(self, cwd: str, session_id: str, **_: Any) -> schema.ResumeSessionResponse:
        await self._run(partial(self._turns.load, session_id, cwd, None))
        return schema.ResumeSessionResponse()

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        listed = (await asyncio.to_thread(sessions.list_all)).sessions
        return schema.ListSessionsResponse(
            sessions=[
                schema.SessionInfo(
                    session_id=one["id"],
                    cwd=printable(one["repository"]),
                    title=one_line(one["task"])[:100],
                    updated_at=one["last_used"],
                )
                for one in listed
                if one["repository"] and (cwd is None or Path(one["repository"]) == Path(cwd).resolve())
            ]
        )

    async def prompt(self, session_id: str, prompt: Sequence[object], **_: Any) -> schema.PromptResponse:
        editor = self._editor(session_id)
        self._stops.append(entry := (session_id, editor.stop))
        try:
            reason = await self._run(partial(self._turns.prompt, session_id, prompt, editor))
        finally:
            editor.stop.set()  # in case the request itself was cancelled
            self._stops.remove(entry)
        return schema.PromptResponse(stop_reason=reason)

    async def cancel(self, session_id: str, **_: Any) -> None:
        for owner, stop in self._stops:
            if owner == session_id:
                stop.set()

    def _editor(self, session_id: str) -> Editor:
        return Editor(self._client, asyncio.get_running_loop(), session_id, Event())

    async def _run(self, work: Callable[[], Result]) -> Result:
        try:
            return await asyncio.wrap_future(self._thread.submit(work))
        except (EdgekitError, OSError) as cause:
            error = from_os_error(cause) if isinstance(cause, OSError) else cause
            code = _INVALID_PARAMS if isinstance(error, RefusedError) else _INTERNAL_ERROR
            raise acp.RequestError(code, printable(str(error))) from None
