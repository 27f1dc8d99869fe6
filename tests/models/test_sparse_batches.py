import numpy as np
import pytest
from scipy import sparse

from gsa_widgets.designs.pick_freeze import PickFreezeDesign, TrajectoryDesign
from gsa_widgets.inputs.grouping import Grouping
from gsa_widgets.inputs.read import read_space
from gsa_widgets.models.sparse_batches import build_model_batch


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_array])
def test_batch_equals_design_rows_and_stores_no_zeros(container):
    rng = np.random.default_rng(0)
    X = rng.random((6, 600)) * (rng.random((6, 600)) < 0.05)
    space = read_space(container(X))
    grouping = Grouping.from_groups(space, {"pair": ["x0", "x300"]})
    order = rng.random((3, len(grouping))).argsort(axis=1)
    for design in (
        PickFreezeDesign(X[:3], X[3:], grouping, True),
        TrajectoryDesign(X[:3], X[3:], grouping, order),
    ):
        for index in (np.arange(len(design)), np.arange(3, 40), np.arange(5, len(design), 211)):
            batch, rows = build_model_batch(space, design, index), design.build_rows(index)
            assert type(batch) is container and batch.nnz == np.count_nonzero(rows)
            np.testing.assert_array_equal(batch.toarray(), rows)
