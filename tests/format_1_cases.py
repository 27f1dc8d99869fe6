"""The inputs, models and analyses of the fixtures in tests/io/format_1.

scripts/format_fixtures.py writes the fixtures from this module, and test_format_1.py reads them.
The files hold digests of each model's bytecode and of the names and values of the globals and
closure variables that it reads, so do not edit or rename those. Add a new case instead.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from gsa_widgets import Levels, Study

SEED = 7
LOGGER_NAME = "format_1_cases"


def log_row_count(rows):
    """Count evaluated rows through logging, since a counter would be part of the model's digest."""
    logging.getLogger(LOGGER_NAME).debug("%d", len(rows))


def make_dependent_data(row_count=150):
    """Two correlated numbers, a text column that depends on them, and missing values."""
    generator = np.random.RandomState(0)  # Unlike Generator's, this stream is frozen.
    dose, residual, rain, offset = generator.normal(size=(4, row_count))
    frame = pd.DataFrame(
        {
            "dose": dose.round(2),
            "uptake": (0.85 * dose + 0.5 * residual).round(2),
            "rain": (50 + 10 * rain).round(1),
            "soil": np.array(["clay", "loam", "sand"])[np.digitize(dose + offset, [-0.6, 0.6])],
        }
    )
    frame.loc[::11, "uptake"] = np.nan
    frame.loc[::17, "soil"] = None
    return frame


CROP_INPUTS = {
    "dose": (0, 2),
    "rate": stats.uniform(1, 3),
    "soil": Levels(["clay", "sand"], [0.25, 0.75]),
}
UNIFORM_INPUTS = {"a": (0, 1), "b": (1, 3), "c": (-1, 1)}
SKEWED_INPUTS = {"a": stats.lognorm(0.8), "b": stats.gamma(2, scale=1.5), "c": stats.norm(1, 2)}
WIDE_INPUTS = {f"x{index}": (0, 1) for index in range(64)}
DEPENDENT_DATA = make_dependent_data()
TIED_DATA = DEPENDENT_DATA.assign(double_dose=2 * DEPENDENT_DATA.dose)
WEIGHTS = np.array([1.0, 0.5, 2.0])
PARAMETERS = {"offset": 3.0, "label": "crop"}


def predict_crop(frame):
    return {"crop": frame.dose + 2 * frame.rate, "cost": 3.0 * (frame.soil == "sand")}


def predict_interaction(x):
    log_row_count(x)
    return x[:, 0] + 0.5 * x[:, 1] + 2 * x[:, 0] * x[:, 2]


def predict_from_frame(frame):
    log_row_count(frame)
    return frame.dose + 0.1 * frame.rain + 1.5 * frame.soil.isin(["sand"])


def predict_sparse_effects(x):
    log_row_count(x)
    return 3 * x[:, 5] + 2 * x[:, 22] * x[:, 41] + x[:, 60]


def predict_with_failures(x):
    return np.where(x[:, 1] > 2.8, np.nan, predict_interaction(x))


def predict_with_constant(frame):
    log_row_count(frame)
    step = 1.0 * (frame.dose > 1) * frame.rate + (frame.soil == "sand")
    return {"step": step, "constant": 0 * frame.dose}


def make_noisy_model(seed):
    generator = np.random.default_rng(seed)

    def predict(x):
        return predict_interaction(x) + generator.normal(0, 0.3, len(x))

    return predict


def make_closure_model(slope):
    """A model that reads a closure variable, a global array, a global dict and a function."""

    def predict(x):
        log_row_count(x)
        total = (x * WEIGHTS).sum(axis=1) + slope * x[:, 0] * x[:, 2]
        return {PARAMETERS["label"]: total + PARAMETERS["offset"]}

    return predict


def make_observed_data():
    """`DEPENDENT_DATA` with a rating from 1 to 5, which could be an amount or a class label."""
    score = predict_from_frame(DEPENDENT_DATA)
    return DEPENDENT_DATA.assign(rating=1 + np.digitize(score, [4, 5, 6, 7]))


@dataclass(frozen=True)
class Case:
    """``arguments`` are those of `Study`, and ``analyses`` maps a method to those of ``run``."""

    model: Callable | list[Callable] | None
    arguments: dict[str, Any]
    analyses: dict[str, dict[str, Any]] = field(default_factory=dict)

    def create_study(self, model=None, **arguments):
        return Study(model, seed=SEED, **self.arguments, **arguments)


SOBOL = {"sobol": {"n": 128}}
SOBOL_AND_MORRIS = SOBOL | {"morris": {"n": 32}}
SCREEN = {"n": 16, "budget": 1000}

#: Each is saved as ``{name}.nc``.
STUDIES = {
    "dependent": Case(
        predict_from_frame,
        {"X": DEPENDENT_DATA},
        {"sobol": {"n": 32}, "morris": {"n": 32}, "shapley": {"n": 32}},
    ),
    "correlation": Case(
        predict_interaction,
        {"X": UNIFORM_INPUTS, "correlation": {("a", "c"): 0.6}},
        {"sobol": {"n": 64}, "shapley": {"n": 32}},
    ),
    "groups": Case(
        predict_interaction,
        {"X": UNIFORM_INPUTS, "groups": {"pair": ["a", "c"]}},
        SOBOL_AND_MORRIS | {"pawn": {"n": 128}},
    ),
    "data_alone": Case(
        None,
        {"X": make_observed_data(), "y": "rating"},
        {"linear": {"n": 1000}, "sobol": {"n": 32}},
    ),
    "screen": Case(predict_sparse_effects, {"X": WIDE_INPUTS}, {"screen": SCREEN}),
    "noisy": Case(make_noisy_model(0), {"X": UNIFORM_INPUTS}, {"sobol": {"n": 256}}),
    "replicates": Case(
        [make_closure_model(slope) for slope in (1.0, 2.0, 3.0)], {"X": UNIFORM_INPUTS}, SOBOL
    ),
    "failed": Case(
        predict_with_failures, {"X": UNIFORM_INPUTS, "failed": "drop"}, SOBOL_AND_MORRIS
    ),
    "skewed": Case(predict_interaction, {"X": SKEWED_INPUTS}, SOBOL_AND_MORRIS),
    # The last two exist for the variety of their results' notes.
    "notes_declared": Case(
        predict_with_constant,
        {"X": CROP_INPUTS},
        {"dgsm": {"n": 128}, "efast": {"n": 129, "repeats": 1}, "pearson": {"n": 128}},
    ),
    "notes_tied": Case(
        predict_from_frame,
        {"X": TIED_DATA},
        {
            "sobol": {"n": 32},
            "morris": {"n": 8, "levels": 4},
            "linear": {"n": 128},
            "shap": {"n": 8},
        },
    ),
}

#: Each analysis is exported, with outputs, as ``{name}_{method}.csv``.
DESIGNS = {
    "skewed": Case(
        predict_interaction, {"X": SKEWED_INPUTS}, {"sobol": {"n": 64}, "morris": {"n": 32}}
    ),
    "dependent": Case(
        predict_from_frame,
        {"X": DEPENDENT_DATA, "sampling": "data"},
        STUDIES["dependent"].analyses,
    ),
}

#: Each is written as ``{name}.cache``, with `CACHED` run on `make_closure_model` of each slope.
CACHE_SLOPES = {"closure": [2.0], "two_versions": [2.0, 5.0]}
CACHED = Case(None, {"X": UNIFORM_INPUTS}, SOBOL)

#: The rounds exported as ``screen_round_{number}.csv``. ``screen_partial.nc`` lacks the last.
SCREEN_ROUND_COUNT = 2


def add_outputs(case, path):
    """Read the design at ``path``, and add the model's output as the column ``y``."""
    design = pd.read_csv(path)
    rows = design[list(case.arguments["X"])]
    is_data = isinstance(case.arguments["X"], pd.DataFrame)
    return design.assign(y=case.model(rows if is_data else rows.to_numpy(float)))
