"""The result schema, notes, verdicts, summaries and the long table."""
