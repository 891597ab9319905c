"""A task's life: the workspace, the sandbox, the project's tests, tries, the log and undo."""
