"""How often probe rows detect a changed model and noise, and how many runs they add.

    .venv/bin/python benchmarks/reuse.py [changes] [noise] [overhead]

Each figure is a share of 200 seeds, on three uniform inputs.
"""

import os
import sqlite3
import sys
import tempfile
import warnings
from contextlib import chdir, closing
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from gsa_widgets import GSAExplorer, ModelError, Study

INPUTS = dict.fromkeys("abc", (0, 1))
SEEDS = range(200)


def query_database(statement):
    with closing(sqlite3.connect("parameters.db")) as database, database:
        return database.execute(statement).fetchone()


class Simulator:
    """Adds a parameter from ``origin`` to a scattered tenth of the rows."""

    def __init__(self, origin):
        self.origin, self.value = origin, 0.0

    def set_value(self, value):
        if self.origin == "attribute":
            self.value = value
        elif self.origin == "environment":
            os.environ["PARAMETER"] = str(value)
        elif self.origin == "file":
            Path("parameter").write_text(str(value))
        else:
            query_database(f"PRAGMA user_version = {value}")

    def get_value(self):
        if self.origin == "environment":
            return float(os.environ["PARAMETER"])
        if self.origin == "file":
            return float(Path("parameter").read_text())
        return (
            self.value if self.origin == "attribute" else query_database("PRAGMA user_version")[0]
        )

    def __call__(self, x):
        return x[:, 0] + self.get_value() * (x[:, 1] * 1e6 % 1 < 0.1)


def is_change_detected(origin, action, seed):
    model = Simulator(origin)
    model.set_value(0)
    Path("runs.cache").unlink(missing_ok=True)
    study = Study(model, INPUTS, seed=seed, cache="runs.cache" if action == "cache" else None)
    study.run("morris", 250)
    model.set_value(3)
    if action == "load":
        try:
            Study.load(study.save("study.nc"), model)
        except ModelError:
            return True
        return False
    study = Study(model, INPUTS, seed=seed, cache="runs.cache") if action == "cache" else study
    return study.run("morris", 260).identical(Study(model, INPUTS, seed=seed).run("morris", 260))


def measure_changes():
    yield "| a tenth of 1,000 stored runs changes through | extended | loaded | from a cache |"
    yield "|---|--:|--:|--:|"
    for origin in ("file", "database", "attribute", "environment"):
        rates = (
            np.mean([is_change_detected(origin, action, seed) for seed in SEEDS])
            for action in ("extend", "load", "cache")
        )
        yield f"| {origin} | {' | '.join(f'{rate:.1%}' for rate in rates)} |"


NOISY_MODELS = {
    "additive": lambda rng, x: x[:, 0] + 2 * x[:, 1] + rng.normal(0, 0.5, len(x)),
    "multiplicative": lambda rng, x: np.exp(3 * x[:, 0]) * 2 * rng.random(len(x)),
    "Poisson": lambda rng, x: rng.poisson(3 * x[:, 0] + 6 * x[:, 1]),
    "in a tenth of the space": lambda rng, x: x[:, 0] + (x[:, 1] > 0.9) * rng.normal(size=len(x)),
    "Bernoulli, mean 0.1": lambda rng, x: rng.random(len(x)) < 0.2 * x[:, 0],
}


def does_unused_input_matter(predict, method, is_ingested, seed):
    model = partial(predict, np.random.default_rng(seed))
    study = Study(None if is_ingested else model, INPUTS, seed=seed)
    if is_ingested:
        design = pd.read_parquet(study.export("design.parquet", method))
        study.ingest(design[["run_id"]].assign(y=1.0 * model(design[[*INPUTS]].to_numpy())))
    return study.run(method).verdict[2] == "matters"


def measure_noise():
    yield "| noise | Sobol | Morris | Sobol, ingested | Morris, ingested |"
    yield "|---|--:|--:|--:|--:|"
    for name, predict in NOISY_MODELS.items():
        rates = (
            np.mean([does_unused_input_matter(predict, method, is_ingested, s) for s in SEEDS])
            for is_ingested in (False, True)
            for method in ("sobol", "morris")
        )
        yield f"| {name} | {' | '.join(f'{rate:.1%}' for rate in rates)} |"


def measure_overhead():
    yield '| probes, as a share of the runs | `run("morris")` | `analyze()` | the explorer |'
    yield "|---|--:|--:|--:|"
    calls = lambda s: s.run("morris"), Study.analyze, lambda s: GSAExplorer(s).wait()
    for input_count in (1, 3, 30, 300):
        shares = []
        for call in calls:
            sizes = []
            inputs = {f"x{j}": (0, 1) for j in range(input_count)}
            study = Study(lambda x, sizes=sizes: sizes.append(len(x)) or x.sum(axis=1), inputs)
            call(study)
            shares.append(f"{sum(sizes) / study.evaluations - 1:.1%}")
        yield f"| {input_count} inputs | {' | '.join(shares)} |"


if __name__ == "__main__":
    sections = {"changes": measure_changes, "noise": measure_noise, "overhead": measure_overhead}
    warnings.filterwarnings("ignore", "The cache holds")
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        for section in sys.argv[1:] or sections:
            print(*sections[section](), "", sep="\n", flush=True)
