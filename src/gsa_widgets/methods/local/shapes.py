"""Words for the shape of an effect curve, chosen by isotonic regression."""

import numpy as np
from scipy import optimize

from ..._types import FloatArray
from ...inputs.disclosure import is_disclosable
from ...inputs.space import InputSpace
from .slices import format_labels

RISES, FALLS, FLAT, UNCLEAR = "rises", "falls", "flat on average", "unclear"
DIFFERS_IF_MISSING = "differs if missing"
#: The significance level at which a curve is not flat.
FLATNESS_ALPHA = 1e-3
#: A shape fits a curve if its residuals hold at most this fraction of the curve's variance.
_STRICT_FIT_TOLERANCE, _LOOSE_FIT_TOLERANCE = 0.02, 0.08


def describe_ordered_shape(values: FloatArray, weights: FloatArray, noise: float) -> str:
    """Label a curve that is not flat. ``noise`` is its expected weighted sum of squared errors."""
    total = weights @ (values - np.average(values, weights=weights)) ** 2
    noise = min(noise, float(total) / 4)

    def compute_loss(increasing: bool, start: int = 0, stop: int | None = None) -> float:
        part, part_weights = values[start:stop], weights[start:stop]
        fit = optimize.isotonic_regression(part, weights=part_weights, increasing=increasing)
        return part_weights @ (part - fit.x) ** 2

    rising, falling = compute_loss(True), compute_loss(False)
    argmax, argmin = int(values.argmax()), int(values.argmin())
    peak = compute_loss(True, stop=argmax + 1) + compute_loss(False, start=argmax)
    trough = compute_loss(False, stop=argmin + 1) + compute_loss(True, start=argmin)
    shapes = [
        (RISES, rising, _STRICT_FIT_TOLERANCE),
        (FALLS, falling, _STRICT_FIT_TOLERANCE),
        ("mostly rises", rising, _LOOSE_FIT_TOLERANCE),
        ("mostly falls", falling, _LOOSE_FIT_TOLERANCE),
        ("rises, then falls", peak, _STRICT_FIT_TOLERANCE),
        ("falls, then rises", trough, _STRICT_FIT_TOLERANCE),
    ]
    matches = (label for label, loss, tolerance in shapes if loss <= tolerance * total + noise)
    return next(matches, "goes up and down")


def describe_highest_level(space: InputSpace, j: int, code: float) -> str:
    """Name the level of input ``j`` that has the encoded value ``code``, unless it is rare."""
    if not is_disclosable(space, j, code):
        return "highest: a rare level"
    return f"highest: {format_labels(space.columns[j], np.array([code]))[0]}"


def are_directions_different(first: str, second: str) -> bool:
    """Return whether two labels contradict each other."""
    labels = {label.removeprefix("mostly ") for label in (first, second)}
    return len(labels) > 1 and UNCLEAR not in labels
