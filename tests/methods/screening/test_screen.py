"""Screening by sequential bifurcation of column ranges."""

import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from exact import RecordingModel, create_uniform_inputs, linear_model

from gsa_widgets import InputError, Levels, Study, groups

sys.path.insert(0, str(Path(__file__).parents[3] / "notebooks"))
import genomics


def get_nonzero_effects(result):
    """Return the nonzero ``mu_star`` values, by input or range."""
    return result.mu_star[result.mu_star > 1e-9].to_series().round(9).to_dict()


def sparse_model(x):
    return x[:, 3] + 2 * x[:, 500] - 3 * x[:, 999]


def test_few_inputs_get_morris_effects():
    result = Study(linear_model, create_uniform_inputs(3)).run("screen")
    assert list(result.input) == ["x0", "x1", "x2"]
    np.testing.assert_allclose(result.mu_star, [1, 2, 0], atol=1e-12)
    assert list(result.verdict) == ["matters", "matters", "negligible"]


def test_ranges_partition_columns():
    study = Study(sparse_model, create_uniform_inputs(1000))
    result = study.run("screen")
    assert get_nonzero_effects(result) == {"x3": 1, "x500": 2, "x999": 3}
    first, last = result["first"].values, result["last"].values
    assert first[0] == 0 and last[-1] == 999 and (first[1:] == last[:-1] + 1).all()
    assert (result["columns"] == last - first + 1).all()
    assert result.input[-2] == f"x{first[-2]}" + f"..x{last[-2]}" * int(last[-2] > first[-2])
    assert result.model_runs == study.evaluations < 500
    assert "budget" not in result.notes


def test_finds_twenty_snps_within_run_and_memory_limits():
    X, trait = genomics.population(200), genomics.Trait.of()
    study = Study(trait, X)
    tracemalloc.start()
    result = study.run("screen", budget=5000)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert list(get_nonzero_effects(result)) == [f"x{snp}" for snp in genomics.TRUE_SNPS]
    assert study.evaluations <= 5000
    assert peak_bytes < 150e6


def test_budget_is_respected_and_larger_budget_reuses_runs():
    model = RecordingModel(sparse_model)
    study = Study(model, create_uniform_inputs(1000), probe_count=0)
    truncated = study.run("screen", budget=300)
    assert model.row_count <= 300
    assert "budget ran out" in truncated.notes
    assert truncated["columns"][truncated.mu_star > 0].max() > 1
    expected = Study(sparse_model, create_uniform_inputs(1000)).run("screen")
    assert study.run("screen").identical(expected)
    assert len(np.unique(model.rows, axis=0)) == model.row_count
    probed_model = RecordingModel(sparse_model)
    Study(probed_model, create_uniform_inputs(1000)).run("screen", budget=300)
    assert probed_model.row_count <= 300
    with pytest.raises(InputError, match="160 or more"):
        study.run("screen", budget=100)


def test_largest_effect_is_resolved_first():
    def model(x):
        return 100 * x[:, 700] + x[:, ::50].sum(axis=1)

    result = Study(model, create_uniform_inputs(1000)).run("screen", budget=16 * 17)
    assert result.mu_star.idxmax() == "x700"


def test_cancelling_effects_are_found():
    binary_inputs = {f"x{j}": Levels([0, 1]) for j in range(200)}
    result = Study(lambda x: x[:, 40] != x[:, 41], binary_inputs).run("screen")
    assert get_nonzero_effects(result) == {"x40": 1, "x41": 1}
    correlated_data = np.random.default_rng(0).integers(0, 3, (100, 4)).repeat(50, axis=1)
    result = Study(lambda x: x[:, 40] - x[:, 41], correlated_data).run("screen")
    assert get_nonzero_effects(result) == {"x40": 2, "x41": 2}


def test_effects_of_correlated_inputs_add_up():
    correlated_data = np.random.default_rng(0).integers(0, 3, (300, 8)).repeat(200, axis=1)
    study = Study(lambda x: x[:, :200].mean(axis=1) + x[:, 1000], correlated_data)
    result = study.run("screen", 64, budget=64 * 10)
    is_first_block = result["last"] < 200
    assert result.mu_star[is_first_block].sum() > 0.7 * result.mu_star[~is_first_block].sum()


def test_ranges_are_split_at_group_boundaries_first():
    result = Study(sparse_model, create_uniform_inputs(1000), groups=groups.blocks(70)).run(
        "screen"
    )
    assert get_nonzero_effects(result) == {"x3": 1, "x500": 2, "x999": 3}
    spans_groups = result["columns"] >= 70
    assert spans_groups.any() and (result["first"][spans_groups] % 70 == 0).all()

    noncontiguous_groups = {"odd": [f"x{j}" for j in range(1, 1000, 2)], "ends": ["x0", "x998"]}
    result = Study(sparse_model, create_uniform_inputs(1000), groups=noncontiguous_groups).run(
        "screen"
    )
    assert get_nonzero_effects(result) == {"x3": 1, "x500": 2, "x999": 3}
    assert result["columns"].sum() == 1000 and result.indexes["input"].is_unique
    assert "odd[x7..x13]" in result.input


def test_outputs_share_ranges_and_failed_runs_are_excluded():
    def model(x):
        return {"a": np.where(x[:, 3] > 0.97, np.nan, x[:, 3]), "b": 1e-6 * x[:, 150]}

    result = Study(model, create_uniform_inputs(200), failed="drop").run("screen", 32)
    assert get_nonzero_effects(result.sel(output="a")) == {"x3": 1}
    assert get_nonzero_effects(result.sel(output="b")) == {"x150": 1e-6}
    assert "failed runs" in result.notes


def test_table_with_text_missing_values_and_constant():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"soil": rng.choice(["clay", "sand"], 99), "rain": rng.random(99), "k": 1})
    X.loc[::3, "rain"] = np.nan
    result = Study(lambda f: 2.0 * (f.soil == "clay"), X).run("screen")
    np.testing.assert_array_equal(result.mu_star, [2, 0, 0])


def test_noise_is_not_reported_as_effect():
    rng = np.random.default_rng(0)
    study = Study(lambda x: 3 * x[:, 77] + rng.normal(0, 0.1, len(x)), create_uniform_inputs(500))
    result = study.run("screen", budget=2000)
    assert list(result.input[result.verdict == "matters"]) == ["x77"]
    assert result.mu_star.drop_sel(input="x77").median() < 0.1
    assert study.evaluations <= 2000
