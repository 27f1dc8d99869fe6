"""The HTML report, view data, serialization and code generation."""
