"""Requests far outside the data are refused."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from gsa_widgets import InputError, Levels, Study


def create_table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"dose": rng.random(60), "count": rng.integers(0, 3, 60)})
    return table.assign(y=table.dose + table["count"])


@pytest.mark.parametrize(
    ("name", "declaration"),
    [("dose", (0, 2)), ("dose", stats.norm(0.5, 1)), ("dose", -3.0), ("count", Levels([0, 1, 7]))],
)
def test_distribution_far_outside_data_is_refused(name, declaration):
    study = Study(X=create_table(), y="y")
    study.set_input(name, declaration)
    for method in ("sobol", "morris"):
        with pytest.raises(
            InputError, match=f"values of '{name}'.*far outside the data.*set_input"
        ):
            study.run(method, 64)


def test_distribution_near_data_is_analysed_after_refusal():
    study = Study(X=create_table(), y="y", failed="drop")
    study.set_input("dose", (0, 5))
    with pytest.raises(InputError, match="far outside"):
        study.run("morris", 8)
    study.set_input("dose", (-0.05, 1.05))
    assert study.run("morris", 8).mu.sel(input="dose") == pytest.approx(1.1, abs=0.01)


@pytest.mark.parametrize("dose", [3, np.nan])
def test_row_far_outside_data_is_refused(dose):
    study = Study(X=create_table(), y="y")
    with pytest.raises(InputError, match=f"This row has 'dose' = {dose}, which is far outside"):
        study.explain({"dose": dose, "count": 1})
    assert study.explain({"dose": 1, "count": 1}).prediction == pytest.approx(2, abs=0.01)


def test_region_without_outputs_is_outside_data():
    table = create_table()
    study = Study(X=table.assign(y=table.y.where(table.dose < 0.5)), y="y", failed="drop")
    with pytest.raises(InputError, match=r"'dose'.*rows with a value of y range from"):
        study.run("sobol", 64)


def test_sparse_table_has_range():
    X = sparse.random(80, 4, 0.5, "csr", random_state=0)
    study = Study(X=X, y=X @ np.arange(4.0))
    with pytest.raises(InputError, match="'x2' = -1"):
        study.explain([0, 0, -1, 0])
