"""The coverage and the width of each method's 95% intervals, beside SALib's.

    python benchmarks/interval_coverage.py [--seeds 100] [--peer-seeds 10] [--each] [methods ...]

Widths are compared on the inputs where SALib's intervals cover in at least 90% of its seeds.
Two widths that are both under 0.001 are not compared.
"""

import argparse
import io
import sys
import warnings
from contextlib import redirect_stderr
from pathlib import Path

import numpy as np
from SALib.analyze import delta, dgsm, fast, morris, rbd_fast
from SALib.sample import fast_sampler, finite_diff
from SALib.sample import morris as morris_sampler

from gsa_widgets import Study

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from reference_problems import (
    INTERVAL_CASES,
    PROBLEMS,
    ContinuousProblem,
    compute_coverage,
    get_interval_bounds,
)

#: Morris's indices depend on how the steps are drawn, so a very long run is the reference.
MORRIS_REFERENCE_N = 30_000
RESAMPLE_COUNT = 20
MIN_WIDTH = 0.001


def run_study(problem, method, n, seed, **options):
    study = Study(problem.model, problem.inputs, seed=seed, sampling="independent")
    return study.run(method, n, **options)


def run_salib(problem, method, n, seed):
    """Return SALib's estimate and half-width for each variable that has an interval."""
    d = len(problem.inputs)
    unit_problem = {"num_vars": d, "names": list(problem.inputs), "bounds": [[0, 1]] * d}
    settings = {"num_resamples": RESAMPLE_COUNT // (1 + (method == "delta")), "seed": seed + 1}

    def model(u):
        return problem.model(problem.compute_quantiles(u.clip(1e-12, 1 - 1e-12)))

    if method == "efast":
        # As many model runs as the five repeats here take.
        result = fast.analyze(
            unit_problem, model(fast_sampler.sample(unit_problem, 5 * n, seed=seed)), **settings
        )
        return {name: (result[name], result[f"{name}_conf"]) for name in ("S1", "ST")}
    if method in ("rbd_fast", "delta"):
        u = np.random.default_rng(seed).random((n, d))
        result = (rbd_fast if method == "rbd_fast" else delta).analyze(
            unit_problem, u, model(u), **settings
        )
        variable_names = {"delta": "delta", "delta_raw": "delta", "S1": "S1"}
        return {
            variable_names[key]: (result[key], result[f"{key}_conf"])
            for key in variable_names
            if key in result
        }
    if not all(isinstance(bounds, tuple) for bounds in problem.inputs.values()):
        return {}
    bounded_problem = unit_problem | {
        "bounds": [list(bounds) for bounds in problem.inputs.values()]
    }
    if method == "dgsm":
        x = finite_diff.sample(bounded_problem, n, skip_values=n * (seed + 1))
        result = dgsm.analyze(bounded_problem, x, problem.model(x), **settings)
        return {"nu": (result["vi"], result["dgsm_conf"])}
    if method == "morris":
        x = morris_sampler.sample(bounded_problem, n, seed=seed)
        result = morris.analyze(bounded_problem, x, problem.model(x), **settings)
        return {"mu_star": (result["mu_star"], result["mu_star_conf"])}
    return {}


def measure_intervals(method, options, seed_count, peer_seed_count):
    """Return each input's coverage and width, here and in SALib, by variable and problem."""
    names, n = INTERVAL_CASES[method]
    measurements = {name: {} for name in names}
    for problem_name, problem in PROBLEMS.items():
        if method == "morris":
            reference_result = run_study(problem, method, MORRIS_REFERENCE_N, seed_count, **options)
            reference = {name: reference_result[name].values for name in names}
        else:
            known = problem.reference_values
            reference = {name: known[name] for name in names if name in known}
        results = [run_study(problem, method, n, seed, **options) for seed in range(seed_count)]
        is_comparable = isinstance(problem, ContinuousProblem) and (method != "morris" or options)
        is_slow = method == "delta" and problem_name not in ("linear", "normal")
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            peer_count = peer_seed_count if is_comparable and reference and not is_slow else 0
            peers = [run_salib(problem, method, n, seed) for seed in range(peer_count)]
        for name, values in reference.items():
            columns = np.full((4, len(values)), np.nan)
            columns[:2] = summarise_intervals(
                [get_interval_bounds(result, name) for result in results], values
            )
            if peers and name in peers[0]:
                centres, half_widths = np.array([peer[name] for peer in peers], float).swapaxes(
                    0, 1
                )
                intervals = np.stack(
                    [centres, centres - half_widths, centres + half_widths], axis=1
                )
                columns[2:] = summarise_intervals(intervals, values)
            measurements[name][problem_name] = columns[:, np.isfinite(values)]
    return measurements


def summarise_intervals(intervals, reference):
    intervals = np.array(intervals)
    return compute_coverage(intervals, reference), (intervals[:, 2] - intervals[:, 1]).mean(axis=0)


def format_row(label, columns):
    coverage, width, peer_coverage, peer_width = columns
    cells = [label, f"{coverage.mean():.2f}", f"{coverage.min():.2f}", "", "", ""]
    if np.isfinite(peer_coverage).any():
        cells[3:5] = f"{np.nanmean(peer_coverage):.2f}", f"{np.nanmin(peer_coverage):.2f}"
    is_compared = (peer_coverage >= 0.9) & (np.maximum(width, peer_width) > MIN_WIDTH)
    ratios = (width / peer_width.clip(MIN_WIDTH))[is_compared]
    if len(ratios):
        cells[5] = f"{np.nanmedian(ratios):.2f} ({np.nanmax(ratios):.2f})"
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(INTERVAL_CASES))
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--peer-seeds", type=int, default=10)
    parser.add_argument("--each", action="store_true", help="a row for each problem")
    arguments = parser.parse_args()
    print(
        "| index | coverage | worst input | SALib | worst input | width / SALib's: median (most) |"
    )
    print("|---|---|---|---|---|---|")
    for method in arguments.methods:
        for options in [{}, {"levels": 4}] if method == "morris" else [{}]:
            label = f"{method}{', 4 levels' if options else ''}"
            measurements = measure_intervals(method, options, arguments.seeds, arguments.peer_seeds)
            for name, problems in measurements.items():
                print(
                    format_row(f"{label} `{name}`", np.hstack(list(problems.values()))), flush=True
                )
                for problem_name, columns in problems.items() if arguments.each else ():
                    print(format_row(f"- {problem_name}", columns))


if __name__ == "__main__":
    main()
