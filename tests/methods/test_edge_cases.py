"""Edge cases that can give wrong results silently, for every method that they apply to."""

import numpy as np
import pandas as pd
import pytest
from every_method import (
    assert_intervals_overlap,
    assert_results_close,
    get_index_names,
    get_primary_index,
    is_given_data,
    parametrize_methods,
    run_method,
)
from exact import RecordingModel, create_normal_inputs, create_uniform_inputs, linear_model

from gsa_widgets import Levels, Study
from gsa_widgets.errors import GSAError, InputError, ModelError


class FailOnceModel:
    """`linear_model`, except that the first run fails."""

    has_failed = False

    def __call__(self, x):
        y = linear_model(x)
        if not self.has_failed:
            y[0], self.has_failed = np.nan, True
        return y


@parametrize_methods()
def test_failed_run_raises_or_is_dropped(key):
    with pytest.raises(ModelError, match=r"\d of [\d,]+ runs failed"):
        run_method(key, FailOnceModel(), create_uniform_inputs(3))
    result = run_method(key, FailOnceModel(), create_uniform_inputs(3), failed="drop")
    # An adaptive method excludes single steps, not blocks.
    is_adaptive = key in ("screen", "reliance", "emulator")
    assert "failed" in result.notes if is_adaptive else result.dropped >= 1
    assert_intervals_overlap(run_method(key, linear_model, create_uniform_inputs(3)), result)


@parametrize_methods()
def test_failures_name_the_input_that_predicts_them(key):
    with pytest.raises(ModelError, match=r"runs failed.*(x1 >= 0\.[67]|No single input)") as error:
        run_method(
            key,
            lambda x: np.where(x[:, 1] > 0.7, np.nan, linear_model(x)),
            create_uniform_inputs(3),
        )
    assert error.value.row["x1"] > 0.7


@parametrize_methods()
def test_constant_output_raises_or_has_no_indices(key):
    with pytest.raises(ModelError, match="constant"):
        run_method(key, lambda x: np.full(len(x), 0.1), create_uniform_inputs(3))
    result = run_method(
        key,
        lambda x: np.column_stack([np.full(len(x), 0.1), linear_model(x)]),
        create_uniform_inputs(3),
    )
    assert result.constant.values.tolist() == [True, False]
    assert get_primary_index(result).isel(output=0).isnull().all()
    assert get_primary_index(result).isel(output=1).notnull().all()
    assert (result.verdict.isel(output=0) == "cannot tell yet").all()


@parametrize_methods(lambda method: not method.is_adaptive)
def test_shuffled_outputs_are_matched_by_run_id(key, tmp_path):
    n = {"efast": 129}.get(key, 128)
    study = Study(None, create_uniform_inputs(3))
    study.export(tmp_path / "design.csv", key, n=n)
    design = pd.read_csv(tmp_path / "design.csv")
    outputs = pd.DataFrame(
        {"run_id": design.run_id, "y": linear_model(design[list(create_uniform_inputs(3))])}
    )
    outputs.sample(frac=1, random_state=0).to_csv(tmp_path / "outputs.csv", index=False)
    study.ingest(tmp_path / "outputs.csv")
    direct = Study(linear_model, create_uniform_inputs(3)).run(key, n)
    assert_results_close(
        direct, study.run(key, n), get_index_names(direct), atol=0.02 if key == "forest" else 1e-6
    )


@parametrize_methods()
def test_unbounded_inputs_give_finite_rows(key):
    model = RecordingModel()
    scores = get_primary_index(run_method(key, model, create_normal_inputs(3))).values
    assert np.isfinite(model.rows).all()
    assert scores[1] > 1.5 * scores[0] > 3 * abs(scores[2])
    if key == "morris":
        assert scores[1] / scores[0] == pytest.approx(2)


@parametrize_methods()
def test_only_declared_levels_are_evaluated(key):
    model = RecordingModel()
    scores = get_primary_index(
        run_method(key, model, {f"x{j}": Levels([0, 1, 2]) for j in range(3)})
    ).values
    assert set(np.unique(model.rows)) == {0, 1, 2}
    assert scores[1] > scores[0] > abs(scores[2])


@parametrize_methods(lambda method: method.primary_index not in ("r", "SRC"))
def test_periodic_effect_is_not_aliased(key):
    result = run_method(
        key, lambda x: np.sin(3 * np.pi * x[:, 0]) + 0.1 * x[:, 1], create_uniform_inputs(2)
    )
    assert get_primary_index(result)[0] > get_primary_index(result)[1]


@parametrize_methods()
def test_step_function_is_attributed_to_its_input(key):
    result = run_method(key, lambda x: 1.0 * (x[:, 0] > 0.5), create_uniform_inputs(3))
    assert result.verdict.values[0] == "matters"
    assert "matters" not in result.verdict.values[1:]
    if key == "delta":
        np.testing.assert_allclose(result.delta, [0.5, 0, 0], atol=0.04)


def test_efast_rejects_shared_frequencies():
    study = Study(lambda x: x[:, 0] + x[:, 1] - x[:, 2], create_uniform_inputs(3))
    with pytest.raises(InputError, match="at least 129"):
        study.run("efast", 65)
    assert study.evaluations == 0
    np.testing.assert_allclose(study.run("efast", 129).S1, 1 / 3, atol=0.002)


@pytest.mark.parametrize("key", ["rbd_fast", "delta"])
def test_ties_in_rows_sorted_by_output_add_no_bias(key):
    rng = np.random.default_rng(0)
    x = np.column_stack(
        [rng.integers(0, 2, 8000), rng.normal(size=8000), rng.integers(0, 30, 8000)]
    )
    y = 0.55 * x[:, 0] + x[:, 1]
    result = run_method(key, None, x[y.argsort()], np.sort(y))
    np.testing.assert_allclose(result.S1, [0.07, 0.93, 0], atol=0.02)


@parametrize_methods(is_given_data)
def test_unused_input_gets_no_spurious_interaction(key):
    """A Sobol' sequence would cause that, since each column correlates with pairs of others."""
    pairs = np.triu_indices(8, 1)

    def model(x):
        products = (x[:, pairs[0]] - 0.5) * (x[:, pairs[1]] - 0.5)
        return products if key == "rbd_fast" else products[:, :1]

    result = Study(model, create_uniform_inputs(12)).run(key, 256)
    assert (result.verdict.values[8:] == "matters").mean() <= 0.01


@parametrize_methods(is_given_data)
def test_identifier_column_does_not_matter(key):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"id": [f"row {i}" for i in rng.permutation(300)], "x": rng.random(300)})
    result = run_method(key, None, frame, frame.x + 0.1 * rng.normal(size=300))
    assert result.verdict.values[0] != "matters"
    assert result.verdict.values[1] == "matters"


@parametrize_methods()
def test_missingness_is_an_effect(key):
    rng = np.random.default_rng(2)
    frame = pd.DataFrame(rng.random((500, 2)), columns=["gappy", "plain"])
    frame.loc[rng.random(500) < 0.3, "gappy"] = np.nan
    result = run_method(key, lambda rows: 2.0 * rows.gappy.isna() + rows.plain, frame)
    assert result.verdict.values[0] != "negligible"


@parametrize_methods(is_given_data)
def test_too_few_rows_raise(key):
    with pytest.raises(GSAError, match="at least"):
        run_method(key, None, np.eye(3), np.arange(3.0))
