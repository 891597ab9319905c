"""Draw the quality benchmark's KL divergence against file size, a line for each tool."""

from collections import defaultdict

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter


def draw(files, path):
    """`files` has each file's figures, under a name such as `edgekit IQ2_M`."""
    by_tool = defaultdict(list)
    for name, figures in files.items():
        tool, kind = name.split(" ", 1)
        if "packages" in figures and kind != "Q8_0":  # so close to 0 that it would squeeze the rest together
            by_tool[tool].append((figures["size"], figures["packages"], kind))
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    for tool, points in sorted(by_tool.items()):
        sizes, divergences, _ = zip(*sorted(points), strict=True)
        axes.plot(sizes, divergences, "o-", label=tool)
        for size, divergence, kind in points:
            axes.annotate(kind, (size, divergence), (6, 4), textcoords="offset points", fontsize=8)
    axes.margins(0.15)
    axes.set(xlabel="File size, MB", ylabel="KL divergence from F16", ylim=(0, None))
    axes.yaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.legend()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "edgekit"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
