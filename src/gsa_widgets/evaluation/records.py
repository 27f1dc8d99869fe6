"""Model runs as plain records: the form in which saved studies and caches hold them."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from .._types import EncodedRows, FloatArray, KeyArray
from ..inputs.space import InputSpace
from ..models.outputs import OutputSchema
from .retained_rows import RowChunk


@dataclass(frozen=True)
class RunBatch:
    """Runs to add or, with ``is_removal``, to remove. Without ``outputs``, they failed."""

    keys: KeyArray
    outputs: FloatArray | None = None
    schema: OutputSchema | None = None
    is_ingested: bool = False
    is_removal: bool = False


@dataclass
class RunRecord:
    """The runs of one version of a model, or an update to them.

    ``identity`` is JSON, and is None in format 1. ``section`` names the record within a cache,
    and ``merged_sections`` names others that were found to be from the same model.
    """

    batches: list[RunBatch] = field(default_factory=list)
    identity: dict[str, Any] | None = None
    probe_rows: tuple[InputSpace, EncodedRows, KeyArray] | None = None
    section: str | None = None
    merged_sections: list[str] = field(default_factory=list)
    row_chunks: list[RowChunk] = field(default_factory=list)


class Journal(Protocol):
    """Durable storage for updates."""

    def append_record(self, record: RunRecord) -> None:
        """Store ``record`` atomically."""
