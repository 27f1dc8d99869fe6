import numpy as np
import pandas as pd
import pytest
from exact import create_uniform_inputs
from scipy import stats

from gsa_widgets import Levels, Study
from gsa_widgets.designs.base_rows import generate_base_points
from gsa_widgets.methods.variance.batch_means import Batches
from gsa_widgets.methods.variance.pce_basis import PCEBasis
from gsa_widgets.methods.variance.pce_regression import PCERegression
from gsa_widgets.methods.variance.pce_univariate import build_univariate_basis

DECLARED = {
    "range": (-1e9, 1e9),
    "normal": stats.norm(1e6, 1),
    "heavy": stats.cauchy(),
    "counts": stats.poisson(0.7),
    "text": Levels(list("abc")),
    "fixed": (3, 3),
}
DATA = pd.DataFrame(
    {
        "gaps": np.where(np.arange(700) % 7, np.arange(700.0) ** 2, np.nan),
        "rare": np.arange(700) < 3,
        "names": [f"name {k % 40}" for k in range(700)],
        "narrow": np.linspace(0, 1, 700, dtype=np.float32),
    }
)


@pytest.mark.parametrize("inputs", [DECLARED, DATA], ids=["declared", "data"])
def test_univariate_functions_are_orthonormal(inputs):
    basis = build_univariate_basis(Study(X=inputs).inputs)
    # Steps that shrink towards the ends, so that the tails are counted.
    edges = stats.arcsine.ppf(np.linspace(0, 1, 2**17 + 1))
    u = np.repeat((edges[1:, None] + edges[:-1, None]) / 2, len(basis.function_counts), axis=1)
    for values, count in zip(basis.evaluate_functions(u), basis.function_counts, strict=True):
        with_constant = np.column_stack([np.ones(len(u)), values[:, :count]])
        gram = with_constant.T * np.diff(edges) @ with_constant
        np.testing.assert_allclose(gram, np.eye(count + 1), atol=0.02)


def test_discrete_input_has_one_function_fewer_than_levels():
    basis = build_univariate_basis(Study(X=DECLARED).inputs)
    assert basis.function_counts[[0, 4, 5]].tolist() == [16, 2, 0]


@pytest.mark.parametrize("groups", [None, {"g": ["x0", "x2"]}])
def test_differences_match_swapped_rows(groups):
    study = Study(X=create_uniform_inputs(4), groups=groups)
    basis = PCEBasis.from_space(study.inputs, study.grouping, 90)
    a, b = generate_base_points(9, 4, 0)
    assert basis.group_terms.shape[1] <= 90
    for group, differences in enumerate(basis.evaluate_pick_freeze(a, b).differences):
        terms = basis.evaluate_pick_freeze(a, np.where(study.grouping.labels == group, b, a))
        expected = terms.b - terms.a
        np.testing.assert_allclose(differences, expected[basis.group_terms[group]], atol=1e-12)
        assert not np.delete(expected, basis.group_terms[group], axis=0).any()


def test_fit_recovers_sparse_expansion_out_of_fold():
    study = Study(X=create_uniform_inputs(4))
    basis = PCEBasis.from_space(study.inputs, study.grouping, 60)
    expected = np.zeros((len(basis), 1))
    pair = np.flatnonzero(basis.interaction_order == 2)[0]
    expected[[1, 6, pair]] = [[1], [-0.5], [0.25]]
    points, batches = generate_base_points(256, 4, 0), Batches.from_blocks(np.arange(256))
    regression = PCERegression(basis, points, batches, is_reused=False)
    differences = regression.predict_values(np.repeat(expected[:, None], 4, axis=1)).differences
    fitted = regression.fit_coefficients(differences)
    np.testing.assert_allclose(fitted.mean(axis=1), expected, atol=1e-3)

    differences[..., :64] += 1
    np.testing.assert_allclose(
        regression.fit_coefficients(differences)[:, 0], fitted[:, 0], atol=1e-8
    )
