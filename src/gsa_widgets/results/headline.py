"""The sentences that describe the ranking for one output, or for all outputs together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._types import FloatArray, IndexArray
from .verdicts import MATTERS, MINOR, NEGLIGIBLE, PROXY, REDUNDANT, UNDECIDED, compute_magnitudes

#: The headline counts the fewest inputs that explain this share of the variance.
_TARGET_SHARE = 0.9
#: A lower bound on a share is stated as the share if the upper bound is this close to it.
_TIGHT_BOUND_GAP = 0.02
#: Leaders with a smaller share are not said to explain or drive the output.
_MIN_STATED_SHARE = 0.1
_MAX_NAMED_INPUTS = 3
#: Shares whose sum is further from 1 seem to contradict the headline, so a note explains them.
_MAX_SUM_DEVIATION = 0.25
#: With dependent inputs, only these indices are 0 for an input that the model does not read.
_RELIANCE_INDICES = ("reliance", "ST_swap", "mu_star", "mean_abs")


@dataclass(frozen=True)
class _Wording:
    """Templates of the predicate, with and without a share. ``s`` ends a verb in the singular."""

    plain: str
    with_share: str


_DRIVE = _Wording("drive{s} {title}", "explain{s} {share} of the variation in {title}")
_FAIR_SHARE = _Wording(_DRIVE.plain, "account{s} for {share} of the variation in {title}")
_REVEAL = _Wording(
    "reveal{s} something about {title}",
    "account{s} for {share} of what the inputs reveal about {title}",
)
_REVEAL_ALONE = _Wording("hold{s} unique information about {title}", "")
_PREDICT = _Wording(
    "predict{s} {title}", "account{s} for {share} of what the data can predict about {title}"
)


@dataclass(frozen=True, eq=False)
class Ranking:
    """A result's attributes, and its variables and coordinates for one output."""

    values: Mapping[str, Any]
    attrs: Mapping[str, Any]
    title: str
    #: "input", or "factor" if some are groups.
    noun: str

    @cached_property
    def magnitudes(self) -> tuple[FloatArray, ...]:
        return compute_magnitudes(self.values, self.attrs["headline"])

    @cached_property
    def order(self) -> IndexArray:
        """The indices along ``input`` by descending magnitude, with NaN last."""
        return np.argsort(-self.magnitudes[0], kind="stable")

    def find_inputs(self, coordinate: str, label: str) -> IndexArray:
        """Return the ranked indices of the inputs whose ``coordinate`` is ``label``."""
        if coordinate not in self.values:
            return self.order[:0]
        return self.order[self.values[coordinate][self.order] == label]

    def format_headline(self) -> str:
        if self.values.get("constant"):
            return f"{self.title} is constant, so no input has an effect on it."
        headline = self._format_finding()
        scopes = ["within the constraint"] * ("constrained" in self.attrs["sampling"])
        scopes += ["where the model works"] * ("working_share" in self.attrs)
        if scopes:
            return f"{' and '.join(scopes).capitalize()}, {headline[0].lower()}{headline[1:]}"
        return headline

    def format_notes(self) -> list[str]:
        """Return the notes that depend on the output, such as on minor inputs and proxies."""
        names, notes = self.values["input"], []
        if self.attrs["headline"] == "reliance" and self.attrs["sampling"] != "independent":
            total = np.nansum(self.values["reliance"])
            if total > 0 and abs(total - 1) > _MAX_SUM_DEVIATION:
                cause = "reinforce each other" if total < 1 else "interact or offset each other"
                share = f"{total:,.0%}" if total >= 0.01 else "under 1%"
                notes.append(f"The shares add up to {share}, because related inputs {cause}.")
        if minor_count := len(self.find_inputs("verdict", MINOR)):
            subject = f"{minor_count:,} {self.noun}{'s are' if minor_count > 1 else ' is'} minor"
            notes.append(f"{subject}: small alone, but not shown to be safe to fix together.")
        related = self.values.get("related_input", np.full(len(names), ""))
        proxies, duplicates = (self.find_inputs("role", role) for role in (PROXY, REDUNDANT))
        if len(proxies):
            labels = [f"{names[i]} (of {related[i]})" if related[i] else names[i] for i in proxies]
            notes.append(f"Proxies, with almost no effect of their own: {_join_names(labels)}.")
        kept_names = dict.fromkeys(filter(None, related[duplicates]))
        sets = [
            f"{_join_names(names[duplicates[related[duplicates] == kept]])} (keep {kept})"
            for kept in list(kept_names)[:_MAX_NAMED_INPUTS]
        ]
        if sets:
            rest = len(kept_names) - len(sets)
            notes.append(f"Near duplicates: {'; '.join(sets)}{f'; {rest:,} more' * bool(rest)}.")
        negligible = self.find_inputs("verdict", NEGLIGIBLE)
        zeros = negligible[self.magnitudes[2][negligible] == 0]
        if len(zeros) and self._select_wording() is not _PREDICT:
            # The rule of three.
            fraction = 3 / self.attrs.get("screening_n", self.attrs["n"] - self.attrs["dropped"])
            notes.append(
                f"{len(zeros):,} {self.noun}{'s' * (len(zeros) > 1)} never changed the output; an "
                f"effect in under {100 * min(fraction, 1):.2g}% of cases could be missed."
            )
        return notes

    def _format_finding(self) -> str:
        names, wording, noun = self.values["input"], self._select_wording(), self.noun
        drivers = self.find_inputs("verdict", MATTERS)
        undecided_count = len(self.find_inputs("verdict", UNDECIDED))
        singular = wording.plain.format(s="s", title=self.title)
        if not len(drivers):
            if undecided_count:
                return f"No {noun} clearly {singular} yet. A larger sample may tell."
            if (minor_count := len(self.find_inputs("verdict", MINOR))) > 1:
                return f"No single {noun} {singular}: {minor_count:,} have a minor part each."
            return f"No {noun} clearly {singular}."
        if len(names) == 1:
            return f"There is one {noun}, so it alone {singular}."
        leaders, share, is_tight = self._select_leaders(drivers)
        is_incomplete = undecided_count > 0 and not share >= _TARGET_SHARE
        caveat = f" It is too early to tell for {undecided_count:,} more." * is_incomplete
        # While inputs are undecided, a share that is tiny or not measured would mislead.
        if is_incomplete and not self.values.get("explained_share", 0) >= _MIN_STATED_SHARE:
            leaders, share = drivers, np.nan
        count, (_, low, high) = len(leaders), self.magnitudes
        tied = leaders[high[leaders] >= low[leaders[0]] * (1 - 1e-9)]
        ending = ", with no clear leader"
        # No leader is named if the input with the largest index has no verdict.
        if drivers[0] == self.order[0] and len(tied) <= _MAX_NAMED_INPUTS:
            ending = (": " if len(tied) == count else ", led by ") + _join_names(names[tied])
        fields = {"s": "s" * (count == 1), "title": self.title}
        if count == len(names):
            subject = "Both" if count == 2 else f"All {count:,}"
            return f"{subject} {noun}s {wording.plain.format(**fields)}{ending}."
        subject = f"{count:,} of {len(names):,} {noun}s"
        if is_tight and share < _MIN_STATED_SHARE:
            rest = f"The others together hold most of the variation in {self.title}."
            return f"{subject} stand{fields['s']} out{ending}. {rest}"
        if np.isnan(share):
            return f"{subject} {wording.plain.format(**fields)}{ending}.{caveat}"
        # Rounded down, so that 100% hides no driver.
        fields["share"] = f"{'' if is_tight else 'at least '}{int(share * 100 + 0.05)}%"
        return f"{subject} {wording.with_share.format(**fields)}{ending}.{caveat}"

    def _select_wording(self) -> _Wording:
        index = self.attrs["headline"]
        if "surrogate" in self.attrs or not self.attrs["model_runs"]:
            return _PREDICT
        if credits_proxies(self.attrs):
            return _REVEAL_ALONE if index == "ST" else _REVEAL
        return _FAIR_SHARE if index == "shapley" else _DRIVE

    def _select_leaders(self, drivers: IndexArray) -> tuple[IndexArray, float, bool]:
        """Return the inputs that the headline counts, their share or NaN, and whether it is tight.

        With independent inputs, a set explains at least its first-order indices, and at least 1
        minus the others' total indices. The former are noisier, so their lower bounds go first.
        """
        values = self.values
        if not np.isnan(share := float(values.get("explained_share", np.nan))):
            count = max(int(np.ceil(values["leading_count"])), 1)
            return self.order[:count], min(max(share, 0), 1), True
        is_independent = self.attrs["sampling"] == "independent"
        if self.attrs["headline"] == "shapley":
            lower = upper = values["shapley"][drivers].cumsum()
        elif (
            {"S1_low", "ST"} <= values.keys()
            and is_independent
            and "working_share" not in self.attrs
        ):
            total = values["ST"]
            first_order = np.minimum(values["S1"], total)
            lower = 1 - (np.nansum(total) - total[drivers].cumsum())
            lower = np.fmax(lower, np.minimum(values["S1_low"], total)[drivers].cumsum())
            if not lower[-1] >= _TARGET_SHARE:
                lower = np.maximum(first_order[drivers].cumsum(), lower)
            upper = 1 - (np.nansum(first_order) - first_order[drivers].cumsum())
            upper = np.minimum(upper, total[drivers].cumsum())
        else:
            return drivers, np.nan, False
        lower = lower.clip(0, 1)
        last = min(int(np.maximum.accumulate(lower).searchsorted(_TARGET_SHARE)), len(drivers) - 1)
        is_tight = min(upper[last], 1) - lower[last] <= _TIGHT_BOUND_GAP
        return drivers[: last + 1], float(lower[last]), is_tight


def credits_proxies(attrs: Mapping[str, Any]) -> bool:
    """Return whether the result with ``attrs`` can rank an input that the model does not read."""
    return attrs["sampling"] != "independent" and attrs["headline"] not in _RELIANCE_INDICES


def describe_roles(names: Any, roles: Any, related_inputs: Any) -> Any:
    """Return roles that name the related input, such as "proxy of age". The arrays broadcast."""
    is_related = related_inputs != ""
    is_duplicate = is_related & (roles == REDUNDANT)
    return np.select(
        [is_related & (roles == PROXY), is_duplicate & (related_inputs == names), is_duplicate],
        [
            np.char.add("proxy of ", related_inputs),
            "near duplicate: keep",
            np.char.add("near duplicate of ", related_inputs),
        ],
        roles,
    )


def _join_names(names: Sequence[str] | np.ndarray) -> str:
    listed = [str(name) for name in names[: _MAX_NAMED_INPUTS + 1]]
    if len(names) > len(listed):
        listed[-1] = f"{len(names) - _MAX_NAMED_INPUTS:,} more"
    return f"{', '.join(listed[:-1])} and {listed[-1]}" if len(listed) > 1 else listed[0]
