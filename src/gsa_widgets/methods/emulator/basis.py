"""Each input's basis functions, which have mean 0 under its marginal, and its quadrature rule.

Orthonormal polynomials describe a smooth effect, and cosines of the input's rank a kinked one.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy.special import ndtr, ndtri

from ..._types import BoolArray, EncodedRows, FloatArray
from ...inputs.space import InputSpace

POLYNOMIAL_COUNT, COSINE_COUNT = 9, 15
FUNCTION_COUNT = POLYNOMIAL_COUNT + COSINE_COUNT
#: The trapezoidal rule on these normal scores converges geometrically for a smooth integrand.
_NODE_SCORES = np.linspace(-5.5, 5.5, 221)
#: A bounded input that is more skewed than this enters by its normal score, as unbounded ones do.
_MAX_SKEWNESS = 1.0


@dataclass(frozen=True, eq=False)
class InputBasis:
    """The functions of all inputs. ``nodes`` and ``weights`` have the shape ``(nodes, inputs)``."""

    space: InputSpace
    nodes: EncodedRows
    weights: FloatArray
    uses_score: BoolArray
    #: The mean and standard deviation of each input's coordinate.
    moments: FloatArray
    #: For each input, the map from its raw functions, the first of which is 1, to its basis.
    transforms: FloatArray

    def evaluate_functions(self, rows: EncodedRows) -> FloatArray:
        """Return the basis at ``rows``, with shape ``(inputs, rows, FUNCTION_COUNT)``."""
        return self.evaluate_raw_functions(rows) @ self.transforms

    def compute_coordinates(self, rows: EncodedRows) -> tuple[FloatArray, FloatArray]:
        """Return each cell's standardized value or normal score, and its mid-rank."""
        ranks = self.space.cdf(rows)
        if not self.space.is_continuous.all() or self.space.data is not None:
            ranks = (ranks + self.space.cdf(rows, strict=True)) / 2
        scores = ndtri(ranks).clip(*_NODE_SCORES[[0, -1]])
        values = (np.where(self.uses_score, scores, rows) - self.moments[0]) / self.moments[1]
        return np.nan_to_num(values), ranks

    def evaluate_raw_functions(self, rows: EncodedRows) -> FloatArray:
        values, ranks = self.compute_coordinates(rows)
        raw = np.empty((len(self.space), FUNCTION_COUNT + 1, len(rows)))
        raw[:, 0] = 1
        for degree in range(POLYNOMIAL_COUNT):
            np.multiply(raw[:, degree], values.T, out=raw[:, degree + 1])
        cosines = chebvander(np.cos(np.pi * ranks.T), COSINE_COUNT)[..., 1:]
        raw[:, -COSINE_COUNT:] = np.sqrt(2) * cosines.transpose(0, 2, 1)
        raw[:, -1] = np.where(np.isnan(rows.T), 1e3, raw[:, -1])  # A missing value has no neighbor.
        for j in np.flatnonzero(self.space.is_nominal):
            levels = self.nodes[np.argsort(-self.weights[:, j], kind="stable"), j][:FUNCTION_COUNT]
            raw[j, 1:] = ~(rows[:, j] != levels[:, None]) * (self.weights[:, j] > 0).sum() ** 0.5
            raw[j, 1 + np.count_nonzero(self.weights[:, j]) :] = 0
        return raw.transpose(0, 2, 1)


def build_input_basis(space: InputSpace) -> InputBasis:
    d = len(space)
    nodes = space.quantile(np.repeat(ndtr(_NODE_SCORES)[:, None], d, axis=1))
    weights = _compute_weights(space, nodes)

    def standardize(values: FloatArray) -> tuple[FloatArray, FloatArray]:
        mean = np.nansum(weights * values, axis=0)
        sd = np.sqrt(np.nansum(weights * (values - mean) ** 2, axis=0))
        moments = np.array([mean, np.where(sd > 0, sd, 1)])
        return (values - mean) / moments[1], moments

    skewness = np.nansum(weights * standardize(nodes.astype(float))[0] ** 3, axis=0)
    uses_score = ~np.isfinite(space.support).all(axis=0) | (np.abs(skewness) > _MAX_SKEWNESS)
    transforms = np.tile(np.eye(FUNCTION_COUNT + 1)[:, 1:], (d, 1, 1))
    moments = np.array([np.zeros(d), np.ones(d)])
    basis = InputBasis(space, nodes, weights, uses_score, moments, transforms)
    moments[:] = standardize(basis.compute_coordinates(nodes)[0])[1]
    for j, raw in enumerate(basis.evaluate_raw_functions(nodes)):
        transforms[j, 0] = -weights[:, j] @ raw[:, 1:]
        if not space.is_nominal[j]:
            level_count = len(np.unique(raw[weights[:, j] > 0, 1]))
            size = min(POLYNOMIAL_COUNT + 1, level_count)
            triangle = np.linalg.qr(np.sqrt(weights[:, [j]]) * raw[:, :size], mode="r")
            transforms[j, :, :POLYNOMIAL_COUNT] = 0
            transforms[j, :size, : size - 1] = np.linalg.inv(triangle)[:, 1:]
    return basis


def _compute_weights(space: InputSpace, nodes: EncodedRows) -> FloatArray:
    """Return trapezoidal weights, or each level's probability at its first node."""
    below, up_to = space.cdf(nodes, strict=True), space.cdf(nodes)
    weights = np.tile(np.exp(-(_NODE_SCORES[:, None] ** 2) / 2), len(space))
    for j in np.flatnonzero((up_to > below).any(axis=0)):
        first = np.unique(up_to[:, j], return_index=True)[1]
        weights[:, j] = 0
        weights[first, j] = np.diff(np.r_[0, (up_to[first[:-1], j] + below[first[1:], j]) / 2, 1])
    return weights / weights.sum(axis=0)
