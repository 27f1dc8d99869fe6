import copy

import numpy as np
import pandas as pd
import pytest
from exact import RecordingModel, create_uniform_inputs, linear_model
from SALib import ProblemSpec
from SALib.util import scale_samples
from scipy import stats

from gsa_widgets import InputError, Levels, Study
from gsa_widgets.inputs.marginals import TabulatedMarginals

PROBLEM = {
    "num_vars": 7,
    "names": list("abcdefg"),
    "dists": ["unif", "logunif", "norm", "lognorm", "triang", "truncnorm", "weibull"],
    "bounds": [[-1, 2], [0.1, 10], [3, 2], [0.5, 0.3], [1, 5, 0.25], [0, 4, 1, 2], [2, 3, 1]],
}


def test_salib_distributions_match_salib_quantiles():
    u = np.random.default_rng(0).random((50, 7))
    expected = scale_samples(u.copy(), copy.deepcopy(PROBLEM))
    np.testing.assert_allclose(Study(X=PROBLEM).inputs.quantile(u), expected, rtol=1e-10)


def test_problem_groups_apply_unless_overridden():
    problem = {"num_vars": 3, "names": [*"abc"], "bounds": [[0, 1]] * 3, "groups": [*"GHG"]}
    before = copy.deepcopy(problem)
    for X in (problem, ProblemSpec(problem), problem | {"sample_scaled": True}):
        result = Study(linear_model, X).run("sobol")
        assert list(result.input.values) == ["G", "H"]
        assert result.ST.values == pytest.approx([0.2, 0.8], abs=0.01)
    assert Study(linear_model, problem, groups={}).grouping.names == ("a", "b", "c")
    assert problem == before


def test_each_declaration_form_has_expected_variance():
    histogram = stats.rv_histogram(([1, 3], [0, 1, 2]), density=False)
    declared = {
        "tuple": ((0, 3), 0.75),
        "list": ([0, 2], 1 / 3),
        "keywords": (stats.norm(scale=0.5, loc=7), 0.25),
        "shapes": (stats.beta(2, 2, scale=4), 0.8),
        "counts": (stats.poisson(0.6), 0.6),
        "new style": (stats.Normal(mu=1, sigma=0.7), 0.49),
        "histogram": (histogram, histogram.var()),
        "levels": (Levels([2, 0], [1, 3]), 0.75),
        "fixed": ((5, 5), 0),
    }
    model = RecordingModel(lambda x: x.sum(axis=1))
    study = Study(model, {name: pair[0] for name, pair in declared.items()})
    variances = np.array([pair[1] for pair in declared.values()])
    assert study.run("sobol", 4096).ST.values == pytest.approx(variances / sum(variances), abs=0.01)
    assert np.isfinite(study.run("morris").mu_star).all()
    assert {(type(batch), batch.dtype) for batch in model.batches} == {
        (np.ndarray, np.dtype(float))
    }
    assert set(model.rows[:, 7]) == {0, 2}
    assert (model.rows[:, 4] % 1 == 0).all()
    kinds = [study.inputs.input(j).kind for j in (0, 4, 7, 8)]
    assert kinds == ["continuous", "discrete", "discrete", "fixed"]


def test_text_levels_produce_dataframe_batches():
    model = RecordingModel(lambda frame: (frame.soil == "clay") * frame.depth)
    X = {"soil": Levels(["sand", "clay"], [0.25, 0.75]), "depth": (1, 2), "plots": Levels([1, 2])}
    study = Study(model, X)
    rows = study.inputs.to_frame(study.inputs.quantile(np.tile(np.arange(0.5, 8) / 8, (3, 1)).T))
    assert (rows.soil == "clay").mean() == 0.75
    study.run("sobol", n=16)
    received = pd.concat(model.batches)
    assert set(received.soil) == {"sand", "clay"}
    assert received.plots.dtype == int


def test_inputs_may_be_called_names_and_bounds():
    study = Study(linear_model, {"names": (0, 1), "bounds": (0, 2)})
    assert study.inputs.names == ("names", "bounds")


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ({}, "no inputs"),
        ({"a": (1, 0)}, "'a' has the range"),
        ({"a": (0, np.inf)}, "finite"),
        ({"a": [0, 1, 2]}, "'a' is declared as.*Levels"),
        ({"a": ["x", "y"]}, "Levels"),
        ({"a": stats.norm(0, -1)}, "'a' has parameters"),
        ({"a": stats.beta}, "needs the parameters"),
        ({"a": stats.norm([0, 1])}, "arrays"),
        (PROBLEM | {"dist": ["norm"] * 7}, "Did you mean 'dists'"),
        (PROBLEM | {"dists": ["normal"] * 7}, "Did you mean 'norm'"),
        (PROBLEM | {"num_vars": 3}, "num_vars"),
        (PROBLEM | {"dists": ["unif"] * 7}, "'e' has bounds"),
    ],
)
def test_invalid_declaration_raises_input_error(X, message):
    with pytest.raises(InputError, match=message):
        Study(linear_model, X)


@pytest.mark.parametrize("arguments", [([],), ([1, 1],), ("ab",), ([1, 2], [1]), ([1, 2], [-1, 2])])
def test_invalid_levels_raise_input_error(arguments):
    with pytest.raises(InputError, match="Levels"):
        Levels(*arguments)


def test_set_input_changes_result_and_reverting_reuses_outputs():
    study = Study(linear_model, create_uniform_inputs(3))
    first = study.run("sobol", n=256)
    study.set_input("x0", (0, 2))
    assert study.run("sobol", n=256).ST.values == pytest.approx([0.5, 0.5, 0], abs=0.02)
    evaluations = study.evaluations
    study.set_input("x0", (0, 1))
    assert study.run("sobol", n=256).identical(first)
    assert study.evaluations == evaluations


@pytest.mark.parametrize("rows", [5, 100])
@pytest.mark.parametrize("seed", range(3))
def test_tabulated_marginals_match_sorted_columns(seed, rows):
    rng = np.random.default_rng(seed)
    data = rng.integers(0, [1, 2, 5, 50], (40, 4)).astype(float)
    data[rng.random(data.shape) < 0.1] = np.nan
    table, u = TabulatedMarginals.from_rows(data), rng.random((rows, 4))
    values = table.quantile(u)
    np.testing.assert_array_equal(
        values, np.take_along_axis(np.sort(data, 0), (u * 40).astype(int), 0)
    )
    nan_last, drawn = np.nan_to_num(data, nan=99), np.nan_to_num(values, nan=99)[:, None]
    np.testing.assert_allclose(table.cdf(values), (nan_last <= drawn).mean(axis=1))
    np.testing.assert_allclose(table.cdf(values, strict=True), (nan_last < drawn).mean(axis=1))


def test_counting_small_integers_matches_sorting():
    data = np.random.default_rng(0).binomial(2, np.linspace(0, 1, 300), (600, 300)).astype("int8")
    counted, ordered = map(TabulatedMarginals.from_rows, (data, data.astype(float)))
    for field in ("values", "cdf_values", "offsets"):
        np.testing.assert_array_equal(getattr(counted, field), getattr(ordered, field))
