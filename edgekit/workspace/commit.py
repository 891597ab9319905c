"""Commit an applied patch in the user's repository, and nothing that the user has staged or edited."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from edgekit.system import progress
from edgekit.system.display import some_names
from edgekit.system.errors import EdgekitError, RefusedError
from edgekit.system.progress import OnReport
from edgekit.workspace import hunks
from edgekit.workspace.git import Git, GitError
from edgekit.workspace.ignoring import is_under_git, path_in_repository
from edgekit.workspace.patch import Patch

_UNDER_WAY = {
    "MERGE_HEAD": "A merge",
    "CHERRY_PICK_HEAD": "A cherry-pick",
    "REVERT_HEAD": "A revert",
    "index.lock": "Another git command",
}
_STATUS = ("--no-optional-locks", "status", "--porcelain", "-z", "--no-renames", "--untracked-files=no")
_APPLY = ("apply", "--cached", "--whitespace=nowarn")
_ADD = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
_WITHOUT = "or apply without --commit."


class PendingCommit:
    def __init__(self, project: Path, patch: Patch, chosen: Collection[int]) -> None:
        """Make it before the apply. It refuses what could not be committed afterwards."""
        self._git = git = Git(project)
        if not is_under_git(project):
            raise RefusedError(f"{project} is not in a git repository. Run `git init`, {_WITHOUT}")
        for name, action in _UNDER_WAY.items():
            if git.path_of(name).exists():
                raise RefusedError(f"{action} is under way in {project}. Finish it, {_WITHOUT}")
        if git("ls-files", "--unmerged", ":/"):
            raise RefusedError(f"git has conflicts in {project}. Resolve them, {_WITHOUT}")
        if self._run("var", "GIT_AUTHOR_IDENT", quiet=True):
            raise RefusedError(f"git does not know who you are. Set user.name and user.email, {_WITHOUT}")
        prefix = path_in_repository(project) or ""
        dirty = {line[3:].removeprefix(prefix) for line in git.names(*_STATUS, "--", ".")}
        tags = {line[2:]: line[0] for line in git.names("ls-files", "-v", "-z")}
        changes = [patch.files[index] for index in chosen]
        if unwatched := sorted(path for one in changes for path in one.paths if tags.get(path, "H") != "H"):
            raise RefusedError(
                f"You have told git to overlook changes to {some_names(unwatched)}. Leave that out, {_WITHOUT}"
            )
        dirty |= {one.old_path or one.path for one in changes if one.status != "added"} - tags.keys()  # untracked
        shared = [index for index in chosen if patch.files[index].paths & dirty]
        self._gone = {one.old_path or one.path for one in changes if one.status in ("deleted", "renamed")}
        self._whole = {path for index in set(chosen).difference(shared) for path in patch.files[index].paths}
        self._hunks = hunks.part(
            patch, shared, must_apply=False
        ).content  # of files in which the user has uncommitted work
        if nested := sorted(name for one in changes for name in one.paths if _is_in_nested_repository(project, name)):
            raise RefusedError(f"{some_names(nested)} is in a submodule. Leave it out, {_WITHOUT}")
        try:
            with tempfile.TemporaryDirectory() as scratch:
                for index in (git, self._index_of_head(Path(scratch))) if self._hunks else ():
                    index(*_APPLY, "--check", stdin=self._hunks)
        except GitError:
            names = some_names([patch.files[index].path for index in shared])
            raise RefusedError(
                f"The patch builds on changes of yours that are not committed ({names}). Commit those, {_WITHOUT}"
            ) from None

    def make(self, message: str, on_report: OnReport, *, edit: bool) -> str:
        """Return the commit's id. The user's hooks, editor and signing key are used as in any commit."""
        with tempfile.TemporaryDirectory() as scratch:
            git, text = self._index_of_head(Path(scratch)), Path(scratch, "message")
            self._stage(git)
            text.write_bytes(os.fsencode(message))
            if self._run("commit", "--quiet", f"--file={text}", *(["--edit"] if edit else []), index=git.index):
                raise EdgekitError("git made no commit")
        try:
            self._stage(self._git)  # or the user's index would seem to revert the commit
        except GitError as error:
            on_report(progress.Warning(f"The commit is made, but your index lacks it ({error}). `git add` its files."))
        return self._git.object_id("rev-parse", "HEAD")

    def _index_of_head(self, scratch: Path) -> Git:
        git = replace(self._git, index=scratch / "index")
        git("read-tree", git.object_id("rev-parse", "--quiet", "--verify", "HEAD", accept=(0, 1)) or "--empty")
        return git

    def _stage(self, git: Git) -> None:
        git.names("update-index", "--force-remove", "-z", "--stdin", paths=self._whole & self._gone)
        git.names(*_ADD, paths=sorted(self._whole - self._gone))
        if self._hunks:
            git(*_APPLY, stdin=self._hunks)

    def _run(self, *arguments: str, index: Path | None = None, quiet: bool = False) -> int:
        """With the user's own environment and terminal. edgekit's stdout may be JSON, so git writes to stderr."""
        environment = os.environ | ({"GIT_INDEX_FILE": str(index)} if index else {})
        output = subprocess.DEVNULL if quiet else sys.__stderr__
        return subprocess.call(
            ["git", *arguments], cwd=self._git.work_tree, env=environment, stdout=output, stderr=output
        )


def _is_in_nested_repository(project: Path, name: str) -> bool:
    return any((project / folder / ".git").exists() for folder in Path(name).parents[:-1])
