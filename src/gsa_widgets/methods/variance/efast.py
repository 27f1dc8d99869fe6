"""Extended Fourier amplitude sensitivity test (Saltelli, Tarantola and Chan, 1999).

Along a search curve, one input oscillates at a high driver frequency. ``S1`` is the share of the
output's power at its first harmonics, and ``ST`` the share above half that frequency. Repeats are
pooled, and their scatter gives the intervals. These also cover two biases: an input's higher
harmonics are lost, and those of other inputs leak into its total.
"""

from functools import partial

import numpy as np
from scipy import fft

from ..._types import FloatArray
from ...designs.efast import EfastDesign, get_min_curve_points
from ...errors import InputError, validate_integer
from ...inputs.marginals import MAX_DISCRETE_LEVELS
from ...results.intervals import create_interval_variables, get_t_quantile
from ...results.notes import Note, create_input_notes
from ...results.schema import SensitivityIndices
from ..context import AnalysisContext
from ..method import AdviceRule, Method, Plan, Runs

#: The options' defaults.
_HARMONICS, _REPEATS = 4, 5
#: This many times as many harmonics are read to estimate the truncation error.
_EXTENDED_HARMONICS_FACTOR = 4
_BACKFITTING_ITERATIONS = 4
_LEAKAGE_THRESHOLD = 0.02


def create_plan(
    context: AnalysisContext, n: int, *, harmonics: int = _HARMONICS, repeats: int = _REPEATS
) -> Plan:
    """Plan ``repeats`` curves of ``n`` points for each input, each with random phases."""
    harmonics = validate_integer("harmonics", harmonics, 1)
    if n < (min_n := get_min_curve_points(len(context.space), harmonics)):
        raise InputError(
            f"With harmonics={harmonics}, {len(context.space):,} inputs need n of at least "
            f"{min_n:,} to have distinct frequencies. Increase n, or reduce harmonics."
        )
    repeats = validate_integer("repeats", repeats, 1)
    design = EfastDesign(context.space, n, harmonics, repeats, context.seed)
    return Plan(design, partial(_estimate_indices, design))


def _estimate_indices(design: EfastDesign, runs: Runs) -> SensitivityIndices:
    space, d = design.space, len(design.space)
    powers = np.zeros((6, design.repeat_count * d, runs.y.shape[2]))
    bands = _compute_band_weights(design)
    for block, y in zip(runs.block_indices.tolist(), runs.y, strict=True):
        y = (y - y.mean(axis=0)) / runs.output_range
        spectrum = fft.rfft(y, axis=0)[: bands.shape[1]]
        powers[:, block] = bands @ (spectrum.real**2 + spectrum.imag**2) * (2 / len(y) ** 2)
        if not space.is_continuous[block % d]:
            _condition_on_levels(design, bands, block, y, powers[:, block])
    variance, first, total, lost, aliased, leaked = powers.reshape(6, design.repeat_count, d, -1)
    curve_counts = np.bincount(runs.block_indices % d, minlength=d)
    count = np.where(curve_counts > 1, curve_counts, np.nan)[:, None]
    pooled_variance = variance.sum(axis=0)
    pooled_variance = np.where(pooled_variance > 0, pooled_variance, np.nan)

    def pool_share(power: FloatArray, side: int = 0) -> FloatArray:
        """Return the share of the variance or, for ``side`` -1 or 1, a bound of its interval."""
        share = power.sum(axis=0) / pooled_variance
        if side:
            squares = ((power - share * variance) ** 2).sum(axis=0) * count / (count - 1)
            share += side * get_t_quantile(count) * (np.sqrt(squares) / pooled_variance)
        return np.where(space.is_fixed[:, None], 0, share.clip(0, 1))

    s1 = pool_share(first), pool_share(first - leaked / 16, -1), pool_share(first + lost, 1)
    st = pool_share(total), pool_share(total - leaked, -1), pool_share(total + aliased, 1)
    variables = create_interval_variables("S1", *s1) | create_interval_variables("ST", *st)
    notes = create_input_notes("efast_failed_curves", space.names, curve_counts == 0)
    if (pool_share(leaked) > _LEAKAGE_THRESHOLD).any():
        notes += (Note("efast_leakage"),)
    if design.repeat_count == 1:
        notes += (Note("efast_single_repeat"),)
    return SensitivityIndices(variables, notes=notes)


def _compute_band_weights(design: EfastDesign) -> FloatArray:
    """Return each frequency's weight in the variance, S1, ST, the loss of each, and the leakage."""
    n, driver = design.point_count, design.driver_frequency
    frequency = np.arange((n + 1) // 2)
    multiples = np.arange(1, _EXTENDED_HARMONICS_FACTOR * design.harmonic_count + 1) * driver % n
    harmonics, extended = np.split(np.minimum(multiples, n - multiples), [design.harmonic_count])
    is_high = frequency > driver // 2
    # The input's effects lie near its harmonics. The power between them has leaked from other
    # inputs, and as much again has leaked onto them.
    is_between = np.abs((frequency + driver / 2) % driver - driver / 2) > driver / 4
    is_harmonic = np.isin(frequency, harmonics)
    lost = np.isin(frequency, extended) & ~is_harmonic & is_high
    # Harmonics of twice the order alias into the low band, at a fraction of the top ones' power.
    aliased = np.maximum(lost, ((frequency > 0.625 * n / 2) & ~is_harmonic) / 3)
    leaked = is_between * np.where(is_high, 2, 0.25)
    return np.array([frequency > 0, is_harmonic, is_high, 2 * lost, aliased, leaked], float)


def _condition_on_levels(
    design: EfastDesign, bands: FloatArray, block: int, y: FloatArray, powers: FloatArray
) -> None:
    """Correct in place the ``powers`` of a discrete input, whose steps excite all harmonics."""
    repeat, j = divmod(block, len(design.space))
    wave = design.get_waves(repeat)[1, :, j]
    _, level, counts = np.unique(wave, return_inverse=True, return_counts=True)
    if len(counts) > MAX_DISCRETE_LEVELS and not design.space.is_nominal[j]:
        return
    # Many levels can mimic a slow wave, so they are fitted to the high-pass filtered residual.
    fitted, spectrum = np.zeros_like(y), fft.rfft(y, axis=0)
    for _ in range(_BACKFITTING_ITERATIONS):
        spectrum[: design.driver_frequency // 2 + 1] = 0
        residual = fft.irfft(spectrum, len(y), axis=0)
        fitted += (np.array([np.bincount(level, r) for r in residual.T]) / counts).T[level]
        spectrum = fft.rfft(y - fitted, axis=0)
    main_effect, spectrum = fitted.var(axis=0), spectrum[: (len(y) + 1) // 2]
    remainder = bands @ np.abs(spectrum) ** 2 * (2 / len(y) ** 2)
    powers[:] = main_effect + remainder[0], main_effect, main_effect + remainder[2], *remainder[3:]


METHOD = Method(
    key="efast",
    title="eFAST",
    summary="Each input's share of the output's variance, read from waves along search curves.",
    create_plan=create_plan,
    count_runs=lambda n, d, repeats=_REPEATS, **_: n * d * validate_integer("repeats", repeats, 1),
    variable_descriptions={"S1": "alone", "ST": "with interactions"},
    primary_index="ST",
    n_unit="points per input",
    get_default_n=lambda d: max(2049, 4 * get_min_curve_points(d, _HARMONICS) - 3),
    get_min_n=lambda d: get_min_curve_points(d, _HARMONICS),
    is_nested=False,
    supports_groups=False,
    block_unit="curves",
    advice_rule=AdviceRule(opt_in_reason="Sobol gives the same indices from fewer runs."),
    references=(
        "Saltelli, Tarantola and Chan (1999), A quantitative model-independent method for global "
        "sensitivity analysis of model output",
    ),
)
