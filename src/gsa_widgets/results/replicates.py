"""Aggregate the indices of a model's replicates."""

import numpy as np

from .._types import FloatArray
from .schema import LabeledArray


def aggregate_replicates(
    arrays: dict[str, LabeledArray], y: FloatArray, count: int
) -> dict[str, LabeledArray]:
    """Average over the ``count`` replicates, which lie along the last axis as further outputs.

    Each index gains the variables ``<index>_sd`` and ``<index>_replicates``.
    """
    summary: dict[str, LabeledArray] = {}
    for name, (dims, values) in arrays.items():
        by_replicate = values.reshape(*values.shape[:-1], count, -1)
        valid = np.ma.masked_invalid(by_replicate)
        summary[name] = dims, valid.mean(axis=-2).filled(np.nan)
        if f"{name}_low" in arrays:
            summary[f"{name}_sd"] = dims, np.ma.filled(valid.std(axis=-2, ddof=1), np.nan)
            summary[f"{name}_replicates"] = (*dims, "replicate"), by_replicate
    return summary | {"noise_share": ((), _compute_noise_share(y, count))}


def _compute_noise_share(y: FloatArray, count: int) -> FloatArray:
    """Return the share of the variance that lies between replicates of the same row."""
    runs = np.ma.masked_invalid(y.reshape(-1, count, y.shape[-1] // count))
    runs = runs - runs.mean(axis=0)  # An offset between replicates changes no index.
    runs /= np.abs(runs).max(axis=(0, 1))
    within = runs.var(axis=1, ddof=1).mean(axis=0)
    between = runs.mean(axis=1).var(axis=0) - within / count
    return np.ma.filled(within / (within + between.clip(0)), np.nan)
