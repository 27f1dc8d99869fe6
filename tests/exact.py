"""Test problems whose indices are known exactly, from closed forms or by enumeration.

Indices are shares of the output's variance, in the order of the inputs, to six decimals.
"""

import numpy as np
import pandas as pd
from scipy import stats

EXACT_CASES = {
    "ishigami": {
        "values": {
            "mean": 3.5,
            "variance": 13.844588,
            "S1": [0.313905, 0.442411, 0.0],
            "ST": [0.557589, 0.442411, 0.243684],
            "shapley": [0.435747, 0.442411, 0.121842],
            "S2_x1x2_x1x3_x2x3": [0.0, 0.243684, 0.0],
            "groups_x1x3_x2_S1": [0.557589, 0.442411],
            "groups_x1x3_x2_ST": [0.557589, 0.442411],
            "dgsm_nu": [7.719588, 24.5, 10.987305],
            "dgsm_bound_on_ST": [2.230355, 7.078578, 3.174469],
        }
    },
    "sobol_g": {
        "a": [0.0, 1.0, 4.5, 9.0, 99.0, 99.0, 99.0, 99.0],
        "values": {
            "mean": 1.0,
            "variance": 0.465424,
            "S1": [0.716192, 0.179048, 0.023676, 0.007162, 7.2e-05, 7.2e-05, 7.2e-05, 7.2e-05],
            "ST": [0.787144, 0.242198, 0.034317, 0.01046, 0.000105, 0.000105, 0.000105, 0.000105],
            "shapley": [0.751519, 0.210477, 0.02888, 0.008772, 8.8e-05, 8.8e-05, 8.8e-05, 8.8e-05],
            "S2_x1x2": 0.059683,
        },
    },
    "linear_gaussian": {
        "beta": [1.0, 1.0, 1.0],
        "cov": [[1.0, 0.0, 0.0], [0.0, 1.0, 1.0], [0.0, 1.0, 4.0]],
        "groups_zero_based": [[0], [1, 2]],
        "values": {
            "variance": 8.0,
            "S1_full": [0.125, 0.5, 0.78125],
            "ST_independent": [0.125, 0.09375, 0.375],
            "shapley": [0.125, 0.296875, 0.578125],
            "group_S1_full": [0.125, 0.875],
            "group_ST_independent": [0.125, 0.875],
            "group_shapley": [0.125, 0.875],
            "ST_marginal_swap": [0.125, 0.125, 0.5],
            "ST_if_assumed_independent": [0.166667, 0.166667, 0.666667],
        },
    },
    "linear_gaussian_ignored_proxy": {
        "beta": [1.0, 0.0, 1.0],
        "cov": [[1.0, 0.9, 0.0], [0.9, 1.0, 0.0], [0.0, 0.0, 1.0]],
        "groups_zero_based": [[0, 1], [2]],
        "values": {
            "variance": 2.0,
            "S1_full": [0.5, 0.405, 0.5],
            "ST_independent": [0.095, 0.0, 0.5],
            "shapley": [0.2975, 0.2025, 0.5],
            "group_S1_full": [0.5, 0.5],
            "group_ST_independent": [0.5, 0.5],
            "group_shapley": [0.5, 0.5],
            "ST_marginal_swap": [0.5, 0.0, 0.5],
            "ST_if_assumed_independent": [0.5, 0.0, 0.5],
        },
    },
    "linear_gaussian_near_duplicates": {
        "beta": [1.0, 1.0, 0.5],
        "cov": [[1.0, 0.99, 0.0], [0.99, 1.0, 0.0], [0.0, 0.0, 1.0]],
        "groups_zero_based": [[0, 1], [2]],
        "values": {
            "variance": 4.23,
            "S1_full": [0.936194, 0.936194, 0.059102],
            "ST_independent": [0.004704, 0.004704, 0.059102],
            "shapley": [0.470449, 0.470449, 0.059102],
            "group_S1_full": [0.940898, 0.059102],
            "group_ST_independent": [0.940898, 0.059102],
            "group_shapley": [0.940898, 0.059102],
            "ST_marginal_swap": [0.236407, 0.236407, 0.059102],
            "ST_if_assumed_independent": [0.444444, 0.444444, 0.111111],
        },
    },
    "categorical_independent": {
        "table": [
            ["a", 0, 0, 80],
            ["a", 0, 1, 20],
            ["a", 1, 0, 160],
            ["a", 1, 1, 40],
            ["a", 2, 0, 80],
            ["a", 2, 1, 20],
            ["b", 0, 0, 48],
            ["b", 0, 1, 12],
            ["b", 1, 0, 96],
            ["b", 1, 1, 24],
            ["b", 2, 0, 48],
            ["b", 2, 1, 12],
            ["c", 0, 0, 32],
            ["c", 0, 1, 8],
            ["c", 1, 0, 64],
            ["c", 1, 1, 16],
            ["c", 2, 0, 32],
            ["c", 2, 1, 8],
        ],
        "values": {
            "mean": 2.42,
            "variance": 3.6436,
            "S1": [0.631134, 0.197607, 0.112416],
            "ST": [0.668021, 0.219563, 0.171259],
            "shapley": [0.649577, 0.208585, 0.141838],
        },
    },
    "categorical_dependent": {
        "table": [
            ["a", 0, 0, 90],
            ["a", 0, 1, 10],
            ["a", 1, 0, 180],
            ["a", 1, 1, 20],
            ["a", 2, 0, 90],
            ["a", 2, 1, 10],
            ["b", 0, 0, 30],
            ["b", 0, 1, 30],
            ["b", 1, 0, 60],
            ["b", 1, 1, 60],
            ["b", 2, 0, 30],
            ["b", 2, 1, 30],
            ["c", 0, 0, 4],
            ["c", 0, 1, 36],
            ["c", 1, 0, 8],
            ["c", 1, 1, 72],
            ["c", 2, 0, 4],
            ["c", 2, 1, 36],
        ],
        "values": {
            "mean": 2.78,
            "variance": 5.3216,
            "S1": [0.660253, 0.178931, 0.608706],
            "ST": [0.190226, 0.201067, 0.151646],
            "shapley": [0.426768, 0.191528, 0.381705],
        },
    },
    "linear_gaussian_delta": {
        "values": {
            "variance": 14.0,
            "S1": [0.642857, 0.285714, 0.071429, 0.0],
            "delta": [0.387354, 0.201562, 0.089019, 0.0],
        }
    },
}


def create_uniform_inputs(d):
    return {f"x{j}": (0, 1) for j in range(d)}


def create_normal_inputs(d):
    return {f"x{j}": stats.norm() for j in range(d)}


def linear_model(x):
    """On three uniform inputs: S1 = ST = (0.2, 0.8, 0), mu* = (1, 2, 0), delta = (1/6, 7/12, 0)."""
    x = np.asarray(x)
    return x[:, 0] + 2 * x[:, 1]


ISHIGAMI_INPUTS = dict.fromkeys(["x1", "x2", "x3"], (-np.pi, np.pi))


def ishigami(x):
    return np.sin(x[:, 0]) + 7 * np.sin(x[:, 1]) ** 2 + 0.1 * x[:, 2] ** 4 * np.sin(x[:, 0])


def sobol_g(x):
    """Sobol's g-function, on eight uniform inputs."""
    a = np.array(EXACT_CASES["sobol_g"]["a"])
    return ((np.abs(4 * x - 2) + a) / (1 + a)).prod(axis=1)


def create_categorical_table(case="categorical_independent"):
    """Return 800 rows with exactly the case's distribution."""
    cells = pd.DataFrame(EXACT_CASES[case]["table"], columns=["colour", "dose", "flag", "rows"])
    return cells.loc[cells.index.repeat(cells.pop("rows"))].reset_index(drop=True)


def categorical_model(frame):
    colour = frame.colour.map({"a": 0, "b": 1, "c": 4}).astype(float)
    return colour + frame.dose + 2 * (frame.colour == "b") * frame.flag + frame.dose * frame.flag


class RecordingModel:
    """A model that records every batch that it evaluates."""

    def __init__(self, model=linear_model):
        self.model = model
        self.batches = []

    def __call__(self, batch):
        self.batches.append(batch)
        return self.model(batch)

    @property
    def rows(self):
        return np.concatenate([np.asarray(batch) for batch in self.batches])

    @property
    def row_count(self):
        return sum(batch.shape[0] for batch in self.batches)
