import numpy as np
import pytest
from exact import RecordingModel, create_uniform_inputs, ishigami, linear_model
from reference_problems import PROBLEMS
from SALib.analyze import fast

from gsa_widgets import Levels, Study
from gsa_widgets.designs.design import Design
from gsa_widgets.designs.efast import EfastDesign
from gsa_widgets.designs.hashing import get_hasher
from gsa_widgets.errors import InputError


@pytest.mark.filterwarnings("ignore:FAST confidence")
@pytest.mark.parametrize(("n", "harmonics"), [(129, 4), (1024, 4), (1000, 6)])
def test_indices_equal_salib(n, harmonics):
    model = RecordingModel(ishigami)
    result = Study(model, create_uniform_inputs(3), probe_count=0).run(
        "efast", n, harmonics=harmonics, repeats=1
    )
    problem = {"num_vars": 3, "names": list(create_uniform_inputs(3))}
    expected = fast.analyze(problem, ishigami(model.rows), M=harmonics, num_resamples=2)
    for name in ("S1", "ST"):
        np.testing.assert_allclose(result[name], expected[name], atol=1e-10, rtol=0)
    assert result.ST_low.isnull().all()
    assert "repeats=2" in result.attrs["notes"]


@pytest.mark.parametrize("problem_name", ["ishigami", "g-function", "categorical"])
def test_indices_match_exact_values(problem_name):
    problem = PROBLEMS[problem_name]
    result = Study(problem.model, problem.inputs, sampling="independent").run("efast")
    for name in ("S1", "ST"):
        np.testing.assert_allclose(result[name], problem.reference_values[name], atol=0.035)


def test_leakage_from_jump_or_ripple_is_not_significant():
    for model in (lambda x: 1.0 * (x[:, 0] > 0.9), lambda x: np.sin(40 * np.pi * x[:, 0])):
        results = [
            Study(model, create_uniform_inputs(3), seed=seed).run("efast", 513)
            for seed in range(20)
        ]
        assert np.mean([result.verdict.values[1:] == "matters" for result in results]) <= 0.05


def test_row_subset_and_keys_match_full_design():
    space = Study(linear_model, create_uniform_inputs(4)).inputs
    design = EfastDesign(space, 200, 4, 2, 0)
    all_rows = design.build_rows(np.arange(len(design)))
    row_indices = np.sort(np.random.default_rng(0).choice(len(design), 7, replace=False))
    np.testing.assert_array_equal(design.build_rows(row_indices), all_rows[row_indices])
    np.testing.assert_array_equal(
        design.compute_keys(get_hasher(space)), Design.compute_keys(design, get_hasher(space))
    )
    assert len(set(design.get_complementary_frequencies(0))) == 3


def test_more_repeats_reuse_earlier_runs():
    study = Study(linear_model, create_uniform_inputs(3), probe_count=0)
    study.run("efast", 129, repeats=2)
    assert study.cost("efast", 129, repeats=3) == 3 * 129


@pytest.mark.parametrize("options", [{"repeats": 0}, {"harmonics": 1.5}, {"harmonics": 9}])
def test_invalid_options_raise(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Study(linear_model, create_uniform_inputs(3)).run("efast", 129, **options)


def test_many_levels_do_not_absorb_slow_wave():
    inputs = {"x": (0, 1), "unused": Levels([f"level {i}" for i in range(40)])}
    result = Study(lambda rows: rows.x, inputs).run("efast")
    np.testing.assert_allclose(result.ST, [1, 0], atol=0.002)
