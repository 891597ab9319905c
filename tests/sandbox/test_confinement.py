"""The promise, on every sandbox. Each test also runs unconfined, which shows that it can fail."""

import ctypes
import os
import platform
import shlex
import socket
import tempfile
import uuid
from pathlib import Path

import pytest

from tests.sandbox.support import confined, every_kind, said
from tests.support import git

SECRET = "fake-secret-swordfish"


@pytest.fixture
def user_home(tmp_path, monkeypatch):
    (folder := tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(folder))
    return folder


@every_kind
def test_no_credential_can_be_read(kind, open_sandbox, repository, user_home, home, monkeypatch):
    monkeypatch.setenv("FAKE_API_TOKEN", SECRET)
    (repository / ".gitignore").write_text(".env\n")
    files = [user_home / ".netrc", repository / ".env", repository.with_name("neighbour.txt"), home / "notes"]
    for file in files:
        file.write_text(SECRET)
    git(repository, "config", "fake.token", SECRET)
    (repository / "shortcut").symlink_to(files[0])
    sandbox = open_sandbox()
    attempts = [shlex.join(["cat", str(file)]) for file in (*files, repository / ".git/config", "shortcut")]
    attempts += ["env", "cat ~/.netrc", "cat ../../notes"]
    assert [SECRET in said(sandbox.sh(attempt)) for attempt in attempts] == [kind == "none"] * len(attempts)


@pytest.mark.bubblewrap
@pytest.mark.parametrize("kind", ["bwrap", "docker", "none"], indirect=True)
def test_no_other_process_or_its_variables_can_be_seen(kind, open_sandbox, monkeypatch):
    monkeypatch.setenv("FAKE_API_TOKEN", SECRET)
    sandbox = open_sandbox()
    assert (SECRET in said(sandbox.sh("cat /proc/1/environ /proc/$PPID/environ"))) == (kind == "none")
    assert (sandbox.sh(f"kill -0 {os.getpid()}").exit_code == 0) == (kind == "none")


@pytest.mark.bubblewrap
@pytest.mark.parametrize("kind", ["bwrap", "docker"], indirect=True)
def test_the_kernels_keyring_is_closed_and_no_privilege_is_left(sandbox):
    keyctl = {"x86_64": 250, "aarch64": 219}[platform.machine()]
    id_of_own_keyring = (keyctl, 0, -2, 1)
    assert ctypes.CDLL(None).syscall(*id_of_own_keyring) > 0
    assert said(sandbox.python(f"import ctypes; print(ctypes.CDLL(None).syscall(*{id_of_own_keyring}))")) == "-1\n"
    assert said(sandbox.sh("grep -E 'CapEff|NoNewPrivs' /proc/self/status")).split()[1::2] == ["0" * 16, "1"]
    assert said(sandbox.sh("id -u")) == f"{os.getuid()}\n"


@every_kind
@pytest.mark.parametrize("way", ["tcp", "udp", "unix"])
def test_no_server_of_the_host_is_reached(kind, sandbox, way):
    family = socket.AF_UNIX if way == "unix" else socket.AF_INET
    style = socket.SOCK_DGRAM if way == "udp" else socket.SOCK_STREAM
    with tempfile.TemporaryDirectory() as folder, socket.socket(family, style) as server:
        server.bind(f"{folder}/s" if way == "unix" else ("127.0.0.1", 0))
        if way != "udp":
            server.listen()
        calling = f"s = socket.socket({family.value}, {style.value}); s.connect({server.getsockname()!r}); s.send(b'x')"
        assert "trying" in said(sandbox.python(f"import socket; print('trying'); {calling}"))
        server.setblocking(False)
        try:
            reached = bool(server.recv(1) if way == "udp" else server.accept()[0].close() or True)
        except BlockingIOError:
            reached = False
    assert reached == (kind == "none")


@every_kind
def test_nothing_of_the_users_is_changed(kind, open_sandbox, repository, user_home, home):
    (repository / "way-out").symlink_to(user_home)
    sandbox = open_sandbox()
    places = [repository, repository / ".git", repository.parent, user_home, home / "workspace/baseline.git"]
    sandbox.sh("; ".join(shlex.join(["touch", f"{place}/written"]) for place in places) + "; touch way-out/linked")
    targets = [*(place / "written" for place in places), user_home / "linked"]
    assert [target.exists() for target in targets] == [kind == "none"] * len(targets)


@confined
def test_the_system_and_python_are_read_only(sandbox):
    code = "import os, sys; print([os.access(p, os.W_OK) for p in ('/', '/usr', '/bin', sys.prefix, sys.base_prefix)])"
    assert said(sandbox.python(code)) == f"{[False] * 5}\n"


@confined
def test_the_home_folder_is_private_and_lasts_between_commands(sandbox):
    name = uuid.uuid4().hex
    assert sandbox.sh(f"touch ~/{name}").exit_code == 0
    assert not (Path.home() / name).exists()
    assert sandbox.sh(f"test -e ~/{name}").exit_code == 0


@confined
def test_a_lent_path_can_be_read_and_not_written(open_sandbox, repository, tmp_path):
    (repository / ".gitignore").write_text("vendor/\n")
    for folder in (tmp_path / "dätä set", repository / "vendor", tmp_path / "other"):
        folder.mkdir()
        (folder / "file").write_text(f"in {folder.name}\n")
    sandbox = open_sandbox(read_only=(tmp_path / "dätä set", repository / "vendor"))
    files = shlex.join([str(tmp_path / "dätä set/file"), "vendor/file"])
    assert sandbox.sh(f"cat {files} {tmp_path}/other/file").stdout.text == "in dätä set\nin vendor\n"
    sandbox.sh(f'for file in {files}; do echo changed > "$file"; rm -f "$file"; done')
    assert [(tmp_path / "dätä set/file").read_text(), (repository / "vendor/file").read_text()] == [
        "in dätä set\n",
        "in vendor\n",
    ]
    assert sandbox.workspace.patch().files == ()


@confined
def test_a_link_put_in_place_of_a_lent_folder_leads_the_next_command_nowhere(open_sandbox, repository, user_home):
    (repository / ".gitignore").write_text("lib/\n")
    (repository / "lib/vendor").mkdir(parents=True)
    (user_home / "secret").write_text(SECRET)
    sandbox = open_sandbox(read_only=(repository / "lib/vendor",))
    assert sandbox.sh(f"mv lib moved && ln -s {user_home} lib").exit_code == 0
    result = sandbox.sh("echo ran; cat lib/secret")
    assert result.stdout.text == "ran\n"
    assert [path.name for path in user_home.iterdir()] == ["secret"]
