"""What a user can ask for: a type, a size, or the best file for a device."""

import re
from dataclasses import dataclass
from decimal import Decimal

from edgekit.errors import RefusedError
from edgekit.profiles.profile import Profile

TYPES = (
    *("Q8_0", "Q6_K", "Q5_K_M", "Q5_K_S", "Q4_K_M", "Q4_K_S", "Q4_0", "IQ4_NL", "IQ4_XS"),
    *("Q3_K_L", "Q3_K_M", "Q3_K_S", "IQ3_M", "IQ3_S", "IQ3_XS", "IQ3_XXS", "Q2_K"),
    *("IQ2_M", "IQ2_S", "IQ2_XS", "IQ2_XXS"),
)
WORKING_CONTEXT = 32_768
_UNITS = {"b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_SIZE = re.compile(rf"(\d{{1,15}}(?:\.\d{{1,9}})?|\.\d{{1,9}})\s*({'|'.join(_UNITS)})", re.ASCII)


@dataclass(frozen=True)
class ByType:
    label: str


@dataclass(frozen=True)
class BySize:
    label: str
    size: int


@dataclass(frozen=True)
class ByDevice:
    profile: Profile
    context: int | None = None

    @property
    def label(self) -> str:
        return self.profile.name


Wish = ByType | BySize | ByDevice


def parse_type(text: str) -> ByType:
    if text.strip().upper() not in TYPES:
        raise RefusedError(f"{text} is not a type that edgekit makes. Choose from {', '.join(TYPES)}.")
    return ByType(text.strip().upper())


def parse_size(text: str) -> BySize:
    found = _SIZE.fullmatch(text.strip().lower())
    if not found:
        raise RefusedError(
            f"{text} is not a size. Write it with a decimal point and a unit, as in 1.65GB, 1650MB or 1.5GiB."
        )
    return BySize("".join(text.split()), int(Decimal(found[1]) * _UNITS[found[2]]))
