"""`register_method`: turn a user's estimator, and optionally a design, into a `Method`."""

import inspect
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._types import FloatArray
from ..designs.design import MatrixDesign
from ..errors import InputError, validate_integer
from ..results.intervals import INTERVAL_SUFFIXES, create_interval_variables, get_t_quantile
from ..results.schema import RESERVED_NAMES, SensitivityIndices
from .context import AnalysisContext
from .given_data.first_order import build_marginal_indices
from .given_data.sample import DIAGNOSTIC_VARIABLES, GivenDataSample, create_sample_plan
from .method import AdviceRule, Method, Plan, Runs
from .registry import BUILT_IN_KEYS, METHODS

_RESAMPLE_COUNT = 50
_MIN_N = 8
#: Keys and option names become part of run ids.
_KEY_PATTERN = "[a-z][a-z0-9_]*"
_STUDY_PARAMETERS = ("method", "n", "output", "partial", "progress", "path", "missing", "overwrite")


def register_method(
    key: str,
    estimate: Callable[..., ArrayLike],
    *,
    design: Callable[..., ArrayLike] | None = None,
    index: str | None = None,
    title: str | None = None,
    summary: str = "",
    signed: bool = False,
    threshold: float = 0.01,
    default_n: int = 1024,
    advised: bool = False,
) -> None:
    """Add a sensitivity method to every study and explorer in this process.

    Parameters
    ----------
    key : str
        The name that `Study.run` takes: lowercase letters, digits and underscores. Registering
        a key again replaces the method. Built-in methods cannot be replaced.
    estimate : callable
        ``estimate(X, y)`` returns one value for each input, or the three arrays ``(value, low,
        high)`` with a 95% interval. Otherwise the interval is bootstrapped. It is called once for
        each output, without failed runs. ``X`` is a float array of shape ``(n, inputs)``, with
        categories as integer codes, and ``y`` has shape ``(n,)``. With ``design``, the shapes
        are ``(n, block_size, inputs)`` and ``(n, block_size)``.
    design : callable, optional
        ``design(n, input_count, rng)`` returns ``n`` independent blocks of points in the unit
        cube, with shape ``(n, block_size, input_count)``. They are mapped to the inputs'
        distributions. By default the method reads the shared sample, or the data's own rows.
    index : str, optional
        The name of the result's variable. The default is ``key``.
    title, summary : str, optional
        The name and the one-sentence description in the explorer and the report.
    signed : bool
        Whether the index has a direction, so that inputs rank by its absolute value.
    threshold : float
        The magnitude below which the index is negligible.
    default_n : int
        The default number of rows or, with ``design``, of blocks.
    advised : bool
        Whether `Study.advise` and `Study.analyze` may choose the method.

    Notes
    -----
    The keyword-only parameters of ``estimate`` and ``design`` are the method's options.

    Examples
    --------
    >>> from scipy import stats
    >>> from gsa_widgets import Study, register_method
    >>> def estimate_spearman(X, y):
    ...     return [stats.spearmanr(column, y).statistic for column in X.T]
    >>> register_method("spearman", estimate_spearman, index="rho", signed=True, threshold=0.1)
    >>> study = Study(lambda x: -x[:, 0] ** 3, {"a": (0, 1), "b": (0, 1)})
    >>> round(float(study.run("spearman").rho.sel(input="a")), 2)
    -1.0
    """
    _validate_name("key", key, _KEY_PATTERN)
    if key == "study":
        raise InputError("The key 'study' is reserved for saved files. Choose another key.")
    index = key if index is None else index
    _validate_name("index", index, "[A-Za-z][A-Za-z0-9_]*")
    if index in RESERVED_NAMES or index.endswith(INTERVAL_SUFFIXES[1:]):
        raise InputError(f"The result schema reserves the name {index!r}. Pass another index=.")
    default_n = validate_integer("default_n", default_n, _MIN_N)
    options = _read_default_options("estimate", estimate)
    if design is not None:
        options |= _read_default_options("design", design)

    def create_plan(context: AnalysisContext, n: int, **options: Any) -> Plan:
        estimator = _bind_options(estimate, options)
        if design is None:
            return create_sample_plan(partial(_estimate_from_sample, method, estimator), context, n)
        points = _generate_points(design, n, len(context.space), context.seed, options)
        rows = context.sampler.draw_rows(points.reshape(-1, points.shape[2]))

        def estimate_from_blocks(runs: Runs) -> SensitivityIndices:
            x = rows.reshape(points.shape)[runs.block_indices].astype(float, copy=False)
            return SensitivityIndices(_estimate_intervals(index, estimator, x, runs.y, context))

        return Plan(MatrixDesign(rows, points.shape[1]), estimate_from_blocks)

    def count_runs(n: int, input_count: int, **options: Any) -> int:
        if design is None:
            return n
        return n * _generate_points(design, _MIN_N, input_count, 0, options).shape[1]

    rule = AdviceRule(summary or "It is registered with advised=True.")
    method = Method(
        key=key,
        title=title or key,
        summary=summary,
        create_plan=create_plan,
        extra_options=options,
        count_runs=count_runs,
        variable_descriptions={index: title or index, **DIAGNOSTIC_VARIABLES},
        primary_index=index,
        n_unit="rows" if design is None else "blocks",
        get_default_n=lambda group_count: default_n,
        get_min_n=lambda group_count: _MIN_N,
        get_default_row_count=lambda row_count, group_count: min(row_count, default_n),
        get_negligible_threshold=lambda values: threshold,
        is_signed=signed,
        supports_groups=False,
        is_given_data=design is None,
        dependence_support=design is None,
        is_nested=design is None,
        advice_rule=rule if advised else replace(rule, opt_in_reason="It runs on request only."),
    )
    if key in BUILT_IN_KEYS:
        raise InputError(f"{key!r} is a built-in method. Choose another key.")
    METHODS[key] = method


def _validate_name(parameter: str, name: object, pattern: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(pattern, name):
        raise InputError(f"{parameter} must be a string that matches {pattern}, not {name!r}.")


def _read_default_options(parameter: str, function: Callable[..., Any]) -> dict[str, Any]:
    if not callable(function):
        raise InputError(f"{parameter} must be a function, not {function!r}.")
    parameters = inspect.signature(function).parameters.values()
    options = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}
    for name, default in options.items():
        _validate_name(f"An option of {parameter}", name, _KEY_PATTERN)
        if name in _STUDY_PARAMETERS:
            raise InputError(f"Study reserves the name {name!r}. Rename that option.")
        if default is inspect.Parameter.empty:
            raise InputError(f"The option {name!r} of {parameter} needs a default value.")
    return options


def _bind_options(function: Callable[..., Any], options: dict[str, Any]) -> Callable[..., Any]:
    parameters = inspect.signature(function).parameters
    return partial(function, **{name: options[name] for name in options if name in parameters})


def _generate_points(
    design: Callable[..., Any], n: int, input_count: int, seed: int, options: dict[str, Any]
) -> FloatArray:
    rng = np.random.default_rng(seed)
    points = np.asarray(_bind_options(design, options)(n, input_count, rng), float)
    if points.ndim != 3 or points.shape[::2] != (n, input_count) or not points.size:
        raise InputError(
            f"design must return the shape ({n}, block_size, {input_count}), not {points.shape}."
        )
    if not ((points >= 0) & (points <= 1)).all():
        raise InputError("design must return points in the unit cube, from 0 to 1.")
    return points


def _call_estimator(estimate: Callable[..., Any], x: FloatArray, y: FloatArray) -> FloatArray:
    """Call ``estimate`` on each output. The shape is ``(1 or 3, inputs, outputs)``."""
    # Copies protect the stored runs from an estimator that modifies its arguments.
    values = np.array([estimate(x.copy(), y[..., k].copy()) for k in range(y.shape[-1])], float)
    input_count = x.shape[-1]
    if values.shape[1:] not in ((input_count,), (3, input_count)):
        raise InputError(
            f"estimate must return {input_count} values, one for each input, or three such arrays "
            f"(value, low, high), not the shape {values.shape[1:]}."
        )
    return values.reshape(len(values), -1, input_count).transpose(1, 2, 0)


def _estimate_intervals(
    index: str, estimate: Callable[..., Any], x: FloatArray, y: FloatArray, context: AnalysisContext
) -> dict[str, Any]:
    """Return the index with the estimator's own interval, or one from a bootstrap over blocks."""
    values = _call_estimator(estimate, x, y)
    if len(values) == 1:
        rng, resamples = np.random.default_rng([context.seed, 1]), []
        for _ in range(_RESAMPLE_COUNT):
            context.raise_if_cancelled()
            blocks = rng.integers(len(x), size=len(x))
            resamples.append(_call_estimator(estimate, x[blocks], y[blocks]))
        margin = get_t_quantile(min(_RESAMPLE_COUNT, len(x))) * np.std(resamples, axis=0, ddof=1)
        values = np.concatenate([values, values - margin, values + margin])
    return create_interval_variables(index, *values)


def _estimate_from_sample(
    method: Method, estimate: Callable[..., Any], sample: GivenDataSample
) -> SensitivityIndices:
    """Return the index, with the noise floor from a permutation test."""
    context, x, y = sample.context, sample.x.astype(float, copy=False), sample.runs.y[:, 0]
    arrays = _estimate_intervals(method.primary_index, estimate, x, y, context)
    rng, null_values = np.random.default_rng([context.seed, 2]), []
    for _ in range(_RESAMPLE_COUNT):
        context.raise_if_cancelled()
        null_values.append(_call_estimator(estimate, x, rng.permutation(y))[0])
    arrays["noise_floor"] = np.quantile(np.abs(null_values), 0.95, axis=0)
    return build_marginal_indices(method, sample, arrays)
