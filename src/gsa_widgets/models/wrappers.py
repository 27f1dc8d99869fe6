"""Inspect fitted estimators, also inside a Pipeline or a hyperparameter search."""

from typing import Any


def get_library_name(estimator: Any) -> str:
    """Return the boosting library or statsmodels, if the estimator's class derives from one."""
    packages = (cls.__module__.partition(".")[0] for cls in type(estimator).__mro__)
    return next(
        (p for p in packages if p in ("xgboost", "lightgbm", "catboost", "statsmodels")), ""
    )


def get_tags(estimator: Any) -> Any:
    """Return the estimator's scikit-learn tags, or None."""
    try:
        return estimator.__sklearn_tags__()
    except AttributeError:  # Also raised by a mixin without BaseEstimator.
        return None


def flatten_steps(estimator: Any) -> list[Any]:
    """Return the fitted transformers in the order of application, then the final estimator."""
    if hasattr(estimator, "cv_results_") and hasattr(estimator, "best_estimator_"):
        return flatten_steps(estimator.best_estimator_)
    if not hasattr(estimator, "named_steps"):
        return [estimator]
    steps = (step for _, step in estimator.steps if step not in (None, "passthrough"))
    return [leaf for step in steps for leaf in flatten_steps(step)]
