"""Adapt the batch size to the model's measured speed."""

from typing import Self

from ..inputs.space import InputSpace
from ..models.base import MAX_BATCH_BYTES, ModelAdapter

_GROWTH_FACTOR = 4
_GROW_BELOW_SECONDS = 0.04
_SHRINK_ABOVE_SECONDS = 0.2
_CPU_CACHE_BYTES = 1 << 21


class BatchSizeController:
    """Grows batches while calls are quick or mostly overhead, and shrinks them when they are slow.

    Short calls keep progress, cancellation and saving prompt. Timing never changes a result.
    """

    def __init__(self, initial_size: int) -> None:
        self.batch_size = initial_size
        #: Batches that fit the processor's cache are fastest, unless the model costs much more.
        self.max_bytes = _CPU_CACHE_BYTES
        #: How many calls run at once. ``seconds_per_row`` is divided by it.
        self.worker_count = 1
        #: Scales the target duration of a call.
        self.duration_multiplier = 1.0
        self.seconds_per_row: float | None = None
        self.last_batch_seconds = 0.0
        self._seconds_by_batch_size: dict[int, float] = {}

    @classmethod
    def from_model(cls, model: ModelAdapter, space: InputSpace) -> Self:
        """Create the controller for a model that has not run yet."""
        # With as many rows as inputs, a function of one row could be mistaken for a vectorized one.
        return cls(1 if not model.is_vectorized else 16 if len(space) == 8 else 8)

    def record_batch(self, row_count: int, seconds: float, is_full: bool) -> None:
        """Record a call's duration. ``is_full`` is true if it had the most rows allowed."""
        self.last_batch_seconds = seconds
        if is_full or self.seconds_per_row is None or row_count > self.batch_size:
            self.seconds_per_row = seconds / row_count / self.worker_count
        if not is_full:
            return
        self._seconds_by_batch_size[row_count] = seconds
        smaller = max(1, row_count // _GROWTH_FACTOR)
        smaller_time = self._seconds_by_batch_size.get(smaller) if row_count > 1 else 0.0
        larger_time = self._seconds_by_batch_size.get(row_count * _GROWTH_FACTOR, float("inf"))
        is_overhead = seconds < 2 * (smaller_time or 0) or larger_time < 2 * seconds
        is_first = smaller_time is None and larger_time == float("inf")
        if seconds > _SHRINK_ABOVE_SECONDS * self.duration_multiplier and not is_overhead:
            self.batch_size = smaller
        elif seconds < _GROW_BELOW_SECONDS * self.duration_multiplier or is_overhead or is_first:
            if row_count == self.batch_size:
                self.batch_size *= _GROWTH_FACTOR
            elif seconds > _GROW_BELOW_SECONDS / 10:
                self.max_bytes = min(self.max_bytes * _GROWTH_FACTOR, MAX_BATCH_BYTES)
