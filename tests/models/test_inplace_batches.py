"""In-place batches give correct results for models that keep or modify their argument."""

import numpy as np
import pytest
from exact import create_uniform_inputs

from gsa_widgets import ModelError, Study, groups
from gsa_widgets.models import adapters

INPUT_COUNT = 1200
WEIGHTS = np.linspace(1, 2, INPUT_COUNT)


@pytest.fixture(autouse=True)
def inplace_calls(monkeypatch):
    """Pin the smallest batch size, and record the in-place evaluations."""
    calls, evaluate = [], adapters.evaluate_inplace_batches
    monkeypatch.setattr(adapters, "_COPY_BYTES_PER_SECOND", 0)
    monkeypatch.setattr(
        adapters, "evaluate_inplace_batches", lambda *a: calls.append(a) or evaluate(*a)
    )
    return calls


def assert_correct_morris(model, inplace_calls):
    study = Study(model, create_uniform_inputs(INPUT_COUNT))
    np.testing.assert_allclose(study.run("morris", 3).mu_star, WEIGHTS, atol=1e-8)
    assert inplace_calls
    assert study.evaluations == 3 * (INPUT_COUNT + 1)


def test_model_gets_each_row_once(inplace_calls):
    sums = []
    assert_correct_morris(lambda x: sums.append(x @ WEIGHTS) or sums[-1], inplace_calls)
    assert len(np.unique(np.concatenate(sums))) == 3 * (INPUT_COUNT + 1)
    assert len(np.concatenate(sums)) == 3 * (INPUT_COUNT + 1) + 64  # The probes.


def test_model_may_return_view_of_argument(inplace_calls):
    result = Study(lambda x: x[:, 7], create_uniform_inputs(INPUT_COUNT)).run("morris", 3)
    np.testing.assert_allclose(result.mu_star, np.arange(INPUT_COUNT) == 7, atol=1e-12)
    assert inplace_calls


SCHEDULES = {
    "always": lambda call: True,
    "sometimes": lambda call: call % 7 == 3,
    "late": lambda call: call == 40,
}
MUTATIONS = {
    "every cell": lambda x: np.multiply(x, 2, out=x),
    "one column": lambda x: x[:, 600].fill(0),
    "one cell": lambda x: x.put(-1, np.nan),
    "the order of rows": lambda x: np.copyto(x, x[::-1].copy()),
    "the shape": lambda x: x.resize(x.size, refcheck=False),
    "the write flag": lambda x: x.setflags(write=False),
}


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("mutation", MUTATIONS)
def test_model_may_modify_argument(mutation, schedule, inplace_calls):
    calls = []

    def model(x):
        y = x @ WEIGHTS
        calls.append(None)
        if SCHEDULES[schedule](len(calls)):
            MUTATIONS[mutation](x)
        return y

    assert_correct_morris(model, inplace_calls)


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("keep", [lambda x: x, lambda x: x[1:, 5:], memoryview])
def test_retained_argument_is_never_rewritten(keep, schedule, inplace_calls):
    calls, retained = [], []

    def model(x):
        calls.append(None)
        if SCHEDULES[schedule](len(calls)):
            retained.append((keep(x), np.array(keep(x))))
        return x @ WEIGHTS

    assert_correct_morris(model, inplace_calls)
    assert retained and all(np.array_equal(array, snapshot) for array, snapshot in retained)


def test_model_may_modify_retained_argument(inplace_calls):
    retained = []

    def model(x):
        if retained:
            retained.pop().fill(0)
        retained.append(x)
        return x @ WEIGHTS

    assert_correct_morris(model, inplace_calls)


def test_model_may_cache_its_last_argument(inplace_calls):
    cache = {"x": None}

    def model(x):
        if not np.array_equal(x, cache["x"]):
            cache.update(x=x, y=x @ WEIGHTS)
        return cache["y"]

    assert_correct_morris(model, inplace_calls)


def test_slow_calls_get_large_batches(monkeypatch):
    monkeypatch.setattr(adapters, "_COPY_BYTES_PER_SECOND", 1e30)
    sizes = []
    Study(lambda x: sizes.append(len(x)) or x[:, 0], create_uniform_inputs(INPUT_COUNT)).run(
        "morris", 3
    )
    assert max(sizes) > 32 and sizes.count(32) <= 2


def test_model_may_modify_cell_and_restore_it_later(inplace_calls):
    calls = []

    def model(x):
        y = x @ WEIGHTS
        calls.append(None)
        if len(calls) % 2 and len(calls) > 20:
            x[:, 600] *= -1
        return y

    assert_correct_morris(model, inplace_calls)


def test_error_reports_failing_row(inplace_calls):
    design = (
        Study(None, create_uniform_inputs(INPUT_COUNT))
        .resolve_request("morris", 3)
        .create_plan()
        .design
    )
    failing_row = design.build_rows(np.array([INPUT_COUNT + 500]))[0]

    def model(x):
        if (x == failing_row).all(axis=1).any():
            raise ArithmeticError
        return x @ WEIGHTS

    with pytest.raises(ModelError, match="ArithmeticError") as caught:
        Study(model, create_uniform_inputs(INPUT_COUNT)).run("morris", 3)
    assert list(caught.value.row.values()) == failing_row.tolist()


def test_genotypes_stay_int8(inplace_calls):
    X = np.random.default_rng(0).integers(0, 3, (50, 2 * INPUT_COUNT), dtype=np.int8)
    dtypes = set()

    def model(x):
        dtypes.add(x.dtype)
        return x[:, 5] * x[:, -1]

    for rule in (None, groups.blocks(2), groups.blocks(200)):
        study = Study(model, X, groups=rule)
        assert np.count_nonzero(study.run("morris", 8).mu_star) == 2
        assert study.inputs.data.dtype == np.int8
    study.run("screen")
    assert dtypes == {np.dtype(np.int8)} and inplace_calls
