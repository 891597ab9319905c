"""`make setup`: create .venv, and build the engine for this machine's hardware.

It runs before anything is installed, so it uses only the standard library.
"""

import argparse
import hashlib
import json
import platform
import shutil
import sys
import tomllib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from edgekit.install import engine
from edgekit.install.backends import BACKENDS, detect_backend
from edgekit.install.pip import Pip
from edgekit.system.errors import EdgekitError, RefusedError


def missing_programs() -> Iterator[str]:
    if not shutil.which("git"):
        yield "git is not installed, and the agent needs it to make patches."
    if platform.system() == "Linux" and not shutil.which("bwrap"):  # macOS comes with Seatbelt
        yield "bubblewrap is not installed, so there is no sandbox. Run `sudo apt install bubblewrap`."


class ProjectVenv:
    """The project's virtual environment. It records the finished steps, so that a second run skips them."""

    def __init__(self, project: Path, folder: Path) -> None:
        self._project = project
        self._folder = folder
        self._record = folder / "edgekit-setup.json"
        self._pip = Pip(folder / "bin" / "python", folder / "edgekit-setup.log", partial(print, flush=True))
        self._done: dict[str, str] = json.loads(self._record.read_bytes()) if self._record.exists() else {}
        self._pyproject = (project / "pyproject.toml").read_text("utf-8")
        self._requirement = engine.requirement_among(tomllib.loads(self._pyproject)["project"]["dependencies"])

    def create(self) -> None:
        if not (self._folder / "bin" / "pip").exists():
            self._folder.mkdir(parents=True, exist_ok=True)
            next_step = "On Debian or Ubuntu, run `sudo apt install python3-venv`."
            argv = [sys.executable, "-I", "-m", "venv", str(self._folder)]
            self._pip.run_program(f"Creating {self._folder.name}", argv, next_step)

    def install_engine(self, backend: str | None, wheels: str | None) -> None:
        """Install the engine, unless the one that is there is what was asked for."""
        installed, built_from = self._installed_backend(), self._done.get("built_from")
        # pip or `edgekit engine install` may have replaced the engine since.
        is_as_recorded = installed == self._done.get("backend", installed) and backend in ("", None, installed)
        is_as_asked = not (wheels or backend) or (is_as_recorded and (wheels or backend) == built_from)
        if installed and self._done.get("engine") == self._requirement and is_as_asked:
            return
        if wheels:
            engine.install_prebuilt(self._pip, self._requirement, wheels)
        else:
            backend = backend or (installed if installed in BACKENDS else None) or detect_backend(print)
            engine.compile_and_install(self._pip, self._requirement, backend)
        self._record_done(
            engine=self._requirement, built_from=str(wheels or backend), backend=str(self._installed_backend())
        )

    def install_project(self, extra: str | None) -> None:
        step = f"project[{extra}]" if extra else "project"
        state = hashlib.sha256(f"{self._project}\n{self._pyproject}".encode(errors="replace")).hexdigest()
        if self._done.get(step) != state:
            title = f"Installing the {extra} tools" if extra else "Installing edgekit"
            target = f"{self._project}[{extra}]" if extra else str(self._project)
            self._pip.run(title, ["install", "--editable", target], "Check your connection, and try again.")
            self._record_done(**{step: state})

    def compile_wheel(self, backend: str, folder: Path) -> None:
        engine.compile_wheel(self._pip, self._requirement, engine.Build(backend, portable=True), folder)

    def _installed_backend(self) -> str | None:
        return next(filter(None, map(engine.installed_backend, self._folder.glob("lib/*/site-packages"))), None)

    def _record_done(self, **steps: str) -> None:
        self._done |= steps
        unfinished = self._record.with_suffix(".partial")
        unfinished.write_text(json.dumps(self._done), "utf-8")
        unfinished.replace(self._record)


def main(project: Path, arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="make setup", description=__doc__)
    parser.add_argument("--backend", type=str.lower, default="", help=", ".join(BACKENDS))
    parser.add_argument("--wheels", default="", help="an index or a folder with a prebuilt engine")
    parser.add_argument("--venv", type=Path, default=project / ".venv")
    parser.add_argument("--wheel-dir", type=Path, help="only compile a portable engine, into this folder")
    parser.add_argument("extras", nargs="*")
    options = parser.parse_args(arguments)
    try:
        if options.backend and options.backend not in BACKENDS:
            raise RefusedError(f"There is no backend {options.backend}. Choose from {', '.join(BACKENDS)}.")
        environment = ProjectVenv(project, options.venv.absolute())
        environment.create()
        if options.wheel_dir:
            environment.compile_wheel(options.backend or "cpu", options.wheel_dir)
            return
        for warning in missing_programs():
            print(warning)
        environment.install_engine(options.backend, options.wheels)
        for extra in (None, *options.extras):
            environment.install_project(extra)
    except EdgekitError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Interrupted. Run it again to go on.")


if __name__ == "__main__":
    main(Path(__file__).resolve().parent.parent, sys.argv[1:])
