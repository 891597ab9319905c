"""Ask which files the user's own git ignores, also where the project is no repository or an ignored part of one."""

import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from edgekit.workspace.git import Git, GitError
from edgekit.workspace.states import parent_folders

_CHECK_IGNORE = ("check-ignore", "--no-index", "-z", "--stdin")
_ANY_NAME = "edgekit-any-name"  # a rule that ignores this ignores everything in its folder
_GLOBAL_RULES = "global-rules"


def path_in_repository(folder: Path) -> str | None:
    """The folder's path in its git repository, such as "" or "src/"; None outside a repository."""
    try:
        return Git(folder)("rev-parse", "--show-prefix").decode(errors="surrogateescape").removesuffix("\n")
    except GitError as error:
        if "not a git repository" in error.stderr:
            return None
        raise


def folders_to_top(folder: Path) -> list[Path]:
    """The folder, and those above it in the same repository."""
    return [folder, *folder.parents[: (path_in_repository(folder) or "").count("/")]]


def is_under_git(folder: Path) -> bool:
    """Whether the folder is in a git repository that does not ignore it."""
    prefix = path_in_repository(folder)
    return prefix is not None and not (prefix and Git(folder)("check-ignore", ".", accept=(0, 1)))


def ignored_by(git: Git, names: Collection[str], prefix: str = "") -> list[str]:
    # "./" keeps a name that starts with a colon from being read as a pattern.
    found = git.names(*_CHECK_IGNORE, paths=(f"./{prefix}{name}" for name in names), accept=(0, 1))
    return [name.removeprefix(f"./{prefix}") for name in found]


def ignored_by_user(project: Path, names: Collection[str]) -> list[str]:
    if not is_under_git(project):
        prefix = path_in_repository(project) or ""
        with _rules_above(project, prefix) as git:
            return ignored_by(git, names, prefix)
    links = {folder for folder in parent_folders(names) if (project / folder).is_symlink()}  # git refuses those
    return ignored_by(Git(project), [name for name in names if not (links and links & parent_folders([name]))])


@contextmanager
def _rules_above(project: Path, prefix: str) -> Iterator[Git]:
    """An empty repository with the rules from outside the project, less those that ignore all of it."""
    user = Git(project)
    sources = {}
    if configured := user("config", "-z", "--path", "core.excludesFile", accept=(0, 1)).rstrip(b"\0"):
        sources[_GLOBAL_RULES] = project / os.fsdecode(configured)
    else:
        sources[_GLOBAL_RULES] = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    if prefix:
        sources[".git/info/exclude"] = user.path_of("info/exclude")
        top = project.parents[prefix.count("/") - 1]
        for folder in project.parents[: prefix.count("/")]:
            sources[str(folder.relative_to(top) / ".gitignore")] = folder / ".gitignore"
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        git = Git(scratch, scratch / ".git")
        git.init()
        git("config", "core.excludesFile", _GLOBAL_RULES)
        (scratch / prefix).mkdir(parents=True, exist_ok=True)
        for name, source in sources.items():
            if source.is_file():
                (scratch / name).write_bytes(source.read_bytes())
        while ignored_by(git, [_ANY_NAME], prefix):
            name, number, *_ = git.names(*_CHECK_IGNORE, "--verbose", paths=[f"./{prefix}{_ANY_NAME}"])
            lines = (scratch / name).read_bytes().split(b"\n")
            lines[int(number) - 1] = b""
            (scratch / name).write_bytes(b"\n".join(lines))
        yield git
