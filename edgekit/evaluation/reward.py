"""Read the reward that a task's tests wrote."""

import math
from contextlib import suppress
from pathlib import Path

import msgspec

from edgekit.workspace import nofollow

_MAX_FILE_BYTES = 2**16


def read_reward(root: Path, folder: str) -> float | None:
    """Read reward.txt and reward.json. Unlike in Harbor the lower wins, so that planting a file gains nothing."""
    rewards = []
    for name in ("reward.txt", "reward.json"):
        with suppress(OSError), nofollow.open_file(root, f"{folder}/{name}") as file:
            rewards.append(parse_reward(file.read(_MAX_FILE_BYTES), is_json=name.endswith("json")))
    numbers = [reward for reward in rewards if reward is not None]
    return min(numbers) if numbers and numbers == rewards else None


def parse_reward(content: bytes, *, is_json: bool) -> float | None:
    """Parse a number, or a JSON object of numbers: its `reward` counts, or else its lowest value."""
    try:
        text = content.decode("utf-8-sig")
        value = msgspec.json.decode(text, type=float | bool | dict[str, float | bool]) if is_json else float(text)
        if isinstance(value, dict):
            value = value["reward"] if "reward" in value else min(value.values())
    except (ValueError, msgspec.DecodeError):
        return None
    return float(value) if math.isfinite(value) else None
