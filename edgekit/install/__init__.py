"""Compile and install the engine. `make setup` runs this first, so it uses only the standard library."""
