"""What a user can ask for: a type, a size, or the best file for a device."""

from dataclasses import dataclass
from typing import Literal

from edgekit.profiles.profile import Profile
from edgekit.system.errors import RefusedError
from edgekit.system.units import read_size

Preference = Literal["speed", "quality"]

TYPES = (
    *("Q8_0", "Q6_K", "Q5_K_M", "Q5_K_S", "Q4_K_M", "Q4_K_S", "Q4_0", "IQ4_NL", "IQ4_XS"),
    *("Q3_K_L", "Q3_K_M", "Q3_K_S", "IQ3_M", "IQ3_S", "IQ3_XS", "IQ3_XXS", "Q2_K"),
    *("IQ2_M", "IQ2_S", "IQ2_XS", "IQ2_XXS"),
)


@dataclass(frozen=True)
class TypeTarget:
    label: str


@dataclass(frozen=True)
class SizeTarget:
    label: str
    size: int


@dataclass(frozen=True)
class DeviceTarget:
    profile: Profile
    context: int | None = None

    @property
    def label(self) -> str:
        return self.profile.name


Target = TypeTarget | SizeTarget | DeviceTarget


def parse_type(text: str) -> TypeTarget:
    if text.strip().upper() not in TYPES:
        raise RefusedError(f"{text} is not a type that edgekit makes. Choose from {', '.join(TYPES)}.")
    return TypeTarget(text.strip().upper())


def parse_size(text: str) -> SizeTarget:
    return SizeTarget("".join(text.split()), read_size(text))
