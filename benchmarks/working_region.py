"""The error and coverage of Sobol indices with failed runs, and with a heavy tail.

Reference values within a region come from rejection sampling of the model itself.
"""

import argparse

import numpy as np
from scipy import stats

from gsa_widgets import Study

WEIGHTS = np.r_[4, 3, 2, 1, 1, 0.5, 0.5, 0, 0, 0]
REFERENCE_TOLERANCE = 0.002


def is_in_triangle(x):
    return x[:, 0] + x[:, 1] < 1


def ishigami(u):
    x = (2 * u - 1) * np.pi
    return np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2


#: The model, where it works, and the number of inputs.
PROBLEMS = {
    "a - b + c, where a + b < 1": (lambda x: x @ [1, -1, 1], is_in_triangle, 3),
    "a + b + c, where a + b < 1": (lambda x: x.sum(1), is_in_triangle, 3),
    "10 linear inputs, 10% scattered": (
        lambda x: x @ WEIGHTS,
        lambda x: x.sum(1) * 1e6 % 1 > 0.1,
        10,
    ),
    "10 linear inputs, half-space": (lambda x: x @ WEIGHTS, lambda x: x.sum(1) < 5, 10),
    "Ishigami in a ball": (ishigami, lambda x: ((x - 0.5) ** 2).sum(1) < 0.25, 3),
}


def compute_reference_indices(model, is_feasible, input_count):
    rng, x = np.random.default_rng(0), stats.qmc.Sobol(input_count, seed=0).random(2**19)
    x = x[is_feasible(x)]
    y, first_order, total = model(x), [], []
    for j in range(input_count):
        bins = (x[:, j] * 100).astype(int)
        first_order.append((np.bincount(bins, y) / np.bincount(bins).clip(1))[bins].var())
        redrawn, pending = x.copy(), np.arange(len(x))
        for _ in range(200):
            draws = x[pending]
            draws[:, j] = rng.random(len(draws))
            is_accepted = is_feasible(draws)
            redrawn[pending[is_accepted]], pending = draws[is_accepted], pending[~is_accepted]
        total.append(((model(redrawn) - y) ** 2).mean() / 2)
    return {"S1": np.array(first_order) / y.var(), "ST": np.array(total) / y.var()}


def print_scores(title, model, inputs, expected, seed_count):
    results = [Study(model, inputs, failed="drop", seed=s).run("sobol") for s in range(seed_count)]
    errors, lows, highs = (
        np.array([[r[name + suffix] - x for name, x in expected.items()] for r in results])
        for suffix in ("", "_low", "_high")
    )
    coverage = ((lows <= REFERENCE_TOLERANCE) & (highs >= -REFERENCE_TOLERANCE)).mean()
    rmse, max_error = np.sqrt((errors**2).mean()), np.abs(errors).max()
    print(f"{title:34} RMSE {rmse:.3f}  max error {max_error:.3f}  coverage {coverage:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=12)
    seed_count = parser.parse_args().seeds
    for title, (model, is_feasible, input_count) in PROBLEMS.items():
        print_scores(
            title,
            lambda x, f=model, mask=is_feasible: np.where(mask(x), f(x), np.nan),
            {f"x{j}": (0, 1) for j in range(input_count)},
            compute_reference_indices(model, is_feasible, input_count),
            seed_count,
        )
    sigmas = np.array([1.5, 1, 0.5])
    total = -np.expm1(-(sigmas**2)) / -np.expm1(-(sigmas @ sigmas))
    inputs = {f"x{j}": stats.lognorm(sigma) for j, sigma in enumerate(sigmas)}
    print_scores(
        "ST of lognormal product", lambda x: x.prod(1), inputs, {"ST": total}, 10 * seed_count
    )


if __name__ == "__main__":
    main()
