"""Estimate the time of a tree model's own ``predict`` from its size, without running it."""

import json
import os
from typing import Any

import numpy as np

from .pipelines import get_final_estimator

#: Building one cell of a batch and converting it to the library's dtype.
_SECONDS_PER_CELL = 1.5e-9


def estimate_predict_seconds(model: Any, row_count: int, input_count: int) -> float:
    """Return rows x trees x depth x the library's measured time per node, plus batch building."""
    model = get_final_estimator(model)
    library, n_jobs = type(model).__module__.partition(".")[0], getattr(model, "n_jobs", None)
    core_count = os.cpu_count() or 1
    thread_count = int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or core_count)
    if library == "xgboost":
        booster = model.get_booster() if hasattr(model, "get_booster") else model
        config = json.loads(booster.save_config())["learner"]["gradient_booster"]
        config = config.get("gbtree", config)  # DART nests it.
        depth = int(config["tree_train_param"]["max_depth"]) or 6
        nanoseconds = 2.5 * int(config["gbtree_model_param"]["num_trees"]) * depth
    elif library == "lightgbm":
        booster = getattr(model, "booster_", model)
        nanoseconds = 7 * booster.num_trees() * np.log2(booster.params.get("num_leaves", 31))
    elif hasattr(model, "estimators_"):
        node_counts = [tree.tree_.node_count for tree in np.ravel(model.estimators_)]
        is_boosted = isinstance(model.estimators_, np.ndarray)
        nanoseconds, thread_count = (2 if is_boosted else 5) * np.log2(node_counts).sum(), 1
    else:
        node_counts = [len(tree.nodes) for trees in model._predictors for tree in trees]
        nanoseconds = 8 * np.log2(node_counts).sum()
    if n_jobs:
        thread_count = core_count if n_jobs < 0 else n_jobs
    seconds_per_row = 1e-9 * nanoseconds / min(thread_count, core_count)
    return float(row_count * (seconds_per_row + input_count * _SECONDS_PER_CELL))
