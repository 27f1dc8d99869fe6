"""Python source that recreates a study."""
