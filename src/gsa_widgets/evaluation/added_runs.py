"""The reuse rule for runs that the user adds to a study with a live model."""

import numpy as np

from .._types import FloatArray
from ..errors import ModelError, format_names
from ..models.outputs import get_column_names
from .probes import ProbeRows, count_probes
from .records import RunBatch
from .reuse import VersionTracker
from .version import ModelVersion


def verify_added_runs(tracker: VersionTracker, batch: RunBatch, probes: ProbeRows) -> None:
    """Raise unless the model reproduces ``probes``, a sample of the unstored ``batch``."""
    probes = probes.select_rows(slice(count_probes(len(batch.keys), tracker.policy.probe_count)))
    if not probes:
        return
    trial, identity = ModelVersion(), tracker.current.identity
    trial.identity.is_rounded, trial.identity.noise = True, identity.noise
    trial.store.add_rows(batch.keys, batch.outputs, batch.schema, batch.is_ingested)
    if not tracker.matches_probes(trial, probes):
        assert batch.schema is not None
        added, actual = trial.store.get_outputs(probes.keys), tracker.rerun_probes(trial, probes, 1)
        raise _create_mismatch_error(get_column_names(batch.schema), added, actual)
    identity.add_repeats(trial.identity.noise, len(probes))


def _create_mismatch_error(names: list[str], added: FloatArray, actual: FloatArray) -> ModelError:
    if np.isinf(actual).any():
        problem = f"returns other outputs than {format_names(names)} (name the columns as it does)"
    elif np.isnan(actual).all():
        problem = "fails"
    else:
        index = np.nanargmax(np.abs(actual - added))
        problem = f"gives {actual.flat[index]:.6g} where they have {added.flat[index]:.6g}"
    return ModelError(
        f"The study's model does not reproduce these runs: on {len(added):,} of their rows, it "
        f"{problem}. Nothing was added. To analyse them on their own, use Study(X=X)."
    )
