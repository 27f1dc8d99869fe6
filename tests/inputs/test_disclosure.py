import numpy as np
import pandas as pd
from scipy import sparse

from gsa_widgets import Levels, Study
from gsa_widgets.inputs.disclosure import is_disclosable, mask_values

COLUMN = np.r_[[0.0] * 5, 1, 2, 3, 4, 10, 20, 30, 40, 50, 60, 100]


def test_values_that_fewer_than_five_rows_share_become_means():
    for X in (COLUMN[:, None], sparse.csr_array(COLUMN[:, None])):
        space = Study(X=X).inputs
        assert is_disclosable(space, 0, [0, 1, np.nan]).tolist() == [True, False, True]
        masked = mask_values(space, 0, [0, 1, 10, 100, np.nan])
        np.testing.assert_array_equal(masked, [0, 4, 4, 50, np.nan])


def test_column_with_four_values_discloses_none():
    space = Study(X=np.r_[1, 2, 3, 4, [np.nan] * 6][:, None]).inputs
    assert np.isnan(mask_values(space, 0, [1, 4])).all()


def test_declared_values_are_exempt():
    study = Study(X=pd.DataFrame({"a": COLUMN, "b": COLUMN}))
    study.set_input("a", Levels([1, 7]))
    study.set_input("b", (0, 500))
    assert is_disclosable(study.inputs, 0, [1, 7, 2]).tolist() == [True, True, False]
    assert is_disclosable(study.inputs, 1, [123.4, 100]).tolist() == [True, False]
    assert is_disclosable(Study(X={"a": (0, 1)}).inputs, 0, 0.5)
