def clamp(value, low, high):
    """Return value, or the nearer limit if it lies outside low..high."""
    if value < low:
        return low
    if value < high:
        return high
    return value


def change_volume(level, step):
    return clamp(level + step, 0, 100)
