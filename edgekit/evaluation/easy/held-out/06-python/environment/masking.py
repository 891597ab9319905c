def mask_card(number):
    digits = number.replace(" ", "")
    if len(digits) <= 4:
        return digits
    shown = digits[:4]
    return "*" * (len(digits) - 4) + shown
