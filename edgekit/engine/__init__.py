"""llama.cpp behind a process boundary: a native crash ends the child, never the caller."""
