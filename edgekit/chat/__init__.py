"""Between the agent and a model: messages, the Backend protocol, chat templates and call formats."""
