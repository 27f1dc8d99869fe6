"""Models that return NaN, raise, are interrupted, or return outputs of the wrong kind."""

import numpy as np
import pandas as pd
import pytest
from exact import RecordingModel, create_uniform_inputs, linear_model

from gsa_widgets import InputError, MissingRunsError, ModelError, Study


def return_nan_if_x2_high(x):
    return np.where(x[:, 2] > 0.9, np.nan, linear_model(x))


def raise_if_x2_high(x):
    if (np.atleast_2d(x)[:, 2] > 0.9).any():
        raise ArithmeticError("diverged")
    return linear_model(np.atleast_2d(x))


def test_nan_outputs_are_counted_explained_and_stored():
    model = RecordingModel(return_nan_if_x2_high)
    study = Study(model, create_uniform_inputs(3), probe_count=0)
    message = r"of 1,280 runs failed.*They are associated with x2 >= 0\.9"
    with pytest.raises(ModelError, match=message) as error_info:
        study.run("sobol", 256)
    assert str(error_info.value).startswith(f"{(model.rows[:, 2] > 0.9).sum()} of")
    assert error_info.value.row["x2"] > 0.9
    study.failed = "drop"
    result = study.run("sobol", 256)
    assert result.ST.values == pytest.approx([0.2, 0.8, 0], abs=0.03)
    assert result.dropped > 0
    assert "x2 >= 0.9" in result.notes
    assert model.row_count == 1280


def test_random_failures_are_attributed_to_no_input():
    def model(x):
        return np.where(x.sum(1) * 1e6 % 1 < 0.02, np.inf, x[:, 0])

    with pytest.raises(ModelError, match="No single input predicts"):
        Study(model, create_uniform_inputs(3)).run("sobol")


def test_failures_are_attributed_to_level_or_missing_value():
    X = pd.DataFrame({"soil": ["clay", "peat", "sand"] * 20, "depth": [1, 2, 3, 4, np.nan] * 12})
    X["slope"] = np.random.default_rng(0).random(60)
    for model, cause in [
        (lambda frame: frame.slope.where(frame.soil != "peat"), "soil = 'peat'"),
        (lambda frame: frame.depth, "depth missing"),
    ]:
        with pytest.raises(ModelError, match=f"associated with {cause}"):
            Study(model, X, sampling="independent").run("sobol", 128)


@pytest.mark.parametrize("vectorized", [True, False])
def test_exception_reports_its_row_and_can_be_dropped(vectorized):
    study = Study(raise_if_x2_high, create_uniform_inputs(3), vectorized=vectorized)
    with pytest.raises(ModelError, match="ArithmeticError: diverged") as error_info:
        study.run("sobol", 128)
    assert isinstance(error_info.value.__cause__, ArithmeticError)
    assert error_info.value.row["x2"] > 0.9
    study.failed = "drop"
    expected = Study(return_nan_if_x2_high, create_uniform_inputs(3), failed="drop").run(
        "sobol", 128
    )
    np.testing.assert_array_equal(study.run("sobol", 128).ST, expected.ST)


@pytest.mark.parametrize("error_type", [KeyboardInterrupt, OSError])
@pytest.mark.parametrize("vectorized", [True, False])
def test_interruption_keeps_finished_runs(error_type, vectorized):
    finished_rows, raised_errors = [], []

    def model(x):
        if len(finished_rows) >= 30 and not raised_errors:
            raised_errors.append(error_type)
            raise error_type
        finished_rows.extend(map(tuple, np.atleast_2d(x)))
        return linear_model(np.atleast_2d(x))

    study = Study(model, create_uniform_inputs(3), vectorized=vectorized, probe_count=0)
    with pytest.raises((KeyboardInterrupt, ModelError)):
        study.run("sobol", 64)
    assert study.evaluations == len(finished_rows) >= 30
    expected = Study(linear_model, create_uniform_inputs(3)).run("sobol", 64)
    assert study.run("sobol", 64).identical(expected)
    assert len(finished_rows) == len(set(finished_rows)) == 320


def test_fixed_model_reuses_runs_only_if_outputs_match():
    for slope, is_reused in [(2, True), (3, False)]:
        state = {"limit": 0.99, "slope": 2}

        def model(x, state=state):
            assert x[2] < state["limit"]
            return x[0] + state["slope"] * x[1]

        study = Study(model, create_uniform_inputs(3), vectorized=False)
        with pytest.raises(ModelError):
            study.run("morris", 128)
        initial_count = study.evaluations
        state.update(limit=2, slope=slope)
        assert study.run("morris", 128).mu_star.values == pytest.approx([1, slope, 0])
        assert study.evaluations == (512 if is_reused else 512 + initial_count)


def test_failed_runs_are_retried_only_on_request():
    rows = []

    def fail_on_fifth_call(x):
        rows.append(x)
        return np.nan if len(rows) == 5 else x[0] + 2 * x[1]

    study = Study(fail_on_fifth_call, create_uniform_inputs(3), vectorized=False, probe_count=0)
    for _ in range(2):
        with pytest.raises(ModelError, match="1 of 32 runs"):
            study.run("morris", 8)
    assert study.retry_failed() == 1
    assert study.run("morris", 8).dropped == 0
    assert len(rows) == 33


@pytest.mark.parametrize("function", [lambda x: np.nan, lambda x: 1 / 0])
def test_model_that_always_fails_is_stopped_early(function):
    model = RecordingModel(function)
    with pytest.raises(ModelError, match=r"All .* runs so far"):
        Study(model, create_uniform_inputs(3), vectorized=False, failed="drop").run("sobol", 4096)
    assert len(model.batches) < 2000


@pytest.mark.parametrize("input_count", [3, 8])
@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda x: x[0] + 2 * x[1], "vectorized=False"),
        (lambda x: x.sum(), "vectorized=False"),
        (lambda x: float(x[0]), "vectorized=False"),
        (lambda x: x[1:, 0], "returned shape"),
        (lambda x: np.array([x[:, 0], x[:, 1]]), "Transpose"),
        (lambda x: None, "returned None"),
        (lambda x: np.where(x[:, 0] > 0.5, "yes", "no"), "real numbers"),
        (lambda x: x[:, 0] + 1j, "real numbers"),
        (lambda x: x[:, : 1 + (len(x) > 16)], "same outputs"),
        (lambda x: np.full(len(x), 0.1), "constant: every run gave 0.1"),
        (lambda x: np.sin(x[:, 0]) ** 2 + np.cos(x[:, 0]) ** 2, "constant"),
    ],
)
def test_invalid_outputs_raise_model_error(model, message, input_count):
    with pytest.raises(ModelError, match=message):
        Study(model, create_uniform_inputs(input_count)).run("sobol", 64)


def test_missing_model_and_swapped_arguments_raise():
    with pytest.raises(MissingRunsError, match="320 runs"):
        Study(X=create_uniform_inputs(3)).run("sobol", 64)
    with pytest.raises(InputError, match="model cannot be a dict"):
        Study(create_uniform_inputs(3), linear_model)


def test_fixing_nan_outputs_reruns_only_failed_rows():
    limit = [0.9]
    study = Study(
        lambda x: np.where(x[:, 2] > limit[0], np.nan, linear_model(x)), create_uniform_inputs(3)
    )
    with pytest.raises(ModelError):
        study.run("sobol", 64)
    limit[0] = 2.0
    assert study.run("sobol", 64).dropped == 0
    assert study.evaluations == 320


@pytest.mark.parametrize("function", [return_nan_if_x2_high, raise_if_x2_high])
def test_isnan_output_shows_what_drives_failure(function):
    model = RecordingModel(function)
    study = Study(model, create_uniform_inputs(3), probe_count=0)
    with pytest.raises(ModelError, match=r"output=np\.isnan"):
        study.run("sobol", 128)
    result = study.run("sobol", 128, output=np.isnan)
    assert result.ST.values.tolist() == [0, 0, 1]
    assert (result.output, result.dropped) == ("failure", 0)
    batch_count, study.failed = len(model.batches), "drop"
    assert "output=np.isnan" in study.run("sobol", 128).notes
    assert study.run("sobol", 128, output=np.isnan).ST.values.tolist() == [0, 0, 1]
    assert len(model.batches) == batch_count


@pytest.mark.parametrize(
    ("output", "labels"),
    [
        (np.isnan, ["failure of output low", "failure of output high"]),
        (lambda y: y.isna().any(axis=1), ["failure"]),
        (lambda y: np.isfinite(y.high), ["success"]),
    ],
)
def test_any_test_for_nan_indicates_failure(output, labels):
    def model(x):
        return {"low": np.where(x[:, 2] > 0.5, np.inf, x[:, 0]), "high": return_nan_if_x2_high(x)}

    result = Study(model, create_uniform_inputs(3), output=output).run("sobol", 128)
    assert np.atleast_1d(result.output).tolist() == labels
    assert (result.ST.sel(input="x2") == 1).all()


def test_threshold_that_every_run_passes_does_not_indicate_failure():
    study = Study(return_nan_if_x2_high, create_uniform_inputs(3), output=lambda y: y < 100)
    with pytest.raises(ModelError, match="runs failed"):
        study.run("sobol", 128)
