def percent_done(items):
    done = sum(1 for item in items if item["done"])
    return round(100 * done / len(items))


def label(items):
    return f"{percent_done(items)}% done"
