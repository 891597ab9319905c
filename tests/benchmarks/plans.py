"""Write docs/plans.md: `python -m tests.benchmarks.plans`."""

import tempfile
from pathlib import Path

from edgekit.model import catalog
from edgekit.model.estimated_shape import published_shape
from edgekit.model.header import read_header
from edgekit.model.shape import read_shape
from edgekit.profiles.layout import Overrides
from edgekit.profiles.library import builtin_profiles
from edgekit.profiles.planner import plan_shape
from edgekit.system.display import MIB
from tests.standins.twin import write_named_twin
from tests.support import PROJECT

PAGE = PROJECT / "docs" / "plans.md"
OPENING = """# Plans for every profile

**Every figure here is predicted**, by [the planner](hardware.md); none was measured on these devices. FrogNano and
Nanbeige are sized from their published files, and FastContext from twins of its shape. MiB is the GPU's memory, or the
RAM where there is no GPU. Tokens/s is decode speed in an empty context. A count of layers means that the rest stay on
the CPU. `python -m tests.benchmarks.plans` writes this page, and `edgekit bench MODEL --profile all` gives the same
for any file.
"""


def cells(shape, profile):
    plan = plan_shape(shape, profile, Overrides())
    if not plan.fits:
        return "does not fit", "", ""
    layout = plan.layout
    partial = f", {layout.gpu_layers}/{shape.offloadable_layers}" if profile.gpu and not plan.fully_offloaded else ""
    memory = plan.device if layout.gpu_layers else plan.host
    speeds = "-".join(f"{speed:.0f}" if speed >= 10 else f"{speed:.1f}" for speed in plan.decode_tps)
    return f"{layout.context // 1024}K {layout.kv_type}{partial}", f"{memory.total / MIB:,.0f}", speeds


def table(title, shapes):
    header = ["Profile", *(cell for name in shapes for cell in (f"{name}: context", "MiB", "Tokens/s"))]
    rows = [
        [f"`{name}`", *(cell for shape in shapes.values() for cell in cells(shape, profile))]
        for name, profile in builtin_profiles().items()
    ]
    lines = [header, ["---", *["---", "--:", "--:"] * len(shapes)], *rows]
    return f"\n## {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def page():
    text = OPENING
    for entry in (catalog.entries()[name] for name in ("frognano", "nanbeige")):
        text += table(entry.title, {name: published_shape(entry, name) for name in ("IQ2_M", "Q4_K_M")})
    with tempfile.TemporaryDirectory() as folder:
        twins = [read_header(write_named_twin(Path(folder), f"fastcontext-{size}")) for size in ("iq2", "q4")]
    return text + table("FastContext-1.0-4B", {twin.file_type: read_shape(twin) for twin in twins})


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
