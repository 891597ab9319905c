"""Model files: their headers, the text-only guard, the catalog and downloads."""
