"""A Gaussian process for one output, at one value of its hyperparameters."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from ..._types import FloatArray
from .basis import InputBasis
from .likelihood import (
    Hyperparameters,
    apply_warp,
    compute_warp_slopes,
    create_posterior,
    factorize_covariance,
)

#: A prior draw mixes this many random products of one function of each input.
_RANDOM_PRODUCT_COUNT = 64


@dataclass(frozen=True, eq=False)
class Expansion:
    """Functions ``offset + sum_r weights_r prod_j (1 + f_jr) + sum_j g_j``, in warped units.

    ``factors`` and ``main_effects`` are the coefficients of f and g in each input's basis. The last
    axis of ``weights`` and ``main_effects`` is along the functions.
    """

    factors: FloatArray
    weights: FloatArray
    main_effects: FloatArray
    offset: float
    warp: float

    def select_functions(self, selection: slice) -> "Expansion":
        weights, main_effects = self.weights[:, selection], self.main_effects[..., selection]
        is_used = weights.any(axis=1)
        factors = np.ascontiguousarray(self.factors[..., is_used])
        return replace(self, factors=factors, weights=weights[is_used], main_effects=main_effects)

    def evaluate_latent(self, functions: FloatArray) -> FloatArray:
        """Return the warped values, shape ``(rows, functions)``, given the rows' basis."""
        product = np.ones((functions.shape[1], len(self.weights)))
        for values, coefficients in zip(functions, self.factors, strict=True):
            factor = values @ coefficients
            factor += 1
            product *= factor
        return product @ self.weights + (functions @ self.main_effects).sum(axis=0) + self.offset


@dataclass(frozen=True, eq=False)
class Process:
    """The process conditioned on ``y``, in [0, 1], at rows with the basis ``functions``."""

    parameters: Hyperparameters
    functions: FloatArray
    y: FloatArray

    @cached_property
    def cholesky(self) -> FloatArray:
        kernel = self.parameters.compute_kernel(self.functions, self.functions)
        return factorize_covariance(kernel, self.parameters.nugget)

    @cached_property
    def z(self) -> FloatArray:
        return apply_warp(self.y, self.parameters.warp)

    @cached_property
    def weights(self) -> FloatArray:
        return linalg.cho_solve((self.cholesky, True), self.z - self.z.mean())

    @cached_property
    def scale(self) -> float:
        """The standard deviation that multiplies the kernel."""
        return float(np.sqrt(self.weights @ (self.z - self.z.mean()) / len(self.z)))

    @property
    def noise_variance(self) -> float:
        """The mean variance of ``y`` that the nugget explains."""
        slopes = compute_warp_slopes(self.y, self.parameters.warp)
        return float(self.parameters.nugget * self.scale**2 * (slopes**2).mean())

    @cached_property
    def leave_one_out(self) -> tuple[FloatArray, FloatArray]:
        """Each warped output's prediction from the others, and its sd (Dubrule, 1983)."""
        precision = linalg.lapack.dpotri(self.cholesky, lower=True)[0].diagonal()
        return self.z - self.weights / precision, self.scale / np.sqrt(precision)

    def build_expansion(
        self, draw_count: int, rng: np.random.Generator, spread: float = 1
    ) -> Expansion:
        """Return the posterior mean, then antithetic pairs of draws by Matheron's rule."""
        (product, additive), (d, n, size) = self.parameters.spectra[..., None], self.functions.shape
        count, pair_count = _RANDOM_PRODUCT_COUNT * bool(draw_count), draw_count // 2
        prior = Expansion(
            np.sqrt(product) * rng.choice([-1, 1], (d, size, count)),
            rng.standard_normal((count, pair_count)) / np.sqrt(max(count, 1)),
            np.sqrt(additive) * rng.standard_normal((d, size, pair_count)),
            0,
            0,
        )
        noise = np.sqrt(self.parameters.nugget) * rng.standard_normal((n, pair_count))
        updates = linalg.cho_solve(
            (self.cholesky, True), prior.evaluate_latent(self.functions) + noise
        )
        identity = np.eye(pair_count) * self.scale * spread
        signs = np.hstack([np.zeros((pair_count, 1)), identity, -identity])
        weights, transposed = (
            self.weights[:, None] - updates @ signs,
            self.functions.transpose(0, 2, 1),
        )
        return Expansion(
            np.concatenate([product * transposed, prior.factors], axis=2),
            np.vstack([weights, prior.weights @ signs]),
            additive * (transposed @ weights) + prior.main_effects @ signs,
            self.z.mean(),
            self.parameters.warp,
        )


def fit_process(basis: InputBasis, functions: FloatArray, y: FloatArray) -> Process:
    posterior = create_posterior(basis, functions, y)
    return Process(posterior.decode_parameters(posterior.find_mode()), functions, y)
