"""High-dimensional model representation, with the ANCOVA indices of Li et al. (2010).

    y = f_0 + sum of f_i(x_i) + sum of f_ij(x_i, x_j)
    S_i = Cov(f_i, y) / Var(y),  Sa_i = Var(f_i) / Var(y),  Sb_i = Cov(f_i, other terms) / Var(y)

The indices are SALib's wherever its fit is well posed. Its backfitting is not used: it reads
uninitialized memory for a singular basis, as of a discrete input, and fits every pair to the same
residual, which is then counted many times.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import combinations
from math import comb
from typing import TypeAlias

import numpy as np
from scipy.interpolate import BSpline

from ..._types import BoolArray, EncodedRows, FloatArray, IndexArray
from ...errors import InputError, LimitError
from ...results.intervals import create_interval_variables, get_t_quantile
from ...results.schema import SensitivityIndices, Variable
from ..context import AnalysisContext
from ..method import AdviceRule, Plan
from .sample import GivenDataSample, create_method, create_sample_plan

MAX_COLUMNS = 200
_KNOT_INTERVALS = 4
_BASIS_SIZE = _KNOT_INTERVALS + 3
_MIN_ROWS_PER_LEVEL = 5
_MAX_PAIRED_INPUTS = 12
_MAX_PAIR_CELLS = 30_000_000
#: A pair must explain this multiple of the variance that its coefficients explain by chance.
_PAIR_MARGIN = 2.0

#: Two inputs or groups, the fitted values of their interaction, and its coefficient count.
_PairTerm: TypeAlias = tuple[int, int, FloatArray, int]


def create_plan(context: AnalysisContext, n: int, *, maxorder: int = 2) -> Plan:
    if maxorder not in (1, 2):
        raise InputError(f"maxorder must be 1, or 2 to include pairs, not {maxorder!r}.")
    if (d := len(context.space)) > MAX_COLUMNS:
        raise LimitError(f"HDMR takes at most {MAX_COLUMNS} columns, not {d:,}. Use 'forest'.")
    if n < (min_n := 2 * _BASIS_SIZE * d):
        raise InputError(f"HDMR on {d} columns needs {min_n:,} rows or more, not {n:,}.")
    return create_sample_plan(partial(estimate_indices, maxorder), context, n)


def estimate_indices(maxorder: int, sample: GivenDataSample) -> SensitivityIndices:
    context, labels = sample.context, sample.context.grouping.labels
    bases = list(map(_build_basis, sample.x.T, sample.ranks.codes, context.space.is_nominal))
    basis = np.hstack(bases)
    term_groups = np.repeat(labels, [input_basis.shape[1] for input_basis in bases])
    members = term_groups[:, None] == np.arange(len(context.grouping))
    pseudoinverse = np.linalg.pinv(basis.T @ basis, rcond=1e-9, hermitian=True) @ basis.T
    max_inputs = int(np.sqrt(2 * _MAX_PAIR_CELLS / (len(basis) * _BASIS_SIZE**2)))
    max_inputs = min(max_inputs, _MAX_PAIRED_INPUTS)
    # Consecutive outputs mostly select the same pairs.
    get_pair_basis = lru_cache(comb(max_inputs, 2))(partial(_build_pair_basis, bases))
    by_output = []
    for y in sample.standardized_outputs:
        context.raise_if_cancelled()
        residuals = y - basis @ (pseudoinverse @ y)
        pairs = _select_pairs(bases, residuals, max_inputs, get_pair_basis) if maxorder == 2 else []
        pairs = [(labels[i], labels[j], values, size) for i, j, values, size in pairs]
        by_output.append(_compute_ancova(basis, pseudoinverse, members, y, pairs))
    names = by_output[0]
    return SensitivityIndices({name: np.stack([v[name] for v in by_output], -1) for name in names})


def _build_basis(x: EncodedRows, ranks: IndexArray, is_nominal: bool) -> FloatArray:
    """Return a centered orthonormal basis for one column: level indicators or cubic B-splines."""
    counts = np.bincount(ranks)
    if len(counts) <= _BASIS_SIZE:
        return _orthonormalize_columns(ranks[:, None] == np.arange(len(counts)))
    if is_nominal:
        min_count = max(_MIN_ROWS_PER_LEVEL, len(x) / 200)
        return _orthonormalize_columns(ranks[:, None] == np.flatnonzero(counts >= min_count))
    x, is_present = x.astype(float), ~np.isnan(x)
    x = np.where(is_present, x - x[is_present].min(), 0) / np.ptp(x[is_present])
    knots = np.arange(-3, _BASIS_SIZE + 1) / _KNOT_INTERVALS
    splines = BSpline.design_matrix(x, knots, 3).toarray()
    return _orthonormalize_columns(np.column_stack([splines * is_present[:, None], ~is_present]))


def _orthonormalize_columns(columns: EncodedRows) -> FloatArray:
    centered = columns - columns.mean(axis=0)
    eigenvalues, eigenvectors = np.linalg.eigh(centered.T @ centered)
    is_nonzero = eigenvalues > 1e-10 * eigenvalues.max(initial=1e-6)
    return centered @ (eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero]))


def _build_pair_basis(bases: list[FloatArray], i: int, j: int) -> tuple[FloatArray, FloatArray]:
    """Return the tensor-product basis orthogonal to both main effects, and the row leverages."""
    n = len(bases[i])
    products = (bases[i][:, :, None] * bases[j][:, None]).reshape(n, -1) * np.sqrt(n)
    main_effects = _orthonormalize_columns(np.hstack([bases[i], bases[j]]))
    basis = _orthonormalize_columns(products - main_effects @ (main_effects.T @ products))
    return basis, np.vecdot(basis, basis)


def _select_pairs(
    bases: list[FloatArray], residuals: FloatArray, max_inputs: int, get_pair_basis: Callable
) -> list[_PairTerm]:
    """Fit pairs by forward selection, while one explains more of ``residuals`` than chance."""
    # The magnitude of the first-order residuals depends on the inputs that interact.
    input_scores = np.array([((np.abs(residuals) @ basis) ** 2).sum() for basis in bases])
    inputs = np.sort(np.argsort(-input_scores, kind="stable")[:max_inputs]).tolist()
    selected: list[_PairTerm] = []
    candidates = {
        (i, j): get_pair_basis(i, j)
        for i, j in combinations(inputs, 2)
        if bases[i].shape[1] * bases[j].shape[1] <= min(len(residuals) / 4, 200)
    }
    while candidates and residuals.var() > 1e-12:
        # Interactions make the residuals heteroscedastic, so their squares estimate the variance.
        scores = {
            pair: ((residuals @ basis) ** 2).sum() - _PAIR_MARGIN * (residuals**2 @ leverage)
            for pair, (basis, leverage) in candidates.items()
        }
        best = max(scores, key=scores.__getitem__)
        if scores[best] < 10 * residuals.var():
            break
        basis = candidates.pop(best)[0]
        selected.append((*best, values := basis @ (residuals @ basis), basis.shape[1]))
        residuals = residuals - values
    return selected


def _compute_ancova(
    basis: FloatArray, pinv: FloatArray, members: BoolArray, y: FloatArray, pairs: list[_PairTerm]
) -> dict[str, Variable]:
    """Return each group's indices for a standardized ``y``, with delta-method intervals."""
    n, group_count = len(y), members.shape[1]
    main_effects = basis @ ((pinv @ y)[:, None] * members)
    residuals = main_residuals = (y - main_effects.sum(axis=1))[:, None]
    within, between = np.zeros((2, n, group_count))
    second_order, pair_dof = np.zeros((group_count, group_count)), np.zeros(group_count)
    for g, h, values, size in pairs:
        (within if g == h else between)[:, list({g, h})] += values[:, None]
        second_order[[g, h], [h, g]] += values @ y / n
        pair_dof[list({g, h})] += size
        residuals = residuals - values[:, None]
    np.fill_diagonal(second_order, np.nan)
    effects, dof, y = main_effects + within, members.sum(axis=0), y[:, None]
    unexplained = residuals.var() * n / max(1, n - dof.sum() - sum(pair[3] for pair in pairs))
    # Each coefficient absorbs part of the residual variance, which biases the indices upward.
    bias = (pinv**2 @ main_residuals**2)[:, 0] @ members / n
    floor = bias * (1 + 3 * np.sqrt(2 / dof.clip(1)))
    overfit = floor + pair_dof * unexplained / n

    def compute_fit_influence(other: FloatArray) -> FloatArray:
        """Return each row's influence, via the coefficients, on Cov(main_effects, other)."""
        return main_residuals * (pinv.T @ ((basis.T @ other) * members))

    def estimate_index(
        name: str, products: FloatArray, influence: FloatArray, below: FloatArray, above: FloatArray
    ) -> dict[str, Variable]:
        value = products.mean(axis=0)
        error = (products + influence - value * y**2).std(axis=0) / np.sqrt(n)
        low, high = value + np.outer([-1, 1], get_t_quantile(n) * error + 1e-12)
        return create_interval_variables(name, value, low - below, high + above)

    on_s, on_sa = compute_fit_influence(y) + within * residuals, 2 * compute_fit_influence(effects)
    on_st = on_s + between * residuals
    return {
        **estimate_index("S", effects * y, on_s, overfit, bias),
        **estimate_index("Sa", effects**2, on_sa + 2 * within * residuals, overfit, bias),
        **estimate_index("Sb", effects * (y - residuals - effects), on_s - on_sa, bias, floor),
        # The unexplained variance could be an interaction that involves any input.
        **estimate_index("ST", (effects + between) * y, on_st, overfit, unexplained),
        "S2": second_order,
        "noise_floor": floor,
        "R2": np.array(1 - unexplained),
    }


METHOD = create_method(
    key="hdmr",
    title="HDMR",
    summary="Splits each input's share of the variance into its own part and a correlated part.",
    create_plan=create_plan,
    variable_descriptions={
        "ST": "with interactions",
        "S": "alone",
        "Sa": "structural part",
        "Sb": "correlated part",
        "S2": "the pair's interaction",
        "R2": "share of the variance that the expansion explains",
    },
    primary_index="ST",
    get_default_n=lambda groups: 1024 if groups <= 32 else 4096,
    # Above MAX_COLUMNS no n suffices, and create_plan raises LimitError.
    get_min_n=lambda groups: max(100, 2 * _BASIS_SIZE * groups * (groups <= MAX_COLUMNS)),
    get_default_row_count=lambda rows, groups: min(rows, 4096),
    supports_groups=True,
    advice_rule=AdviceRule(opt_in_reason="It fits curves and pairs only; Sobol says more."),
    references=(
        "Rabitz and Alis (1999), General foundations of high dimensional model representations",
        "Li et al. (2010), Global sensitivity analysis for systems with independent and/or "
        "correlated inputs",
    ),
)
