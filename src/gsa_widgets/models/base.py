"""The interface of model adapters: evaluate rows of a design, and report outputs or failures."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Generator, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from .._types import EncodedRows, FloatArray, IndexArray
from ..designs.design import Design
from ..errors import ModelError
from ..inputs.space import InputSpace
from .budget import get_active_budget
from .output_transform import OutputSelector
from .outputs import OutputSchema, RawOutputs

MAX_BATCH_BYTES = 1 << 26
#: The messages of torch, JAX and TensorFlow, none of which raises `MemoryError`.
_OUT_OF_MEMORY_TEXTS = ("out of memory", "can't allocate memory", "RESOURCE_EXHAUSTED", "OOM when")


@dataclass(frozen=True, eq=False)
class BatchResult:
    """The outputs of some rows of a design or, without ``values``, their failure.

    An ``error`` with no ``row_indices`` came from a batch whose rows all succeeded when split.
    """

    row_indices: IndexArray
    values: FloatArray | None = None
    schema: OutputSchema | None = None
    error: Exception | None = None


BatchResults: TypeAlias = Iterator[BatchResult]


class ModelAdapter(ABC):
    """The user's object, ``source``, behind one interface."""

    #: Whether a call costs less per row when it has more rows.
    is_vectorized = True
    #: Whether evaluation is known to leave ``source`` unchanged, which saves fingerprinting it.
    is_stateless = False
    #: The seconds after which a run has failed. Only `apply_timeout` sets it.
    timeout: float | None = None

    def __init__(self, source: Any) -> None:
        self.source = source

    @property
    def device(self) -> str:
        return "cpu"

    @abstractmethod
    def evaluate_rows(self, space: InputSpace, design: Design, index: IndexArray) -> BatchResults:
        """Evaluate rows of a design. A result's values are valid until the iterator advances."""

    def prepare_evaluation(self, design: Design, row_count: int, state: Hashable) -> None:  # noqa: B027
        """Prepare for ``row_count`` rows of ``design``. ``state`` changes with the model."""

    def get_max_batch_size(self, space: InputSpace, design: Design, max_bytes: int) -> int:
        """Return the most rows for one `evaluate_rows` that builds about ``max_bytes`` at once."""
        return max(1, max_bytes // (len(space) * space.dtype.itemsize))

    def get_min_batch_size(self, space: InputSpace, design: Design) -> int:
        """Return the fewest rows worth one `evaluate_rows`, regardless of measured times."""
        return 1

    def list_programs(self) -> list[str]:
        """Return the paths of the executables whose contents identify the model."""
        return []

    def get_call_hint(self, space: InputSpace) -> str:
        """Return advice for a model that cannot take its arguments, or "" if there is none."""
        return ""

    def supports_gradients(self, space: InputSpace, output: OutputSelector) -> bool:
        """Return whether `compute_gradients` can succeed, without calling the model."""
        return False

    def compute_gradients(
        self, space: InputSpace, rows: EncodedRows, output: OutputSelector
    ) -> FloatArray | None:
        """Return exact derivatives of ``output``, of shape ``(rows, inputs, outputs)``, or None."""
        return None


class BatchModelAdapter(ModelAdapter):
    """A model that takes many rows in one call."""

    #: Halved whenever a call runs out of memory.
    _max_rows_in_memory = sys.maxsize

    @abstractmethod
    def predict_batch(self, space: InputSpace, design: Design, index: IndexArray) -> RawOutputs:
        """Call the model once."""

    def get_max_batch_size(self, space: InputSpace, design: Design, max_bytes: int) -> int:
        return min(super().get_max_batch_size(space, design, max_bytes), self._max_rows_in_memory)

    def evaluate_rows(self, space: InputSpace, design: Design, index: IndexArray) -> BatchResults:
        yield from self._evaluate_with_bisection(space, design, index)

    def _evaluate_with_bisection(
        self, space: InputSpace, design: Design, index: IndexArray
    ) -> Generator[BatchResult, None, bool]:
        """Bisect a batch that raises to isolate the failing rows. Return whether there are any."""
        result = None
        try:
            if len(index) <= self._max_rows_in_memory:
                result = BatchResult(index, *self.predict_batch(space, design, index))
        except ModelError:
            raise
        except Exception as error:
            if is_out_of_memory(error):  # Not kept, because its frames hold the memory.
                self._max_rows_in_memory = halve_batch_size(len(index), error)
            else:
                result = BatchResult(index, error=error)
        if result is not None and (result.error is None or len(index) == 1):
            yield result
            return result.error is not None
        has_failed_row = False
        for half in np.array_split(index, 2):
            get_active_budget().spend_runs(len(half))
            has_failed_row |= yield from self._evaluate_with_bisection(space, design, half)
        if result is not None and not has_failed_row:
            yield BatchResult(index[:0], error=result.error)
        return has_failed_row


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or any(t in str(error) for t in _OUT_OF_MEMORY_TEXTS)


def halve_batch_size(row_count: int, error: Exception) -> int:
    """Return the batch size to try after ``row_count`` rows ran out of memory."""
    if row_count == 1:
        raise ModelError(
            f"The model ran out of memory on a single row ({error!r}). Finished runs are kept. "
            "Free some memory on its device, and run again."
        ) from error
    return (row_count + 1) // 2
