"""Jobs of many shapes, as the arguments of a Study. Each has a few inputs that matter."""

import numpy as np
import pandas as pd


def create_ranges(d):
    return {f"x{j}": (0, 1) for j in range(d)}


def predict_scalar(x):
    return np.exp(x[:, 0]) + 2 * x[:, 1] * x[:, 2]


def predict_series(x, step_count):
    time = np.linspace(0.01, 1, step_count)
    return np.exp(-3 * x[:, :1] * time) * np.cos(6 * x[:, 1:2] * time) + x[:, 2:3] * time


def create_table(row_count, level_count):
    """Create 12 columns: correlated numbers, a count, NaN, and text with ``level_count`` levels."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, 9))
    x[:, 1:4] += x[:, :1]
    shop = rng.integers(level_count, size=row_count)
    X = pd.DataFrame(x, columns=[f"m{j}" for j in range(9)]).assign(
        visits=rng.poisson(3, row_count),
        region=rng.choice(["north", "south", "east"], row_count),
        shop=np.array([f"shop {j}" for j in range(level_count)])[shop],
    )
    y = x[:, 0] + np.sin(x[:, 5]) * (X.region == "north") + 0.2 * X.visits + shop % 3 / 2
    X.loc[rng.random(row_count) < 0.1, "m6"] = np.nan
    return X, (y + rng.normal(0, 0.3, row_count)).rename("y")


def fit_pipeline(row_count, level_count, is_boosted):
    from sklearn.compose import make_column_transformer
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, TargetEncoder

    X, y = create_table(row_count, level_count)
    encoder = TargetEncoder() if is_boosted else OneHotEncoder(handle_unknown="ignore")
    preprocessor = make_column_transformer((encoder, ["region", "shop"]), remainder=SimpleImputer())
    classifier = HistGradientBoostingClassifier() if is_boosted else LogisticRegression()
    return make_pipeline(preprocessor, classifier).fit(X[:20_000], y[:20_000] > y.median()), X


def fit_sparse_model(row_count, d):
    from scipy import sparse
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    coordinates = (
        np.repeat(np.arange(row_count), 60),
        (d ** rng.random(60 * row_count)).astype(int) - 1,
    )
    X = sparse.csr_matrix((rng.random(60 * row_count), coordinates), (row_count, d))
    score = X[:, 5:40] @ rng.normal(size=35)
    return LogisticRegression().fit(X, score > np.median(score)), X


def fit_genotype_model(row_count, d):
    from sklearn.linear_model import Ridge

    rng = np.random.default_rng(0)
    is_crossover = rng.random((2, row_count, d)) < 0.001
    is_crossover[..., 0] = rng.random((2, row_count)) < 0.5
    X = np.logical_xor.accumulate(is_crossover, axis=2).sum(axis=0, dtype=np.int8)
    return Ridge(1000).fit(X, X[:, :: d // 3].sum(axis=1)), X


def create_data_alone_job(row_count, d, output_count=1):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((row_count, d)), columns=list(create_ranges(d)))
    y = 3 * (
        predict_series(X.values, output_count)
        if output_count > 1
        else predict_scalar(X.values)[:, None]
    )
    return None, X, pd.DataFrame(rng.normal(y, 0.1)).add_prefix("y")


JOBS = {
    "A function of 3 inputs": lambda: (predict_scalar, create_ranges(3)),
    "A function of 50 inputs": lambda: (predict_scalar, create_ranges(50)),
    "A function of 30,000 inputs": lambda: (predict_scalar, create_ranges(30_000)),
    "12 inputs, 1,000 outputs": lambda: (lambda x: predict_series(x, 1000), create_ranges(12)),
    "A logistic Pipeline, 100 rows": lambda: fit_pipeline(100, 5, False),
    "A logistic Pipeline, 20,000 rows, 2,000 levels": lambda: fit_pipeline(20_000, 2000, False),
    "A boosted Pipeline, 1,000,000 rows": lambda: fit_pipeline(1_000_000, 200, True),
    "A linear model, sparse 5,000 x 20,000": lambda: fit_sparse_model(5000, 20_000),
    "A linear model, genotypes 500 x 12,000": lambda: fit_genotype_model(500, 12_000),
    "Data alone, 100 x 3": lambda: create_data_alone_job(100, 3),
    "Data alone, 5,000 x 12, 500 levels": lambda: (None, *create_table(5000, 500)),
    "Data alone, 1,000,000 x 12": lambda: (None, *create_table(1_000_000, 200)),
    "Data alone, 500 x 5,000": lambda: create_data_alone_job(500, 5000),
    "Data alone, 2,000 x 10, 200 outputs": lambda: create_data_alone_job(2000, 10, 200),
}
