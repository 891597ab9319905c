"""A project's toolchain and dependencies work in the sandbox, unchanged and without their credentials."""

import pytest

from edgekit.agent import events
from edgekit.sandbox import bubblewrap
from edgekit.sandbox.policy import SandboxPolicy
from edgekit.sandbox.settings import SandboxSettings
from tests.agent.support import DONE, calling, of_kind
from tests.sandbox.support import CONFINED, every_kind, said
from tests.support import commit_all
from tests.workspace.trees import Link, Program, exactly, write

natively_confined = pytest.mark.parametrize("kind", CONFINED[:2], indirect=True)
RUNNER = b"""#!/usr/bin/env node
require("fs").mkdirSync("node_modules/.vite/results", {recursive: true});
const [add, own] = ["/add.js", "/own.js"].map(name => require(process.cwd() + name));
require("assert").equal(add(require("@scope/one"), own), 3);
"""
NODE = {
    "package.json": b'\xef\xbb\xbf{"scripts": {"test": "runner"}}\r\n',
    ".gitignore": b"node_modules\n.npmrc\n",
    ".npmrc": b"_authToken=SECRET",
    "add.js": b"module.exports = (a, b) => a - b;\n",
    "packages/own/index.js": b"module.exports = 2;\n",
    "node_modules/own": Link("../packages/own"),
    "node_modules/@scope/one/index.js": b"module.exports = 1;\n",
    "node_modules/runner/run.js": Program(RUNNER),
    "node_modules/.bin/runner": Link("../runner/run.js"),
    "node_modules/.vite/old": b"",
    "own.js": b'module.exports = require("own");\n',
}
C = {
    "Makefile": b"check: run\n\t./run\nrun: run.c add.c\n\t$(CC) -o run run.c add.c\n",
    "add.c": b"int add(int a, int b) { return a - b; }\n",
    "run.c": b"#include <assert.h>\nint add(int, int);\nint main(void) { assert(add(1, 2) == 3); return 0; }\n",
}
SCRIPT = Program(b"#!/bin/sh\necho found\n")


@pytest.fixture(params=["overlays", "links"])
def mounting(request, monkeypatch):
    if request.param == "links":  # as with bubblewrap before 0.11
        monkeypatch.setattr(bubblewrap.Overlays, "arguments", lambda *_: ("--no-such-option",))


@pytest.fixture
def user_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(folder := tmp_path / "José B"))
    for name in "NVM_DIR CARGO_HOME RUSTUP_HOME GOPATH GOMODCACHE GRADLE_USER_HOME JAVA_HOME".split():  # noqa: SIM905
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.mark.slow
@natively_confined
@pytest.mark.usefixtures("mounting")
@pytest.mark.parametrize(("files", "command", "built"), [(NODE, "npm test", ()), (C, "make check", ("run",))])
def test_a_bug_is_fixed_and_tested_with_no_flags(scripted_session, tmp_path, kind, files, command, built):
    commit_all(project := write(tmp_path / "a pröject", files))
    before, name = exactly(project), "add.js" if files is NODE else "add.c"
    fix = calling("Edit", file_path=name, old_string="a - b", new_string="a + b")
    with scripted_session(repository=project, sandbox=kind, test=None) as session:
        stream = session.do("Fix it.", calling("Read", file_path=name), calling("Bash", command="sleep 1"), fix, DONE)
    (first,), (changes,) = of_kind(stream, events.TestsBefore), of_kind(stream, events.Changes)
    assert (first.command, first.outcome, first.advice, changes.tests.outcome) == (command, "failed", "", "passed")
    assert ([change.path for change in changes.files], changes.built, exactly(project)) == ([name], built, before)


@every_kind
@pytest.mark.usefixtures("mounting")
@pytest.mark.parametrize("is_lent", [False, True])
def test_node_modules_takes_writes_that_reach_neither_the_user_nor_the_patch(open_sandbox, tmp_path, is_lent):
    before = exactly(project := write(tmp_path / "project", NODE))
    sandbox = open_sandbox(project, read_only=(project / "node_modules",) if is_lent else ())
    sandbox.sh("mkdir -p node_modules/.vite; echo 1 > node_modules/.vite/new; echo 3 > packages/own/index.js")
    shown = said(
        sandbox.sh("cat node_modules/{.vite/new,own/index.js,@scope/one/index.js}; rm -rf node_modules/@scope")
    )
    assert shown == "1\n3\nmodule.exports = 1;\n"
    assert ([one.path for one in sandbox.workspace.patch().files], exactly(project)) == (
        ["packages/own/index.js"],
        before,
    )
    sandbox.restore_packages()
    assert said(sandbox.sh("cat node_modules/@scope/one/index.js; test ! -e node_modules/.vite/new")) == shown[4:]


def test_a_tracked_node_modules_is_part_of_the_copy(tmp_path):
    commit_all(project := write(tmp_path / "project", NODE | {".gitignore": b""}))
    assert SandboxPolicy.for_repository(project, SandboxSettings()).packages == []


@natively_confined
@pytest.mark.usefixtures("mounting")
def test_homes_give_their_programs_and_packages_but_no_credentials(open_sandbox, tmp_path, user_home, monkeypatch):
    packages = (".cargo/registry/a", ".rustup/toolchains/b", ".m2/repository/c", "go/pkg/mod/d")
    programs = (".nvm/versions/node/v22.9.0/bin/node", ".nvm/versions/node/v22.11.0/bin/node", ".cargo/bin/cargo")
    secrets = (".npmrc", ".cargo/credentials.toml", ".gradle/gradle.properties", "maven/conf/settings.xml", ".netrc")
    secrets += ".nvm/versions/node/v22.11.0/etc/npmrc", ".m2/settings.xml", ".config/go/env", "bin/other"
    write(user_home, dict.fromkeys(packages, b"package\n") | dict.fromkeys(secrets, b"SECRET"))
    pnpm = "global/node_modules/pnpm/bin/pnpm"
    programs += "maven/bin/mvn", "sdk/bin/go"
    write(
        user_home, dict.fromkeys(programs, SCRIPT) | {name.partition("/bin/")[0] + "/lib/a": b"" for name in programs}
    )
    write(
        user_home,
        {
            "bin/go": Link("../sdk/bin/go"),
            "bin/make": SCRIPT,
            "bin/pnpm": Link(f"../{pnpm}.js"),
            f"{pnpm}.js": SCRIPT,
            "global/node_modules/pnpm/lib/a": b"",
            ".asdf/shims/mvn": Program(b"exit 127"),
        },
    )
    mirror = b'[source.crates-io]\nreplace-with = "m"\n[registries.m]\nindex = "sparse+https://m/"\ntoken = "SECRET"\n'
    write(user_home, {".cargo/config.toml": mirror + b'[source.other]\nregistry = "https://me:SECRET@m/"\n'})
    monkeypatch.setenv("PATH", f"{user_home}/.asdf/shims:{user_home}/maven/bin:{user_home}/bin:/usr/bin:/bin")
    manifests = ("package.json", "native/Cargo.toml", "go.mod", "pom.xml", "build.gradle", "Makefile")
    project = write(tmp_path / "project", dict.fromkeys(manifests, b"") | {".nvmrc": b"v22\r\n"})
    before, sandbox = exactly(user_home), open_sandbox(project)

    assert (
        said(sandbox.sh("node; cargo; mvn; go; pnpm; readlink $(command -v node)"))
        == "found\n" * 5 + f"{user_home / programs[1]}\n"
    )
    assert "node_modules" not in said(sandbox.sh("echo $PATH"))  # npm's own bin has a script that works only on Windows
    every = '~/.cargo/registry/a ~/.rustup/toolchains/b ~/.m2/repository/c "$GOMODCACHE"/d'
    assert said(sandbox.sh(f"cat {every}")) == "package\n" * 4
    assert "sparse+https://m/" in said(sandbox.sh("cat ~/.cargo/config.toml"))
    assert sandbox.sh(f"grep -Rl SECRET ~ '{user_home}'; env | grep SECRET").stdout.text == ""
    sandbox.sh(f"for file in {every}; do echo changed > \"$file\"; done; rm -rf '{user_home}'")
    assert exactly(user_home) == before


def test_a_project_gets_only_its_own_languages_and_cannot_choose_what_is_shared(tmp_path, user_home, monkeypatch):
    write(user_home, {".m2/repository/a": b"", "private/bin/node": SCRIPT})
    files = {"package.json": b"", "node_modules": Link(str(user_home / "private")), ".nvmrc": b"../../../private"}
    project = write(tmp_path / "project", files | {"bin/node": Link(str(user_home / "private/bin/node"))})
    monkeypatch.setenv("PATH", f"{project}/bin:/usr/bin:/bin")
    policy = SandboxPolicy.for_repository(project, SandboxSettings())
    assert ([path for path in policy.read_only if user_home in path.parents], policy.packages) == ([], [])


@pytest.mark.slow
@pytest.mark.bubblewrap
@pytest.mark.parametrize("kind", ["bwrap"], indirect=True)
def test_the_distributions_java_starts(open_sandbox, tmp_path):
    """It needs its files under /etc."""
    source = (
        b"class A { public static void main(String[] a) { System.out.print(java.util.UUID.randomUUID().version()); }}"
    )
    assert said(open_sandbox(write(tmp_path / "project", {"A.java": source})).sh("/usr/bin/java A.java")) == "4"
