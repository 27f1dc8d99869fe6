"""Draws that are repeated for each scenario are one observation each."""

import numpy as np
import pandas as pd
import pytest
from dependent_cases import create_sampler, generate_points

from gsa_widgets import Study


def create_draws(rng, count, names="abc"):
    return pd.DataFrame(rng.random((count, len(names))), columns=list(names))


def repeat_for_scenarios(draws, count=3):
    return draws.merge(pd.DataFrame({"scenario": range(count)}), how="cross")


def create_visits(rng, visit_counts=10, count=60):
    subjects = pd.DataFrame({"id": np.arange(count), "age": rng.integers(20, 80, count)})
    subjects = subjects.assign(sex=rng.choice(["f", "m"], count), height=rng.normal(170, 9, count))
    index = np.repeat(np.arange(count), visit_counts)
    X = subjects.round().iloc[index].reset_index(drop=True)
    pressure, pulse = rng.normal(size=(2, count))[:, index] + rng.normal(0, 0.5, (2, len(X)))
    return X.assign(visit=X.groupby("id").cumcount(), pressure=pressure, pulse=pulse)


INDEPENDENT_TABLES = {
    "scenarios": lambda rng: repeat_for_scenarios(create_draws(rng, 100), 20),
    "rounded": lambda rng: repeat_for_scenarios(create_draws(rng, 500).round(2)),
    "named": lambda rng: repeat_for_scenarios(create_draws(rng, 200).rename(str).reset_index()),
    "ratings": lambda rng: repeat_for_scenarios(create_draws(rng, 300, "abcdefgh") // 0.2, 4),
    "filtered": lambda rng: repeat_for_scenarios(create_draws(rng, 300), 4).sample(
        800, random_state=rng
    ),
    "two_sets": lambda rng: create_draws(rng, 60).merge(create_draws(rng, 40, "pq"), how="cross"),
    "duplicates": lambda rng: pd.concat([create_draws(rng, 300).round(2)] * 3),
    "visits": create_visits,
    "uneven_visits": lambda rng: create_visits(rng, rng.integers(1, 8, 150), 150),
    "wide": lambda rng: rng.random((50, 600)).repeat(8, axis=0),
}


def test_first_order_indices_of_a_cross_join_are_exact():
    X = repeat_for_scenarios(create_draws(np.random.default_rng(0), 1000))
    result = Study(lambda x: x.a + 2 * x.b + x.scenario / 2, X).run("sobol")
    assert result.sampling == "independent"
    np.testing.assert_allclose(result.S1, np.array([1, 4, 0, 2]) / 7, atol=0.015)


@pytest.mark.parametrize("kind", INDEPENDENT_TABLES)
def test_repeats_are_not_dependence(kind):
    tables = (INDEPENDENT_TABLES[kind](np.random.default_rng(seed)) for seed in range(10))
    assert [create_sampler(X).name for X in tables].count("data") <= 1


@pytest.mark.parametrize("scenario_count", [3, 20])
def test_correlation_of_repeated_draws_is_fitted_but_not_memorised(scenario_count):
    a, noise, c = np.random.default_rng(0).normal(size=(3, 300))
    draws = pd.DataFrame({"a": a, "b": 0.6 * a + 0.8 * noise, "c": c})
    result = Study(lambda x: x.a + x.c, repeat_for_scenarios(draws, scenario_count)).run("sobol")
    share, explained = a.var() / (a.var() + c.var()), draws.a.corr(draws.b) ** 2
    np.testing.assert_allclose(result.S1, [share, share * explained, 1 - share, 0], atol=0.03)
    np.testing.assert_allclose(result.ST, [share * (1 - explained), 0, 1 - share, 0], atol=0.03)


def test_dependence_within_and_between_subjects_is_kept():
    rng = np.random.default_rng(0)
    X = create_visits(rng)
    X = X.assign(height=X.height + 20 * (X.sex == "m"), decade=X.age // 10)
    X = X.assign(pulse=X.pulse + X.visit / 3)
    sampler = create_sampler(X)
    drawn = sampler.space.to_frame(sampler.draw_rows(generate_points(sampler, 4000)))
    assert drawn.decade.equals(drawn.age // 10)
    assert drawn.pulse.corr(drawn.visit) == pytest.approx(X.pulse.corr(X.visit), abs=0.05)
    actual, expected = (frame.height.corr(frame.sex == "m") for frame in (drawn, X))
    assert actual == pytest.approx(expected, abs=0.05)
    assert len(drawn[["age", "height"]].drop_duplicates()) > 10 * X.id.nunique()


def test_lookup_tables_are_not_repeated_draws():
    rng = np.random.default_rng(0)
    towns = pd.DataFrame({"town": np.arange(40).astype(str), "region": rng.integers(0, 5, 40)})
    ages = pd.DataFrame({"age": range(20, 80)}).assign(decade=lambda x: x.age // 10)
    cells = pd.DataFrame(
        np.argwhere(np.eye(6) + np.eye(6, k=1) + np.eye(6, k=-2) == 0), columns=["row", "column"]
    )
    for table in (towns, ages, cells):
        sampler = create_sampler(repeat_for_scenarios(table, 10))
        drawn = sampler.space.to_frame(sampler.draw_rows(generate_points(sampler, 500)))
        assert len(drawn.merge(table)) == len(drawn)


@pytest.mark.parametrize("is_panel", [False, True])
def test_text_key_keeps_several_attributes(is_panel):
    rng = np.random.default_rng(0)
    towns = create_draws(rng, 50, ["latitude", "longitude"]).rename(str).reset_index()
    X = repeat_for_scenarios(towns, 12) if is_panel else towns.iloc[rng.integers(0, 50, 600)]
    sampler = create_sampler(X.assign(price=rng.random(600)))
    drawn = sampler.space.to_frame(sampler.draw_rows(generate_points(sampler, 500)))
    assert len(drawn.merge(towns)) == len(drawn)
