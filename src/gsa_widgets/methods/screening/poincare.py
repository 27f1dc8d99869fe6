"""Poincare constants: the least C with ``Var g(X) <= C * E[g'(X)**2]`` for every function g.

Without a closed form, C is the inverse spectral gap (Roustant, Barthe and Iooss, 2017).
"""

import numpy as np
from scipy.linalg import eigh_tridiagonal
from scipy.special import expit

from ..._types import FloatArray
from ...designs.trajectories import compute_nonmissing_fraction
from ...inputs.marginals import ParametricMarginals, UniformMarginals
from ...inputs.space import InputSpace

#: For a scale of 1.
_CLOSED_FORMS = {"uniform": np.pi**-2, "norm": 1.0, "expon": 4.0, "laplace": 4.0, "logistic": 4.0}
_DECLARED_GRID = expit(np.linspace(-20, 20, 801))
#: Data is read as a histogram. On a finer grid, random gaps between rows would look real.
_DATA_GRID = np.linspace(0, 1 - 1e-12, 33)


def compute_poincare_constants(space: InputSpace) -> FloatArray:
    """Return the constant of each continuous input's non-missing values; 0 for other inputs."""
    constants, nonmissing = np.zeros(len(space)), compute_nonmissing_fraction(space)
    for columns, marginals in space.marginal_sets:
        if isinstance(marginals, UniformMarginals):
            constants[columns] = _CLOSED_FORMS["uniform"] * (marginals.high - marginals.low) ** 2
        elif isinstance(marginals, ParametricMarginals) and marginals.family.name in _CLOSED_FORMS:
            scale = marginals.parameters[:, -1]
            constants[columns] = _CLOSED_FORMS[marginals.family.name] * scale**2
        elif (continuous := np.flatnonzero(space.is_continuous[columns])).size:
            grid = _DECLARED_GRID if isinstance(marginals, ParametricMarginals) else _DATA_GRID
            probabilities = np.outer(grid, nonmissing[columns[continuous]])
            nodes = marginals.select_columns(continuous).quantile(probabilities).T.astype(float)
            constants[columns[continuous]] = [_compute_inverse_gap(x, grid) for x in nodes]
    return constants


def _compute_inverse_gap(x: FloatArray, probabilities: FloatArray) -> float:
    """Return the inverse spectral gap of the density that is flat between the quantiles ``x``."""
    width = x[-1] - x[0]
    if not width > 0:
        return 0.0
    cell_mass, steps = np.diff(probabilities), np.diff(x) / width
    mass = (np.append(cell_mass, 0) + np.append(0, cell_mass)) / 2
    is_distinct = steps > 1e-6 * np.median(steps[steps > 0])
    mass = np.bincount(np.append(0, is_distinct.cumsum()), mass)
    stiffness = cell_mass[is_distinct] / steps[is_distinct] ** 2
    # Posed on the steps between quantiles, the problem has no zero eigenvalue to tell from the gap.
    diagonal = stiffness * (1 / mass[:-1] + 1 / mass[1:])
    off_diagonal = -np.sqrt(stiffness[:-1] * stiffness[1:]) / mass[1:-1]
    gap = eigh_tridiagonal(diagonal, off_diagonal, True, "i", (0, 0), tol=1e-12)[0]
    return float(width**2 / gap)
