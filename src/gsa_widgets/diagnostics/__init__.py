"""Trust checks of a study's results."""

from .runner import run_trust_checks
from .trust import Check, Trust

__all__ = ["Check", "Trust", "run_trust_checks"]
