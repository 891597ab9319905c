"""Parse sizes such as 1.5GiB."""

import re
from decimal import Decimal

from edgekit.system.errors import RefusedError

_UNITS = {"b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_SIZE = re.compile(rf"(\d{{1,15}}(?:\.\d{{1,9}})?|\.\d{{1,9}})\s*({'|'.join(_UNITS)})", re.ASCII)


def read_size(text: str) -> int:
    found = _SIZE.fullmatch(text.strip().lower())
    if not found:
        raise RefusedError(
            f"{text} is not a size. Write it with a decimal point and a unit, as in 1.65GB, 1650MB or 1.5GiB."
        )
    return int(Decimal(found[1]) * _UNITS[found[2]])
