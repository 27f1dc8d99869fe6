"""Base samples of the designs. They do not depend on the grouping."""

from .._types import FloatArray
from ..inputs.sampler import Sampler
from .design import MatrixDesign
from .sequence import generate_random_points, generate_sobol_points


def generate_base_points(n: int, dimension_count: int, seed: int) -> tuple[FloatArray, FloatArray]:
    """Return the matrices A and B of a pick-freeze design, as points of the unit cube."""
    points = generate_sobol_points(n, 2 * dimension_count, seed)
    return points[:, :dimension_count], points[:, dimension_count:]


def build_sample_design(sampler: Sampler, n: int, seed: int) -> MatrixDesign:
    """Build the sample that the given-data methods share.

    It is pseudo-random: a Sobol' column is a function of the digits of pairs of other columns,
    which would attribute their interaction to an unused input.
    """
    points = generate_random_points(n, sampler.dimension_count, seed, "sample")
    return MatrixDesign(sampler.draw_rows(points))
