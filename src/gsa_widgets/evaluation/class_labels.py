"""Class labels in ``y``: distinguish them from counts and ratings, and one-hot encode them."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ..errors import InputError, LimitError
from ..inputs.space import InputSpace
from ..models.outputs import OutputSchema, RawOutputs

_MAX_CLASSES = 1000
_MAX_ONE_HOT_CELLS = 200_000_000
_MAX_INTEGER_CLASSES = 20
_MIN_ROWS_PER_CLASS = 5
_TREND_SAMPLE_ROWS, _TREND_SAMPLE_COLUMNS = 2000, 200
#: High, because treating y as classes assumes no order and is the safer error.
_ORDINAL_TREND_THRESHOLD = 0.85


def detect_class_labels(space: InputSpace, y: pd.Series) -> tuple[bool, str]:
    """Return whether numeric ``y`` holds class labels, and a note if that is ambiguous."""
    if y.dtype.kind == "f":
        return False, ""
    counts = y.value_counts().sort_index()
    k, first = len(counts), counts.index.min()
    if not 2 <= k <= min(_MAX_INTEGER_CLASSES, max(2, len(y) / _MIN_ROWS_PER_CLASS)):
        return False, ""
    is_labels = first in (0, 1) and counts.index[-1] - first == k - 1
    if k == 2:  # Both interpretations give the same indices.
        return is_labels, ""
    if k > 3:  # Any three classes can seem to be in order.
        trend = _compute_trend_score(space, y)
        has_tail = counts.iloc[-1] < counts.max() / 5 and counts.iloc[-2] < counts.max() / 2
        by_counts = is_labels and first == 0 and not has_tail
        is_labels = by_counts if np.isnan(trend) else trend < _ORDINAL_TREND_THRESHOLD
    prefix = f"y ({y.dtype}, {k} unique values) is treated as"
    if is_labels:
        return True, f"{prefix} {k} classes. For a regression target, pass y.astype(float)."
    return False, f"{prefix} a regression target. For class labels, pass y.astype(str)."


def encode_one_hot(labels: pd.Series) -> RawOutputs:
    """Return an indicator column for each class. A row with no label is NaN."""
    codes, classes = pd.factorize(labels, sort=True)
    if len(classes) > min(_MAX_CLASSES, max(20, len(labels) / 2)):
        raise InputError(
            f"y is not numeric and has {len(classes):,} distinct values, such as {classes[0]!r}: "
            "too many for class labels. Convert it to numbers, as with pd.to_numeric."
        )
    if len(labels) * len(classes) > _MAX_ONE_HOT_CELLS:
        raise LimitError(
            f"y has {len(classes):,} classes in {len(labels):,} rows; the limit is "
            f"{_MAX_ONE_HOT_CELLS // len(classes):,} rows. Sample the rows, or merge classes."
        )
    raw = np.where(codes[:, None] < 0, np.nan, codes[:, None] == np.arange(len(classes)))
    names = [c if isinstance(c, int | float) else str(c) for c in pd.Index(classes).tolist()]
    return raw, OutputSchema(tuple(names), "classes")


def _compute_trend_score(space: InputSpace, y: pd.Series) -> float:
    """Return the fraction of the inputs' between-group rank variance that is linear in ``y``.

    It is near 1 for ratings and counts, far lower for classes, whose numbers are arbitrary, and NaN
    if no input differs significantly between the values of ``y``.
    """
    rows = space.sample_row_indices(_TREND_SAMPLE_ROWS)
    rows = rows[y.notna().to_numpy()[rows]]
    columns = np.flatnonzero(~space.is_nominal)
    columns = columns[:: 1 + len(columns) // _TREND_SAMPLE_COLUMNS]
    ranks = pd.DataFrame(space.get_submatrix(rows, columns)).rank()
    scores = ((ranks - ranks.mean()) / ranks.std()).fillna(0)
    values = y.iloc[rows].reset_index(drop=True)
    means, dof = scores.groupby(values).transform("mean"), values.nunique() - 1
    between = (means**2).sum()
    significant = chdtrc(dof, between) * len(columns) < 1e-3
    if not significant.any():
        return np.nan
    linear = between * means.loc[:, significant].corrwith(values.rank()) ** 2
    return float((linear[significant] - 1).sum() / (between[significant] - dof).sum())
