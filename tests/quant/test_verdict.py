import pytest

from edgekit.quant import verdict
from edgekit.quant.quality import Quality, QualityReport


def scores(kl):
    return Quality(kl, kl / 20, 10 * kl, 0.8, 9.0, 8.0, 3000)


@pytest.mark.parametrize(("kl", "words"), [(0, "close"), (0.05, "close"), (0.25, "some way"), (9, "far")])
def test_the_verdict_goes_by_the_outside_text_or_else_by_the_users(kl, words):
    assert verdict.in_words(QualityReport(**vars(scores(0.15)), outside=scores(kl))).startswith(words)
    assert verdict.in_words(QualityReport(**vars(scores(kl)))).startswith(words)
