"""The one path from a request to its Dataset: model runs, failures, noise and replicates."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from .._types import BoolArray, FloatArray, IndexArray
from .._version import __version__
from ..designs.design import Design
from ..errors import ModelError, NoVariationError, format_names
from ..inputs.grouping import Grouping
from ..io.options import encode_options
from ..results.notes import Note, encode_notes
from ..results.replicates import aggregate_replicates
from ..results.schema import build_dataset, merge_indices
from ..surrogates.surrogate import SurrogateFidelity
from .conclusions import draw_conclusions
from .failed_runs import add_failure_notes, select_usable_blocks
from .limits import check_second_order_size
from .method import Method, Runs
from .noise import estimate_without_noise, sample_noise
from .request import Request
from .rounding_error import mark_rounding_errors
from .surrogate_error import estimate_with_surrogate_error


def analyze_request(request: Request) -> xr.Dataset:
    """Evaluate the designs that the method yields, and estimate its indices."""
    context, method = request.context, request.method
    with context.evaluator.open_session():
        plan = request.create_plan()
        y, labels = context.evaluate(plan.design)
        while plan.refine is not None and (refined := plan.refine(y)) is not None:
            plan, y = refined, context.evaluate(refined.design)[0]
        check_second_order_size(len(context.grouping), len(labels), request.options)
        is_usable: Any = select_usable_blocks(request, plan, y)
        is_constant = np.zeros(len(labels), bool)
        min_blocks = method.get_min_n(len(context.grouping)) if method.is_given_data else 2
        noise = sample_noise(context, plan.design, y)
        estimate = partial(estimate_without_noise, plan, sample=noise) if noise else plan.estimate
        if context.surrogate is not None and context.model_runs:
            arguments = context, plan.design, plan.estimate, method.is_signed
            estimate = partial(estimate_with_surrogate_error, *arguments)
        is_exact = context.observed is None and not context.evaluator.is_stochastic
        exact_design = plan.design if is_exact else None
        valid_runs = _iter_valid_runs(y, is_usable, is_constant, min_blocks, exact_design)
        parts = [(runs.output_indices, estimate(runs)) for runs in valid_runs]
    dropped = 0 if is_usable is None else int((~is_usable.all(axis=1)).sum())
    if not parts:
        raise _create_no_valid_output_error(method, y, is_constant, dropped)
    notes = [*request.notes, *(note for _, indices in parts for note in indices.notes)]
    failed_count = int((~np.isfinite(y).all(axis=2)).sum()) if context.drop_failed else 0
    if failed_count:
        notes = add_failure_notes(notes, request, plan, y, is_usable)
    arrays = merge_indices(parts, len(labels))
    if (replicate_count := context.count_replicates(plan.design)) > 1:
        arrays = aggregate_replicates(arrays, y, replicate_count)
        labels = labels[: len(labels) // replicate_count]
        is_constant = np.asarray(is_constant.reshape(replicate_count, -1).all(axis=0))
        notes.append(Note("replicates", {"count": replicate_count}))
    if is_constant.any():
        notes.append(Note("constant_outputs", {"count": is_constant.sum()}))
    attrs = _build_attributes(request) | {"output_kind": context.get_output_kind(plan.design)}
    attrs |= {name: x for _, indices in parts[::-1] for name, x in indices.attrs.items()}
    if context.observed is not None and context.observed.note:
        notes.append(Note("text", {"text": context.observed.note}))
    coords = {"input": np.array(context.grouping.names)} | parts[0][1].coords
    is_confirmed = None
    if (surrogate := context.surrogate) and (context.model_runs or surrogate.has_dependent_rows):
        fidelity = surrogate.get_fidelity(context.output, context.raise_if_cancelled)
        if context.model_runs:
            notes += create_surrogate_notes(fidelity)
            attrs |= fidelity.attrs
        else:
            notes.append(Note("dependent_rows", {"validation": fidelity.validation}))
        # A surrogate, or chance among dependent rows, gives unused inputs spurious effects.
        is_confirmed = _mark_confirmed_effects(fidelity, context.grouping, coords["input"])
    attrs |= {"dropped": dropped, "failed_runs": failed_count} | encode_notes(notes)
    arrays, output_coords = draw_conclusions(method, context, arrays, y, attrs, is_confirmed)
    output_coords = {"output": np.array(labels), "constant": is_constant} | output_coords
    descriptions = method.variable_descriptions
    if "working_share" in attrs and isinstance(method.dependence_support, Method):
        descriptions = {**descriptions, **method.dependence_support.variable_descriptions}
    return build_dataset(arrays, descriptions, coords, output_coords, attrs)


def create_surrogate_notes(fidelity: SurrogateFidelity) -> list[Note]:
    """Return the notes of a result that is computed from a surrogate."""
    notes = [Note("surrogate", {"name": fidelity.name, "score": fidelity.mean_score})]
    if fidelity.has_dependent_rows:
        notes.append(Note("text", {"text": f"Its validation held out {fidelity.validation}."}))
    if fidelity.excluded_row_count:
        notes.append(Note("surrogate_missing_targets", {"count": fidelity.excluded_row_count}))
    is_below_baseline = ~fidelity.beats_baseline & ~np.isnan(fidelity.scores)
    if outputs := format_names(np.array(fidelity.labels, object)[is_below_baseline]):
        notes.append(Note("surrogate_below_baseline", {"outputs": outputs}))
    return notes


def _mark_confirmed_effects(
    fidelity: SurrogateFidelity, grouping: Grouping, names: Any
) -> BoolArray:
    """Mark the effects that held-out rows confirm. Those of ``names`` outside ``grouping`` pass."""
    by_group = grouping.sum_by_group(fidelity.is_effect_confirmed.T.astype(int)).T > 0
    by_name = dict(zip(grouping.names, by_group, strict=True))
    return np.array([by_name.get(name, np.ones_like(by_group[0])) for name in names])


def _iter_valid_runs(
    y: FloatArray,
    is_usable: BoolArray | None,
    is_constant: BoolArray,
    min_blocks: int,
    exact_design: Design | None,
) -> Iterator[Runs]:
    """Yield sets of outputs that failed in the same blocks. Mark those that are constant."""
    block_count, _, output_count = y.shape
    sets: list[tuple[IndexArray, IndexArray]] = [(np.arange(block_count), np.arange(output_count))]
    if is_usable is not None and not is_usable.all():
        patterns, labels = np.unique(is_usable, axis=1, return_inverse=True)
        sets = [(np.flatnonzero(p), np.flatnonzero(labels == i)) for i, p in enumerate(patterns.T)]
    for blocks, outputs in sets:
        if len(blocks) < min_blocks:
            continue
        is_whole = (len(blocks), len(outputs)) == (block_count, output_count)
        part = y if is_whole else y[blocks][..., outputs]
        # Reducing the long axis first keeps the inner loops long, however few the outputs.
        low, high = part.min(axis=0).min(axis=0), part.max(axis=0).max(axis=0)
        if not np.isfinite([low, high]).all():
            part = np.where(np.isfinite(part), part, np.nan)
            low, high = np.fmin.reduce(part, axis=(0, 1)), np.fmax.reduce(part, axis=(0, 1))
        varies = np.isfinite(low) & ~mark_rounding_errors(part, low, high, exact_design, blocks)
        is_constant[outputs[~varies & np.isfinite(low)]] = True
        if varies.any():
            part = part if varies.all() else part[..., varies]
            yield Runs(part, blocks, outputs[varies], (high - low)[varies])


def _create_no_valid_output_error(
    method: Method, y: FloatArray, is_constant: BoolArray, dropped: int
) -> ModelError:
    if not is_constant.any():
        return ModelError(
            f"{dropped or len(y):,} of {len(y):,} blocks of the design hold a failed run, which "
            "leaves too few to analyse. Raise n, or narrow the inputs to where the model works."
        )
    first = y[..., is_constant.argmax()]
    values = first[np.isfinite(first)]
    rounding = f" up to a rounding error of {span:.1g}" if (span := np.ptp(values)) else ""
    return NoVariationError(
        f"The output is constant: every run gave {np.median(values):g}{rounding}, in the "
        f"{first.size:,} rows of {method.title}. Check the model, the inputs' ranges and output=, "
        "or raise n if it is a rare event."
    )


def _build_attributes(request: Request) -> dict[str, Any]:
    """Return text and numbers only, which netCDF can store."""
    context = request.context
    attrs: dict[str, Any] = {
        "method": request.method.key,
        "headline": request.method.primary_index,
        "n": request.n,
        "seed": context.seed,
        "sampling": context.sampler.name,
        "sampling_reason": context.sampler.reason,
        "model_runs": context.model_runs,
        "version": __version__,
        "options": encode_options(request.options),
    }
    if context.observed is not None and request.method.is_given_data and not context.model_runs:
        attrs |= {"sampling": "data", "sampling_reason": "The rows are the data's own."}
    return attrs
