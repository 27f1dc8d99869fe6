"""A hard cap on model runs, probes included."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from ..errors import LimitError


class BudgetError(LimitError):
    """The next model runs would exceed the budget, so none of them was started."""


@dataclass(eq=False)
class RunBudget:
    """Counts the rows that are sent to a model inside `enforce_limit`, and caps their number."""

    limit: int | None = None
    used: int = 0

    @property
    def remaining(self) -> float:
        return float("inf") if self.limit is None else max(self.limit - self.used, 0)

    @contextmanager
    def enforce_limit(self) -> Iterator[None]:
        """Apply the budget to this thread. Other users of the same model are not affected."""
        token = _active_budget.set(self)
        try:
            yield
        finally:
            _active_budget.reset(token)

    def spend_runs(self, run_count: int) -> None:
        self.check_affordable(run_count)
        self.used += run_count

    def check_affordable(self, run_count: int) -> None:
        if run_count > self.remaining:
            raise BudgetError(
                f"This needs up to {run_count:,} more model runs, and the budget of {self.limit:,} "
                f"leaves {self.remaining:,}. Raise the budget to {self.used + run_count:,}."
            )


_active_budget = ContextVar[RunBudget]("active_budget")


def get_active_budget() -> RunBudget:
    """Return the budget that this thread enforces, or one without a limit."""
    return _active_budget.get(None) or RunBudget()
