"""Sampling and analysis times beside SALib and jaxgsa, and agreement with exact values.

    scripts/benchmark speed [method ...]

A time is the best of up to five calls, after a warm-up, less the time spent in the model. For
gsa-widgets it includes creating the Study, and intervals for all but eFAST. The peers use 100
resamples.
"""

import contextlib
import io
import subprocess
import sys
import time
import warnings
from pathlib import Path

import jaxgsa
import numpy as np
from SALib.analyze import delta, dgsm, fast, morris, pawn, rbd_fast, sobol
from SALib.sample import fast_sampler, finite_diff, latin
from SALib.sample import morris as morris_sampler
from SALib.sample import sobol as sobol_sampler

from gsa_widgets import Study

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from exact import EXACT_CASES, ishigami, sobol_g

RESAMPLE_COUNT = 100
JAXGSA_BOOTSTRAP = {"n_bootstrap": RESAMPLE_COUNT, "key": 0, "verbose": False}
#: Method, inputs, n, outputs, options.
CASES = [
    ("sobol", 8, 1024, 1, {"estimator": "saltelli"}),
    ("sobol", 32, 8192, 1, {"estimator": "saltelli"}),
    ("sobol", 32, 8192, 1, {"estimator": "saltelli", "second_order": True}),
    ("sobol", 16, 1024, 300, {"estimator": "saltelli"}),
    ("morris", 64, 100, 1, {}),
    ("morris", 1024, 32, 1, {}),
    ("delta", 32, 8192, 1, {}),
    ("pawn", 32, 8192, 1, {}),
    ("rbd_fast", 32, 8192, 1, {}),
    ("efast", 32, 8192, 1, {"repeats": 1}),
    ("dgsm", 32, 8192, 1, {}),
]


class TimedModel:
    """Ishigami's function of the first three inputs, which times itself."""

    def __init__(self, output_count):
        self.weights = np.linspace(0, 5, output_count)
        self.seconds = 0.0

    def __call__(self, x):
        started = time.perf_counter()
        x = np.asarray(x)
        y = ishigami(2 * np.pi * x[:, :3] - np.pi)
        if len(self.weights) > 1:
            y = y[:, None] + x[:, 3:4] * self.weights
        self.seconds += time.perf_counter() - started
        return y


def create_problem(d, bounds=(0.0, 1.0)):
    return {"num_vars": d, "names": [f"x{j}" for j in range(d)], "bounds": [list(bounds)] * d}


def run_study(method, spec, n, model, **options):
    return Study(model, spec).run(method, n, **options)


def run_salib(method, spec, n, model, second_order=False, **_):
    if method == "sobol":
        y = model(sobol_sampler.sample(spec, n, calc_second_order=second_order, seed=1))
        columns = y.reshape(len(y), -1).T
        results = [sobol.analyze(spec, c, second_order, RESAMPLE_COUNT, seed=1) for c in columns]
        return results[0]
    if method == "efast":
        return fast.analyze(spec, model(fast_sampler.sample(spec, n, seed=1)), num_resamples=1)
    sampler = {"morris": morris_sampler, "dgsm": finite_diff}.get(method, latin)
    x = sampler.sample(spec, n, seed=1)
    if method == "pawn":
        return pawn.analyze(spec, x, model(x))
    analyser = {"morris": morris, "dgsm": dgsm, "delta": delta, "rbd_fast": rbd_fast}[method]
    return analyser.analyze(spec, x, model(x), num_resamples=RESAMPLE_COUNT, seed=1)


def run_jaxgsa(method, spec, n, model, second_order=False, **_):
    spec = jaxgsa.Problem.from_dict(
        dict(zip(spec["names"], map(tuple, spec["bounds"]), strict=True))
    )
    sample_options = {"seed": 1, "verbose": False}
    if method == "sobol":
        design = jaxgsa.sobol.sample(
            spec, base_n=n, calc_second_order=second_order, **sample_options
        )
        result = jaxgsa.sobol.analyze(design, model(design.samples), **JAXGSA_BOOTSTRAP)
    elif method == "morris":
        design = jaxgsa.morris.sample(spec, n, **sample_options)
        result = jaxgsa.morris.analyze(design, model(design.samples), **JAXGSA_BOOTSTRAP)
    elif method == "efast":
        design = jaxgsa.efast.sample(spec, n, **sample_options)
        result = jaxgsa.efast.analyze(design, model(design.samples), verbose=False)
    else:
        x = jaxgsa.sampling.monte_carlo(spec, n, seed=1)
        analyser = jaxgsa.borgonovo if method == "delta" else jaxgsa.pawn
        result = analyser.analyze(spec, x, model(x), **JAXGSA_BOOTSTRAP)
    # JAX returns before it has computed, so wait for every array.
    return {k: np.asarray(v) for k, v in vars(result).items() if hasattr(v, "block_until_ready")}


def time_in_milliseconds(tool, method, d, n, output_count, options):
    times = []
    while len(times) < 6 and (sum(times) < 3 or (tool is not run_salib and len(times) < 3)):
        model, spec = TimedModel(output_count), create_problem(d)
        started = time.perf_counter()
        tool(method, spec, n, model, **options)
        times.append(time.perf_counter() - started - model.seconds)
    return 1000 * min(times[1:] or times)


def measure_speed(methods):
    yield "| case | gsa-widgets, ms | SALib, ms | jaxgsa, ms | gain on the faster peer |"
    yield "|---|--:|--:|--:|--:|"
    gains = []
    for case in (case for case in CASES if not methods or case[0] in methods):
        method, d, n, output_count, options = case
        study_ms, salib_ms = (
            time_in_milliseconds(run_study, *case),
            time_in_milliseconds(run_salib, *case),
        )
        jaxgsa_ms = (
            None if method in ("rbd_fast", "dgsm") else time_in_milliseconds(run_jaxgsa, *case)
        )
        gains.append(min(salib_ms, jaxgsa_ms or np.inf) / study_ms)
        name = f"{method}, {d:,} inputs, n = {n:,}" + f", {output_count} outputs" * (
            output_count > 1
        )
        name += ", second order" * options.get("second_order", False)
        jaxgsa_cell = "none" if jaxgsa_ms is None else f"{jaxgsa_ms:,.1f}"
        yield f"| {name} | {study_ms:,.1f} | {salib_ms:,.1f} | {jaxgsa_cell} | {gains[-1]:.1f}x |"
    yield f"| geometric mean | | | | {np.exp(np.log(gains).mean()):.1f}x |"


def measure_agreement():
    yield (
        "| problem, n = 1,024 | our largest error | SALib's | jaxgsa's "
        "| exact values inside our intervals | gap to SALib on our rows |"
    )
    yield "|---|--:|--:|--:|--:|--:|"
    for name, model, spec in [
        ("ishigami", ishigami, create_problem(3, (-np.pi, np.pi))),
        ("sobol_g", sobol_g, create_problem(8)),
    ]:
        exact = np.array([EXACT_CASES[name]["values"][index] for index in ("S1", "ST")])
        result = run_study("sobol", spec, 1024, model)
        results = (
            result,
            run_salib("sobol", spec, 1024, model),
            run_jaxgsa("sobol", spec, 1024, model),
        )
        errors = [np.abs(np.array([r["S1"], r["ST"]]) - exact).max() for r in results]
        low, high = (
            np.array([result[f"S1_{end}"], result[f"ST_{end}"]]) for end in ("low", "high")
        )
        # The exact values have 6 decimals.
        is_covered = (low - 5e-7 <= exact) & (exact <= high + 5e-7)
        cells = [f"{error:.4f}" for error in errors] + [f"{is_covered.sum()} of {is_covered.size}"]
        yield f"| {name} | {' | '.join(cells)} | {compute_salib_difference(model, spec):.0e} |"


def compute_salib_difference(model, spec):
    """Return the largest difference from SALib on the same rows, for Saltelli and Morris."""
    study, differences = Study(model, spec), []
    for method, options, names in [
        ("sobol", {"estimator": "saltelli", "second_order": True}, ("S1", "ST", "S2")),
        ("morris", {"levels": 4}, ("mu", "mu_star", "sigma")),
    ]:
        design = study.resolve_request(method, 1024, **options).create_plan().design
        x = design.build_rows(np.arange(len(design)))
        salib_result = (
            sobol.analyze(spec, model(x))
            if method == "sobol"
            else morris.analyze(spec, x, model(x))
        )
        result = study.run(method, 1024, **options)
        differences += [
            np.nanmax(np.abs(result[name].values - salib_result[name])) for name in names
        ]
    return max(differences)


def measure_wide_morris():
    """Use a subprocess, so that the peak memory is that of this job alone."""
    script = """
import time
from gsa_widgets import Study
started = time.perf_counter()
inputs = {f"x{j}": (0, 1) for j in range(27205)}
Study(lambda x: x[:, 0] + x[:, 1] * x[:, -1], inputs).run("morris", 10)
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]
print(f"{time.perf_counter() - started:.2f} s and {int(peak) / 1024:.0f} MB")
"""
    cost = subprocess.check_output([sys.executable, "-c", script], text=True).strip()
    yield f"Morris on 27,205 ranges, 10 trajectories, model included: {cost}."
    yield f"The peers build that design whole, which takes {10 * 27206 * 27205 * 8 / 1e9:.0f} GB."


def suppress_output(lines):
    """Yield from ``lines``, suppressing what the peers print and warn."""
    while True:
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            line = next(lines, None)
        if line is None:
            return
        yield line


if __name__ == "__main__":
    sections = [measure_speed(sys.argv[1:])]
    if not sys.argv[1:]:
        sections += [measure_agreement(), measure_wide_morris()]
    for section in sections:
        for line in suppress_output(section):
            print(line, flush=True)
        print()
