"""Scores of held-out predictions, and their significance."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtrit

from .._types import BoolArray, FloatArray, IndexArray
from .validation import ValidationScheme

#: A few outliers can deny a good R2 its significance, but chance does not reach this value.
_AUTO_ACCEPT_R2 = 0.5
_WINDOW_COUNT, _INCREMENT_Z_THRESHOLD = 50, 2.8
_WITHIN_GROUP_Z_THRESHOLD = 2.5


def is_significantly_positive(values: FloatArray, group_ids: IndexArray, z: float = 2) -> bool:
    """Return whether the mean of the groups' totals is positive, at the level of ``z``."""
    totals = np.bincount(group_ids, values).astype(float)[np.bincount(group_ids) > 0]
    return bool(is_mean_positive(totals, z))


def compute_within_group_slopes(x: FloatArray, y: FloatArray, group_ids: IndexArray) -> FloatArray:
    """Return the slope of ``y`` on each standardized column in each group, or 0 if it is constant.

    Unlike a correlation, a slope is normal even if ``y`` is a random walk, as a t-test needs.
    """
    columns = pd.DataFrame(np.column_stack([x, y]), dtype=float)
    groups = columns.groupby(group_ids)
    varies = groups.transform("max") > groups.transform("min")
    centered = (columns - groups.transform("mean")).where(varies, 0)
    scores = (centered / groups.transform("std")).where(varies, 0)
    products = scores.iloc[:, :-1].mul(centered.iloc[:, -1], axis=0)
    return products.groupby(group_ids).mean().fillna(0).to_numpy()


def is_mean_positive(samples: FloatArray, z: float) -> BoolArray:
    """Apply Student's one-sided test along axis 0, at the level of the z-score ``z``."""
    if (count := len(samples)) < 2:
        return np.zeros(samples.shape[1:], bool)
    error = samples.std(axis=0, ddof=1) / np.sqrt(count)
    return samples.mean(axis=0) > stdtrit(count - 1, ndtr(z)) * error


def score_predictions(
    observed: FloatArray, predicted: FloatArray, scheme: ValidationScheme
) -> tuple[FloatArray, BoolArray]:
    """Return each output's R2 (NaN if it is constant), and whether that is significantly over 0."""
    scores, beats_baseline = np.full(observed.shape[1], np.nan), np.zeros(observed.shape[1], bool)
    for k, (y, prediction) in enumerate(zip(observed.T, predicted.T, strict=True)):
        is_finite = np.isfinite(y) & np.isfinite(prediction)
        y, prediction, ids = y[is_finite], prediction[is_finite], scheme.group_ids[is_finite]
        if len(y) and (span := np.ptp(y)) > 0:
            baseline_loss = ((y - y.mean()) / span) ** 2
            gains = baseline_loss - ((y - prediction) / span) ** 2
            scores[k] = gains.sum() / baseline_loss.sum()
            if scheme.times is None:
                is_significant = scores[k] > _AUTO_ACCEPT_R2 or is_significantly_positive(
                    gains, ids
                )
                if scheme.has_dependent_rows and not is_significant:
                    # A new subject's level may be unpredictable, and its response not.
                    within = compute_within_group_slopes(prediction / span, y / span, ids)
                    is_significant = is_mean_positive(within, _WITHIN_GROUP_Z_THRESHOLD)[0]
            else:
                series = np.column_stack([y, prediction]) / span
                z = _compute_increment_z_score(series, scheme.times[is_finite], ids)
                is_significant = scores[k] > 0 and z > _INCREMENT_Z_THRESHOLD
            beats_baseline[k] = is_significant
    return scores, beats_baseline


def _compute_increment_z_score(series: FloatArray, times: IndexArray, ids: IndexArray) -> float:
    """Return how significantly two columns change together within the blocks ``ids``.

    The levels of independent random walks correlate by chance (Granger and Newbold, 1974), but
    their increments do not. Means over windows show a slow signal that noise hides in single steps.
    """
    order, z_scores = np.argsort(times, kind="stable"), [0.0]
    series, ids = series[order], ids[order]
    for width in {1, max(1, len(ids) // _WINDOW_COUNT)}:
        end = len(ids) // width * width
        means = series[:end].reshape(-1, width, 2).mean(axis=1)
        window_ids = ids[width // 2 : end : width]
        is_within = np.diff(window_ids) == 0
        steps = pd.DataFrame(np.diff(means, axis=0)[is_within])
        blocks = steps.groupby(window_ids[1:][is_within])
        # The training rows on both sides of a block reveal its mean increment.
        increments = (steps - blocks.transform("mean")).to_numpy().round(12)
        products = np.sign(increments).prod(axis=1) * np.sqrt(np.abs(increments).prod(axis=1))
        if products.any():
            correction = np.sqrt(1 - blocks.ngroups / len(products))
            z_scores.append(correction * products.sum() / np.linalg.norm(products))
    return max(z_scores)
