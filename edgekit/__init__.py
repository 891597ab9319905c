"""A 4B coding agent on a cheap laptop, fully offline."""

import sys

if sys.platform == "win32":  # here, since the rest imports modules that Windows lacks
    from edgekit.system.windows import WSL_STEPS

    print(WSL_STEPS, file=sys.stderr)
    sys.exit(2)
