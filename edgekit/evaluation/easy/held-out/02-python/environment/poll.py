def tally(votes):
    """Map each option to the number of votes for it."""
    counts = {}
    for option in votes:
        counts[option] = counts.get(option, 1) + 1
    return counts


def winner(votes):
    counts = tally(votes)
    return max(counts, key=counts.get)
