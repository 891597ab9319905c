def escape(text):
    text = text.replace("&", "&amp;")
    text = text.replace("<", "&lt;")
    text = text.replace(">", "&gt;")
    return text


def element(name, text):
    return f"<{name}>{escape(text)}</{name}>"
