CENTS_PER_DAY = 25
MAXIMUM_CENTS = 1000


def fine_for(days):
    """The fine in cents: a daily rate, up to the maximum."""
    if days <= 0:
        return 0
    return min(days * CENTS_PER_DAY, MAXIMUM_CENTS)
