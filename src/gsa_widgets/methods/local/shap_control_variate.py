"""A control variate for sampled SHAP values: a single-index model g(sum of per-input effects).

Where a probability saturates, one or two random steps of a path account for its whole change. The
control has the same sampling error on the same paths, and many more of its paths cost no model run:

    phi = phi_sampled + weight * (control_precise - control_sampled)
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy import fft, stats

from ..._types import FloatArray
from ...designs.sequence import generate_random_points
from ..variance.single_index_model import interpolate_outputs
from .shap_least_squares import PairwiseLeastSquares

#: Paths of the control per path of the model.
_PATH_FACTOR = 16
#: The fraction of the squared error that the control must remove to be applied.
_MIN_VARIANCE_REDUCTION = 0.1
_FIT_ITERATIONS = 4
_KNOT_COUNT, _TABLE_SIZE = 257, 1 << 14
_CHEBYSHEV_DEGREE = 6
_LINEARITY_THRESHOLD = 0.995


@dataclass(frozen=True, eq=False)
class ShapControlVariate:
    """The tabulated link g, and ``effects`` of shape ``(rows, groups)`` in units of table cells."""

    effects: FloatArray
    link_table: FloatArray

    @classmethod
    def from_paths(
        cls, system: PairwiseLeastSquares, y: FloatArray, values: FloatArray, x: FloatArray
    ) -> ShapControlVariate | None:
        """Fit to the path outputs ``y``, or return None if the link is nearly linear.

        Starting from the SHAP ``values`` of rows ``x``, alternate between matching the quantiles
        of the effect sums to those of ``y``, and solving for the effects from g^-1(y).
        """
        y_knots, knots = _compute_quantiles(y), _compute_quantiles(system.compute_path_sums(values))
        inner = np.array([y_knots[2:-2], knots[2:-2]])
        if not np.ptp(inner, axis=1).all() or np.corrcoef(inner)[0, 1] > _LINEARITY_THRESHOLD:
            return None
        basis = _build_smooth_basis(x)
        for _ in range(_FIT_ITERATIONS):
            # Noise would distort the link, so smooth the effects that mostly follow their input.
            smooth = np.einsum("gnf,gf->ng", basis, np.einsum("gnf,ng->gf", basis, values))
            values = np.where(smooth.var(axis=0) > values.var(axis=0) / 2, smooth, values)
            knots = _compute_quantiles(system.compute_path_sums(values))
            values, _ = system.solve(interpolate_outputs(y[None], y_knots[None], knots[None])[0])
        knots = _compute_quantiles(system.compute_path_sums(values))
        step = 2 * np.abs(knots).max() / _TABLE_SIZE
        grid = (np.arange(_TABLE_SIZE) - _TABLE_SIZE / 2 + 0.5) * step
        return cls(values / step, np.interp(grid, knots, y_knots))

    def correct_values(
        self, system: PairwiseLeastSquares, values: FloatArray, residuals: FloatArray, seed: int
    ) -> tuple[FloatArray, FloatArray]:
        """Return the corrected ``values`` and their standard errors."""
        sampled, control = system.solve(self._apply_link(system.compute_path_sums(self.effects)))
        covariance = np.vdot(residuals, control)
        weight = covariance / max(np.vdot(control, control) * (1 + 1 / _PATH_FACTOR), 1e-300)
        if weight * covariance < _MIN_VARIANCE_REDUCTION * np.vdot(residuals, residuals):
            return values, system.compute_standard_errors(residuals)
        precise = self._estimate_values(-(-_PATH_FACTOR * len(residuals) // len(values)), seed)
        variance = system.compute_standard_errors(residuals - weight * control) ** 2
        variance += system.compute_standard_errors(weight * control) ** 2 / _PATH_FACTOR
        return values + weight * (precise - sampled), np.sqrt(variance)

    def _apply_link(self, sums: FloatArray) -> FloatArray:
        return self.link_table.take((sums + _TABLE_SIZE / 2).astype(np.intp), mode="clip")

    def _estimate_values(self, round_count: int, seed: int) -> FloatArray:
        """Return the control's SHAP values. Each round pairs row i with row (i + shift) % n."""
        (n, d), effects = self.effects.shape, self.effects
        shifts = 1 + generate_random_points(n // 2, 1, seed, "shap shifts")[:, 0].argsort()
        shifts = np.resize(shifts, round_count)
        rows, sums, totals = np.arange(n)[:, None], effects.sum(axis=1), np.zeros((n, d))
        for index, shift in enumerate(shifts.tolist()):
            order = generate_random_points(n, d, seed, f"shap round {index}").argsort(axis=1)
            changes, deltas = np.zeros((n, d + 1)), np.empty((n, d))
            (np.roll(effects, -shift, axis=0) - effects)[rows, order].cumsum(1, out=changes[:, 1:])
            forward, reverse = sums[:, None] + changes, np.roll(sums, -shift)[:, None] - changes
            deltas[rows, order] = np.diff(self._apply_link(forward) - self._apply_link(reverse)) / 2
            totals += np.roll(deltas, shift, axis=0) - deltas
        # The pair graph is circulant, so the FFT diagonalizes its Laplacian.
        eigenvalues = 2 * (round_count - fft.rfft(np.bincount(shifts, minlength=n)).real)
        eigenvalues[0] = np.inf
        return fft.irfft(fft.rfft(totals, axis=0) / eigenvalues[:, None], n, axis=0)


def _compute_quantiles(values: FloatArray) -> FloatArray:
    return np.sort(values, axis=None)[np.linspace(0, values.size - 1, _KNOT_COUNT).astype(int)]


def _build_smooth_basis(x: FloatArray) -> FloatArray:
    """Return orthonormal smooth functions of each column, shape ``(columns, rows, functions)``."""
    x = np.nan_to_num(x.T - np.fmin.reduce(x)[:, None], posinf=0)
    polynomials = chebvander(2 * stats.rankdata(x, axis=1) / x.shape[1] - 1, _CHEBYSHEV_DEGREE)
    scaled = x / x.max(axis=1, keepdims=True).clip(np.finfo(float).tiny)
    basis, singular_values, _ = np.linalg.svd(np.dstack([polynomials, scaled]), full_matrices=False)
    return basis * (singular_values > 1e-6)[:, None]
