"""A single-index surrogate, ``f(x) = link(sum_j g_j(x_j))``, as a second control variate.

It suits a classifier's probability, a threshold or a product, which polynomials fit badly. The
effects ``g_j`` are rounded to a periodic grid, so the distribution of their sum is a circular
convolution, and the surrogate's partial variances are exact.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, rfft
from scipy.special import ndtr, ndtri

from ..._types import BoolArray, FloatArray, IndexArray
from .batch_means import FOLD_COUNT
from .pce_basis import PickFreezeValues
from .pce_regression import PCERegression

#: An expansion whose residual has less of the variance than this needs no second surrogate.
_CLOSE_FIT_THRESHOLD = 0.005
_KNOT_COUNT = 33
_CELL_COUNT = 512
_GRID_SIZE, _GRID_STEPS_PER_STD = 1024, 64


class ControlVariates(NamedTuple):
    """Zero-mean terms for each block, to subtract from the plain estimators' terms."""

    first_order: FloatArray
    total_order: FloatArray
    mean: FloatArray
    mean_square: FloatArray


def select_single_index_outputs(
    y: PickFreezeValues, residual: PickFreezeValues, additive: FloatArray
) -> BoolArray:
    """Mark the outputs that a monotone link of the ``additive`` fit predicts better than the PCE.

    ``additive`` is on the first A rows, and then on as many B rows. For other outputs the
    surrogate would double the cost and gain nothing.
    """
    count = additive.shape[1] // 2
    observed, pce_residual = (np.hstack([f.a[:, :count], f.b[:, :count]]) for f in (y, residual))
    link_residual = np.take_along_axis(observed, additive.argsort(), axis=1) - np.sort(observed)
    variance, pce_mse, link_mse = (x.var(axis=1) for x in (observed, pce_residual, link_residual))
    return (pce_mse > _CLOSE_FIT_THRESHOLD * variance) & (link_mse < 0.9 * pce_mse)


class SingleIndexModel:
    """The surrogate on the design of the regression ``pce``, with its univariate terms."""

    def __init__(self, pce: PCERegression) -> None:
        self._pce, self._univariate = pce, pce.basis.univariate
        #: How many cells of the basis make one cell here.
        self._stride = max(1, self._univariate.lookup_table.shape[1] // _CELL_COUNT)

    @cached_property
    def _regression(self) -> PCERegression:
        basis = self._pce.basis.select_terms(self._pce.basis.degrees[:, 1] == 0)
        return PCERegression(basis, self._pce.points, self._pce.batches, is_reused=True)

    @cached_property
    def _lookup_table(self) -> FloatArray:
        table = self._univariate.lookup_table[:, self._stride // 2 :: self._stride]
        return np.ascontiguousarray(table.swapaxes(1, 2))

    @cached_property
    def _cell_indices(self) -> list[IndexArray]:
        return [self._univariate.find_cells(u) // self._stride for u in self._pce.points]

    def compute_control_variates(self, y: PickFreezeValues) -> ControlVariates:
        """Fit the surrogate to ``y``, and return the design's sampling errors on it."""
        effects, link = self._fit_effects_and_link(y)
        grouping = self._pce.basis.grouping
        folds = np.repeat(self._pce.batches.folds, self._pce.batches.sizes)
        # Among many groups, most have effects that round to 0, and need no convolution.
        is_active = grouping.sum_by_group(effects.any(axis=(0, 1, 3)).astype(int)) > 0
        is_active[0] = True
        main_effects, mean, mean_square, totals = self._compute_moments(effects, link, is_active)
        active_indices = is_active.cumsum() - 1
        totals = totals[..., active_indices] * is_active

        output_count, _, d, cell_count = effects.shape
        outputs = np.arange(output_count)[:, None]
        fits = outputs * FOLD_COUNT + folds
        starts = (fits * d + np.arange(d)[:, None, None]) * cell_count
        g_a, g_b = (effects.take(starts + cells[:, None]) for cells in self._cell_indices)
        if grouping.has_groups:
            g_a, g_b = (grouping.sum_by_group(g.T).T for g in (g_a, g_b))

        def look_up(table: FloatArray, row: IndexArray, steps: IndexArray) -> FloatArray:
            return table.take(row * _GRID_SIZE + (steps & (_GRID_SIZE - 1)))

        sum_a = g_a.sum(axis=0)
        a, b = look_up(link, outputs, sum_a), look_up(link, outputs, g_b.sum(axis=0))
        f = PickFreezeValues(a, b, look_up(link, outputs, g_b - g_a + sum_a) - a)
        rows = fits * is_active.sum() + active_indices[:, None, None]
        main_differences = look_up(main_effects, rows, g_b) - look_up(main_effects, rows, g_a)
        return ControlVariates(
            main_differences * (f.differences - main_differences),
            f.differences**2 / 2 - totals.transpose(2, 0, 1)[..., folds],
            f.compute_block_means() - mean[:, folds],
            f.compute_mean_squares() - mean_square[:, folds],
        )

    def _fit_effects_and_link(self, y: PickFreezeValues) -> tuple[IndexArray, FloatArray]:
        """Return effects in grid steps, shape ``(outputs, folds, inputs, cells)``, and the link.

        A sum of many effects is about normal, so it is fitted to the output's normal scores. The
        link then matches the sum's quantiles with the output's.
        """
        regression, basis, table = self._regression, self._regression.basis, self._lookup_table
        scores = np.linspace(-1, 1, _KNOT_COUNT) * ndtri(1 - 1 / (2 * y.a.shape[-1]))
        levels = np.concatenate([[0], ndtr(scores[1:-1]), [1]])
        quantiles = _compute_quantiles(y, levels)
        rows = np.concatenate([y.a[None], y.a + y.differences]).swapaxes(0, 1)
        z = interpolate_outputs(rows, quantiles, np.broadcast_to(scores, quantiles.shape))
        z = z.swapaxes(0, 1)
        coefficients = regression.fit_coefficients(z[1:] - z[0], max_iter=3)
        sum_quantiles = _compute_quantiles(regression.predict_values(coefficients), levels)

        step = np.sqrt((coefficients**2).sum(axis=0).mean(axis=0)).clip(1e-12) / _GRID_STEPS_PER_STD
        weights = np.zeros((len(table), table.shape[1] + 1, FOLD_COUNT, len(step)))
        weights[basis.columns[:, 0], basis.degrees[:, 0]] = coefficients / step
        effects = weights[:, 1:].swapaxes(1, 3).reshape(len(table), -1, table.shape[1]) @ table
        rounded = np.rint(effects, out=effects).swapaxes(0, 1).astype(np.intp, order="C")
        grid = np.fft.fftfreq(_GRID_SIZE, 1 / _GRID_SIZE) * step[:, None]
        link = interpolate_outputs(grid, sum_quantiles, quantiles)
        return rounded.reshape(len(step), FOLD_COUNT, len(table), -1), link

    def _compute_moments(
        self, effects: IndexArray, link: FloatArray, is_active: BoolArray
    ) -> tuple[FloatArray, ...]:
        """Return the active groups' main effects, E[f], E[f^2] and their total variances.

        All are exact, and start with the axes ``(outputs, folds)``.
        """
        grouping = self._pce.basis.grouping
        columns = grouping.order[is_active[grouping.labels[grouping.order]]]
        effects, sizes = effects[:, :, columns], grouping.sizes[is_active]
        offsets = _GRID_SIZE * np.arange(effects[..., 0].size).reshape(*effects.shape[:3], 1)
        bins = (effects & (_GRID_SIZE - 1)) + offsets
        probabilities = np.diff(self._univariate.cell_edges[columns, :: self._stride])
        weights = np.broadcast_to(probabilities, bins.shape).ravel()
        histograms = np.bincount(bins.ravel(), weights, offsets.size * _GRID_SIZE)
        spectra = rfft(histograms.reshape(*effects.shape[:3], _GRID_SIZE))
        if grouping.has_groups:
            spectra = np.multiply.reduceat(spectra, sizes.cumsum() - sizes, axis=2)
        # The spectrum of the sum without each group, from prefix and suffix products.
        others = np.ones_like(spectra)
        prefix, suffix = others[:, :, 0].copy(), others[:, :, 0].copy()
        for group in range(len(sizes)):
            others[:, :, group] *= prefix
            others[:, :, -1 - group] *= suffix
            prefix *= spectra[:, :, group]
            suffix *= spectra[:, :, -1 - group]

        density, link_spectrum = irfft(prefix), rfft(link)[:, None, None]
        mean, square = np.vecdot(density, link[:, None]), np.vecdot(density, link[:, None] ** 2)
        explained = np.vecdot(irfft(others), irfft(link_spectrum * spectra.conj()) ** 2)
        return irfft(link_spectrum * others.conj()), mean, square, square[..., None] - explained


def _compute_quantiles(values: PickFreezeValues, levels: FloatArray) -> FloatArray:
    """Return each output's midpoint quantiles over the A and B rows."""
    ordered = np.sort(np.hstack([values.a, values.b]))
    ranks = levels * (ordered.shape[1] - 1)
    return (ordered[:, np.floor(ranks).astype(int)] + ordered[:, np.ceil(ranks).astype(int)]) / 2


def interpolate_outputs(values: FloatArray, knots: FloatArray, heights: FloatArray) -> FloatArray:
    """Interpolate each output linearly between its knots. Equal knots share their mean height."""
    mapped = np.empty(values.shape)
    for k, (x, height) in enumerate(zip(knots, heights, strict=True)):
        starts = np.flatnonzero(np.diff(x, prepend=-np.inf) > 1e-9 * (x[-1] - x[0]))
        height = np.add.reduceat(height, starts) / np.diff(starts, append=len(x))
        mapped[k] = np.interp(values[k], x[starts], height)
    return mapped
