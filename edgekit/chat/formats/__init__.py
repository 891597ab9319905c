"""Tool call formats: a parser for each family, and a table of the known formats."""
