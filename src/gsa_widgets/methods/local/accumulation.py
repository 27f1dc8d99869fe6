"""The model's own effect curve g, from steps that change one input and keep the others.

A least-squares fit of ``delta = g(end) - g(start)`` with g linear between knots. For steps across
bins it gives accumulated local effects (Apley and Zhu, 2020), and for steps between independent
draws the main effect. The other inputs' additive effects cancel in each step.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ..._types import BoolArray, FloatArray, IndexArray
from ...inputs.marginals import TabulatedMarginals
from ...inputs.space import InputSpace
from .shapes import (
    DIFFERS_IF_MISSING,
    FALLS,
    FLAT,
    FLATNESS_ALPHA,
    RISES,
    UNCLEAR,
    describe_highest_level,
    describe_ordered_shape,
)

#: The knot of the nominal levels that have too few steps for their own.
POOLED_LEVEL = np.inf
MAX_LEVELS, _MIN_STEPS_PER_LEVEL = 256, 2
_MAX_BINS = 32
QUADRATURE_POINTS = 4096
#: So many changes of one sign, and none of the other, make a curve monotone. Noise needs more.
_MIN_MONOTONE_STEPS, _MIN_NOISY_MONOTONE_STEPS = 4, 11
#: A curve that is not significant is flat if it holds less than this share of the variance.
_MAX_FLAT_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Steps:
    """Pairs of rows that differ in ``column`` alone, and the change in one output for each."""

    space: InputSpace
    column: int
    start: FloatArray
    end: FloatArray
    deltas: FloatArray
    weights: FloatArray
    #: The edges of the bins, if the steps are local.
    edges: FloatArray | None
    output_mean: float
    output_sd: float
    is_stochastic: bool
    #: Draws of the input, if a constraint changes its distribution.
    sample: FloatArray | None = None

    def __len__(self) -> int:
        return len(self.start)

    @property
    def is_nominal(self) -> bool:
        return self.space.columns[self.column].is_nominal

    def drop_missing(self) -> Steps:
        """Return the steps between present values."""
        is_present = ~np.isnan(self.start) & ~np.isnan(self.end)
        fields = ("start", "end", "deltas", "weights")
        return replace(self, **{name: getattr(self, name)[is_present] for name in fields})


@dataclass(frozen=True, eq=False)
class AccumulatedCurve:
    """The effect at each knot, with mean zero over the input. ``masses`` are their probabilities.

    ``knots`` are sorted encoded values: `POOLED_LEVEL` and then NaN, for missing, come last.
    """

    knots: FloatArray
    masses: FloatArray
    effect: FloatArray
    error: FloatArray
    dof: FloatArray
    is_nominal: bool

    def compute_margin(self, alpha: float = 0.05) -> FloatArray:
        """Return the half-width of each knot's interval."""
        return special.stdtrit(self.dof, 1 - alpha / 2) * self.error

    def interpolate_knots(self, values: FloatArray, x: FloatArray) -> FloatArray:
        """Return at ``x`` the function with ``values`` at the knots, or NaN outside its levels."""
        lower, upper, fraction = _locate_values(self.knots, x, self.is_nominal)
        return values[lower] * (1 - fraction) + values[upper] * fraction


def get_marginal_distribution(space: InputSpace, j: int) -> tuple[FloatArray, FloatArray]:
    """Return sorted values of input ``j`` and their probabilities, by quadrature if need be."""
    columns, marginals = next(part for part in space.marginal_sets if j in part[0])
    marginal = marginals.select_columns(np.flatnonzero(columns == j))
    if isinstance(marginal, TabulatedMarginals):
        return marginal.values.astype(float), np.diff(marginal.cdf_values, prepend=0)
    midpoints = (np.arange(QUADRATURE_POINTS)[:, None] + 0.5) / QUADRATURE_POINTS
    values, counts = np.unique(marginal.quantile(midpoints), return_counts=True)
    return values.astype(float), counts / QUADRATURE_POINTS


def fit_curve(steps: Steps) -> AccumulatedCurve:
    """Fit the curve. Its errors are HC2, with Satterthwaite's degrees of freedom."""
    knots, is_nominal, rows = _select_knots(steps), steps.is_nominal, np.arange(len(steps))
    basis = np.zeros((len(steps), len(knots)))
    for sign, x in ((-1, steps.start), (1, steps.end)):
        lower, upper, fraction = _locate_values(knots, x, is_nominal)
        basis[rows, lower] += sign * (1 - fraction)
        basis[rows, upper] += sign * fraction
    # In terms of increments, the minimum-norm solution is level across a bin that has no step.
    accumulate = np.eye(len(knots))
    if not is_nominal:
        count = int(np.count_nonzero(~np.isnan(knots)))
        accumulate[:count, :count] = np.tri(count)
    basis = basis @ accumulate
    weighted = basis.T * steps.weights
    solver = np.linalg.pinv(weighted @ basis, rcond=1e-12, hermitian=True) @ weighted

    masses, mean_weights = _compute_knot_weights(steps, knots)
    influence = (accumulate - mean_weights @ accumulate) @ solver
    scale = np.abs(steps.deltas).max() or 1.0
    squares = (steps.deltas - basis @ (solver @ steps.deltas)) ** 2 / scale**2
    freedom = 1 - np.einsum("nk,kn->n", basis, solver)
    # A step that is fitted exactly shows no residual, so it takes the others' mean variance.
    is_free, total_freedom = freedom > 1e-4, freedom.sum()
    pooled = squares.sum() / total_freedom if total_freedom > 0.5 else np.nan
    terms = influence**2 * np.where(is_free, squares / np.where(is_free, freedom, 1), pooled)
    variance = terms.sum(axis=1)
    # Normal residuals have a kurtosis of 3, so both bounds are then one less than their count.
    dof = np.minimum(
        3 * _count_effective_terms(terms) - 3, _count_effective_terms(influence**2) - 1
    )
    effect, error = influence @ steps.deltas, np.sqrt(variance) * scale
    return AccumulatedCurve(knots, masses, effect, error, dof.clip(1), is_nominal)


def describe_direction(steps: Steps) -> str:
    """Return words for how the output follows the input."""
    if not steps.deltas.any():
        return FLAT
    if steps.is_nominal:
        curve = fit_curve(steps)
        return _describe_levels(steps, curve) or _describe_no_effect(steps, curve)
    present = steps.drop_missing()
    if present.deltas.any() and (direction := _describe_trend(present)):
        return direction
    curve = fit_curve(steps)
    is_missing_significant = np.isnan(curve.knots[-1]) and _mark_significant_knots(curve)[-1]
    return DIFFERS_IF_MISSING if is_missing_significant else _describe_no_effect(steps, curve)


def _describe_trend(steps: Steps) -> str:
    """Label the curve of an ordered input, or return "" if it is not significant."""
    slopes = steps.deltas * np.sign(steps.end - steps.start) / np.abs(steps.deltas).max()
    min_count = _MIN_NOISY_MONOTONE_STEPS if steps.is_stochastic else _MIN_MONOTONE_STEPS
    if np.count_nonzero(slopes) >= min_count and slopes.min() * slopes.max() >= 0:
        return RISES if slopes.sum() > 0 else FALLS
    curve = fit_curve(steps)
    has_trend = slopes.sum() ** 2 > special.chdtri(1, FLATNESS_ALPHA) * (slopes @ slopes)
    if not has_trend and not _mark_significant_knots(curve).any():
        return ""
    scale, masses = np.abs(steps.deltas).max(), curve.masses.clip(1e-12)
    return describe_ordered_shape(curve.effect / scale, masses, masses @ (curve.error / scale) ** 2)


def _describe_levels(steps: Steps, curve: AccumulatedCurve) -> str:
    """Name the level with the highest lower bound, or return "" if none is significant."""
    is_level = np.isfinite(curve.knots)
    if not is_level.any() or not _mark_significant_knots(curve).any():
        return ""
    if np.isnan(curve.knots[-1]):
        present = steps.drop_missing()
        if not present.deltas.any() or not _mark_significant_knots(fit_curve(present)).any():
            return DIFFERS_IF_MISSING
    best = np.argmax((curve.effect - 2 * curve.error)[is_level])
    return describe_highest_level(steps.space, steps.column, curve.knots[best])


def _describe_no_effect(steps: Steps, curve: AccumulatedCurve) -> str:
    """Call the curve flat only if an upper bound on its share of the variance is small."""
    effect, error = (x / (steps.output_sd or 1) for x in (curve.effect, curve.error))
    noise = curve.masses * error**2
    bound = max(curve.masses @ effect**2 - noise.sum(), 0) + 2 * np.sqrt(2 * noise @ noise)
    # Interactions make the curve noisy, but then most of the input's total index is not in it.
    total = np.mean((steps.deltas / (steps.output_sd or 1)) ** 2) / 2
    return FLAT if bound < max(_MAX_FLAT_SHARE, total / 2) else UNCLEAR


def _count_effective_terms(terms: FloatArray) -> FloatArray:
    """Return Kish's effective sample size of each row of nonnegative ``terms``."""
    return terms.sum(axis=1) ** 2 / np.maximum((terms**2).sum(axis=1), np.finfo(float).tiny)


def _mark_significant_knots(curve: AccumulatedCurve) -> BoolArray:
    return np.abs(curve.effect) > curve.compute_margin(FLATNESS_ALPHA / len(curve.knots))


def _select_knots(steps: Steps) -> FloatArray:
    """Return the frequent levels, the edges of local steps, or quantiles of the steps' values."""
    x = np.r_[steps.start, steps.end]
    missing = [np.nan] * bool(np.isnan(x).any())
    values, counts = np.unique(x[~np.isnan(x)], return_counts=True)
    bin_count = min(int(np.sqrt(len(steps))), _MAX_BINS)
    if steps.is_nominal:
        kept = np.sort(np.argsort(-counts, kind="stable")[:MAX_LEVELS])
        kept = kept[counts[kept] >= _MIN_STEPS_PER_LEVEL]
        values = np.r_[values[kept], [POOLED_LEVEL] * (len(kept) < len(values))]
    elif (edges := steps.edges) is not None:
        first = max(edges.searchsorted(values[0], "right") - 1, 0)
        values = edges[first : edges.searchsorted(values[-1]) + 1]
    elif len(values) > bin_count + 1:
        # Capping the ties keeps a frequent value, such as 0, from taking most of the bins.
        totals = counts.clip(max=len(x) / (4 * bin_count)).cumsum()
        targets = np.linspace(totals[0], totals[-1], bin_count + 1)
        values = np.unique(values[totals.searchsorted(targets)])
    return np.r_[values, missing]


def _compute_knot_weights(steps: Steps, knots: FloatArray) -> list[FloatArray]:
    """Return the knots' probabilities, and the weights that give the extrapolated curve's mean."""
    values, probabilities = get_marginal_distribution(steps.space, steps.column)
    if steps.sample is not None:
        values, probabilities = steps.sample.astype(float), np.ones(len(steps.sample))
    lower, upper, fraction = _locate_values(knots, values, steps.is_nominal)
    results = []
    for share in (fraction.clip(0, 1), fraction):
        shares = np.nan_to_num(np.r_[1 - share, share]) * np.tile(probabilities, 2)
        weights = np.bincount(np.r_[lower, upper], shares, len(knots))
        results.append(weights / (weights.sum() or 1))
    return results


def _locate_values(
    knots: FloatArray, x: FloatArray, is_nominal: bool
) -> tuple[IndexArray, IndexArray, FloatArray]:
    """Return the knots around each ``x`` and the upper one's weight, which is NaN if none is."""
    count, is_missing = int(np.count_nonzero(~np.isnan(knots))), np.isnan(x)
    if is_nominal or count < 2:
        lower = upper = knots[:count].searchsorted(x).clip(max=max(count - 1, 0))
        is_other = (knots[lower] != x) & is_nominal
        lower[is_other] = count - 1
        fraction = np.where(is_other & (POOLED_LEVEL not in knots), np.nan, 0)
    else:
        upper = knots[:count].searchsorted(x).clip(1, count - 1)
        lower = upper - 1
        fraction = (x - knots[lower]) / (knots[upper] - knots[lower])
    lower[is_missing] = upper[is_missing] = len(knots) - 1
    fraction[is_missing] = 0 if count < len(knots) else np.nan
    return lower, upper, fraction
