"""Find the toolchains and installed dependencies that a project's manifests call for. Nothing is run to find out.

Only programs and packages are shared, never a tool's home as a whole: its credentials are kept there.
"""

import json
import os
import re
import shutil
import sys
import tomllib
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from edgekit.sandbox.interpreter import links_of, newest_version, read_text
from edgekit.system import storage
from edgekit.workspace.git import Git
from edgekit.workspace.ignoring import folders_to_top, is_under_git

HOME_MARK = "{home}"  # in a variable's value, the sandbox's home folder
PACKAGES = "node_modules"
COMMANDS = ".edgekit-bin"  # in that home; it has a link for each command
_MAX_DEPTH, _MAX_FOLDERS = 3, 1000
_MANIFEST = re.compile(
    r"package\.json|Cargo\.toml|go\.(mod|work)|pom\.xml|\w+\.gradle(\.kts)?|(GNU)?[Mm]akefile|CMakeLists\.txt"
)
_PARTS = ("bin", "lib", "lib64", "libexec", "include", "share/cmake*", "share/nodejs", "pyvenv.cfg")
_MAVEN_PARTS = ("boot", "conf")
_CONDA_PARTS = ("share", "go", "opt", "*-linux-gnu")
_CARGO_FOLDERS = ("directory", "local-registry")
_URL_SECRETS = re.compile(r"(?<=//)[^/]*@|\?.*")
_MAVEN_SETTINGS = b"<settings><offline>true</offline></settings>\n"
# Maven notes which mirror each file came from, and offline it refuses those of a mirror that it is not told of.
_MAVEN_OPTIONS = f"-Duser.home={HOME_MARK} -Daether.enhancedLocalRepository.trackingFilename=_untracked"


@dataclass(frozen=True)
class Cache:
    """A folder of downloaded or built dependencies, outside the project."""

    path: Path
    link: str | None = None  # where tools look for it, from the home folder
    needs_writes: bool = False  # then it is shared only where writes can be kept from the user's
    read_only_variable: str | None = None  # or else read-only, for a tool that takes it by this variable


@dataclass
class Toolchains:
    programs: list[Path] = field(default_factory=list)
    commands: dict[str, Path] = field(default_factory=dict)  # each name, and the real file that it runs
    path: list[Path] = field(default_factory=list)
    caches: list[Cache] = field(default_factory=list)
    packages: list[Path] = field(default_factory=list)  # node_modules folders in the project
    carry: list[str] = field(default_factory=list)
    home_files: dict[str, bytes] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    credentials: list[Path] = field(default_factory=list)  # within the programs' folders


def find(repository: Path) -> Toolchains:
    manifests: dict[str, list[Path]] = {}
    for path in _nearby_files(repository):
        manifests.setdefault(path.name.lower(), []).append(path.parent)
    finder = _Finder(repository)
    if "package.json" in manifests:
        finder.node(manifests["package.json"])
    if "cargo.toml" in manifests:
        finder.rust()
    if manifests.keys() & {"go.mod", "go.work"}:
        finder.go()
    if "pom.xml" in manifests:
        finder.maven()
    if any(name.endswith((".gradle", ".gradle.kts")) for name in manifests):
        finder.gradle()
    if manifests.keys() & {"makefile", "gnumakefile", "cmakelists.txt"}:
        finder.share("make", "cc", "c++", "cmake", "ctest", "ninja")
    return finder.found


class _Finder:
    def __init__(self, repository: Path) -> None:
        self._repository, self.found = repository, Toolchains()
        # A folder in the project may be on the user's PATH, and the project could point it anywhere.
        outside = (one for one in os.get_exec_path() if os.path.isabs(one))  # noqa: PTH117
        self._search = [one for one in outside if not Path(one).is_relative_to(repository)]

    def node(self, folders: list[Path]) -> None:
        found, versions = self.found, _folder("NVM_DIR", "~/.nvm") / "versions/node"
        for folder in folders_to_top(self._repository):
            for wanted in re.findall(r"\A\s*v?(\d[\d.]{0,19})\s*\Z", read_text(folder / ".nvmrc")):
                if version := newest_version(versions, f"v{wanted}", "bin/node"):
                    self._search.insert(0, str(version / "bin"))
        self.share("node", "npm", "npx", "pnpm", "yarn")
        for packages in (folder / PACKAGES for folder in folders):
            if packages.is_dir() and not packages.is_symlink():
                if not packages.is_relative_to(self._repository):  # hoisted to the top of a monorepo
                    found.caches.append(Cache(packages))
                elif not _is_tracked(packages):
                    found.packages.append(packages)
        found.caches.append(Cache(_folder("COREPACK_HOME", "~/.cache/node/corepack"), ".cache/node/corepack"))
        if (self._repository / ".pnp.cjs").is_file():  # Yarn's Plug'n'Play has these in place of node_modules
            found.carry += "/.pnp.*", "/.yarn/"
            found.caches.append(Cache(Path.home() / ".yarn/berry/cache", ".yarn/berry/cache"))
        found.variables |= {"COREPACK_ENABLE_NETWORK": "0", "npm_config_update_notifier": "false"}
        found.variables["CI"] = "true"  # or some test runners would wait for changes
        found.variables["pnpm_config_verify_deps_before_run"] = "false"  # it would try to install them again

    def rust(self) -> None:
        found, cargo, rustup = self.found, _folder("CARGO_HOME", "~/.cargo"), _folder("RUSTUP_HOME", "~/.rustup")
        self._search.append(str(cargo / "bin"))
        self.share("cargo", "rustc")
        found.caches += (Cache(cargo / name, f".cargo/{name}") for name in ("registry", "git"))
        found.caches.append(Cache(rustup / "toolchains", ".rustup/toolchains"))
        found.home_files[".rustup/settings.toml"] = read_text(rustup / "settings.toml").encode()
        sources = dict(_cargo_sources(cargo))
        found.caches += (Cache(Path(value)) for key, value in sources.items() if key.endswith(_CARGO_FOLDERS))
        lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in sources.items())
        found.home_files[".cargo/config.toml"] = os.fsencode("".join(lines))
        found.variables |= {"CARGO_NET_OFFLINE": "true", "RUSTUP_AUTO_INSTALL": "0", **_inherited("RUSTUP_TOOLCHAIN")}

    def go(self) -> None:
        found, is_mac = self.found, sys.platform == "darwin"
        for program in self.share("go"):
            found.programs += (root for root in program.parents[1:2] if (root / "src/runtime").is_dir())
        config = Path.home() / ("Library/Application Support" if is_mac else ".config") / "go/env"
        settings = dict(re.findall(r"(?m)^(GO\w+)=(.+)$", read_text(config))) | _inherited(
            "GOPATH", "GOMODCACHE", "GOCACHE"
        )
        first = settings.get("GOPATH", "").partition(":")[0] or Path.home() / "go"
        modules = Path(settings.get("GOMODCACHE") or Path(first, "pkg/mod"))
        built = Path(settings.get("GOCACHE") or _folder("XDG_CACHE_HOME", "~/.cache") / "go-build")
        found.caches += Cache(modules), Cache(built, ".cache/go-build", needs_writes=True)
        found.variables |= {"GOPROXY": "off"} | ({"GOMODCACHE": str(modules)} if modules.is_dir() else {})

    def maven(self) -> None:
        found, own = self.found, Path.home() / ".m2"
        self._java()
        found.credentials += (program.parent.parent / "conf/settings.xml" for program in self.share("mvn"))
        settings = re.sub(r"(?s)<!--.*?-->", "", read_text(own / "settings.xml")).replace(
            "${user.home}", str(Path.home())
        )
        moved = re.search(r"<localRepository>\s*(/[^<]*?)\s*</", settings)
        found.caches.append(Cache(Path(moved[1]) if moved else own / "repository", ".m2/repository"))
        found.caches.append(Cache(own / "wrapper", ".m2/wrapper"))
        found.home_files[".m2/settings.xml"] = _MAVEN_SETTINGS
        found.variables["MAVEN_OPTS"] = _MAVEN_OPTIONS

    def gradle(self) -> None:
        found, own = self.found, _folder("GRADLE_USER_HOME", "~/.gradle")
        self._java()
        self.share("gradle")
        caches = Cache(own / "caches", ".gradle/caches", needs_writes=True, read_only_variable="GRADLE_RO_DEP_CACHE")
        found.caches += caches, Cache(own / "jdks", ".gradle/jdks", needs_writes=True)
        for path in own.glob("wrapper/dists/*/*/*"):  # the wrapper writes a lock file beside each unpacked Gradle
            name = f".gradle/{path.relative_to(own)}"
            if path.is_dir():
                found.caches.append(Cache(path, name))
            elif path.suffix == ".ok":
                found.home_files[name] = b""
        found.home_files[".gradle/gradle.properties"] = b"org.gradle.daemon=false\n"  # none outlives its command
        found.variables["GRADLE_USER_HOME"] = f"{HOME_MARK}/.gradle"

    def share(self, *names: str) -> list[Path]:
        """Share these programs as the user's shell finds them. Return the real files."""
        real = []
        for name in names:
            candidates = (Path(folder, name) for folder in self._search if shutil.which(name, path=folder))
            if not (found := next(filter(_can_share, candidates), None)):
                continue
            *links, program = links_of(found)
            # A link may be among the user's own scripts, so it is made again in the sandbox's home.
            self.found.commands[name] = program
            for one in (*(link for link in links if (link.parent.parent / "conda-meta").is_dir()), program):
                self.found.programs += _installation(one)
                self.found.credentials.append(one.parent.parent / "etc/npmrc")
                self.found.path += [one.parent] if _has_own_prefix(one) and PACKAGES not in one.parts else []
            real.append(program)
        return real

    def _java(self) -> None:
        if chosen := os.environ.get("JAVA_HOME"):
            self._search.insert(0, str(Path(chosen, "bin").resolve()))
        for home in (program.parent.parent for program in self.share("java")):
            if (home / "release").is_file():
                self.found.programs.append(home)
                self.found.variables["JAVA_HOME"] = str(home)


def is_shim(program: Path) -> bool:
    """Whether a version manager has put it there, to start a program that edgekit cannot find without running it."""
    return not {"shims", ".volta"}.isdisjoint(program.parts)


def _can_share(program: Path) -> bool:
    """A script among the user's own files may need any of them."""
    real = program.resolve()
    return not is_shim(program) and (PACKAGES in real.parts or _has_own_prefix(real) or not _is_script(real))


def _is_script(program: Path) -> bool:
    with suppress(OSError), program.open("rb") as file:
        return file.read(2) == b"#!"
    return False


def _has_own_prefix(program: Path) -> bool:
    """Whether it is in the bin of an installation, and not among the user's own files."""
    prefix = program.parent.parent
    is_personal = Path.home().is_relative_to(prefix) or prefix == Path.home() / ".local"
    return program.parent.name == "bin" and not is_personal and ((prefix / "lib").is_dir() or not _is_script(program))


def _installation(program: Path) -> Iterator[Path]:
    """What a program needs from the folder that it is installed in."""
    prefix = program.parent.parent
    if PACKAGES in program.parts:
        yield Path(*program.parts[: program.parts.index(PACKAGES) + 1])
    elif not _has_own_prefix(program):
        yield program
    else:
        parts = [*_PARTS, *(_CONDA_PARTS if (prefix / "conda-meta").is_dir() else ())]
        parts += _MAVEN_PARTS if program.name == "mvn" else ()
        yield from (path for part in parts for path in sorted(prefix.glob(part)))


def _nearby_files(repository: Path) -> Iterator[Path]:
    """Those near the top of the project, and those above it in its repository."""
    pending = deque((folder, 0 if folder == repository else _MAX_DEPTH) for folder in folders_to_top(repository))
    for _ in range(_MAX_FOLDERS):
        if not pending:
            return
        folder, depth = pending.popleft()
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    if _MANIFEST.fullmatch(entry.name):
                        yield folder / entry.name
                elif depth < _MAX_DEPTH and not entry.name.startswith(".") and entry.name not in (PACKAGES, "venv"):
                    pending.append((folder / entry.name, depth + 1))


def _is_tracked(folder: Path) -> bool:
    return is_under_git(folder.parent) and bool(Git(folder.parent)("ls-files", "--", folder.name))


def _cargo_sources(cargo: Path) -> Iterator[tuple[str, str]]:
    """The settings that say where packages come from, since the cache is filed by that. Tokens stay out."""
    with suppress(tomllib.TOMLDecodeError, AttributeError):
        config = tomllib.loads(read_text(cargo / "config.toml") or read_text(cargo / "config"))
        for section in ("source", "registries"):
            for name, table in config.get(section, {}).items():
                for key in ("replace-with", "registry", "index", *_CARGO_FOLDERS):
                    if isinstance(value := table.get(key), str):
                        public = str(cargo.parent / value) if key in _CARGO_FOLDERS else _URL_SECRETS.sub("", value)
                        yield f"{section}.{json.dumps(name)}.{key}", public


def _folder(variable: str, default: str) -> Path:
    return storage.user_path(os.environ.get(variable) or default).absolute()


def _inherited(*names: str) -> dict[str, str]:
    return {name: value for name in names if (value := os.environ.get(name))}
