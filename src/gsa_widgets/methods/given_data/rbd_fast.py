"""RBD-FAST (Tarantola et al., 2006) for given data, by Plischke's (2010) EASI algorithm.

Sorting the rows so that x is a triangle wave gives S1 = 2 sum(|c_m|^2, m = 1..harmonics) / Var(y),
where c_m are the Fourier coefficients of y. A tied input has no unique order, so it is sliced.
"""

from functools import partial

import numpy as np
from scipy import fft

from ..._types import FloatArray
from ...errors import InputError, validate_integer
from ...results.schema import SensitivityIndices
from ..context import AnalysisContext
from ..method import Plan
from . import first_order
from .advice_rules import create_slicing_rule
from .ranks import iter_chunks
from .sample import DIAGNOSTIC_VARIABLES, GivenDataSample, create_method, create_sample_plan

_ROWS_PER_HARMONIC = 4


def create_plan(context: AnalysisContext, n: int, *, harmonics: int = 10) -> Plan:
    harmonics = validate_integer("harmonics", harmonics, 1)
    return create_sample_plan(partial(estimate_indices, harmonics), context, n)


def estimate_indices(harmonics: int, sample: GivenDataSample) -> SensitivityIndices:
    ranks, n = sample.ranks, len(sample.x)
    if n < _ROWS_PER_HARMONIC * harmonics:
        raise InputError(
            f"{harmonics} harmonics need {_ROWS_PER_HARMONIC * harmonics:,} rows, but there are "
            f"{n:,}. Lower harmonics, or raise n."
        )
    indices = first_order.estimate_first_order(sample, ~ranks.is_untied)
    # Even ranks form the rising edge of the triangle wave, and odd ranks the falling edge.
    rank = np.arange(n)
    position_by_rank = np.where(rank % 2, n - 1 - rank // 2, rank // 2)
    for columns in iter_chunks(np.flatnonzero(ranks.is_untied), n):
        sample.context.raise_if_cancelled()
        offsets = n * np.arange(len(columns))[:, None]
        positions = position_by_rank.take(ranks.codes[columns]) + offsets
        signal = np.empty(positions.shape)
        for k, y in enumerate(sample.standardized_outputs):
            signal.reshape(-1)[positions] = y
            indices[:, columns, k] = _estimate_from_spectrum(sample, signal, harmonics)
    variables = dict(zip(first_order.FIRST_ORDER_VARIABLES, indices, strict=True))
    return first_order.build_marginal_indices(METHOD, sample, variables)


def _estimate_from_spectrum(sample: GivenDataSample, y: FloatArray, harmonics: int) -> FloatArray:
    n, spectrum = y.shape[1], fft.rfft(y)
    power = 2 * np.abs(spectrum[:, 1 : 4 * harmonics + 1] / n) ** 2
    share, tail = power[:, :harmonics].sum(axis=1), power[:, harmonics:]
    tail_dof = 2 * tail.shape[1]
    tail_noise = (1 - share) * (tail_dof + 2 * np.sqrt(2 * tail_dof)) / n
    # For a discontinuity, whose spectrum decays slowest, the tail holds 3/4 of the missed power.
    # The minimum covers the tails of a normal input, whose power the noise can mask.
    missed = np.maximum(1.5 * (tail.sum(axis=1) - tail_noise), 0.1 * share.clip(0, 0.9) / harmonics)
    residuals = y - fft.irfft(spectrum[:, : harmonics + 1], n)
    return first_order.correct_bias(sample, y, residuals, share, 2 * harmonics, missed)


METHOD = create_method(
    key="rbd_fast",
    title="RBD-FAST",
    summary="Each input's share of the output's variance when acting alone, from any rows.",
    create_plan=create_plan,
    variable_descriptions={"S1": "alone", **DIAGNOSTIC_VARIABLES},
    primary_index="S1",
    get_min_n=lambda groups: 40,
    advice_rule=create_slicing_rule(
        "It gives each input's own share of the variance, from any rows.", min_n=64
    ),
    references=(
        "Tarantola, Gatelli and Mara (2006), Random balance designs for the estimation of first "
        "order global sensitivity indices",
        "Plischke (2010), An effective algorithm for computing global sensitivity indices (EASI)",
        "Tissot and Prieur (2012), Bias correction for the estimation of sensitivity indices "
        "based on random balance designs",
    ),
)
