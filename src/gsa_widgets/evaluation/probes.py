"""Probe rows: stored rows that are evaluated again, to detect noise or a changed model.

A change to a share ``p`` of the rows escapes ``k`` probes with probability ``(1 - p) ** k``. Keys
are hashes, so the rows with the smallest keys are a uniform sample, however they were collected.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._types import BoolArray, EncodedRows, FloatArray, IndexArray, KeyArray
from ..designs.design import Design, MatrixDesign
from ..designs.hashing import CellHasher
from ..designs.sequence import generate_random_points
from ..inputs.constraint import mark_feasible_rows
from ..inputs.space import InputSpace

MIN_PROBES, MAX_PROBES, _RUNS_PER_PROBE = 4, 64, 25
#: Differences are relative to each output's range. Smaller ones than this are rounding error.
NOISE_THRESHOLD = 1e-4
#: A noisy model is rerun twice and, if the p-value is under the first level, six times.
MAX_RERUNS = 6
_RERUN_STAGES = ((2, 0.05), (MAX_RERUNS, 0.001))
_PERMUTATION_COUNT = 4000


@dataclass(frozen=True, eq=False)
class ProbeRows:
    """Rows of ``space`` whose runs succeeded, and their keys."""

    space: InputSpace
    rows: EncodedRows
    keys: KeyArray

    @classmethod
    def from_rows(cls, space: InputSpace, rows: EncodedRows, key_offsets: KeyArray) -> ProbeRows:
        """Invert `to_rows`."""
        exact_keys = MatrixDesign(rows).compute_keys(CellHasher(space.column_salts))
        keys, first = np.unique(exact_keys + key_offsets, return_index=True)
        return cls(space, rows[first], keys)

    def to_rows(self) -> tuple[InputSpace, EncodedRows, KeyArray]:
        """Return the space, the rows, and each key minus the key of the unrounded row.

        Unlike rounding, the offsets hold for any distributions; unlike keys, for one encoding only.
        """
        exact_keys = MatrixDesign(self.rows).compute_keys(CellHasher(self.space.column_salts))
        return self.space, self.rows, self.keys - exact_keys

    @classmethod
    def from_design(
        cls, space: InputSpace, design: Design, indices: IndexArray, keys: KeyArray
    ) -> ProbeRows:
        """Build the rows at ``indices``, which may be in any order."""
        increasing = np.sort(indices)
        return cls(space, design.build_rows(increasing)[increasing.searchsorted(indices)], keys)

    def __len__(self) -> int:
        return len(self.keys)

    def select_rows(self, selection: slice | BoolArray | IndexArray) -> ProbeRows:
        return ProbeRows(self.space, self.rows[selection], self.keys[selection])

    def select_feasible_rows(self) -> ProbeRows:
        """Exclude the rows that break the constraint, such as those of an earlier study's cache."""
        return self.select_rows(mark_feasible_rows(self.space, self.rows))

    def has_encoding_of(self, space: InputSpace) -> bool:
        """Return whether the rows have the same meaning in ``space``."""
        is_same = np.array_equal(self.space.column_salts, space.column_salts)
        return is_same and self.space.dtype == space.dtype

    def merge_rows(self, other: ProbeRows | None, max_count: int) -> ProbeRows:
        """Return the ``max_count`` smallest keys of both, or the larger set if they cannot mix."""
        if other is None or not other.has_encoding_of(self.space):
            larger = self if other is None or len(self) >= len(other) else other
            return larger.select_rows(slice(max_count))
        keys, first = np.unique(np.concatenate([self.keys, other.keys]), return_index=True)
        rows = np.concatenate([self.rows, other.rows])[first[:max_count]]
        return ProbeRows(self.space, rows, keys[:max_count])


def count_probes(run_count: int, probe_count: int | None = None) -> int:
    """Return the number of probes for ``run_count`` runs. ``probe_count`` overrides the default."""
    default = min(max(-(-run_count // _RUNS_PER_PROBE), MIN_PROBES), MAX_PROBES)
    return min(run_count, default if probe_count is None else probe_count)


def find_smallest_keys(keys: KeyArray, count: int) -> IndexArray:
    """Return the indices of the ``count`` smallest keys, smallest first."""
    # Keys are uniform, so a threshold avoids sorting them all.
    threshold = min((2 * count + 32) * 2**64 // max(len(keys), 1), 2**64 - 1)
    candidates = np.flatnonzero(keys <= np.uint64(threshold))
    return candidates[np.argsort(keys[candidates])[:count]]


def compute_differences(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return each row's largest difference, relative to the output's range. Failures count 0."""
    both = np.concatenate([first, second])
    both[~np.isfinite(both)] = np.nan
    with np.errstate(over="ignore", invalid="ignore"):
        is_single = ((both.astype(np.float32) == both) | np.isnan(both)).all(axis=0)
        rounding = np.where(is_single, 4e-7, 1e-13) * np.abs(first)
        output_range = np.fmax.reduce(both) - np.fmin.reduce(both)
        differences = np.abs(both[: len(first)] - both[len(first) :]) - rounding
        return np.fmax.reduce(
            differences / np.where(output_range > 0, output_range, 1), 1, initial=0
        )


def matches_within_noise(draws: list[FloatArray], rerun: Callable[[], FloatArray]) -> bool:
    """Return whether ``draws[0]``, the stored outputs, could be one more draw of ``rerun``."""
    for rerun_count, significance_level in _RERUN_STAGES:
        draws += [rerun() for _ in range(rerun_count + 1 - len(draws))]
        if _compute_p_value(np.stack(draws, axis=1)) > significance_level:
            return True
    return False


def _compute_p_value(draws: FloatArray) -> float:
    """Test whether the first draw of each row is exchangeable with the others, by permutation.

    ``draws`` has shape ``(rows, draws, outputs)``. The statistic is the largest standardized sum
    over rows, for any output, of a draw's deviation from its row's mean or of its distance to the
    row's other draws. The distance shows changes whose mean is 0.
    """
    row_count, draw_count, _ = draws.shape
    masked = np.ma.masked_invalid(draws)
    deviations = (masked - masked.mean(axis=1, keepdims=True)).filled(0)
    distances = np.abs(deviations[:, :, None] - deviations[:, None]).sum(axis=2)
    distances -= distances.mean(axis=1, keepdims=True)
    scores = np.concatenate([deviations, -deviations, distances], axis=2)
    scores /= np.abs(scores).max(axis=(0, 1)).clip(np.finfo(float).tiny)
    scores /= np.sqrt((scores**2).sum(axis=(0, 1))).clip(1)
    by_draw = scores.sum(axis=0).max(axis=1)
    # Noise that is shared by the rows of one call also sets each rerun apart.
    if draw_count > 3 and by_draw[0] <= 2 * by_draw[1:].max():
        return 1.0
    choices = generate_random_points(_PERMUTATION_COUNT, row_count, 0, "probes") * draw_count
    indicators = choices.astype(int)[..., None] == np.arange(draw_count)
    permuted = indicators.reshape(_PERMUTATION_COUNT, -1) @ scores.reshape(-1, scores.shape[2])
    return float(np.mean(permuted.max(axis=1) >= by_draw[0] - 1e-9))
