def word_count(text):
    """How many words the text has."""
    words = text.split()
    return len(words)


def first_line(text):
    return text.strip().partition("\n")[0]
