"""Give the copy a repository of its own, with the project's commits and nothing else of the user's .git.

Only objects that HEAD reaches are packed. Sharing the user's object store would show stashes and other branches.
"""

import hashlib
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from edgekit.system import storage
from edgekit.system.display import file_size
from edgekit.workspace.git import Git, GitError
from edgekit.workspace.ignoring import is_under_git, path_in_repository
from edgekit.workspace.listing import CACHES
from edgekit.workspace.nofollow import remove_tree

MAX_BYTES = 1_000_000_000
_SECONDS = 60
_MOST_SUBFOLDER_COMMITS = 1000
_MOST_PACKS = 30
# Deltas that exist are reused, and no time goes into new ones. A partial clone must not fetch what it lacks.
_PACK = (
    "pack-objects",
    "--quiet",
    "--revs",
    "--window=0",
    "--compression=0",
    "--delta-base-offset",
    "--missing=allow-any",
)
_STATE = "state.json"


@dataclass(frozen=True)
class History:
    source: str  # the project's HEAD
    tip: str  # the same, unless the commits were rewritten for a subfolder
    branch: str
    tags: dict[str, str]
    shallow: bytes


def update(project: Path, store: Path) -> History | None:
    """Bring the store up to the project's HEAD. None if there are no commits. Raises GitError."""
    git = Git(project, timeout=_SECONDS)
    if not (
        is_under_git(project) and (head := git.object_id("rev-parse", "--quiet", "--verify", "HEAD", accept=(0, 1)))
    ):
        return None
    if len(head) != hashlib.sha1(usedforsecurity=False).digest_size * 2:
        raise GitError("its objects have SHA-256 names")
    branch = git.object_id("symbolic-ref", "--quiet", "--short", "HEAD", accept=(0, 1)) or "main"
    prefix, earlier = path_in_repository(project), stored(store)
    shallow_file = git.path_of("shallow")
    shallow = shallow_file.read_bytes() if shallow_file.exists() and not prefix else b""
    tags = {} if prefix else _tags(git)
    if earlier and (earlier.source, earlier.tags, earlier.shallow) == (head, tags, shallow):
        return replace(earlier, branch=branch)
    (store / _STATE).unlink(missing_ok=True)
    known = [f"^{earlier.tip}"] if earlier and not prefix and _can_extend(git, store, earlier, shallow) else []
    if not known:
        _check_size(git)
        remove_tree(store)
        Git(project, store).init()
    tip, wanted = _rewrite(git, Git(project, store), prefix) if prefix else (head, [head, *tags.values()])
    _pack(git, [*wanted, *known], git.path_of("objects"), store / "objects")
    history = History(head, tip, branch, tags, shallow)
    storage.write_atomically(store / _STATE, msgspec.json.encode(history))
    return history


def stored(store: Path) -> History | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((store / _STATE).read_bytes(), type=History)
    return None


def create_repository(baseline: Git, store: Path, history: History | None, excluded: Iterable[str]) -> None:
    """The baseline is its last commit, so `git diff` shows the model's changes. Nothing is shared or linked."""
    folder = baseline.work_tree / ".git"
    git, tree = Git(baseline.work_tree, folder), baseline.object_id("rev-parse", "HEAD^{tree}")
    git.init()
    assert baseline.git_dir
    shutil.copyfile(baseline.git_dir / "index", folder / "index")
    head, known = "", ""
    if history:
        shutil.copytree(store / "objects", folder / "objects", dirs_exist_ok=True)
        if history.shallow:
            (folder / "shallow").write_bytes(history.shallow)
        head, known = history.tip, git.object_id("rev-parse", f"{history.tip}^{{tree}}")
    if known != tree:
        _pack(git, [tree, *([f"^{known}"] if known else [])], baseline.git_dir / "objects", folder / "objects")
        parent = ("-p", head) if head else ()
        head = git.object_id("commit-tree", *parent, "-m", "Uncommitted changes" if head else "Baseline", tree)
    branch = f"refs/heads/{history.branch if history else 'main'}"
    refs = {branch: head} | (history.tags if history else {})
    (folder / "packed-refs").write_bytes(os.fsencode("".join(f"{one} {name}\n" for name, one in refs.items())))
    (folder / "HEAD").write_bytes(os.fsencode(f"ref: {branch}\n"))
    if baseline("diff-index", "--cached", "--name-only", "HEAD"):  # a resumed session's changes are staged there
        git("read-tree", "--reset", "HEAD")
    with (folder / "config").open("a", encoding="utf-8") as config:
        config.write("[user]\n\tname = agent\n\temail = agent\n")
    (folder / "info/exclude").write_bytes(os.fsencode("\n".join([*CACHES, *(f"/{name}" for name in excluded)])))


def _pack(git: Git, revisions: list[str], source: Path, target: Path) -> None:
    """From one folder of objects to another. git's temporary files go to the second."""
    stdin = "".join(f"{revision}\n" for revision in revisions).encode()
    replace(git, objects=target, alternate=source)(*_PACK, str(target / "pack/pack"), stdin=stdin)


def _tags(git: Git) -> dict[str, str]:
    """Those of HEAD's commits. Build tools take the version from them."""
    lines = os.fsdecode(git("for-each-ref", "--merged=HEAD", "--format=%(refname) %(objectname)", "refs/tags"))
    return dict(line.split(" ") for line in lines.split("\n") if line)


def _can_extend(git: Git, store: Path, earlier: History, shallow: bytes) -> bool:
    """Not after an amend or a checkout, since the store has commits that HEAD no longer reaches."""
    if earlier.shallow != shallow or len(list(store.glob("objects/pack/*.pack"))) >= _MOST_PACKS:
        return False
    return git.object_id("merge-base", earlier.tip, "HEAD", accept=(0, 1, 128)) == earlier.tip


def _check_size(git: Git) -> None:
    counts = dict(line.split(": ", 1) for line in os.fsdecode(git("count-objects", "-v")).splitlines())
    if 1024 * (int(counts["size"]) + int(counts["size-pack"])) > MAX_BYTES:
        raise GitError(f"it is over {file_size(MAX_BYTES)}")


def _rewrite(git: Git, store: Git, prefix: str) -> tuple[str, list[str]]:
    """Commits of the subfolder alone, which is all that the agent may read. Returns the last, and their trees."""
    changed = git("rev-list", "--first-parent", "--reverse", f"-{_MOST_SUBFOLDER_COMMITS}", "HEAD", "--", ".").split()
    asked = b"".join(b"%s:%s\n" % (commit, os.fsencode(prefix.rstrip("/"))) for commit in changed)
    found = git("cat-file", "--batch-check=%(objecttype) %(objectname)", stdin=asked).splitlines()
    trees = {one.decode(): line[5:] for one, line in zip(changed, found, strict=False) if line.startswith(b"tree ")}
    if not trees:
        raise GitError("this folder is in no commit")
    commits = git.read_objects(trees)
    rewritten, parent = [], b""
    for commit, tree in trees.items():
        header, _, message = commits[commit].partition(b"\n\n")
        people = [line for line in header.split(b"\n") if line.startswith((b"author ", b"committer ", b"encoding "))]
        body = b"\n".join([b"tree " + tree, *([b"parent " + parent] if parent else []), *people, b"", message])
        parent = hashlib.sha1(b"commit %d\0%s" % (len(body), body), usedforsecurity=False).hexdigest().encode()
        rewritten.append(body)
    return store.write_objects("commit", rewritten)[-1], [tree.decode() for tree in trees.values()]
