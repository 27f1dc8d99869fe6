"""Gaussian process regression with a length scale for each column (Rasmussen and Williams, 2006).

The kernel is a squared exponential plus an additive term for each column. Alone, the first takes a
kinked or oscillating main effect for noise. scikit-learn has no additive kernel, and builds an
array of shape ``(rows, rows, columns)`` for each gradient, where two matrix products suffice.
"""

from typing import Any, Self

import numpy as np
from scipy import linalg, optimize
from sklearn.base import BaseEstimator, RegressorMixin

from .._types import FloatArray

_MAX_LIKELIHOOD_ROWS, _MAX_ITERATIONS, _PREDICTION_CHUNK_ROWS = 200, 40, 512
_LOG_SCALE_BOUNDS, _LOG_NOISE_BOUNDS = (-9, 1.5), (-16, 4)
#: The rate of an exponential prior on each scale, which switches unused columns off.
_SCALE_PRIOR_RATE = 1.0
#: The centers and the width of the additive terms' Gaussian basis, in standard deviations.
_BASIS_CENTERS, _BASIS_WIDTH = np.linspace(-2.4, 2.4, 13), 0.3


class GaussianProcess(RegressorMixin, BaseEstimator):
    """The posterior mean, for standardized rows. Several outputs share the kernel."""

    def fit(self, rows: FloatArray, y: Any) -> Self:
        self.intercept_, width = y.mean(axis=0), rows.shape[1]
        y, basis = y - self.intercept_, _expand_columns(rows)
        sample = (array[:_MAX_LIKELIHOOD_ROWS] for array in (rows, basis, y.reshape(len(y), -1)))
        parameters = optimize.minimize(
            _compute_negative_log_posterior,
            np.log([*np.full(2 * width, width**-0.5), 0.1]),
            tuple(sample),
            method="L-BFGS-B",
            jac=True,
            bounds=[*[_LOG_SCALE_BOUNDS] * (2 * width), _LOG_NOISE_BOUNDS],
            options={"maxfun": _MAX_ITERATIONS, "ftol": 1e-4},
        ).x
        self.scale_, amplitudes, noise = _split_parameters(parameters)
        self.rows_, basis = rows * self.scale_, basis * amplitudes
        covariance = _compute_kernel(self.rows_, self.rows_) + basis @ basis.T
        self.weights_ = linalg.cho_solve(linalg.cho_factor(covariance + noise * np.eye(len(y))), y)
        self.basis_weights_ = (basis * amplitudes).T @ self.weights_
        return self

    def predict(self, rows: FloatArray) -> FloatArray:
        values = [
            _compute_kernel(chunk * self.scale_, self.rows_) @ self.weights_
            + _expand_columns(chunk) @ self.basis_weights_
            for chunk in np.array_split(rows, len(rows) // _PREDICTION_CHUNK_ROWS + 1)
        ]
        return np.concatenate(values) + self.intercept_


def _split_parameters(parameters: FloatArray) -> tuple[FloatArray, FloatArray, float]:
    """Return the inverse length scales, each basis function's amplitude, and the noise variance."""
    scale, amplitudes = np.exp(parameters[:-1]).reshape(2, -1)
    return scale, amplitudes.repeat(len(_BASIS_CENTERS)), np.exp(parameters[-1])


def _compute_exponential(exponents: FloatArray) -> FloatArray:
    """Exponentiate in place, avoiding subnormal numbers, which slow every later product."""
    return np.exp(exponents.clip(-50, 0, out=exponents), out=exponents)


def _expand_columns(rows: FloatArray) -> FloatArray:
    distances = (rows.clip(*_BASIS_CENTERS[[0, -1]])[:, :, None] - _BASIS_CENTERS) / _BASIS_WIDTH
    return _compute_exponential(distances * distances / -2).reshape(len(rows), -1)


def _compute_kernel(first: FloatArray, second: FloatArray) -> FloatArray:
    exponents = first @ second.T
    exponents -= (first**2).sum(axis=1)[:, None] / 2
    exponents -= (second**2).sum(axis=1) / 2
    return _compute_exponential(exponents)


def _compute_negative_log_posterior(
    parameters: FloatArray, rows: FloatArray, basis: FloatArray, y: FloatArray
) -> tuple[float, FloatArray]:
    """Return the loss of the log ``parameters`` and its gradient. The variance is profiled."""
    scale, amplitudes, noise = _split_parameters(parameters)
    rows, basis = rows * scale, basis * amplitudes
    kernel = _compute_kernel(rows, rows)
    factor = linalg.cholesky(kernel + basis @ basis.T + noise * np.eye(len(y)), lower=True)
    inverse = linalg.lapack.dpotri(factor, lower=True)[0]
    inverse = inverse + inverse.T - np.diag(inverse.diagonal())
    weights = inverse @ y
    variance = (weights * y).mean() + 1e-30
    loss = len(y) * np.log(variance) / 2 + np.log(factor.diagonal()).sum()
    # Twice the derivative of the loss by each entry of the covariance.
    slopes = inverse - weights @ (weights.T / (variance * y.shape[1]))
    by_amplitude = (basis * (slopes @ basis)).sum(axis=0).reshape(len(scale), -1).sum(axis=1)
    by_noise = noise * np.trace(slopes) / 2
    slopes *= kernel
    by_scale = (rows * (slopes @ rows)).sum(axis=0) - slopes.sum(axis=1) @ rows**2
    penalty = _SCALE_PRIOR_RATE * np.exp(parameters[:-1])
    return loss + penalty.sum(), np.append(np.append(by_scale, by_amplitude) + penalty, by_noise)
