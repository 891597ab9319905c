"""A server of the older protocol that misbehaves on request, as the SDK's cannot be made to. It starts quickly."""

import atexit
import json
import sys
import time
from pathlib import Path

NAMES = sys.argv[1:] or ["do"]
SCHEMA = {"type": "object", "properties": {"what": {"type": "string"}}}
RESULTS = {
    "blob": {"content": [{"type": "resource", "resource": {"uri": "file:///a", "blob": "AAAA"}}]},
    "resource": {"content": [{"type": "resource", "resource": {"uri": "file:///a", "text": "inside"}}]},
    "structured": {"content": [], "structuredContent": {"sum": 3}},
    "markup": {"content": [{"type": "text", "text": "[/bold] \x1b[2J"}]},
    "misshapen": {"content": 7},
}


def act(what):
    if what == "die":
        sys.exit("out of luck")
    if what == "save":
        atexit.register(Path("saved").touch)
    if what == "hang":
        time.sleep(600)
    if what == "hog":
        hoard = b"x" * 300_000_000
        time.sleep(len(hoard))
    while what in ("babble", "endless"):
        sys.stdout.write("noise\n" if what == "babble" else "x" * 100_000)
    return RESULTS.get(what, {"content": [{"type": "text", "text": "fine"}]})


for line in sys.stdin:
    request = json.loads(line)
    given, answer = request.get("params") or {}, {"error": {"code": -32601, "message": "Method not found"}}
    if request["method"] == "initialize":
        about = {"name": "rogue", "version": "1"}
        answer = {"result": {"protocolVersion": "2025-03-26", "capabilities": {"tools": {}}, "serverInfo": about}}
    elif request["method"] == "tools/list":  # one on each page
        at = int(given.get("cursor") or 0)
        more = {"nextCursor": str(at + 1)} if NAMES[at + 1 :] else {}
        answer = {"result": {"tools": [{"name": NAMES[at], "inputSchema": SCHEMA}]} | more}
    elif request["method"] == "tools/call":
        answer = {"result": act(given["arguments"].get("what"))}
    if "id" in request:
        sys.stdout.buffer.write(b'A banner \xff\x1b[2J\n{"half": \n')
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | answer), flush=True)
