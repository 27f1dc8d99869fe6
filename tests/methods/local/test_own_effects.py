"""The model's own effect curves and directions, against exact curves and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from exact import ISHIGAMI_INPUTS, ishigami
from scipy import stats
from sklearn.datasets import load_diabetes
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LinearRegression

from gsa_widgets import InputError, Study
from gsa_widgets.errors import MissingRunsError
from gsa_widgets.methods.local.directions import compute_directions
from gsa_widgets.ui.queries import run_query

BOUNDS = dict.fromkeys("abc", (0, 1))


def create_houses(row_count=1000, seed=0):
    rows = np.random.default_rng(seed).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], row_count)
    return pd.DataFrame(rows, columns=["size", "beds"])


def evaluate_price(x):
    return 2 * x["size"] - x["beds"]


def get_directions(study, output=0):
    run_count = study.evaluations
    directions = compute_directions(study.create_context(), study.latest_results.values(), output)
    assert study.evaluations == run_count
    return directions


def mark_covered(curve, exact):
    return ((curve.effect_low <= exact) & (exact <= curve.effect_high)).values


def test_correlated_input_has_own_slope_and_opposite_marginal_slope():
    X = create_houses()
    study = Study(evaluate_price, X)
    own, marginal = (study.compute_effects("beds", kind) for kind in ("ale", "marginal"))
    assert (own.direction, marginal.direction) == ("falls", "rises")
    assert own.effect.values == pytest.approx(X.beds.mean() - own.value.values, abs=1e-9)
    assert np.polyfit(marginal.value, marginal.effect, 1)[0] == pytest.approx(0.6, abs=0.1)


def test_curve_ignores_behavior_far_from_data():
    X = create_houses()
    X["beds"] = X["size"] + 0.05 * X["beds"]
    study = Study(lambda x: evaluate_price(x) + 50 * (x.beds - x["size"] - 1.5).clip(0), X)
    curve = study.compute_effects("beds")
    assert curve.effect.values == pytest.approx(X.beds.mean() - curve.value.values, abs=1e-9)


def test_intervals_cover_exact_curves_of_product():
    own_hits, marginal_hits = [], []
    for seed in range(25):
        X = create_houses(seed=seed)
        study = Study(lambda x: x["size"] * x.beds, X, sampling="data")
        # The local effect of beds is E[size | beds] = 0.8 beds.
        own = study.compute_effects("beds")
        exact = 0.4 * own.value.values**2
        own_hits += [*mark_covered(own, exact - np.interp(X.beds, own.value, exact).mean())]
        marginal = Study(evaluate_price, X, sampling="data").compute_effects("beds", "marginal")
        marginal_hits += [*mark_covered(marginal, 0.6 * marginal.value)]
    assert 0.9 < np.mean(own_hits) < 0.995
    assert np.mean(marginal_hits) > 0.9


def test_declared_inputs_match_exact_main_effects():
    study = Study(ishigami, ISHIGAMI_INPUTS)
    first, third = study.compute_effects("x1", n=4096), study.compute_effects("x3")
    exact = (1 + np.pi**4 / 50) * np.sin(first.value.values)
    assert first.effect.values == pytest.approx(exact, abs=0.1)
    assert (first.direction, third.direction) == ("goes up and down", "flat on average")
    skewed = Study(lambda x: 3 * x[:, 0] + x[:, 1], {"a": stats.expon(), "b": (0, 1)})
    curve = skewed.compute_effects("a")
    assert curve.effect.values == pytest.approx(3 * (curve.value.values - 1), abs=1e-3)


def test_text_dates_flags_and_missing_values_keep_their_values():
    rng = np.random.default_rng(0)
    X = create_houses(600).assign(
        town=rng.choice(["a", "b", "c"], 600),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 300, 600), "D"),
        flag=np.arange(600) < 2,
    )
    X.loc[::6, "beds"] = np.nan

    def model(x):
        towns = x.town.map({"a": 0.0, "b": 3.0, "c": 1.0}).astype(float)
        return x["size"] - x.beds.fillna(-9) + towns + x.day.dt.day_of_year / 100 - 20 * x.flag

    study = Study(model, X)
    town, day, flag, beds = map(study.compute_effects, ["town", "day", "flag", "beds"])
    assert [c.direction for c in (town, day, flag, beds)] == [
        "highest: b",
        "rises",
        "falls",
        "falls",
    ]
    assert (town.effect - town.effect.sel(value="a")).values == pytest.approx([0, 3, 1])
    days = day.value.dt.day_of_year.values
    assert day.effect.values == pytest.approx((days - X.day.dt.day_of_year.mean()) / 100)
    assert flag.effect.sel(value=True) - flag.effect.sel(value=False) == pytest.approx(-20)
    exact = X.beds.fillna(-9).mean() - beds.value.fillna(-9).values
    assert beds.effect.values == pytest.approx(exact, abs=1e-6)
    for kind in ("marginal", "pdp"):
        assert study.compute_effects("town", kind).value.values.tolist() == ["a", "b", "c"]
        assert study.compute_effects("day", kind, 64).value.isin(X.day).all()
        assert np.isnan(study.compute_effects("beds", kind, 64).value[-1])


def test_rare_levels_are_pooled_and_not_named():
    X = pd.DataFrame({"id": [f"r{i}" for i in range(600)], "a": np.arange(600.0) % 7})
    study = Study(lambda x: x.a + 9.0 * x.id.str.endswith("7"), X, sampling="independent")
    for kind in ("ale", "marginal"):
        curve = study.compute_effects("id", kind)
        assert (curve.value[-1], curve.direction) == ("(other)", "highest: a rare level")


def test_outputs_have_their_own_curves_and_directions():
    study = Study(lambda x: {"up": x[:, 0] + x[:, 1], "down": x[:, 1] - 2 * x[:, 0]}, BOUNDS)
    curves = study.compute_effects("a", n=64)
    assert curves.direction.to_series().to_dict() == {"up": "rises", "down": "falls"}
    assert curves.effect.sel(output="down").values == pytest.approx(1 - 2 * curves.value.values)
    assert study.compute_effects("a", output="down").direction == "falls"
    study.run("sobol", 64)
    expected = {"a": "differs by output", "b": "rises", "c": "flat on average"}
    assert get_directions(study, None) == expected
    study.run("sobol", 64, output="down")
    assert get_directions(study)["a"] == "falls"
    study.run("sobol", 64, output=lambda y: -y.up)
    assert get_directions(study) == {}


def test_failed_region_is_left_out():
    study = Study(lambda x: np.where(x[:, 0] > 0.6, np.nan, x[:, 0]), BOUNDS, failed="drop")
    curve = study.compute_effects("a")
    assert curve.direction == "rises"
    assert curve.value.max() < 0.7
    assert np.diff(curve.effect) == pytest.approx(np.diff(curve.value))


def test_data_alone_uses_surrogate():
    X = create_houses(300).assign(noise=np.random.default_rng(1).normal(size=300))
    study = Study(X=X, y=evaluate_price(X) + np.random.default_rng(2).normal(0, 0.2, 300))
    curve = study.compute_effects("beds")
    assert np.polyfit(curve.value, curve.effect, 1)[0] == pytest.approx(-1, abs=0.1)
    assert study.compute_effects("beds", "marginal").direction == "rises"
    study.run("shapley", 64)
    directions = get_directions(study)
    assert (directions["size"], directions["beds"]) == ("rises", "falls")
    assert directions["noise"] in ("unclear", "flat on average")


def test_partial_dependence_matches_scikit_learn():
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    model = HistGradientBoostingRegressor(max_iter=10).fit(X, y)
    study = Study(model, X)
    for name in ("bmi", "sex"):
        expected = partial_dependence(model, X, [name], kind="both", method="brute")
        average, individual = (study.compute_effects(name, kind) for kind in ("pdp", "ice"))
        assert average.value.values == pytest.approx(expected["grid_values"][0])
        assert average.effect.values == pytest.approx(expected["average"][0])
        np.testing.assert_allclose(individual.effect, expected["individual"][0])


@pytest.mark.parametrize(("method", "n"), [("sobol", 256), ("morris", 10), ("shapley", 16)])
def test_sixty_linear_inputs_get_their_directions(method, n):
    weights = np.random.default_rng(0).normal(size=60)
    study = Study(lambda x: x @ weights, {f"x{j}": (0, 1) for j in range(60)})
    study.run(method, n)
    assert [*get_directions(study).values()] == ["rises" if w > 0 else "falls" for w in weights]


def test_shapes_from_sobol_pairs():
    def model(x):
        a, b, c, d, e, f = x.T
        return (
            (a > 0.9)
            - 4 * (b - 0.5) ** 2
            + 4 * (c - 0.5) ** 2
            + np.sin(14 * d)
            + (e - 0.5) * (f - 0.5)
        )

    study = Study(model, dict.fromkeys("abcdef", (0, 1)))
    study.run("sobol", 256)
    assert [*get_directions(study).values()] == [
        *("rises", "rises, then falls", "falls, then rises", "goes up and down"),
        *("flat on average", "flat on average"),
    ]


def test_pure_interaction_is_flat_unless_runs_are_too_few():
    study = Study(ishigami, ISHIGAMI_INPUTS)
    for n, expected in [(8, "unclear"), (256, "flat on average")]:
        study.run("sobol", n)
        assert get_directions(study)["x3"] == expected


def test_monotone_trees_get_directions_of_awkward_columns():
    rng, row_count = np.random.default_rng(0), 3000
    common = rng.normal(size=row_count)
    X = pd.DataFrame(
        {
            "common": common,
            "flag": common > 2.5,
            "zeros": np.where(rng.random(row_count) < 0.02, np.exp(common), 0),
            "tail": np.exp(2 * common + rng.normal(size=row_count)),
            "gaps": np.where(rng.random(row_count) < 0.6, np.nan, common + rng.random(row_count)),
        }
    )
    y = 4 * common - 9 * X.flag - 4 * X.zeros - 9 * (X["tail"] > 200) - X.gaps.fillna(0)
    model = HistGradientBoostingRegressor(
        max_iter=30, min_samples_leaf=5, monotonic_cst=[1, -1, -1, -1, -1]
    )
    study = Study(model.fit(X, y), X)
    study.run("reliance")
    assert [*get_directions(study).values()] == ["rises", *["falls"] * 4]


def test_noise_has_no_direction():
    rng = np.random.default_rng(0)
    inputs = {f"x{j}": (0, 1) for j in range(30)}
    study = Study(lambda x: x[:, 0] + rng.normal(0, 0.3, len(x)), inputs, stochastic=True)
    study.run("sobol", 256)
    first, *others = get_directions(study).values()
    assert first == "rises"
    assert set(others) <= {"flat on average", "unclear"}


def test_view_offers_cost_and_then_reports_disagreement():
    study = Study(evaluate_price, create_houses())
    study.run("shapley", 512)
    assert get_directions(study) == {}
    study.compute_effects("size")
    assert "cost" in run_query(study, "effects", {"output": 0})
    for arguments, expected in [
        ({"confirmation_id": 1}, [("rises", None), ("falls", "rises")]),
        ({"kind": "marginal"}, [("rises", None), ("rises", "falls")]),
    ]:
        response = run_query(study, "effects", {"output": 0, **arguments})
        assert [(x["direction"], x["otherDirection"]) for x in response["inputs"]] == expected
        assert ("rows" in response) == (response["kind"] == "marginal")


def test_study_without_model_reads_stored_pairs(tmp_path):
    study = Study(lambda x: x[:, 0] - x[:, 1] ** 2, BOUNDS)
    with pytest.raises(MissingRunsError, match="no model"):
        Study(X=BOUNDS).compute_effects("b")
    study.run("sobol", 256)
    curve = Study.load(study.save(tmp_path / "study.nc")).compute_effects("b")
    assert curve.effect.values == pytest.approx(1 / 3 - curve.value.values**2, abs=2e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["z"], "'z'"),
        (["pair"], "is a group"),
        (["a", "shap"], "kind"),
        (["a", "ale", 0], "n "),
        (["c"], "single value"),
    ],
)
def test_invalid_arguments_are_rejected_before_any_run(arguments, message):
    study = Study(lambda x: x[:, 0], BOUNDS | {"c": (1, 1)}, groups={"pair": ["a", "b"]})
    with pytest.raises(InputError, match=message):
        study.compute_effects(*arguments)
    assert study.evaluations == 0


def test_reliance_gives_signs_of_coefficients_and_shares_its_runs():
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    model = LinearRegression().fit(X, y)
    study = Study(model, X)
    study.run("reliance", 256)
    run_count = study.evaluations
    assert [*get_directions(study).values()] == ["rises" if w > 0 else "falls" for w in model.coef_]
    assert study.get_summary().table.direction["s1"] == "falls"
    response = run_query(study, "effects", {"output": 0, "names": ["s1"]})["inputs"][0]
    assert (response["direction"], response["otherDirection"]) == ("falls", "rises")
    curve = study.compute_effects("s1")
    assert curve.effect.values == pytest.approx(model.coef_[4] * curve.value.values, abs=1e-6)
    assert study.evaluations == run_count
