"""Say in words what a KL divergence means for a file's skill."""

from edgekit.quant.quality import QualityReport

_WORDS = (
    (0.1, "close to its base."),
    (0.35, "clearly worse than its base. Use a larger file if one fits."),
    (float("inf"), "much worse than its base. Use a larger file, or a smaller model with more bits."),
)
# Measured in docs/benchmarks.md.
FOR_SCALE = "SmolLM2-1.7B solves 12 of 15 easy repairs at a KL of 0.05."


def in_words(report: QualityReport) -> str:
    """Goes by the outside text, since edgekit's own is in the style of the calibration."""
    kl = (report.outside or report).kl_mean
    return next(words for limit, words in _WORDS if kl < limit)
