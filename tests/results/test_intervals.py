"""A small, seeded version of benchmarks/interval_coverage.py."""

import numpy as np
import pytest
from reference_problems import INTERVAL_CASES, PROBLEMS, compute_coverage, get_interval_bounds

from gsa_widgets import Study


@pytest.mark.parametrize("key", INTERVAL_CASES)
def test_intervals_reach_nominal_coverage(key):
    names, n = INTERVAL_CASES[key]
    coverage = {name: [] for name in names}
    for problem_name in ("normal", "ishigami", "categorical"):
        problem = PROBLEMS[problem_name]
        study = Study(problem.model, problem.inputs, sampling="independent")
        reference = study.run(key, 10_000) if key == "morris" else problem.reference_values
        results = []
        for study.seed in range(1, 13):
            results.append(study.run(key, n))
        for name in set(names) & set(reference):
            values = np.asarray(reference[name])
            shares = compute_coverage(
                np.array([get_interval_bounds(result, name) for result in results]), values
            )
            coverage[name].extend(shares[np.isfinite(values)])
    for name, shares in coverage.items():
        assert np.mean(shares) >= 0.9, name
