"""Interventional SHAP values (Lundberg and Lee, 2017), with the explained rows as the background.

    phi_i(x) = mean over input orders of v(S + {i}) - v(S),  v(S) = E[f(x_S, background)]

where S is the set of inputs before i. Inputs are ranked by the mean of |phi_i| over the rows.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtr

from ..._types import EncodedRows, FloatArray, IndexArray
from ...designs.base_rows import generate_base_points
from ...designs.design import MatrixDesign
from ...designs.sequence import generate_random_bits
from ...designs.shap_permutations import ShapPermutationDesign, build_shap_design, count_row_pairs
from ...errors import LimitError, create_unknown_name_error, validate_integer
from ...results.intervals import create_interval_variables, get_t_quantile
from ...results.notes import Note
from ...results.schema import SensitivityIndices, Variable
from ..context import AnalysisContext
from ..method import AdviceRule, Method, Plan, Runs
from .shap_sampling import compute_row_error, estimate_shap_values
from .shap_trees import create_tree_explainer

DEFAULT_PARTNERS = 8
_EXPLAINERS = ("auto", "permutation")
_MAX_CELLS = 100_000_000
#: Some libraries sum their trees in float32.
_ADDITIVITY_TOLERANCE = 1e-4
_ROW_ERROR_THRESHOLD = 0.25


def create_plan(
    context: AnalysisContext, n: int, *, partners: int = DEFAULT_PARTNERS, explainer: str = "auto"
) -> Plan:
    if explainer not in _EXPLAINERS:
        raise create_unknown_name_error("explainer", explainer, _EXPLAINERS)
    partners = validate_integer("partners", partners, 2)
    task = _ShapTask(context, n, partners)
    if explainer == "auto" and (explain_trees := create_tree_explainer(context, task.rows)):
        return Plan(MatrixDesign(task.rows), partial(task.estimate_from_trees, explain_trees))
    design = task.create_design()
    return Plan(design, partial(task.estimate_from_paths, design))


def select_explained_rows(context: AnalysisContext, n: int) -> tuple[EncodedRows, IndexArray]:
    """Return up to ``n`` rows, and their indices in the data or else among Sobol's base rows."""
    space = context.space
    if space.data is None or space.declared_marginals or space.constraint is not None:
        points = generate_base_points(n, context.sampler.dimension_count, context.seed)[0]
        return context.sampler.draw_rows(points), np.arange(n)
    keys = generate_random_bits(len(space.row_order), 1, context.seed, "shap rows")[:, 0]
    indices = space.row_order[keys.argsort()[:n]]
    return space.get_data_rows(indices), indices


class _ShapTask:
    def __init__(self, context: AnalysisContext, n: int, partners: int) -> None:
        self.context, self.requested_count, self.partners = context, n, partners
        self.rows, self.row_indices = select_explained_rows(context, n)

    def create_design(self) -> ShapPermutationDesign:
        n, d = self.rows.shape
        if (cell_count := 2 * count_row_pairs(n, self.partners) * d) > _MAX_CELLS:
            raise LimitError(
                f"SHAP with n={n:,} on {d:,} columns exceeds the memory limit. "
                f"Use n={n * _MAX_CELLS // cell_count:,} or less, or fewer partners."
            )
        return build_shap_design(self.rows, self.context.grouping, self.partners, self.context.seed)

    def estimate_from_trees(self, explain_trees: Callable, runs: Runs) -> SensitivityIndices:
        """Use the tree values if they sum to the model's predictions, and else sample paths."""
        values, y = explain_trees()[..., runs.output_indices] / runs.output_range, runs.y[:, 0]
        expected = (y - y.mean(axis=0)) / runs.output_range
        sums = values.sum(axis=1)
        if len(y) == len(sums) and np.allclose(sums, expected, rtol=0, atol=_ADDITIVITY_TOLERANCE):
            return self.build_indices("tree", y, runs, np.array([values, 0 * values, 0 * values]))
        design = self.create_design()
        y = self.context.evaluate(design)[0][..., runs.output_indices]
        blocks = np.flatnonzero(np.isfinite(y).all(axis=(1, 2)))
        return self.estimate_from_paths(design, replace(runs, y=y[blocks], block_indices=blocks))

    def estimate_from_paths(self, design: ShapPermutationDesign, runs: Runs) -> SensitivityIndices:
        y = np.full((len(self.rows), runs.y.shape[2]), np.nan)
        y[design.start_indices[runs.block_indices // 2]] = runs.y[:, 0]
        y[design.end_indices[runs.block_indices // 2]] = runs.y[:, -1]
        estimates = estimate_shap_values(self.context, design, runs)
        return self.build_indices("permutation", y, runs, estimates)

    def build_indices(
        self, explainer: str, y: FloatArray, runs: Runs, estimates: FloatArray
    ) -> SensitivityIndices:
        """Build the result from the predictions ``y`` and the output of `estimate_shap_values`."""
        is_valid, scale = ~np.isnan(estimates[0, :, 0, 0]), runs.output_range
        values, background_influence, errors = estimates[:, is_valid]
        mean, row_error = np.abs(values).mean(axis=0), compute_row_error(values, errors)
        # A row influences mean_abs through its own values, and as background for the other rows.
        influence = np.abs(values) - np.sign(values).mean(axis=0) * values + background_influence
        margin = get_t_quantile(len(values)) * influence.std(axis=0, ddof=1) / np.sqrt(len(values))
        low = (mean - margin - _estimate_noise_bias(np.abs(values), errors).mean(axis=0)).clip(0)

        grouping, order = self.context.grouping, np.argsort(self.row_indices)
        x = np.where(grouping.sizes == 1, self.rows[:, grouping.order[grouping.starts]], np.nan)
        variables: dict[str, Variable] = {
            **create_interval_variables("mean_abs", *np.array([mean, low, mean + margin]) * scale),
            "shap_values": (("row", "input"), estimates[0, order] * scale),
            "feature_values": (("row", "input"), x[order, :, None].repeat(len(scale), axis=2)),
            "prediction": (("row",), y[order]),
            "base_value": y[is_valid].mean(axis=0),
            "row_error": row_error,
        }
        notes = [Note("shap_dependent_inputs")] if self.context.is_dependent else []
        if row_error.max() > _ROW_ERROR_THRESHOLD:
            notes.append(Note("shap_row_error", {"error": row_error.max()}))
        if len(y) < self.requested_count:
            notes.append(Note("all_rows_used", {"row_count": len(y)}))
        attrs = {"n": len(y), "explainer": explainer}
        space, positions = self.context.space, self.row_indices[order]
        coords: dict[str, Any] = {"row": positions}
        if space.row_labels is not None and not space.declared_marginals:
            labels = space.row_labels[positions].to_flat_index().astype(str)
            coords["row_label"] = "row", np.array(labels, str)
        return SensitivityIndices(variables, coords, attrs, tuple(notes))


def _estimate_noise_bias(magnitudes: FloatArray, errors: FloatArray) -> FloatArray:
    """Return the folded-normal bias of ``magnitudes``, scaled to be unbiased at a true 0."""
    z = magnitudes / np.maximum(errors, 1e-100)
    bias = 2 * errors * (np.exp(-z * z / 2) / np.sqrt(2 * np.pi) - z * ndtr(-z))
    return bias / (np.sqrt(2) - 1)


def _get_exclusion_reason(context: AnalysisContext) -> str:
    return "It explains rows of data, and X is a declaration." if context.space.data is None else ""


METHOD = Method(
    key="shap",
    title="SHAP",
    summary="How far each input moves each row's prediction from the mean prediction.",
    create_plan=create_plan,
    count_runs=lambda n, groups, partners=DEFAULT_PARTNERS, **_: (
        2 * count_row_pairs(n, partners) * (groups + 1)
    ),
    variable_descriptions={
        "mean_abs": "mean size of effect",
        "shap_values": "effect on this row",
        "feature_values": "the input's value, as a number",
        "prediction": "this row's output",
        "base_value": "the mean output",
        "row_error": "sampling error of single rows' values, as a share of their size",
    },
    primary_index="mean_abs",
    n_unit="rows",
    get_default_n=lambda groups: (
        256 if groups <= 32 else 128 if groups <= 64 else 64 if groups <= 512 else 16
    ),
    get_min_n=lambda groups: 4,
    get_negligible_threshold=lambda values: 0.1 * np.fmax.reduce(values, axis=0),
    dependence_support=True,
    constraint_conflict="combines values from different rows",
    advice_rule=AdviceRule(
        "It shows which way each input moves each row's output.",
        get_exclusion_reason=_get_exclusion_reason,
        max_inputs=64,
        min_n=16,
    ),
    references=("Lundberg and Lee (2017), A unified approach to interpreting model predictions",),
)
