"""Exact conditional sampling of a Gaussian mixture, for a chain of nested conditioning sets.

A component is drawn from its posterior given z_S. Within it, an unconditional draw z' is
corrected by Matheron's rule, z = z' + C[:, S] C[S, S]^-1 (z_S - z'_S) (Journel and Huijbregts,
1978). With C factored in the order in which columns become given, one Cholesky factor serves the
whole chain, and all stops share z'.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.linalg.lapack import dtrtri
from scipy.special import ndtr, ndtri

from ..._types import FloatArray, IndexArray
from .block import Chain, sample_exponential_race

_MIN_DTRTRI_SIZE = 8
_MIN_SHARED_ROWS = 32
#: Draws are rounded to this grid, so that their bits do not depend on the size of a batch.
_ROUNDING_SCALE = 2.0**24


def round_to_grid(z: FloatArray) -> FloatArray:
    """Round ``z`` in place to multiples of ``1 / _ROUNDING_SCALE``."""
    z *= _ROUNDING_SCALE
    np.rint(z, out=z)
    z *= 1 / _ROUNDING_SCALE
    return z


@dataclass(frozen=True, eq=False)
class GaussianMixture:
    """``K`` components over ``s`` scores, with ``means`` of shape ``(K, s)``."""

    weights: FloatArray
    means: FloatArray
    covariances: FloatArray

    @staticmethod
    def from_covariance(covariance: FloatArray, count: int = 1) -> GaussianMixture:
        """Create ``count`` identical components with mean 0."""
        weights, means = np.full(count, 1 / count), np.zeros((count, len(covariance)))
        return GaussianMixture(weights, means, np.tile(covariance, (count, 1, 1)))

    @cached_property
    def cholesky_factors(self) -> FloatArray:
        return np.linalg.cholesky(self.covariances)

    def compute_log_density(self, z: FloatArray) -> FloatArray:
        """Return each component's log density up to a constant, shape ``(n, K)``."""
        whitened = _invert_triangular(self.cholesky_factors) @ (z.T - self.means[:, :, None])
        logs = _compute_log_diagonal(self.cholesky_factors).sum(axis=1, keepdims=True)
        return (-0.5 * np.einsum("ksn,ksn->kn", whitened, whitened) - logs).T

    def compute_quantiles(self, j: int, probabilities: FloatArray) -> FloatArray:
        """Return the quantiles of score ``j`` under the mixture."""
        means, sds = self.means[:, j], np.sqrt(self.covariances[:, j, j])
        grid = np.sort((means[:, None] + sds[:, None] * np.linspace(-5, 5, 31)).ravel())
        cdf = ndtr((grid[:, None] - means) / sds) @ self.weights
        return np.interp(ndtri(probabilities), ndtri(cdf.clip(1e-12, 1 - 1e-12)), grid)

    def draw_chain(
        self, z: FloatArray, chain: Chain, u: FloatArray, normals: FloatArray, log_given: FloatArray
    ) -> tuple[FloatArray, IndexArray]:
        """Return conditional draws, shape ``(n, stops, s)``, and the component of each.

        ``z`` has shape ``(n, 1, s)``, or ``(n, K, s)`` if the given values differ by component.
        NaN is never conditioned on. ``u`` selects the component, and ``normals`` the scores.
        ``log_given``, the log likelihood of any other evidence, broadcasts to ``(n, stops, K)``.
        """
        steps, stops = chain
        missing = np.isnan(z[:, 0])
        z = np.nan_to_num(z)
        if len(steps) == 1 and not (missing & (steps < stops.max())).any():
            return self._draw_complete_chain(z, chain, u, normals, log_given)
        steps = np.where(missing, stops.max(), steps.clip(max=stops.max()))
        # Rows with a frequent pattern of steps share a factorization. The others need one each.
        patterns = pd.factorize(np.array([row.tobytes() for row in steps], object))[0]
        patterns[np.bincount(patterns)[patterns] < _MIN_SHARED_ROWS] = -1
        components = np.empty((len(z), len(stops)), int)
        drawn = np.empty((*components.shape, self.means.shape[1]))
        logs = np.broadcast_to(log_given, (*components.shape, len(self.means)))
        for pattern in np.unique(patterns):
            i = np.flatnonzero(patterns == pattern)
            chain = Chain(steps[i if pattern < 0 else i[:1]], stops)
            drawn[i], components[i] = self._draw_complete_chain(
                z[i], chain, u[i], normals[i], logs[i]
            )
        return drawn, components

    def _draw_complete_chain(
        self, z: FloatArray, chain: Chain, u: FloatArray, normals: FloatArray, log_given: FloatArray
    ) -> tuple[FloatArray, IndexArray]:
        steps, stops = chain
        order = np.argsort(steps, axis=1, kind="stable")
        order = order[:, : (steps < stops.max()).sum(axis=1).max()]
        given = Chain(np.take_along_axis(steps, order, axis=1), stops).kept.astype(float)
        centered = _reorder_last_axis(z - self.means, order)
        if len(order) > 1:
            factors, innovations = _factor_and_solve(self.covariances, order, centered)
        else:  # One factor per component serves all rows.
            factors = np.linalg.cholesky(self.covariances[:, order[0, :, None], order[0]])[None]
            inverses = _invert_triangular(factors[0])
            innovations = (centered.swapaxes(0, 1) @ inverses.swapaxes(1, 2)).swapaxes(0, 1)
        components = np.zeros((len(u), len(stops)), int)
        if len(self.weights) > 1:
            logs = -0.5 * innovations**2 - _compute_log_diagonal(factors)
            log_likelihood = log_given + given @ logs.swapaxes(1, 2)
            components = sample_exponential_race(log_likelihood, self.weights, u)

        drawn = np.empty((*components.shape, self.means.shape[1]))
        for k in np.flatnonzero(np.bincount(components.ravel())).tolist():
            chosen = components == k
            rows = np.flatnonzero(chosen.any(axis=1))
            prior, observed, cross = self.draw_unconditional(k, normals[rows])
            order_rows = rows if len(order) > 1 else slice(1)
            observed = _reorder_last_axis((observed - self.means[k])[:, None], order[order_rows])
            residual = centered[rows, k] - observed[:, 0]
            if len(order) > 1:
                whiten = _invert_triangular(factors[rows, k])
                change = (residual[:, None] @ whiten.swapaxes(1, 2)) * given[rows]
                shift = change @ (whiten @ cross[order[rows]])
            else:
                change = (residual @ inverses[k].T)[:, None] * given
                shift = np.tensordot(change, inverses[k] @ cross[order[0]], 1)
            is_single = given[order_rows].sum(axis=2, keepdims=True) == 1
            if is_single.any():
                first = np.broadcast_to(order[order_rows, 0], len(rows))
                scores = centered[rows, k, 0] + self.means[k, first]
                exact = self.condition_on_single_score(k, prior, first, scores)
                shift = shift if exact is None else np.where(is_single, exact[:, None], shift)
            drawn[chosen] = (prior[:, None] + shift)[chosen[rows]]
        return round_to_grid(drawn), components

    def draw_unconditional(
        self, k: int, normals: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return draws from component ``k``, their observed scores, and the cross-covariance."""
        prior = self.means[k] + normals @ self.cholesky_factors[k].T
        return prior, prior, self.covariances[k]

    def condition_on_single_score(
        self, k: int, prior: FloatArray, columns: IndexArray, scores: FloatArray
    ) -> FloatArray | None:
        """Return the exact shift of ``prior`` given one score per row; None if it is linear."""
        return None

    def impute_missing(
        self, z: FloatArray, log_given: FloatArray, rng: np.random.Generator
    ) -> FloatArray:
        """Return ``z`` with each NaN drawn given its row. ``log_given`` has shape ``(n, K)``.

        Using the precision matrix, a row with m missing scores needs only an m x m factor.
        """
        z, missing = z.copy(), np.isnan(z)
        precisions, sizes = np.linalg.inv(self.covariances), missing.sum(axis=1)
        half_log_dets = _compute_log_diagonal(self.cholesky_factors).sum(axis=1)
        priors = log_given + np.log(self.weights) - half_log_dets
        for m in np.unique(sizes[sizes > 0]):
            index, cells = np.flatnonzero(sizes == m), self.means.size + len(self.means) * m * m
            for rows in np.array_split(index, min(len(index), 1 + len(index) * cells // 2**19)):
                columns = np.nonzero(missing[rows])[1].reshape(-1, m)
                centered = np.where(missing[rows], 0, z[rows] - self.means[:, None])
                weighted = centered @ precisions
                targets = _reorder_last_axis(weighted.swapaxes(0, 1), columns)
                factors, whitened = _factor_and_solve(precisions, columns, targets)
                squares = np.einsum("kns,kns->nk", centered, weighted) - (whitened**2).sum(axis=2)
                logs = priors[rows] - squares / 2 - _compute_log_diagonal(factors).sum(axis=2)
                k = (logs + rng.gumbel(size=logs.shape)).argmax(axis=1)
                chosen = np.arange(len(rows)), k
                noise = rng.standard_normal(columns.shape) - whitened[chosen]
                shift = (noise[:, None] @ _invert_triangular(factors[chosen]))[:, 0]
                z[rows[:, None], columns] = self.means[k[:, None], columns] + shift
        return z


def _factor_and_solve(
    matrices: FloatArray, order: IndexArray, vectors: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the Cholesky factor L of each matrix in each row's ``order``, and L^-1 vectors."""
    (n, count, c), s = vectors.shape, matrices.shape[1]
    # NumPy has no batched triangular solve, but factoring a bordered matrix does one.
    bordered = np.zeros((n, count, c + 1, c + 1))
    cells = order[:, :, None] * s + order[:, None]
    bordered[..., :c, :c] = matrices.reshape(count, -1).take(cells, 1).swapaxes(0, 1)
    bordered[..., c, :c], bordered[..., c, c] = vectors, 1e100
    factors = np.linalg.cholesky(bordered)
    return factors[..., :c, :c], factors[..., c, :c]


def _invert_triangular(factors: FloatArray) -> FloatArray:
    """Invert lower triangular matrices. Except for tiny ones, a loop of dtrtri is fastest."""
    if factors.shape[-1] < _MIN_DTRTRI_SIZE:
        return np.linalg.inv(factors)
    return np.array([dtrtri(factor.T)[0].T for factor in factors])


def _compute_log_diagonal(factors: FloatArray) -> FloatArray:
    return np.log(np.diagonal(factors, axis1=-2, axis2=-1))


def _reorder_last_axis(z: FloatArray, order: IndexArray) -> FloatArray:
    """Reorder the last axis of ``z``, shape ``(n, K, s)``, by one order or by one per row."""
    return z.take(order[0], 2) if len(order) == 1 else np.take_along_axis(z, order[:, None], 2)
