"""`edgekit serve` with real clients, and beside llama-server. All runs in a network namespace with only loopback."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from tests import peer
from tests.benchmarks.serving import edits, load, programs

PARTS = {"clients": edits.scripted, "aider": edits.by_a_real_model, "speed": load.speed, "load": load.many_clients}
UNPLUGGED = ("bwrap", "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "--proc", "/proc", "--die-with-parent")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="+", choices=PARTS)
parser.add_argument("--folder", type=Path, required=True, help="where the clients are installed, and requests recorded")
parser.add_argument("--clients", nargs="+", choices=programs.CLIENTS, default=list(programs.CLIENTS))
parser.add_argument("--model", type=Path, help="a real model, for aider and speed")
parser.add_argument("--llama-server", type=Path, help="built from the engine's own source; else it is left out")
parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
options = parser.parse_args()
options.folder = options.folder.absolute()
if not options.inside:
    peer.source()
    if {"clients", "aider"} & set(options.parts):
        programs.install(options.folder)
    os.execvp("bwrap", [*UNPLUGGED, sys.executable, "-m", __package__, *sys.argv[1:], "--inside"])
for part in options.parts:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["EDGEKIT_HOME"] = scratch
        PARTS[part](Path(scratch), options)
