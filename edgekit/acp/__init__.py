"""The front end for editors: the agent, over the Agent Client Protocol."""
