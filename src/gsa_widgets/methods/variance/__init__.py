"""Variance-based methods that have their own designs."""
