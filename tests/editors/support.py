"""An editor, made of the SDK's client, that starts `edgekit acp`."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager

import acp
from acp import schema


class Editor:
    def __init__(self):
        self.updates, self.questions, self.answers = [], [], []
        self.changed = asyncio.Event()
        self.agent = self.session = None

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)
        self.changed.set()

    async def request_permission(self, session_id, tool_call, options, **_):
        self.questions.append((tool_call, options))
        if (answer := self.answers.pop(0)) is None:
            await self.agent.cancel(session_id=session_id)
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(option_id=answer))

    async def ask(self, message, *answers):
        """`answers` are to the questions that must come; None cancels."""
        self.answers = list(answers)
        blocks = [schema.TextContentBlock(text=message)] if isinstance(message, str) else message
        reply = await self.agent.prompt(session_id=self.session, prompt=blocks)
        assert self.answers == []
        return reply.stop_reason

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not condition():
                self.changed.clear()
                await self.changed.wait()

    def text(self, kind=schema.AgentMessageChunk):
        return "".join(update.content.text for update in self.of(kind))

    def of(self, kind):
        return [update for update in self.updates if isinstance(update, kind)]


@asynccontextmanager
async def editor_with(model, repository, *flags, resume=None, before=()):
    editor = Editor()
    argv = [*before, sys.executable, "-m", "edgekit", "acp", "--model", model, "--ctx", "8192", *flags]
    options = {"env": dict(os.environ), "transport_kwargs": {"stderr": None, "shutdown_timeout": 60}}
    async with acp.spawn_agent_process(editor, *map(str, argv), **options) as (editor.agent, process):
        assert (await editor.agent.initialize(protocol_version=1)).agent_capabilities.load_session
        if resume:
            editor.session = resume
            await editor.agent.load_session(cwd=str(repository), session_id=resume, mcp_servers=[])
        else:
            editor.session = (await editor.agent.new_session(cwd=str(repository), mcp_servers=[])).session_id
        yield editor
    assert process.returncode == 0
