import numpy as np
import pandas as pd
from dependent_cases import create_ar1_correlation, sample_gaussian_rows
from exact import RecordingModel, linear_model

from gsa_widgets import Study, groups
from gsa_widgets.designs.pick_freeze import TrajectoryDesign


def test_rows_are_realistic_and_unused_input_scores_zero():
    X, model = sample_gaussian_rows(create_ar1_correlation(3, 0.95), 2000), RecordingModel()
    result = Study(model, X).run("morris")
    np.testing.assert_allclose(result.mu_star, [1, 2, 0] * np.ptp(X, axis=0))
    np.testing.assert_allclose(result.mu, result.mu_star)
    assert np.diag(np.corrcoef(model.rows.T), 1).min() > 0.92


def test_input_determined_by_others_still_moves():
    rng = np.random.default_rng(0)
    kind = rng.random(600) < 0.5
    X = np.column_stack([kind, rng.normal(size=(600, 8)) + 2.5 * kind[:, None]])
    np.testing.assert_allclose(Study(lambda x: x[:, 0], X).run("morris").mu_star, np.eye(9)[0])


def test_short_steps_make_no_input_negligible():
    X = sample_gaussian_rows(create_ar1_correlation(3, 0.9999), 2000)
    result = Study(lambda x: (x[:, 0] > 2) + x[:, 2], X).run("morris")
    assert result.verdict[0] != "negligible"


def test_constrained_columns_move_together():
    rng = np.random.default_rng(0)
    X = pd.get_dummies(rng.choice(list("pqr"), 400)).assign(a=rng.random(400))
    model = RecordingModel(lambda x: 3.0 * x.p)
    result = Study(model, X).run("morris")
    assert (pd.concat(model.batches)[["p", "q", "r"]].sum(axis=1) == 1).all()
    np.testing.assert_allclose(result.mu_star, [2, 2, 2, 0], atol=0.35)
    assert "'p', 'q', 'r' are tied" in result.notes


def test_wide_data_uses_real_rows_and_finds_rare_input():
    rng = np.random.default_rng(0)
    X = (np.cumsum(rng.random((300, 2000)) < 0.02, axis=1) % 3).astype(np.int8)
    X[:, 700] = np.arange(300) == 0
    study = Study(lambda x: x[:, 700] + 2.0 * x[:, 1500], X)
    design = study.resolve_request("morris").create_plan().design
    assert isinstance(design, TrajectoryDesign) and len(design) == 10 * 2001
    assert {row.tobytes() for row in [*design.base, *design.other[:4]]} <= {r.tobytes() for r in X}
    expected = np.zeros(2000)
    expected[[700, 1500]] = 1, 4
    np.testing.assert_allclose(study.run("morris").mu_star, expected)
    study.groups = groups.blocks(200)
    assert set(np.flatnonzero(study.run("morris").mu_star)) <= {3, 7}


def test_grid_design_notes_ignored_dependence():
    result = Study(linear_model, sample_gaussian_rows(create_ar1_correlation(3, 0.9), 300)).run(
        "morris", levels=4
    )
    assert result.sampling == "independent"
    assert "ignores dependence" in result.notes
