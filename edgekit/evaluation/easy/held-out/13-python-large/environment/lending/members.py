def card_number(branch, serial):
    return f"{branch.upper()}-{serial:05d}"
