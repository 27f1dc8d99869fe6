"""Name the proxies and the near duplicates among dependent inputs, from the rows of the data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._threads import limit_blas_threads
from ..._types import FloatArray, IndexArray
from ...designs.population import Population, get_population
from ...inputs.dependence.association import compute_associations
from ...results.verdicts import MATTERS, MAX_NEGLIGIBLE_SHARE, PROXY, REDUNDANT
from ..context import AnalysisContext

_MIN_PROXY_ASSOCIATION, _MIN_DUPLICATE_ASSOCIATION = 0.5, 0.95
#: An association must also be this many standard errors from 0.
_MIN_STANDARD_ERRORS = 4
#: An input with a smaller upper bound than this is as good as unread.
_MAX_UNREAD_RELIANCE = 0.002
_MAX_ROWS, _MAX_COLUMNS = 2000, 384


def assign_roles(
    context: AnalysisContext, arrays: Mapping[str, FloatArray], verdicts: Any
) -> dict[str, Any]:
    """Return ``role``, and the ``related_input``: what a proxy stands for, or the one to keep."""
    value, grouping = np.nan_to_num(arrays["reliance"]), context.grouping
    population = get_population(context.sampler, context.seed)
    matters, is_unread = verdicts == MATTERS, arrays["reliance_high"] < _MAX_UNREAD_RELIANCE
    columns = _select_columns(population, (value * matters).max(axis=1)[grouping.labels])
    x, is_nominal = population.rows[:_MAX_ROWS, columns], population.is_nominal[columns]
    associations = compute_associations(x.astype(float), is_nominal)
    associations[associations < _MIN_STANDARD_ERRORS / np.sqrt(len(x))] = 0
    groups = grouping.labels[columns]
    # A fine category determines a coarse one or a number without being a duplicate of it.
    kinds = np.array(
        [len(np.unique(c)) if flag else 0 for c, flag in zip(x.T, is_nominal, strict=True)]
    )
    is_duplicate = (associations >= _MIN_DUPLICATE_ASSOCIATION) & (kinds == kinds[:, None])
    is_duplicate &= (grouping.sizes[groups] == 1) & (grouping.sizes[groups, None] == 1)
    np.fill_diagonal(is_duplicate, False)

    roles, related = np.full((2, *value.shape), "", object)
    names = np.array(grouping.names, object)
    for k in range(value.shape[1]):
        drivers = np.flatnonzero(matters[groups, k])
        drivers = drivers[np.argsort(-value[groups[drivers], k], kind="stable")]
        if not len(drivers):
            continue
        strengths = associations[:, drivers]
        proxies = np.flatnonzero(strengths.max(axis=1) >= _MIN_PROXY_ASSOCIATION)
        proxies = proxies[is_unread[groups[proxies], k]]
        roles[groups[proxies], k] = PROXY
        related[groups[proxies], k] = names[groups[drivers[strengths[proxies].argmax(axis=1)]]]
        for i in drivers:
            members: IndexArray = np.flatnonzero(is_duplicate[i] & (roles[groups, k] == ""))
            # A model may read the differences between the members, which keeping one would lose.
            lost_sds = np.sqrt(
                value[groups[members], k] * (1 - associations[i, members] ** 2).clip(0)
            )
            is_replaceable = lost_sds.sum() ** 2 <= MAX_NEGLIGIBLE_SHARE
            if len(members) and is_replaceable and not roles[groups[i], k]:
                members = groups[np.r_[i, members]]
                roles[members, k], related[members, k] = REDUNDANT, names[groups[i]]
    return {"role": roles.astype(str), "related_input": related.astype(str)}


@limit_blas_threads()
def _select_columns(population: Population, scores: FloatArray) -> IndexArray:
    """Return all the columns or, of many, the drivers and those most correlated with them."""
    if len(scores) <= _MAX_COLUMNS:
        return np.arange(len(scores))
    count = min(int(np.count_nonzero(scores)), _MAX_COLUMNS // 4)
    drivers = np.argsort(-scores, kind="stable")[:count]
    x = np.nan_to_num(population.rows[:_MAX_ROWS].astype(np.float32), posinf=0, neginf=0)
    x -= x.mean(axis=0)
    x /= np.sqrt(np.einsum("ij,ij->j", x, x)).clip(1e-30)
    correlations = np.abs(x[:, drivers].T @ x).max(axis=0, initial=0)
    return np.union1d(drivers, np.argsort(-correlations, kind="stable")[: _MAX_COLUMNS - count])
