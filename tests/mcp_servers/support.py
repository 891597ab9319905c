import time
from pathlib import Path

from edgekit.system.config import ServerTable
from tests.support import PROJECT

ZOO, ROGUE = (str(Path(__file__).with_name(name)) for name in ("zoo.py", "rogue.py"))
SHEETS = PROJECT / "docs/examples/sheets.py"


def table(script, *arguments, **settings):
    return ServerTable(["python", script, *arguments], **{"start_timeout": 120} | settings)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
