import numpy as np
import pytest
from scipy import stats

from gsa_widgets.designs.base_rows import generate_base_points
from gsa_widgets.designs.sequence import (
    MAX_SOBOL_COLUMNS,
    generate_random_points,
    generate_sobol_points,
)


@pytest.mark.parametrize(
    ("input_count", "seed", "row", "column", "a", "b"),
    [
        (1, 0, 0, 0, 0.9581339390715584, 0.7439816585974768),
        (3, 0, 5, 2, 0.05045083339791745, 0.3032415894558653),
        (8, 7, 1000, 3, 0.0014345479430630803, 0.5322772647487),
        (100, 1, 4099, 99, 0.24473885784391314, 0.7178960744058713),
        (200, 1099511627776, 17, 150, 0.5918998866109177, 0.27080626774796934),
        (300, 0, 2, 299, 0.8089120501225792, 0.8548739532660882),
    ],
)
def test_base_points_never_change(input_count, seed, row, column, a, b):
    """Saved studies and exported designs depend on these exact values."""
    assert [matrix[row, column] for matrix in generate_base_points(row + 1, input_count, seed)] == [
        a,
        b,
    ]


def test_random_points_never_change():
    assert generate_random_points(10, 4, 3, "sample")[9, 3] == 0.29574369121687816


@pytest.mark.parametrize("generate_points", [generate_sobol_points, generate_random_points])
def test_shorter_sequence_is_prefix_of_longer(generate_points):
    long = generate_points(700, MAX_SOBOL_COLUMNS + 3, 5, "base")
    for n in (1, 2, 100, 256):
        assert np.array_equal(generate_points(n, MAX_SOBOL_COLUMNS + 3, 5, "base"), long[:n])
    assert ((long > 0) & (long < 1)).all()


def test_aligned_sobol_blocks_are_stratified():
    for block in np.split(generate_sobol_points(256, 40, 1), 4):
        assert (np.sort((block * 64).astype(int), axis=0) == np.arange(64)[:, None]).all()
        squares = (block[:, :2] * 8).astype(int) @ [8, 1]
        assert len(set(squares)) == 64


def test_scrambled_points_are_uniform_with_independent_columns():
    points = np.array([generate_sobol_points(4, 2, seed)[[0, 3]].ravel() for seed in range(400)])
    assert min(stats.kstest(column, "uniform").pvalue for column in points.T) > 0.001
    assert abs(np.corrcoef(points[:, 0], points[:, 1])[0, 1]) < 0.15


def test_variance_of_mean_matches_nested_scrambling():
    """Each point is independently uniform in its stratum, so the variance is 1 / (12 n^3)."""
    errors = np.array(
        [generate_sobol_points(64, 8, seed).mean(axis=0) - 0.5 for seed in range(100)]
    )
    assert np.mean(errors**2) * 12 * 64**3 == pytest.approx(1, abs=0.2)
    assert abs(stats.kurtosis(errors.ravel())) < 1


def test_seeds_and_streams_differ():
    draws = [
        generate_sobol_points(8, 2, 0),
        generate_sobol_points(8, 2, 1),
        generate_sobol_points(8, 2, 0, "other"),
    ]
    assert len(np.unique(draws)) == 48
