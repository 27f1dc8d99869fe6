"""Regional sensitivity analysis (Hornberger and Spear, 1981), with bins as in SALib.

``cvm`` is the two-sample Cramér-von Mises statistic of one bin against the other rows, and

    separation = (mean(cvm) - 1/6) / (n / (6 bins) - 1/6)

is 0 under the null and 1 if the input determines the bin. Ties are broken at random; otherwise any
discrete input would get a large statistic, and class labels would get none.
"""

from functools import partial

import numpy as np

from ..._types import FloatArray, IndexArray
from ...designs.sequence import generate_random_points
from ...errors import InputError, validate_integer
from ...results.intervals import NORMAL_QUANTILE, create_interval_variables
from ...results.schema import SensitivityIndices, Variable
from ..context import AnalysisContext
from ..method import AdviceRule, Plan
from ..threads import map_in_threads
from .canonical import canonicalize_sample
from .first_order import build_marginal_indices
from .ranks import compute_dense_ranks, iter_chunks
from .sample import DIAGNOSTIC_VARIABLES, GivenDataSample, create_method, create_sample_plan

_MIN_ROWS_PER_BIN = 4
#: Moments of the Cramér-von Mises statistic under the null hypothesis.
_NULL_MEAN, _NULL_VARIANCE = 1 / 6, 1 / 45


def create_plan(context: AnalysisContext, n: int, *, bins: int = 20, target: str = "Y") -> Plan:
    if target not in ("X", "Y"):
        raise InputError(f"target must be 'Y' to bin the output or 'X' the inputs, not {target!r}.")
    bins = validate_integer("bins", bins, 2)
    if n < _MIN_ROWS_PER_BIN * bins:
        raise InputError(f"{n:,} rows fill at most {n // _MIN_ROWS_PER_BIN} bins. Lower bins.")
    return create_sample_plan(partial(estimate_indices, bins, target), context, n)


def estimate_indices(bins: int, target: str, sample: GivenDataSample) -> SensitivityIndices:
    context, (d, n) = sample.context, sample.ranks.codes.shape

    def estimate_output(y: FloatArray) -> FloatArray:
        ranks, y, columns = canonicalize_sample(sample, y)
        y_jitter = generate_random_points(n, 1, context.seed, "rsa")
        y = (compute_dense_ranks(y[:, None]) + y_jitter)[:, 0]
        for j in np.flatnonzero(context.space.is_nominal[columns]):
            ranks[:, j] = _rank_levels_by_output(ranks[:, j], y)
        y_order, cvm = y.argsort(), np.zeros((bins, d))
        for chunk in iter_chunks(np.flatnonzero(ranks.any(axis=0)), n):
            jitter = generate_random_points(len(chunk), n, context.seed, f"rsa ties {chunk[0]}")
            # The ranks of y, sorted by x. Its inverse is the ranks of x, sorted by y.
            order = (ranks.T[chunk][:, y_order] + jitter).argsort()
            cvm[:, columns[chunk]] = _compute_cvm(order if target == "X" else order.argsort(), bins)
        return cvm

    cvm = np.stack(map_in_threads(context, estimate_output, list(sample.runs.y[:, 0].T)), axis=-1)
    # The statistic's square root is a distance, with a standard error of at most about 1 / pi.
    distance, margin = np.sqrt(cvm.clip(0)), NORMAL_QUANTILE / np.pi
    low, high = (distance - margin).clip(0) ** 2, (distance + margin) ** 2
    indices = build_marginal_indices(METHOD, sample, _compute_separation(cvm, n))
    for name, values in create_interval_variables("cvm", cvm, low, high).items():
        indices.variables[name] = ("bin", "input"), values
    indices.coords["bin"] = np.arange(bins) / bins
    return indices


def _compute_cvm(ranks: IndexArray, bins: int) -> list[FloatArray]:
    """Return each bin's statistic, a multiple of its squared distance from the uniform CDF."""
    n, statistics = ranks.shape[1], []
    # A bin includes its upper quantile.
    for bin_ranks in np.split(ranks, np.arange(1, bins) * (n - 1) // bins + 1, axis=1):
        size = bin_ranks.shape[1]
        differences = (np.sort(bin_ranks) + 0.5) / n - (np.arange(size) + 0.5) / size
        distance = (differences**2).mean(axis=1) + (size**-2 - n**-2) / 12
        statistics.append(distance * size * n / (n - size))
    return statistics


def _rank_levels_by_output(levels: IndexArray, y: FloatArray) -> IndexArray:
    """Rank nominal levels by mean y in the other half of the rows, to avoid target leakage."""
    ranks, count = np.empty_like(levels), levels.max() + 1
    for half in (0, 1):
        other, centered = levels[1 - half :: 2], y[1 - half :: 2] - y.mean()
        means = np.bincount(other, centered, count) / np.bincount(other, minlength=count).clip(1)
        ranks[half::2] = means.argsort(kind="stable").argsort()[levels[half::2]]
    return ranks


def _compute_separation(cvm: FloatArray, n: int) -> dict[str, Variable]:
    bins, excess = len(cvm), cvm.mean(axis=0) - _NULL_MEAN
    max_excess, null_variance = n / (6 * bins) - _NULL_MEAN, _NULL_VARIANCE / (bins - 1)
    margin = NORMAL_QUANTILE * np.sqrt(null_variance + 4 * excess.clip(0) / (np.pi**2 * bins))
    estimates = (np.array([excess, excess - margin, excess + margin]) / max_excess).clip(0, 1)
    estimates[:, ~cvm.any(axis=0)] = 0
    floor = np.full(excess.shape, NORMAL_QUANTILE * np.sqrt(null_variance) / max_excess)
    return create_interval_variables("separation", *estimates) | {"noise_floor": floor}


METHOD = create_method(
    key="rsa",
    title="Regional analysis",
    summary="Which inputs set each part of the output's range apart from the rest.",
    create_plan=create_plan,
    variable_descriptions={
        "separation": "separation of the bins",
        "cvm": "Cramér-von Mises statistic of one bin against the rest",
        **DIAGNOSTIC_VARIABLES,
    },
    primary_index="separation",
    get_default_n=lambda groups: 2048,
    get_min_n=lambda groups: 80,
    get_default_row_count=lambda rows, groups: min(rows, 5000),
    advice_rule=AdviceRule(opt_in_reason="It asks only what sets parts of the output apart."),
    references=(
        "Hornberger and Spear (1981), Approach to the preliminary analysis of environmental "
        "systems",
        "Pianosi et al. (2016), Sensitivity analysis of environmental models",
    ),
)
