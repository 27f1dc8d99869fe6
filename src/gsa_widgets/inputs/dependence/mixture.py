"""A Gaussian mixture copula (Tewari, Giering and Raghunathan, 2011) with categorical variables.

Within a component, the normal scores z of ordered columns are Gaussian, and the other columns are
independent categorical states. A score maps to x_j = F_j^-1(G_j(z_j)), with G_j the mixture's
marginal CDF and F_j the empirical one, so the marginals are the data's regardless of the fit.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ..._types import BoolArray, EncodedRows, FloatArray, IndexArray
from .association import compute_associations, sum_by_level
from .block import BlockModel, Chain
from .constraint_detection import factorize_rows, find_connected_components, get_standalone_mask
from .em import MixtureSample, fit_mixture
from .gaussians import GaussianMixture
from .latent_ordinal import ThresholdTable, fit_latent_ordinal
from .states import CategoricalVariable, encode_states

#: An ordered column with at most this many values is a state, up to ``_MAX_STATES`` states.
_MAX_STATE_LEVELS = 4
_MAX_STATES = 6
#: With more states than this, nominal columns are ordered and scored too.
_MAX_NOMINAL_STATES = 10
#: Components can be split by this many unrelated states. More are scored, if their levels are few.
_MAX_SPLITS, _MAX_SCORED_LEVELS = 2, 50
#: The associations above which a state depends on a number, and on another state.
_MIN_NUMERIC_ASSOCIATION, _MAX_STATE_ASSOCIATION, _ASSOCIATION_ROWS = 0.1, 0.3, 2000
#: Columns form one contingency table if at most this fraction of rows is alone in its cell.
_MAX_SINGLETON_FRACTION = 0.05
_MAX_TABLE_CELLS = 1000
_MIN_LEVEL_COUNT = 3
#: A column gets a latent variable if ties remove more than this fraction of its score's variance.
_MAX_TIED_VARIANCE = 0.02
_VARIANCE_FLOOR_FACTOR = 0.1
_ORDERING_SWEEPS = 3


class ScoreTransform:
    """A column's ordered ``values``, the score of each, and the ``edges`` between them.

    ``edges`` has one row for all components, or one for each.
    """

    def __init__(self, values: FloatArray, scores: FloatArray, edges: FloatArray) -> None:
        self.values, self.scores, self.edges = values, scores, edges
        order = values.argsort()
        self._interpolation_table = values[order], scores[order]
        self._thresholds = ThresholdTable(list(edges))

    def to_values(self, drawn: FloatArray, components: IndexArray) -> FloatArray:
        return self.values[self._thresholds.find_bins(drawn, components * (len(self.edges) > 1))]

    def to_scores(self, values: FloatArray) -> FloatArray:
        return np.interp(values, *self._interpolation_table)


@dataclass(eq=False)
class MixtureModel(BlockModel):
    """``gaussians`` and ``transforms`` cover ``scored_columns``; ``states`` cover the rest."""

    gaussians: GaussianMixture
    scored_columns: IndexArray
    transforms: Sequence[ScoreTransform]
    states: Sequence[CategoricalVariable]

    def __post_init__(self) -> None:
        self.dimension_count = 1 + len(self.transforms) + len(self.states)
        tables = sum(len(state.levels) for state in self.states if len(state.columns) > 1)
        self.cells_per_draw = len(self.gaussians.weights) * self.dimension_count + tables

    def draw_chain(self, rows: EncodedRows, chain: Chain, u: FloatArray) -> EncodedRows:
        return self._draw_chains(rows, [chain], u)

    def draw_for_masks(self, rows: EncodedRows, kept: BoolArray, u: FloatArray) -> EncodedRows:
        return self._draw_chains(rows, [Chain(1 - mask[None], np.ones(1, int)) for mask in kept], u)

    def _draw_chains(
        self, rows: EncodedRows, chains: Sequence[Chain], u: FloatArray
    ) -> EncodedRows:
        """Draw the stops of all ``chains``, which share the transforms to and from scores."""
        rows, columns, s = rows.astype(float), self.scored_columns, len(self.transforms)
        kept = np.concatenate([chain.kept for chain in chains], axis=1)[..., columns]
        z, normals = np.zeros((len(rows), 1, s)), ndtri(u[:, 1 : s + 1])
        for j in np.flatnonzero(kept.any(axis=(0, 1))).tolist():
            z[:, 0, j] = self.transforms[j].to_scores(rows[:, columns[j]])
        # Each column's cells are contiguous, since they are transformed together.
        scores, components = np.empty((s, kept.shape[1], len(rows))), []
        compatibles, start = [], 0
        for chain in chains:
            given = [state.compute_log_likelihood(rows, chain) for state in self.states]
            log_given = sum((logs for logs, _ in given), np.zeros(1))
            chain_scores, chain_components = self.gaussians.draw_chain(
                z, chain.select_columns(columns), u[:, 0], normals, log_given
            )
            scores[:, start : start + len(chain.stops)] = chain_scores.T
            components.append(chain_components)
            compatibles.append([compatible for _, compatible in given])
            start += len(chain.stops)
        cells, all_components = (
            np.zeros((rows.shape[1], *scores.shape[1:])),
            np.hstack(components).T,
        )
        for j, is_free in enumerate(np.asarray(~kept.all(axis=0)).T):
            values = self.transforms[j].to_values(scores[j, is_free], all_components[is_free])
            cells[columns[j], is_free] = values
        drawn = np.ascontiguousarray(cells.T)
        for part, part_components, masks in zip(
            np.split(drawn, len(chains), axis=1), components, compatibles, strict=True
        ):
            for state, compatible, point in zip(self.states, masks, u[:, s + 1 :].T, strict=True):
                state.draw_levels(part, part_components, compatible, point)
        return drawn


def fit_mixture_model(
    data: FloatArray,
    nominal: BoolArray,
    joint_sets: Sequence[IndexArray],
    score_nominal: bool,
    unit_ids: IndexArray,
) -> MixtureModel:
    """Fit shuffled rows. The states in each of ``joint_sets`` take only observed combinations."""
    scored = select_scored_columns(data, nominal, joint_sets, score_nominal, unit_ids)
    scored_columns, encoded = np.flatnonzero(scored), encode_states(data, scored)
    scores, values = _compute_normal_scores(data[:, scored_columns], nominal[scored_columns])
    tied_variance = 1 - np.nanmean(scores**2, axis=0)
    is_ordinal = tied_variance > _MAX_TIED_VARIANCE

    state_columns = np.flatnonzero(~scored | np.isnan(data).any(axis=0))
    sets = _group_state_columns(encoded, state_columns, scored, joint_sets, unit_ids)
    codes = [factorize_rows(encoded[:, columns]) for columns in sets]
    pools = [_pool_rare_levels(np.bincount(code)) for code in codes]
    starts = np.cumsum([0, *(pool.max() + 1 for pool in pools)])
    levels = np.zeros((len(data), len(sets)), int)
    for i, (code, pool) in enumerate(zip(codes, pools, strict=True)):
        levels[:, i] = starts[i] + pool[code]
    frequencies = np.bincount(levels.ravel()) / len(data)
    # Without a variance floor, components collapse onto tied scores.
    floor = 1e-5 + _VARIANCE_FLOOR_FACTOR * tied_variance
    sample = MixtureSample(scores, levels, frequencies, floor, unit_ids)
    fit, membership = fit_mixture(sample, np.flatnonzero(is_ordinal))

    states = []
    for columns, code, pool, start in zip(sets, codes, pools, starts, strict=False):
        _, first, counts = np.unique(code, return_index=True, return_counts=True)
        within_pool = counts / len(data) / frequencies[start + pool]
        probabilities = fit.probabilities[:, start + pool] * within_pool
        observed = encoded[first][:, columns]
        states.append(CategoricalVariable(columns, scored[columns], observed, probabilities))
    transforms = [
        _fit_transform(v, scores[:, j], fit.gaussians, j, membership if is_ordinal[j] else None)
        for j, v in enumerate(values)
    ]
    steps = {j: (t.scores, t.edges) for j, t in enumerate(transforms) if is_ordinal[j]}
    gaussians = fit_latent_ordinal(fit.gaussians, steps) if steps else fit.gaussians
    return MixtureModel(gaussians, scored_columns, transforms, states)


def _compute_level_scores(counts: IndexArray) -> tuple[FloatArray, FloatArray]:
    """Return each ordered level's mean normal score, and the CDF values between the levels."""
    edges = np.concatenate([[0], counts.cumsum()]) / counts.sum()
    density = np.exp(-0.5 * ndtri(edges) ** 2) / np.sqrt(2 * np.pi)
    return -np.diff(density) / np.diff(edges), edges[1:-1]


def _compute_normal_scores(
    data: FloatArray, nominal: BoolArray
) -> tuple[FloatArray, list[FloatArray]]:
    """Return each cell's score (NaN if missing) and each column's values, sorted by score.

    Nominal levels are ordered along the leading singular vector of their mean scores in the other
    columns, as in optimal scaling (Gifi, 1990). That recovers "disagree" < "neutral" < "agree".
    """
    present, scores, values = ~np.isnan(data), np.zeros(data.shape), []
    levels = [np.unique(column[column == column], False, True, True) for column in data.T]
    for j, (unique, codes, counts) in enumerate(levels):
        scores[present[:, j], j] = _compute_level_scores(counts)[0][codes]
        values.append(unique)
    for j in [j for j in np.flatnonzero(nominal).tolist() if len(values[j]) > 2] * _ORDERING_SWEEPS:
        unique, codes, counts = levels[j]
        scores[:, j] = 0
        sums = sum_by_level(codes, scores if present[:, j].all() else scores[present[:, j]])
        sums -= np.outer(counts, sums.sum(axis=0) / len(codes))
        leading = np.linalg.svd(sums / np.sqrt(counts)[:, None], full_matrices=False)[0][:, 0]
        order = np.argsort(leading / np.sqrt(counts), kind="stable")
        scores[present[:, j], j] = _compute_level_scores(counts[order])[0][order.argsort()[codes]]
        values[j] = unique[order]
    return np.where(present, scores, np.nan), values


def _fit_transform(
    values: FloatArray,
    column: FloatArray,
    gaussians: GaussianMixture,
    j: int,
    membership: FloatArray | None,
) -> ScoreTransform:
    """Fit the edges that reproduce a column's marginal: overall, or in each component."""
    present = ~np.isnan(column)
    _, codes, counts = np.unique(column[present], False, True, True)
    scores, cdf = _compute_level_scores(counts)
    if membership is None:
        edges = gaussians.compute_quantiles(j, cdf)
        return ScoreTransform(values, scores.clip([-np.inf, *edges], [*edges, np.inf]), edges[None])
    by_component = np.array([np.bincount(codes, weights[present]) for weights in membership])
    cumulative = (by_component + 0.01 * counts / counts.sum()).cumsum(axis=1)
    edges = ndtri((cumulative[:, :-1] / cumulative[:, -1:]).clip(1e-9, 1 - 1e-9))
    return ScoreTransform(values, scores, edges)


def select_scored_columns(
    data: FloatArray,
    nominal: BoolArray,
    joint_sets: Sequence[IndexArray],
    score_nominal: bool,
    unit_ids: IndexArray,
) -> BoolArray:
    """Return the mask of the columns that get normal scores instead of being states."""
    if _is_table_covered(data, unit_ids):
        return np.zeros(data.shape[1], bool)
    sizes = np.array([len(np.unique(column[column == column])) for column in data.T])
    standalone = get_standalone_mask(joint_sets, len(sizes))
    numeric = ~nominal & (sizes > _MAX_STATE_LEVELS)
    state_count = (~numeric & standalone).sum()
    scorable = standalone & (sizes > 1) & (sizes <= _MAX_SCORED_LEVELS)
    # A few components cannot represent the dependence among many states, but covariances can.
    if score_nominal or state_count > _MAX_NOMINAL_STATES:
        return numeric | scorable
    ordered = scorable & (~nominal | (sizes == 2)) & (state_count > _MAX_STATES)
    return numeric | ordered | _find_numeric_associated_states(data, nominal, numeric, scorable)


def _find_numeric_associated_states(
    data: FloatArray, nominal: BoolArray, numeric: BoolArray, scorable: BoolArray
) -> BoolArray:
    """Find the states that depend on numbers but not on each other, if over ``_MAX_SPLITS``.

    Each would multiply the number of components needed.
    """
    selected = scorable & ~numeric
    if selected.sum() <= _MAX_SPLITS or not numeric.any():
        return np.zeros(len(selected), bool)
    associations = compute_associations(data[:_ASSOCIATION_ROWS], nominal)
    np.fill_diagonal(associations, 0)
    selected &= associations[:, numeric].max(axis=1) > _MIN_NUMERIC_ASSOCIATION
    selected &= associations[:, ~numeric].max(axis=1) < _MAX_STATE_ASSOCIATION
    return selected & (selected.sum() > _MAX_SPLITS)


def _group_state_columns(
    encoded: FloatArray,
    columns: IndexArray,
    scored: BoolArray,
    joint_sets: Sequence[IndexArray],
    unit_ids: IndexArray,
) -> list[IndexArray]:
    """Return the columns of each state: a single state if the data cover their joint table."""
    if len(columns) and _is_table_covered(encoded[:, columns], unit_ids):
        return [columns]
    by_pattern: dict[bytes, list[int]] = {}
    for column in columns[scored[columns]]:
        by_pattern.setdefault(encoded[:, column].tobytes(), []).append(column)
    links = [*(s[~scored[s]] for s in joint_sets), *map(np.array, by_pattern.values())]
    return find_connected_components([*links, *columns[:, None]], len(scored), min_size=1)


def _is_table_covered(rows: FloatArray, unit_ids: IndexArray) -> bool:
    cells = np.zeros(len(rows), int)
    for column in rows.T:
        cells = factorize_rows(np.column_stack([cells, column]))
        if cells.max() >= _MAX_TABLE_CELLS:
            return False
    # The rows of one unit count once in a cell.
    counts = np.bincount(np.unique(cells * len(rows) + unit_ids) // len(rows))
    return bool((counts == 1).sum() <= _MAX_SINGLETON_FRACTION * counts.sum())


def _pool_rare_levels(counts: IndexArray) -> IndexArray:
    """Pool rare levels if they are numerous; each would overfit to its own row's component."""
    rare = counts < _MIN_LEVEL_COUNT
    if counts[rare].sum() <= 2 * _MAX_SINGLETON_FRACTION * counts.sum():
        return np.arange(len(counts))
    return np.where(rare, (~rare).sum(), np.cumsum(~rare) - 1)
