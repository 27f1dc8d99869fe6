"""Permutation and impurity importance of a random forest fitted to the sample (Breiman, 2001).

    permutation = (MSE with the group permuted - MSE) / Var(y), on held-out rows

For independent inputs and a perfect fit this is twice the total Sobol' index. Both importances are
averaged over half-samples, whose standard deviation estimates the standard error of the average.
"""

from functools import partial
from typing import Any

import numpy as np

from ..._types import FloatArray, IndexArray
from ...designs.sequence import generate_random_bits, generate_random_points
from ...models.output_transform import select_output_columns
from ...results.intervals import create_t_interval_variables
from ...results.notes import Note
from ...results.schema import SensitivityIndices, Variable
from ...surrogates.duplicate_rows import group_duplicate_rows
from ..context import AnalysisContext
from ..method import AdviceRule
from ..threads import map_in_threads
from .canonical import canonicalize_sample
from .first_order import create_unexplained_notes
from .sample import DIAGNOSTIC_VARIABLES, GivenDataSample, create_method, create_sample_plan

MAX_FOREST_OUTPUTS = 16
#: Repetitions of two-fold cross-validation.
_SPLIT_COUNT = 8
_TREES_PER_HALF = 6
#: Up to this many columns, every tree node considers all of them.
_MAX_EXHAUSTIVE_FEATURES = 16
_PERMUTATION_ROWS = 4096
#: Sums of quantized outputs are exact, so the units of y cannot break a tie between two splits.
_Y_RESOLUTION = 2.0**-16


def estimate_indices(sample: GivenDataSample) -> SensitivityIndices:
    fits = [_fit_forest(sample, y) for y in (sample.runs.y[:, 0] / sample.runs.output_range).T]
    impurity, permutation, r2 = (np.stack(arrays, axis=-1) for arrays in zip(*fits, strict=True))

    def average_halves(name: str, values: FloatArray, minimum: float = -np.inf) -> dict[str, Any]:
        values = np.where(r2 > 0, values, np.nan)
        mean, error = values.mean(axis=0), values.std(axis=0, ddof=1)
        return create_t_interval_variables(name, mean, error, _SPLIT_COUNT + 1, minimum)

    floor = average_halves("noise", permutation[:, -1:])["noise_high"].clip(0)
    variables: dict[str, Variable] = {
        **average_halves("impurity", impurity, minimum=0),
        **average_halves("permutation", permutation[:, :-1]),
        "noise_floor": floor.repeat(len(sample.context.grouping), axis=0),
        "R2": r2,
        "unexplained": (1 - r2).clip(max=1),
    }
    notes = create_unexplained_notes(1 - r2) if (r2 > 0).all() else (Note("forest_below_baseline"),)
    return SensitivityIndices(variables, notes=notes)


def _fit_forest(sample: GivenDataSample, y: FloatArray) -> tuple[FloatArray, ...]:
    """Return impurity and permutation importance per half, and R2. The last group is noise."""
    from sklearn import config_context
    from sklearn.tree import DecisionTreeRegressor

    ranks, y, columns = canonicalize_sample(sample, y)
    (n, d), context, seed = ranks.shape, sample.context, sample.context.seed
    X = np.empty((n, d + 1), np.float32)
    X[:, :d], X[:, d:] = ranks, generate_random_points(n, 1, seed, "forest")
    groups = np.append(context.grouping.labels[columns], len(context.grouping))
    y = np.round((y - y.mean()) / y.std() / _Y_RESOLUTION) * _Y_RESOLUTION
    clusters = group_duplicate_rows(ranks, y[:, None], not context.space.is_continuous.any())
    keys = generate_random_bits(clusters.max() + 1, _SPLIT_COUNT, seed, "forest halves")
    splits = keys.argsort(axis=0)[clusters] < len(keys) // 2
    halves = [half for mask in splits.T for half in (mask, ~mask)]

    # With few rows, the variance of a single permutation would exceed the sampling variance.
    repeats = int(np.clip(_PERMUTATION_ROWS // n, 1, 8))
    points = generate_random_points(len(halves), repeats, seed, "forest shifts")
    shifts = 1 + (points * (n - 1)).astype(int)

    def fit_half(h: int) -> tuple[FloatArray, FloatArray, FloatArray]:
        X_train, y_train = np.asfortranarray(X[halves[h]]), y[halves[h]]
        size, trees, impurity = len(y_train), [], np.zeros(groups[-1] + 1)
        draws = generate_random_points(size, _TREES_PER_HALF, seed, f"forest bootstrap {h}")
        for t, resample in enumerate((draws.T * size).astype(int)):
            tree = DecisionTreeRegressor(
                max_features=min(d + 1, max(_MAX_EXHAUSTIVE_FEATURES, int(3 * d**0.5))),
                min_samples_leaf=1 + size // 1000,
                random_state=h * _TREES_PER_HALF + t,
            )
            with config_context(skip_parameter_validation=True):
                tree.fit(X_train, y_train, np.bincount(resample, minlength=size), check_input=False)
            trees.append(tree.tree_)
            impurity += np.bincount(groups, tree.tree_.compute_feature_importances(normalize=False))
        test_rows, held_out = np.flatnonzero(~halves[h]), np.zeros(n)
        rows, donors = np.tile(test_rows, repeats), (test_rows + shifts[h, :, None]).ravel() % n
        predicted, loss_increase = _permute_groups(trees, X[rows], X[donors], y[rows], groups)
        held_out[test_rows] = predicted[: len(test_rows)]
        return impurity[:-1] / (impurity[:-1].sum() or 1), loss_increase, held_out

    fits = map_in_threads(context, fit_half, range(len(halves)))
    impurity, loss_increase, held_out = map(np.array, zip(*fits, strict=True))
    mse = np.mean((held_out.sum(axis=0) / _SPLIT_COUNT - y) ** 2)
    return impurity, loss_increase / y.var(), 1 - mse / y.var()


def _permute_groups(
    trees: list[Any], X_test: FloatArray, X_donors: FloatArray, y: FloatArray, groups: IndexArray
) -> tuple[FloatArray, FloatArray]:
    """Return the prediction for ``X_test``, and its MSE increase with each group from a donor."""
    by_tree = np.array([tree.predict(X_test).ravel() for tree in trees])
    is_used = np.zeros((len(trees), groups[-1] + 1), bool)
    for t, tree in enumerate(trees):
        is_used[t, groups[tree.feature[tree.feature >= 0]]] = True
    predicted, increase = by_tree.mean(axis=0), np.zeros(is_used.shape[1])
    for g in np.flatnonzero(is_used.any(axis=0)):
        columns, affected_trees = np.flatnonzero(groups == g), np.flatnonzero(is_used[:, g])
        original, X_test[:, columns] = X_test[:, columns], X_donors[:, columns]
        change = sum(trees[t].predict(X_test).ravel() - by_tree[t] for t in affected_trees)
        X_test[:, columns] = original
        increase[g] = np.mean((predicted + change / len(trees) - y) ** 2 - (predicted - y) ** 2)
    return predicted, increase


def _get_exclusion_reason(context: AnalysisContext) -> str:
    if context.observed is None:
        return "With the model at hand, a forest fitted to it adds little."
    output, schema = context.output, context.observed.schema
    count = 1 if callable(output) else len(select_output_columns(output, schema))
    reason = f"It grows a forest for each of {count:,} outputs, which is slow."
    return reason if count > MAX_FOREST_OUTPUTS else ""


METHOD = create_method(
    key="forest",
    title="Random forest",
    summary="How much a random forest, fitted to the sample, relies on each input.",
    create_plan=partial(create_sample_plan, estimate_indices),
    variable_descriptions={
        "permutation": "fall in R² when shuffled",
        "impurity": "share of the forest's splits' gain",
        "R2": "the forest's R² on held-out rows",
        **DIAGNOSTIC_VARIABLES,
    },
    primary_index="permutation",
    get_default_n=lambda groups: 1024,
    get_min_n=lambda groups: 16,
    get_default_row_count=lambda rows, groups: min(rows, 10_000, max(2000, 100_000 // groups)),
    get_negligible_threshold=lambda values: 0.02,
    supports_groups=True,
    advice_rule=AdviceRule(
        "It finds effects of any shape, and tests them on held-out rows.",
        get_exclusion_reason=_get_exclusion_reason,
        max_inputs=2000,
        input_limit_reason="fits chance likenesses: group the inputs first",
        min_n=64,
    ),
    references=("Breiman (2001), Random forests",),
)
