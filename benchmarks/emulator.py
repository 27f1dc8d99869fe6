"""The emulator's Sobol indices beside OpenTURNS', from 50, 100 and 200 runs.

    scripts/benchmark emulator [--part errors|speed] [--problems all|development|held_out]

The true indices and the peers' estimates are cached in the system's temporary directory.
"""

import argparse
import resource
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from emulator_problems import (
    DEVELOPMENT,
    HELD_OUT,
    PROBLEMS,
    estimate_by_brute_force,
    get_sulfur_indices,
    morris,
    sulfur,
    wing_weight,
)
from scipy import stats

from gsa_widgets import Study

RUN_COUNTS, FIRST_SEED = (50, 100, 200), 1000
CACHE_DIRECTORY = Path(tempfile.gettempdir()) / "gsa-widgets-emulator"
#: An error under this counts as no loss, whatever the peers reach.
SMALL_ERROR = 0.003
#: OpenTURNS' process can end at a poor local optimum, so the better of two starts counts.
INITIAL_SCALES = (2.0, 0.5)


def load_or_compute(name, compute):
    if not (path := CACHE_DIRECTORY / f"{name}.npy").exists():
        CACHE_DIRECTORY.mkdir(exist_ok=True)
        np.save(path, compute())
    return np.load(path)


def get_true_indices(function):
    if function is sulfur:
        return get_sulfur_indices()
    arguments = function, PROBLEMS[function], 128 if len(PROBLEMS[function]) > 10 else 512
    return load_or_compute(function.__name__, lambda: estimate_by_brute_force(*arguments))


def get_peer_indices(function, n, seed):
    """Return the indices of the chaos, and of the process from each of `INITIAL_SCALES`."""
    import emulator_peers as peers

    u = peers.sample_latin_hypercube(len(PROBLEMS[function]), n, seed)
    name, arguments = f"{function.__name__}-{n}-{seed}", (function, PROBLEMS[function], u)
    estimate = partial(peers.estimate_with_process, *arguments, get_true_indices(function))
    chaos = load_or_compute(f"{name}-chaos", partial(peers.estimate_with_chaos, *arguments))
    return chaos, *(load_or_compute(f"{name}-{x}", partial(estimate, x)) for x in INITIAL_SCALES)


def run_emulator(function, n, seed):
    inputs = {f"x{j}": distribution for j, distribution in enumerate(PROBLEMS[function])}
    result = Study(function, inputs, seed=seed).run("emulator", n=n)
    assert result.attrs["model_runs"] == n
    return result


def measure_errors(function, n, seeds):
    """Return each method's RMS error of S1 and ST, averaged over seeds, and our coverage."""
    truth, rows = get_true_indices(function), []
    for seed in seeds:
        result = run_emulator(function, n, seed)
        ours, low, high = (
            np.array([result[f"S1{x}"], result[f"ST{x}"]]) for x in ("", "_low", "_high")
        )
        errors = np.array([ours, *get_peer_indices(function, n, seed)]) - truth
        # The allowance is the error of the brute force.
        is_covered = (low - 1e-6 <= truth) & (truth <= high + 1e-6)
        coverages = is_covered.mean(), is_covered[truth > 0.01].mean()
        ours, chaos, *processes = np.sqrt((errors**2).mean(axis=(1, 2)))
        rows.append([ours, chaos, min(processes), *coverages, (high - low).mean()])
    columns = "ours", "chaos", "process", "coverage", "coverage over 1%", "width"
    return pd.DataFrame(rows, columns=columns).mean()


def print_errors(problems, seeds):
    table = pd.DataFrame(
        {(f.__name__, n): measure_errors(f, n, seeds) for f in problems for n in RUN_COUNTS}
    ).T
    gains = table[["chaos", "process"]].div(table.ours, axis=0).add_prefix("gain over ")
    print(table.join(gains).to_string(float_format="{:.3g}".format))
    for title, functions in (
        ("all", problems),
        ("development", DEVELOPMENT),
        ("held out", HELD_OUT),
        # The emulator's warp makes this function linear, so its gain would dominate a mean.
        ("without sulfur", [f for f in problems if f is not sulfur]),
        ("held out, without sulfur", [f for f in HELD_OUT if f is not sulfur]),
    ):
        if names := [f.__name__ for f in functions if f in problems]:
            means = gains.loc[names].groupby(level=1).agg(stats.gmean)
            coverages = table.loc[names].filter(like="coverage").groupby(level=1).mean()
            print(f"\n{title}\n{means.join(coverages).round(2)}")
    is_loss = (gains.min(axis=1) < 1 / 1.5) & (table.ours >= SMALL_ERROR)
    print("\nOver 1.5 times a peer's error:", list(table.index[is_loss]))


def print_speed():
    run_emulator(wing_weight, 30, 0)
    for function, n in ((wing_weight, 200), (morris, 1000)):
        start = time.process_time()
        run_emulator(function, n, 0)
        seconds, usage = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF)
        size = f"{n:,} runs of {len(PROBLEMS[function])} inputs"
        print(f"{size}: {seconds:.1f} CPU s, peak {usage.ru_maxrss / 1e6:.2f} GB")


def main():
    problem_sets = {"all": PROBLEMS, "development": DEVELOPMENT, "held_out": HELD_OUT}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=["errors", "speed"])
    parser.add_argument("--problems", choices=problem_sets, default="all")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.part != "errors":
        print_speed()
    if arguments.part != "speed":
        print_errors(
            problem_sets[arguments.problems], range(FIRST_SEED, FIRST_SEED + arguments.seeds)
        )


if __name__ == "__main__":
    main()
