"""The error of the leading result of `Study.analyze`, as the budget of model runs grows."""

import sys

import numpy as np
from emulator_problems import PROBLEMS, estimate_by_brute_force

from gsa_widgets import Study

FUNCTIONS = ("ishigami", "borehole", "sobol_g", "piston", "morris")
BUDGETS = (50, 100, 200, 400, 1000, 3000, 6200, 12_000)


def measure_errors(function, expected, seed_count):
    """Return each budget's leading method, and the RMS error of its total indices over seeds."""
    inputs = {f"x{j}": distribution for j, distribution in enumerate(PROBLEMS[function])}
    advice = (Study(function, inputs).advise(budget) for budget in BUDGETS)
    leaders = [next(iter(item.chosen.items())) for item in advice]
    errors = []
    for seed in range(seed_count):
        study = Study(function, inputs, seed=seed)  # The designs are nested, so they share runs.
        results = (study.run(method, n, progress=lambda *_: None) for method, n in leaders)
        errors.append([result["ST"].to_numpy() - expected for result in results])
    methods = [method for method, _ in leaders]
    return list(zip(methods, np.sqrt(np.square(errors).mean(axis=(0, 2))), strict=True))


def main(seed_count=3):
    print("| function | inputs |", " | ".join(f"{budget:,}" for budget in BUDGETS), "|")
    print("|---|" + "--:|" * (len(BUDGETS) + 1))
    errors = []
    for function in (function for function in PROBLEMS if function.__name__ in FUNCTIONS):
        expected = estimate_by_brute_force(function, PROBLEMS[function], 128)[1]
        row = measure_errors(function, expected, seed_count)
        cells = [f"{error:.4f}{' S' * (method == 'sobol')}" for method, error in row]
        print(f"| {function.__name__} | {len(expected)} |", " | ".join(cells), "|", flush=True)
        errors.append([error for _, error in row])
    averages = {"mean": np.mean(errors, 0), "geometric mean": np.exp(np.log(errors).mean(axis=0))}
    for name, values in averages.items():
        print(f"| {name} | |", " | ".join(f"{value:.4f}" for value in values), "|")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
