"""`edgekit` itself, on engines that follow the script in the folder given first. Each task's end is noted there."""

import json
import sys
import time
from pathlib import Path

from edgekit.cli import main
from tests.standins.scripted import as_worker


def note_tasks(path):
    from edgekit.agent.events import Done, Reasoning
    from edgekit.session.session import Session

    ask = Session.ask

    def noted(*arguments):
        since = None
        for event in ask(*arguments):
            now = time.perf_counter(), time.process_time()
            if isinstance(event, Reasoning):
                since = since or now
            yield event
        assert isinstance(event, Done)
        assert event.reason == "finished", event
        record = {
            "steps": event.steps,
            "decode_tps": event.decode_tps,
            "cpu": (now[1] - since[1]) / (now[0] - since[0]),
        }
        with path.open("a") as file:
            print(json.dumps(record), file=file)

    Session.ask = noted


if __name__ == "__main__":
    folder = Path(sys.argv.pop(1))
    note_tasks(folder / "tasks.jsonl")
    with as_worker(folder):
        main()
