"""A hub on the loopback interface."""

import hashlib
import os
import re
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread


@contextmanager
def serve_hub(files, cache):
    """`files` maps "owner/name/file" to bytes. Yields an environment that points at it, and the requests so far."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            part = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
            requests.append(f"part of {self.path}" if part else self.path)
            content = files.get(self.path.removeprefix("/").replace("/resolve/main/", "/"))
            if content and part:
                content = content[int(part[1]) : int(part[2]) + 1]
            self.send_response(404 if content is None else 206 if part else 200)
            self.send_header("X-Repo-Commit", "a" * 40)
            if content is None:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.send_header("ETag", hashlib.sha256(content or b"").hexdigest())
            self.send_header("Content-Length", str(len(content or b"")))
            self.end_headers()
            if content and self.command == "GET":
                self.wfile.write(content)

        do_GET = do_HEAD = answer  # noqa: N815 (the library's names)

        def log_message(self, *_arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        variables = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(cache)}
        variables |= {"HF_HUB_CACHE": str(cache / "hub"), "HF_HUB_OFFLINE": "0", "no_proxy": "127.0.0.1"}
        try:
            yield os.environ | variables, requests
        finally:
            server.shutdown()
