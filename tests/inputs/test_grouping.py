import numpy as np
import pytest
from exact import create_uniform_inputs, linear_model
from scipy import sparse

from gsa_widgets import InputError, Study, groups


def test_groups_are_ordered_by_first_input():
    study = Study(
        linear_model, create_uniform_inputs(5), groups={"late": ["x4", "x1"], "renamed": "x2"}
    )
    assert list(study.run("morris").input.values) == ["x0", "late", "renamed", "x3"]
    assert study.groups == {"late": ["x1", "x4"], "renamed": ["x2"]}


@pytest.mark.parametrize(
    ("invalid", "message"),
    [
        ({"g": ["x0", "x11"]}, "group 'g'.*Unknown input 'x11'. Did you mean 'x1'"),
        ({"g": ["x0"], "h": ["x1", "x0"]}, "'x0' is in both 'g' and 'h'"),
        ({"g": []}, "'g' is empty"),
        ({"x2": ["x0", "x1"]}, "'x2' has the name of an input"),
        (["x0", "x1"], "must be a dict"),
        (groups.adjacent(0.9), "reads correlations from data"),
    ],
)
def test_invalid_groups_raise_and_leave_study_unchanged(invalid, message):
    study = Study(linear_model, create_uniform_inputs(3), groups={"ab": ["x0", "x1"]})
    study.run("morris")
    with pytest.raises(InputError, match=message):
        study.groups = invalid
    assert study.groups == {"ab": ["x0", "x1"]}
    assert list(study.results) == ["morris"]


@pytest.mark.parametrize(
    ("d", "size", "sizes"),
    [
        (5, 2, [2, 2, 1]),
        (6, 3, [3, 3]),
        (3, 10, [3]),
        (405, 200, [200, 205]),
        (420, 200, [200, 200, 20]),
    ],
)
def test_blocks_have_expected_sizes(d, size, sizes):
    assert (
        list(Study(X=create_uniform_inputs(d), groups=groups.blocks(size)).grouping.sizes) == sizes
    )


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_adjacent_splits_where_neighbours_stop_correlating(container):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 500))
    X = np.column_stack([a, -a, np.ones(500), a + 0.3 * noise, b, b])
    X[:5, 5] = np.nan
    X = container(X + 10)
    assert Study(X=X, groups=groups.adjacent(0.9)).grouping.names == ("x0..x3", "x4..x5")
    assert Study(X=X, groups=groups.adjacent(0.98)).grouping.names == ("x0..x2", "x3", "x4..x5")
