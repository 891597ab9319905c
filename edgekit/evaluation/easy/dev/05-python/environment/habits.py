def longest_streak(days):
    best = 0
    current = 0
    for done in days:
        if done:
            current += 1
            best = max(best, current)
    return best
