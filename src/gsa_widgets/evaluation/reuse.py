"""The rule for reusing stored outputs.

They are reused if the model's fingerprint is one that it had before or after it ran, the files that
it read are unchanged, and it reproduces the probe rows. Otherwise a new version starts.
"""

import warnings
from collections.abc import Callable
from itertools import count

import numpy as np

from .._types import FloatArray
from ..errors import InputError, ModelError
from .file_access import hash_file
from .fingerprint import Fingerprint, compute_fingerprint
from .identity import ModelState, ReusePolicy
from .probes import (
    MAX_PROBES,
    NOISE_THRESHOLD,
    ProbeRows,
    compute_differences,
    count_probes,
    matches_within_noise,
)
from .records import Journal, RunRecord
from .rounded_values import compare_outputs
from .scheduler import Scheduler
from .version import ModelVersion

#: Maps a fingerprint after a run to that before it, for all the studies that share a model.
_earlier_fingerprints: dict[str, str] = {}


class VersionTracker:
    """Follows a model through refits and edits. Returning to an earlier state finds its runs."""

    def __init__(self, scheduler: Scheduler, policy: ReusePolicy) -> None:
        self.policy = policy
        self.current = ModelVersion()
        #: The study's versions, and those in its cache that it has not used. Latest last.
        self.versions, self.cached_versions = [self.current], list[ModelVersion]()
        #: After a failure, the next edit is likely to be the fix, so only probe rows judge it.
        self.has_failed = False
        #: Called between batches of probes, and may raise to cancel them.
        self.poll: Callable[[], None] = lambda: None
        #: Set while a budget limits the probes that select a version.
        self.max_probe_count: int | None = None
        self._scheduler = scheduler
        self._journal: Journal | None = None
        self._reruns: dict[tuple[bytes, int], FloatArray] = {}

    @property
    def is_stochastic(self) -> bool:
        if self.policy.stochastic is not None:
            return self.policy.stochastic
        return self.current.identity.noise > NOISE_THRESHOLD

    def capture_state(self) -> ModelState:
        assert self._scheduler.model is not None
        fingerprint = compute_fingerprint(self._scheduler.model.source)
        programs = {path: hash_file(path) or "" for path in self._scheduler.model.list_programs()}
        return ModelState(fingerprint, self.policy.hash_dependencies() | programs)

    def count_probes(self, run_count: int) -> int:
        """Return the probes for ``run_count`` runs: none if the fingerprint is conclusive."""
        model = self._scheduler.model
        is_needed = model is not None and not model.is_stateless
        return count_probes(run_count, self.policy.probe_count) if is_needed else 0

    def add_final_state(self, initial: ModelState, final: Fingerprint) -> None:
        """Record that running the model took it from the state ``initial`` to ``final``."""
        self.current.identity.add_state(ModelState(final, initial.dependencies))
        if final.digest != initial.fingerprint.digest:
            _earlier_fingerprints[final.digest] = initial.fingerprint.digest

    def select_version(self, state: ModelState) -> bool:
        """Make `current` the version of ``state``. Return whether probe rows confirmed that."""
        identity = self.current.identity
        is_unchanged = state.fingerprint.digest in identity.fingerprints
        # If every run failed, so did the probes that rejected the earlier versions.
        is_reliable = len(self.current.store) or not self.has_failed
        if is_unchanged and is_reliable and identity.find_changed_dependency(state) is None:
            return False
        is_first_use = not identity.fingerprints
        is_confirmed = self._switch_version(state)
        if is_first_use and self.cached_versions and not is_confirmed:
            reason = self._explain_mismatch(self.cached_versions[-1], state)
            warnings.warn(
                "The cache holds the outputs of a different model. They are kept, and this "
                f"model's runs start afresh. {reason}",
                stacklevel=2,
            )
        return is_confirmed

    def verify_version(self, state: ModelState) -> bool:
        """Rerun the probe rows of `current`. If they differ, switch versions and return False."""
        version = self.current
        if version.unverified_probes is not None:
            probes = version.unverified_probes.select_feasible_rows()
            if len(probes) and not self.matches_probes(version, probes):
                raise ModelError(
                    "The ingested outputs are from a different model: this one gives other outputs "
                    "on the same rows, so it cannot add to them. Use a Study for each."
                )
            version.unverified_probes = None
        elif not self._matches_version(version):
            self._switch_version(state, rejected=version)
        return self.current is version

    def matches_probes(
        self, version: ModelVersion, probes: ProbeRows, if_failed: bool = False
    ) -> bool:
        """Return whether the model reproduces ``probes``, or ``if_failed`` if they all fail."""
        attempts, probes = count(1), probes.select_feasible_rows()
        if not len(probes):
            return if_failed

        def rerun() -> FloatArray:
            # Other batch sizes reveal outputs that depend on the batch.
            return self.rerun_probes(version, probes, next(attempts))

        stored, first = version.store.get_outputs(probes.keys), rerun()
        if not np.isfinite(first).any():
            return if_failed and not np.isinf(first).any()
        # The tolerance is a share of the probes' range, which a single rounded run does not have.
        is_close = compute_differences(stored, first).max() <= version.tolerance
        if is_close or (version.identity.is_rounded and compare_outputs(stored, first).all()):
            version.identity.add_repeats(0, len(probes))
            return True
        if self.policy.stochastic is False:
            return False
        draws = [stored, first, rerun()]
        noise = max(compute_differences(*draws[1:]).max(), version.identity.noise)
        is_noisy = noise > NOISE_THRESHOLD or self.policy.stochastic
        if not (is_noisy and matches_within_noise(draws, rerun)):
            return False
        version.identity.add_repeats(noise, len(probes))
        return True

    def rerun_probes(self, version: ModelVersion, probes: ProbeRows, attempt: int) -> FloatArray:
        """Evaluate ``probes`` in ``attempt`` calls. Versions with the same rows share the runs."""
        key = probes.keys.tobytes() + repr(version.store.schema).encode(), attempt
        if key not in self._reruns:
            self._reruns[key] = self._scheduler.rerun_probes(
                probes, version.store, attempt, self.poll
            )
        return self._reruns[key]

    def clear_reruns(self) -> None:
        self._reruns.clear()

    def restore_records(
        self, records: list[RunRecord], state: ModelState | None, name: str
    ) -> bool:
        """Take the versions of the saved study ``name``. Return whether the last matches."""
        versions = [*map(ModelVersion.from_record, records)]
        latest = versions[-1]
        if state is None:
            self.current = latest
        elif candidates := [version for version in versions if len(version.store)]:
            self.cached_versions = candidates
            if not self._switch_version(state):
                raise ModelError(
                    f"This is a different model from the one that {name!r} was saved with. "
                    f"{self._explain_mismatch(candidates[-1], state)} To explore the study, load "
                    "it without a model. For this model's own results, start a new Study."
                )
            versions, self.cached_versions = [*self.cached_versions, self.current], []
        else:
            return True
        self.versions = versions
        return self.current is latest

    def attach_cache(self, journal: Journal, records: list[RunRecord], name: str) -> None:
        """Offer the versions in the cache ``name``, and write all later runs to it."""
        cached = [version for version in map(ModelVersion.from_record, records) if version.probes]
        self._journal, loaded = journal, self.current
        if len(loaded.store):
            # The cache may continue a loaded study.
            is_waived = self.policy.same_model
            continued = (v for v in cached[::-1] if v.is_continuation_of(loaded, is_waived))
            version = next(continued, loaded)
            self.cached_versions = cached
            self._activate_version(version, [loaded] if version is not loaded else [])
        elif self._scheduler.model is not None:
            self.cached_versions = cached
        else:
            *others, version = cached or [loaded]
            if not all(version.is_same_model(v) and version.merge_version(v) for v in others):
                raise InputError(
                    f"The cache {name!r} holds runs of {len(cached)} models on these inputs. "
                    "Give the study its model, so that it can tell which are its own."
                )
            self._activate_version(version, [])

    def _switch_version(self, state: ModelState, rejected: ModelVersion | None = None) -> bool:
        """Activate the version of ``state``. Return whether probes confirmed a known one."""
        previous, known = self.current, [*self.cached_versions, *self.versions][::-1]
        fingerprints = _link_fingerprints(state.fingerprint.digest, known)
        candidates = [
            version for version in known if len(version.store) and version is not rejected
        ]
        unchanged = [v for v in candidates if v.identity.find_changed_dependency(state) is None]
        exact = [v for v in unchanged if _is_linked(v, fingerprints)]
        if exact and exact[0] in self.versions and not (rejected or self.has_failed):
            self._activate_version(exact[0], [], state)  # It is probed when it is next extended.
            return False
        matches = [version for version in exact if self._matches_version(version)]
        edited = [previous] if self.has_failed and previous in candidates and not matches else []
        if self.policy.same_model:
            edited += [version for version in candidates if version in self.cached_versions]
        elif not matches:
            edited += [v for v in unchanged if not v.identity.is_comparable(state)]
        for version in dict.fromkeys(edited):
            if version not in exact and self._matches_version(version, is_strict=True):
                matches.append(version)
                if version is previous or self.policy.same_model:  # The edit may fix failed runs.
                    version.attach_journal(self._journal)
                    version.remove_runs(np.asarray(~np.isfinite(version.store.values).any(axis=1)))
                version.identity.files, version.identity.package_versions = {}, {}
                version.identity.unread_files = {}
        if not matches:
            version = ModelVersion() if previous.identity.fingerprints else previous
            for linked in (v.identity for v in known[::-1] if _is_linked(v, fingerprints)):
                version.identity.unread_files |= linked.files | linked.unread_files
            if not version.identity.unread_files:
                version.identity.fingerprints = sorted(fingerprints)
            self._activate_version(version, [], state)
            return False
        self._activate_version(matches[0], matches[1:], state)
        return True

    def _matches_version(self, version: ModelVersion, is_strict: bool = False) -> bool:
        """Rerun the version's probe rows: all if ``is_strict``, when nothing else judges."""
        probe_count = self.count_probes(len(version.store))
        if is_strict:
            probe_count = max(probe_count, MAX_PROBES)
        elif self.max_probe_count is not None:
            probe_count = min(probe_count, self.max_probe_count)
        if version.probes is None or not probe_count:
            return not is_strict
        # An outage fails every row, and is no sign that the model changed.
        probes = version.probes.select_feasible_rows().select_rows(slice(probe_count))
        return self.matches_probes(version, probes, if_failed=not is_strict)

    def _activate_version(
        self, version: ModelVersion, others: list[ModelVersion], state: ModelState | None = None
    ) -> None:
        """Make ``version`` current, with the runs of those ``others`` that do not conflict."""
        version.attach_journal(self._journal)
        version.max_probe_count = max(MAX_PROBES, self.policy.probe_count or 0)
        merged = [version, *(other for other in others if version.merge_version(other))]
        self.cached_versions = [v for v in self.cached_versions if v not in merged]
        self.versions = [*(v for v in self.versions if v not in merged and len(v.store)), version]
        self.current, self.has_failed = version, False
        if state is not None:
            version.identity.add_state(state)
        version.flush_journal()

    def _explain_mismatch(self, version: ModelVersion, state: ModelState) -> str:
        identity, name = version.identity, version.identity.find_changed_dependency(state)
        is_linked = state.fingerprint.digest in identity.fingerprints
        if self.policy.same_model or not (
            name or (identity.is_comparable(state) and not is_linked)
        ):
            return "Its outputs differ."
        cause = f"its dependency {name!r}" if name else "its code, or a value that it refers to,"
        return (
            f"It was edited: {cause} differs. If that changes no output, pass same_model=True to "
            "use the stored runs."
        )


def _link_fingerprints(digest: str, versions: list[ModelVersion]) -> set[str]:
    """Return ``digest`` and all that it is linked to by running the model, in any version."""
    linked, size = {digest}, 0
    while (digest := _earlier_fingerprints.get(digest, digest)) not in linked:
        linked.add(digest)
    while len(linked) > size:
        size = len(linked)
        for version in versions:
            if _is_linked(version, linked):
                linked.update(version.identity.fingerprints)
    return linked


def _is_linked(version: ModelVersion, fingerprints: set[str]) -> bool:
    return not fingerprints.isdisjoint(version.identity.fingerprints)
