import numpy as np
import pandas as pd
import pytest
from exact import create_uniform_inputs

from gsa_widgets import InputError, LimitError, Study, groups


def test_mixed_columns_cluster_in_any_position():
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 600))
    town = rng.integers(0, 12, 600)
    X = pd.DataFrame(
        {
            "a": a,
            "town": town.astype(str),
            "b": b,
            "incomplete": np.where(c > 0, np.nan, -np.exp(a + 0.1 * b)),
            "county": (town % 3).astype(str),
            "id": rng.permutation(600).astype(str),
            "rent": town % 3 + 0.1 * c,
            "constant": 1,
        }
    ).join(pd.get_dummies(rng.choice(["p", "q", "r"], 600)))
    assert Study(X=X, groups=groups.clusters(0.9)).groups == {
        "a + incomplete": ["a", "incomplete"],
        "town + 2 more": ["town", "county", "rent"],
        "p + 2 more": ["p", "q", "r"],
    }


def test_clusters_rejects_invalid_arguments():
    with pytest.raises(LimitError, match=r"groups\.adjacent"):
        Study(X=np.zeros((3, 6000), np.int8), groups=groups.clusters(0.9))
    with pytest.raises(InputError, match="declaration"):
        Study(X=create_uniform_inputs(3), groups=groups.clusters(0.9))
    with pytest.raises(InputError, match="between 0 and 1"):
        groups.clusters(90)
