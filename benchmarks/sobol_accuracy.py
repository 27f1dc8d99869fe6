"""The accuracy of Sobol indices against SALib's at equal model runs, and their intervals' coverage.

    python benchmarks/sobol_accuracy.py [--part errors|coverage] [--seeds 12] [--instance 1]

The true indices of the BBOB functions and the fitted models come from brute force. That takes a few
minutes the first time, and they are then cached in the system's temporary directory.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import ioh
import numpy as np
import sklearn
from SALib.analyze import sobol as salib
from SALib.sample import sobol as salib_sampler
from scipy import stats
from sklearn import datasets, ensemble, linear_model, neural_network, pipeline, preprocessing

from gsa_widgets import Study

N = 256
FIRST_SEED = 1000
REFERENCE_DIRECTORY = (
    Path(tempfile.gettempdir()) / f"gsa-widgets-sobol-truths-{sklearn.__version__}"
)


def create_unit_problem(d):
    return {"num_vars": d, "names": [f"x{j}" for j in range(d)], "bounds": [[0, 1]] * d}


def iter_bbob_problems(instance):
    """Yield the name, model, inputs, and the map from the unit cube to those inputs."""
    for number in range(1, 25):
        function = ioh.get_problem(number, instance, 8)
        yield (
            f"f{number} {function.meta_data.name}, instance {instance}",
            lambda x, function=function: np.array(function(x.tolist())),
            {f"x{j}": (-5, 5) for j in range(8)},
            lambda u: 10 * u - 5,
        )


def iter_fitted_problems():
    def add_scaler(model):
        return pipeline.make_pipeline(preprocessing.StandardScaler(), model)

    mlp_options = {"hidden_layer_sizes": (32,), "max_iter": 400, "random_state": 0}
    classifiers = {
        "forest": ensemble.RandomForestClassifier(30, random_state=0),
        "boosting": ensemble.GradientBoostingClassifier(n_estimators=60, random_state=0),
        "MLP": add_scaler(neural_network.MLPClassifier(**mlp_options)),
        "logistic": add_scaler(linear_model.LogisticRegression()),
    }
    regressors = {
        "forest": ensemble.RandomForestRegressor(30, random_state=0),
        "boosting": ensemble.GradientBoostingRegressor(n_estimators=60, random_state=0),
        "MLP": add_scaler(neural_network.MLPRegressor(**mlp_options)),
    }
    for dataset in ("iris", "diabetes", "wine", "breast_cancer"):
        X, y = getattr(datasets, f"load_{dataset}")(return_X_y=True)
        ordered, is_regression = np.sort(X, axis=0), dataset == "diabetes"
        for kind, model in (regressors if is_regression else classifiers).items():
            model.fit(X, stats.zscore(y) if is_regression else y == 1)
            yield (
                f"{kind} on {dataset.replace('_', ' ')}, {X.shape[1]} inputs",
                model.predict if is_regression else lambda x, m=model: m.predict_proba(x)[:, 1],
                X,
                lambda u, ordered=ordered: np.take_along_axis(
                    ordered, (u * len(ordered)).astype(int), axis=0
                ),
            )


def get_reference_indices(name, model, d, to_inputs):
    """Return S1 and ST from 2^17 base samples (2^16 past 10 inputs), without gsa-widgets."""
    path = REFERENCE_DIRECTORY / f"{name}.npy"
    if not path.exists():
        sequence, parts = stats.qmc.Sobol(2 * d, rng=0), []
        for _ in range(32 if d <= 10 else 16):
            a, b = map(to_inputs, np.hsplit(sequence.random(4096), 2))
            rows = [a, *(np.where(np.arange(d) == j, b, a) for j in range(d)), b]
            parts.append(model(np.vstack(rows)).reshape(d + 2, -1))
        y = np.hstack(parts)
        changes, variance = y[1:-1] - y[0], y[[0, -1]].var()
        REFERENCE_DIRECTORY.mkdir(exist_ok=True)
        terms = [(y[-1] - y.mean()) * changes, changes**2 / 2]
        np.save(path, np.mean(terms, axis=2) / variance)
    return np.load(path)


def print_error_table(problems, seeds):
    """Print each problem's RMSE over inputs and seeds, and the gains' median and minimum."""
    print("| problem | SALib S1 | ours | gain | SALib ST | ours | gain |\n|---|" + "--:|" * 6)
    gains = []
    for name, model, inputs, to_inputs in problems:
        d = len(inputs) if isinstance(inputs, dict) else inputs.shape[1]
        exact, estimates = get_reference_indices(name, model, d, to_inputs), []
        problem = create_unit_problem(d)
        for seed in seeds:
            u = salib_sampler.sample(problem, N, calc_second_order=False, seed=seed)
            salib_result = salib.analyze(problem, model(to_inputs(u)), False, 2, seed=seed)
            study_result = Study(model, inputs, sampling="independent", seed=seed).run("sobol", n=N)
            assert study_result.attrs["model_runs"] <= len(u)
            estimates.append(
                [[salib_result["S1"], salib_result["ST"]], [study_result.S1, study_result.ST]]
            )
        salib_rmse, study_rmse = np.sqrt(np.mean((np.array(estimates) - exact) ** 2, axis=(0, 3)))
        gains.append(salib_rmse / study_rmse)
        cells = (
            f"{t:.4f} | {o:.4f} | {t / o:.1f}x" for t, o in zip(salib_rmse, study_rmse, strict=True)
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    for name, summary in (("median", np.median), ("least", np.min)):
        first, total = summary(gains, axis=0)
        print(f"| **{name}** | | | **{first:.1f}x** | | | **{total:.1f}x** |")
    print()


def create_product_problem(factors, distribution=None):
    """Create a product of univariate functions, whose indices follow from their moments."""
    distribution = distribution or stats.uniform()
    x = distribution.ppf((np.arange(2**18) + 0.5) / 2**18)
    relative_variances = np.array([f(x).var() / f(x).mean() ** 2 for f in factors])
    variance, pairs = np.prod(1 + relative_variances) - 1, np.triu_indices(len(factors), 1)
    exact = {
        "S1": relative_variances / variance,
        "ST": relative_variances * (variance + 1) / (1 + relative_variances) / variance,
        "S2": np.outer(relative_variances, relative_variances)[pairs] / variance,
    }
    return (
        lambda x: np.prod([f(x[:, j]) for j, f in enumerate(factors)], axis=0),
        {f"x{j}": distribution for j in range(len(factors))},
        exact,
    )


COVERAGE_PROBLEMS = {
    "smooth": create_product_problem(
        [lambda x, a=a: 1 + a * np.cos(3 * x) for a in (1.2, 0.8, 0.5, 0.2)]
    ),
    "kinked": create_product_problem([lambda x, a=a: abs(4 * x - 2) + a for a in (0, 0.5, 3, 9)]),
    "discontinuous": create_product_problem(
        [lambda x, t=t: 0.4 + (x > t) for t in (0.3, 0.62, 0.45, 0.85)]
    ),
    "skewed": create_product_problem(
        [lambda x, w=w: np.exp(w * x) for w in (0.55, 0.4, 0.3)], stats.norm()
    ),
    "rare event": create_product_problem([lambda x, t=t: 1.0 * (x > t) for t in (0.75, 0.65, 0.5)]),
}


def print_coverage_table(seeds):
    """Print how often the intervals contain the true value, and their mean width beside SALib's."""
    print("| output | n | estimator | cover S1 | ST | S2 | width / SALib's S1 | ST | S2 |")
    print("|---|--:|---|" + "--:|" * 6)
    for name, (model, inputs, exact) in COVERAGE_PROBLEMS.items():
        for n in (32, 256, 2048):
            bounds_by_estimator = {}
            for seed in seeds[: len(seeds) // 2 if n > 256 else None]:
                for estimator, bounds in compute_intervals(model, inputs, n, seed).items():
                    bounds_by_estimator.setdefault(estimator, []).append(bounds)
            widths = {}
            for estimator, runs in bounds_by_estimator.items():
                bounds = {index: np.array([run[index] for run in runs]) for index in exact}
                coverage = [
                    np.mean((e[:, 0] <= exact[index]) & (exact[index] <= e[:, 1]))
                    for index, e in bounds.items()
                ]
                widths[estimator] = np.array(
                    [np.nanmean(np.diff(e, axis=1)) for e in bounds.values()]
                )
                cells = [
                    f"{share:.2f}" for share in (*coverage, *widths[estimator] / widths["SALib"])
                ]
                print(f"| {name} | {n:,} | {estimator} | {' | '.join(cells)} |", flush=True)


def compute_intervals(model, inputs, n, seed):
    """Return the bounds of each estimator's intervals, all from the same runs."""
    study = Study(model, inputs, seed=seed)
    design = study.resolve_request("sobol", n, second_order=True).create_plan().design
    y = model(design.build_rows(np.arange(len(design))))
    if not np.ptp(y):
        return {}

    def flatten_pairs(values):
        values = np.asarray(values)
        return values if values.ndim == 1 else values[np.triu_indices(len(values), 1)]

    names = "S1", "ST", "S2"
    salib_result = salib.analyze(create_unit_problem(len(inputs)), y, seed=seed)
    bounds_by_estimator = {
        "SALib": {
            k: [flatten_pairs(salib_result[k] + s * salib_result[f"{k}_conf"]) for s in (-1, 1)]
            for k in names
        }
    }
    for estimator in ("saltelli", "sharp"):
        study_result = study.run("sobol", n=n, second_order=True, estimator=estimator)
        bounds_by_estimator[estimator] = {
            k: [flatten_pairs(study_result[f"{k}_low"]), flatten_pairs(study_result[f"{k}_high"])]
            for k in names
        }
    return bounds_by_estimator


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=["errors", "coverage"], help="only one of the two")
    parser.add_argument("--seeds", type=int, default=12, help="twice as many serve for coverage")
    parser.add_argument("--instance", type=int, default=1, help="of the BBOB functions")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.part != "coverage":
        for problems in (iter_bbob_problems(arguments.instance), iter_fitted_problems()):
            print_error_table(problems, range(FIRST_SEED, FIRST_SEED + arguments.seeds))
    if arguments.part != "errors":
        print_coverage_table(range(FIRST_SEED, FIRST_SEED + 2 * arguments.seeds))
