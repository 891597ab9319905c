import math

from press.text import word_count

WORDS_PER_MINUTE = 200


def reading_label(body):
    minutes = max(1, math.ceil(word_count(body) / WORDS_PER_MINUTE))
    return f"{minutes} min read"
