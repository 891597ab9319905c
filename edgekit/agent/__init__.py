"""The coding agent: its loop, its tools, and the events that every interface shows."""
