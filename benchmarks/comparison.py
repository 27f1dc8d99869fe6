"""The comparison of methods by van Stein et al. (2022), at equal budgets of model runs.

    scripts/benchmark comparison [--minutes 30]

robustness  The 24 BBOB functions: how far each method's scores move with the budget.
linear      Random linear functions with unused inputs: Kendall's tau against the slopes, and time.
sums        Curves, jumps and pairs with known total indices: Kendall's tau against those.
products    The same for products of monotone curves.

On the last two, "surrogate" is Sobol's total index from a study that is given only the data.

Finished tasks are logged, so a second invocation resumes, cheapest task first. It writes a summary
to notebooks/comparison.nc, which notebooks/comparison.ipynb plots.
"""

import argparse
import json
import os
import time
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from itertools import product
from pathlib import Path
from typing import NamedTuple

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", TQDM_DISABLE="1")

import numpy as np
import pandas as pd
import xarray as xr
from comparison_problems import (
    LINEAR_SHAPES,
    NONLINEAR_SHAPES,
    create_bbob_problem,
    create_linear_problem,
    create_product_problem,
    create_sum_problem,
)
from scipy import stats

from gsa_widgets import GSAError, Study

ROOT = Path(__file__).parents[1]
BUDGETS = [2**power for power in range(7, 16)]
DIMENSIONS = [2, 4, 8, 16, 32, 64]
SEED_COUNT = 10
PLOTTED_FUNCTIONS = [3, 11, 21]
#: For each method: the runs that one unit of n takes; the score that the paper's code compares,
#: and whether it scales that to sum to 1; and the score that is most sensitive to interactions.
METHODS = {
    "morris": (lambda d: d + 1, "mu_star", True, "mu_star"),
    "sobol": (lambda d: d + 2, "S1", False, "ST"),
    "efast": (lambda d: d, "S1", False, "ST"),
    "rbd_fast": (lambda d: 1, "S1", False, "S1"),
    "delta": (lambda d: 1, "S1", False, "delta"),
    "dgsm": (lambda d: d + 1, "nu", True, "nu"),
    "pawn": (lambda d: 1, "median", False, "median"),
    "pearson": (lambda d: 1, "r", False, "r"),
    "forest": (lambda d: 1, "impurity", True, "impurity"),
    "linear": (lambda d: 1, "coefficient", True, "coefficient"),
    "surrogate": (lambda d: 1, "S1", False, "ST"),
}
REFERENCE_PROBLEMS = {
    "linear": create_linear_problem,
    "sums": create_sum_problem,
    "products": create_product_problem,
}
#: The relative cost of each tier of analyses. A cheaper tier gets further seeds sooner.
TIER_COSTS = {"quick": 1, "forest": 3, "surrogate": 12, "large": 40, "slow": 400}


class Task(NamedTuple):
    """One problem and seed, for the methods and budgets of one tier.

    ``first`` is the BBOB function's id, or else the number of active inputs.
    """

    experiment: str
    first: int
    d: int
    seed: int
    tier: str

    def iter_analyses(self):
        for method, budget in product(METHODS, BUDGETS):
            n = budget // METHODS[method][0](self.d)
            cell_count = n * self.d
            if method == "surrogate" and self.experiment not in ("sums", "products"):
                continue
            if method in ("forest", "surrogate"):
                tier = method if budget <= 2048 and cell_count <= 2**18 else "slow"
            else:
                tier = (
                    "quick" if cell_count <= 2**21 else "large" if cell_count <= 2**24 else "slow"
                )
            if tier == self.tier:
                yield method, budget, n


def create_tasks():
    problems = [(kind, *shape) for kind in ("sums", "products") for shape in NONLINEAR_SHAPES]
    problems += [("linear", *shape) for shape in LINEAR_SHAPES]
    problems += [("robustness", f, d) for d in DIMENSIONS for f in range(1, 25)]
    tasks = [
        Task(*p, seed, tier) for p, seed, tier in product(problems, range(SEED_COUNT), TIER_COSTS)
    ]

    def get_priority(task):
        """Give seeds sooner to the few problems that have reference values or are plotted."""
        is_plotted = task.first in PLOTTED_FUNCTIONS and task.d <= 8
        speedup = {"linear": 2, "robustness": 4 if is_plotted else 1}.get(task.experiment, 8)
        return (
            task.tier == "slow",
            task.seed * TIER_COSTS[task.tier] // speedup,
            TIER_COSTS[task.tier],
        )

    return sorted((task for task in tasks if any(task.iter_analyses())), key=get_priority)


def compute_kendall_tau(reference, scores):
    """Return Kendall's tau-b over the active inputs and the method's top-ranked inputs."""
    scores = np.nan_to_num(scores)
    top = np.union1d(np.flatnonzero(reference), np.argsort(-scores)[: np.count_nonzero(reference)])
    return np.nan_to_num(stats.kendalltau(reference[top], scores[top]).statistic)


def run_task(task):
    """Return a record for each analysis of ``task``, and the total CPU time."""
    task_started, model_seconds = time.process_time(), []
    if task.experiment == "robustness":
        function, inputs = create_bbob_problem(task.first, task.d)
    else:
        function, inputs, reference = REFERENCE_PROBLEMS[task.experiment](
            task.first, task.d, task.seed
        )

    def model(x):
        started = time.process_time()
        y = function(x)
        model_seconds.append(time.process_time() - started)
        return y

    study, records = Study(model, inputs, seed=task.seed), []
    for method, budget, n in task.iter_analyses():
        _, paper_score, is_normalised, total_score = METHODS[method]
        model_seconds.clear()
        started = time.process_time()
        try:
            if method == "surrogate":
                x = np.random.default_rng(task.seed).random((n, task.d))
                result = Study(X=x, y=model(x), seed=task.seed).run("sobol", 256)
            else:
                result = study.run(method, n, **({"repeats": 1} if method == "efast" else {}))
        except GSAError:  # The budget is too small for the method, or past a limit.
            continue
        record = {"method": method, "budget": budget}
        record["seconds"] = time.process_time() - started - sum(model_seconds)
        scores = result[
            total_score if task.experiment in ("sums", "products") else paper_score
        ].values
        scores = np.abs(scores) if method in ("pearson", "linear") else scores
        if task.experiment == "robustness":
            record["scores"] = (
                (scores / scores.sum() if is_normalised else scores).round(6).tolist()
            )
        elif not np.isnan(scores).all():
            record["tau"] = compute_kendall_tau(reference, scores)
        records.append(record)
    return {"task": task, "records": records, "cpu": time.process_time() - task_started}


def run_pending_tasks(log_path, minutes, workers):
    """Run tasks that the log lacks, until each worker has used about ``minutes``."""
    done = {Task(*entry["task"]) for entry in read_log(log_path)}
    pending, cpu_seconds, running = (
        (task for task in create_tasks() if task not in done),
        0.0,
        set(),
    )
    with ProcessPoolExecutor(workers) as pool, log_path.open("a") as file:
        while True:
            while (
                len(running) < workers
                and cpu_seconds < 60 * minutes * workers
                and (task := next(pending, None))
            ):
                running.add(pool.submit(run_task, task))
            if not running:
                return
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            for future in finished:
                cpu_seconds += future.result()["cpu"]
                print("\n" + json.dumps(future.result()), end="", file=file, flush=True)


def read_log(log_path):
    """Yield the finished tasks, skipping a line that was truncated by a kill."""
    for line in log_path.read_text().splitlines() if log_path.exists() else ():
        try:
            yield json.loads(line)
        except ValueError:
            continue


def summarise_log(log_path):
    entries = list(read_log(log_path))
    table = pd.DataFrame(Task(*e["task"])._asdict() | r for e in entries for r in e["records"])
    parts = {"/": xr.Dataset(attrs={"processor_minutes": sum(e["cpu"] for e in entries) / 60})}
    for experiment, rows in table.groupby("experiment"):
        parts[experiment] = (
            summarise_robustness(rows) if experiment == "robustness" else summarise_accuracy(rows)
        )
    return xr.DataTree.from_dict(parts)


def summarise_accuracy(rows):
    shapes = rows[["d", "first"]].drop_duplicates().sort_values(["d", "first"])
    labels = {(d, first): f"{first} of {d}" for d, first in shapes.values}
    rows = rows.assign(problem=[labels[key] for key in zip(rows.d, rows["first"], strict=True)])
    dataset = rows.set_index(["method", "problem", "budget", "seed"])[
        ["tau", "seconds"]
    ].to_xarray()
    dataset = dataset.reindex({"method": list(METHODS), "problem": list(labels.values())}).astype(
        "float32"
    )
    return dataset.assign_coords(inputs=("problem", shapes.d.values))


def summarise_robustness(rows):
    """Return each score's squared error against the largest budget, and a few score curves."""
    rows = rows.rename(columns={"first": "function"}).explode("scores").astype({"scores": float})
    rows["input"] = rows.groupby(level=0).cumcount()
    rows = rows.sort_values("budget").reset_index(drop=True)
    series = rows.groupby(["method", "function", "d", "seed", "input"])
    rows["mse"] = (rows.scores - series.scores.transform("last")) ** 2
    keys = ["method", "function", "d", "budget"]
    dataset = rows.groupby(keys).agg(mse=("mse", "mean"), seeds=("seed", "nunique")).to_xarray()
    plotted = rows[rows.function.isin(PLOTTED_FUNCTIONS) & (rows.d <= 8)]
    curves = plotted.groupby([*keys, "input"]).scores.agg(score="mean", score_sd="std").to_xarray()
    curves = curves.rename(function="drawn_function", d="drawn_d")
    return (
        xr.merge([dataset, curves], join="outer")
        .reindex({"method": list(METHODS)})
        .astype("float32")
    )


def print_table(title, values, digits):
    table = values.to_pandas()
    print(f"\n{title}\n\n| | {' | '.join(map(str, table.columns))} |")
    print(f"|---|{'--:|' * table.shape[1]}")
    for name, row in table.iterrows():
        print(f"| {name} | {' | '.join('' if np.isnan(v) else f'{v:.{digits}f}' for v in row)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=30, help="processor time for each worker")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--log", type=Path, default=ROOT / "benchmarks" / "comparison.jsonl")
    parser.add_argument("--summary", type=Path, default=ROOT / "notebooks" / "comparison.nc")
    arguments = parser.parse_args()
    run_pending_tasks(arguments.log, arguments.minutes, arguments.workers)
    tree = summarise_log(arguments.log)
    encoding = {
        node.path: {name: {"zlib": True} for name in node.data_vars} for node in tree.subtree
    }
    tree.to_netcdf(arguments.summary, engine="h5netcdf", encoding=encoding)
    print(f"{len(list(read_log(arguments.log))):,} of {len(create_tasks()):,} tasks are done.")
    if "robustness" in tree:
        print_table(
            "Mean squared error x 1,000",
            1000 * tree["robustness"].mse.mean(["function", "budget"]),
            3,
        )
    for name in REFERENCE_PROBLEMS.keys() & set(tree):
        print_table(f"Kendall's tau: {name}", tree[name].tau.mean(["budget", "seed"]), 2)


if __name__ == "__main__":
    main()
