"""The guided strategy: the harness finds the code, tests and edits, and the model only rewrites one small piece."""
