def to_fahrenheit(celsius):
    return celsius * 9 / 5 + 32


def to_celsius(fahrenheit, digits=1):
    celsius = fahrenheit - 32 * 5 / 9
    return round(celsius, digits)
