"""Drawn rows keep the inequalities that hold between the columns of the data."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from dependent_cases import create_sampler, generate_points
from scipy import stats
from sklearn.datasets import load_breast_cancer

from gsa_widgets import Study


def create_dates(rng, min_days=0):
    start = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 730, 500), "D")
    days = min_days + rng.exponential(5, 500).round()
    return pd.DataFrame({"start": start, "end": start + pd.to_timedelta(days, "D")})


def create_summaries(rng):
    values = rng.lognormal(size=(600, 2)) / 4 + rng.normal(size=(600, 1))
    values = np.column_stack([values, values[:, 0] + rng.normal(0, 0.05, 600)])
    return pd.DataFrame({"min": values.min(1), "mean": values.mean(1), "max": values.max(1)})


#: In each table, no column exceeds a later one.
ORDERED_TABLES = {
    "dates": create_dates,
    "late_end": lambda rng: create_dates(rng, 40),
    "date_objects": lambda rng: create_dates(rng).apply(lambda column: column.dt.date),
    "text": lambda rng: create_dates(rng).astype(str),
    "periods": lambda rng: create_dates(rng).apply(lambda column: column.dt.to_period("W")),
    "open_end": lambda rng: create_dates(rng).mask(rng.random((500, 2)) < [0, 0.3]),
    "summaries": create_summaries,
    "missing": lambda rng: create_summaries(rng).mask(rng.random((600, 3)) < 0.2),
    "cumulative": lambda rng: pd.DataFrame(rng.exponential(size=(500, 12)).cumsum(axis=1)),
    "float32": lambda rng: pd.DataFrame(np.sort(rng.random((500, 3), np.float32))),
}


def iter_drawn_frames(sampler, n=3000):
    """Yield joint draws, and conditional draws by each of the sampler's methods."""
    rng, d = np.random.default_rng(0), len(sampler.space)
    rows, u = sampler.draw_rows(generate_points(sampler, n)), generate_points(sampler, n, "b")
    free = rng.random(rows.shape) < 0.5
    redrawn = sampler.draw_conditional(rows, free, u)
    np.testing.assert_array_equal(redrawn[~free], rows[~free])
    chain = sampler.draw_chain(rows, rng.permutation(d), u, np.arange(1, d))
    masked = sampler.draw_for_masks(rows, np.eye(d, dtype=bool)[:2], u)
    for part in (rows, redrawn, chain, masked):
        yield sampler.space.to_frame(part.reshape(-1, d))


@pytest.mark.parametrize("kind", ORDERED_TABLES)
def test_draws_keep_inequalities_and_marginals(kind):
    X = ORDERED_TABLES[kind](np.random.default_rng(0)).rename(columns=str)
    for frame in iter_drawn_frames(create_sampler(X)):
        assert not any((frame[low] > frame[high]).any() for low, high in combinations(X, 2))
        for name, column in X.items():
            assert frame[name].isin(column).all()
            ranks = pd.concat([column, frame[name]]).rank(na_option="bottom").to_numpy()
            assert stats.ks_2samp(*np.split(ranks, [len(X)]), method="asymp").statistic < 0.04


def test_smallest_gap_is_kept():
    for frame in iter_drawn_frames(create_sampler(create_dates(np.random.default_rng(0), 2))):
        assert (frame.end - frame.start).min() == pd.Timedelta(days=2)


def test_inequalities_and_formulas_hold_together():
    X = create_summaries(np.random.default_rng(0)).assign(range=lambda x: x["max"] - x["min"])
    for frame in iter_drawn_frames(create_sampler(X)):
        assert frame["mean"].between(frame["min"], frame["max"]).all()
        np.testing.assert_allclose(frame["range"], frame["max"] - frame["min"], atol=1e-9)


def test_mean_never_exceeds_worst_in_breast_cancer_draws():
    X = load_breast_cancer(as_frame=True).data
    for frame in iter_drawn_frames(create_sampler(X), 300):
        for name in ("radius", "texture", "perimeter", "area", "concavity"):
            assert (frame[f"mean {name}"] <= frame[f"worst {name}"]).all()


def test_chance_orderings_of_independent_columns_are_not_detected():
    tables = [np.random.default_rng(seed).normal([0, 3, 6, 9], size=(30, 4)) for seed in range(100)]
    assert sum((np.diff(X) > 0).all(axis=0).any() for X in tables) > 50
    assert not any(create_sampler(X, "data").ordered_pairs for X in tables)


def test_one_exception_outside_the_tested_rows_rules_an_inequality_out():
    X = np.sort(np.random.default_rng(0).random((100_000, 2)))
    assert len(create_sampler(X).ordered_pairs) == 1
    X[0] = X[0, ::-1]
    assert not create_sampler(X).ordered_pairs


def test_valid_draws_equal_those_of_version_1():
    sampler = create_sampler(create_summaries(np.random.default_rng(0)))
    u = generate_points(sampler, 2000)
    previous = sampler.select_version(1).draw_rows(u)
    is_valid = (np.diff(previous) >= np.diff(sampler.space.data).min(axis=0)).all(axis=1)
    assert 0.5 < is_valid.mean() < 0.95
    np.testing.assert_array_equal(sampler.draw_rows(u)[is_valid], previous[is_valid])


def test_shapley_effects_need_no_invalid_row():
    X = create_dates(np.random.default_rng(0))
    study = Study(lambda x: np.sqrt((x.end - x.start).dt.days), X)
    assert study.run("shapley", 256, roles=False).shapley.sum() == pytest.approx(1)
    assert study.groups == {}
