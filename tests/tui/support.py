import asyncio
import threading

import pytest
from textual import events

from tests.standins.backend import ScriptedBackend
from tests.standins.parrot import turn, xml_call

WRITE = xml_call("Write", file_path="note.txt", content="kept")
WRITING = [turn("One.", WRITE), turn("Two.", "Written."), turn("Three.", "Nothing more.")]
READY = "The agent works on a copy"


class HeldBackend(ScriptedBackend):
    """An `Event` after a turn keeps that turn from ending until it is set, so that a test can look at the screen."""

    def complete(self, request, stop):
        completion = yield from super().complete(request, stop)
        if self.turns and isinstance(self.turns[0], threading.Event):
            release = self.turns.pop(0)
            while not (release.wait(0.01) or stop.is_set()):
                pass
        return completion


class User:
    def __init__(self, pilot):
        self.app, self.press, self.pilot = pilot.app, pilot.press, pilot

    @property
    def rows(self):
        return self.app.screen._compositor.render_strips()

    @property
    def screen(self):
        """What the terminal shows."""
        return "\n".join(row.text.rstrip() for row in self.rows)

    @property
    def text(self):
        """With what has scrolled out of the conversation, and whatever the wrapping."""
        above = self.app.chat.transcript.text if self.app.screen is self.app.chat else ""
        return " ".join(f"{above} {self.screen}".replace("│", " ").split())

    @property
    def status(self):
        return self.screen.splitlines()[-1]

    @property
    def typed(self):
        return self.app.chat.prompt.text

    @property
    def session(self):
        return self.app.thread.session

    async def until(self, condition):
        try:
            async with asyncio.timeout(60):
                while not condition():
                    await self.pilot.pause(0.03)
        except TimeoutError:
            pytest.fail(f"The screen stayed at:\n{self.screen}")
        await self.pilot.pause(0)

    async def sees(self, *expected):
        await self.until(
            lambda: all(
                one in self.text if isinstance(one, str) else isinstance(self.app.screen, one) for one in expected
            )
        )

    async def rests(self):
        await self.pilot.pause(0)
        await self.until(lambda: not self.app.chat.busy)

    async def paste(self, text):
        self.app.post_message(events.Paste(text))
        await self.pilot.pause(0.03)

    async def enter(self, text):
        await self.paste(text)
        await self.press("enter")

    async def send(self, text):
        await self.rests()
        await self.enter(text)


def median(last_line, prose="It ignores an even count."):
    """A guided answer for the sample project."""
    body = f"    ordered = sorted(values)\n    middle = len(ordered) // 2\n{last_line}"
    return f"{prose}\n```python\ndef median(values):\n{body}\n```"
