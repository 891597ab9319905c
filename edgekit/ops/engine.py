"""Replace the engine of the edgekit that is running, to use another back end."""

import sys
import sysconfig
from importlib.metadata import requires
from pathlib import Path

from edgekit.install import engine
from edgekit.install.backends import BACKENDS, detect_backend
from edgekit.install.pip import Pip
from edgekit.system import storage
from edgekit.system.errors import RefusedError
from edgekit.system.progress import Info, OnReport


def install(backend: str | None, wheels: str | None, on_report: OnReport) -> str | None:
    """Compile for a back end, by default the one that suits this machine, or take `wheels`. Returns the new one."""
    packages = Path(sysconfig.get_path("platlib"))
    if backend and wheels:
        raise RefusedError("A prebuilt wheel has its own back end. Give a back end or --wheels, not both.")
    if not storage.can_write_in(packages):
        raise RefusedError(f"You cannot write to {packages}. Install edgekit with `uv tool install` or pipx.")

    def say(text: str) -> None:
        on_report(Info(text))

    storage.home().mkdir(parents=True, exist_ok=True)
    pip = Pip(Path(sys.executable), storage.home() / "engine-install.log", say)
    requirement = engine.requirement_among(requires("edgekit") or ())
    if wheels:
        engine.install_prebuilt(pip, requirement, wheels)
    else:
        if not backend and (installed := engine.installed_backend(packages)) in BACKENDS.keys() - {"cpu"}:
            backend = installed  # without its compiler, detection would trade a prebuilt GPU engine for the CPU's
        engine.compile_and_install(pip, requirement, backend or detect_backend(say))
    return engine.installed_backend(packages)
