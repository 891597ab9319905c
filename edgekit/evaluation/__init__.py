"""Run the agent on task folders in Harbor's format, and grade its patches with their hidden tests."""
