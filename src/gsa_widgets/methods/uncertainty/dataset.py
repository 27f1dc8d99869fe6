"""The output's distribution as a Dataset, for `Study.estimate_uncertainty`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from ..._types import FloatArray
from ...errors import InputError, MissingRunsError, ModelError, validate_integer
from ...results.intervals import INTERVAL_SUFFIXES
from ..context import AnalysisContext
from ..limits import MAX_RUNS
from .sample import MIN_BLOCKS, OutputSample, evaluate_output_sample, load_output_sample

DEFAULT_QUANTILES = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)
_DEFAULT_RUNS = 1024
_LONG_NAMES = {
    "mean": "mean of the output",
    "sd": "standard deviation of the output",
    "quantiles": "quantile of the output",
    "exceedance": "probability that the output is above the threshold",
}


def compute_uncertainty_dataset(
    context: AnalysisContext,
    results: Mapping[str, xr.Dataset],
    n: int | None,
    threshold: Any,
    quantiles: Any,
) -> xr.Dataset:
    """Return every output's mean, standard deviation, quantiles and exceedance probabilities."""
    probabilities = _parse_numbers("quantiles", quantiles)
    if not ((probabilities > 0) & (probabilities < 1)).all():
        raise InputError(f"quantiles must be between 0 and 1, exclusive, not {quantiles!r}.")
    thresholds = np.zeros(0) if threshold is None else _parse_numbers("threshold", threshold)
    sample = _select_sample(context, results, n)
    dims = {"mean": (), "sd": (), "quantiles": ("quantile",), "exceedance": ("threshold",)}
    coords = {"output": np.array(sample.labels), "quantile": probabilities, "threshold": thresholds}
    arrays = {
        name: np.full((3, *(len(coords[dim]) for dim in dims[name]), len(sample.labels)), np.nan)
        for name in dims
    }
    failed_shares = np.zeros(len(sample.labels))
    for k in range(len(sample.labels)):
        context.raise_if_cancelled()
        distribution = sample.get_distribution(k)
        failed_shares[k] = distribution.failed_share
        if distribution.block_count > 1:
            arrays["mean"][..., k] = distribution.estimate_mean()
            arrays["sd"][..., k] = distribution.estimate_sd()
            arrays["quantiles"][..., k] = distribution.estimate_quantiles(probabilities)
            arrays["exceedance"][..., k] = distribution.estimate_exceedance(thresholds)
    if np.isnan(arrays["mean"]).all():
        raise ModelError(f"Fewer than 2 of the {sample.run_count:,} runs succeeded. Raise n.")
    variables: dict[str, Any] = {
        name + suffix: ((*dims[name], "output"), x, {} if suffix else {"long_name": long_name})
        for name, long_name in _LONG_NAMES.items()
        for suffix, x in zip(INTERVAL_SUFFIXES, arrays[name], strict=True)
    }
    description = "share of the runs, or of the rows of data, that have no output"
    variables["failed_share"] = "output", failed_shares, {"long_name": description}
    attrs = {"source": sample.source, "n": sample.run_count, "seed": context.seed}
    attrs["sampling"] = context.sampler.name if context.observed is None else "data"
    dataset = xr.Dataset(variables, coords, attrs)
    if threshold is None:
        dataset = dataset.drop_dims("threshold")
    elif not np.ndim(threshold):
        dataset = dataset.squeeze("threshold")
    return dataset if len(sample.labels) > 1 else dataset.squeeze("output")


def _select_sample(
    context: AnalysisContext, results: Mapping[str, xr.Dataset], n: int | None
) -> OutputSample:
    if n is not None:
        if (n := validate_integer("n", n, MIN_BLOCKS)) > MAX_RUNS:
            raise InputError(f"n is {n:,}, and the limit is {MAX_RUNS:,} model runs.")
        return evaluate_output_sample(context, n)
    if (sample := load_output_sample(context, results)) is not None:
        return sample
    if context.evaluator.evaluation_count:
        # Runs may be expensive, and the user has so far chosen their number.
        raise MissingRunsError(
            f"Fewer than {MIN_BLOCKS} of the study's runs are independent draws of the inputs. "
            "Pass n to make that many runs, or call run('emulator') first."
        )
    return evaluate_output_sample(context, _DEFAULT_RUNS)


def _parse_numbers(name: str, value: Any) -> FloatArray:
    try:
        numbers = np.atleast_1d(np.asarray(value, float))
    except (TypeError, ValueError):
        numbers = np.array([np.nan])
    if numbers.ndim > 1 or not np.isfinite(numbers).all():
        raise InputError(f"{name} must be a finite number or a list of those, not {value!r}.")
    return numbers
