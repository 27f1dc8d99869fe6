"""A list of models as one model, whose outputs are the members' outputs concatenated."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from .._types import EncodedRows, FloatArray, IndexArray
from ..designs.design import Design
from ..errors import InputError, ModelError, format_names
from ..inputs.space import InputSpace
from .base import BatchResult, BatchResults, ModelAdapter
from .output_transform import OutputSelector
from .outputs import OutputSchema, align_outputs_to_schema


class ReplicatesAdapter(ModelAdapter):
    """Models with the same outputs: retrained ones, or one stochastic model several times."""

    def __init__(self, members: Sequence[ModelAdapter]) -> None:
        if not members:
            raise InputError("model is an empty list. Pass at least one model, or None.")
        super().__init__([member.source for member in members])
        self.members = members
        self.is_vectorized = all(member.is_vectorized for member in members)

    @property
    def device(self) -> str:
        return self.members[0].device

    @property
    def has_identical_members(self) -> bool:
        """Whether the members can differ only by their random draws."""
        return len(self.members) > 1 and all(source == self.source[0] for source in self.source)

    def prepare_evaluation(self, design: Design, row_count: int, state: Hashable) -> None:
        for member in self.members:
            member.prepare_evaluation(design, row_count, state)

    def get_min_batch_size(self, space: InputSpace, design: Design) -> int:
        return min(member.get_min_batch_size(space, design) for member in self.members)

    def list_programs(self) -> list[str]:
        return [path for member in self.members for path in member.list_programs()]

    def get_call_hint(self, space: InputSpace) -> str:
        return " ".join(dict.fromkeys(member.get_call_hint(space) for member in self.members))

    def supports_gradients(self, space: InputSpace, output: OutputSelector) -> bool:
        return all(member.supports_gradients(space, output) for member in self.members)

    def compute_gradients(
        self, space: InputSpace, rows: EncodedRows, output: OutputSelector
    ) -> FloatArray | None:
        parts = [member.compute_gradients(space, rows, output) for member in self.members]
        gradients = [part for part in parts if part is not None]
        return np.concatenate(gradients, axis=-1) if len(gradients) == len(parts) else None

    def evaluate_rows(self, space: InputSpace, design: Design, index: IndexArray) -> BatchResults:
        failures: list[BatchResult] = []
        schema: OutputSchema | None = None
        values: FloatArray = np.empty(0)
        # A row that fails in one member is skipped in the later ones.
        is_valid = np.ones(len(index), bool)
        for position, member in enumerate(self.members):
            # A model that is seeded in each call draws its noise by the row's index in the batch.
            offset = position * design.block_size * self.has_identical_members
            parts = filter(len, np.split(index[is_valid], [offset]))
            for result in chain.from_iterable(
                member.evaluate_rows(space, design, p) for p in parts
            ):
                rows = np.searchsorted(index, result.row_indices)
                if result.values is None or result.schema is None:
                    failures.append(result)
                    is_valid[rows] = False
                    continue
                if schema is None:
                    schema = result.schema
                    values = np.empty((len(index), len(self.members), len(schema.labels)))
                aligned, new_schema = align_outputs_to_schema(schema, result.values, result.schema)
                if new_schema != schema:
                    raise ModelError(
                        f"model[{position}] returns {format_names(result.schema.labels)}, but "
                        f"model[0] returns {format_names(schema.labels)}. Their outputs must match."
                    )
                values[rows, position] = aligned
        if schema is not None and is_valid.any():
            schema = replace(schema, replicate_count=len(self.members))
            yield BatchResult(index[is_valid], values[is_valid].reshape(is_valid.sum(), -1), schema)
        yield from failures
