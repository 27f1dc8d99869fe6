"""Which candidate to run next: the one that most reduces the error of the Sobol indices.

To first order, an index's error is an integral of the emulator's error against a known function,
so its posterior variance does not depend on the output of the next run (as in Bayesian quadrature).
The integrated variance of the emulator (Sacks et al., 1989) covers the second order.
"""

from functools import partial

import numpy as np
from scipy import linalg

from ..._types import FloatArray
from .likelihood import compute_warp_slopes, invert_warp
from .process import Process


class Acquisition:
    """The posterior covariance of the ``candidates`` with the quantities whose error matters.

    ``reference`` is a sample of the inputs. Both are given by their basis functions.
    """

    def __init__(self, process: Process, reference: FloatArray, candidates: FloatArray) -> None:
        parameters = self._parameters = process.parameters
        self._candidates = candidates
        whitened, self._whitened = (
            linalg.solve_triangular(
                process.cholesky, parameters.compute_kernel(process.functions, x), lower=True
            )
            for x in (reference, candidates)
        )
        prior_variances = parameters.compute_variances(candidates)
        self._floor = parameters.nugget + 1e-10 * prior_variances
        self._variances = prior_variances - (self._whitened**2).sum(axis=0)
        covariance = parameters.compute_kernel(reference, candidates) - whitened.T @ self._whitened
        if len(process.y):
            slopes, functionals = _linearize_indices(process, reference)
            variances = parameters.compute_variances(reference) - (whitened**2).sum(axis=0)
            error = process.scale**2 * (slopes**2 * variances).mean().clip(1e-12)
            covariance *= slopes[:, None]
            weight = np.sqrt(error / len(slopes))
            covariance = np.vstack([functionals @ covariance, weight * covariance])
        self._covariance = covariance

    def compute_gains(self) -> FloatArray:
        """Return the squared error that each candidate removes, relative to the best."""
        gains = np.einsum("ij,ij->j", self._covariance, self._covariance)
        gains /= self._variances.clip(0) + self._floor
        return gains / gains.max().clip(1e-300)

    def add_run(self, index: int) -> None:
        """Condition on a run of the candidate at ``index``."""
        sd = np.sqrt(max(self._variances[index], 0) + self._floor[index])
        prior = self._parameters.compute_kernel(self._candidates, self._candidates[:, [index]])[
            :, 0
        ]
        update = (prior - self._whitened[:, index] @ self._whitened) / sd
        self._whitened = np.vstack([self._whitened, update])
        self._variances -= update**2
        column = self._covariance[:, index] / sd
        linalg.blas.dger(-1, update, column, a=self._covariance.T, overwrite_a=True)


def _linearize_indices(process: Process, reference: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the standardized output's slope by the warped one, and the indices' by that output."""
    mean = process.build_expansion(0, np.random.default_rng(0))
    unwarp = partial(invert_warp, warp=mean.warp)
    z, weights = mean.evaluate_latent(reference)[:, 0], mean.weights[:, 0]
    product = np.ones((len(z), len(weights)))
    for values, coefficients in zip(reference, mean.factors, strict=True):
        product *= 1 + values @ coefficients
    y, effects = unwarp(z), []
    for values, coefficients, main in zip(reference, mean.factors, mean.main_effects, strict=True):
        factor, additive = values @ coefficients, values @ main[:, 0]
        effects.append(unwarp(z.mean() + factor @ weights + additive))
        effects.append(y - unwarp(z - (product * factor / (1 + factor)) @ weights - additive))
    sd = max(y.std(), 1e-12)
    scaled = np.array([y, *effects]) / sd
    scaled -= scaled.mean(axis=1, keepdims=True)
    functionals = 2 * (scaled[1:] - scaled[1:].var(axis=1, keepdims=True) * scaled[0]) / len(z)
    return compute_warp_slopes(y, mean.warp) / sd, functionals
