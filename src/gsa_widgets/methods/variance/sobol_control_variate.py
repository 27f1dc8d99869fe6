"""The default estimator of Sobol indices, with surrogates as control variates.

Write the model as f = g + r, where g is a polynomial chaos expansion (PCE). Every index's numerator
is a quadratic form Q, so Q(f) = Q(g) + 2 Q(g, r) + Q(r). Q(g) is exact from the coefficients,
Q(g, r) is a mean over every row of the design, and only the small Q(r) needs pick-freeze. g is
cross-fitted, so a poor fit costs accuracy but adds no bias. Each index is the minimum-variance
combination of that estimate, the classical one and, where it helps, a single-index model's.
"""

from functools import reduce

import numpy as np

from ..._types import BoolArray, FloatArray, IndexArray
from ...designs.sequence import generate_random_points
from ..context import AnalysisContext
from ..method import Runs
from ..threads import estimate_in_output_chunks
from .batch_means import TINY, Batches, IntervalEstimate, RatioEstimate, build_pair_matrices
from .pce_basis import PCEBasis, PickFreezeValues
from .pce_regression import PCERegression
from .single_index_model import SingleIndexModel, select_single_index_outputs

_MIN_SAMPLES = 16
_MAX_PCE_COLUMNS, _MAX_SINGLE_INDEX_COLUMNS = 4096, 512
_MAX_TERMS_PER_GROUP, _MAX_TOTAL_TERMS = 96, 2000
_TERMS_PER_SAMPLE = 0.375
#: Within this many standard errors of zero, Q(r) is treated as noise.
_NOISE_Z_SCORE = 2
#: A surrogate extrapolates to the whole space, so it must not be fitted with a region missing.
_MAX_DROPPED_FRACTION = 0.01
#: The basis is constant on cells, and its error in a tail may show in no row.
_DISCRETIZATION_ERROR = 1e-3
_POOR_FIT_THRESHOLD = 0.5
_CHUNK_CELLS = 1 << 20


def estimate_with_control_variates(
    runs: Runs, context: AnalysisContext, points: tuple[FloatArray, FloatArray]
) -> dict[str, IntervalEstimate]:
    """Return the indices. ``points`` are the design's A and B in the unit cube."""
    group_count, (n, block_size, output_count) = len(context.grouping), runs.y.shape
    has_pairs, dropped_count = block_size > group_count + 2, len(points[0]) - n
    batches = Batches.from_blocks(runs.block_indices)
    order = _shuffle_within_folds(batches)
    batches = Batches(batches.boundaries * (1 + has_pairs))
    chunk_size = max(1, _CHUNK_CELLS // (max(block_size, len(context.space)) * max(n, 1024)))
    regression = single_index = None
    model_error = 0.0
    covers_space = dropped_count <= max(1, _MAX_DROPPED_FRACTION * n)
    if covers_space and (basis := _select_basis(context, batches.boundaries[-1])):
        a, b = (side[runs.block_indices[order]] for side in points)
        if has_pairs:
            a, b = (np.hstack(sides).reshape(2 * n, -1) for sides in ((a, b), (b, a)))
        regression = PCERegression(basis, (a, b), batches, is_reused=output_count > chunk_size)
        if len(context.space) <= _MAX_SINGLE_INDEX_COLUMNS:
            single_index = SingleIndexModel(regression)
        # On few rows, a fit can look exact and yet miss a tail.
        model_error = _DISCRETIZATION_ERROR + (_MIN_SAMPLES / n) ** 1.5 + 8 * dropped_count / n

    def estimate_chunk(chunk: Runs) -> dict[str, IntervalEstimate]:
        y = _standardize_values(chunk.y[order], chunk.output_range, group_count)
        return _estimate_indices(y, batches, regression, single_index, has_pairs)

    estimates = estimate_in_output_chunks(context, estimate_chunk, runs, chunk_size)
    for value, low, high in estimates.values():
        margin = model_error * value * (1 - value)
        low[:], high[:] = np.minimum(low, value) - margin, np.maximum(high, value) + margin
    return estimates


def _shuffle_within_folds(batches: Batches) -> IndexArray:
    """Return an order of the base samples in which a third are permuted within their fold.

    Where two columns of the sequence are similar, every batch makes the same error, and an affected
    estimate looks exact. After shuffling, only an estimate that fits the rows does.
    """
    folds = np.repeat(batches.folds, batches.sizes)
    draws, sort_keys = generate_random_points(len(folds), 2, 0, "stir").T
    order, shuffled = np.arange(len(folds)), np.flatnonzero(draws < 1 / 3)
    order[shuffled] = shuffled[np.argsort(folds[shuffled] + sort_keys[shuffled])]
    return order


def _select_basis(context: AnalysisContext, n: int) -> PCEBasis | None:
    """Return the largest basis that ``n`` samples identify and that is fast to fit, or None."""
    grouping = context.grouping
    max_terms = min(_MAX_TERMS_PER_GROUP, max(2, _MAX_TOTAL_TERMS // len(grouping)))
    max_terms = min(max_terms, int(_TERMS_PER_SAMPLE * n))
    is_too_wide = len(context.space) > _MAX_PCE_COLUMNS or grouping.sizes.min() > max_terms
    if n < _MIN_SAMPLES or is_too_wide or len(grouping) == 1:
        return None
    basis = PCEBasis.from_space(context.space, grouping, max_terms).drop_rare_terms(n)
    return basis if len(basis) > 1 else None


def _standardize_values(y: FloatArray, scale: FloatArray, group_count: int) -> PickFreezeValues:
    """Center and scale ``y``. With BA rows, each block is followed by one with A and B swapped."""
    y = np.divide(y.transpose(1, 2, 0), scale[:, None], order="C")
    y -= y.mean(axis=2, keepdims=True).mean(axis=0)
    if len(y) > group_count + 2:
        forward, reverse = y[np.r_[: group_count + 1, -1]], y[np.r_[-1, -group_count - 1 : -1, 0]]
        y = np.stack([forward, reverse], axis=-1).reshape(*reverse.shape[:2], -1)
    return PickFreezeValues(y[0], y[-1], y[1:-1] - y[0])


class _CandidateEstimates:
    """Estimates of one index. Those in ``surrogate_only`` omit Q(r), which is noisy and small."""

    def __init__(self, numerators: FloatArray, variance: FloatArray) -> None:
        self.unbiased = RatioEstimate.from_sums(numerators, variance)
        self.surrogate_only: list[RatioEstimate] = []
        #: Where this is true, Q(r) counts only if it is significant.
        self.is_resolved: BoolArray | bool = False

    def add_unbiased(self, numerators: FloatArray, variance: FloatArray) -> None:
        self.unbiased = self.unbiased.combine_with(RatioEstimate.from_sums(numerators, variance))

    def add_surrogate(self, fitted: FloatArray, residual: FloatArray, variance: FloatArray) -> None:
        self.surrogate_only.append(RatioEstimate.from_sums(fitted, variance))
        self.add_unbiased(fitted + residual, variance)

    def combine_estimates(self) -> RatioEstimate:
        if not self.surrogate_only:
            return self.unbiased
        fitted = reduce(RatioEstimate.combine_with, self.surrogate_only)
        residual = self.unbiased - fitted
        threshold = _NOISE_Z_SCORE**2 * residual.variance
        noise_ratio = threshold / np.maximum(residual.value**2, threshold).clip(TINY)
        # Omitting Q(r) should reduce the variance, but a fit that a rare level disturbs adds some.
        min_weight = fitted.compute_optimal_weight(self.unbiased)
        weight = np.fmax(1 - self.is_resolved * noise_ratio**2, min_weight)
        return fitted.combine_with(self.unbiased, weight)

    def compute_interval(self, combined: RatioEstimate, n: int) -> IntervalEstimate:
        # The interval is widened because the weights were optimized on the same batches.
        value, low, high = combined.compute_interval(1.3 + 16 / n)
        if self.surrogate_only:  # The omitted Q(r) may be real.
            high = np.maximum(high, self.unbiased.compute_interval(1 + 8 / n)[2])
        return np.array([value.clip(0, 1), low, high])


class _Expansion:
    """The outputs as fitted terms and a residual. Sums are by batch, along the first axis."""

    def __init__(self, y: PickFreezeValues, regression: PCERegression) -> None:
        self.regression, self.basis, batches = regression, regression.basis, regression.batches
        self.coefficients = regression.fit_coefficients(y.differences)
        residual, sums = regression.compute_residuals(y, self.coefficients)
        self.mean = residual.compute_block_means().mean(axis=-1, keepdims=True)
        self.residual = residual.subtract_constant(self.mean)
        for batch_sums, fold, size in zip(sums, batches.folds, batches.sizes, strict=True):
            batch_sums *= 2
            batch_sums += size * self.coefficients[:, fold]
            batch_sums *= self.coefficients[:, fold]
        #: Q(g) + 2 Q(g, r), term by term.
        self.term_variances = sums
        residual_variance = batches.sum_terms(self.residual.compute_mean_squares())
        self.variance = (sums.sum(axis=1) + residual_variance)[:, None]

    def compute_single_index_sums(
        self, y: PickFreezeValues, model: SingleIndexModel
    ) -> FloatArray | None:
        """Return ``model``'s sums for S1, ST and the variance; NaN for outputs it does not suit."""
        regression, basis, batches = self.regression, self.basis, self.regression.batches
        additive = regression.predict_main_effects(self.coefficients)
        mask = select_single_index_outputs(y, self.residual, additive)
        if not mask.any():
            return None
        y = PickFreezeValues(*(part[..., mask, :] for part in y.subtract_constant(self.mean)))
        coefficients = self.coefficients[..., mask] * (basis.interaction_order == 1)[:, None, None]
        fitted = regression.predict_values(coefficients).differences
        controls = model.compute_control_variates(y)
        exact = basis.sum_by_group(coefficients.swapaxes(0, 1) ** 2)[batches.folds]
        sampled = batches.sum_terms(fitted * (y.differences - fitted) - controls.first_order)
        mean = (y.compute_block_means() - controls.mean).mean(axis=-1, keepdims=True)
        sums = np.full((3, *sampled.shape[:2], len(mask)), np.nan)
        sums[..., mask] = np.broadcast_arrays(
            exact * batches.sizes[:, None, None] + sampled,
            batches.sum_terms(y.differences**2 / 2 - controls.total_order),
            batches.sum_terms(y.compute_mean_squares() - controls.mean_square - mean**2)[:, None],
        )
        return sums


def _estimate_indices(
    y: PickFreezeValues,
    batches: Batches,
    regression: PCERegression | None,
    single_index: SingleIndexModel | None,
    has_pairs: bool,
) -> dict[str, IntervalEstimate]:
    sum_products, n = batches.sum_products, y.a.shape[-1]
    centered = y.subtract_constant((y.a + y.b).mean(axis=-1, keepdims=True) / 2)
    variance = batches.sum_terms(centered.a**2 + centered.b**2)[:, None] / 2
    jansen = sum_products(y.differences, y.differences) / 2
    first = _CandidateEstimates(sum_products(y.b, y.differences), variance)
    total = _CandidateEstimates(jansen, variance)
    fit = None if regression is None else _Expansion(y, regression)
    # Normalizing by the variance of the two compared rows suits large total indices. Its errors
    # have heavy tails that the batches miss, so it is not used where the PCE fits well.
    pair_variance = batches.sum_terms(y.a**2)[:, None] + sum_products(y.a, y.differences) + jansen
    if fit is not None:
        is_good_fit = fit.residual.b.var(axis=-1) < _POOR_FIT_THRESHOLD * y.b.var(axis=-1)
        pair_variance[..., is_good_fit] = np.nan
    total.add_unbiased(jansen, pair_variance)
    if fit is not None:
        r, first.is_resolved = fit.residual, fit.basis.is_resolved[:, None]
        first_residual = sum_products(r.b, r.differences)
        main_effects = fit.basis.sum_by_group(fit.term_variances, first_order_only=True)
        first.add_surrogate(main_effects, first_residual, fit.variance)
        residual = sum_products(r.differences, r.differences) / 2
        total.add_unbiased(fit.basis.sum_by_group(fit.term_variances) + residual, fit.variance)
        if single_index and (sums := fit.compute_single_index_sums(y, single_index)) is not None:
            first.add_surrogate(sums[0], first_residual, sums[2])
            total.add_unbiased(sums[1], sums[2])

    s1, st = first.combine_estimates(), total.combine_estimates()
    estimates = {"S1": first.compute_interval(s1, n), "ST": total.compute_interval(st, n)}
    # S1 cannot exceed ST. Where its estimate does, both become their inverse-variance mean.
    weight = s1.variance / (s1.variance + st.variance).clip(TINY)
    pooled = (s1.value + weight * (st.value - s1.value)).clip(0, 1)
    # A group that never changed the output has the index 0, and the only one that did has 1.
    is_used = jansen.sum(axis=0) > 0
    is_sole = is_used & (is_used.sum(axis=0) == 1)
    if is_sole.any():
        is_sole &= np.isclose(y.a + y.differences, y.b, 0, 1e-12).all(axis=-1)
    for estimate in estimates.values():
        np.copyto(estimate[0], pooled, where=s1.value > st.value)
        estimate[:, ~is_used], estimate[:, is_sole] = 0, 1
    if has_pairs:
        estimates["S2"] = _estimate_second_order(y, batches, variance, fit)
        estimates["S2"] *= is_used & is_used[:, None]
    return estimates


def _estimate_second_order(
    y: PickFreezeValues, batches: Batches, variance: FloatArray, fit: _Expansion | None
) -> IntervalEstimate:
    """Estimate the second-order indices from V_ij = E[(f(AB_i) - f(A)) (f(BA_j) - f(B))]."""

    def sum_pair_terms(f: PickFreezeValues, rows: slice) -> FloatArray:
        reverse_differences = f.differences[..., np.arange(f.a.shape[-1]) ^ 1]
        return batches.sum_outer_products(f.differences[rows], reverse_differences)

    def estimate_rows(rows: slice) -> IntervalEstimate:
        candidates = _CandidateEstimates(sum_pair_terms(y, rows), variance[:, None])
        if fit is not None:
            fitted = fit.basis.sum_by_pair(fit.term_variances, rows)
            residual = sum_pair_terms(fit.residual, rows)
            candidates.add_surrogate(fitted, residual, fit.variance[:, None])
            is_resolved = fit.basis.is_resolved[:, None]
            candidates.is_resolved = is_resolved[rows, None] & is_resolved
        return candidates.compute_interval(candidates.combine_estimates(), y.a.shape[-1] // 2)

    return build_pair_matrices(estimate_rows, *y.differences.shape[:2])
