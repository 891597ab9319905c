"""The keys of Harbor's task.toml that edgekit uses. Others are ignored, as Harbor's schema keeps growing."""

import re
import tomllib
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from msgspec import Struct, field

Seconds = Annotated[float, msgspec.Meta(gt=0, le=1e7)]
Variables = dict[
    Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z_][A-Za-z0-9_]*\Z")],
    Annotated[str, msgspec.Meta(pattern=r"\A[^\x00]*\Z")],
]
_HOST_VARIABLE = re.compile(r"\$\{(\w+)(?::-(.*))?\}", re.DOTALL)


class AgentConfig(Struct, frozen=True):
    timeout_sec: Seconds | None = None


class VerifierConfig(Struct, frozen=True):
    timeout_sec: Seconds = 600
    env: Variables = {}
    environment: Any = None
    collect: Any = None


class SolutionConfig(Struct, frozen=True):
    env: Variables = {}


class EnvironmentConfig(Struct, frozen=True):
    docker_image: str | None = None
    workdir: Annotated[str, msgspec.Meta(pattern=r"\A/[^\x00]*\Z")] | None = None
    os: str = "linux"
    gpus: Any = None
    tpu: Any = None
    mcp_servers: Any = None
    skills_dir: Any = None
    healthcheck: Any = None
    env: Variables = {}


class TaskConfig(Struct, frozen=True):
    agent: AgentConfig = field(default_factory=AgentConfig)
    verifier: VerifierConfig = field(default_factory=VerifierConfig)
    solution: SolutionConfig = field(default_factory=SolutionConfig)
    environment: EnvironmentConfig = field(default_factory=EnvironmentConfig)
    steps: Any = None
    agents: Any = None

    def unsupported_features(self) -> Iterator[str]:
        """The features that the task asks for and edgekit does not support."""
        environment, verifier = self.environment, self.verifier
        needs = {
            "several steps": self.steps,
            "several agents": self.agents,
            f"a {environment.os} container": environment.os.lower() != "linux",
            "a GPU or TPU in the sandbox": environment.gpus or environment.tpu,
            "MCP servers": environment.mcp_servers,
            "agent skills": environment.skills_dir,
            "a running service": environment.healthcheck or verifier.collect,
            "variables for the agent's commands": environment.env,
            "another container for its tests": verifier.environment,
        }
        yield from (need for need, is_asked in needs.items() if is_asked)
        for value in (*verifier.env.values(), *self.solution.env.values()):
            if (found := _HOST_VARIABLE.fullmatch(value)) and found[2] is None:
                yield f"your variable {found[1]}"


def parse_config(text: str) -> TaskConfig:
    """Parse task.toml. Raises ValueError."""
    try:
        return msgspec.convert(tomllib.loads(text), TaskConfig, strict=False)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ValueError(f"is not valid TOML: {error}") from None
    except msgspec.ValidationError as error:
        raise ValueError(f"has a mistake: {str(error).replace('$.', '')}") from None


def digest_text(table: Struct) -> str:
    """A repr for a task's digest. Stored results are keyed by that, so the names in it must not change."""
    name = "Config" if isinstance(table, TaskConfig) else type(table).__name__.removesuffix("Config")
    values = msgspec.structs.asdict(table).items()
    fields = (f"{key}={digest_text(value) if isinstance(value, Struct) else repr(value)}" for key, value in values)
    return f"{name}({', '.join(fields)})"


def expand_env(variables: Variables) -> dict[str, str]:
    """Expand each `${NAME:-default}` to its default, so that the user's variables stay out of the sandbox."""
    return {
        name: found[2] or "" if (found := _HOST_VARIABLE.fullmatch(value)) else value
        for name, value in variables.items()
    }
