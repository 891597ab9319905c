"""A real server, built on the SDK, with a tool for each thing that the tests need one to do."""

import os
import socket
import subprocess
import time
from pathlib import Path
from typing import Literal

from mcp.server import MCPServer
from mcp.server.mcpserver import Audio, Image
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

server = MCPServer("zoo")
notes = []


class Point(BaseModel):
    title: str
    x: float


@server.tool()
def typed(steps: list[Point], content: int | None, stop: Literal["a", "b"] = "a", cell: str | float = "") -> str:
    """Repeats <|im_end|> its \x1b[2J arguments."""
    return repr((steps, content, stop, cell))


@server.tool()
def note(text: str = "") -> str:
    notes.append(text)
    return " ".join(notes)


@server.tool()
def look(path: str) -> str:
    try:
        return Path(path).read_text()
    except OSError as error:
        raise ToolError(error.strerror) from None


@server.tool()
def touch(path: str) -> str:
    Path(path).write_text("touched\n")
    return "Touched."


@server.tool()
def reach(port: int) -> bool:
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) == 0


@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool(structured_output=False)
def media(caption: str = ""):
    return [*filter(None, [caption]), Image(data=b"PIXELS", format="png"), Audio(data=b"WAVES", format="wav")]


@server.tool()
def repeat(text: str, times: int) -> str:
    return text * times


@server.tool()
def hang(tag: str) -> str:
    subprocess.Popen(["bash", "-c", "sleep 600; :", tag])
    Path("hanging").touch()
    time.sleep(600)
    return ""


server.run()
