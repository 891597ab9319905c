"""Measure memory and speed for each device profile, and report them."""
