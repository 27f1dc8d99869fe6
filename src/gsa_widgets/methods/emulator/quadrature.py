"""Exact partial variances of a process's mean, for independent inputs.

A sum of products of one-dimensional functions needs one-dimensional quadrature only (Oakley and
O'Hagan, 2004). A warped mean ``exp(w z)`` is no such sum, but ``exp(w m) (1 + w (z - m))`` is,
where m holds the main effects of z. They differ by the square of the interactions, so the latter
serves as a control variate.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._types import FloatArray
from ...inputs.grouping import Grouping
from .basis import InputBasis
from .likelihood import invert_warp
from .process import Expansion

_CHUNK_CELLS = 1 << 20


@dataclass(frozen=True, eq=False)
class SeparableApproximation:
    """The approximation to the first function of ``expansion``."""

    expansion: Expansion

    @cached_property
    def _main_effects(self) -> FloatArray:
        expansion = self.expansion
        return expansion.factors @ expansion.weights[:, :1] + expansion.main_effects[..., :1]

    @cached_property
    def _mean(self) -> float:
        return self.expansion.offset + self.expansion.weights[:, 0].sum()

    def evaluate_with_expansion(self, functions: FloatArray) -> FloatArray:
        """Return the approximation at rows, then the functions of ``expansion``, as columns."""
        z = self.expansion.evaluate_latent(functions)
        additive, warp = (
            self._mean + (functions @ self._main_effects).sum(axis=0)[:, 0],
            self.expansion.warp,
        )
        values = (np.exp(warp * additive) * (1 + warp * (z[:, 0] - additive)) - 1) / np.expm1(warp)
        return np.column_stack([values, invert_warp(z, warp)])

    def compute_variances(
        self, basis: InputBasis, grouping: Grouping
    ) -> tuple[FloatArray, FloatArray]:
        """Return the whole, first-order and total variances in one array, and the pairs'."""
        expansion, warp, d = self.expansion, self.expansion.warp, len(basis.space)
        functions, is_used = basis.evaluate_functions(basis.nodes), expansion.weights[:, 0] != 0
        weights, factors = expansion.weights[is_used, 0], expansion.factors[..., is_used]
        # z - m is the products, less their main effects and their constant.
        own_effects = (factors @ weights)[..., None] * np.eye(d, d + 1)[:, None]
        scales = np.abs(functions @ own_effects).max(axis=(0, 1)).clip(1) * 2
        terms = 1 + functions @ np.concatenate([factors, own_effects / scales], axis=2)
        terms *= np.exp(warp * (functions @ self._main_effects))
        weights = np.r_[weights, -scales[:-1], 1 / warp + scales[:-1].sum() - weights.sum()]
        means = np.einsum("qj,jqr->jr", basis.weights, terms)
        weights = weights * means.prod(axis=0) * np.exp(warp * self._mean) * warp / np.expm1(warp)
        terms = (terms / means[:, None] - 1) * np.sqrt(basis.weights.T)[..., None]

        count = len(grouping)
        variances, pairs = np.zeros(1 + 2 * count), np.zeros((count, count))
        for chunk in np.array_split(
            np.arange(len(weights)), d * len(weights) ** 2 // _CHUNK_CELLS + 1
        ):
            covariances = np.zeros((count, len(chunk) * len(weights)))
            for group, values in zip(grouping.labels, terms, strict=True):
                covariances[group] += (values[:, chunk].T @ values).ravel() * (
                    1 + covariances[group]
                )
            whole = np.zeros(covariances.shape[1])
            for covariance in covariances:
                whole += covariance * (1 + whole)
            products = np.outer(weights[chunk], weights).ravel()
            totals = covariances / (1 + covariances) @ (products * (1 + whole))
            variances += np.r_[whole @ products, covariances @ products, totals]
            pairs += (covariances * products) @ covariances.T
        return variances, pairs
