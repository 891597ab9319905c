"""Turns a folder of posts into a static blog."""
