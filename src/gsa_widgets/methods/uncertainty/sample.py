"""The outputs that describe the output's distribution: runs, observed rows or an emulator's."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import xarray as xr
from scipy import special

from ..._types import EncodedRows, FloatArray, IndexArray
from ...designs.design import MatrixDesign
from ...designs.sequence import generate_random_points, generate_sobol_points
from ..context import AnalysisContext
from ..emulator.plan import load_emulator
from ..emulator.region import fit_working_mask
from ..local import effects
from ..local.directions import get_leading_result
from . import statistics

#: Intervals from fewer independent blocks than this are not calibrated.
MIN_BLOCKS = 32
_EMULATOR_ROWS = 8192


@dataclass(frozen=True, eq=False)
class OutputDistribution:
    """One output's finite values ``y`` at the rows ``x``. Its estimates include their intervals.

    An emulator's posterior ``draws`` have the shape ``(draws, rows)``, and ``y`` is their mixture.
    """

    x: EncodedRows
    y: FloatArray
    block_ids: IndexArray
    failed_share: float = 0.0
    draws: FloatArray | None = None

    @cached_property
    def block_count(self) -> int:
        return int(np.count_nonzero(np.bincount(self.block_ids)))

    def estimate_mean(self) -> FloatArray:
        return self._add_emulator_error(statistics.estimate_mean(self.y, self.block_ids), np.mean)

    def estimate_sd(self) -> FloatArray:
        interval = statistics.estimate_sd(self.y, self.block_ids)
        return self._add_emulator_error(interval, np.std).clip(0)

    def estimate_quantiles(self, probabilities: FloatArray) -> FloatArray:
        interval = statistics.estimate_quantiles(self.y, probabilities, self.block_count)
        return self._add_emulator_error(interval, lambda y: np.quantile(y, probabilities))

    def estimate_exceedance(self, thresholds: FloatArray) -> FloatArray:
        def compute_shares(y: FloatArray) -> FloatArray:
            return statistics.compute_exceedance(y, thresholds)

        interval = statistics.add_binomial_interval(compute_shares(self.y), self.block_count)
        return self._add_emulator_error(interval, compute_shares).clip(0, 1)

    def _add_emulator_error(self, interval: FloatArray, compute: Callable) -> FloatArray:
        if self.draws is None:
            return interval
        return statistics.add_emulator_error(interval, np.array([compute(y) for y in self.draws]))


@dataclass(frozen=True, eq=False)
class OutputSample:
    """The distribution of each output. ``source`` is "runs", "data" or "emulator"."""

    source: str
    #: The model runs, or the observed rows, that it rests on.
    run_count: int
    labels: Sequence[Hashable]
    get_distribution: Callable[[int], OutputDistribution]


def evaluate_output_sample(context: AnalysisContext, n: int) -> OutputSample:
    """Evaluate the first ``n`` rows of the shared sample."""
    sample = effects.evaluate_sample(context, context.get_shared_sample(n))
    if context.surrogate is None or not context.surrogate.has_dependent_rows:
        return _wrap_sample(sample, "runs" if context.observed is None else "data")
    rows, block_ids = context.surrogate.get_grouped_rows(n)
    return _wrap_sample(
        replace(effects.evaluate_sample(context, rows), block_ids=block_ids), "data"
    )


def load_output_sample(
    context: AnalysisContext, results: Mapping[str, xr.Dataset]
) -> OutputSample | None:
    """Return the best sample that needs no model run, or None if too few runs are stored."""
    context = replace(context.restrict_to_stored_runs(), drop_failed=True)
    if context.observed is not None:
        return evaluate_output_sample(context, len(context.observed))
    emulated = results.get("emulator")
    if emulated is not None and get_leading_result(results.values()) is emulated:
        return _sample_emulator(context, emulated)
    sample = effects.load_stored_sample(context, [r for r in results.values() if r is not emulated])
    block_count = 0 if sample is None else sample.block_count
    # An earlier call with n may have evaluated more of the shared sample than any result did.
    if not context.count_missing_runs(context.get_shared_sample(block_count + 1)):
        rows = context.get_shared_sample(effects.count_max_rows(context))
        count = np.r_[context.evaluator.is_stored(context.compute_keys(rows)), False].argmin()
        if count > block_count:
            sample = effects.evaluate_sample(context, MatrixDesign(rows.matrix[:count]))
    if sample is not None and sample.block_count >= MIN_BLOCKS:
        return _wrap_sample(sample, "runs")
    return None if emulated is None else _sample_emulator(context, emulated)


def _sample_emulator(context: AnalysisContext, result: xr.Dataset) -> OutputSample:
    """Evaluate the posterior draws, and add the variance that the emulator leaves unexplained."""
    emulator, sampler, seed = load_emulator(context, result), context.sampler, context.seed
    rows = sampler.draw_rows(
        generate_sobol_points(_EMULATOR_ROWS, sampler.dimension_count, seed, "uncertainty")
    )
    rows = rows[fit_working_mask(context, emulator)(rows)]
    scores, indices = emulator.sample_scores(rows), np.arange(len(rows))
    normals = special.ndtri(generate_random_points(_EMULATOR_ROWS, 2, seed, "uncertainty noise"))
    # The noise's sd is itself estimated from the runs.
    scales = np.exp(normals[: len(scores), :1] / np.sqrt(emulator.is_usable.sum()))
    noise = scales * normals[: len(rows), 1]
    # The design avoids a failing region, so its runs only measure scattered failures.
    failed_share = 1 - len(rows) / _EMULATOR_ROWS or float(1 - emulator.is_usable.mean())

    def get_distribution(k: int) -> OutputDistribution:
        draws = scores @ emulator.outputs.loadings[:, k] + emulator.outputs.offset[k]
        draws += emulator.noise_sd[k] * noise
        y = draws[indices % len(draws), indices]
        return OutputDistribution(rows, y, indices, failed_share, draws)

    runs = context.get_stored_runs().select_rows(slice(len(emulator.y)))
    labels = effects.evaluate_labeled_response(context, runs)[1]
    return OutputSample("emulator", len(emulator.y), labels, get_distribution)


def _wrap_sample(sample: effects.EffectSample, source: str) -> OutputSample:
    def get_distribution(output: int) -> OutputDistribution:
        finite = sample.select_output(output)
        failed_share = 1 - len(finite.y) / len(sample.y)
        return OutputDistribution(finite.x, finite.y[:, 0], finite.block_ids, failed_share)

    return OutputSample(source, len(sample.y), sample.labels, get_distribution)
