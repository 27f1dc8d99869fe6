"""Dependent inputs whose indices are known, in closed form or by brute force."""

from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
from exact import EXACT_CASES, categorical_model, create_categorical_table
from scipy.linalg import block_diag

from gsa_widgets import Study
from gsa_widgets.designs.sequence import generate_random_points

DEPENDENT_CASES = (
    "linear_gaussian",
    "linear_gaussian_ignored_proxy",
    "linear_gaussian_near_duplicates",
    "categorical_dependent",
)
_VARIABLE_NAMES = {"S1_full": "S1", "ST_independent": "ST", "ST_marginal_swap": "ST_swap"}


def create_exact_case(case, seed=0):
    """Return a model, its data, and the exact value of each result variable."""
    spec = EXACT_CASES[case]
    values = {_VARIABLE_NAMES.get(name, name): value for name, value in spec["values"].items()}
    expected = {k: np.array(values[k]) for k in ("S1", "ST", "ST_swap", "shapley") if k in values}
    if "table" in spec:
        return categorical_model, create_categorical_table(case), expected
    return lambda x: x @ spec["beta"], sample_gaussian_rows(spec["cov"], 5000, seed), expected


def create_sampler(X, sampling="auto"):
    return Study(X=X, sampling=sampling).create_context().sampler


def generate_points(sampler, n, stream="a"):
    return generate_random_points(n, sampler.dimension_count, 0, stream)


def sample_gaussian_rows(covariance, n, seed=0):
    normals = np.random.default_rng(seed).standard_normal((n, len(covariance)))
    return normals @ np.linalg.cholesky(covariance).T


def create_ar1_correlation(d, rho):
    return rho ** np.abs(np.subtract.outer(np.arange(d), np.arange(d)))


def compute_gaussian_shapley(beta, covariance):
    """Compute the Shapley effects of ``x @ beta`` by enumerating all subsets."""
    d, cov_xy = len(beta), covariance @ beta
    effects = np.zeros(d)
    for size in range(1, d + 1):
        for subset in map(list, combinations(range(d), size)):
            slopes = np.linalg.solve(covariance[np.ix_(subset, subset)], cov_xy[subset])
            value = cov_xy[subset] @ slopes
            inside = np.isin(np.arange(d), subset)
            effects[inside] += value / (d * comb(d - 1, size - 1))
            effects[~inside] -= value / (d * max(comb(d - 1, size), 1))
    return effects / (beta @ cov_xy)


def create_block_diagonal_case():
    """Return ``beta``, the covariance and the Shapley effects of 50 inputs in ten blocks."""
    betas = [np.array([1, 0.5, 0, -0.25, 0]) * 0.7**i for i in range(10)]
    blocks = [create_ar1_correlation(5, rho) for rho in np.linspace(0.9, 0.3, 10)]
    parts = [
        compute_gaussian_shapley(b, c) * (b @ c @ b) for b, c in zip(betas, blocks, strict=True)
    ]
    return np.concatenate(betas), block_diag(*blocks), np.concatenate(parts) / np.sum(parts)


def sample_parabola(n, seed=0):
    """Sample ``(x, x^2 + noise)``: dependent but uncorrelated columns."""
    rng = np.random.default_rng(seed)
    first = rng.uniform(-1, 1, n)
    return np.column_stack([first, first**2 + 0.1 * rng.normal(size=n)])


def compute_explained_variance(y, cells):
    """Return the fraction of the variance of ``y`` that lies between ``cells``."""
    return pd.Series(y).groupby(cells).transform("mean").var(ddof=0) / y.var()


def sample_dependent_labels(n=3000, column_count=20, level_count=4, get_parent=lambda j: j - 1):
    """Sample categorical columns that each copy column ``get_parent(j)`` in 60% of rows."""
    rng = np.random.default_rng(0)
    codes = rng.integers(0, level_count, (n, column_count))
    for j in range(1, column_count):
        codes[:, j] = np.where(rng.random(n) < 0.6, codes[:, get_parent(j)], codes[:, j])
    return pd.DataFrame(codes).add_prefix("c")


def sample_labels_and_numbers(n=3000):
    X, rng = sample_dependent_labels(n), np.random.default_rng(1)
    noise = 0.6 * (rng.normal(size=(3, n)) + rng.normal(size=n))
    effects = np.array([0, 1.4, -0.7, 0.7])
    sums = effects[[X.c2, X.c9, X.c5]] + effects[[X.c15, X.c4, X.c15]] + noise
    return X.astype(str).assign(a=sums[0], b=sums[1], c=sums[2])


def add_missing_values(X):
    return X.mask(np.random.default_rng(2).random(X.shape) < 0.15)


def sample_labels_and_ratings(n=3000):
    X, rng = sample_dependent_labels(n), np.random.default_rng(1)
    factor = rng.normal(size=len(X)) + (X.c0 == 1).to_numpy()
    ratings = (0.7 * (factor[:, None] + rng.normal(size=(len(X), 10)))).round().clip(-2, 2)
    return X.astype(str).join(pd.DataFrame(ratings).add_prefix("r"))
