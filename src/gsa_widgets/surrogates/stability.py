"""Which of a surrogate's own effects its refits reproduce.

An input that correlates with y through other inputs has a weight of arbitrary sign in any one fit.
"""

from collections.abc import Callable, Iterable

import numpy as np

from .._types import BoolArray, EncodedRows, FloatArray, IndexArray
from ..designs.design import Design
from ..designs.pick_freeze import PickFreezeDesign
from ..inputs.grouping import Grouping
from ..inputs.space import InputSpace

Predictor = Callable[[InputSpace, Design, IndexArray], FloatArray]

STABILITY_ROWS = 256
_Z_THRESHOLD = 2


def mark_stable_effects(
    space: InputSpace,
    rows: EncodedRows,
    columns: IndexArray,
    predict: Predictor,
    refits: Iterable[tuple[Predictor, float]],
) -> BoolArray:
    """Mark, for ``columns`` and each output, the effects that exceed their jackknife error.

    A refit's changes in swaps between ``rows`` are regressed on the surrogate's. For a linear model
    this is the z-test of a coefficient.
    """
    half, grouping = len(rows) // 2, Grouping.from_groups(space)
    design = PickFreezeDesign(rows[:half], rows[half : 2 * half], grouping)
    slots = np.r_[0, 1 + grouping.labels[columns]]
    index = (np.arange(half)[:, None] * design.block_size + slots).ravel()

    def compute_changes(predict: Predictor) -> FloatArray:
        y = predict(space, design, index).reshape(half, len(slots), -1)
        return y[:, 1:] - y[:, :1]

    changes = compute_changes(predict)
    direction = changes / np.abs(changes).max(axis=0).clip(1e-300)
    gaps = [
        np.sqrt(weight) * ((compute_changes(refit) - changes) * direction).sum(axis=0)
        for refit, weight in refits
    ]
    error = np.hypot.reduce(np.abs(gaps)) / np.sqrt(len(gaps))
    return (changes * direction).sum(axis=0) >= _Z_THRESHOLD * error
