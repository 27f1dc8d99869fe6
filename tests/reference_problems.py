"""Reference values of each method's variables on test problems, computed without the package.

Closed forms where there are any, and otherwise brute force on so many Sobol' points that the error
is a small fraction of any interval under test.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from exact import (
    EXACT_CASES,
    ISHIGAMI_INPUTS,
    categorical_model,
    create_categorical_table,
    create_normal_inputs,
    create_uniform_inputs,
    ishigami,
    linear_model,
    sobol_g,
)
from scipy import stats

PAWN_STATISTICS = {
    "median": np.median,
    "mean": np.mean,
    "minimum": np.min,
    "maximum": np.max,
    "stdev": np.std,
}


def compute_ks_distance(subsample, sample):
    return stats.ks_2samp(subsample, sample, method="asymp").statistic


def compute_pawn_statistics(distances):
    return {name: np.array([f(d) for d in distances]) for name, f in PAWN_STATISTICS.items()}


def compute_discrete_delta(x, y):
    joint = pd.crosstab(np.asarray(x), np.asarray(y), normalize=True).to_numpy()
    return np.abs(joint - np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum() / 2


@dataclass
class ContinuousProblem:
    """A model on continuous inputs. ``closed_forms`` has its exact indices."""

    model: object
    inputs: dict
    closed_forms: dict = field(default_factory=dict)

    @cached_property
    def marginals(self):
        return [
            stats.uniform(m[0], m[1] - m[0]) if isinstance(m, tuple) else m
            for m in self.inputs.values()
        ]

    def compute_quantiles(self, u):
        return np.column_stack([m.ppf(c) for m, c in zip(self.marginals, u.T, strict=True)])

    @cached_property
    def reference_values(self):
        u = stats.qmc.Sobol(len(self.inputs), rng=1).random_base2(17)
        x = self.compute_quantiles(u)
        y = self.model(x)
        used = np.array(self.closed_forms["ST"]) > 0
        # With independent inputs, each slope is that of the input alone.
        r = used * np.array([np.corrcoef(column, y)[0, 1] for column in x.T])
        r[np.abs(r) < 1e-4] = 0
        bin_edges = np.quantile(y, np.arange(1, 1000) / 1000)
        output_bins = bin_edges.searchsorted(y)
        distances = []
        for column, is_used in zip(u.T, used, strict=True):
            table = np.bincount((column * 10).astype(int) * 1000 + output_bins, minlength=10_000)
            cdfs = table.reshape(10, 1000).cumsum(axis=1) / (len(y) / 10)
            distances.append(is_used * np.abs(cdfs - cdfs.mean(axis=0)).max(axis=1))
        linear_values = {"r": r, "SRC": r, "coefficient": r * y.std() / x.std(axis=0)}
        return (
            linear_values
            | compute_pawn_statistics(distances)
            | {k: np.array(v) for k, v in self.closed_forms.items()}
        )


class CategoricalProblem:
    """Three discrete inputs, one of them text, whose 800 rows have the exact distribution."""

    model = staticmethod(categorical_model)
    inputs = create_categorical_table()

    @cached_property
    def reference_values(self):
        x, y = self.inputs, categorical_model(self.inputs)
        exact_values = {
            k: np.array(v) for k, v in EXACT_CASES["categorical_independent"]["values"].items()
        }
        r = np.array([np.sqrt(exact_values["S1"][0]), y.corr(x.dose), y.corr(x.flag)])
        return exact_values | {
            "delta": np.array([compute_discrete_delta(x[name], y) for name in x]),
            "bound": exact_values["ST"],
            "r": r,
            "SRC": r,
            **compute_pawn_statistics(
                [[compute_ks_distance(subsample, y) for _, subsample in y.groupby(x[c])] for c in x]
            ),
        }


def _create_additive_reference(shares, **other_values):
    return {"S1": shares, "ST": shares, **other_values}


_ISHIGAMI, _G = EXACT_CASES["ishigami"]["values"], EXACT_CASES["sobol_g"]["values"]
_A = np.array(EXACT_CASES["sobol_g"]["a"])
_G_NU = 16 / (1 + _A) ** 2 * (1 + _G["variance"]) / (1 + 1 / (3 * (1 + _A) ** 2))
_SLOPES = np.array([3.0, 2.0, 1.0, 0.0])

PROBLEMS = {
    "linear": ContinuousProblem(
        linear_model,
        create_uniform_inputs(3),
        _create_additive_reference(
            [0.2, 0.8, 0],
            delta=[1 / 6, 7 / 12, 0],
            nu=[1, 4, 0],
            bound=np.array([0.2, 0.8, 0]) * 12 / np.pi**2,
            coefficient=[1, 2, 0],
        ),
    ),
    "normal": ContinuousProblem(
        lambda x: x @ _SLOPES,
        create_normal_inputs(4),
        _create_additive_reference(
            _SLOPES**2 / 14,
            delta=EXACT_CASES["linear_gaussian_delta"]["values"]["delta"],
            nu=_SLOPES**2,
            bound=_SLOPES**2 / 14,
            coefficient=_SLOPES,
        ),
    ),
    "ishigami": ContinuousProblem(
        ishigami,
        ISHIGAMI_INPUTS | {"unused": (0, 1)},
        {
            "S1": [*_ISHIGAMI["S1"], 0],
            "ST": [*_ISHIGAMI["ST"], 0],
            "nu": [*_ISHIGAMI["dgsm_nu"], 0],
            "bound": [*_ISHIGAMI["dgsm_bound_on_ST"], 0],
        },
    ),
    "g-function": ContinuousProblem(
        sobol_g,
        create_uniform_inputs(8),
        {"S1": _G["S1"], "ST": _G["ST"], "nu": _G_NU, "bound": _G_NU / np.pi**2 / _G["variance"]},
    ),
    "step": ContinuousProblem(
        lambda x: 1.0 * (x[:, 0] > 0.5),
        create_uniform_inputs(3),
        _create_additive_reference([1, 0, 0], delta=[0.5, 0, 0]),
    ),
    "categorical": CategoricalProblem(),
}

#: The variables with intervals, and an ``n`` at which to try them.
INTERVAL_CASES = {
    "morris": (("mu_star", "mu", "sigma"), 32),
    "efast": (("S1", "ST"), 2049),
    "rbd_fast": (("S1",), 1024),
    "dgsm": (("nu", "bound"), 1024),
    "delta": (("delta", "S1"), 1024),
    "pawn": (tuple(PAWN_STATISTICS), 1024),
    "pearson": (("r",), 1024),
    "linear": (("SRC", "coefficient"), 1024),
}


def get_interval_bounds(result, name):
    """Return an index stacked with its interval, with shape ``(3, inputs)``."""
    return np.array([result[name + suffix].values for suffix in ("", "_low", "_high")])


def compute_coverage(intervals, expected):
    """Return the fraction of seeds, along the first axis, whose interval contains ``expected``."""
    tolerance = 1e-9 * (1 + np.abs(expected))
    return (
        (intervals[:, 1] <= expected + tolerance) & (expected - tolerance <= intervals[:, 2])
    ).mean(axis=0)
