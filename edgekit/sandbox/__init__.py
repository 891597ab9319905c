"""Where the agent works: a private copy of the repository, and a shell confined to it."""
