"""The stored runs of a model, together with their input rows."""

import numpy as np

from .._types import KeyArray
from ..designs.design import Design, RepeatDesign
from ..designs.run_list import RunList
from ..inputs.space import InputSpace
from .source import OutputSource
from .store import find_first_occurrences


def list_stored_runs(source: OutputSource, space: InputSpace) -> RunList:
    """Return the stored runs whose rows are retained, in order of arrival."""
    version = source.version
    runs = version.rows.get_runs(space)
    indices = version.store.find_indices(runs.keys)
    return runs.select_rows(np.argsort(indices)[np.count_nonzero(indices < 0) :])


def count_unlisted_runs(source: OutputSource, runs: RunList) -> int:
    """Count the stored runs that are neither in ``runs`` nor a repeat of another run."""
    keys = source.version.store.keys
    is_repeat = np.isin(keys, RepeatDesign.derive_repeat_keys(keys))
    return int(np.count_nonzero(~is_repeat & ~np.isin(keys, runs.keys)))


def retain_stored_rows(
    source: OutputSource, space: InputSpace, design: Design, keys: KeyArray
) -> None:
    """Retain the rows of ``design``, whose keys are ``keys``, for those runs that are stored."""
    indices = find_first_occurrences(keys)
    indices = indices[source.is_stored(keys[indices])]
    source.version.rows.retain_rows(space, design, indices, keys[indices])
