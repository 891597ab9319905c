"""Windows: edgekit runs there only inside WSL2."""

import ctypes
from contextlib import suppress
from pathlib import Path

WSL_LIBRARIES = Path("/usr/lib/wsl/lib")  # where WSL2 mounts the Windows driver's libraries
WSL_STEPS = """\
edgekit runs on Windows inside WSL2, which gives it a sandbox and can use an NVIDIA GPU.
1. In PowerShell, as an administrator, run `wsl --install`, and restart.
2. Open Ubuntu from the Start menu, and run `sudo apt install build-essential bubblewrap git python3-venv`.
3. Install edgekit there, and run `edgekit doctor`. Keep projects under ~, since /mnt/c is slow.
For an NVIDIA GPU, install only the Windows driver, and none inside Ubuntu."""


def load_wsl_library(name: str) -> None:
    """Under WSL2, make this name mean the Windows driver's library: the loader may miss it, or find a Linux one."""
    with suppress(OSError):
        ctypes.CDLL(str(WSL_LIBRARIES / name))
