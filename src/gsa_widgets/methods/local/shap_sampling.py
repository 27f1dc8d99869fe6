"""Model-agnostic SHAP values of many rows, by permutation sampling (Štrumbelj and Kononenko, 2014).

A path from row b to row x, one input at a time in random order, splits f(x) - f(b) among the
inputs. An input's expected part is phi(x) - phi(b), plus an interaction with mean zero over
partners. So the rows are each other's background, and least squares over all paths solves for all
rows at once. A row's values sum exactly to f(x) - mean(f), and are exact for an additive model.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..._types import BoolArray, FloatArray, IndexArray
from ...designs.shap_permutations import ShapPermutationDesign
from ...errors import ModelError
from ..context import AnalysisContext
from ..method import Runs
from ..threads import estimate_in_output_chunks
from .shap_control_variate import ShapControlVariate
from .shap_least_squares import PairwiseLeastSquares

#: No control variate is fitted if the row error with one pair per row is below this.
_CONTROL_ERROR_THRESHOLD = 0.34


def estimate_shap_values(
    context: AnalysisContext, design: ShapPermutationDesign, runs: Runs
) -> FloatArray:
    """Return values, background influences and standard errors, in units of the output range.

    The shape is ``(3, rows, groups, outputs)``. Rows that failed runs have disconnected are NaN.
    """
    grouping, pairs = design.grouping, runs.block_indices // 2
    starts, ends = design.start_indices[pairs], design.end_indices[pairs]
    is_connected = _find_largest_component(starts, ends, len(design.explained_rows))
    is_used, new_index = is_connected[ends], is_connected.cumsum() - 1
    starts, ends = new_index[starts[is_used]], new_index[ends[is_used]]
    steps = design.step_by_group[runs.block_indices[is_used]]
    system = PairwiseLeastSquares(starts, ends, steps, np.unique(pairs[is_used], True)[1])
    x = design.explained_rows[is_connected][:, grouping.order[grouping.starts]].astype(float)

    def estimate_chunk(chunk: Runs) -> dict[str, FloatArray]:
        y = (chunk.y[is_used] - chunk.y[0, 0]) / chunk.output_range
        values, residuals = system.solve(y)
        influence = system.compute_background_influence(residuals, values)
        estimates = np.array([values, influence, system.compute_standard_errors(residuals)])
        values, _, errors = estimates = estimates.reshape(3, *x.shape, -1)
        residuals = residuals.reshape(-1, *values.shape[1:])
        single_pair_error = compute_row_error(values, errors) * np.sqrt(len(residuals) / len(x))
        for k in np.flatnonzero(single_pair_error > _CONTROL_ERROR_THRESHOLD):
            if control := ShapControlVariate.from_paths(system, y[..., k], values[..., k], x):
                values[..., k], errors[..., k] = control.correct_values(
                    system, values[..., k], residuals[..., k], context.seed
                )
        return {"shap": estimates}

    estimates = np.full((3, len(is_connected), len(grouping), len(runs.output_range)), np.nan)
    estimates[:, is_connected] = estimate_in_output_chunks(context, estimate_chunk, runs)["shap"]
    return estimates


def compute_row_error(values: FloatArray, errors: FloatArray) -> FloatArray:
    """Return each output's RMS error, relative to the RMS of its noise-free values."""
    noise, total = (np.einsum("ngk,ngk->k", array, array) for array in (errors, values))
    return np.sqrt(noise / np.maximum(total - noise, total / 4).clip(1e-300))


def _find_largest_component(starts: IndexArray, ends: IndexArray, row_count: int) -> BoolArray:
    graph = sparse.coo_array((np.ones(len(starts)), (starts, ends)), (row_count, row_count))
    labels = connected_components(graph, directed=False)[1]
    is_member = labels == np.bincount(labels).argmax()
    if is_member.sum() < 2:
        raise ModelError("Too many runs failed to compare the rows. Narrow the inputs, or raise n.")
    return is_member
