"""Sandboxes that confine the model's shell commands to the workspace."""
