"""Least squares on a graph of rows: minimize the sum over pairs of (phi[end] - phi[start] - d)^2.

Here d is a group's change in output along the paths between the two rows.
"""

from functools import partial

import numpy as np
from scipy import sparse

from ..._types import FloatArray, IndexArray
from ...designs.pick_freeze import compute_deltas_by_group

_MAX_ITERATIONS = 2000


class PairwiseLeastSquares:
    """Path ``p`` leads from row ``starts[p]`` to ``ends[p]``, moving group g at ``steps[p, g]``.

    ``pair_offsets`` is the first of each pair's one or two paths. The graph must be connected.
    """

    def __init__(
        self, starts: IndexArray, ends: IndexArray, steps: IndexArray, pair_offsets: IndexArray
    ) -> None:
        self.starts, self.ends, self.steps = starts, ends, steps
        indptr = np.append(pair_offsets, len(starts))
        weights = (1 / np.diff(indptr)).repeat(np.diff(indptr))
        self._pair_average = sparse.csr_array((weights, np.arange(len(starts)), indptr))
        identity = sparse.eye_array(ends.max() + 1, format="csr")
        self._at_start, self._at_end = identity[starts[pair_offsets]], identity[ends[pair_offsets]]
        self._incidence = self._at_end - self._at_start
        self._laplacian = sparse.csr_array(self._incidence.T @ self._incidence)
        self._degree = self._laplacian.diagonal()[:, None]

    def compute_path_sums(self, values: FloatArray) -> FloatArray:
        """Return the sum of ``values``, shape ``(rows, groups)``, at each step of each path."""
        changes = np.empty((len(self.starts), values.shape[1] + 1))
        changes[:, 0] = values.sum(axis=1)[self.starts]
        np.put_along_axis(changes[:, 1:], self.steps, values[self.ends] - values[self.starts], 1)
        return changes.cumsum(axis=1)

    def solve(self, y: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return centered values and pair residuals for ``y`` of shape ``(paths, steps + 1, ...)``.

        Preconditioned conjugate gradients, on all columns at once, take a few dozen iterations.
        """
        deltas = self._pair_average @ compute_deltas_by_group(y, self.steps).reshape(len(y), -1)
        dot, totals = partial(np.einsum, "nk,nk->k"), self._incidence.T @ deltas
        values, residual = np.zeros_like(totals), totals - totals.mean(axis=0)
        direction = residual / self._degree
        norm = dot(residual, direction)
        tolerance = norm * 1e-26
        for _ in range(_MAX_ITERATIONS):
            if not (active := norm > tolerance).any():
                break
            product = self._laplacian @ direction
            step = np.divide(norm, dot(direction, product), out=np.zeros_like(norm), where=active)
            values += step * direction
            residual -= step * product
            preconditioned = residual / self._degree
            norm, previous_norm = dot(residual, preconditioned), norm
            direction *= np.divide(norm, previous_norm, out=np.zeros_like(norm), where=active)
            direction += preconditioned
        values -= values.mean(axis=0)
        return values, deltas - self._incidence @ values

    def compute_standard_errors(self, residuals: FloatArray) -> FloatArray:
        pair_count, row_count = self._incidence.shape
        squares = abs(self._incidence).T @ residuals**2
        return np.sqrt(squares * pair_count / max(1, pair_count - row_count + 1)) / self._degree

    def compute_background_influence(self, residuals: FloatArray, values: FloatArray) -> FloatArray:
        """Return each row's influence, as background, on the other rows' mean absolute value."""
        start, end, signs = self._at_start, self._at_end, np.sign(values)
        total = start.T @ (residuals * (end @ signs)) - end.T @ (residuals * (start @ signs))
        return total / self._degree
