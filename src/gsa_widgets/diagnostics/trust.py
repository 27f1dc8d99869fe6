"""The results of the trust checks."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from html import escape
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr

from ..errors import create_unknown_name_error

CheckLevel = Literal["good", "doubtful", "bad", "skipped"]
#: In descending order of severity.
_LEVEL_COLORS = {"bad": "#cf222e", "doubtful": "#9a6700", "good": "#1a7f37", "skipped": "#6e7781"}


class CheckSkipped(Exception):
    """A check cannot run. The message gives the reason."""


@dataclass(frozen=True, eq=False)
class CheckResult:
    level: CheckLevel
    sentence: str
    figure: float = np.nan
    data: xr.Dataset = field(default_factory=xr.Dataset)


@dataclass(frozen=True, eq=False, kw_only=True)
class Check(CheckResult):
    """The result of one trust check, such as ``study.trust()["stability"]``.

    Attributes
    ----------
    key, title : str
        The check's identifier and display name.
    level : {"good", "doubtful", "bad", "skipped"}
        The grade of ``figure``.
    sentence : str
        The finding, or the reason for skipping the check.
    figure : float
        The measured value, or NaN if the check was skipped.
    measure : str
        The name of the quantity in ``figure``.
    data : xarray.Dataset
        The underlying values, for plotting.
    model_runs : int
        The number of new model runs that the check made, probe rows aside.

    Examples
    --------
    >>> Study(X={"a": (0, 1)}).trust()["stability"].level
    'skipped'
    """

    key: str
    title: str
    measure: str
    model_runs: int

    def __repr__(self) -> str:
        text = f"{self.level:<9}{self.title}. {self.sentence}"
        return textwrap.fill(text, 100, subsequent_indent=" " * 9)


def grade_metric(value: float, good: float, doubtful: float) -> CheckLevel:
    """Grade ``value``, given the worst values that are still ``good`` and ``doubtful``."""
    sign = 1 if good > doubtful else -1
    if sign * value >= sign * good:
        return "good"
    return "doubtful" if sign * value >= sign * doubtful else "bad"


@dataclass(frozen=True, eq=False)
class Trust:
    """The result of `Study.trust`. Iterate over it, or index it by key, to get each `Check`.

    Attributes
    ----------
    checks : tuple of Check
        Keyed "realism", "surrogate", "stability", "agreement", "descriptive" and "shap".
    model_runs, budget : int
        The number of new model runs that the checks made, and the maximum allowed.

    Examples
    --------
    >>> from gsa_widgets import Study
    >>> trust = Study(lambda x: x[:, 0] + 3 * x[:, 1], {"a": (0, 1), "b": (0, 1)}).trust()
    >>> trust.level, trust["stability"].figure
    ('good', 1.0)
    """

    checks: tuple[Check, ...]
    model_runs: int
    budget: int

    def __iter__(self) -> Iterator[Check]:
        return iter(self.checks)

    def __getitem__(self, key: str) -> Check:
        by_key = {check.key: check for check in self}
        if key not in by_key:
            raise create_unknown_name_error("check", key, by_key)
        return by_key[key]

    @property
    def level(self) -> CheckLevel:
        """The worst level among the checks that ran, or "skipped" if none ran."""
        return min((check.level for check in self), key=list(_LEVEL_COLORS).index)

    @property
    def summary(self) -> str:
        """The number of checks at each level, and their cost, as text."""
        levels: list[str] = [check.level for check in self]
        counts = ", ".join(f"{levels.count(key)} {key}" for key in _LEVEL_COLORS if key in levels)
        return f"{len(levels)} checks: {counts}. They took {self.model_runs:,} new model runs."

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the checks.

        Returns
        -------
        pandas.DataFrame
            One row per check, indexed by ``key``, with every other attribute except ``data``.

        Examples
        --------
        >>> Study(X={"a": (0, 1)}).trust().to_frame().level["stability"]
        'skipped'
        """
        columns = ["title", "level", "figure", "measure", "model_runs", "sentence"]
        return pd.DataFrame(map(vars, self)).set_index("key")[columns]

    def __repr__(self) -> str:
        return "\n".join([self.summary, *map(repr, self)])

    def _repr_html_(self) -> str:
        cell = '<td style="text-align:left;vertical-align:top">'
        badge = '<span style="color:#fff;padding:1px 8px;border-radius:9px;background:'
        rows = "".join(
            f'<tr>{cell}{badge}{_LEVEL_COLORS[check.level]}">{check.level}</span></td>'
            f"{cell}<b>{escape(check.title)}</b></td>{cell}{escape(check.sentence)}</td></tr>"
            for check in self
        )
        caption = f'<caption style="text-align:left">{escape(self.summary)}</caption>'
        return f'<table class="tex2jax_ignore mathjax_ignore">{caption}{rows}</table>'
