"""Cross-fitted ridge regression of a polynomial chaos basis on a pick-freeze design."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from scipy import sparse

from ..._types import FloatArray, IndexArray
from .batch_means import FOLD_COUNT, Batches
from .pce_basis import PCEBasis, PickFreezeValues

#: More rows barely improve a fit with this number of terms.
_MAX_TRAINING_ROWS_PER_FOLD = 1024
#: Enough rows to weight the residuals and to assess the fit.
_PILOT_ROWS = 1024
#: The weight of a term's own coefficient in its prior variance, against that of similar terms.
_TERM_PRIOR_WEIGHT = 0.3
_CHUNK_CELLS = 1 << 17
_MAX_CACHED_CELLS = 1 << 23
_EPSILON = 1e-40


class PCERegression:
    """A basis on the design whose A and B in the unit cube are ``points``.

    Coefficients have shape ``(terms, folds, outputs)``, and those of a fold are fitted on the other
    folds. The terms' values are cached only if ``is_reused`` for further outputs: otherwise
    evaluating them again is faster than allocating the memory.
    """

    def __init__(
        self, basis: PCEBasis, points: Sequence[FloatArray], batches: Batches, is_reused: bool
    ) -> None:
        self.basis, self.points, self.batches, self.is_reused = basis, points, batches, is_reused
        self._term_cache: dict[int, PickFreezeValues] = {}
        self._gram: FloatArray | None = None
        # Each chunk lies in one fold, and its terms fit in the CPU cache.
        edges = batches.boundaries[batches.folds.searchsorted(range(FOLD_COUNT + 1))].tolist()
        step = 1 << (_CHUNK_CELLS // basis.group_terms.size).bit_length()
        step = min(max(64, step), _MAX_TRAINING_ROWS_PER_FOLD)
        self._fold_starts = edges[:-1]
        self._chunks = [
            (fold, slice(start, min(start + step, stop)))
            for fold, (first, stop) in enumerate(pairwise(edges))
            for start in range(first, stop, step)
        ]
        self._pilot_chunks = [chunk for chunk in self._chunks if chunk[1].start < _PILOT_ROWS]

    def fit_coefficients(self, differences: FloatArray, max_iter: int = 6) -> FloatArray:
        """Fit sparse coefficients to ``differences``, of shape ``(groups, outputs, samples)``."""
        group_count, size = self.basis.group_terms.shape
        cross = np.zeros((group_count, FOLD_COUNT, size, differences.shape[1]))
        squares, row_counts = np.zeros_like(cross[:, :, 0]), np.zeros((1, FOLD_COUNT, 1))
        gram = self._gram  # Read once, since another thread may set it.
        gram_sums = np.zeros((group_count, FOLD_COUNT, size, size)) if gram is None else np.empty(0)
        for fold, rows in self._chunks:
            if rows.start >= self._fold_starts[fold] + _MAX_TRAINING_ROWS_PER_FOLD:
                continue
            terms, targets = self._evaluate_terms(rows).differences, differences[..., rows]
            row_counts[:, fold] += rows.stop - rows.start
            cross[:, fold] += terms @ targets.swapaxes(1, 2)
            squares[:, fold] += np.vecdot(targets, targets)
            if gram is None:
                # Single precision is twice as fast, and its error is far below the fit's.
                terms = terms.astype(np.float32)
                gram_sums[:, fold] += terms @ terms.swapaxes(1, 2)
        if gram is None:
            self._gram = gram = _sum_other_folds(gram_sums)
        equations = _NormalEquations(self.basis, gram, _sum_other_folds(cross), max_iter)
        training_squares = _sum_other_folds(squares).clip(_EPSILON)
        return equations.solve_ridge(training_squares, _sum_other_folds(row_counts))

    def predict_values(self, coefficients: FloatArray) -> PickFreezeValues:
        """Return the out-of-fold predictions."""
        predict = self._create_predictor(coefficients)
        chunks = [predict(fold, self._evaluate_terms(rows)) for fold, rows in self._chunks]
        return PickFreezeValues(*(np.concatenate(x, axis=-1) for x in zip(*chunks, strict=True)))

    def predict_main_effects(self, coefficients: FloatArray) -> FloatArray:
        """Return the sum of the univariate terms, on the pilot's A rows and then its B rows."""
        count = np.count_nonzero(self.basis.degrees[:, 1] == 0)
        pilot = [(fold, self._evaluate_terms(rows)) for fold, rows in self._pilot_chunks]
        sides = [(fold, terms[side]) for side in (0, 1) for fold, terms in pilot]
        return np.hstack([coefficients[:count, fold].T @ terms[:count] for fold, terms in sides])

    def compute_residuals(
        self, y: PickFreezeValues, coefficients: FloatArray
    ) -> tuple[PickFreezeValues, FloatArray]:
        """Return the residuals of ``y``, and each batch's sum of estimates of E[term * residual].

        The sums have shape ``(batches, terms, outputs)``. Every row counts, with generalized least
        squares weights: a row AB_g contributes only its innovation, the part uncorrelated with A.
        The pilot rows set the weights, so that the other rows take one pass.
        """
        predict = self._create_predictor(coefficients)
        residuals = PickFreezeValues(*map(np.empty_like, y))

        def store_residuals(fold: int, rows: slice, terms: PickFreezeValues) -> None:
            for observed, fitted, out in zip(y, predict(fold, terms), residuals, strict=True):
                np.subtract(observed[..., rows], fitted, out=out[..., rows])

        for fold, rows in self._pilot_chunks:
            store_residuals(fold, rows, self._evaluate_terms(rows))
        pilot = residuals.slice_samples(slice(self._pilot_chunks[-1][1].stop))
        mean = pilot.compute_block_means().mean(axis=-1, keepdims=True)
        a, b, differences = pilot.subtract_constant(mean)
        variance = (np.vecdot(a, a) + np.vecdot(b, b)).clip(_EPSILON)
        correlation = (1 - np.vecdot(differences, differences) / variance).clip(0, 1 - 1e-9)
        information = self.basis.incidence_matrix.T @ (2 * correlation / (1 - correlation**2))
        information += 2 + ((1 - correlation) / (1 + correlation)).sum(axis=0)
        complement, weight = 1 - correlation[..., None], 1 / (1 - correlation[..., None] ** 2)

        sums = np.zeros((len(self.batches), len(self.basis), len(a)))
        edges = self.batches.boundaries
        summation = _build_summation_matrix(self.basis.group_terms, len(self.basis))
        for fold, rows in self._chunks:
            terms = self._evaluate_terms(rows)
            if rows.start >= _PILOT_ROWS:
                store_residuals(fold, rows, terms)
            a, b, differences = residuals.slice_samples(rows).subtract_constant(mean)
            innovations = (complement * a + differences) * weight
            a += np.einsum("gkn,gk->kn", innovations, complement[..., 0])
            first_batch = edges.searchsorted(rows.start, "right") - 1
            for batch in range(first_batch, edges.searchsorted(rows.stop)):
                part = slice(max(edges[batch] - rows.start, 0), edges[batch + 1] - rows.start)
                batch_terms = terms.slice_samples(part)
                by_group = batch_terms.differences @ innovations[..., part].swapaxes(1, 2)
                sums[batch] += summation @ by_group.reshape(-1, len(a))
                sums[batch] += batch_terms.a @ a[:, part].T + batch_terms.b @ b[:, part].T
        sums *= 1 / information
        return residuals, sums

    def _create_predictor(
        self, coefficients: FloatArray
    ) -> Callable[[int, PickFreezeValues], PickFreezeValues]:
        by_fold = np.ascontiguousarray(coefficients.transpose(1, 2, 0))
        by_group = by_fold.take(self.basis.group_terms, axis=2).swapaxes(1, 2)
        return lambda fold, terms: PickFreezeValues(
            by_fold[fold] @ terms.a, by_fold[fold] @ terms.b, by_group[fold] @ terms.differences
        )

    def _evaluate_terms(self, rows: slice) -> PickFreezeValues:
        if rows.start in self._term_cache:
            return self._term_cache[rows.start]
        terms = self.basis.evaluate_pick_freeze(*(side[rows] for side in self.points))
        fits_in_cache = rows.stop * self.basis.group_terms.size < _MAX_CACHED_CELLS
        if rows.start < _PILOT_ROWS or (self.is_reused and fits_in_cache):
            self._term_cache[rows.start] = terms
        return terms


def _sum_other_folds(sums: FloatArray) -> FloatArray:
    return sums.sum(axis=1, keepdims=True) - sums


class _NormalEquations:
    """The normal equations of the differences. The arrays' first axes are ``(groups, folds)``."""

    def __init__(self, basis: PCEBasis, gram: FloatArray, cross: FloatArray, max_iter: int) -> None:
        self.basis, self.gram, self.cross, self.max_iter = basis, gram, cross, max_iter
        self._indices = basis.group_terms[:, None] * FOLD_COUNT + np.arange(FOLD_COUNT)[:, None]
        self._summation = _build_summation_matrix(self._indices, len(basis) * FOLD_COUNT)

    def solve_ridge(self, squares: FloatArray, row_counts: FloatArray) -> FloatArray:
        """Solve, update the priors and noise levels by empirical Bayes, and solve again.

        A term's prior variance grows with the coefficients of its degree pattern, the importance
        of its groups and its own coefficient. There is no threshold, so all outputs take the same
        steps at once, and none affects another.
        """
        basis, total = self.basis, squares / (2 * row_counts)
        log_shares = np.log(total / total.max(axis=0)).reshape(len(total), -1)
        importance = np.exp(basis.incidence_matrix.T @ log_shares).clip(_EPSILON)
        importance = importance.reshape(len(basis), FOLD_COUNT, -1)
        complexity = (basis.degrees.sum(axis=1) * basis.interaction_order).clip(1)[:, None, None]
        prior = 0.3 * importance * total.max(axis=0) / complexity**2
        coefficients = np.zeros_like(prior)
        information, variance = self._update_coefficients(coefficients, prior, noise=0.6 * total)

        by_group = self._expand_to_groups(coefficients)
        explained = np.einsum("gfmk,gfmk->gfk", by_group, 2 * self.cross - self.gram @ by_group)
        used_dof = (self._expand_to_groups(variance) * information).sum(axis=2)
        residual_dof = (row_counts - used_dof).clip(row_counts / 4)
        noise = (squares - explained).clip(1e-10 * squares) / residual_dof
        starts = np.flatnonzero(np.diff(basis.pattern_indices, prepend=-1))
        scale = np.add.reduceat(coefficients**2 / importance, starts)
        scale /= np.add.reduceat(self._sum_over_groups(information) * variance, starts).clip(1e-3)
        prior = scale[basis.pattern_indices] * importance
        prior += _TERM_PRIOR_WEIGHT * (coefficients**2 - prior)
        self._update_coefficients(coefficients, prior, noise)
        return coefficients

    def _update_coefficients(
        self, coefficients: FloatArray, prior: FloatArray, noise: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Run preconditioned conjugate gradients in place. Near-orthogonal terms converge fast.

        Return each group's information on its terms, and the terms' posterior variances.
        """
        weights, penalty = 1 / noise[:, :, None], 1 / prior.clip(_EPSILON**2)
        information = np.diagonal(self.gram, axis1=2, axis2=3)[..., None] * weights
        variance = 1 / (self._sum_over_groups(information) + penalty)

        def apply_matrix(x: FloatArray) -> FloatArray:
            by_group = self.gram @ self._expand_to_groups(x) * weights
            return self._sum_over_groups(by_group) + penalty * x

        dot = partial(np.einsum, "tfk,tfk->fk")
        residual = self._sum_over_groups(self.cross * weights)
        if coefficients.any():
            residual -= apply_matrix(coefficients)
        direction, previous_norm = np.zeros_like(residual), np.inf
        for _ in range(self.max_iter):
            preconditioned = variance * residual
            norm = dot(residual, preconditioned).clip(_EPSILON)
            direction, previous_norm = preconditioned + norm / previous_norm * direction, norm
            product = apply_matrix(direction)
            step = norm / dot(direction, product).clip(_EPSILON)
            coefficients += step * direction
            residual -= step * product
        return information, variance

    def _expand_to_groups(self, by_term: FloatArray) -> FloatArray:
        """Map the axes ``(terms, folds)`` to ``(groups, folds, the group's terms)``."""
        return by_term.reshape(-1, by_term.shape[-1]).take(self._indices, axis=0)

    def _sum_over_groups(self, by_group: FloatArray) -> FloatArray:
        """Apply the transpose of `_expand_to_groups`."""
        sums = self._summation @ by_group.reshape(-1, by_group.shape[-1])
        return sums.reshape(len(self.basis), FOLD_COUNT, -1)


def _build_summation_matrix(indices: IndexArray, size: int) -> sparse.csc_array:
    """Return the matrix that adds value ``i`` to element ``indices.flat[i]`` of ``size`` totals."""
    count = indices.size
    return sparse.csc_array((np.ones(count), indices.ravel(), np.arange(count + 1)), (size, count))
