import tarfile
from pathlib import Path

import pytest

from tests.evaluation.support import write_files
from tests.golden.placeholders import moved
from tests.inprocess import hub_cache  # noqa: F401 (a fixture)
from tests.support import commit_all, git

RELEASES = sorted(path for path in Path(__file__).with_name("releases").iterdir() if path.is_dir())


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    """The folder of one release's golden files."""
    return request.param


@pytest.fixture
def restore(release, home, tmp_path):
    """Puts the release's stored files that match a pattern in this test's state folder, and gives their paths."""

    def restored(pattern):
        state = release / "state"
        names = [str(path.relative_to(state)) for path in sorted(state.glob(pattern)) if path.is_file()]
        write_files(home, {name: moved(name, (state / name).read_bytes(), "", tmp_path.resolve()) for name in names})
        return [home / name for name in names]

    return restored


@pytest.fixture
def model(release, tmp_path):
    """The file that the release quantized, which is kept only in its bundle."""
    with tarfile.open(release / "tiny.bundle") as bundle:
        write_files(tmp_path, {"models/tiny.gguf": bundle.extractfile("model/tiny.gguf").read()})
    return tmp_path.resolve() / "models/tiny.gguf"


@pytest.fixture
def project(release, tmp_path):
    """As the release's session left it. Its one commit is the state before the apply."""
    (folder := tmp_path.resolve() / "project").mkdir()
    git(folder, "init", "--quiet")
    git(folder, "apply", release / "project/start.patch")
    commit_all(folder)
    git(folder, "apply", "--index", release / "project/applied.patch")
    return folder


@pytest.fixture
def session(restore, project):
    """Its folder, as the size cap leaves it: without the workspace and the engine's state."""
    return restore("sessions/**/*")[0].parent
