"""Published test functions for the emulator, and their true indices by brute force.

The functions in `HELD_OUT` played no part in the design of the method.
"""

from itertools import combinations

import numpy as np
from scipy import stats


def create_uniforms(*bounds):
    return [stats.uniform(low, high - low) for low, high in bounds]


def create_lognormals(*means_and_variations):
    return [
        stats.lognorm(np.sqrt(np.log1p(variation**2)), scale=mean / np.sqrt(1 + variation**2))
        for mean, variation in means_and_variations
    ]


def ishigami(x):
    return np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2


def borehole(x):
    rw, r, tu, hu, tl, hl, length, kw = x.T
    log_ratio = np.log(r / rw)
    resistance = 1 + 2 * length * tu / (log_ratio * rw**2 * kw) + tu / tl
    return 2 * np.pi * tu * (hu - hl) / (log_ratio * resistance)


def sobol_g(x):
    a = np.array([0, 1, 4.5, 9, 99, 99, 99, 99])
    return ((np.abs(4 * x - 2) + a) / (1 + a)).prod(axis=1)


def wing_weight(x):
    area, fuel, aspect, sweep, pressure, taper, thickness, load, gross, paint = x.T
    cosine = np.cos(np.radians(sweep))
    shape = (aspect / cosine**2) ** 0.6 * taper**0.04 * (100 * thickness / cosine) ** -0.3
    forces = fuel**0.0035 * pressure**0.006 * (load * gross) ** 0.49
    return 0.036 * area**0.758 * shape * forces + area * paint


def damped_oscillator(x):
    """The RMS displacement of the secondary mass (Der Kiureghian and De Stefano, 1991)."""
    mp, ms, kp, ks, zp, zs, intensity = x.T
    wp, ws = np.sqrt(kp / mp), np.sqrt(ks / ms)
    wa, za = (wp + ws) / 2, (zp + zs) / 2
    resonance = za * zs / (zp * zs * (4 * za**2 + ((wp - ws) / wa) ** 2) + ms / mp * za**2)
    coupling = (zp * wp**3 + zs * ws**3) * wp / (4 * za * wa**4)
    return np.sqrt(np.pi * intensity / (4 * zs * ws**3) * resonance * coupling)


def morris(x):
    """Morris (1991), with the fixed coefficients of Blatman and Sudret (2010)."""
    w, curved = 2 * x - 1, [2, 4, 6]
    w[:, curved] = 2 * (1.1 * x[:, curved] / (x[:, curved] + 0.1) - 0.5)
    signs = (-1.0) ** np.arange(1, 21)
    pairs = np.outer(signs, signs)
    pairs[:6, :6] = -15
    triples = sum(w[:, i] * w[:, j] * w[:, k] for i, j, k in combinations(range(5), 3))
    low_orders = w @ np.r_[[20] * 10, signs[10:]] + np.einsum("ij,ij->i", w @ np.triu(pairs, 1), w)
    return low_orders - 10 * triples + 5 * w[:, :4].prod(axis=1)


def piston(x):
    mass, area, volume, spring, pressure, ambient, filling = x.T
    force, gas = (
        pressure * area + 19.62 * mass - spring * volume / area,
        pressure * volume / filling,
    )
    v = area / (2 * spring) * (np.sqrt(force**2 + 4 * spring * gas * ambient) - force)
    return 2 * np.pi * np.sqrt(mass / (spring + area**2 * gas * ambient / v**2))


def otl_circuit(x):
    rb1, rb2, rf, rc1, rc2, beta = x.T
    gain = beta * (rc2 + 9)
    return ((12 * rb2 / (rb1 + rb2) + 0.74) * gain + 11.35 * rf + 0.74 * rf * gain / rc1) / (
        gain + rf
    )


def sulfur(x):
    """The radiative forcing by sulfate aerosols (Tatang et al., 1997), up to a constant factor."""
    return -x.prod(axis=1) * x[:, 0] * x[:, 2]


def robot_arm(x):
    angles, lengths = x[:, :4].cumsum(axis=1), x[:, 4:]
    return np.hypot((lengths * np.cos(angles)).sum(axis=1), (lengths * np.sin(angles)).sum(axis=1))


def welch(x):
    slopes = np.array([0, 5, 8, 0, 100, -3, 3, 0, -9, -1, -7, 0, 0, -4, 6, 0, -1, -3, -500, 0])
    pairs = 5 * x[:, 11] / (1 + x[:, 0]) + 5 * (x[:, 3] - x[:, 19]) ** 2
    return pairs + 40 * x[:, 18] ** 3 + 0.25 * x[:, 12] ** 2 + x @ slopes / 100


def genz_continuous(x):
    return np.exp(-np.abs(x - [0.3, 0.5, 0.7, 0.4, 0.6]) @ [4, 3, 2, 1, 0.5])


# fmt: off
DEVELOPMENT = {
    ishigami: create_uniforms(*[(-np.pi, np.pi)] * 3),
    borehole: [
        stats.norm(0.1, 0.0161812), stats.lognorm(1.0056, scale=np.exp(7.71)),
        *create_uniforms((63070, 115600), (990, 1110), (63.1, 116), (700, 820), (1120, 1680),
                         (9855, 12045)),
    ],
    sobol_g: create_uniforms(*[(0, 1)] * 8),
    wing_weight: create_uniforms((150, 200), (220, 300), (6, 10), (-10, 10), (16, 45), (0.5, 1),
                                 (0.08, 0.18), (2.5, 6), (1700, 2500), (0.025, 0.08)),
    damped_oscillator: create_lognormals((1.5, 0.1), (0.01, 0.1), (1, 0.2), (0.01, 0.2),
                                         (0.05, 0.4), (0.02, 0.5), (100, 0.1)),
    morris: create_uniforms(*[(0, 1)] * 20),
}
HELD_OUT = {
    piston: create_uniforms((30, 60), (0.005, 0.02), (0.002, 0.01), (1000, 5000), (9e4, 11e4),
                            (290, 296), (340, 360)),
    otl_circuit: create_uniforms((50, 150), (25, 70), (0.5, 3), (1.2, 2.5), (0.25, 1.2), (50, 300)),
    sulfur: [
        stats.lognorm(np.log(factor), scale=median)
        for median, factor in [(0.76, 1.2), (0.39, 1.1), (0.85, 1.1), (0.3, 1.3), (5, 1.4),
                               (1.7, 1.2), (71, 1.15), (0.5, 1.5), (5.5, 1.5)]
    ],
    robot_arm: create_uniforms(*[(0, 2 * np.pi)] * 4, *[(0, 1)] * 4),
    welch: create_uniforms(*[(-0.5, 0.5)] * 20),
    genz_continuous: create_uniforms(*[(0, 1)] * 5),
}
# fmt: on
PROBLEMS = DEVELOPMENT | HELD_OUT


def map_to_inputs(u, distributions):
    return np.column_stack([x.ppf(column) for x, column in zip(distributions, u.T, strict=True)])


def estimate_by_brute_force(function, distributions, chunk_count=1):
    """Return S1 and ST from 4,096 Sobol' points for each chunk, without gsa-widgets."""
    d, sums = len(distributions), 0
    sequence = stats.qmc.Sobol(2 * d, rng=0, bits=52)
    for chunk in range(chunk_count):
        a, b = (map_to_inputs(u, distributions) for u in np.hsplit(sequence.random(4096), 2))
        y = np.array([function(np.where(swap, b, a)) for swap in [0, 1, *np.eye(d)]])
        if not chunk:
            center = y[:2].mean()
        y -= center
        changes = y[2:] - y[0]
        terms = [*y[1] * changes, *changes**2 / 2, (y[:2] ** 2).mean(axis=0), y[:2].mean(axis=0)]
        sums += np.mean(terms, axis=1) / chunk_count
    return sums[:-2].reshape(2, d) / (sums[-2] - sums[-1] ** 2)


def get_sulfur_indices():
    """Return the exact indices of a product of lognormals, whose tail defeats brute force."""
    exponents = np.array([2, 1, 2, 1, 1, 1, 1, 1, 1])
    moments = np.exp((exponents * [x.args[0] for x in HELD_OUT[sulfur]]) ** 2)
    return (moments - 1) * np.array([moments**0, moments.prod() / moments]) / (moments.prod() - 1)
