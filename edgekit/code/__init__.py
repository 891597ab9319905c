"""Read a project's code: languages, definitions, syntax errors, test files and test output."""
