"""A model that rejects unrealistic rows gets an answer, with the tied columns as a group."""

import numpy as np
import pandas as pd
import pytest

from gsa_widgets import GSAExplorer, ModelError, Study

TIED_COLUMNS = {
    "fractions": ["sand", "silt", "clay"],
    "one_hot": ["red", "green", "blue"],
    "dates": ["start", "end"],
}
VALIDATORS = {
    "fractions": lambda x: np.isclose(x.sand + x.silt + x.clay, 1),
    "one_hot": lambda x: x.red + x.green + x.blue == 1,
    "dates": lambda x: x.start <= x.end,
}


def create_table(n=400):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.dirichlet([2, 2, 2], n), columns=TIED_COLUMNS["fractions"])
    X[TIED_COLUMNS["one_hot"]] = np.eye(3, dtype=int)[rng.integers(0, 3, n)]
    X["start"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 300, n), "D")
    X["end"] = X.start + pd.to_timedelta(rng.integers(0, 60, n), "D")
    return X.assign(rain=rng.random(n), unused=rng.random(n))


def compute_output(x):
    return 2 * x.sand + x.rain


def create_model(kinds, raises=True, successful_rows=None):
    def model(x):
        is_valid = np.all([VALIDATORS[kind](x) for kind in kinds], axis=0)
        if raises and not is_valid.all():
            raise ValueError("invalid row")
        if successful_rows is not None:
            successful_rows.extend(x[is_valid].itertuples(index=False))
        return compute_output(x).where(is_valid)

    return model


@pytest.mark.parametrize("raises", [True, False])
@pytest.mark.parametrize("kind", TIED_COLUMNS)
def test_only_the_enforced_relation_is_grouped(kind, raises):
    study = Study(create_model([kind], raises), create_table())
    result, name = study.run("sobol", 64), " + ".join(TIED_COLUMNS[kind])
    assert study.groups == {name: TIED_COLUMNS[kind]}
    assert result.input.values.tolist() == list(study.grouping.names)
    assert f"as a group: {name!r}" in result.notes
    assert result.dropped == 0


def test_indices_of_tied_groups_are_exact():
    X = create_table()
    result = Study(create_model(TIED_COLUMNS), X).run("sobol", 2048)
    variances = np.array([4 * X.sand.var(), 0, 0, X.rain.var(), 0])
    np.testing.assert_allclose(result.ST_swap, variances / variances.sum(), atol=0.03)


@pytest.mark.parametrize("method", ["reliance", "shapley", "morris"])
def test_other_methods_get_an_answer(method):
    study = Study(create_model(TIED_COLUMNS), create_table())
    result = study.run(method, 64)
    values = result[result.headline].to_series()
    assert result.input.values.tolist() == list(study.grouping.names)
    assert values["rain"] > 5 * abs(values["unused"])


def test_explanation_has_the_tied_groups():
    X = create_table()
    result = Study(create_model(["fractions"]), X).explain(0, 400)
    expected = 2 * (X.sand[0] - X.sand.mean())
    assert result.shap.sel(input="sand + silt + clay") == pytest.approx(expected)
    assert "as a group" in result.notes


def test_rounded_fractions_are_tied():
    def model(x):
        return compute_output(x).where((x.sand + x.silt + x.clay - 1).abs() < 0.01)

    study = Study(model, create_table().round({"sand": 3, "silt": 3, "clay": 3}))
    study.run("reliance", 64)
    assert list(study.groups.values()) == [TIED_COLUMNS["fractions"]]


def test_no_run_is_lost_or_repeated():
    rows = []
    model = create_model(["fractions"], False, rows)
    study = Study(model, create_table(), probe_count=0)
    study.run("sobol", 64)
    assert len(rows) == len(set(rows))
    study.groups = None
    study.run("sobol", 64)
    assert len(rows) == len(set(rows))
    assert study.cost("sobol", 64) == 0


def test_analyze_keeps_every_result_and_the_users_groups():
    X = create_table()
    study = Study(create_model(TIED_COLUMNS), X, groups={"weather": ["rain", "unused"]})
    methods = set(study.advise(6000).chosen)
    assert set(study.analyze(6000)) == methods
    assert sorted(study.groups.values()) == sorted([*TIED_COLUMNS.values(), ["rain", "unused"]])


def test_explorer_shows_the_groups_of_its_results():
    explorer = GSAExplorer(create_model(TIED_COLUMNS), create_table(), n=64)
    explorer.wait()
    results = explorer.results
    assert list(explorer.study.groups.values()) == list(TIED_COLUMNS.values())
    assert set(results) == set(explorer.methods)
    assert results[explorer.methods[0]].input.values.tolist() == list(explorer.study.grouping.names)
    state = explorer.study.explorer_session.published_state
    assert "sand + silt + clay" in str(state["settings"])
    assert [header["epoch"] for header in state["results"]] == [state["settings"]["epoch"]] * len(
        explorer.methods
    )


@pytest.mark.parametrize("kinds", [[], ["fractions"]])
@pytest.mark.parametrize("max_rain", [-1, 0.5, 0.99])
def test_other_failure_keeps_its_error(kinds, max_rain):
    inner = create_model(kinds) if kinds else compute_output

    def model(x):
        if (x.rain > max_rain).any():
            raise OverflowError("too much rain")
        return inner(x)

    study = Study(model, create_table())
    with pytest.raises(ModelError, match="too much rain"):
        study.run("sobol", 512)
    assert study.groups == {}


def test_model_that_accepts_every_row_is_not_probed():
    study = Study(compute_output, create_table())
    assert study.run("sobol", 64).model_runs == study.evaluations
    assert study.groups == {}


@pytest.mark.parametrize("kind", ["ale", "pdp"])
def test_curve_of_a_tied_column_is_refused_with_an_alternative(kind):
    study = Study(create_model(["fractions"]), create_table())
    with pytest.raises(ModelError, match=r"'sand' is tied to 'silt'.*'clay'.*kind='marginal'"):
        study.compute_effects("sand", kind)
    assert study.compute_effects("sand", "marginal").direction == "rises"
    assert study.compute_effects("rain", kind).direction == "rises"
