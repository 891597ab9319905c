"""The engine's child process: the only code that loads llama.cpp."""
