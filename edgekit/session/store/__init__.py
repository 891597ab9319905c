"""What a session keeps on disk: its log, its patch, its workspace and the engine's state."""
