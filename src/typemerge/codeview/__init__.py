"""CodeView type and symbol records, and where the indices sit in them. Knows no files. Not public API."""
