"""Coverage of the intervals that are learned from a table, and false positives.

    scripts/benchmark learned_coverage [given_data | development | held_out | noise] [seeds]

`development` and `held_out` measure the methods that run on a surrogate, on two sets of functions.
Variance shares are compared with the function's own on the population. The other indices depend on
the table's ranges or rows, so they are compared with the function's own on the same table. Only
indices of at least 5% of the largest count, since an interval covers 0 too easily.

`noise` counts the seeds in which any input "matters" to a target of pure noise in dependent rows.

`given_data` measures forest, SHAP, HDMR and regional analysis.
Every seed draws a new table of independent rows, the last of whose inputs is unused. SHAP, HDMR and
regional analysis are compared with their values on a much larger table. A forest's importances
depend on the size of its table, so they are compared with their mean over the seeds.
"""

import sys
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from surrogate_problems import DEVELOPMENT_PROBLEMS, HELD_OUT_PROBLEMS, NOISE_TABLES

from gsa_widgets import ModelError, Study

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from exact import categorical_model, create_categorical_table, ishigami, linear_model
from reference_problems import compute_coverage, get_interval_bounds

ROW_COUNT, REFERENCE_ROW_COUNT = 600, 20_000
SURROGATE_ROW_COUNTS, SURROGATE_NOISES = (100, 400, 2500), (0, 0.7)
OTHER_SURROGATE_METHODS = (
    "morris",
    "shap",
    "explain",
    "dgsm",
    "efast",
    "screen",
    "reliance",
    "ale",
)
NOISE_METHODS = ("shapley", "sobol", "forest", "delta", "pawn", "rbd_fast", "pearson", "linear")
VARIABLES = {
    "forest": ("permutation", "impurity"),
    "shap": ("mean_abs",),
    "hdmr": ("S", "Sa", "Sb", "ST"),
    "rsa": ("separation",),
}


def sample_correlated(rng, n):
    X = rng.normal(size=(n, 4))
    X[:, 1] = 0.7 * X[:, 0] + np.sqrt(0.51) * X[:, 1]
    return X


def sample_mixed(rng, n):
    table = create_categorical_table().sample(n, replace=True, random_state=rng, ignore_index=True)
    return table.assign(unused=pd.Series(rng.choice(list("uvwxyz"), n)))


#: The sampler of the table, the model, and the noise on observed outputs.
PROBLEMS = {
    "linear, noisy": (lambda rng, n: rng.random((n, 3)), linear_model, 0.5),
    "Ishigami": (lambda rng, n: rng.uniform(-np.pi, np.pi, (n, 4)), ishigami, 0),
    "correlated": (sample_correlated, lambda x: x[:, :3].sum(axis=1), 1),
    "categories": (sample_mixed, categorical_model, 1),
    "classes": (lambda rng, n: rng.random((n, 3)), lambda x: 1.0 * (linear_model(x) > 1.8), 0),
}


def run_method(problem, method, row_count, seed):
    sample_table, model, noise = problem
    rng = np.random.default_rng(seed)
    X = sample_table(rng, row_count)
    arguments = (
        {"model": model}
        if method == "shap"
        else {"y": model(X) + noise * rng.normal(size=row_count)}
    )
    study = Study(X=X, **arguments, sampling="independent", seed=seed)
    return study.run(method, row_count, progress=lambda *_: None)


def measure_given_data(seed_count=30):
    print("| method | problem | coverage: mean (least) over inputs | unused input 'matters' |")
    print("|---|---|---|---|")
    for method, names in VARIABLES.items():
        for problem_name, problem in PROBLEMS.items():
            results = [run_method(problem, method, ROW_COUNT, seed) for seed in range(seed_count)]
            reference_result = (
                None
                if method == "forest"
                else run_method(problem, method, REFERENCE_ROW_COUNT, seed_count)
            )
            cells = []
            for name in names:
                intervals = np.array([get_interval_bounds(result, name) for result in results])
                reference = (
                    intervals[:, 0].mean(axis=0)
                    if reference_result is None
                    else reference_result[name].values
                )
                coverage = compute_coverage(intervals, reference)
                cells.append(f"`{name}` {coverage.mean():.2f} ({coverage.min():.2f})")
            false_positive_rate = np.mean(
                [result.verdict.values[-1] == "matters" for result in results]
            )
            print(
                f"| {method} | {problem_name} | {', '.join(cells)} | {false_positive_rate:.0%} |",
                flush=True,
            )


def ignore_progress(*_):
    pass


def analyze_study(study, key):
    if key == "explain":  # The default differs between a model and data alone.
        return study.explain(0, sampling="independent")
    if key == "ale":
        return study.compute_effects("x0")
    return study.run(key, progress=ignore_progress)


def compare_intervals(result, reference):
    """Yield a record for each index of ``result`` that is not small in ``reference``."""
    for name in [name for name in result if f"{name}_low" in result]:
        expected, low, high = reference[name].values, *get_interval_bounds(result, name)[1:]
        for j in np.flatnonzero(np.abs(expected) >= max(0.05 * np.abs(expected).max(), 0.01)):
            is_covered = low[j] - 1e-9 <= expected[j] <= high[j] + 1e-9
            yield {"index": name, "covered": is_covered, "width": high[j] - low[j]}


def iter_surrogate_records(problem, seed_count):
    share_methods = ("sobol", "shapley") if problem.correlation else ("sobol",)
    population = problem.create_reference_study()
    references = {
        key: population.run(key, 2**16, progress=ignore_progress) for key in share_methods
    }
    for row_count, noise in product(SURROGATE_ROW_COUNTS, SURROGATE_NOISES):
        for seed in range(seed_count if row_count < 1000 else -(-seed_count // 3)):
            X, y = problem.sample_table(row_count, noise, [seed, row_count])
            study, exact = Study(X=X, y=y, seed=seed), Study(problem.evaluate, X, seed=seed)
            case = {"rows": row_count, "noise": noise}
            try:
                results = {key: study.run(key, progress=ignore_progress) for key in share_methods}
            except ModelError:
                yield case | {"refused": True}
                continue
            yield case | {"refused": False}
            for key, result in results.items():
                for record in compare_intervals(result, references[key]):
                    yield case | record | {"is_share": True}
            # Each table serves two of the other methods, in turn.
            for key in np.roll(OTHER_SURROGATE_METHODS, 2 * seed)[:2]:
                for record in compare_intervals(
                    analyze_study(study, key), analyze_study(exact, key)
                ):
                    yield case | record | {"is_share": False, "index": f"{key}: {record['index']}"}


def measure_surrogates(problems, seed_count=6):
    records = pd.DataFrame(
        record | {"problem": name}
        for name, problem in problems.items()
        for record in iter_surrogate_records(problem, seed_count)
    )
    print(f"{records.refused.sum()} of {records.refused.count()} tables gave no surrogate.")
    records = records.dropna(subset="covered").astype({"covered": float, "is_share": bool})
    shares = records[records.is_share]
    for title, table, values, index in [
        ("Coverage of variance shares", shares, "covered", ["problem", "noise"]),
        ("Coverage of variance shares, over all functions", shares, "covered", "noise"),
        ("Mean width of variance shares", shares, "width", "noise"),
        ("Coverage of each index", records, "covered", "index"),
    ]:
        print(f"\n{title}\n{table.pivot_table(values, index, 'rows', margins=True).round(2)}")


def measure_noise_findings(seed_count=40):
    print(f"| table | any of {len(NOISE_METHODS)} methods | " + " | ".join(NOISE_METHODS) + " |")
    print("|---" * (2 + len(NOISE_METHODS)) + "|")
    for name, create_table in NOISE_TABLES.items():
        has_finding = np.zeros((seed_count, len(NOISE_METHODS)), bool)
        for seed in range(seed_count):
            study = Study(X=create_table(np.random.default_rng(seed)), y="y")
            for k, key in enumerate(NOISE_METHODS):
                with suppress(ModelError):
                    verdicts = study.run(key, progress=ignore_progress).verdict.values
                    has_finding[seed, k] = "matters" in verdicts
        rates = [has_finding.any(axis=1).mean(), *has_finding.mean(axis=0)]
        print(f"| {name} | " + " | ".join(f"{rate:.1%}" for rate in rates) + " |", flush=True)


SECTIONS = {
    "given_data": measure_given_data,
    "development": partial(measure_surrogates, DEVELOPMENT_PROBLEMS),
    "held_out": partial(measure_surrogates, HELD_OUT_PROBLEMS),
    "noise": measure_noise_findings,
}

if __name__ == "__main__":
    for section in [name for name in sys.argv[1:] if not name.isdigit()] or SECTIONS:
        SECTIONS[section](*(int(count) for count in sys.argv[1:] if count.isdigit()))
