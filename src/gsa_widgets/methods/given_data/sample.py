"""The sample that the given-data methods share, and their common plan and declarations."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ..._types import EncodedRows, FloatArray
from ...results.schema import SensitivityIndices
from ..context import AnalysisContext
from ..method import Method, Plan, Runs
from .ranks import ColumnRanks

DIAGNOSTIC_VARIABLES = {
    "noise_floor": "what a shuffled column stays under, 19 times in 20",
    "unexplained": "share of variance that the method cannot account for",
}

create_method = partial(
    Method,
    count_runs=lambda n, groups, **_: n,
    n_unit="rows",
    get_default_n=lambda groups: 8192,
    supports_groups=False,
    is_given_data=True,
    dependence_support=True,
)


@dataclass(frozen=True, eq=False)
class GivenDataSample:
    """The input rows ``x`` whose runs succeeded, and their outputs."""

    context: AnalysisContext
    x: EncodedRows
    runs: Runs

    @cached_property
    def ranks(self) -> ColumnRanks:
        return ColumnRanks(self.x, self.context.space.is_nominal)

    @cached_property
    def output_std(self) -> FloatArray:
        return (self.runs.y[:, 0] / self.runs.output_range).std(axis=0) * self.runs.output_range

    @cached_property
    def standardized_outputs(self) -> FloatArray:
        """The outputs with mean 0 and variance 1, shape ``(outputs, rows)``."""
        y = np.ascontiguousarray(self.runs.y[:, 0].T)
        return (y - y.mean(axis=1, keepdims=True)) / self.output_std[:, None]

    def allocate_indices(self, count: int) -> FloatArray:
        """Return zeros of shape ``(count, inputs, outputs)``."""
        return np.zeros((count, self.x.shape[1], len(self.runs.output_range)))


def create_sample_plan(
    estimate: Callable[[GivenDataSample], SensitivityIndices], context: AnalysisContext, n: int
) -> Plan:
    """Return a plan that calls ``estimate`` on the successful rows of the shared sample."""
    design = context.get_shared_sample(n)

    def estimate_from_runs(runs: Runs) -> SensitivityIndices:
        is_complete = len(runs.block_indices) == design.block_count
        x = design.matrix if is_complete else design.matrix[runs.block_indices]
        return estimate(GivenDataSample(context, x, runs))

    return Plan(design, estimate_from_runs)
