import re


def permalink(day, title):
    slug = "-".join(re.findall(r"[a-z0-9]+", title.lower()))
    return f"/{day[:4]}/{slug}/"
