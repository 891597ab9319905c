"""Tools from the local MCP servers that the user's config file names."""
