"""What `python3 BUNDLE` runs. It and the modules in `_MODULES` use only the standard library."""

import argparse
import signal
import sys
from importlib.resources import files
from pathlib import Path

from edgekit.bundle import archive, install_program
from edgekit.system import storage
from edgekit.system.display import printable
from edgekit.system.errors import EdgekitError, RefusedError, from_os_error
from edgekit.system.progress import OnProgress, Progress

_MODULES = (
    "__init__",
    *(f"system/{name}" for name in ("__init__", "display", "errors", "progress", "storage", "windows")),
    *(
        f"bundle/{name}"
        for name in ("__init__", "archive", "installer", "manifest", "install_program", "staging", "target")
    ),
)
# Written for any Python version, so that an old one prints the message.
_MAIN = b"""\
import sys

if sys.version_info < (3, 11):
    sys.stderr.write("edgekit: this is Python %d.%d. Run the bundle with 3.11 or later.\\n" % sys.version_info[:2])
    sys.exit(2)

from edgekit.bundle.installer import main

main()
"""


def sources() -> dict[str, bytes]:
    modules = {f"edgekit/{name}.py": files("edgekit").joinpath(f"{name}.py").read_bytes() for name in _MODULES}
    return {"__main__.py": _MAIN, **modules}


def main() -> None:
    parser = argparse.ArgumentParser(description="Install edgekit and its model from this file, with no network.")
    parser.add_argument("--verify", action="store_true", help="only check this file for damage")
    parser.add_argument(
        "--prefix", default=install_program.DEFAULT_PREFIX, metavar="DIR", help="for bin/edgekit; %(default)s"
    )
    parser.add_argument("--no-docker", action="store_true", help="leave out the Docker image")
    options = parser.parse_args()
    for ending in (signal.SIGTERM, signal.SIGHUP):  # unwind, so that a partial install is removed
        signal.signal(ending, lambda number, _frame: sys.exit(128 + number))
    try:
        _run(Path(sys.argv[0]), options)
    except (EdgekitError, OSError) as failure:
        error = from_os_error(failure) if isinstance(failure, OSError) else failure
        print(f"edgekit: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        print("edgekit: Interrupted.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)


def _run(path: Path, options: argparse.Namespace) -> None:
    with archive.reading(path) as bundle:
        if options.verify:
            bundle.check(bundle.manifest.members, _printer())
            print(printable(f"{path} is whole."))
            return
        if not bundle.manifest.contents.target:
            raise RefusedError(
                f"{path} holds a model but not edgekit. Where edgekit is installed, run `edgekit bundle install` on "
                "it; otherwise create it again with --wheels."
            )
        report = install_program.install(
            bundle, storage.user_path(options.prefix), _printer(), docker=not options.no_docker
        )
    print(printable("\n".join(install_program.summary(report))))


def _printer() -> OnProgress:
    seen = set()

    def show(progress: Progress) -> None:
        if progress.stage not in seen:
            seen.add(progress.stage)
            print(f"{progress.stage}...", file=sys.stderr)

    return show
