"""Read a GGUF's vocabulary, and prune it."""
