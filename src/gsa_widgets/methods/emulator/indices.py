"""The Sobol indices of an emulator's members and of their posterior draws.

Each member is integrated on its own pick-freeze rows, so their spread includes the integration
error. With independent inputs, the control variate of `quadrature` removes nearly all of it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from ..._threads import limit_blas_threads
from ..._types import EncodedRows, FloatArray, IndexArray
from ...designs.conditional import ConditionalSubsetDesign
from ...designs.sequence import generate_sobol_points
from ...inputs.sampler import Sampler
from ..context import AnalysisContext
from .design import build_candidates
from .model import MEMBER_COUNT, Emulator
from .quadrature import SeparableApproximation

#: A member's function for each component.
_Member: TypeAlias = list[SeparableApproximation]

#: A control variate that misses a larger share of a member's variance is not used.
_MAX_RESIDUAL_SHARE = 0.01
#: The base rows of each member, with and without the control variate.
_BASE_ROWS, _UNCONTROLLED_BASE_ROWS, _MIN_BASE_ROWS = 512, 2048, 128
#: The base rows are halved until a member evaluates at most this many kernel factors.
_MAX_KERNEL_FACTORS = 6e8
#: Only the strongest pairs get rows, and so intervals, of their own.
_MAX_SAMPLED_PAIRS, _MIN_PAIR_SHARE = 16, 1e-3


@dataclass(frozen=True, eq=False)
class IndexDraws:
    """The variance of the scores, and its parts, as matrices between the components.

    ``covariances`` has the shape ``(members, 1 + draws, parts, components, components)``. The parts
    are the whole, each of the indices in ``names`` for every group, and the sampled ``pairs``.
    """

    names: tuple[str, ...]
    covariances: FloatArray
    pairs: IndexArray
    #: All pairs' variances in each component, from the control variate alone. None if dependent.
    pair_variances: FloatArray | None


@limit_blas_threads()
def draw_indices(
    context: AnalysisContext, emulator: Emulator, regions: Sequence[Sampler] = ()
) -> IndexDraws:
    """Integrate over the inputs' distribution or, for each member, over one of ``regions``."""
    group_count, is_dependent = len(context.grouping), context.is_dependent or bool(regions)
    members = [
        [*map(SeparableApproximation, expansions)]
        for expansions in zip(*(x.expansions for x in emulator.components), strict=True)
    ]
    pairs, pair_variances, exact = np.empty((2, 0), int), None, None
    if not is_dependent:
        pairs, pair_variances, exact = _integrate_approximations(context, emulator, members)

    names = ("S1", "ST", "ST_swap") if _has_swaps(context) else ("S1", "ST")
    slot_count = 2 + group_count * (len(names) if is_dependent else 1) + pairs.shape[1]
    n = _UNCONTROLLED_BASE_ROWS if exact is None else _BASE_ROWS
    factor_count = slot_count * len(emulator.y) * len(context.space) * len(emulator.components)
    while n > _MIN_BASE_ROWS and n * factor_count > _MAX_KERNEL_FACTORS:
        n //= 2
    shape = n * MEMBER_COUNT, 2 * context.sampler.dimension_count
    points = np.split(
        generate_sobol_points(*shape, context.seed, "emulator integral"), MEMBER_COUNT
    )
    covariances = []
    for i, member in enumerate(members):
        context.raise_if_cancelled()
        sampled = replace(context, sampler=regions[i]) if regions else context
        rows = _build_rows(sampled, points[i], pairs, _has_swaps(context))
        y = _evaluate_member(emulator, member, rows).reshape(n, slot_count, -1, len(member))
        estimates = _estimate_covariances(y.transpose(2, 1, 3, 0), group_count, pairs, is_dependent)
        if exact is not None:
            diagonal = np.arange(len(member))
            estimates[..., diagonal, diagonal] += exact[i].T - estimates[0][:, diagonal, diagonal]
        covariances.append(estimates[1:])
    return IndexDraws(names, np.array(covariances), pairs, pair_variances)


def _evaluate_member(emulator: Emulator, member: _Member, rows: EncodedRows) -> FloatArray:
    """Return the control variate, mean and draws, shape ``(rows, 2 + draws, components)``."""
    chunks = emulator.iter_functions(rows)
    return np.vstack([np.dstack([x.evaluate_with_expansion(f) for x in member]) for f in chunks])


def _integrate_approximations(
    context: AnalysisContext, emulator: Emulator, members: list[_Member]
) -> tuple[IndexArray, FloatArray, FloatArray | None]:
    """Return the pairs to sample, all pairs' variances, and the control variates' exact parts.

    The last is None if the approximations are too far from the members to control their error.
    """
    integrals = [
        [x.compute_variances(emulator.basis, context.grouping) for x in m] for m in members
    ]
    exact, by_pair = (np.array([[x[i] for x in member] for member in integrals]) for i in (0, 1))
    pair_variances = np.median(by_pair, axis=0)
    pairs = _select_pairs(pair_variances, np.median(exact[..., 0], axis=0))
    rows = build_candidates(context)[:_BASE_ROWS]  # They are dense in the tails.
    for member in members:
        approximation, mean = _evaluate_member(emulator, member, rows).swapaxes(0, 1)[:2]
        if ((approximation - mean).var(axis=0) > _MAX_RESIDUAL_SHARE * mean.var(axis=0)).any():
            return pairs, pair_variances, None
    return pairs, pair_variances, np.concatenate([exact, by_pair[..., *pairs]], axis=2)


def _has_swaps(context: AnalysisContext) -> bool:
    """Under a constraint, a swap may be a row at which the model is not defined."""
    return context.is_dependent and context.space.constraint is None


def _select_pairs(pair_variances: FloatArray, variances: FloatArray) -> IndexArray:
    pairs = np.array(np.triu_indices(pair_variances.shape[1], 1))
    shares = (pair_variances[:, *pairs] / variances[:, None].clip(1e-300)).max(axis=0)
    strongest = np.argsort(-shares, kind="stable")[:_MAX_SAMPLED_PAIRS]
    return pairs[:, strongest[shares[strongest] > _MIN_PAIR_SHARE]]


def _build_rows(
    context: AnalysisContext, points: FloatArray, pairs: IndexArray, has_swaps: bool
) -> EncodedRows:
    """Build blocks of A, B, and A with each group redrawn.

    Then follow A with each pair redrawn or, under dependence, with each group kept and swapped.
    """
    identity = np.eye(len(context.grouping), dtype=bool)
    others = identity if context.is_dependent else ~identity[pairs].any(axis=0)
    design = ConditionalSubsetDesign(
        context.sampler,
        context.grouping,
        base_points=points[:, : points.shape[1] // 2],
        redraw_points=points[:, points.shape[1] // 2 :],
        probe_groups=np.empty((len(points), 0), int),
        is_swappable=np.ones(len(identity), bool),
        kept_masks=np.vstack([~identity, others]),
        has_swaps=has_swaps,
    )
    return design.build_rows(np.arange(len(design)))


def _estimate_covariances(
    y: FloatArray, group_count: int, pairs: IndexArray, is_dependent: bool
) -> FloatArray:
    """Apply Saltelli's and Jansen's estimators to ``(functions, slots, components, blocks)``."""
    y = np.ascontiguousarray(y - y[:, :2].mean(axis=(1, 3), keepdims=True))
    a, b, redrawn, others = np.split(y, [1, 2, 2 + group_count], axis=1)

    def average_products(left: FloatArray, right: FloatArray) -> FloatArray:
        return left @ right.swapaxes(2, 3) / y.shape[3]

    variance, changes = (average_products(a, a) + average_products(b, b)) / 2, redrawn - a
    total = average_products(changes, changes) / 2
    if is_dependent:
        kept, swapped = np.split(others, [group_count], axis=1)
        parts = [
            average_products(a, kept - b),
            total,
            average_products(swapped - a, swapped - a) / 2,
        ]
    else:
        contrasts = others - a - changes[:, pairs[0]] - changes[:, pairs[1]]
        parts = [average_products(b, changes), total, average_products(b, contrasts)]
    return np.concatenate([variance, *parts], axis=1)
