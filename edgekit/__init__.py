"""A 4B coding agent on a cheap laptop, fully offline."""
