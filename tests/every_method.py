"""Helpers for tests that run on every registered method."""

import numpy as np
import pytest

from gsa_widgets import Study
from gsa_widgets.methods.registry import METHODS

#: Sizes that are quick, and still rank the test problems' inputs. Others take their default.
_QUICK_SAMPLE_SIZES = {
    "shapley": 256,
    "sobol": 256,
    "forest": 256,
    "hdmr": 512,
    "shap": 128,
    "dgsm": 512,
}


def parametrize_methods(predicate=lambda method: True):
    """Run a test with the ``key`` of every method that meets the condition."""
    return pytest.mark.parametrize(
        "key", [key for key, method in METHODS.items() if predicate(method)]
    )


def is_given_data(method):
    return method.is_given_data


def run_method(key, model=None, X=None, y=None, **settings):
    """Run a method at a small n with independent inputs, or on all rows of data alone."""
    study = Study(model, X, y, **{"sampling": "independent"} | settings)
    reads_all_rows = model is None and METHODS[key].is_given_data
    quick_n = _QUICK_SAMPLE_SIZES.get(key, 2048 if METHODS[key].is_given_data else None)
    return study.run(key, len(X) if reads_all_rows else quick_n)


def get_primary_index(result):
    return result[result.attrs["headline"]]


def get_index_names(result):
    """Return the variables that have intervals."""
    return [name for name in result.data_vars if f"{name}_low" in result]


def assert_results_close(first, second, names=None, atol=1e-9):
    for name in names or first.data_vars:
        np.testing.assert_allclose(first[name], second[name], rtol=1e-7, atol=atol, err_msg=name)


def assert_intervals_overlap(first, second):
    """Assert that the intervals of the primary index overlap."""
    name = first.attrs["headline"]
    low = np.maximum(first[f"{name}_low"].values, second[f"{name}_low"].values)
    high = np.minimum(first[f"{name}_high"].values, second[f"{name}_high"].values)
    assert (low <= high + 0.02 * np.abs(first[name]).max().item()).all(), (first, second)
