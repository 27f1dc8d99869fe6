"""Conditional variances within the working region: the inputs' distribution, given feasibility.

Every variance-based index is made of terms ``E Var[Y | X_S]``, which a design estimates from pairs
of rows that share ``X_S``: an anchor and its partner. Within the region, a pair counts only if both
rows are feasible, with the weight ``1 / P(feasible | X_S)`` (Kucherenko, Klymenko and Shah, 2017).

The weights need no model run. The partners are redrawn many times and a classifier rejects the
infeasible draws. A regression on those draws is a control variate, which makes the estimate doubly
robust (Robins, Rotnitzky and Zhao, 1994). Both are cross-fitted on two halves of the blocks.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import ceil
from typing import TypeAlias

import numpy as np

from ..._types import BoolArray, EncodedRows, FloatArray, IndexArray
from ...designs.design import Design
from ...designs.sequence import generate_random_points, generate_sobol_points
from ...results.intervals import INTERVAL_SUFFIXES, create_interval_variables
from ...results.notes import Note
from ...results.schema import SensitivityIndices, Variable, merge_indices
from ..context import AnalysisContext
from ..method import Plan, Runs
from . import shares
from .region_models import Feasibility, Regression, fit_additive_regression, fit_feasibility
from .tails import Tail, widen_shares

#: Returns the design with the same anchors, and with partners drawn at these points of the cube.
Redraw: TypeAlias = Callable[[FloatArray], Design]

#: Losing this fraction of the blocks, or one block, neither biases an index nor costs accuracy.
_MAX_LOST_FRACTION = 0.01
#: Fewer complete blocks cannot show that the region is a box.
_MIN_COMPLETE_BLOCKS = 64
#: The held-out z-score from which the classifier shows that failures depend on the inputs.
_MIN_DEPENDENCE_Z_SCORE = 3.5
_MAX_TRUSTED_ERROR_RATE = 0.05
_MAX_TRAINING_ROWS, _CHUNK_CELLS = 1 << 14, 1 << 21
#: Each anchor gets about `_MIN_FEASIBLE_DRAWS`, and more while `_DRAW_BUDGET_CELLS` allows.
_MIN_FEASIBLE_DRAWS, _MAX_FEASIBLE_DRAWS, _MAX_DRAWS, _DRAW_BUDGET_CELLS = 4, 64, 256, 1 << 21
#: Keeps the weights finite where no draw is predicted to be feasible.
_MIN_PROBABILITY = 1e-6
#: With this many feasible pairs or fewer, an interval spans [0, 1].
_MIN_PAIRS = 4


@dataclass(frozen=True, eq=False)
class Pairs:
    """Jansen's terms, shape ``(blocks, partners, outputs)``, with 0 where the anchor failed.

    By partner, ``counts`` has the feasible pairs, and ``unresolved`` sums the terms of the anchors
    for which every draw was rejected.
    """

    terms: FloatArray
    counts: IndexArray
    unresolved: FloatArray

    def __getitem__(self, partners: slice) -> "Pairs":
        return Pairs(self.terms[:, partners], self.counts[partners], self.unresolved[partners])


@dataclass(frozen=True, eq=False)
class WorkingRegion:
    """A design's runs, as NaN where they failed, and the models that predict each half of them.

    ``feasibility`` is None if failures do not depend on the inputs.
    """

    context: AnalysisContext
    design: Design
    runs: Runs
    #: The standardized outputs.
    y: FloatArray
    feasibility: tuple[Feasibility, ...] | None
    regressions: tuple[Regression, ...]
    #: The held-out runs that ``feasibility`` misclassifies, over those of the rarer outcome.
    error_rate: float = 0.0

    @property
    def is_feasible(self) -> BoolArray:
        return ~np.isnan(self.y[..., 0])

    def compare_pairs(self, anchor: int, partners: IndexArray, redraw: Redraw) -> Pairs:
        """Return terms whose sum over blocks is proportional to each partner's ``E Var[Y | X_S]``.

        ``anchor`` and the increasing ``partners`` are slots of a block.
        """
        terms = np.zeros((len(self.y), len(partners), self.y.shape[2]))
        blocks = np.flatnonzero(self.is_feasible[:, anchor])
        if not len(blocks):
            return Pairs(terms, np.zeros((len(partners), 1), int), terms[0])
        anchor_probability, anchor_prediction = self._predict(
            self.design, blocks, np.array([anchor])
        )

        def predict_terms(design: Design) -> tuple[FloatArray, FloatArray]:
            probability, prediction = self._predict(design, blocks, partners)
            # The anchor is feasible, so a draw that the classifier rates as highly is too.
            probability = (probability / anchor_probability).clip(max=1)
            return probability, shares.compute_jansen_terms(prediction, anchor_prediction)

        draw_count = self._count_draws(len(blocks) * len(partners))
        accepted, expected = np.zeros((len(blocks), len(partners), 1)), terms[blocks]
        for points in self._iter_redraw_points(draw_count):
            probability, predicted = predict_terms(redraw(points))
            accepted += probability
            expected += probability * predicted
        expected /= accepted
        y = self.y[blocks]
        observed = shares.compute_jansen_terms(y[:, partners], y[:, anchor, None])
        is_paired = ~np.isnan(observed[..., :1])
        # A feasible partner is one more accepted draw, which bounds its weight.
        weights = (draw_count + 1) / (accepted + 1)
        weights /= (weights * is_paired).mean(axis=0).clip(1 / len(blocks))
        probability, predicted = predict_terms(self.design)
        # Correcting a nearly exact classifier by the observed failures would add mostly noise.
        probability = probability if self.error_rate > _MAX_TRUSTED_ERROR_RATE else is_paired
        residuals = np.nan_to_num(observed - expected) - probability * (predicted - expected)
        # The regression gives small effects to inputs that never changed the output.
        terms[blocks] = (expected + weights * residuals) * (observed > 0).any(axis=0)
        return Pairs(terms, is_paired.sum(axis=0), (expected * (accepted < 0.5)).sum(axis=0))

    def average_changes(self, changes: FloatArray, anchor: int) -> Pairs:
        """Return terms as `compare_pairs` does, from the unweighted ``changes`` that exist."""
        terms, has_anchor = changes**2 / 2, self.is_feasible[:, anchor, None, None]
        counts = (~np.isnan(terms[..., :1])).sum(axis=0)
        mean = np.nansum(terms, axis=0) / np.where(counts > 0, counts, np.nan)
        deviations = np.nan_to_num(terms - mean) * has_anchor.sum() / counts.clip(1)
        return Pairs(mean * has_anchor + deviations, counts, np.zeros_like(mean))

    def estimate_share(
        self, name: str, numerator: FloatArray, variance: FloatArray, pairs: Pairs
    ) -> dict[str, Variable]:
        """Estimate a ratio of terms, with an interval that allows for errors outside their scatter.

        Those are from too few ``pairs``, from the classifier, and from anchors with no partner.
        """
        share = shares.estimate_variance_share(name, numerator, variance)
        value, low, high = (np.asarray(share[name + suffix]) for suffix in INTERVAL_SUFFIXES)
        fraction = _MIN_PAIRS / pairs.counts.clip(_MIN_PAIRS)
        margin = fraction * np.maximum(fraction, np.abs(value))
        margin += min(self.error_rate, _MAX_TRUSTED_ERROR_RATE) * np.abs(value) / 2
        margin += pairs.unresolved / variance.sum(axis=0).clip(1e-300)
        low, high = np.minimum((low - margin).clip(0), value), high + margin
        return create_interval_variables(name, value, low, high)

    def _count_draws(self, pair_count: int) -> int:
        affordable = _DRAW_BUDGET_CELLS / (pair_count * len(self.context.space))
        rate = 1 if self.feasibility is None else self.is_feasible.mean()
        count = np.clip(affordable, _MIN_FEASIBLE_DRAWS / rate, _MAX_FEASIBLE_DRAWS / rate)
        # Sobol' points are balanced at powers of two.
        return min(1 << ceil(np.log2(count) - 0.5), _MAX_DRAWS)

    def _iter_redraw_points(self, draw_count: int) -> Iterator[FloatArray]:
        """Yield one point for each block: Sobol' points, with a random shift for each block."""
        dimension_count, seed = self.context.sampler.dimension_count, self.context.seed
        shifts = generate_random_points(self.design.block_count, dimension_count, seed, "region")
        for point in generate_sobol_points(draw_count, dimension_count, seed, "region"):
            self.context.raise_if_cancelled()
            yield ((shifts + point) % 1).clip(2.0**-53)

    def _predict(
        self, design: Design, blocks: IndexArray, slots: IndexArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the held-out probability of feasibility and outputs, by block and slot."""
        probabilities, predictions = [], []
        cells_per_block = len(slots) * len(self.context.space)
        for half, part in enumerate(np.split(blocks, [np.searchsorted(blocks, len(self.y) // 2)])):
            step = max(1, _CHUNK_CELLS // cells_per_block)
            for start in range(0, len(part), step):
                rows = _build_rows(
                    design, self.runs.block_indices[part[start : start + step]], slots
                )
                predict = self.feasibility and self.feasibility[half]
                probabilities.append(predict(rows) if predict else np.ones(len(rows)))
                predictions.append(self.regressions[half](rows))
        shape = len(blocks), len(slots), -1
        probability = np.hstack(probabilities).clip(_MIN_PROBABILITY)
        return probability.reshape(shape), np.vstack(predictions).reshape(shape)


def create_region_plan(
    context: AnalysisContext,
    design: Design,
    ends: tuple[int, int],
    estimate_complete: Callable[[Runs], SensitivityIndices],
    estimate_in_region: Callable[[WorkingRegion], SensitivityIndices],
) -> Plan:
    """Plan a design whose slots ``ends`` hold the independent rows A and B.

    Outputs whose complete blocks are a sample of the working region go to ``estimate_complete``.
    """

    def select_blocks(y: FloatArray) -> BoolArray:
        is_feasible = np.isfinite(y)
        is_complete = np.asarray(is_feasible.all(axis=1))
        # The region is a box, in which the inputs are as independent as outside it, if and only
        # if feasible rows A and B imply that all their hybrids are feasible.
        end_counts = is_feasible[:, ends].all(axis=1).sum(axis=0)
        complete_counts = is_complete.sum(axis=0)
        needs_weights = end_counts - complete_counts > (_MAX_LOST_FRACTION * end_counts).clip(1)
        needs_weights |= complete_counts < min(_MIN_COMPLETE_BLOCKS, len(y) // 2)
        if not needs_weights.any():
            return is_complete
        # With partial=True, a run that is missing has not failed.
        is_missing = context.find_missing_runs(design).any(axis=1, keepdims=True)
        return np.where(needs_weights, ~is_missing, is_complete)

    def estimate_outputs(runs: Runs) -> SensitivityIndices:
        if not np.isnan(runs.y[..., 0]).any():
            return estimate_complete(runs)
        region = _fit_region(context, design, runs)
        indices = estimate_in_region(region)
        if region.feasibility is None:
            return indices
        share = float(region.is_feasible.mean())
        note = Note("working_region", {"share": share})
        attrs: dict[str, float | str] = {"working_share": share}
        if not context.is_dependent:
            attrs["sampling_reason"] = note.text
        return replace(indices, attrs=attrs, notes=(note, *indices.notes))

    def estimate(runs: Runs) -> SensitivityIndices:
        if not context.drop_failed or not (is_failed := np.isnan(runs.y)).any():
            return estimate_complete(runs)
        outputs_by_pattern: dict[bytes, list[int]] = {}
        for k in range(runs.y.shape[2]):
            outputs_by_pattern.setdefault(np.packbits(is_failed[..., k]).tobytes(), []).append(k)
        parts = [
            (outputs, estimate_outputs(runs.select_outputs(outputs)))
            for outputs in map(np.array, outputs_by_pattern.values())
        ]
        arrays = merge_indices(parts, runs.y.shape[2])
        return SensitivityIndices(
            {name: values for name, (_, values) in arrays.items()},
            attrs={name: value for _, part in parts for name, value in part.attrs.items()},
            notes=tuple({note.code: note for _, part in parts for note in part.notes}.values()),
        )

    return Plan(design, estimate, select_blocks=select_blocks)


def create_share_plan(
    context: AnalysisContext,
    design: Design,
    ends: tuple[int, int],
    estimate_complete: Callable[[Runs], dict[str, Variable]],
    estimate_in_region: Callable[[WorkingRegion], dict[str, Variable]],
    notes: tuple[Note, ...],
) -> Plan:
    """Call `create_region_plan` with estimators whose intervals assume light tails."""

    def create_indices(variables: dict[str, Variable], runs: Runs) -> SensitivityIndices:
        return SensitivityIndices(widen_shares(variables, Tail.from_runs(runs, ends)), notes=notes)

    return create_region_plan(
        context,
        design,
        ends,
        lambda runs: create_indices(estimate_complete(runs), runs),
        lambda region: create_indices(estimate_in_region(region), region.runs),
    )


def _fit_region(context: AnalysisContext, design: Design, runs: Runs) -> WorkingRegion:
    """Fit the models of each half of the blocks to the other half. The outputs fail together."""
    y = (runs.y - np.nanmean(runs.y, axis=(0, 1))) / runs.output_range
    max_rows = min(_MAX_TRAINING_ROWS, _CHUNK_CELLS // len(context.space))
    # More blocks teach more than more slots, since the rows of a block are alike.
    slot_count = min(design.block_size, max(2, 2 * max_rows // len(y)))
    slots = np.linspace(0, design.block_size - 1, slot_count).astype(int)
    halves = [half[: max_rows // slot_count] for half in np.split(np.arange(len(y)), [len(y) // 2])]
    samples = [
        (_build_rows(design, runs.block_indices[half], slots), y[half][:, slots]) for half in halves
    ]
    classifiers, regressions = [], []
    for rows, outputs in samples[::-1]:
        context.raise_if_cancelled()
        outputs = outputs.reshape(len(rows), -1)
        is_feasible = ~np.isnan(outputs[:, 0])
        classifiers.append(fit_feasibility(rows, is_feasible))
        regressions.append(fit_additive_regression(rows[is_feasible], outputs[is_feasible]))
    region = WorkingRegion(context, design, runs, y, None, tuple(regressions))
    observed = ~np.isnan(np.vstack([outputs[..., 0] for _, outputs in samples]))
    held_out = [predict(rows) for predict, (rows, _) in zip(classifiers, samples, strict=True)]
    predicted = np.hstack(held_out).reshape(observed.shape)
    # Each block's term of the covariance. Blocks are independent, and their rows are not.
    scores = ((predicted - predicted.mean()) * (observed - observed.mean())).sum(axis=1)
    if scores.sum() <= _MIN_DEPENDENCE_Z_SCORE * np.linalg.norm(scores):
        return region
    error_rate = ((predicted > 0.5) != observed).sum() / min(observed.sum(), (~observed).sum())
    return replace(region, feasibility=tuple(classifiers), error_rate=error_rate)


def _build_rows(design: Design, blocks: IndexArray, slots: IndexArray) -> EncodedRows:
    return design.build_rows((blocks[:, None] * design.block_size + slots).ravel())
