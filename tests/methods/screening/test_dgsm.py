import numpy as np
import pandas as pd
import pytest
from exact import ISHIGAMI_INPUTS, RecordingModel, create_uniform_inputs, ishigami, linear_model
from reference_problems import PROBLEMS
from SALib.analyze import dgsm
from scipy import special, stats

from gsa_widgets import Study
from gsa_widgets.errors import InputError
from gsa_widgets.methods.screening.poincare import compute_poincare_constants


def test_nu_equals_salib():
    model = RecordingModel(ishigami)
    result = Study(model, ISHIGAMI_INPUTS, probe_count=0).run("dgsm", 256)
    problem = {"num_vars": 3, "names": list(ISHIGAMI_INPUTS), "bounds": [[-np.pi, np.pi]] * 3}
    expected = dgsm.analyze(problem, model.rows, ishigami(model.rows), num_resamples=2)
    np.testing.assert_allclose(result.nu, expected["vi"], atol=1e-10, rtol=0)
    assert np.abs(model.rows).max() <= np.pi


@pytest.mark.parametrize("problem_name", ["linear", "normal", "ishigami", "g-function"])
def test_indices_match_exact_values(problem_name):
    problem = PROBLEMS[problem_name]
    result = Study(problem.model, problem.inputs).run("dgsm", 4096)
    for name in ("nu", "bound"):
        np.testing.assert_allclose(result[name], problem.reference_values[name], rtol=0.02)


@pytest.mark.parametrize(
    ("distribution", "constant"),
    [
        ((1, 4), 9 / np.pi**2),
        (stats.norm(3, 2), 4),
        (stats.expon(scale=3), 36),
        (stats.truncnorm(-8, 8), 1),
        (stats.beta(1, 1), np.pi**-2),
        (stats.triang(0.5, -1, 2), special.jn_zeros(0, 1)[0] ** -2),
    ],
)
def test_poincare_constants(distribution, constant):
    assert compute_poincare_constants(
        Study(linear_model, {"x": distribution}).inputs
    ) == pytest.approx(constant, rel=0.01)


def test_bound_holds_for_skewed_and_bimodal_data():
    rng = np.random.default_rng(0)
    x = np.column_stack(
        [rng.lognormal(size=900), rng.normal(size=900) + 8 * (rng.random(900) > 0.5)]
    )
    result = Study(linear_model, x, sampling="independent").run("dgsm")
    np.testing.assert_allclose(result.nu, [1, 4])
    shares = x.var(axis=0) * [1, 4]
    assert (result.bound >= shares / shares.sum()).all()


def test_group_index_is_sum_of_members():
    study = Study(ishigami, ISHIGAMI_INPUTS)
    ungrouped, run_count = study.run("dgsm"), study.evaluations
    study.groups = {"pair": ["x1", "x3"]}
    grouped = study.run("dgsm")
    for name in ("nu", "bound"):
        assert grouped[name].values[0] == pytest.approx(ungrouped[name].values[[0, 2]].sum())
    assert study.evaluations == run_count


def test_discrete_inputs_get_their_total_index():
    problem = PROBLEMS["categorical"]
    result = Study(problem.model, problem.inputs, sampling="independent").run("dgsm")
    np.testing.assert_allclose(result.bound, problem.reference_values["ST"], atol=0.03)
    assert result.nu.isnull().all()
    assert "no derivative" in result.attrs["notes"]


def test_float32_and_missing_values():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"short": (1e4 + rng.random(400) / 16).astype("f4"), "gappy": rng.random(400)}
    )
    frame.loc[::4, "gappy"] = np.nan
    study = Study(lambda x: 16 * x.short.astype(float) + 2 * x.gappy.fillna(5), frame)
    np.testing.assert_allclose(study.run("dgsm").nu, [256, 4], rtol=1e-6)


@pytest.mark.parametrize("n", [32, 1024])
def test_missed_jump_is_not_negligible(n):
    def step_model(x):
        return 1.0 * (x[:, 0] > 0.5) + 2 * (x[:, 1] > 0.5) * (x[:, 0] > 0.95)

    for seed in range(10):
        result = Study(step_model, create_uniform_inputs(2), seed=seed).run("dgsm", n)
        assert "negligible" not in result.verdict.values
        assert result.attrs["notes"]


def test_model_gradients_take_n_runs():
    torch = pytest.importorskip("torch")
    layer = torch.nn.Linear(3, 2)
    study = Study(layer, create_uniform_inputs(3), probe_count=0)
    assert study.cost("dgsm", 64) == 64
    result = study.run("dgsm", 64)
    np.testing.assert_allclose(result.nu, layer.weight.detach().numpy().T ** 2, rtol=1e-5)
    assert (study.evaluations, result.attrs["derivatives"]) == (64, "gradients")


@pytest.mark.parametrize("step", [0, 2, "small"])
def test_invalid_step_raises(step):
    with pytest.raises(InputError, match="step"):
        Study(linear_model, create_uniform_inputs(3)).run("dgsm", step=step)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_bound_holds_where_nu_overflows(scale):
    result = Study(lambda x: scale * linear_model(x), create_uniform_inputs(3)).run("dgsm")
    np.testing.assert_allclose(
        result.bound, PROBLEMS["linear"].reference_values["bound"], atol=0.005
    )
    assert result.nu[2] == 0 and "beyond the range" in result.notes
