"""The methods that read the data, and the advice, on rows that are not independent."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

from gsa_widgets import Study


def create_subject_table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(20, 4)).repeat(8, axis=0), columns=list("abcy"))
    return table.assign(y=table.y + 0.1 * rng.normal(size=160), visit=np.arange(160) % 8)


def create_walk_table():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(150, 4)).cumsum(0), columns=[*"abcy"])


@pytest.mark.parametrize("create_table", [create_subject_table, create_walk_table])
def test_given_data_methods_and_advice_find_nothing_in_noise(create_table):
    study = Study(X=create_table(), y="y")
    for method in ("forest", "delta", "pawn", "linear", "pearson"):
        result = study.run(method)
        assert "matters" not in result.verdict.values and "not independent" in result.notes
    advice = study.advise()
    assert not advice.chosen and "describe noise" in advice["forest"].reason


def test_signal_keeps_its_verdict():
    table = create_subject_table()
    result = Study(X=table.assign(y=3 * table.a + 0.5 * table.y), y="y").run("delta")
    assert result.input[result.verdict == "matters"].values.tolist() == ["a"]


def test_splitter_overrides_validation_of_given_data_methods():
    study = Study(X=create_subject_table(), y="y", cv=KFold(3, shuffle=True, random_state=0))
    assert "matters" in study.run("forest").verdict.values
