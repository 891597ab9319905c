"""llama-server on a loopback port. A grammar of token ids makes it follow a script."""

import json
import re
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress

_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Server:
    def __init__(self, process, port):
        self.process, self.url = process, f"http://127.0.0.1:{port}"

    def post(self, path, **body):
        request = urllib.request.Request(
            self.url + path, json.dumps(body).encode(), {"content-type": "application/json"}
        )
        with _opener.open(request) as response:
            return json.load(response)

    def metric(self, name):
        """Needs --metrics."""
        with _opener.open(self.url + "/metrics") as response:
            return float(re.search(rf"(?m)^llamacpp:{name} (.+)", response.read().decode())[1])


def saying(tokens):
    return "root ::= " + " ".join(f"<[{token}]>" for token in tokens)


@contextmanager
def serving(program, load, *more):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = {"-m": load.path, "-t": load.threads, "-ub": load.ubatch, "-ngl": load.gpu_layers, "-c": load.context}
    options |= {"-lm": "mmap" if load.mmap else "none", "-fa": "on", "-np": 1, "--host": "127.0.0.1", "--port": port}
    words = [str(word) for pair in (*options.items(), more) for word in pair]
    words += ["--no-repack"] if load.mmap else []  # as the engine does
    with subprocess.Popen([program, *words], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            server = Server(process, port)
            while process.poll() is None:
                with suppress(OSError):
                    server.post("/tokenize", content="")
                    break
                time.sleep(0.05)
            yield server
        finally:
            process.kill()
