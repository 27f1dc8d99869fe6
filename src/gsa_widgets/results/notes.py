"""Notes on how a result was computed. A note's text is formatted from its code and values."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from .._types import BoolArray
from ..errors import format_names

_MAX_LISTED_INPUTS = 4

#: The `str.format` template of each note code.
TEMPLATES = {
    # Text without structure: from a lower layer, or from a format-1 file.
    "text": "{text}",
    # Any method.
    "dependence_ignored": "{method} requires independent inputs, so it ignores dependence.",
    "groups_ignored": "{method} does not support groups, so it reports single inputs.",
    "target_unused": "This describes the model's predictions. y is not used.",
    "tied_groups": (
        "The model fails on rows that break a relation which holds in the data, so the tied "
        "columns move together, as a group: {groups}."
    ),
    "previous_sampler": (
        "This uses stored runs that an earlier release designed. Its rows can break inequalities "
        "between columns, and take repeated draws for dependence. Another seed gives a new design."
    ),
    "all_rows_used": "n exceeds the data's {row_count:,} rows, so all rows are used.",
    "failed_blocks": "{count:,} of {total:,} {unit} had failed runs and are excluded. {predictors}",
    "incomplete_blocks": (
        "{count:,} of {total:,} {unit} had missing or failed runs and are excluded. {predictors}"
    ),
    "failed_runs": "{count:,} of {total:,} runs failed and are excluded. {predictors}",
    "successful_runs_only": "The indices describe the part of the space where the model works.",
    "complete_blocks_only": (
        "If failures depend on the inputs, the rest under-represents the edge of the region where "
        "the model works. 'sobol' describes all of that region."
    ),
    "failure_drivers": "output=np.isnan shows what drives failure.",
    "replicates": "Each index is the mean over {count} replicates.",
    "constant_outputs": "Constant outputs have no indices ({count:,} here).",
    "unexplained_variance": (
        "Noise, interactions or effects that this method misses account for up to {share:.0%} of "
        "the variance, so a low score does not imply a negligible input. A total index (sobol) "
        "can show that."
    ),
    # Stochastic models.
    "noise_removed": (
        "The model is noisy: noise accounts for {share:.0%} of the output variance. The indices "
        "describe its mean response, with the noise subtracted."
    ),
    "noise_included": (
        "The model is noisy: noise accounts for {share:.0%} of the output variance. This method "
        "does not subtract it, so the indices include it."
    ),
    "noise_from_few_repeats": (
        "The noise was estimated from only {count:,} repeated runs, which widens the intervals. "
        "Export with a larger probe_count to narrow them."
    ),
    # Surrogates.
    "surrogate": (
        "There is no model, so this describes a surrogate ({name}) with a cross-validated R² of "
        "{score:.2f}. The intervals include its error."
    ),
    "surrogate_extrapolated": (
        "Some indices of {inputs} rest on rows unlike the data, where the surrogate leaves the "
        "range of y, so they are undetermined. Group the collinear inputs, or run 'shapley'."
    ),
    "dependent_rows": (
        "The rows are not independent, so the intervals are too narrow. An input matters only if "
        "its effect also shows when a surrogate's validation holds out {validation}."
    ),
    "surrogate_missing_targets": "{count:,} rows lack a value of y and are excluded from its fit.",
    "surrogate_below_baseline": (
        "It predicts {outputs} no better than the mean, so there are no indices for those outputs."
    ),
    # Variance-based methods.
    "working_region": (
        "The indices describe the {share:.0%} of the space where the model works. Inputs can be "
        "dependent there: one that restricts the others shares their effect, and a total index "
        "counts only what no other input tells."
    ),
    "second_order_undefined": "S2 requires independent inputs, so it is NaN.",
    "few_effective_rows": (
        "Fewer than {min_count} base rows account for the variance of {outputs}, as with a rare "
        "event. That is too few to decompose it: increase n."
    ),
    "approximate_conditionals": (
        "There are too many dependent inputs for a mixture model, so conditional draws come from "
        "similar rows of the data, and the indices are approximate."
    ),
    "constraint_broken": (
        "{inputs} are tied by an exact constraint{others}, which the rows of ST_swap violate. "
        "Group them to treat them as one input."
    ),
    "reliance_screened": (
        "A screening selected {count:,} inputs to measure. The others' values are rough, and an "
        "input that was screened in a block has an equal part of the block's."
    ),
    "failed_pairs": "{count:,} rows of the design failed, and their changes are excluded.",
    "efast_failed_curves": "Every curve of {inputs} had a failed run.",
    "efast_leakage": (
        "The output has jumps, spikes or ripples, so part of each input's variance leaks into the "
        "ST of the others. The intervals include this error; 'sobol' does not have it."
    ),
    "efast_single_repeat": "Intervals and verdicts require repeats=2 or more.",
    # Screening.
    "constraint_shared_effect": (
        "{inputs} are tied by an exact constraint{others}, so each shows their joint effect. "
        "Group them to treat them as one input."
    ),
    "screen_budget_exhausted": (
        "The budget ran out while {count:,} ranges still affect the output. Increase budget to "
        "split them further; finished runs are reused."
    ),
    "screen_failed_steps": "The steps adjacent to {count:,} failed runs are excluded.",
    "dgsm_discrete_inputs": (
        "A discrete input has no derivative ({inputs}): its nu is NaN, and its bound equals ST."
    ),
    "dgsm_discrete_gradients": (
        "Gradients at the levels of a discrete input ({inputs}) miss changes between the levels: "
        "its bound is the ST of a model that is linear in it."
    ),
    "dgsm_piecewise_constant": (
        "The output is constant over most steps along some input, as in a tree model. Then nu "
        "depends on the step, and the bound may not hold. Use 'morris' or 'sobol'."
    ),
    "dgsm_missed_jump": "The steps may have missed a jump, so no input is rated negligible.",
    "dgsm_overflow": "nu is beyond the range of floats: rescale the output. bound is not affected.",
    # Given-data methods.
    "pearson_nominal_inputs": (
        "A nominal input has no direction ({inputs}): its r is the correlation ratio, from 0 to 1."
    ),
    "pearson_missing_values": "Rows where an input is missing are excluded from its r ({inputs}).",
    "linear_no_slope": (
        "A group or nominal input has no single slope ({inputs}): its SRC is the magnitude of its "
        "part of the fit."
    ),
    "linear_collinear": (
        "Some inputs are exact linear functions of others ({inputs}), so their effects are not "
        "identifiable. Group them, or remove one."
    ),
    "linear_pooled_levels": "The rarest levels of {inputs} are pooled into one.",
    "linear_preselected": (
        "There are too many inputs for one fit. Part of the rows selected a subset, and the rest "
        "fitted it; the other inputs have no index. 'pearson' scores every input."
    ),
    "forest_below_baseline": (
        "Where the forest predicts no better than the mean (R2 <= 0), its importances would "
        "describe noise and are omitted."
    ),
    "pawn_outside_range": "Outputs that lie outside output_range have no indices.",
    # The emulator.
    "emulator_fit": (
        "The indices come from an emulator of {count:,} runs, which predicts {score:.1%} of the "
        "variance of {outputs} in left-out runs. The intervals include its error."
    ),
    "emulator_poor_fit": (
        "The emulator of {count:,} runs predicts only {score:.0%} of the variance of {outputs} in "
        "left-out runs, so the intervals are wide. Raise n: the runs are reused."
    ),
    "emulator_no_fit": (
        "The emulator of {count:,} runs predicts {outputs} in left-out runs hardly better than "
        "its mean does, so it gives no finding. Raise n: the runs are reused."
    ),
    "emulator_unresolved": (
        "{share:.0%} of the variance is noise, or detail that the runs do not resolve. Any input "
        "may cause it, and the intervals allow for that."
    ),
    # Local methods.
    "shap_dependent_inputs": (
        "SHAP combines values from different rows, so with dependent inputs it evaluates rows that "
        "cannot occur. It shows what the model uses, not what the data imply."
    ),
    "shap_row_error": (
        "The values of single rows have sampling errors of about {error:.0%} of their magnitude. "
        "Increase the option partners, or use explain(row)."
    ),
    "lime_too_many_columns": "There is no local fit: it supports at most {max_count} columns.",
    "lime_low_fidelity": (
        "The local linear fit explains only {share:.0%} of the output variance near this row, so "
        "do not rely on lime or slope."
    ),
}


@dataclass(frozen=True)
class Note:
    """A key of `TEMPLATES`, and the JSON-serializable values of its placeholders."""

    code: str
    values: dict[str, Any] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return TEMPLATES[self.code].format(**self.values).strip()


def create_input_notes(code: str, names: Sequence[str], mask: BoolArray) -> tuple[Note, ...]:
    """Return a note on the inputs where ``mask`` is true, or no note if there are none."""
    inputs = format_names((names[j] for j in np.flatnonzero(mask).tolist()), _MAX_LISTED_INPUTS)
    return (Note(code, {"inputs": inputs}),) if mask.any() else ()


def encode_notes(notes: Iterable[Note]) -> dict[str, str]:
    """Return the attributes ``notes`` (text) and ``note_records`` (JSON), without duplicates."""
    by_text = {note.text: asdict(note) for note in notes}
    records = json.dumps(list(by_text.values()), default=lambda value: value.item())
    return {"notes": " ".join(by_text), "note_records": records}


def read_notes(result: xr.Dataset) -> list[Note]:
    """Return the notes of ``result``. One from a format-1 file has a single "text" note."""
    if "note_records" in result.attrs:
        return [Note(**record) for record in json.loads(result.attrs["note_records"])]
    return [Note("text", {"text": text})] if (text := result.attrs.get("notes")) else []
