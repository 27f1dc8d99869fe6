"""Allow for the variance in an output's tail, which a sample meets rarely or not at all."""

from dataclasses import dataclass

import numpy as np

from ..._types import FloatArray
from ...results.intervals import INTERVAL_SUFFIXES, create_interval_variables
from ...results.schema import Variable
from ..method import Runs
from .batch_means import IntervalEstimate

#: An exponential distribution has 9, and a product of four uniform inputs 11.
MAX_LIGHT_KURTOSIS = 12


@dataclass(frozen=True, eq=False)
class Tail:
    """By output, Kish's effective number of the rows that account for the variance."""

    effective_rows: FloatArray
    row_count: int

    @classmethod
    def from_runs(cls, runs: Runs, slots: tuple[int, int]) -> "Tail":
        """Measure the independent rows at ``slots`` of each block, except those that failed."""
        rows = runs.y[:, slots].reshape(-1, runs.y.shape[2])
        rows = rows[~np.isnan(rows[:, 0])]
        rows, row_count = (rows - rows[:1]) / runs.output_range, max(len(rows), 1)
        squares = (rows - rows.sum(axis=0) / row_count) ** 2
        total, fourth = squares.sum(axis=0), np.einsum("nk,nk->k", squares, squares)
        count = np.divide(total**2, fourth, out=np.zeros_like(total), where=total > 1e-24)
        return cls(count, row_count)

    def compute_excess(self, kurtosis: float) -> FloatArray:
        """Return one row's share of the variance, beyond what an output of ``kurtosis`` has."""
        return (1 / self.effective_rows.clip(1) - kurtosis / self.row_count).clip(0)

    def widen_interval(
        self, name: str, estimate: IntervalEstimate, size: FloatArray, max_kurtosis: float
    ) -> IntervalEstimate:
        """Widen an interval that holds up to ``max_kurtosis``, for an effect of ``size``."""
        value, low, high = estimate
        is_total = name.startswith("ST")
        # An input that never changed the output may still do so in the rare, influential rows.
        scale = np.where(size > 0, size, 2) * self.compute_excess(max_kurtosis)
        low = value - np.hypot(value - low, 1.5 * scale)
        high = value + np.hypot(high - value, (2 if is_total else 4) * scale)
        if is_total or name == "shapley":
            # Extreme outputs need several inputs at once, so the unseen tail is mostly interaction.
            high += 3.5 * self.compute_excess(MAX_LIGHT_KURTOSIS) * np.sqrt(size) * (1 - size)
        return np.array([value, low, high])


def widen_shares(variables: dict[str, Variable], tail: Tail) -> dict[str, Variable]:
    """Widen the intervals of all variance shares in ``variables``, if ``tail`` is heavy."""
    for name in [name for name in variables if f"{name}_low" in variables]:
        estimate = np.array([variables[name + suffix] for suffix in INTERVAL_SUFFIXES])
        size = np.abs(estimate[0]).clip(max=1)
        value, low, high = tail.widen_interval(name, estimate, size, MAX_LIGHT_KURTOSIS)
        low = np.maximum(low, estimate[1].clip(max=0))
        variables = variables | create_interval_variables(name, value, low, high)
    return variables
