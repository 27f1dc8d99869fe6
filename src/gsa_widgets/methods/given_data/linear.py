"""Ordinary least squares slopes and standardized regression coefficients (Saltelli et al., 2008).

SRC = slope * std(x) / std(y). For a group or a nominal input it is std(its fitted terms) / std(y).
Intervals use HC3 standard errors (MacKinnon and White, 1985), so they hold for nonlinear models.
"""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import chdtri

from ..._types import BoolArray, FloatArray, IndexArray
from ...results.intervals import INTERVAL_SUFFIXES, get_t_quantile
from ...results.notes import Note, create_input_notes
from ...results.schema import SensitivityIndices, Variable
from ..method import AdviceRule
from .advice_rules import TOO_MANY_ROWS_REASON
from .first_order import create_unexplained_notes
from .regression import LinearFit, iter_linear_fits
from .sample import DIAGNOSTIC_VARIABLES, GivenDataSample, create_method, create_sample_plan

#: SRC and r are square roots of variance shares, so this corresponds to 1% of the variance.
NEGLIGIBLE_CORRELATION = 0.1
R2_VARIABLE = {"R2": "share of variance that a linear fit explains"}
_INDEX_NAMES = [name + suffix for name in ("SRC", "coefficient") for suffix in INTERVAL_SUFFIXES]


def estimate_indices(sample: GivenDataSample) -> SensitivityIndices:
    space, grouping = sample.context.space, sample.context.grouping
    r2, unexplained = np.empty((2, len(sample.standardized_outputs)))
    indices = np.full((len(_INDEX_NAMES) + 1, len(grouping), len(r2)), np.nan)
    is_unsigned = (grouping.sum_by_group(space.is_nominal.astype(int)) > 0) | (grouping.sizes > 1)
    notes = create_input_notes("linear_no_slope", grouping.names, is_unsigned)
    for fit in iter_linear_fits(sample):
        term_groups, outputs = grouping.labels[fit.terms.input_indices], fit.output_indices
        is_collinear = _find_collinear_groups(fit, term_groups, len(grouping))
        is_valid = (grouping.sum_by_group(fit.terms.is_selected.astype(int)) > 0) & ~is_collinear
        values = _compute_indices(fit, term_groups, is_unsigned)
        indices[..., outputs] = np.where(is_valid[:, None], values, np.nan)
        r2[outputs] = fit.r2
        unexplained[outputs] = ((1 - fit.r2) * (len(fit.x) - 1) / fit.residual_dof).clip(0, 1)
        notes += create_input_notes("linear_collinear", grouping.names, is_collinear)
        notes += create_input_notes("linear_pooled_levels", space.names, fit.terms.is_pooled)
        if len(fit.x) < len(sample.x):
            notes += (Note("linear_preselected"),)
    variables: dict[str, Variable] = dict(zip([*_INDEX_NAMES, "noise_floor"], indices, strict=True))
    variables |= {"R2": r2, "unexplained": unexplained}
    return SensitivityIndices(variables, notes=notes + create_unexplained_notes(unexplained))


def _find_collinear_groups(fit: LinearFit, term_groups: IndexArray, group_count: int) -> BoolArray:
    """Mask the unidentifiable groups. Collinear missing indicators just share their effect."""
    is_value = np.append(np.ones(fit.terms.slope_count, bool), ~np.isnan(fit.terms.levels))
    is_in_null_space = np.abs(fit.null_space).max(axis=1, initial=0) > 1e-6
    is_collinear = np.zeros(group_count, bool)
    for g in np.unique(term_groups[is_value & is_in_null_space]):
        mask = (term_groups == g) & is_value
        is_collinear[g] = np.abs(fit.gram[np.ix_(mask, mask)] @ fit.null_space[mask]).max() > 1e-6
    return is_collinear


def _compute_indices(fit: LinearFit, term_groups: IndexArray, is_unsigned: BoolArray) -> FloatArray:
    """Return `_INDEX_NAMES` and the noise floor, each of shape ``(groups, outputs)``."""
    membership = sparse.eye_array(len(is_unsigned), format="csc")[:, term_groups].tocsr()
    block_gram = fit.gram * (term_groups[:, None] == term_groups)
    covariances = block_gram @ fit.coefficients
    std = np.sqrt((membership @ (fit.coefficients * covariances)).clip(0))
    std_error, used = np.zeros_like(std), np.unique(term_groups)
    slope_error, std_error[used] = _compute_errors(fit, membership[used], covariances, std[used])
    t = get_t_quantile(fit.residual_dof + 1)

    # Each term explains some variance by chance. A single term is signed, and so unbiased.
    term_counts = np.bincount(term_groups, minlength=len(std))[:, None]
    inflation = (membership @ (block_gram * fit.gram_inverse).sum(axis=1))[:, None]
    bias = inflation * (1 - fit.r2) / fit.residual_dof
    floor = np.sqrt(bias * chdtri(term_counts.clip(1), 0.05) / term_counts.clip(1))
    value = np.where(term_counts > 1, np.sqrt((std**2 - bias).clip(0)), std)
    low, high = std - t * std_error, std + t * std_error
    debiased_low = np.sqrt((low.clip(0) ** 2 - (term_counts > 1) * bias).clip(0))
    low = np.where(term_counts == 1, low, np.where(debiased_low > 0, debiased_low, -high))
    low[is_unsigned] = low[is_unsigned].clip(0)

    slope, margin = np.zeros((2, *std.shape))
    numeric = slice(fit.terms.slope_count)
    scale = fit.output_std / fit.terms.std[numeric, None]
    slope[term_groups[numeric]] = fit.coefficients[numeric] * scale
    margin[term_groups[numeric]] = t * slope_error * scale
    slope[is_unsigned] = np.nan
    src = np.where(slope < 0, [-value, -high, -low], [value, low, high])
    return np.array([*src, slope, slope - margin, slope + margin, floor])


def _compute_errors(
    fit: LinearFit, membership: sparse.csr_array, covariances: FloatArray, std: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the standard errors of the slopes and of each group's ``std``, from row influences."""
    n, slope_count = len(fit.x), fit.terms.slope_count
    slope_squares, std_squares = np.zeros_like(fit.coefficients[:slope_count]), np.zeros_like(std)
    coefficients = [sparse.csr_array(membership.multiply(row).T) for row in fit.coefficients.T]
    gradients = [sparse.csr_array(membership.multiply(row)) for row in covariances.T]
    for rows, chunk in fit.terms.iter_encoded_chunks(fit.x):
        fit.context.raise_if_cancelled()
        y, weights = fit.y[rows], chunk.multiply_matrix(fit.gram_inverse)
        leverage = (1 + chunk.compute_row_dots(weights))[:, None] / n
        # HC3 uses leave-one-out residuals.
        residuals = (y - chunk.multiply_matrix(fit.coefficients)) / (1 - leverage).clip(1 / n)
        slope_squares += (weights[:, :slope_count] ** 2).T @ residuals**2
        weights = np.ascontiguousarray(weights.T)
        for k, gradient in enumerate(gradients):
            squares = chunk.multiply_matrix(coefficients[k]).T ** 2
            squares -= np.outer(std[:, k] ** 2, y[:, k] ** 2)
            influence = gradient @ weights * residuals[:, k] + squares / 2
            std_squares[:, k] += np.einsum("gn,gn->g", influence, influence)
    return np.sqrt(slope_squares) / n, np.sqrt(std_squares) / n / np.where(std > 0, std, 1)


METHOD = create_method(
    key="linear",
    title="Linear regression",
    summary="Each input's slope with the others held. Right only as far as the model is linear.",
    create_plan=partial(create_sample_plan, estimate_indices),
    variable_descriptions={
        "SRC": "standardised slope",
        "coefficient": "slope",
        **R2_VARIABLE,
        **DIAGNOSTIC_VARIABLES,
    },
    primary_index="SRC",
    get_min_n=lambda groups: 8,
    get_negligible_threshold=lambda values: NEGLIGIBLE_CORRELATION,
    supports_groups=True,
    is_signed=True,
    advice_rule=AdviceRule(
        "It gives slopes in the inputs' own units, and says how linear the output is.",
        max_inputs=1024,
        input_limit_reason=TOO_MANY_ROWS_REASON,
        samples_per_input=2,
        min_n=32,
    ),
)
