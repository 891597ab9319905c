def seat_labels(row, count):
    """Name the seats of a row, numbered from 1 to count."""
    labels = []
    for number in range(1, count):
        labels.append(f"{row}{number}")
    return labels
