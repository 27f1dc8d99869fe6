"""Known functions, and targets of pure noise, on which learned_coverage.py measures surrogates."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from gsa_widgets import Study

UNIFORM, NORMAL = stats.uniform(-1, 2), stats.norm()


@dataclass(frozen=True)
class Problem:
    """``function`` takes one array for each input. The first three inputs may be correlated."""

    function: Callable
    marginal: object = UNIFORM
    input_count: int = 6
    correlation: float = 0

    def evaluate(self, X):
        return self.function(*np.asarray(X).T)

    def get_correlation_matrix(self):
        matrix = np.eye(self.input_count)
        matrix[:3, :3] += self.correlation * (1 - np.eye(3))
        return matrix

    def sample_table(self, row_count, noise, seed):
        """Return X and y. ``noise`` is relative to the function's standard deviation."""
        rng = np.random.default_rng(seed)
        scores = rng.normal(size=(row_count, self.input_count))
        X = self.marginal.ppf(
            NORMAL.cdf(scores @ np.linalg.cholesky(self.get_correlation_matrix()).T)
        )
        y = self.evaluate(X)
        return X, y + noise * y.std() * rng.normal(size=row_count)

    def create_reference_study(self):
        """Return a study of the function itself, on the distribution that the rows come from."""
        inputs = {f"x{j}": self.marginal for j in range(self.input_count)}
        matrix = self.get_correlation_matrix() if self.correlation else None
        return Study(self.evaluate, inputs, correlation=matrix)


def ishigami(a, b, c, *_):
    return np.sin(np.pi * a) * (1 + 0.1 * (np.pi * c) ** 4) + 7 * np.sin(np.pi * b) ** 2


def friedman(*x):
    a, b, c, d, e = (np.array(x[:5]) + 1) / 2
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def g_function(*x):
    return np.prod(
        [(2 * abs(u) + a) / (1 + a) for u, a in zip(x, (0, 0.5, 3, 9), strict=False)], axis=0
    )


#: The constants of the intervals were chosen on these.
DEVELOPMENT_PROBLEMS = {
    "linear": Problem(lambda a, b, c, d, *_: 3 * a + 2 * b + c + 0.5 * d, NORMAL),
    "Ishigami": Problem(ishigami),
    "Friedman": Problem(friedman, input_count=10),
    "g-function": Problem(g_function),
    "steps": Problem(lambda a, b, c, d, *_: (a > 0.3) + 1.5 * (b > 0) * (c > 0) + 0.4 * d),
    "three-way product": Problem(lambda a, b, c, d, *_: 4 * a * b * c + d),
    "hidden ripple": Problem(lambda a, b, c, *_: a + 0.5 * np.sin(5 * (b + c))),
    "correlated, linear": Problem(lambda a, b, c, d, *_: 2 * a + b + d, NORMAL, 5, 0.7),
    "correlated, product": Problem(lambda a, b, c, d, *_: a * d + abs(b) + c, NORMAL, 5, 0.5),
}
#: These were first run when the method was final.
HELD_OUT_PROBLEMS = {
    "ratio": Problem(lambda a, b, c, d, *_: (2 + a) * (2 + b) ** 2 / (2 + c) + d),
    "maximum": Problem(lambda a, b, c, d, *_: np.maximum(a, b + c) + 0.5 * abs(d), NORMAL),
    "peak": Problem(lambda a, b, c, *_: np.exp(-4 * a**2 - 2 * b**2 - c**2)),
    "switch": Problem(lambda a, b, c, d, *_: np.where(a > 0, b, -c) + 0.3 * d),
    "skewed inputs": Problem(lambda a, b, c, *_: a + np.sqrt(b * c), stats.lognorm(0.6)),
    "15 inputs": Problem(lambda *x: np.tanh(0.75 ** np.arange(15) @ x) + x[0] * x[5], UNIFORM, 15),
    "correlated, hinge": Problem(
        lambda a, b, c, d, *_: np.maximum(a - b, 0) + c + d**2, UNIFORM, 5, 0.6
    ),
    "correlated, smooth": Problem(
        lambda a, b, c, d, *_: np.sin(a) + 0.5 * b * d + 0.3 * d, NORMAL, 5, 0.85
    ),
}


def create_subject_noise(subject_count, visit_count, rng):
    subject = np.arange(subject_count).repeat(visit_count)
    table = pd.DataFrame(rng.normal(size=(subject_count, 5))[subject], columns=list("abcdy"))
    table["y"] += 0.2 * rng.normal(size=len(subject))
    return table.assign(visit=np.arange(len(subject)) % visit_count)


def create_walk_noise(row_count, rng):
    return pd.DataFrame(rng.normal(size=(row_count, 5)).cumsum(axis=0), columns=list("abcdy"))


def create_panel_noise(firm_count, year_count, rng):
    """Return shuffled rows in which each firm's columns are random walks from its own levels."""
    walks = rng.normal(size=(firm_count, year_count, 4)).cumsum(axis=1)
    walks += 4 * rng.normal(size=(firm_count, 1, 4))
    table = pd.DataFrame(walks.reshape(-1, 4), columns=list("abcy"))
    firm, year = np.divmod(table.index, year_count)
    return table.assign(firm=firm.astype(str), year=2000 + year).sample(frac=1, random_state=rng)


NOISE_TABLES = {
    "60 subjects, 8 visits": partial(create_subject_noise, 60, 8),
    "12 subjects, 20 visits": partial(create_subject_noise, 12, 20),
    "6 subjects, 30 visits": partial(create_subject_noise, 6, 30),
    "4 subjects, 40 visits": partial(create_subject_noise, 4, 40),
    "random walks, 200 steps": partial(create_walk_noise, 200),
    "11 firms, 20 years": partial(create_panel_noise, 11, 20),
    "5 firms, 30 years": partial(create_panel_noise, 5, 30),
}
