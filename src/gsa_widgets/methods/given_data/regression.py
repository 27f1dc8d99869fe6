"""Least squares that supports nominal inputs, missing values and more inputs than rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from ..._types import BoolArray, EncodedRows, FloatArray, IndexArray, KeyArray
from ...designs.hashing import hash_cells, mix_bits
from .ranks import iter_chunks
from .sample import GivenDataSample

#: With more terms than this, or nearly as many as rows, only selected inputs are fitted.
MAX_TERMS = 2000
_MAX_LEVELS = 200
_CHUNK_CELLS = 1 << 19
_MAX_SELECTED_TERMS, _MAX_SELECTION_ROWS = 50, 2000
#: Eigenvalues of the Gram matrix below this fraction of the largest are treated as zero.
_COLLINEARITY_TOLERANCE = 1e-11


@dataclass(frozen=True, eq=False)
class DesignMatrixChunk:
    """Rows of the matrix A = ``[values, indicators - offsets]``, with ``indicators`` sparse."""

    values: FloatArray
    indicators: sparse.csr_array
    offsets: FloatArray

    def multiply_matrix(self, weights: FloatArray | sparse.csr_array) -> FloatArray:
        """Return ``A @ weights``."""
        slope_count = self.values.shape[1]
        product = self.values @ weights[:slope_count]
        if len(self.offsets):
            product += self.indicators @ weights[slope_count:]
            product -= self.offsets @ weights[slope_count:]
        return product

    def multiply_transposed(self, y: FloatArray) -> FloatArray:
        """Return ``A.T @ y``."""
        lower = self.indicators.T @ y - np.outer(self.offsets, y.sum(axis=0))
        return np.vstack([self.values.T @ y, lower])

    def compute_gram(self) -> FloatArray:
        """Return ``A.T @ A``."""
        left, offsets = self.multiply_transposed(self.values), self.offsets
        shift = np.outer(offsets, self.indicators.sum(axis=0) - len(self.values) * offsets / 2)
        lower_right = (self.indicators.T @ self.indicators).toarray() - shift - shift.T
        return np.hstack([left, np.vstack([left[self.values.shape[1] :].T, lower_right])])

    def compute_row_dots(self, other: FloatArray) -> FloatArray:
        """Return ``vecdot(A, other)``."""
        left, right = np.split(other, [self.values.shape[1]], axis=1)
        indicator_dots = self.indicators.multiply(right).sum(axis=1) - right @ self.offsets
        return np.vecdot(self.values, left) + indicator_dots


class RegressionTerms:
    """The standardized columns of a regression on the ``is_selected`` inputs that vary in ``x``.

    Term ``t`` encodes input ``input_indices[t]``. The first ``slope_count`` terms are numeric and
    mean-imputed. The rest are indicators of ``levels``, which may be NaN. ``is_pooled`` marks the
    inputs whose rarest levels are merged.
    """

    def __init__(self, x: EncodedRows, is_nominal: BoolArray, is_selected: BoolArray) -> None:
        n, d = x.shape
        mean, std, missing_rate = _compute_moments(x)
        is_numeric = is_selected & ~is_nominal
        numeric = np.flatnonzero(is_numeric & (std > 0))
        incomplete = np.flatnonzero(is_numeric & (missing_rate > 0) & (missing_rate < 1))
        indicators = [(incomplete, np.full(len(incomplete), np.nan), missing_rate[incomplete])]
        is_pooled, max_levels = np.zeros(d, bool), min(_MAX_LEVELS, n // 8)
        for j in np.flatnonzero(is_selected & is_nominal):
            levels, counts = np.unique(x[:, j], return_counts=True)
            is_pooled[j] = len(levels) > max(max_levels, 2)
            # The reference level is the first, or the pool of rare levels.
            is_kept = np.arange(len(levels)) > 0
            if is_pooled[j]:
                is_kept = counts > np.sort(counts)[-max_levels - 1]
            indicators.append((np.full(is_kept.sum(), j), levels[is_kept], counts[is_kept] / n))
        inputs, self.levels, p = map(np.concatenate, zip(*indicators, strict=True))
        self.is_selected, self.is_pooled = is_selected, is_pooled
        self.input_indices, self.slope_count = np.append(numeric, inputs), len(numeric)
        self.mean = np.append(mean[numeric], p)
        self.std = np.append(std[numeric], np.sqrt(p * (1 - p)))
        self._indicator_inputs, inverse = np.unique(inputs, return_inverse=True)
        self._indicator_keys = pd.Index(_hash_levels(inverse, self.levels))

    def __len__(self) -> int:
        return len(self.input_indices)

    def encode_rows(self, x: EncodedRows) -> DesignMatrixChunk:
        numeric, binary = slice(self.slope_count), slice(self.slope_count, None)
        values = x.take(self.input_indices[numeric], axis=1).astype(float, copy=False)
        values -= self.mean[numeric]
        values /= self.std[numeric]
        if np.isnan(self.levels).any():
            values[np.isnan(values)] = 0
        levels = x.take(self._indicator_inputs, axis=1)
        keys = _hash_levels(np.arange(levels.shape[1]), levels)
        terms = self._indicator_keys.get_indexer(keys.ravel()).reshape(keys.shape)
        is_found, scale = terms >= 0, 1 / self.std[binary]
        row_starts, terms = np.append(0, is_found.sum(axis=1).cumsum()), terms[is_found]
        indicators = sparse.csr_array((scale[terms], terms, row_starts), (len(x), len(scale)))
        return DesignMatrixChunk(values, indicators, self.mean[binary] * scale)

    def iter_encoded_chunks(self, x: EncodedRows) -> Iterator[tuple[slice, DesignMatrixChunk]]:
        # Products with a (terms, terms) matrix are efficient only on many rows at once.
        step = max(_CHUNK_CELLS // max(len(self), 1), 1024 if len(self) <= MAX_TERMS else 1)
        for start in range(0, len(x), step):
            yield slice(start, start + step), self.encode_rows(x[start : start + step])


def _hash_levels(inputs: IndexArray, levels: EncodedRows) -> KeyArray:
    """Hash (input, level) pairs, treating all NaNs as equal."""
    levels = np.where(np.isnan(levels), np.inf, levels + 0.0)
    return hash_cells(levels, mix_bits(inputs.astype(np.uint64) + 1))


def _compute_moments(x: EncodedRows) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return each column's mean, standard deviation after mean imputation, and missing rate."""
    n, d = x.shape
    low, high = np.fmin.reduce(x).astype(float), np.fmax.reduce(x).astype(float)
    scale = np.where(high > low, high - low, 1)
    missing_counts, sums, squares = np.zeros((3, d))
    for rows in iter_chunks(np.arange(n), d):
        chunk = (x[rows[0] : rows[-1] + 1] - low) / scale
        if (is_missing := np.isnan(chunk)).any():
            chunk[is_missing] = 0
            missing_counts += is_missing.sum(axis=0)
        sums += chunk.sum(axis=0)
        squares += np.einsum("nj,nj->j", chunk, chunk)
    mean = sums / (n - missing_counts).clip(1)
    std = np.sqrt((squares - mean * sums).clip(0) / n)
    return low + mean * scale, std * scale, missing_counts / n


class LinearFit:
    """The regression of the standardized ``y`` on ``terms``, with correlation matrix ``gram``."""

    def __init__(
        self, sample: GivenDataSample, terms: RegressionTerms, rows: slice, outputs: IndexArray
    ) -> None:
        self.context, self.terms, self.output_indices = sample.context, terms, outputs
        self.x, y = sample.x[rows], sample.standardized_outputs[outputs, rows].T
        scale = np.where(np.ptp(y, axis=0) > 0, y.std(axis=0), np.nan)
        self.y = (y - y.mean(axis=0)) / scale
        self.output_std = scale * sample.output_std[outputs]
        self.gram, products = np.zeros((len(terms), len(terms))), np.zeros((len(terms), len(scale)))
        for chunk_rows, chunk in terms.iter_encoded_chunks(self.x):
            sample.context.raise_if_cancelled()
            self.gram += chunk.compute_gram()
            products += chunk.multiply_transposed(self.y[chunk_rows])
        self.gram /= len(y)
        eigenvalues, eigenvectors = np.linalg.eigh(self.gram)
        is_nonzero = eigenvalues > _COLLINEARITY_TOLERANCE * eigenvalues.max(initial=0)
        basis, self.null_space = eigenvectors[:, is_nonzero], eigenvectors[:, ~is_nonzero]
        self.gram_inverse = (basis / eigenvalues[is_nonzero]) @ basis.T
        self.coefficients = self.gram_inverse @ products / len(y)
        self.residual_dof = len(y) - 1 - basis.shape[1]
        self.r2 = (self.coefficients * (self.gram @ self.coefficients)).sum(axis=0).clip(0, 1)


def iter_linear_fits(sample: GivenDataSample) -> Iterator[LinearFit]:
    """Yield one fit of all outputs or, with too few rows, one per output on selected inputs.

    Selection and fitting use disjoint rows, which avoids selection bias.
    """
    x, y, is_nominal = sample.x, sample.standardized_outputs, sample.context.space.is_nominal
    (n, d), outputs = x.shape, np.arange(len(y))
    terms = RegressionTerms(x, is_nominal, np.ones(d, bool))
    if len(terms) <= min(MAX_TERMS, n - max(3, n // 10)):
        yield LinearFit(sample, terms, slice(None), outputs)
        return
    split = min(n // 2, _MAX_SELECTION_ROWS)
    candidates = np.empty((split, len(terms)), np.float32)
    for rows, chunk in terms.iter_encoded_chunks(x[:split]):
        candidates[rows] = np.hstack([chunk.values, chunk.indicators.toarray() - chunk.offsets])
    candidates -= candidates.mean(axis=0)
    for k in outputs:
        sample.context.raise_if_cancelled()
        is_selected = _select_inputs(candidates, y[k, :split], terms.input_indices, d)
        selected_terms = RegressionTerms(x[split:], is_nominal, is_selected)
        yield LinearFit(sample, selected_terms, slice(split, None), outputs[k : k + 1])


def _select_inputs(candidates: FloatArray, y: FloatArray, inputs: IndexArray, d: int) -> BoolArray:
    """Select inputs by orthogonal matching pursuit, until the best term is no better than noise."""
    n, norms = len(y), np.sqrt(np.einsum("nt,nt->t", candidates, candidates)).clip(1e-6)
    is_selected, term_counts = np.zeros(d, bool), np.bincount(inputs, minlength=d)
    y = residuals = y - y.mean()
    active: list[int] = []
    while len(active) < _MAX_SELECTED_TERMS and residuals @ residuals > _COLLINEARITY_TOLERANCE * n:
        scores = np.abs(residuals.astype(np.float32) @ candidates) / norms
        best = int(scores.argmax())
        threshold = np.sqrt(np.log(len(inputs)) * 2 * (residuals @ residuals) / n)
        remaining_terms = n // 4 - term_counts[is_selected].sum()
        if (active and scores[best] < threshold) or term_counts[inputs[best]] > remaining_terms:
            break
        active.append(best)
        is_selected[inputs[best]] = True
        basis = candidates[:, active].astype(float)
        residuals = y - basis @ np.linalg.lstsq(basis, y)[0]
    return is_selected
