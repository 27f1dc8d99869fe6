"""The kernel's hyperparameters, their prior, and their posterior given one output.

The kernel is an ANOVA kernel (Durrande et al., 2013) plus main effects,
``prod_j (1 + k_j) + sum_j a_j``. Each of ``k_j`` and ``a_j`` is a spectrum: a variance for every
basis function of input j. The log spectra are linear in standard normal parameters, some shared by
all inputs and some of one input. The output is warped (Snelson et al., 2004), and the warp is a
parameter too.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, optimize

from ..._types import BoolArray, FloatArray
from .basis import COSINE_COUNT, POLYNOMIAL_COUNT, InputBasis

#: The prior's log variance of a linear term, its change by degree, and its change for a cosine.
_LOG_AMPLITUDE, _LOG_DECAY, _LOG_ROUGHNESS = -2.5, -1.5, -4.0
#: The spectrum of a kink falls with this power of the frequency.
_KINK_EXPONENT = -4
#: The sd of each effect on the log spectra: shared by all inputs, and of one input.
_EFFECT_SCALES = {
    "amplitude": (2.0, 2.5),
    "additivity": (2.0, 1.5),
    "decay": (0.7, 0.7),
    "interaction decay": (0.4, 0.3),
    "roughness": (3.0, 2.5),
    "exponent": (0.7, 0.3),
    "degree": (0.5, 1.0),
}
_LOG_NUGGET, _LOG_NUGGET_SCALE, _WARP_SCALE = -12.0, 5.0, 1.5
#: From a small nugget, the search would end at an interpolation of any noise.
_INITIAL_LOG_NUGGET = -3.0
_OPTIMIZER_OPTIONS = {"maxfun": 150, "ftol": 3e-5, "maxcor": 20}
#: The hyperparameters are fitted to at most this many runs, at equal strides.
_MAX_LIKELIHOOD_RUNS = 256
#: With less, the weights grow until the quadrature of their products loses all its digits.
_JITTER = 1e-9
#: A warp this small is the identity to three digits, and its formulas do not yet cancel.
_MIN_WARP = 1e-3
_MAX_WARP = 12
#: How far a warped prediction may leave the observed range [0, 1] and still be exponentiated.
_MAX_EXTRAPOLATION = 0.15


def apply_warp(y: FloatArray, warp: float) -> FloatArray:
    """Map [0, 1] onto itself by a shifted logarithm. It is ``log y`` at ``log(max / min)``."""
    return np.log1p(np.expm1(warp) * y) / warp


def invert_warp(z: FloatArray, warp: float) -> FloatArray:
    """Invert the warp, linearly beyond the range in which an exponential is credible."""
    inner = z.clip(max=1 + _MAX_EXTRAPOLATION) if warp > 0 else z.clip(-_MAX_EXTRAPOLATION)
    y = np.expm1(warp * inner) / np.expm1(warp)
    return y + (z - inner) * compute_warp_slopes(y, warp)


def compute_warp_slopes(y: FloatArray, warp: float) -> FloatArray:
    """Return the derivative of the output by the warped one, where the output is ``y``."""
    return warp * (y + 1 / np.expm1(warp))


@dataclass(frozen=True, eq=False)
class Hyperparameters:
    #: The spectra of ``k`` and ``a``, with shape ``(2, inputs, functions)``.
    spectra: FloatArray
    nugget: float
    warp: float

    def compute_kernel(self, first: FloatArray, second: FloatArray) -> FloatArray:
        """Return the covariance between two sets of rows, given their basis functions."""
        product = np.ones((first.shape[1], second.shape[1]))
        for left, right, spectrum in zip(first, second, self.spectra[0], strict=True):
            factor = left @ (right * spectrum).T
            factor += 1
            product *= factor
        product += np.hstack([*first]) @ (np.hstack([*second]) * self.spectra[1].ravel()).T
        return product

    def compute_variances(self, functions: FloatArray) -> FloatArray:
        terms = np.einsum("jnm,cjm->cjn", functions**2, self.spectra)
        return (1 + terms[0]).prod(axis=0) + terms[1].sum(axis=0)


@dataclass(frozen=True, eq=False)
class SpectrumPrior:
    """A hierarchical prior. A parameter vector has the nugget, the warp, then a row of effects
    for all inputs together and one for each input."""

    is_nominal: BoolArray

    @cached_property
    def _tables(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the mean log spectra, each effect's pattern, and the effects' two scales."""
        degree = np.r_[np.arange(POLYNOMIAL_COUNT), np.zeros(COSINE_COUNT)]
        log_frequency = np.r_[
            np.zeros(POLYNOMIAL_COUNT), np.log(np.arange(COSINE_COUNT) / 2 + 0.5).clip(0)
        ]
        is_cosine = np.arange(len(degree)) >= POLYNOMIAL_COUNT
        is_additive, ones = np.array([[0], [1]]), np.ones((2, len(degree)))
        mean = _LOG_AMPLITUDE + _LOG_DECAY * degree + _LOG_ROUGHNESS * is_cosine
        mean = (mean + _KINK_EXPONENT * log_frequency) * ones
        effects = [
            ("amplitude", ones),
            ("additivity", is_additive - 0.5),
            ("decay", degree),
            ("interaction decay", degree * (is_additive - 0.5)),
            ("roughness", is_cosine),
            ("exponent", log_frequency),
            *(("degree", (degree == k) & ~is_cosine) for k in range(4)),
        ]
        scales = np.array([_EFFECT_SCALES[name] for name, _ in effects]).T
        patterns = np.array([pattern * ones for _, pattern in effects])
        # Unordered levels are exchangeable, so each has the variance of a linear term.
        columns = np.where(self.is_nominal[:, None], 0, np.arange(len(degree)))
        return mean[:, columns], patterns[:, :, columns], scales

    @property
    def parameter_count(self) -> int:
        return 2 + len(self._tables[1]) * (1 + len(self.is_nominal))

    def decode_parameters(self, parameters: FloatArray, can_warp: bool) -> Hyperparameters:
        mean, patterns, scales = self._tables
        effects = parameters[2:].reshape(-1, len(patterns))
        effects = effects[0] * scales[0] + effects[1:] * scales[1]
        spectra = np.exp((mean + np.einsum("je,ecjm->cjm", effects, patterns)).clip(-40, 8))
        warp = np.clip(_WARP_SCALE * parameters[1] * can_warp, -_MAX_WARP, _MAX_WARP)
        nugget = np.exp(min(_LOG_NUGGET + _LOG_NUGGET_SCALE * parameters[0], 20))
        return Hyperparameters(spectra, nugget, np.copysign(max(abs(warp), _MIN_WARP), warp))

    def encode_gradient(
        self, by_spectra: FloatArray, by_nugget: float, by_warp: float
    ) -> FloatArray:
        """Apply the chain rule to the gradients by the log spectra, the log nugget and the warp."""
        _, patterns, scales = self._tables
        by_effect = np.einsum("cjm,ecjm->je", by_spectra, patterns)
        shared, own = by_effect.sum(axis=0) * scales[0], by_effect * scales[1]
        return np.concatenate(
            [[_LOG_NUGGET_SCALE * by_nugget, _WARP_SCALE * by_warp], shared, own.ravel()]
        )


def factorize_covariance(kernel: FloatArray, nugget: float) -> FloatArray:
    """Return the lower Cholesky factor of ``kernel`` plus the nugget. It overwrites ``kernel``."""
    kernel.flat[:: len(kernel) + 1] = kernel.diagonal() * (1 + _JITTER) + nugget
    return linalg.cholesky(kernel.T, lower=True, overwrite_a=True, check_finite=False)


@dataclass(frozen=True, eq=False)
class Posterior:
    """The posterior of the parameters, given the rows' basis ``functions`` and ``y`` in [0, 1]."""

    prior: SpectrumPrior
    functions: FloatArray
    y: FloatArray
    can_warp: bool

    @property
    def varies(self) -> bool:
        return len(np.unique(self.y)) > 1

    @cached_property
    def _flat_functions(self) -> FloatArray:
        return np.hstack([*self.functions])

    @cached_property
    def _factor_buffer(self) -> FloatArray:
        return np.empty((len(self.functions), len(self.y), len(self.y)))

    def compute_loss(self, parameters: FloatArray) -> tuple[float, FloatArray]:
        """Return the negative log density and its gradient. The variance is integrated out."""
        values = self.decode_parameters(parameters)
        functions, flat, y, warp, n = (
            self.functions,
            self._flat_functions,
            self.y,
            values.warp,
            len(self.y),
        )
        factors, product = self._factor_buffer, np.ones((n, n))
        for factor, columns, spectrum in zip(factors, functions, values.spectra[0], strict=True):
            np.matmul(columns * spectrum, columns.T, out=factor)
            factor += 1
            product *= factor
        scaled = flat * np.sqrt(values.spectra[1].ravel())
        cholesky = factorize_covariance(product + scaled @ scaled.T, values.nugget)
        inverse = linalg.lapack.dpotri(cholesky, lower=True)[0]
        inverse += np.tril(inverse, -1).T
        z = apply_warp(y, warp)
        weights = inverse @ (z - z.mean())
        variance = weights @ (z - z.mean()) / n
        log_slope = np.log(np.expm1(warp) / warp) - warp * z
        loss = n * np.log(variance) / 2 + np.log(cholesky.diagonal()).sum() - log_slope.sum()

        # The derivative of the loss by each entry of the covariance.
        slopes = (inverse - np.outer(weights, weights / variance)) / 2
        by_additive = np.einsum("nm,nm->m", scaled, slopes @ scaled).reshape(len(functions), -1)
        product *= slopes
        by_product = values.spectra[0] * [
            np.einsum("nm,nm->m", columns, np.divide(product, factor, out=factor) @ columns)
            for factor, columns in zip(factors, functions, strict=True)
        ]
        z_by_warp = (y * np.exp(warp * (1 - z)) - z) / warp
        by_warp = weights @ (z_by_warp - z_by_warp.mean()) / variance + (z + warp * z_by_warp).sum()
        by_warp += n * (1 / warp + 1 / np.expm1(-warp))
        by_nugget = values.nugget * np.trace(slopes)
        gradient = self.prior.encode_gradient(
            np.array([by_product, by_additive]), by_nugget, by_warp * self.can_warp
        )
        return loss + parameters @ parameters / 2, gradient + parameters

    def decode_parameters(self, parameters: FloatArray) -> Hyperparameters:
        return self.prior.decode_parameters(parameters, self.can_warp)

    def find_mode(self, start: FloatArray | None = None) -> FloatArray:
        """Return the most probable parameters, or the prior's if ``y`` is empty or constant."""
        if not self.varies:
            return np.zeros(self.prior.parameter_count)
        if start is None:
            start = np.zeros(self.prior.parameter_count)
            start[0] = (_INITIAL_LOG_NUGGET - _LOG_NUGGET) / _LOG_NUGGET_SCALE
        return optimize.minimize(
            self.compute_loss, start, method="L-BFGS-B", jac=True, options=_OPTIMIZER_OPTIONS
        ).x


def create_posterior(basis: InputBasis, functions: FloatArray, y: FloatArray) -> Posterior:
    used = np.linspace(0, len(y) - 1, min(len(y), _MAX_LIKELIHOOD_RUNS)).round().astype(int)
    # Outputs that are tied at a bound would let a warp make the density arbitrarily high.
    can_warp = len(np.unique(y)) > 0.8 * len(y)
    functions = np.ascontiguousarray(functions[:, used])
    return Posterior(SpectrumPrior(basis.space.is_nominal), functions, y[used], can_warp)
