"""Studies with ``constraint=``. Every model here records the rows that reach it."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from ui.conftest import send_request

from gsa_widgets import GSAExplorer, InputError, Levels, Study
from gsa_widgets.designs.design import MatrixDesign
from gsa_widgets.methods import METHODS
from gsa_widgets.report.queries import precompute_responses
from gsa_widgets.ui.queries import run_query

BOUNDS = dict.fromkeys("abc", (0, 1))
REFUSED_METHODS = {"reliance", "screen", "shap", "efast", "dgsm"}
batches = []


def is_in_triangle(x):
    return np.asarray(x)[:, :2].sum(axis=1) < 1


def evaluate_linear(x):
    batches.append(np.array(x))
    return np.asarray(x) @ [1, -1, 1]


@pytest.fixture
def study():
    batches.clear()
    yield Study(evaluate_linear, BOUNDS, constraint="a + b < 1")
    assert all(is_in_triangle(batch).all() for batch in batches)


# Scaling the triangle and c alike changes no index. At 0.2 it is 2% of the box.
@pytest.mark.parametrize("size", [1, 0.2])
@pytest.mark.parametrize("is_function", [False, True])
@pytest.mark.parametrize(
    ("sign", "S1", "ST", "shapley"),
    [
        (-1, [1 / 2, 1 / 2, 1 / 3], [1 / 6, 1 / 6, 1 / 3], [1 / 3, 1 / 3, 1 / 3]),
        (1, [0.1, 0.1, 0.6], [0.3, 0.3, 0.6], [0.2, 0.2, 0.6]),
    ],
)
def test_indices_match_exact_values(size, is_function, sign, S1, ST, shapley):
    constraint = (lambda x: x[:, 0] + x[:, 1] < size) if is_function else f"a + b < {size}"
    study = Study(lambda x: x @ [1, sign, size], BOUNDS, constraint=constraint)
    result = study.run("sobol")
    assert result.S1.values == pytest.approx(S1, abs=0.03)
    assert result.ST.values == pytest.approx(ST, abs=0.03)
    assert study.run("shapley").shapley.values == pytest.approx(shapley, abs=0.02)


@pytest.mark.parametrize("size", [1, 0.2])
def test_emulator_matches_exact_values_from_feasible_runs(size):
    study = Study(lambda x: x @ [1, -1, size], BOUNDS, constraint=f"a + b < {size}")
    infeasible = pd.DataFrame(np.random.default_rng(0).uniform(0.5, 1, (8, 3)), columns=[*"abc"])
    with pytest.warns(UserWarning, match="break the constraint"):
        study.add_runs(infeasible, np.zeros(8))  # A probe on these rows would reject the model.
    result = study.run("emulator", 32)
    assert result.S1.values == pytest.approx([1 / 2, 1 / 2, 1 / 3], abs=0.03)
    assert result.ST.values == pytest.approx([1 / 6, 1 / 6, 1 / 3], abs=0.03)
    assert "ST_swap" not in result
    assert study.suggest_runs(8).eval("a + b").max() < size


def test_indices_on_simplex_match_dirichlet_values():
    inputs = dict.fromkeys("abcde", (0, 1))
    study = Study(lambda x: x[:, 0], inputs, constraint="a + b + c + d + e < 1")
    result = study.run("sobol", 2048)
    # Given k other inputs of a flat Dirichlet distribution in 6, Var E[a | them] is k / 5 (6 - k).
    assert result.S1.values == pytest.approx([1, *[1 / 25] * 4], abs=0.05)
    assert result.ST.values == pytest.approx([0.6, 0, 0, 0, 0], abs=0.05)
    expected = 1 - np.mean([k / (5 * (6 - k)) for k in range(5)])
    assert study.run("shapley", 2048).shapley[0] == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize("is_data", [False, True])
def test_dependence_is_kept_within_region(is_data):
    rng = np.random.default_rng(0)
    cov = [[1, 0, 0.8], [0, 1, 0], [0.8, 0, 1]]
    rows = pd.DataFrame(rng.multivariate_normal([0, 0, 0], cov, 4000), columns=list("abc"))
    X, correlation = (rows, None) if is_data else (dict.fromkeys("abc", norm()), cov)

    def model(x):
        assert (np.asarray(x)[:, 0] > 0).all()
        return np.asarray(x)[:, 2]

    study = Study(model, X, correlation=correlation, constraint="a > 0")
    explained = 0.8**2 * (1 - 2 / np.pi)
    share = explained / (explained + 1 - 0.8**2)
    assert study.run("sobol", 2048).S1.values == pytest.approx([share, 0, 1], abs=0.05)
    assert study.compute_effects("c").direction == "rises"
    assert study.explain({"a": 1, "b": 0, "c": 1}, 64).shap.sel(input="c") > 0
    assert study.get_summary(method="shapley").table.role["a"] == "proxy only"


@pytest.mark.parametrize("key", list(METHODS))
def test_method_keeps_to_region_or_is_refused(study, key, tmp_path):
    if key in REFUSED_METHODS:
        for call in (study.run, study.cost, lambda key: study.export(tmp_path / "x.csv", key)):
            with pytest.raises(InputError, match="would break the constraint"):
                call(key)
        assert not batches and not any(tmp_path.iterdir())
        assert not any(study.advise(budget)[key].suits for budget in (None, 16, 24, 10**6))
        return
    n = 24 if METHODS[key].is_adaptive else 128
    assert is_in_triangle(pd.read_csv(study.export(tmp_path / "x.csv", key, n), index_col=0)).all()
    cost, result = study.cost(key, n), study.run(key, n)
    assert sum(map(len, batches)) == cost
    assert result.attrs["failed_runs"] == 0 and "fail" not in result.attrs["notes"]


def test_evaluator_refuses_design_with_infeasible_row(study):
    with pytest.raises(InputError, match=r"breaks the constraint .* in 1 of its 2 rows"):
        study.create_context().evaluate(MatrixDesign(np.array([[0.1, 0.1, 0], [0.6, 0.6, 0]])))
    for call in (
        lambda: study.explain([0.6, 0.6, 0]),
        lambda: study.compute_effects("a", "pdp"),
        lambda: study.run("morris", levels=4),
        lambda: study.run("sobol", second_order=True),
    ):
        with pytest.raises(InputError, match="constraint"):
            call()
    assert not batches


def test_summary_has_model_directions_and_no_failures(study):
    summary = study.get_summary()
    assert summary.headline.startswith("Within the constraint, all 3 inputs")
    assert summary.table.direction.to_dict() == {"a": "rises", "b": "falls", "c": "rises"}
    assert "a + b < 1" in repr(summary) and "fail" not in repr(summary)


@pytest.mark.parametrize("key", ["shapley", "sobol", "morris"])
def test_direction_is_own_effect_where_marginal_effect_is_opposite(key):
    study = Study(lambda x: x @ [4, 1, 0, 0, 0], dict.fromkeys("abcde", (0, 1)), constraint="a+b<1")
    study.run(key, 512)
    assert study.get_summary().table.direction["b"] == "rises"


def test_narrow_region_hides_no_driver():
    study = Study(lambda x: x @ [[1, 2], [0, 0], [0, 0]], BOUNDS, constraint="abs(a - b) < 0.01")
    table = study.get_summary().table
    assert (table.verdict["a"], table.role["b"]) == ("matters", "proxy only")
    for output in (0, "overall"):
        verdicts = study.get_summary(output, method="sobol").table.verdict
        assert verdicts.to_dict() == {"a": "minor", "b": "negligible", "c": "negligible"}


def test_inputs_that_cannot_move_alone_are_not_called_unread():
    inputs = {"a": Levels(range(5)), "b": Levels(range(5)), "c": (0, 1)}
    study = Study(evaluate_linear, inputs, constraint="a + b == 4")
    for key in ("shapley", "sobol", "morris"):
        result = study.run(key, 256).sel(input=["a", "b"])
        assert "negligible" not in result.verdict and "proxy only" not in result.get("role", ())


def test_effects_and_explanation_match_exact_values(study):
    curve = study.compute_effects("b")
    assert curve.effect.values == pytest.approx(1 / 3 - curve.value.values, abs=0.01)
    curve = study.compute_effects("b", "marginal", 4096)
    assert curve.effect.values == pytest.approx(1 - 1.5 * curve.value.values, abs=0.08)
    assert study.compute_effects("c", "pdp", 64).direction == "rises"
    # E[y] = 0.5, E[y | a] = 1.5 a and E[y | b] = 1 - 1.5 b.
    assert study.explain([0.2, 0.3, 0.9]).shap.values == pytest.approx(
        [-0.175, 0.075, 0.4], abs=0.02
    )


def test_checks_and_queries_keep_to_region(study):
    study.run("shapley", 256)
    assert study.trust().model_runs > 0
    responses = list(precompute_responses(study.create_view_source()))
    assert [response for response in responses if "error" in response] == []
    effects = run_query(study.fork(), "effects", {"output": 0})["inputs"]
    assert {x["name"]: x["direction"] for x in effects}["b"] == "falls"


def test_failed_runs_narrow_region_further():
    def model(x):
        assert (x[:, 0] + x[:, 1] < 1.2).all()
        return np.where(is_in_triangle(x), x.sum(axis=1), np.nan)

    result = Study(model, BOUNDS, constraint="a + b < 1.2", failed="drop").run("sobol", 1024)
    assert result.ST.values == pytest.approx([0.3, 0.3, 0.6], abs=0.05)


def test_noise_is_subtracted_within_region():
    def model(x):
        assert is_in_triangle(x).all()
        return x.sum(axis=1) + rng.normal(0, 0.2, len(x))

    rng = np.random.default_rng(0)
    result = Study(model, BOUNDS, constraint="a + b < 1").run("sobol")
    assert result.ST.values == pytest.approx([0.3, 0.3, 0.6], abs=0.05)


def test_probes_skip_infeasible_rows_of_earlier_study(tmp_path):
    def model(x):
        batches.append(np.array(x))
        return x.sum(axis=1)

    earlier = Study(model, BOUNDS, cache=tmp_path / "cache")
    earlier.run("sobol", 256)
    path = earlier.save(tmp_path / "study.nc")
    batches.clear()
    cached = Study(model, BOUNDS, cache=tmp_path / "cache", constraint="a + b < 1", same_model=True)
    loaded = Study.load(path, model, constraint="a + b < 1", same_model=True)
    assert not loaded.latest_results
    for study in (cached, loaded):
        study.run("sobol", 64)
        assert study.evaluations > earlier.evaluations
    assert is_in_triangle(np.vstack(batches)).all()


def test_text_survives_save_and_load(study, tmp_path):
    study.run("sobol", 64)
    path = study.save(tmp_path / "study.nc")
    for loaded in (Study.load(path), Study.load(path, evaluate_linear, X=BOUNDS)):
        assert loaded.cost("sobol", 64) == 0 and "sobol" in loaded.latest_results
    loaded.run("sobol", 128)


def test_function_is_passed_again_after_load(tmp_path):
    study = Study(lambda x: x[:, 0], BOUNDS, constraint=is_in_triangle)
    expected = study.run("sobol", 64)
    with pytest.warns(UserWarning, match=r"constraint function \(is_in_triangle\)"):
        path = study.save(tmp_path / "study.nc")
    with pytest.warns(UserWarning, match="Give it again"):
        loaded = Study.load(path)
    assert loaded.get_summary().headline == study.get_summary().headline
    with pytest.raises(InputError, match=r"Study.load\(path, constraint=...\)"):
        loaded.export(tmp_path / "design.csv")
    assert Study.load(path, constraint=is_in_triangle).run("sobol", 64).ST.equals(expected.ST)


def test_run_ids_record_constraint(study, tmp_path):
    external = Study(X=BOUNDS, constraint="a+b < 1")
    outputs = study.evaluate(external.export(tmp_path / "x.csv", n=64), tmp_path / "y.csv")
    assert external.ingest(outputs).missing == 0
    assert external.run("sobol", 64).ST.equals(study.run("sobol", 64).ST)
    for constraint in (None, "a + b < 0.9"):
        with pytest.raises(InputError, match="another constraint"):
            Study(X=BOUNDS, constraint=constraint).ingest(outputs)


def test_explorer_code_and_report_keep_constraint(study, tmp_path):
    explorer = GSAExplorer(evaluate_linear, BOUNDS, constraint="a + b < 1", n=128)
    try:
        explorer.wait()
        assert "error" not in send_request(explorer, "effects", output=0)
        page = explorer.study.report(tmp_path / "report.html").read_text()
    finally:
        explorer.close()
    assert "Constraint" in page and "constraint='a + b " in page.replace("&#x27;", "'")
