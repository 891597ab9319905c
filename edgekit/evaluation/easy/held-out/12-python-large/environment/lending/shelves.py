def shelf_key(title):
    """Titles are shelved without their leading article."""
    first, _, rest = title.lower().partition(" ")
    return rest if rest and first in ("a", "an", "the") else title.lower()
