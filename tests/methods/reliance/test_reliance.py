"""What a model relies on, against exact values."""

import numpy as np
import pandas as pd
import pytest
from exact import create_uniform_inputs, ishigami
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.linear_model import LogisticRegression

from gsa_widgets import Study

WEIGHTS = np.array([2, -0.8, 0, 0.7])


def create_correlated_rows(seed=0, row_count=4096):
    """x1 and the unread x2 correlate with x0, by 0.8 and 0.95."""
    x = np.random.default_rng(seed).normal(size=(row_count, 4))
    for j, r in ((1, 0.8), (2, 0.95)):
        x[:, j] = r * x[:, 0] + np.sqrt(1 - r**2) * x[:, j]
    return x


def compute_linear_reliance(X, weights):
    return weights**2 * np.var(X, axis=0) / np.var(X @ weights)


def get_names(result, verdict):
    return set(result.input.values[result.verdict.values == verdict])


def test_equals_total_sobol_index_for_independent_inputs():
    result = Study(ishigami, dict.fromkeys("abc", (-np.pi, np.pi))).run("reliance")
    np.testing.assert_allclose(result.reliance, [0.558, 0.442, 0.244], atol=0.02)


def test_unread_inputs_score_zero_and_are_named_as_proxies():
    X = load_breast_cancer(as_frame=True).data
    scales = pd.Series({"worst radius": 4.8, "worst texture": 12.2, "worst concave points": 0.066})
    study = Study(lambda x: x[scales.index] @ (1 / scales), X)
    assert next(iter(study.advise().chosen)) == "reliance"
    result = study.run("reliance")
    assert get_names(result, "matters") == set(scales.index)
    assert not result.reliance.drop_sel(input=scales.index).any()
    expected = compute_linear_reliance(X[scales.index], 1 / scales)
    np.testing.assert_allclose(result.reliance.sel(input=scales.index), expected, rtol=0.1)
    proxy = result.sel(input="mean texture")
    assert (proxy.role, proxy.related_input) == ("proxy only", "worst texture")
    assert result.role.sel(input="texture error") == ""
    assert not study.explain(0).shap.drop_sel(input=scales.index).any()
    assert study.explain(0, n=16, sampling="data").shap.drop_sel(input=scales.index).any()


def test_intervals_cover_exact_values():
    X, is_covered = create_correlated_rows(), []
    expected = compute_linear_reliance(X, WEIGHTS)
    for seed in range(30):
        result = Study(lambda x: x @ WEIGHTS, X, seed=seed).run("reliance", 256)
        is_covered.append((result.reliance_low <= expected) & (expected <= result.reliance_high))
    assert np.mean(is_covered, axis=0).min() >= 0.85


def test_behavior_far_from_data_does_not_lead():
    def model(x):
        return x @ WEIGHTS + 30 * (np.abs(x[:, 0] - x[:, 2]) - 1.5).clip(0)

    X = create_correlated_rows()
    study = Study(model, X)
    assert study.run("sobol", 256).ST_swap[2] > 20
    result = study.run("reliance")
    # The cap is an upper bound, which errs high in the tails.
    expected = compute_linear_reliance(X, WEIGHTS)
    np.testing.assert_allclose(result.reliance, expected, rtol=0.2, atol=0.002)
    assert get_names(result, "matters") == {"x0", "x1", "x3"}
    assert result.explained_share > 0.9


def test_behavior_far_from_data_does_not_lead_for_levels_or_groups():
    rng = np.random.default_rng(0)
    age = rng.uniform(0, 80, 3000)
    X = pd.DataFrame({"age": age, "dose": rng.normal(size=3000)})
    X["decade"] = np.array(list("fcahbged"))[
        (age + rng.normal(size=3000)).clip(0, 79).astype(int) // 10
    ]
    X[["left", "right"]] = age[:, None] + rng.normal(size=(3000, 2))
    center = X.groupby("decade").age.mean()

    def model(x):
        gaps = np.abs([x.decade.map(center) - x.age, (x.left + x.right) / 2 - x.age])
        return x.dose + (gaps - 30).clip(0).sum(axis=0)

    result = Study(model, X, groups={"sides": ["left", "right"]}).run("reliance")
    assert get_names(result, "matters") == {"dose"}


def test_steps_between_levels_that_leave_the_data_do_not_lead():
    rng = np.random.default_rng(0)
    size, dose = rng.uniform(0, 3, 3000), rng.normal(size=3000)
    X = pd.DataFrame({"size": size, "dose": dose})
    X["grade"] = (size + rng.uniform(-0.2, 0.2, 3000)).clip(0, 2.9).astype(int)

    def model(x):
        return x.dose + 1000 * (np.abs(x["size"] - x.grade - 0.5) - 1.1).clip(0)

    assert Study(model, X).run("reliance").reliance.idxmax() == "dose"


def test_pure_interaction_is_counted():
    X = create_correlated_rows()
    result = Study(lambda x: x[:, 0] * x[:, 3], X).run("reliance")
    np.testing.assert_allclose(result.reliance, [1, 0, 0, 1], atol=0.12)


@pytest.mark.parametrize("has_total", [False, True])
def test_rare_flag_gets_its_share_of_variance_among_many_columns(has_total):
    rng = np.random.default_rng(0)
    X = np.c_[rng.random((8000, 70)) < 0.5, np.arange(8000) < 8].astype(float)
    weights = np.r_[1, 1, np.zeros(68), 12]
    if has_total:
        X[:, 69], weights[69] = X[:, :3].sum(axis=1), 0.5
    study = Study(lambda x: x @ weights, X)
    assert next(iter(study.advise().chosen)) == "reliance"
    expected = compute_linear_reliance(X, weights)
    np.testing.assert_allclose(study.run("reliance").reliance, expected, atol=0.04)


@pytest.mark.parametrize("seed", range(4))
def test_rare_values_and_gaps_are_not_capped(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(create_correlated_rows(seed, 3000)).add_prefix("x")
    X["pool"] = np.where(np.arange(3000) < 9, rng.lognormal(size=3000), 0)
    X["gap"] = np.where(rng.random(3000) < 0.1, np.nan, X.x0)
    X["kind"] = np.where(np.arange(3000) % 500, rng.choice(list("abcdef"), 3000), "rare")

    def compute_parts(x):
        return np.c_[15 * (x.pool > 0), 3 * x.gap.isna(), 20 * (x.kind == "rare"), x.x0]

    result = Study(lambda x: compute_parts(x).sum(axis=1), X).run("reliance")
    expected = compute_linear_reliance(compute_parts(X), np.ones(4))
    observed = result.reliance.sel(input=["pool", "gap", "kind", "x0"])
    np.testing.assert_allclose(observed, expected, rtol=0.2)


def test_negligible_inputs_are_safe_to_fix_together():
    """Correlated small inputs hold far more together than the sum of their indices."""
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=2000), rng.normal(size=(2000, 1)) + 0.3 * rng.normal(size=(2000, 40))]
    weights = np.r_[1, np.full(40, 0.02)]
    result = Study(lambda x: x @ weights, X).run("reliance")
    is_negligible = (result.verdict == "negligible").values
    share = np.var(X[:, is_negligible] @ weights[is_negligible]) / np.var(X @ weights)
    assert result.reliance[1:].sum() < 0.02
    assert share <= 0.05
    assert result.negligible_share == pytest.approx(share, abs=0.01)
    assert len(get_names(result, "minor")) >= 20
    assert result.explained_share == pytest.approx(X[:, 0].var() / np.var(X @ weights), abs=0.05)


def test_near_duplicates_form_a_set_and_row_id_is_a_proxy():
    rng = np.random.default_rng(0)
    size = rng.normal(size=900)
    X = pd.DataFrame({"tier": np.repeat(list("abc"), 300), "row_id": np.arange(900), "m2": size})
    X["ft2"], X["rooms"] = 10.8 * size, size + 0.1 * rng.normal(size=900)
    result = Study(lambda x: 2 * (x.tier == "c") + 0.3 * x.m2 + x.ft2 / 10, X).run("reliance")
    assert result.role.values.tolist() == ["", "proxy only", "redundant", "redundant", "proxy only"]
    assert result.related_input.values.tolist() == ["", "tier", "ft2", "ft2", "ft2"]


@pytest.mark.parametrize("to_table", [np.asarray, sparse.csr_array])
def test_thousands_of_inputs_are_screened_within_budget(to_table):
    rng = np.random.default_rng(0)
    X = (rng.random((500, 4500)) < 0.2).astype(np.int8)
    X[:, 1::2] = np.where(rng.random((500, 2250)) < 0.8, X[:, ::2], X[:, 1::2])
    columns, weights = np.array([7, 2000, 4499]), np.array([3.0, -2, 1])
    study = Study(lambda x: x[:, columns] @ weights, to_table(X))
    assert study.advise()["reliance"].runs <= 300_000
    result = study.run("reliance", 128)
    expected = np.zeros(4500)
    expected[columns] = compute_linear_reliance(X[:, columns], weights)
    np.testing.assert_allclose(result.reliance, expected, rtol=0.25)
    assert result.related_input.sel(input="x2001") == "x2000"
    assert len(get_names(result, "negligible")) == 4497


def test_noise_is_not_attributed_to_unread_inputs():
    rng, X = np.random.default_rng(0), create_correlated_rows()
    result = Study(lambda x: x @ WEIGHTS + rng.normal(size=len(x)), X).run("reliance")
    np.testing.assert_allclose(result.reliance, compute_linear_reliance(X, WEIGHTS), atol=0.2)
    assert result.verdict[2] != "matters"


def test_failed_runs_exclude_only_their_own_changes():
    def model(x):
        return np.where(x[:, 3] * 1e6 % 1 < 0.1, np.nan, x @ WEIGHTS)

    X = create_correlated_rows()
    result = Study(model, X, failed="drop").run("reliance")
    np.testing.assert_allclose(result.reliance, compute_linear_reliance(X, WEIGHTS), rtol=0.15)
    assert "failed" in result.attrs["notes"]


def test_larger_sample_reuses_runs_and_cost_is_an_upper_bound():
    study = Study(lambda x: x @ WEIGHTS, create_correlated_rows())
    cost = study.cost("reliance", 512)
    study.run("reliance", 512)
    assert (run_count := study.evaluations) <= cost
    study.run("reliance", 128)
    assert study.evaluations == run_count
    assert study.cost("reliance", 512) == 0


def test_rounds_can_be_exported(tmp_path):
    X = pd.DataFrame(create_correlated_rows(row_count=200)).add_prefix("x")
    study = Study(X=X)
    for _ in range(3):
        runs = pd.read_csv(study.export(tmp_path / "design.csv", "reliance", 64))
        study.ingest(runs.assign(y=runs[X.columns] @ WEIGHTS))
    expected = Study(lambda x: x @ WEIGHTS, X).run("reliance", 64)
    np.testing.assert_allclose(study.run("reliance", 64).reliance, expected.reliance, atol=1e-9)


def test_single_input_explains_all_variance():
    result = Study(lambda x: x[:, 0], create_uniform_inputs(1)).run("reliance")
    assert (result.leading_count, result.explained_share) == (1, 1)


def test_output_that_changes_between_clusters_is_not_capped_away():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 4))
    X[:1000, :3] += 3.5

    def model(x):
        return expit(3 * (x[:, :3].sum(axis=1) - 5.25))

    result = Study(model, X).run("reliance")
    assert get_names(result, "matters") == {"x0", "x1", "x2"}
    swapped = np.c_[rng.permutation(X[:, 0]), X[:, 1:]]
    expected = np.mean((model(swapped) - model(X)) ** 2) / (2 * model(X).var())
    np.testing.assert_allclose(result.reliance[:3], expected, atol=0.03)


def test_explained_share_counts_interactions_among_the_other_inputs():
    """The 30 copies outvote any one of them, so each has a reliance of 0."""
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=2000), rng.integers(0, 2, (2000, 1)).repeat(30, axis=1)]
    result = Study(lambda x: x[:, 0] + 2 * np.median(x[:, 1:], axis=1), X).run("reliance")
    assert result.explained_share == pytest.approx(0.5, abs=0.07)


def test_no_member_is_kept_if_the_model_reads_the_difference_of_near_duplicates():
    size, noise = np.random.default_rng(0).normal(size=(2, 1000))
    X = pd.DataFrame({"length": size, "width": size + 0.2 * noise})
    assert set(Study(lambda x: x.length + x.width, X).run("reliance").role.values) == {"redundant"}
    assert set(Study(lambda x: x.length - x.width, X).run("reliance").role.values) == {""}


def test_summary_of_many_small_inputs_states_no_share_and_the_screened_rows():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(300, 600)), np.r_[4, np.ones(400), np.zeros(199)]
    summary = Study(lambda x: x @ weights, X).get_summary()
    assert summary.headline.startswith("1 of 600 inputs stands out: x0. The others together hold")
    assert "under 4.7% of cases" in summary.notes


def test_direction_of_class_probabilities_names_the_class():
    X, y = load_iris(return_X_y=True, as_frame=True)
    model = LogisticRegression(max_iter=1000).fit(X, np.array(["a", "b", "c"])[y])
    assert Study(model, X).get_summary().table.direction["petal length (cm)"] == "raises P(c)"


def test_agreement_leaves_out_methods_that_credit_proxies():
    study = Study(lambda x: x[:, 0] + 0.5 * x[:, 3], create_correlated_rows())
    for method in ("reliance", "shapley"):
        study.run(method, 256)
    check = study.trust()["agreement"]
    assert check.level == "good"
    assert "Shapley" not in check.sentence
