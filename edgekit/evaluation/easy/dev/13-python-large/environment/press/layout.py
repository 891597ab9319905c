from press.markup import element


def page_head(title, site):
    return "<head>" + element("title", f"{title} | {site}") + "</head>"
