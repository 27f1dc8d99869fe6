"""A refit or an edit changes the fingerprint; predicting, copying and restarting do not."""

import copy
import os
import pickle
import subprocess
import sys
import threading

import lightgbm as lgb
import numpy as np
import pytest
import torch
import xgboost as xgb
from exact import create_uniform_inputs
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gsa_widgets import Study
from gsa_widgets.evaluation.fingerprint import compute_fingerprint

X = np.random.default_rng(0).random((80, 3))


def compute_digest(model):
    return compute_fingerprint(model).digest


def run_cell(code):
    namespace = {"__name__": "__main__", "np": np}
    exec(code, namespace)
    return namespace


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: lambda x: m.predict(x), lambda m: [m]])
@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(3, random_state=0),
        HistGradientBoostingRegressor(max_iter=3),
        xgb.XGBRegressor(n_estimators=3, n_jobs=1),
        lgb.LGBMRegressor(n_estimators=3, n_jobs=1, verbose=-1),
        make_pipeline(StandardScaler(), xgb.XGBRegressor(n_estimators=3, n_jobs=1)),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_estimator_changes_only_when_refitted(model, wrap):
    source = wrap(model.fit(X, X[:, 0]))
    digest = compute_digest(source)
    model.predict(X)
    assert compute_digest(source) == digest
    assert compute_digest(wrap(pickle.loads(pickle.dumps(model)))) == digest
    model.fit(X, X[:, 1])
    assert compute_digest(source) != digest


def test_booster_trained_in_place_changes():
    rows = xgb.DMatrix(X, X[:, 0])
    booster = xgb.train({"nthread": 1}, rows, 2)
    digest = compute_digest(booster)
    booster.update(rows, 2)
    assert compute_digest(booster) != digest


@pytest.mark.parametrize("convert", [lambda m: m, lambda m: torch.jit.trace(m, torch.ones(1, 3))])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_deeply_nested_torch_weight_changes(convert):
    module = layer = torch.nn.Linear(3, 1)
    for _ in range(20):
        module = torch.nn.Sequential(module)
    module = convert(module)
    digest = compute_digest(module)
    assert compute_digest(module) == digest
    layer.bias.data += 1
    assert compute_digest(module) != digest


def test_contents_of_array_subclasses_count():
    class Table(np.ndarray):
        pass

    class Weights(torch.Tensor):
        pass

    arrays = np.zeros(3).view(Table), torch.zeros(3).as_subclass(Weights), np.ma.zeros(3)
    for values in (*arrays, np.zeros(3, "M8[D]"), np.zeros(3, object), np.zeros(3, "i1,f8")):
        digest = compute_digest(values)
        values[1] = 1
        assert compute_digest(values) != digest


def test_torch_mode_counts_only_inside_a_function():
    module = torch.nn.Dropout()
    sources = module, [module], lambda x: module(x)
    digests = [*map(compute_digest, sources)]
    module.eval()
    has_changed = [compute_digest(s) != d for s, d in zip(sources, digests, strict=True)]
    assert has_changed == [False, False, True]


def test_state_beside_unpicklable_and_cyclic_objects_counts():
    state = {"lock": threading.Lock(), "generator": np.random.default_rng()}
    state |= {"self": state, "slope": 1}
    digest = compute_digest(state)
    state["generator"].random()
    assert compute_digest(state) == digest
    state["slope"] = 2
    assert compute_digest(state) != digest


def test_edit_to_method_or_decorated_function_counts():
    code = (
        "import functools, torch\n"
        "@torch.no_grad()\n"
        "def first(): return 1\n"
        "@functools.cache\n"
        "def second(): return 2\n"
        "class Model:\n"
        "    @property\n"
        "    def third(self): return 3\n"
        "    def __call__(self, x): return first() + second() + self.third + 4\n"
        "model = Model()"
    )
    variants = [code, *(code.replace(digit, "9") for digit in "1234")]
    assert len({compute_digest(run_cell(variant)["model"]) for variant in variants}) == 5
    assert compute_digest(copy.copy(run_cell(code)["model"])) == compute_digest(
        run_cell(code)["model"]
    )


def test_global_with_the_name_of_an_attribute_does_not_count():
    notebook = run_cell(
        "from types import SimpleNamespace\n"
        "y, slope = 1, 2\n"
        "def model(x): return SimpleNamespace(y=sum(slope * x[:, j] for j in [1])).y"
    )
    digest = compute_digest(notebook["model"])
    notebook["y"] = np.arange(3)
    assert compute_digest(notebook["model"]) == digest
    notebook["slope"] = 3
    assert compute_digest(notebook["model"]) != digest


SCRIPT = """
import logging, threading, types
import numpy as np, pandas as pd, torch
from scipy import stats
from sklearn.ensemble import RandomForestRegressor
from gsa_widgets.evaluation.fingerprint import compute_fingerprint

rows = np.random.default_rng(0).random((40, 3))
forest = RandomForestRegressor(2, random_state=0).fit(rows, rows[:, 0])
torch.manual_seed(0)
soils, log, rng = {"clay", "sand", "peat", "loam"}, logging.getLogger(), np.random.default_rng()
prices, weather = pd.DataFrame({"soil": sorted(soils), "p": 1.5}), stats.norm()
site, lock = types.SimpleNamespace(trees={"oak", "ash", "elm", "fir"}), threading.Lock()
network = torch.nn.Linear(3, 1)

def model(x):
    return forest, log, rng, prices, weather, site, lock, network, soils, x in {"a", "b", "c"}

print(compute_fingerprint(model).digest)
"""


def test_fingerprint_is_equal_in_another_process():
    environments = (os.environ | {"PYTHONHASHSEED": seed} for seed in "12")
    assert (
        len({subprocess.check_output([sys.executable, "-c", SCRIPT], env=e) for e in environments})
        == 1
    )


def test_jax_function_is_reused_until_its_parameters_change():
    jax = pytest.importorskip("jax")
    parameters = {"w": jax.numpy.array([1.0, 2.0, 0.0])}
    apply = jax.jit(lambda parameters, x: x @ parameters["w"])
    study = Study(lambda x: apply(parameters, x), create_uniform_inputs(3), probe_count=0)
    np.testing.assert_allclose(study.run("morris", 8).mu_star, [1, 2, 0], atol=1e-5)
    assert study.cost("morris", 8) == 0
    parameters["w"] = jax.numpy.array([0.0, 0.0, 3.0])
    np.testing.assert_allclose(study.run("morris", 8).mu_star, [0, 0, 3], atol=1e-5)


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: lambda x: m(x)])
def test_keras_model_is_reused_until_it_is_refitted(wrap, capsys):
    keras = pytest.importorskip("keras")
    layers = keras.Input((3,)), keras.layers.Dropout(0.5), keras.layers.Dense(1, use_bias=False)
    model = keras.Sequential(layers)
    model.set_weights([np.array([[1.0], [2.0], [0.0]])])
    study = Study(wrap(model), create_uniform_inputs(3), probe_count=0)
    np.testing.assert_allclose(study.run("morris", 8).mu_star, [1, 2, 0], atol=1e-5)
    assert study.cost("morris", 8) == 0
    assert not capsys.readouterr().out
    model.compile("sgd", "mse")
    model.fit(X, X[:, 2], verbose=0)
    expected = np.abs(model.get_weights()[0][:, 0])
    np.testing.assert_allclose(study.run("morris", 8).mu_star, expected, atol=1e-5)


@pytest.mark.parametrize(
    "code",
    [
        "class Tank:\n def __init__(self, x): self.level = x * {}\nmodel = lambda x: Tank(x).level",
        "import functools\nscale = lambda x, k: x * k\n"
        "model = functools.update_wrapper(functools.partial(scale, k={}), scale)",
        "import types\nchain = types.SimpleNamespace(k={})\n"
        "for _ in range(5000): chain = types.SimpleNamespace(next=chain)\n"
        "model = lambda x: chain and x",
        "import types\nconfig = types.ModuleType('config'); config.k = {}\n"
        "scale = lambda x, settings: x * settings.k\nmodel = lambda x: scale(x, config)",
    ],
    ids=["constructor", "wrapped partial", "long chain", "module as an argument"],
)
def test_indirect_edit_counts(code):
    first, same, edited = (compute_digest(run_cell(code.format(k))["model"]) for k in (1, 1, 2))
    assert first == same != edited
