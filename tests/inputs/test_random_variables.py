import numpy as np
import pytest
from scipy import stats

from gsa_widgets import InputError, Study
from gsa_widgets.inputs.random_variables import parse_random_variable

NORMAL, UNIFORM = stats.Normal(), stats.Uniform(a=1, b=2)
GAMMA = stats.make_distribution(stats.gamma)(a=2)
CONTINUOUS = {
    "standard": NORMAL,
    "truncate": stats.truncate(NORMAL, lb=0),
    "truncate above": stats.truncate(stats.Normal(mu=1e-7, sigma=1 / 3), ub=-0.1),
    "exp": stats.exp(NORMAL),
    "log": stats.log(UNIFORM),
    "abs": stats.abs(NORMAL),
    "shift and scale": 2 * NORMAL + 1,
    "reflection": -1 - UNIFORM / 3,
    "power": 3 * UNIFORM**2,
    "exponent": 2**NORMAL,
    "reciprocal": 1 / UNIFORM,
    "scaled reciprocal": 3 / UNIFORM + 1,
    "mixture": stats.Mixture([NORMAL, stats.exp(UNIFORM)], weights=[1 / 3, 2 / 3]),
    "order statistic": stats.order_statistic(NORMAL, r=2, n=5),
    "classic": GAMMA,
    "renamed classic": stats.make_distribution(stats.weibull_min)(c=1.5),
    "classic without shapes": stats.make_distribution(stats.uniform)(),
    "nested": stats.log(stats.truncate(GAMMA, lb=1, ub=4)) * 2,
}
DISCRETE = {}
if hasattr(stats, "Binomial"):  # SciPy 1.16
    DISCRETE = {
        "binomial": (stats.Binomial(n=10, p=0.3), stats.binom(10, 0.3)),
        "poisson": (stats.make_distribution(stats.poisson)(mu=3), stats.poisson(3)),
        "unbounded": (stats.make_distribution(stats.dlaplace)(a=0.5), stats.dlaplace(0.5)),
    }
VARIABLES = CONTINUOUS | {name: variable for name, (variable, _) in DISCRETE.items()}
PROBABILITIES = np.linspace(0.001, 0.999, 37)[:, None]


def sum_inputs(x):
    return x.sum(axis=1)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", VARIABLES)
def test_random_variable_is_sampled_and_saved_exactly(tmp_path, name):
    study = Study(sum_inputs, {"a": VARIABLES[name], "b": (0, 1)})
    study.run("sobol", 16)
    loaded = Study.load(study.save(tmp_path / "study.nc"), sum_inputs)
    assert loaded.cost("sobol", 16) == 0
    for space in (study.inputs, loaded.inputs):
        assert space.input(0).kind == ("discrete" if name in DISCRETE else "continuous")
        actual = space.quantile(PROBABILITIES.repeat(2, axis=1))[:, :1]
        np.testing.assert_array_equal(actual, VARIABLES[name].icdf(PROBABILITIES))


def test_truncated_normal_has_exact_indices():
    result = Study(sum_inputs, {"a": CONTINUOUS["truncate"], "b": (0, 1)}).run("sobol", 1024)
    variances = np.array([1 - 2 / np.pi, 1 / 12])
    np.testing.assert_allclose(result.ST, variances / variances.sum(), atol=0.01)


@pytest.mark.parametrize("name", DISCRETE)
@pytest.mark.parametrize("strict", [False, True])
def test_discrete_variable_has_cdf_of_classic_distribution(name, strict):
    actual, expected = (Study(X={"a": declaration}).inputs for declaration in DISCRETE[name])
    x = np.array([[0], [2], [2.5], [3]])
    np.testing.assert_allclose(actual.cdf(x, strict), expected.cdf(x, strict))


def test_variable_of_own_class_is_saved_as_quantiles(tmp_path):
    class Ramp(stats.rv_continuous):
        def _cdf(self, x):
            return x**2

        def _ppf(self, u):
            return u**0.5

        def _shape_info(self):
            return []

    variable = 2 * stats.make_distribution(Ramp(a=0, b=1, name="ramp"))()
    with pytest.warns(UserWarning, match="'a'"):
        loaded = Study.load(Study(X={"a": variable}).save(tmp_path / "study.nc"))
    expected = 2 * PROBABILITIES**0.5
    np.testing.assert_allclose(loaded.inputs.quantile(PROBABILITIES), expected, atol=0.01)


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        (stats.Normal, "class"),
        (stats.Normal(mu=[0, 1], sigma=1), "arrays"),
        (stats.Normal(mu=0, sigma=-1), "does not allow"),
    ],
)
def test_invalid_random_variable_raises_input_error(declaration, message):
    with pytest.raises(InputError, match=message):
        Study(X={"a": declaration})


@pytest.mark.parametrize("source", ["print(1)", "stats.describe([1])", "stats.Normal().icdf", "("])
def test_saved_source_can_only_create_distributions(source):
    with pytest.raises(ValueError, match="not a distribution"):
        parse_random_variable(source)
