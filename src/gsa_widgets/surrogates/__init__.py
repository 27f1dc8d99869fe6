"""Surrogate models fitted to observed data, and their selection."""
