"""Models made on the spot, for tests that cannot have the real weights."""
