"""Devices, what a model costs on them, and the planner that fits one to the other."""
