"""Install edgekit from a bundle's wheels into a new virtual environment, then run it to install the model.

A virtual environment cannot be moved, so each is built in place, and the last step switches the command's symlink.
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
import venv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from edgekit.bundle.archive import Bundle
from edgekit.bundle.staging import staging_folder
from edgekit.bundle.target import check_compatible
from edgekit.system.errors import EdgekitError, RefusedError
from edgekit.system.progress import OnProgress, Progress

DEFAULT_PREFIX = "~/.local"
_UNPACKED_PER_BYTE = 5  # includes the wheels themselves and the bytecode


def install(bundle: Bundle, prefix: Path, on_progress: OnProgress, *, docker: bool) -> dict[str, Any]:
    """Return the JSON output of `edgekit bundle install`. If any step fails, the earlier install is unchanged."""
    target, wheels = bundle.manifest.contents.target, bundle.manifest.under("wheels")
    assert target is not None
    check_compatible(target)
    folder, command = prefix.absolute() / "lib" / "edgekit", prefix.absolute() / "bin" / "edgekit"
    if os.path.lexists(command) and not (command.is_symlink() and folder.resolve() in command.resolve().parents):
        raise RefusedError(
            f"{command} was installed in another way. Remove it, choose another --prefix, or keep it and run "
            "`edgekit bundle install --no-wheels`."
        )
    with staging_folder(folder, _UNPACKED_PER_BYTE * sum(wheel.size for wheel in wheels)) as scratch:
        environment = folder / f"venv-{secrets.token_hex(4)}"
        try:
            bundle.extract(wheels, scratch, "Unpacking the wheels", on_progress)
            _create_environment(environment, scratch, bundle.manifest.contents.extras, on_progress)
            command.parent.mkdir(exist_ok=True)
            (scratch / "link").symlink_to(environment / "bin" / "edgekit")
            report = _install_model(environment, bundle.path, on_progress, docker=docker)
            (scratch / "link").replace(command)
        except BaseException:
            shutil.rmtree(environment, ignore_errors=True)
            raise
        for earlier in folder.glob("venv-*"):
            if earlier.resolve() not in (environment.resolve(), Path(sys.prefix).resolve()):
                shutil.rmtree(earlier, ignore_errors=True)
    return report | {"command": str(command)}


def summary(report: dict[str, Any]) -> Iterator[str]:
    yield f"The default model is now {report['path']}\nLicence: {report['licence']}"
    if report["image"]:
        yield f"Docker now has the image {report['image']}."
    if command := report["command"]:
        if shutil.which("edgekit") != command:
            yield f"Put {Path(command).parent} first in your PATH, or give the command's whole path."
        yield f"Installed {command}. Run `edgekit doctor`, then `edgekit` in a project."
    if not shutil.which("git"):
        yield "git is not installed, and the agent needs it. Install it from your system's packages."


def _create_environment(environment: Path, wheels: Path, extras: list[str], on_progress: OnProgress) -> None:
    stage = "Installing edgekit"
    on_progress(Progress(stage, 0, 1))
    venv.create(environment, symlinks=True)  # with no pip: Debian's Python has none until python3-venv is installed
    pip = [str(max(wheels.glob("pip-*.whl")) / "pip"), "--isolated", "--disable-pip-version-check", "--no-cache-dir"]
    wanted = ["pip", f"edgekit[{','.join(extras)}]"]
    install = ["install", "--no-index", "--no-compile", "--only-binary", ":all:", "--find-links", wheels.as_uri()]
    if (done := _python(environment, *pip, *install, *wanted)).returncode:
        raise EdgekitError(f"pip could not install the bundle's wheels:\n{_errors(done)}\nNothing was changed.")
    done = _python(environment, "-m", "edgekit.engine.native.devices")
    if cause := _errors(done) if done.returncode else json.loads(done.stdout.splitlines()[-2])["load_error"]:
        raise RefusedError(
            f"The bundle's engine does not start on this machine:\n{cause}\nNothing was changed. Install what "
            "it lacks, or make wheels for this machine with `edgekit bundle wheels`."
        )
    on_progress(Progress(stage, 1, 1))


def _install_model(environment: Path, bundle: Path, on_progress: OnProgress, *, docker: bool) -> dict[str, Any]:
    stage, options = "Installing the model", ["--no-wheels", "--json"]
    if not docker:
        options.append("--no-docker")
    on_progress(Progress(stage, 0, 1))
    done = _python(environment, "-m", "edgekit", "bundle", "install", str(bundle.absolute()), *options)
    if done.returncode:
        failure = RefusedError if done.returncode == RefusedError.exit_code else EdgekitError
        raise failure(_errors(done).rpartition("edgekit: ")[2])
    on_progress(Progress(stage, 1, 1))
    report: dict[str, Any] = json.loads(done.stdout)
    return report


def _python(environment: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    variables = os.environ | {"PIP_CONFIG_FILE": os.devnull}  # even --isolated reads the system's indexes
    argv = [str(environment / "bin" / "python"), "-I", *arguments]
    return subprocess.run(argv, env=variables, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")


def _errors(done: subprocess.CompletedProcess[str]) -> str:
    lines = [line for line in done.stderr.splitlines() if line.strip() and not line.startswith((" ", "Traceback"))]
    return "\n".join(lines[-5:]) or f"It ended with status {done.returncode}."
