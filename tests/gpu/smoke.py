"""Check an installed engine before it is released: `python -m tests.gpu.smoke BACKEND`. It needs no GPU."""

import sys
import tempfile
from pathlib import Path

from edgekit.engine.agreement import some_logits
from edgekit.engine.process import read_engine
from edgekit.engine.protocol import Load
from edgekit.model.random_model import write_random_model

if __name__ == "__main__":
    devices, build = read_engine()
    assert build.backend == sys.argv[1], build
    with tempfile.TemporaryDirectory() as folder:
        write_random_model(path := Path(folder, "random.gguf"))
        assert some_logits(Load(path, 256, threads=2, ubatch=32), range(16)).std() > 0.1
    print(build, *devices)
