"""Try the sandboxes, and build Docker's image."""

import re
from dataclasses import dataclass
from pathlib import Path

from edgekit.agent.tools.tree import FileTree
from edgekit.sandbox.base import NoSandboxError
from edgekit.sandbox.choose import SandboxKind as SandboxKind
from edgekit.sandbox.choose import sandboxes_to_try
from edgekit.sandbox.policy import SandboxPolicy
from edgekit.sandbox.probe import probe_sandboxes
from edgekit.sandbox.settings import read_settings
from edgekit.session.project_tests import detect
from edgekit.system.errors import RefusedError
from edgekit.system.progress import Info, OnReport
from edgekit.workspace.listing import check_repository, list_files


@dataclass(frozen=True)
class SandboxReport:
    policy: SandboxPolicy
    errors: dict[str, NoSandboxError | None]  # for each sandbox that was tried; None if it works
    test_command: str | None

    @property
    def dependencies(self) -> list[Path]:
        return [*self.policy.packages, *(cache.path for cache in self.policy.toolchains.caches)]

    def chosen_for(self, wanted: SandboxKind) -> str | None:
        names = sandboxes_to_try(wanted, self.policy.settings.image)
        return next((name for name in names if name in self.errors and not self.errors[name]), None)


def check(repository: Path) -> SandboxReport:
    repository = check_repository(repository)
    policy = SandboxPolicy.for_repository(repository, read_settings(repository))
    command, _ = detect(FileTree(repository, repository), list_files(repository), policy.environment)
    return SandboxReport(policy, dict(probe_sandboxes(policy)), command)


def build_image(base: str | None, on_report: OnReport) -> str:
    """Returns the image's name."""
    from edgekit.sandbox import docker_engine  # slow to import

    default = docker_engine.DEFAULT_BASE
    if base is not None and not re.fullmatch(r"\w[\w.:/@-]*", base.strip(), re.ASCII):
        raise RefusedError(f"{base!r} is not the name of an image. Give one such as {default}.")
    for text in docker_engine.build_image((base or default).strip(), docker_engine.DEFAULT_IMAGE):
        if text.strip():
            on_report(Info(text.rstrip()))
    return docker_engine.DEFAULT_IMAGE
