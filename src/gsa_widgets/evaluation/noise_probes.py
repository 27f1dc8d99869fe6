"""Repeat some rows of a design straight after their first run, to measure the model's noise."""

import numpy as np

from .._types import FloatArray, IndexArray, KeyArray
from ..designs.design import Design
from ..inputs.space import InputSpace
from .probes import ProbeRows, compute_differences, find_smallest_keys
from .reuse import VersionTracker

#: Probes come from a prefix of the design, which is a sample of it and is quick to build again.
_PREFIX_ROWS, _PREFIX_BLOCKS, _MAX_RANKED_OUTPUTS = 1 << 13, 64, 4
#: The first rows of a run show whether the model was changed later in it.
FIRST_ROW_COUNT = 2
#: A sign of such a change: this many random probes differ from their first run.
_MIN_CHANGED_ROWS = 8
#: Reduced precision explains smaller relative differences.
_MIN_CHANGE = 0.02


def measure_noise(
    tracker: VersionTracker,
    space: InputSpace,
    design: Design,
    keys: KeyArray,
    indices: IndexArray,
    probe_count: int,
) -> bool:
    """Repeat ``probe_count`` of the rows at ``indices``, and record the noise that they show.

    Return False if they show, instead, that the model changed while those rows were evaluated.
    """
    version = tracker.current
    indices = indices[: max(_PREFIX_ROWS, _PREFIX_BLOCKS * design.block_size, probe_count)]
    # Large blocks make the prefix long, and ranking all of it would be slow.
    indices = indices[:: len(indices) // (2 * max(_PREFIX_ROWS, probe_count)) | 1]
    outputs = version.store.get_outputs(keys)
    ranked = outputs[:, :: -(-outputs.shape[1] // _MAX_RANKED_OUTPUTS)][indices]
    is_successful = np.isfinite(ranked).any(axis=1)
    indices, ranked = indices[is_successful], ranked[is_successful]
    if not len(indices):
        return True
    # Rare noise is seldom in a random sample, but it makes outliers.
    first_rows = [*range(min(FIRST_ROW_COUNT, len(indices)))]
    outliers = sorted({*_find_outliers(ranked, probe_count // 4).tolist()} - {*first_rows})
    sample = [*first_rows, *find_smallest_keys(keys[indices], probe_count).tolist()]
    sample = [i for i in dict.fromkeys(sample) if i not in outliers][: probe_count - len(outliers)]
    chosen = indices[[*sample, *outliers]]
    probes = ProbeRows.from_design(space, design, chosen, keys[chosen])
    repeated = tracker.rerun_probes(version, probes, 1)
    differences = compute_differences(outputs[chosen], repeated)
    changed = np.flatnonzero(differences[: len(sample)] > _MIN_CHANGE)
    if len(changed) >= _MIN_CHANGED_ROWS or changed[:FIRST_ROW_COUNT].tolist() == [0, 1]:
        changed = changed[:_MIN_CHANGED_ROWS]
        reruns = (tracker.rerun_probes(version, probes.select_rows(changed), i) for i in (2, 3, 4))
        if all(compute_differences(repeated[changed], r).max() < _MIN_CHANGE for r in reruns):
            return False
    version.identity.add_repeats(differences.max(), version.identity.repeat_count + probe_count)
    return True


def _find_outliers(outputs: FloatArray, count: int) -> IndexArray:
    """Return the ``count`` rows that are furthest from the mean, in any output."""
    outputs = np.where(np.isfinite(outputs), outputs, 0)
    outputs /= np.abs(outputs).max(axis=0).clip(np.finfo(float).tiny)
    deviations = np.abs(outputs - outputs.mean(axis=0))
    scores = (deviations / deviations.max(axis=0).clip(np.finfo(float).tiny)).max(axis=1)
    return np.argpartition(-scores, min(count, len(scores) - 1))[:count]
