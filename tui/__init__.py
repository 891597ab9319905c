"""The terminal interface. It shows agent events and holds no agent logic."""
