"""Flag changes that need careful review, because they take effect without the user running the project."""

import re
from collections.abc import Callable

_MAX_SYMLINKS = 40
_PATTERNS_BY_REASON = {
    "runs in CI": (
        r"\.(github|gitea|forgejo)/(workflows|actions)/.*",
        r"\.(ci|circleci|buildkite|gitlab|woodpecker|teamcity|tekton)/.*",
        r"(\.gitlab-ci|\.travis|\.drone|\.cirrus|\.woodpecker|\.?appveyor|\.readthedocs|cloudbuild)\.ya?ml",
        r"(azure|bitbucket)-pipelines[^/]*\.ya?ml|action\.ya?ml|jenkinsfile[^/]*|codeowners",
    ),
    "sets up git or its hooks": (
        r"(\.githooks|\.husky|\.hooks|git-hooks|githooks)/.*",
        r"(pre|post)-(commit|push|merge|checkout|rebase|rewrite|receive)(\.sh)?|(prepare-)?commit-msg",
        r"\.pre-commit-(config|hooks)\.ya?ml|\.?lefthook[^/]*|\.huskyrc[^/]*|\.?lint-?staged[^/]*",
        r"\.git(attributes|modules|config)|\.lfsconfig",
        r"head",  # makes its folder a bare repository, whose settings git obeys when run there
    ),
    "sets dependencies or how they install": (
        r"[^/]*(requirements|constraints)[^/]*\.(txt|in)|requirements/.*",
        r"pyproject\.toml|setup\.(py|cfg)|pipfile|environment\.ya?ml|pip\.conf|(uv|pixi)\.toml|pylock[^/]*\.toml",
        r"package(-lock)?\.json|npm-shrinkwrap\.json|pnpm-[^/]*\.yaml|\.(npm|yarn)rc[^/]*|deno\.jsonc?|[^/]*\.lockb?",
        r"cargo\.toml|build\.rs|\.cargo/.*|go\.(mod|sum|work)|gemfile|[^/]*\.gemspec|composer\.json|mix\.exs",
        r"pom\.xml|[^/]*\.gradle(\.kts)?|gradle/.*|[^/]*\.csproj|nuget\.config|package\.swift|podfile|pubspec\.yaml",
        r"(docker|container)file[^/]*|(docker-)?compose[^/]*\.ya?ml|conanfile\.[^/]*|vcpkg\.json|[^/]*\.nix",
    ),
    "is run by an editor, a shell or Python by itself": (
        r"\.(vscode|idea|zed|devcontainer)/.*|\.envrc|\.?mise\.toml|\.(nvim\.lua|exrc|dir-locals\.el)",
        r"[^/]*\.pth|(site|user)customize\.py|pyvenv\.cfg",
    ),
    "instructs agents": (r"agents\.md",),
}
_PATTERNS = {
    reason: re.compile(f"(.*/)?({'|'.join(patterns)})", re.IGNORECASE | re.DOTALL)
    for reason, patterns in _PATTERNS_BY_REASON.items()
}


def flag_for_name(path: str) -> str | None:
    return next((reason for reason, pattern in _PATTERNS.items() if pattern.fullmatch(path)), None)


def flag_for_link(path: str, target_of: Callable[[str], str | None]) -> str | None:
    """Flag a symlink that leads out of the project or into .git. `target_of` reads a link's target.

    Links are resolved one component at a time, as the kernel does, since `a/..` depends on where `a` points.
    """
    reached: list[str] = []
    ahead, hops = path.split("/"), 0
    while ahead and hops < _MAX_SYMLINKS:
        part = ahead.pop(0)
        if part.lower() == ".git":
            return "links into git's own folder"
        if part == ".." and reached:
            reached.pop()
        elif part == ".." or (target := target_of("/".join([*reached, part])) or "").startswith("/"):
            return "links outside the project"
        elif target:
            ahead[:0] = [step for step in target.split("/") if step not in ("", ".")]
            hops += 1
        else:
            reached.append(part)
    return None
