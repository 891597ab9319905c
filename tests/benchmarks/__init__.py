"""Benchmarks beside llama.cpp's own tools. Run each with `python -m`; pytest does not collect them."""
