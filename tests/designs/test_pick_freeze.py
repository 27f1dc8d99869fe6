import numpy as np
import pandas as pd
import pytest

from gsa_widgets.designs.design import MatrixDesign
from gsa_widgets.designs.hashing import CellHasher
from gsa_widgets.designs.pick_freeze import PickFreezeDesign, TrajectoryDesign
from gsa_widgets.inputs.grouping import Grouping


def build_reference_rows(design):
    """Build every row of ``design`` with explicit loops."""
    labels, rows = design.grouping.labels, []
    for i, (a, b) in enumerate(zip(design.base, design.other, strict=True)):
        if isinstance(design, TrajectoryDesign):
            rows += [
                np.where(np.isin(labels, design.order[i, :t]), b, a)
                for t in range(design.block_size)
            ]
            continue
        rows += [a] + [np.where(labels == g, b, a) for g in range(len(design.grouping))]
        rows += [
            np.where(labels == g, a, b) for g in range(len(design.grouping))
        ] * design.has_reverse_swaps
        rows += [b] * design.has_other_row
    return np.array(rows)


@pytest.mark.parametrize(("d", "group_count"), [(1, 1), (6, 6), (9, 4), (600, 600), (600, 3)])
@pytest.mark.parametrize("kind", ["pick-freeze", "reverse swaps", "no B row", "trajectories"])
def test_rows_and_keys_match_reference_construction(kind, d, group_count):
    rng = np.random.default_rng(d)
    labels = pd.factorize(rng.permutation(np.arange(d) % group_count))[0]
    grouping = Grouping(tuple(map(str, range(group_count))), labels)
    base, other = rng.integers(0, 3, (2, 3, d), dtype=np.int8)
    if kind == "trajectories":
        design = TrajectoryDesign(
            base, other, grouping, np.argsort(rng.random((3, group_count)), axis=1)
        )
    else:
        design = PickFreezeDesign(
            base, other, grouping, kind == "reverse swaps", kind != "no B row"
        )
    expected = build_reference_rows(design)
    assert len(design) == len(expected)
    all_rows = np.arange(len(design))
    subsets = [all_rows[rng.random(len(design)) < fraction] for fraction in (0.05, 0.3, 0.8)]
    for index in [all_rows, all_rows[2:9], all_rows[-1:], *filter(len, subsets)]:
        np.testing.assert_array_equal(design.build_rows(index), expected[index], strict=True)
    hasher = CellHasher(rng.integers(0, 2**63, d, dtype=np.uint64))
    keys = design.compute_keys(hasher)
    np.testing.assert_array_equal(keys, MatrixDesign(expected).compute_keys(hasher))
    assert len(np.unique(keys)) == len(np.unique(expected, axis=0))
