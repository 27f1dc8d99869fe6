"""The test functions of the comparison of methods, with their inputs and reference values."""

import numpy as np

#: The numbers of active inputs and of all inputs of the linear functions.
LINEAR_SHAPES = [
    (2, 2), (6, 8), (8, 16), (16, 32), (32, 128),
    (64, 128), (64, 1024), (256, 1024), (128, 8192), (4048, 8192),
]  # fmt: skip
NONLINEAR_SHAPES = [(4, 4), (8, 16), (16, 64), (32, 256), (32, 1024)]

#: Functions of a uniform input with mean 0 and variance 1.
BASIS_FUNCTIONS = [
    lambda u: np.sqrt(12) * (u - 0.5),
    lambda u: np.sqrt(5) * (6 * u * u - 6 * u + 1),
    lambda u: (u**4 - 0.2) * 15 / 4,
    lambda u: np.sqrt(2) * np.sin(4 * np.pi * u),
    lambda u: ((u > 0.7) - 0.3) / np.sqrt(0.21),
    lambda u: np.sqrt(3) * (np.abs(4 * u - 2) - 1),
]
MONOTONE_FUNCTIONS = [
    BASIS_FUNCTIONS[0],
    BASIS_FUNCTIONS[2],
    lambda u: np.sqrt(18) * (np.sqrt(u) - 2 / 3),
]


def create_ranges(d, low=0.0, high=1.0):
    return {f"x{j}": (low, high) for j in range(d)}


def create_bbob_problem(function_id, d):
    """Return instance 1 of a noiseless BBOB function."""
    import ioh

    problem = ioh.get_problem(function_id, instance=1, dimension=d)
    return (lambda x: np.array(problem(x.tolist()))), create_ranges(d, -5, 5)


def create_linear_problem(active_count, d, seed):
    """Draw slopes uniform on (0, 100) for ``active_count`` random inputs. The rest are 0."""
    rng = np.random.default_rng([active_count, d, seed])
    active, slopes = rng.choice(d, active_count, replace=False), rng.uniform(0, 100, active_count)
    reference = np.zeros(d)
    reference[active] = slopes
    return (lambda x: x[:, active] @ slopes), create_ranges(d), reference


def create_sum_problem(active_count, d, seed):
    """Create a sum of orthonormal main effects and pairwise products.

    An input's total index is proportional to the sum of the squared weights of its terms.
    """
    rng = np.random.default_rng([active_count, d, seed, 1])
    active = rng.choice(d, active_count, replace=False)
    functions = rng.choice(BASIS_FUNCTIONS, active_count)
    pairs = rng.permutation(np.transpose(np.triu_indices(active_count, 1)))[: active_count // 2]
    main_weights, pair_weights = rng.normal(size=active_count), rng.normal(size=len(pairs))

    def model(x):
        curves = np.column_stack([f(x[:, j]) for f, j in zip(functions, active, strict=True)])
        return curves @ main_weights + curves[:, pairs].prod(axis=2) @ pair_weights

    reference = np.zeros(d)
    reference[active] = main_weights**2 + np.bincount(
        pairs.ravel(), np.repeat(pair_weights**2, 2), active_count
    )
    return (
        model,
        create_ranges(d),
        reference / (main_weights @ main_weights + pair_weights @ pair_weights),
    )


def create_product_problem(active_count, d, seed):
    """Create a product of monotone functions, with decaying weights as in many simulators.

    The Sobol g-function has this form, and its formula for the total indices holds.
    """
    rng = np.random.default_rng([active_count, d, seed, 2])
    active = rng.choice(d, active_count, replace=False)
    functions = rng.choice(MONOTONE_FUNCTIONS, active_count)
    weights = rng.choice([-0.5, 0.5], active_count) * rng.uniform(0.2, 1, active_count) ** 2

    def model(x):
        curves = np.column_stack([f(x[:, j]) for f, j in zip(functions, active, strict=True)])
        return (1 + weights * curves).prod(axis=1)

    moments = 1 + weights**2
    reference = np.zeros(d)
    reference[active] = weights**2 / moments * moments.prod() / (moments.prod() - 1)
    return model, create_ranges(d), reference
