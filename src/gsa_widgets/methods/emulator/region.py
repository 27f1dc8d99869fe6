"""The working region: where the model does not fail, if failures depend on the inputs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._types import BoolArray, EncodedRows
from ...designs.rejection import ConstrainedDependentSampler
from ...designs.sequence import generate_sobol_points
from ...errors import ModelError
from ...inputs.constraint import mark_feasible_rows
from ..context import AnalysisContext
from ..variance.region_models import Feasibility, fit_feasibility
from .model import MEMBER_COUNT, Emulator

#: The z-score from which held-out predictions show that failures depend on the inputs.
_MIN_DEPENDENCE_Z_SCORE = 3
#: The held-out misclassified runs, over those of the rarer outcome, from which no region is known.
_MAX_ERROR_RATE = 1.0
_SAMPLE_SIZE = 1024


@dataclass(frozen=True, eq=False, kw_only=True)
class RegionSampler(ConstrainedDependentSampler):
    """Draws the rows of ``base`` that a classifier expects to succeed."""

    feasibility: Feasibility

    def _mark_values(self, values: EncodedRows) -> BoolArray:
        return self.feasibility(values) > 0.5


def fit_regions(context: AnalysisContext, emulator: Emulator) -> tuple[list[RegionSampler], float]:
    """Return each member's region, fitted without one fold, and the share of the space in them.

    There is no region if the failures do not depend on the inputs.
    """
    rows, is_usable = emulator.rows, emulator.is_usable
    if is_usable.all() or context.observed is not None:
        return [], 1
    folds = np.argsort(np.argsort(is_usable, kind="stable")) % MEMBER_COUNT
    classifiers = [
        fit_feasibility(rows[folds != fold], is_usable[folds != fold])
        for fold in range(MEMBER_COUNT)
    ]
    held_out = np.choose(folds, [predict(rows) for predict in classifiers])
    covariance = np.mean((held_out - held_out.mean()) * is_usable)
    if covariance * len(rows) ** 0.5 <= _MIN_DEPENDENCE_Z_SCORE * held_out.std() * is_usable.std():
        return [], 1
    error_count = np.count_nonzero((held_out > 0.5) != is_usable)
    if error_count > _MAX_ERROR_RATE * min(is_usable.sum(), (~is_usable).sum()):
        raise ModelError(
            f"{(~is_usable).sum():,} of {len(rows):,} runs failed. Failure depends on the inputs, "
            "but these runs do not show where the model works. Raise n, or exclude the failing "
            "rows with constraint=. output=np.isnan shows what drives failure."
        )
    base = context.sampler
    u = generate_sobol_points(_SAMPLE_SIZE, base.dimension_count, context.seed, "emulator region")
    sample = base.draw_rows(u)
    share = float(np.mean([predict(sample) > 0.5 for predict in classifiers]))
    return [RegionSampler(context.space, base=base, feasibility=x) for x in classifiers], share


def fit_working_mask(
    context: AnalysisContext, emulator: Emulator
) -> Callable[[EncodedRows], BoolArray]:
    """Return a function that marks the rows on which the model is defined."""
    regions = fit_regions(context, emulator)[0]

    def mark_working_rows(rows: EncodedRows) -> BoolArray:
        probability = np.mean([x.feasibility(rows) for x in regions], axis=0) if regions else 1
        return mark_feasible_rows(context.space, rows) & (probability > 0.5)

    return mark_working_rows
