"""The Gaussian copula of a declared correlation matrix R (Nelsen, 2006), and its validation.

x_j = F_j^-1(Phi(z_j)) with z ~ N(0, R). Conditional draws condition z on the given normal scores.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import ndtr, ndtri

from ..._types import BoolArray, EncodedRows, FloatArray, IndexArray
from ...errors import InputError, LimitError, format_names
from ..marginals import Marginals, ParametricMarginals
from ..space import InputSpace
from .block import BlockModel, Chain
from .gaussians import GaussianMixture, round_to_grid

MAX_CORRELATED_INPUTS = 2000
_PARTICLE_COUNT = 64
_EPSILON = 1e-12
_FORMS = "a square matrix, a DataFrame labelled by input, or pairs such as {('a', 'b'): 0.8}"


def apply_correlation(space: InputSpace, correlation: Any) -> InputSpace:
    """Return ``space`` with the ``correlation`` of its normal scores, unless that is None.

    ``correlation`` is a matrix in the order of the inputs, a DataFrame labeled with some of their
    names, or ``{(a, b): r}``. Omitted pairs have correlation 0.
    """
    if correlation is None:
        return space
    if space.data is not None:
        raise InputError(
            "X is data, so its dependence is estimated from its rows. Omit correlation=. "
            "To state a correlation, declare the inputs, as in {'a': (0, 1), 'b': (0, 1)}."
        )
    if len(space) > MAX_CORRELATED_INPUTS:
        raise LimitError(
            f"A correlation can be stated for at most {MAX_CORRELATED_INPUTS:,} inputs, not "
            f"{len(space):,}. Pass a sample of the distribution as X instead."
        )
    matrix, names = _parse_correlation(space, correlation), space.names
    for i, j in np.argwhere(~(np.abs(matrix) <= 1 + 1e-9) | (np.diag(np.diag(matrix) - 1) < -1e-9)):
        raise InputError(
            f"The correlation of {names[i]!r} with {names[j]!r} is {matrix[i, j]:g}. It must be "
            "between -1 and 1, and 1 on the diagonal. Rescale a covariance matrix first."
        )
    for i, j in np.argwhere(np.abs(matrix - matrix.T) > 1e-8):
        raise InputError(
            f"The correlation of {names[i]!r} with {names[j]!r} is given as both "
            f"{matrix[i, j]:g} and {matrix[j, i]:g}. Make the matrix symmetric."
        )
    matrix = ((matrix + matrix.T) / 2).clip(-1, 1)
    np.fill_diagonal(matrix, 1)
    for j in np.flatnonzero(space.is_nominal & (np.count_nonzero(matrix, axis=0) > 1)):
        raise InputError(
            f"Input {names[j]!r} has levels with no order, so it cannot have a correlation. "
            "Use numeric levels, or pass rows of data as X."
        )
    values, vectors = np.linalg.eigh(matrix)
    if values[0] < -1e-10:
        worst = [names[j] for j in np.sort(np.argsort(-np.abs(vectors[:, 0]))[:3])]
        raise InputError(
            f"The correlation matrix is not positive semidefinite (eigenvalue {values[0]:.2g}). "
            f"Check the correlations among {format_names(worst)}; an omitted pair counts as 0."
        )
    return replace(space, correlation=matrix)


def _parse_correlation(space: InputSpace, correlation: Any) -> FloatArray:
    matrix, get_index = np.eye(len(space)), space.get_index
    try:
        if isinstance(correlation, pd.DataFrame) and [*correlation] != [*range(len(space))]:
            rows, columns = correlation.axes
            rows = columns if isinstance(rows, pd.RangeIndex) else rows
            if sorted(map(str, rows)) != sorted(map(str, columns)):
                raise InputError("The correlation's rows and columns must name the same inputs.")
            cells = np.ix_([*map(get_index, rows)], [*map(get_index, columns)])
            matrix[cells] = correlation.to_numpy(float)
        elif isinstance(correlation, Mapping):
            if not all(isinstance(pair, tuple) for pair in correlation):
                raise TypeError
            pairs = {(get_index(a), get_index(b)): r for (a, b), r in correlation.items()}
            for (i, j), r in pairs.items():
                matrix[i, j], matrix[j, i] = r, pairs.get((j, i), r)
        else:
            matrix = np.array(correlation, float)
    except InputError as error:
        raise InputError(f"In the correlation: {error}") from None
    except (TypeError, ValueError):
        raise InputError(f"The correlation must be {_FORMS}, and hold numbers.") from None
    if matrix.shape != (len(space),) * 2:
        raise InputError(
            f"There are {len(space)} inputs, but the correlation has shape {matrix.shape}. "
            f"Pass {_FORMS}."
        )
    return matrix


class GaussianCopula(BlockModel):
    """The joint distribution of ``columns`` under ``space.correlation``.

    A given discrete value fixes only an interval of its score. That case uses importance
    resampling: particles in the intervals are weighted by likelihood, like mixture components.
    """

    def __init__(self, space: InputSpace, columns: IndexArray) -> None:
        assert space.correlation is not None
        self._has_discrete_inputs = not space.is_continuous[columns].all()
        count, s = _PARTICLE_COUNT if self._has_discrete_inputs else 1, len(columns)
        self.dimension_count = s + self._has_discrete_inputs
        self.cells_per_draw = count * self.dimension_count
        matrix = space.correlation[np.ix_(columns, columns)] + 2e-10 * np.eye(s)
        self._gaussians = GaussianMixture.from_covariance(matrix, count)
        # The particles' relative positions within the intervals form a Latin hypercube.
        offsets = np.tile((np.arange(count)[:, None] + 0.5) / count, s)
        self._particle_offsets = np.random.default_rng(0).permuted(offsets, axis=0)
        self._marginal_sets: list[tuple[IndexArray, Marginals]] = []
        for members, marginals in space.marginal_sets:
            _, in_block, in_set = np.intersect1d(columns, members, return_indices=True)
            if len(in_block):
                self._marginal_sets.append((in_block, marginals.select_columns(in_set)))

    def draw_chain(self, rows: EncodedRows, chain: Chain, u: FloatArray) -> EncodedRows:
        z = self._to_normal_scores(rows)
        # Particles follow the marginal density, so divide it out of the likelihood.
        log_given = chain.kept @ (z * z / 2).swapaxes(1, 2)
        u = u if self._has_discrete_inputs else np.hstack([np.full((len(u), 1), 0.5), u])
        scores = self._gaussians.draw_chain(z, chain, u[:, 0], ndtri(u[:, 1:]), log_given)[0]
        return self._to_input_values(scores)

    def draw_for_masks(self, rows: EncodedRows, kept: BoolArray, u: FloatArray) -> EncodedRows:
        if self._has_discrete_inputs:
            return super().draw_for_masks(rows, kept, u)
        z, _, matrix = self._gaussians.draw_unconditional(0, ndtri(u))
        delta, slots = self._to_normal_scores(rows)[:, 0] - z, np.zeros((len(rows), *kept.shape))
        for slot in np.flatnonzero(~kept.all(axis=1)):
            mask, free = kept[slot], np.flatnonzero(~kept[slot])
            gain = np.zeros((len(mask), len(free)))
            gain[mask] = np.linalg.solve(matrix[np.ix_(mask, mask)], matrix[np.ix_(mask, free)])
            if 2 * len(free) < len(mask):
                scores = round_to_grid(z[:, free] + delta @ gain)
                slots[:, slot, free] = self._to_input_values(scores, free)
            else:
                full_gain = np.zeros(matrix.shape)
                full_gain[:, free] = gain
                slots[:, slot] = self._to_input_values(round_to_grid(z + delta @ full_gain))
        return slots

    def _to_normal_scores(self, rows: EncodedRows) -> FloatArray:
        """Return the normal scores of each particle, shape ``(n, particles, columns)``."""
        z = np.empty((len(rows), *self._particle_offsets.shape))
        for j, marginals in self._marginal_sets:
            x = rows[:, j]
            if (normal := _get_normal_parameters(marginals)) is not None:
                z[..., j] = ((x - normal[0]) / normal[1])[:, None]
                continue
            ranks = marginals.cdf(x)[:, None]
            if self._has_discrete_inputs:
                lower = marginals.cdf(x, strict=True)[:, None]
                ranks = ranks + (lower - ranks) * self._particle_offsets[:, j]
            z[..., j] = ndtri(ranks.clip(_EPSILON, 1 - _EPSILON))
        return z

    def _to_input_values(self, z: FloatArray, subset: IndexArray | None = None) -> FloatArray:
        """Convert the scores of all columns, or of a ``subset``, to input values in place."""
        flat = z.reshape(-1, z.shape[-1])
        for members, marginals in self._marginal_sets:
            j: IndexArray | slice = slice(None) if len(self._marginal_sets) == 1 else members
            if subset is not None:
                j = np.flatnonzero(np.isin(subset, members))
                if len(j) == 0:
                    continue
                marginals = marginals.select_columns(members.searchsorted(subset[j]))
            if (normal := _get_normal_parameters(marginals)) is not None:
                flat[:, j] *= normal[1]
                flat[:, j] += normal[0]
            else:
                flat[:, j] = marginals.quantile(ndtr(flat[:, j]).clip(_EPSILON, 1 - _EPSILON))
        return z


def _get_normal_parameters(marginals: Marginals) -> FloatArray | None:
    """Return ``(means, sds)`` if the marginals are normal, and so linear in their scores."""
    if isinstance(marginals, ParametricMarginals) and marginals.family is stats.norm:
        return marginals.parameters.T
    return None
