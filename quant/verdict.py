"""Say in words what a KL divergence means for a file's skill."""

from edgekit.quant.quality import QualityReport

_WORDS = (
    (0.1, "close to its base."),
    (0.35, "some way from its base. It may still do easy tasks, but use a larger file if one fits."),
    (float("inf"), "far from its base. Use a larger file, or a smaller model with more bits."),
)
# Measured in docs/benchmarks.md.
FOR_SCALE = "SmolLM2-1.7B solves 12 of 15 easy repairs at a KL of 0.23, and 5 at 0.42. At Q8_0 it solves 13."


def in_words(report: QualityReport) -> str:
    """Goes by the outside text, which was not written for edgekit."""
    kl = (report.outside or report).kl_mean
    return next(words for limit, words in _WORDS if kl < limit)
