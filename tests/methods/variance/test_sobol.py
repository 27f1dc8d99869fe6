import numpy as np
import pandas as pd
import pytest
from exact import (
    EXACT_CASES,
    ISHIGAMI_INPUTS,
    RecordingModel,
    categorical_model,
    create_categorical_table,
    create_normal_inputs,
    create_uniform_inputs,
    ishigami,
    linear_model,
    sobol_g,
)
from SALib.analyze import sobol as salib
from scipy import special, stats

from gsa_widgets import Levels, Study, groups
from gsa_widgets.errors import InputError

parametrize_estimators = pytest.mark.parametrize("estimator", ["sharp", "saltelli"])


def run_sobol(model, inputs, n, *, estimator="sharp", second_order=False, **settings):
    study = Study(model, inputs, sampling="independent", **settings)
    return study.run("sobol", n, estimator=estimator, second_order=second_order)


def interval_contains(result, name, expected):
    """Return whether each interval contains ``expected``, which has six decimals."""
    low, high = result[f"{name}_low"].values, result[f"{name}_high"].values
    return (low - 1e-6 <= expected) & (expected <= high + 1e-6)


def create_product_problem(factors, distribution=None):
    """Return a product of univariate functions, its inputs and its exact indices."""
    x = (distribution or stats.uniform()).ppf((np.arange(2**17) + 0.5) / 2**17)
    relative_variances = np.array([f(x).var() / f(x).mean() ** 2 for f in factors])
    variance = np.prod(1 + relative_variances) - 1
    expected = {
        "S1": relative_variances,
        "ST": relative_variances * (variance + 1) / (1 + relative_variances),
        "S2": np.outer(relative_variances, relative_variances),
    }
    return (
        lambda x: np.prod([f(x[:, j]) for j, f in enumerate(factors)], axis=0),
        {f"x{j}": distribution or (0, 1) for j in range(len(factors))},
        {name: values / variance for name, values in expected.items()},
    )


def compute_rmse(model, inputs, name, expected, estimator, n=256, seeds=5, **settings):
    results = [
        run_sobol(model, inputs, n, estimator=estimator, seed=s, **settings) for s in range(seeds)
    ]
    return np.sqrt(np.mean([(result[name].values - expected) ** 2 for result in results]))


@pytest.mark.parametrize("second_order", [False, True])
@pytest.mark.parametrize("labels", [None, ["a", "b", "a", "c", "c", "c", "d", "b"]])
@pytest.mark.parametrize("n", [7, 300])
def test_saltelli_estimator_equals_salib(second_order, labels, n):
    problem = {"num_vars": 8, "names": list(create_uniform_inputs(8)), "bounds": [[0, 1]] * 8}
    problem |= {"groups": labels} if labels else {}
    model = RecordingModel(lambda x: 50 + sobol_g(x))
    result = run_sobol(
        model, problem, n, estimator="saltelli", second_order=second_order, probe_count=0
    )
    salib_result = salib.analyze(
        problem, model.model(model.rows), second_order, num_resamples=2, seed=1
    )
    for name in ("S1", "ST"):
        np.testing.assert_allclose(result[name], salib_result[name], rtol=0, atol=1e-10)
    if second_order:
        upper = np.triu_indices(result.sizes["input"], 1)
        np.testing.assert_allclose(
            result.S2.values[upper], salib_result["S2"][upper], rtol=0, atol=1e-10
        )


def test_both_estimators_read_the_same_runs():
    study = Study(ishigami, ISHIGAMI_INPUTS)
    study.run("sobol", 64, estimator="saltelli")
    study.run("sobol", 64)
    assert study.evaluations == 64 * 5


def test_unknown_estimator_raises():
    with pytest.raises(InputError, match="Did you mean 'saltelli'"):
        run_sobol(linear_model, create_uniform_inputs(3), 8, estimator="saltely")


@parametrize_estimators
@pytest.mark.parametrize("n", [256, 1024])
@pytest.mark.parametrize(
    ("case", "model", "inputs"),
    [
        ("ishigami", ishigami, ISHIGAMI_INPUTS),
        ("sobol_g", sobol_g, create_uniform_inputs(8)),
        ("categorical_independent", categorical_model, create_categorical_table()),
    ],
)
def test_intervals_contain_exact_values(case, model, inputs, n, estimator):
    result = run_sobol(model, inputs, n, estimator=estimator)
    expected = np.array([EXACT_CASES[case]["values"][name] for name in ("S1", "ST")])
    is_covered = np.array(
        [interval_contains(result, "S1", expected[0]), interval_contains(result, "ST", expected[1])]
    )
    # With eight inputs, two columns of the sequence resemble a third. Only the fit removes that.
    assert (
        is_covered.all() if estimator == "sharp" or case != "sobol_g" else is_covered.mean() > 0.8
    )
    error = np.abs([result.S1, result.ST] - expected).max()
    assert error < (0.004 if estimator == "sharp" else 0.12)


@parametrize_estimators
def test_pairs_and_groups_match_exact_values(estimator):
    exact = EXACT_CASES["ishigami"]["values"]
    pairs = run_sobol(ishigami, ISHIGAMI_INPUTS, 512, estimator=estimator, second_order=True)
    expected = np.zeros((3, 3))
    expected[np.triu_indices(3, 1)] = exact["S2_x1x2_x1x3_x2x3"]
    assert interval_contains(pairs, "S2", expected + expected.T)[~np.eye(3, dtype=bool)].all()
    np.testing.assert_array_equal(pairs.S2, pairs.S2.T.values)
    assert np.isnan(np.diag(pairs.S2)).all()
    np.testing.assert_allclose(pairs.ST, exact["ST"], atol=1e-3 if estimator == "sharp" else 0.06)

    grouped = run_sobol(
        ishigami, ISHIGAMI_INPUTS, 512, estimator=estimator, groups={"g": ["x1", "x3"]}
    )
    for name in ("S1", "ST"):
        assert interval_contains(grouped, name, exact[f"groups_x1x3_x2_{name}"]).all()


def test_second_order_indices_of_groups():
    model, inputs, expected = create_product_problem(
        [lambda x, a=a: a + x for a in (0, 0.2, 0.1, 0.5)]
    )
    result = run_sobol(model, inputs, 256, second_order=True, groups={"g": ["x0", "x3"]})
    s1, s2 = expected["S1"], expected["S2"]
    within = s1[0] + s1[3] + s2[0, 3]
    assert result.S1[0] == pytest.approx(within, abs=3e-3)
    assert result.S2[0, 2] == pytest.approx(within * s2[0, 2] / s1[0], abs=1e-3)


def test_chunked_pair_matrix_is_assembled_in_order():
    def model(x):
        return (x[:, 3] - 0.5) * (x[:, 118] - 0.5) + (x[:, 100] - 0.5) * (x[:, 110] - 0.5)

    s2 = run_sobol(model, create_uniform_inputs(120), 128, second_order=True).S2.values
    assert s2[[3, 118, 100, 110], [118, 3, 110, 100]] == pytest.approx(0.5, abs=0.15)
    assert np.nansum(s2) == pytest.approx(2, abs=0.5)


@pytest.mark.parametrize("name", ["S1", "ST"])
def test_default_is_more_accurate_on_smooth_model(name):
    expected = EXACT_CASES["sobol_g"]["values"][name]
    assert compute_rmse(sobol_g, create_uniform_inputs(8), name, expected, "sharp") < (
        compute_rmse(sobol_g, create_uniform_inputs(8), name, expected, "saltelli") / 6
    )


def test_default_is_more_accurate_on_wide_classifier():
    weights = np.linspace(0.2, 1.2, 24)
    z, probabilities = np.polynomial.hermite_e.hermegauss(80)
    probabilities, norm = probabilities / probabilities.sum(), np.linalg.norm(weights)
    grid = special.expit(
        np.sqrt(norm**2 - weights**2)[:, None, None] * z[:, None] + weights[:, None, None] * z
    )
    square = grid**2 @ probabilities @ probabilities
    expected = (square - (grid @ probabilities) ** 2 @ probabilities) / (square - 0.25)

    def compute_error(estimator):
        return compute_rmse(
            lambda x: special.expit(x @ weights),
            create_normal_inputs(24),
            "ST",
            expected,
            estimator,
        )

    assert compute_error("sharp") < compute_error("saltelli") / 3


def test_effect_outside_basis_is_counted():
    """Sixty waves, and two hundred unordered levels, are beyond any fitted term."""
    effects = stats.zscore(np.random.default_rng(0).normal(size=200))
    inputs = {"waves": (0, 1), "level": Levels(list(range(200))), "line": (0, 1)}

    def model(x):
        return (
            2**0.5 * np.sin(120 * np.pi * x[:, 0])
            + effects[x[:, 1].astype(int)]
            + x[:, 2] * 12**0.5
        )

    result = run_sobol(model, inputs, 1024)
    assert interval_contains(result, "S1", 1 / 3).all()
    np.testing.assert_allclose(result.S1, 1 / 3, atol=0.05)


def test_similar_sequence_columns_do_not_bias_default():
    """Each binary input reads one digit of its column, and at small n some digits repeat."""
    column_triples = np.random.default_rng(0).random((24, 16)).argsort()[:, :3].T

    def model(x):
        first, second, third = (2 * x[:, columns] - 1 for columns in column_triples)
        return first + second + second * third

    inputs, expected = {f"coin {j} of 16": Levels([0, 1]) for j in range(16)}, np.zeros((16, 24))
    expected[column_triples, np.arange(24)] = np.array([[1], [2], [1]]) / 3
    assert np.abs(run_sobol(model, inputs, 64, estimator="saltelli").ST - expected).max() > 0.1
    np.testing.assert_allclose(run_sobol(model, inputs, 64).ST, expected, atol=0.01)


def test_missing_values_and_text_levels():
    table = pd.DataFrame({"size": np.linspace(0, 1, 400), "kind": list("abcdefgh") * 50})
    table.loc[100:159, "size"] = np.nan

    def model(rows):
        return rows["size"].fillna(-1) + (rows["kind"] == "f")

    parts = np.array([table["size"].fillna(-1).var(ddof=0), 7 / 64])
    np.testing.assert_allclose(run_sobol(model, table, 256).ST, parts / parts.sum(), atol=1e-4)


@parametrize_estimators
@pytest.mark.parametrize("n", [32, 256])
def test_unused_and_fixed_inputs_score_exactly_zero(estimator, n):
    inputs = ISHIGAMI_INPUTS | {"unused": (0, 1), "fixed": (2, 2)}
    result = run_sobol(lambda x: ishigami(x) * x[:, 4], inputs, n, estimator=estimator)
    inactive = result.sel(input=["unused", "fixed"])
    assert not inactive[["S1", "ST", "S1_low", "ST_low"]].to_dataarray().any()
    assert inactive.verdict[1] == "negligible"
    assert inactive.verdict[0] == "negligible" if n > 32 else inactive.verdict[0] != "matters"


@pytest.mark.parametrize("n", [8, 100])
def test_single_input_or_group_scores_one(n):
    for result in (
        run_sobol(lambda x: x[:, 0] ** 3, create_uniform_inputs(1), n),
        run_sobol(linear_model, create_uniform_inputs(3), n, groups={"all": ["x0", "x1", "x2"]}),
        run_sobol(lambda x: np.sin(40 * x[:, 0]), create_uniform_inputs(3), n),
    ):
        assert (result.S1[0], result.ST[0]) == (1, 1)


@parametrize_estimators
@pytest.mark.parametrize("n", [2, 3, 5, 15, 16, 17, 47, 49, 97])
def test_any_n_gives_ordered_intervals(estimator, n):
    result = run_sobol(ishigami, ISHIGAMI_INPUTS, n, estimator=estimator, second_order=n % 2)
    for name in ("S1", "ST"):
        assert (result[f"{name}_low"] <= result[name]).all()
        assert (result[name] <= result[f"{name}_high"]).all()
    if estimator == "sharp":
        assert ((result.S1 >= 0) & (result.S1 <= result.ST) & (result.ST <= 1)).all()


@parametrize_estimators
def test_outputs_are_estimated_independently(estimator):
    def model(x):
        waves = [np.sin(k * x[:, 0] + x[:, 1]) * x[:, 2] for k in range(40)]
        return np.column_stack(
            [x[:, 0] > 0.4, 1e-150 * linear_model(x), 1e160 * x.prod(axis=1), *waves]
        )

    options = {"estimator": estimator, "second_order": True}
    joint = run_sobol(model, create_uniform_inputs(3), 128, **options)
    for k in (0, 1, 2, 42):
        single = run_sobol(lambda x, k=k: model(x)[:, k], create_uniform_inputs(3), 128, **options)
        for name in single.data_vars:
            np.testing.assert_allclose(joint[name][..., k], single[name], atol=1e-8)


@parametrize_estimators
def test_indices_are_affine_invariant_and_reproducible(estimator):
    result = run_sobol(sobol_g, create_uniform_inputs(8), 128, estimator=estimator)
    transformed = run_sobol(
        lambda x: 1000 - 7 * sobol_g(x), create_uniform_inputs(8), 128, estimator=estimator
    )
    np.testing.assert_allclose(transformed.to_dataarray(), result.to_dataarray(), atol=1e-8)
    assert result.identical(run_sobol(sobol_g, create_uniform_inputs(8), 128, estimator=estimator))


@parametrize_estimators
def test_few_dropped_runs_keep_accuracy(estimator):
    def model(x):
        return np.where((x[:, 0] < 0.03) & (x[:, 1] < 0.02), np.nan, linear_model(x))

    result = run_sobol(model, create_uniform_inputs(3), 1024, estimator=estimator, failed="drop")
    assert 0 < result.attrs["dropped"] < 8
    np.testing.assert_allclose(
        result.ST, [0.2, 0.8, 0], atol=1e-4 if estimator == "sharp" else 0.02
    )


@parametrize_estimators
def test_indices_describe_successful_region(estimator):
    def model(x):
        return np.where(x[:, 1] > 0.5, np.nan, linear_model(x))

    result = run_sobol(model, create_uniform_inputs(3), 2048, estimator=estimator, failed="drop")
    assert interval_contains(result, "S1", [0.5, 0.5, 0]).all()
    assert interval_contains(result, "ST", [0.5, 0.5, 0]).all()


@parametrize_estimators
def test_event_absent_from_base_rows_gives_nan(estimator):
    recorder = RecordingModel()
    run_sobol(recorder, create_uniform_inputs(3), 64)
    result = run_sobol(
        lambda x: (x == recorder.rows[1]).all(axis=1),
        create_uniform_inputs(3),
        64,
        estimator=estimator,
    )
    assert result.ST.isnull().all()
    assert (result.verdict == "cannot tell yet").all()
    assert "rare event" in result.attrs["notes"]


@parametrize_estimators
def test_rare_event_makes_no_input_negligible(estimator):
    """The third input has a total index of 0.03, but seldom shows it."""

    def model(x):
        return (x[:, 0] > 0.85) & (x[:, 1] > 0.85) & (x[:, 2] > 0.03)

    for seed in range(6):
        result = run_sobol(model, create_uniform_inputs(3), 256, estimator=estimator, seed=seed)
        assert result.verdict[2] != "negligible"


@parametrize_estimators
def test_unvaried_input_is_not_negligible(estimator):
    table = pd.DataFrame({"common": np.linspace(0, 1, 5000), "rare": np.arange(5000) == 0})
    result = run_sobol(lambda rows: rows.common + 50 * rows.rare, table, 64, estimator=estimator)
    assert result.verdict.sel(input="rare") == "cannot tell yet"


@pytest.mark.parametrize(("d", "block"), [(700, None), (3000, 50), (5000, 1000)])
def test_wide_problems(d, block):
    result = run_sobol(
        lambda x: x[:, 0] + 2 * x[:, -1],
        create_uniform_inputs(d),
        64,
        groups=block and groups.blocks(block),
    )
    assert interval_contains(result.isel(input=[0, -1]), "ST", [0.2, 0.8]).all()
    assert not result.ST[1:-1].any()


@parametrize_estimators
@pytest.mark.parametrize(
    "problem",
    [
        create_product_problem([lambda x, a=a: 1 + a * np.cos(3 * x) for a in (1.2, 0.7, 0.3)]),
        create_product_problem([lambda x, t=t: 0.3 + (x > t) for t in (0.3, 0.62, 0.8)]),
        create_product_problem(
            [lambda x, w=w: np.exp(w * x) for w in (0.5, 0.4, 0.2)], stats.norm()
        ),
    ],
    ids=["smooth", "discontinuous", "skewed"],
)
def test_intervals_reach_nominal_coverage(problem, estimator):
    model, inputs, expected = problem
    options = {"estimator": estimator, "second_order": True}
    results = [run_sobol(model, inputs, 64, seed=seed, **options) for seed in range(30)]
    for name, index in {"S1": ..., "ST": ..., "S2": np.triu_indices(3, 1)}.items():
        assert (
            np.mean([interval_contains(result, name, expected[name])[index] for result in results])
            >= 0.9
        )


def test_intervals_are_no_wider_than_salib():
    model, problem = RecordingModel(ishigami), {"num_vars": 3, "names": list(ISHIGAMI_INPUTS)}
    classical = run_sobol(model, ISHIGAMI_INPUTS, 2048, estimator="saltelli", probe_count=0)
    salib_result = salib.analyze(problem, ishigami(model.rows), False, seed=1)
    # The plain interval is what SALib's bootstrap estimates, to about 7% from 100 resamples.
    for result, share in ((classical, 1.07), (run_sobol(ishigami, ISHIGAMI_INPUTS, 2048), 0.05)):
        for name in ("S1", "ST"):
            width = result[f"{name}_high"] - result[f"{name}_low"]
            assert width.mean() < share * 2 * salib_result[f"{name}_conf"].mean()


def test_unsampled_normal_tail_is_counted():
    """A share of the variance of its square lies beyond the furthest row."""

    def model(x):
        return x[:, 0] ** 2 + x[:, 1]

    results = [run_sobol(model, create_normal_inputs(2), 1024, seed=seed) for seed in range(10)]
    assert np.mean([interval_contains(result, "ST", [2 / 3, 1 / 3]) for result in results]) >= 0.9
    assert np.abs([result.ST[0] - 2 / 3 for result in results]).mean() < 1e-3


@pytest.mark.parametrize("n", [256, 1024])
def test_rare_level_does_not_disturb_first_order_index(n):
    inputs = {"k": stats.poisson(0.05), "u": stats.norm(0, 0.05**0.5), "v": (0, 0.6**0.5)}
    for seed in range(10):
        result = Study(lambda x: x.sum(axis=1), inputs, seed=seed).run("sobol", n)
        assert result.S1.values == pytest.approx(1 / 3, abs=0.05)
