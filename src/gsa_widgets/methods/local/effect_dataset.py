"""One input's effect curve as a Dataset, for `Study.compute_effects`."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.stats import mstats

from ..._types import FloatArray, IndexArray
from ...designs.design import MatrixDesign
from ...designs.population import get_population
from ...designs.sequence import generate_random_points
from ...errors import (
    InputError,
    LimitError,
    MissingRunsError,
    ModelError,
    create_unknown_name_error,
    validate_integer,
)
from ...inputs.columns import ColumnEncoding
from ...inputs.space import InputSpace
from ...results.intervals import get_t_quantile
from ..context import AnalysisContext
from ..emulator.views import EmulatedContext, emulate_context
from ..limits import MAX_BASE_CELLS
from ..surrogate_error import REFIT_SAMPLE_SIZE, compute_surrogate_margin
from ..tied_groups import explain_tied_failure
from . import effects
from .accumulation import (
    MAX_LEVELS,
    POOLED_LEVEL,
    QUADRATURE_POINTS,
    fit_curve,
    get_marginal_distribution,
)
from .directions import describe_own_direction, get_leading_result
from .pairs import InputPairs, LocalDesigns, Pairs, iter_stored_pairs, sort_paired_results
from .shap import select_explained_rows
from .shapes import UNCLEAR
from .slices import slice_column

_LONG_NAMES = {
    "ale": "accumulated local effect",
    "marginal": "mean output of the rows",
    "pdp": "partial dependence",
    "ice": "individual conditional expectation",
}
_DEFAULT_ROWS, _MIN_ROWS = 1024, 8
#: The default grid of scikit-learn's partial_dependence.
_GRID_SIZE, _GRID_PROBABILITIES = 100, (0.05, 0.95)


@dataclass(frozen=True, eq=False)
class _Curve:
    """One output's effect and the half-width of its interval, at sorted, encoded ``values``."""

    values: FloatArray
    effect: FloatArray
    margin: FloatArray
    direction: str


@dataclass(frozen=True, eq=False)
class _Curves:
    """A curve for each output, or None where its runs failed."""

    curves: Sequence[_Curve | None]
    labels: Sequence[Hashable]
    row_count: int
    #: Each row's outputs, of shape ``(rows, values, outputs)``, and its position in the data.
    by_row: FloatArray | None = None
    row_indices: IndexArray | None = None


def compute_effect_dataset(
    context: AnalysisContext, results: Iterable[xr.Dataset], name: str, kind: str, n: int | None
) -> xr.Dataset:
    """Evaluate the rows that ``kind`` of curve needs, and return it for every output."""
    if not isinstance(kind, str) or kind not in _LONG_NAMES:
        raise create_unknown_name_error("kind", kind, _LONG_NAMES)
    space = context.space
    if not space.has_input(str(name)) and name in context.grouping.names:
        raise InputError(f"{name!r} is a group, which has no one axis. Name one of its inputs.")
    j, results = space.get_index(name), list(results)
    n = None if n is None else validate_integer("n", n, _MIN_ROWS)
    if space.is_fixed[j]:
        raise InputError(f"Input {name!r} has a single value, so it has no effect curve.")
    if n is None and results:
        with suppress(MissingRunsError):
            context = emulate_context(context, get_leading_result(results))
    with explain_tied_failure(context, name):
        if kind == "ale":
            fitted = _compute_own_curves(context, results, j, n)
        elif kind == "marginal":
            fitted = _compute_marginal_curves(context, results, j, n)
        else:
            fitted = _compute_partial_dependence(context, j, n or _DEFAULT_ROWS)
    if not any(fitted.curves):
        raise ModelError(f"Too few runs succeeded to fit a curve of {name!r}. Raise n.")

    values = np.unique(np.concatenate([curve.values for curve in fitted.curves if curve]))
    effect, margin = np.full((2, len(values), len(fitted.labels)), np.nan)
    for k, curve in enumerate(fitted.curves):
        if curve is not None:
            indices = values.searchsorted(curve.values)
            effect[indices, k], margin[indices, k] = curve.effect, curve.margin
    is_emulated = isinstance(context, EmulatedContext)
    if (context.surrogate is not None or is_emulated) and kind in ("ale", "pdp"):
        margin = np.hypot(margin, _compute_surrogate_margin(context, j, kind, values))
    arrays = {"effect": effect, "effect_low": effect - margin, "effect_high": effect + margin}
    coords: dict[str, Any] = {
        "value": ("value", _decode_values(space.columns[j], values), {"long_name": space.names[j]}),
        "output": np.array(fitted.labels),
        "direction": ("output", [curve.direction if curve else UNCLEAR for curve in fitted.curves]),
    }
    if kind == "ice" and fitted.by_row is not None:
        arrays, coords["row"] = {"effect": fitted.by_row}, fitted.row_indices
    attrs = {"input": space.names[j], "kind": kind, "n": fitted.row_count, "seed": context.seed}
    attrs |= {"sampling": context.sampler.name} | ({"source": "emulator"} if is_emulated else {})
    if context.surrogate is not None and kind != "marginal":
        attrs |= context.surrogate.get_fidelity(context.output).attrs
    variables = {key: (("row", "value", "output")[-x.ndim :], x) for key, x in arrays.items()}
    dataset = xr.Dataset(variables, coords, attrs)
    dataset["effect"].attrs["long_name"] = _LONG_NAMES[kind]
    return dataset if len(fitted.labels) > 1 else dataset.squeeze("output")


def _compute_surrogate_margin(
    context: AnalysisContext, j: int, kind: str, values: FloatArray
) -> FloatArray:
    def compute_effects(refit: AnalysisContext) -> FloatArray:
        if kind == "ale":
            fitted = _compute_own_curves(refit, (), j, 4 * REFIT_SAMPLE_SIZE)
        else:
            fitted = _compute_partial_dependence(refit, j, REFIT_SAMPLE_SIZE)
        effect = np.zeros((len(values), len(fitted.curves)))
        for k, curve in enumerate(fitted.curves):
            if curve is not None:  # A missing value sorts last.
                x, knots = (
                    np.nan_to_num(v, nan=np.finfo(float).max) for v in (values, curve.values)
                )
                effect[:, k] = np.interp(x, knots, curve.effect)
        return effect

    if isinstance(context, EmulatedContext):
        return context.compute_margin(compute_effects)
    return compute_surrogate_margin(context, compute_effects)


def _compute_own_curves(
    context: AnalysisContext, results: Sequence[xr.Dataset], j: int, n: int | None
) -> _Curves:
    if context.evaluator.can_evaluate:
        n = n or _get_default_row_count(results)
        _check_cell_count(context, n, 1)
        designs = LocalDesigns(context, [j], n)
        designs.evaluate_designs(context)
        candidates: Iterable[InputPairs] = designs.load_pairs(context)
    else:
        candidates = (
            p
            for result in sort_paired_results(context, results)
            for p in iter_stored_pairs(context, result, [j])
        )
    if (pairs := next((p for p in candidates if p.swaps or p.local), None)) is None:
        raise MissingRunsError(
            f"No stored runs differ in {context.space.names[j]!r} alone, and the study has no "
            "model. Give it one or, with independent inputs, ingest and run a Sobol design."
        )

    def fit_output(output: int) -> _Curve | None:
        if (steps := pairs.compute_steps(output)) is None:
            return None
        curve, direction = fit_curve(steps), describe_own_direction(context, steps, output)
        return _Curve(curve.knots, curve.effect, curve.compute_margin(), direction)

    labels = pairs.labels
    return _Curves([*map(fit_output, range(len(labels)))], labels, len(pairs.base_outputs))


def _compute_marginal_curves(
    context: AnalysisContext, results: Sequence[xr.Dataset], j: int, n: int | None
) -> _Curves:
    if context.observed is not None:
        rows = context.get_shared_sample(n or effects.count_max_rows(context))
        sample = effects.evaluate_sample(context, rows)
    elif context.evaluator.can_evaluate:
        population = get_population(context.sampler, context.seed)
        rows = MatrixDesign(population.rows[: n or _get_default_row_count(results)])
        sample = effects.evaluate_sample(context, rows)
    elif stored := effects.load_stored_sample(context, results):
        sample = stored
    else:
        raise MissingRunsError("The study has no model, and no stored sample of random rows.")

    def fit_output(output: int) -> _Curve | None:
        if (part := sample.select_output(output)).block_count < _MIN_ROWS:
            return None
        x, y, column = part.x[:, j].astype(float), part.y[:, 0], context.space.columns[j]
        slices = slice_column(column, x, effects.count_slices(part), max_levels=MAX_LEVELS)
        curve, values = effects.compute_marginal_curve(part, j, slices, y), slices.compute_means(x)
        if slices.is_discrete or column.levels is not None:  # A mean of codes is no level.
            medians = pd.Series(x).groupby(slices.slice_indices).quantile(0.5, "lower")
            values = medians.to_numpy(copy=True)
            if len(np.unique(x)) > len(slices) and slices.is_discrete:
                values[-1 - slices.has_missing] = POOLED_LEVEL
        return _Curve(values, curve.mean, curve.high - curve.mean, curve.shape)

    return _Curves([*map(fit_output, range(len(sample.labels)))], sample.labels, sample.block_count)


def _compute_partial_dependence(context: AnalysisContext, j: int, n: int) -> _Curves:
    """Move each row through a grid of values (Friedman, 2001; Goldstein et al., 2015)."""
    grid = _create_grid(context.space, j)
    _check_cell_count(context, n, len(grid))
    rows, indices = select_explained_rows(context, n)
    matrix = rows[indices.argsort()].repeat(len(grid), axis=0)
    matrix[:, j] = np.tile(grid, len(rows))
    y, labels = effects.evaluate_labeled_response(context, MatrixDesign(matrix, len(grid)))
    # One pair of grid values in each row gives independent steps, for the direction.
    start, end = (generate_random_points(len(y), 2, context.seed, "pdp").T * len(grid)).astype(int)
    before, after = y[np.arange(len(y)), [start, end]]
    pairs = InputPairs(context, j, before, labels, Pairs(grid[start], grid[end], before, after))

    def fit_output(output: int) -> _Curve | None:
        if (steps := pairs.compute_steps(output)) is None:
            return None
        table = pd.DataFrame(y[..., output])
        margin = get_t_quantile(table.count()) * table.sem().to_numpy()
        direction = describe_own_direction(context, steps, output)
        return _Curve(grid, table.mean().to_numpy(), margin, direction)

    return _Curves([*map(fit_output, range(len(labels)))], labels, len(y), y, np.sort(indices))


def _create_grid(space: InputSpace, j: int) -> FloatArray:
    """Return the values if they are few, or else even steps between two quantiles; and NaN."""
    (values, probabilities), column = get_marginal_distribution(space, j), space.columns[j]
    is_present = ~np.isnan(values)
    grid, probabilities = values[is_present], probabilities[is_present]
    if column.is_nominal:
        grid = grid[np.sort(np.argsort(-probabilities, kind="stable")[:_GRID_SIZE])]
    elif len(grid) >= _GRID_SIZE:
        row_count = QUADRATURE_POINTS if space.data is None else space.data.shape[0]
        sample = grid.repeat(
            np.diff(np.rint(probabilities.cumsum() * row_count), prepend=0).astype(int)
        )
        low, high = mstats.mquantiles(sample, _GRID_PROBABILITIES)
        low, high = (low, high) if low < high else (grid[0], grid[-1])
        steps = np.linspace(low, high, _GRID_SIZE)
        is_float = column.levels is None and space.is_continuous[j]
        grid = np.unique(steps.astype(space.dtype) if is_float else grid[grid.searchsorted(steps)])
    return np.r_[grid, values[~is_present]].astype(float)


def _get_default_row_count(results: Sequence[xr.Dataset]) -> int:
    """Return the size at which the rows are those of the stored reliance, if there is one."""
    sizes = (int(result.attrs["n"]) for result in results if result.attrs["method"] == "reliance")
    return next(sizes, _DEFAULT_ROWS)


def _check_cell_count(context: AnalysisContext, n: int, rows_per_block: int) -> None:
    if n > (max_n := MAX_BASE_CELLS // (rows_per_block * len(context.space))):
        raise LimitError(
            f"An effect curve with n={n:,} on {len(context.space):,} columns exceeds the memory "
            f"limit. Use n={max_n:,} or less."
        )


def _decode_values(column: ColumnEncoding, values: FloatArray) -> Any:
    """Return the input's own values. `POOLED_LEVEL` becomes "(other)"."""
    if column.levels is None and not column.is_nominal:
        is_whole = column.dtype.kind in "biu" and (values == np.rint(values)).all()
        return column.decode_values(values).to_numpy() if is_whole else values
    is_pooled = values == POOLED_LEVEL
    decoded = column.decode_values(values[~is_pooled]).to_numpy()
    return (
        np.insert(decoded.astype(object), is_pooled.argmax(), "(other)")
        if is_pooled.any()
        else decoded
    )
