"""Descriptive accuracy (Warnecke et al., 2019): resample the top k inputs, and k random ones.

The curves are Jansen's total index of the resampled set, E[(y' - y)^2] / (2 Var(y)).
"""

import numpy as np
import xarray as xr

from ..designs.base_rows import generate_base_points
from ..designs.coalitions import CoalitionDesign
from ..designs.sequence import generate_random_points
from ..results.intervals import get_t_quantile
from .context import TrustContext, compute_importance, create_budget_error
from .trust import CheckLevel, CheckResult, CheckSkipped

_MAX_SUBSET_SIZES = 5
_MIN_ROWS, _MAX_ROWS = 16, 512
_MAX_CELLS = 5_000_000


def check_descriptiveness(study: TrustContext, budget: int) -> CheckResult:
    context, importance = study.context, compute_importance(study.primary_result)
    study.require_model()
    if context.space.constraint is not None:
        raise CheckSkipped("This swaps values between rows, which would break the constraint.")
    d, sampler = len(importance), context.sampler
    # Subsets larger than the set of influential inputs cannot distinguish between rankings.
    max_size = int(np.clip(np.count_nonzero(importance > 0.01), 1, max(1, d // 2)))
    sizes = np.unique(np.geomspace(1, max_size, _MAX_SUBSET_SIZES).round().astype(int))
    block_size = 2 * len(sizes) + 2
    n = min(_MAX_ROWS, budget // block_size, max(_MIN_ROWS, _MAX_CELLS // len(context.space)))
    if n < _MIN_ROWS:
        raise create_budget_error(_MIN_ROWS * block_size, budget)

    ranks = np.broadcast_to(np.argsort(-importance, kind="stable").argsort(), (n, 1, d))
    random_ranks = generate_random_points(n, d, context.seed, "descriptive").argsort()[:, None]
    masks = np.hstack([ranks < np.r_[0, d, sizes][:, None], random_ranks < sizes[:, None]])
    # Use another seed: the rows that produced the ranking would bias the check in its favor.
    points = generate_base_points(n, sampler.dimension_count, context.seed + 1)
    a, b = map(sampler.draw_rows, points)
    y = context.evaluate_mean_response(CoalitionDesign(a, b, context.grouping, masks))
    y = y[np.isfinite(y).all(axis=(1, 2))]
    y_range = np.ptp(y[:, :2], axis=(0, 1)) if len(y) > 1 else np.zeros(y.shape[2])
    if not y_range.any():
        raise CheckSkipped("The output is constant over the evaluated rows.")
    y = y[..., y_range > 0] / y_range[y_range > 0]
    changes = ((y[:, 2:] - y[:, :1]) ** 2 / (2 * y[:, :2].var(axis=(0, 1)))).mean(axis=2)
    top, random = np.split(changes, 2, axis=1)

    gains = (top - random).mean(axis=1)
    margin = get_t_quantile(len(gains)) * gains.std(ddof=1) / np.sqrt(len(gains))
    ratio = float(top.mean() / max(random.mean(), top.mean() / d, 1e-12))
    level: CheckLevel = "good" if gains.mean() > margin else "bad"
    subset = "the top input" if max_size == 1 else f"up to {max_size} top inputs"
    message = f"Resampling {subset} changes the output {ratio:.2g} times as much as random ones."
    if importance.min() > 0.6 and gains.mean() >= -margin:
        level = "good"
        message += " That fits the ranking, in which all inputs matter about equally."
    elif abs(gains.mean()) <= margin:
        level = "doubtful"
        message += " That is within sampling error, so it does not confirm the ranking."
    elif level == "bad":
        message += " The ranking does not describe which inputs the model uses."
    data = xr.Dataset(coords={"resampled": np.append(0, sizes)})
    data["top"] = "resampled", np.append(0, top.mean(axis=0))
    data["random"] = "resampled", np.append(0, random.mean(axis=0))
    return CheckResult(level, message, ratio, data)
