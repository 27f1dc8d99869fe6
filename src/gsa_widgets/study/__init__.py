"""The facade that connects inputs, model and methods."""

from .facade import Study

__all__ = ["Study"]
