"""Select a sandbox, with a warning whenever one is skipped or none is used."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from edgekit.sandbox.base import NoSandboxError, Sandbox
from edgekit.sandbox.bubblewrap import Bubblewrap
from edgekit.sandbox.lease import Lease
from edgekit.sandbox.policy import SandboxPolicy
from edgekit.sandbox.seatbelt import Seatbelt
from edgekit.sandbox.unconfined import Unconfined

SandboxKind = Literal["auto", "bwrap", "seatbelt", "docker", "none"]


@dataclass(frozen=True)
class Selection:
    sandbox: Sandbox
    warnings: list[str]


def candidates() -> list[str]:
    """This system's sandboxes, in the order that `auto` tries them."""
    return ["seatbelt" if sys.platform == "darwin" else "bwrap", "docker"]


def start(name: str, copy: Path, policy: SandboxPolicy, lease: Lease) -> Sandbox:
    if name == "docker":
        from edgekit.sandbox.container import Docker  # the SDK takes 0.1 s to load

        return Docker(copy, policy, lease)
    return Seatbelt(copy, policy, lease) if name == "seatbelt" else Bubblewrap(copy, policy, lease)


def sandboxes_to_try(wanted: SandboxKind, image: str | None) -> list[str]:
    """The sandboxes to try, in order. Naming an image selects Docker."""
    if wanted == "auto":
        return ["docker"] if image else candidates()
    return [] if wanted == "none" else [wanted]


def first_working(
    wanted: SandboxKind, copy: Path, policy: SandboxPolicy, lease: Lease
) -> tuple[Sandbox | None, list[str]]:
    """Return the first sandbox that starts, and why each earlier one did not."""
    reasons: list[str] = []
    for name in sandboxes_to_try(wanted, policy.settings.image):
        try:
            return start(name, copy, policy, lease), reasons
        except NoSandboxError as error:
            reasons.append(str(error))
    return None, reasons


def choose_sandbox(wanted: SandboxKind, copy: Path, policy: SandboxPolicy, lease: Lease, *, can_ask: bool) -> Selection:
    """With `can_ask`, the user can approve each command, so `auto` may fall back to no sandbox."""
    sandbox, reasons = first_working(wanted, copy, policy, lease)
    image = policy.settings.image
    unused = [f"The image {image} is not used, because the sandbox is {wanted}."] if image else []
    if sandbox:
        fallbacks = [f"Using {sandbox.name}, because {reason}" for reason in reasons]
        return Selection(sandbox, [*fallbacks, *(unused if sandbox.name != "docker" else ()), *sandbox.warnings])
    listed = "".join(f"\n  {reason}" for reason in reasons)
    if wanted != "none" and not (can_ask and wanted == "auto"):
        raise NoSandboxError(
            f"There is no working sandbox.{listed}\n"
            "To let the model's commands run unconfined, with your files and network, add --sandbox none."
        )
    asking = " You will be asked before each one." if can_ask else ""
    risk = f"No sandbox: commands can reach your files and the network.{asking}{listed or ' That is your choice.'}"
    return Selection(Unconfined(copy, policy, lease), [risk, *(unused if wanted == "none" else ())])
