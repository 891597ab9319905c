"""A task's environment: its project without the tests and solution, and sandboxes for copies of it."""

import shlex
import venv
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from threading import Event
from typing import Literal, Self

from edgekit.evaluation.config import Variables, expand_env
from edgekit.evaluation.relocation import PathMap, copy_relocated, relocated
from edgekit.evaluation.task import CannotRunError, EvalTask
from edgekit.sandbox.base import CommandResult, NoSandboxError, Sandbox
from edgekit.sandbox.choose import first_working
from edgekit.sandbox.lease import Lease
from edgekit.sandbox.policy import SandboxPolicy
from edgekit.sandbox.settings import read_settings
from edgekit.workspace import nofollow
from edgekit.workspace.git import Git
from edgekit.workspace.nofollow import remove_tree

Confinement = Literal["auto", "bwrap", "seatbelt", "docker"]  # never "none"
ALL_FILES = ("*",)  # copy all of a task's files, even those that git ignores
_DEFAULT_WORKDIR = "/app"
_PATHS_IN_IMAGE = "/tests/test.sh /solution/solve.sh"
_COPYING_SECONDS = 600
_CHECK_SECONDS = 60


@dataclass(frozen=True)
class TaskEnv:
    task: EvalTask
    folder: Path
    confinement: Confinement
    workdir: str  # the project's path in the task's own files, such as /app

    @classmethod
    @contextmanager
    def set_up(cls, task: EvalTask, folder: Path, confinement: Confinement) -> Iterator[Self]:
        """Build the environment in `folder`, which must not exist. Scripts use its path, so it must need no quoting."""
        task.check_supported()
        if task.image and confinement not in ("auto", "docker"):
            raise CannotRunError(f"It needs Docker, for the image {task.image}. Leave out --sandbox {confinement}.")
        workdir = task.config.environment.workdir or (_workdir_of(task.image) if task.image else _DEFAULT_WORKDIR)
        if not workdir.strip("/"):
            raise CannotRunError("It works on a whole container, and edgekit on one folder. Set workdir in task.toml.")
        folder.mkdir(mode=0o700)
        try:
            env = cls(task, folder, "docker" if task.image else confinement, str(PurePosixPath(workdir)))
            env._create_project()
            yield env
        finally:
            remove_tree(folder)

    @property
    def project(self) -> Path:
        """The task's initial files. Commands only ever change copies of it."""
        return self.folder / "app"

    def policy(self, *read_only: Path) -> SandboxPolicy:
        return SandboxPolicy.for_repository(self.project, read_settings(self.project, self.task.image, read_only))

    @contextmanager
    def scratch(self, name: str) -> Iterator[Path]:
        (folder := self.folder / name).mkdir()
        try:
            yield folder
        finally:
            remove_tree(folder)

    @contextmanager
    def sandbox(self, copy: Path, *read_only: Path) -> Iterator[Sandbox]:
        with Lease.acquire() as lease:
            yield self._start(copy, self.policy(*read_only), lease)

    def run_script(
        self, sandbox: Sandbox, script: Path, path_map: PathMap, variables: Variables, seconds: float
    ) -> CommandResult:
        """Copy the task's tests/ or solution/ to the folder of `script`, and run that script in the project."""
        part = script.parent.name
        path_map = {**path_map, f"/{part}": script.parent, self.workdir: sandbox.root}
        copy_relocated(self.task, part, script.parent, path_map)
        words = (f"{name}={shlex.quote(relocated(value, path_map))}" for name, value in expand_env(variables).items())
        return sandbox.run(f"{' '.join(words)} bash {shlex.quote(str(script))} 2>&1", seconds, Event())

    def check_hidden(self, sandbox: Sandbox) -> None:
        """Check that the agent cannot read the tests or the solution, as it could if they were in a shared folder."""
        own = (str((self.task.folder / part).resolve()) for part in ("tests", "solution"))
        command = f'for path in {shlex.join(own)} {_PATHS_IN_IMAGE}; do test ! -e "$path" || echo "$path"; done'
        done = sandbox.run(command, _CHECK_SECONDS, Event())
        if done.exit_code or done.interruption:
            raise CannotRunError("The sandbox could not show that the tests are hidden. `edgekit sandbox` tries it.")
        if not (seen := done.stdout.text.partition("\n")[0]):
            return
        fix = "Install edgekit in a virtual environment" if self.task.is_bundled else "Move the task to a place"
        fix += " outside /usr, Python's own folders and those lent to the sandbox"
        is_built_in = seen in _PATHS_IN_IMAGE.split()
        raise CannotRunError(f"The agent could read {seen}. {'Build the image without it' if is_built_in else fix}.")

    def _create_project(self) -> None:
        project = self.project
        project.mkdir()
        if self.task.image:
            self._copy_from_image()
        if not self.task.has_dockerfile:  # with one, environment/ is only what the image was built from
            copy_relocated(self.task, "environment", project, {self.workdir: project})
        self._remove_git_history()
        if self.task.is_bundled:  # edgekit's own environment holds these tasks' tests
            venv.create(project / ".venv", symlinks=True)

    def _remove_git_history(self) -> None:
        """Remove every .git: the history may hold the fix, and git would obey its settings outside the sandbox."""
        for name in [name for name, entry in nofollow.walk(self.project) if entry.name == ".git"]:
            if (path := self.project / name).is_symlink():
                path.unlink()
            remove_tree(path)
        Git(self.project)("init", "--quiet", "--template=")  # so that an enclosing repository has no effect

    def _copy_from_image(self) -> None:
        source = shlex.quote(f"{self.workdir}/.")
        with self.sandbox(self.project) as sandbox:
            done = sandbox.run(f"test ! -d {source} || cp -RP {source} .", _COPYING_SECONDS, Event())
        if done.exit_code or done.interruption:
            why = done.interruption or done.stderr.text.strip()[-200:]
            raise CannotRunError(f"{self.workdir} cannot be copied out of {self.task.image} ({why}).")

    def _start(self, copy: Path, policy: SandboxPolicy, lease: Lease) -> Sandbox:
        sandbox, reasons = first_working(self.confinement, copy, policy, lease)
        if sandbox:
            return sandbox
        if self.task.image:
            raise CannotRunError(f"It needs the image {self.task.image}. {reasons[0]}")
        raise NoSandboxError("\n  ".join(["There is no working sandbox, and tasks run only in one.", *reasons]))


def _workdir_of(image: str) -> str:
    from edgekit.sandbox import docker_engine  # the SDK takes 0.1 s to load

    try:
        with closing(docker_engine.connect(docker_engine.engine_address())) as engine:
            config = engine.inspect_image(image)["Config"]  # type: ignore[no-untyped-call]
    except NoSandboxError as error:
        raise CannotRunError(f"It needs the image {image}. {error}") from None
    except docker_engine.ENGINE_FAILURES as error:
        why = docker_engine.explain(error)
        raise CannotRunError(f"It needs the image {image} ({why}). Pull or build that while online.") from None
    return str(config.get("WorkingDir") or "/")
