"""The sensitivity methods, their registry and the analysis path."""

from .registry import METHODS, get_method

__all__ = ["METHODS", "get_method"]
