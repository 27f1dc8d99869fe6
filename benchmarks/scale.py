"""Wide inputs, tree ensembles, a torch network and executors, each beside its target.

    scripts/benchmark scale [genome] [trees] [network] [workers]
    scripts/benchmark scale limits     (several minutes, and up to 10 GB)

The network runs on a GPU if there is one.
"""

import copy
import os
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from gsa_widgets import LimitError, Study, groups

sys.path.insert(0, str(Path(__file__).parents[1] / "notebooks"))
import genomics

os.environ["TQDM_DISABLE"] = "1"
CORE_COUNT = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def time_call(job, *arguments, **options):
    started = time.perf_counter()
    job(*arguments, **options)
    return time.perf_counter() - started


def run_in_subprocess(job, *arguments):
    """Return the result of ``job`` and its peak memory in MB, from a subprocess."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(run_with_peak_memory, job, *arguments).result()


def run_with_peak_memory(job, *arguments):
    result, status = job(*arguments), Path("/proc/self/status")
    if not status.exists():  # macOS, which counts bytes.
        return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    # On Linux, getrusage would count the parent's peak too.
    return result, int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1e3


def time_genome_morris(snp_count, block_size):
    """Return the shortest of three times, from creating the Study to its result."""
    X, trait = genomics.population(snps=snp_count), genomics.Trait.of(snp_count)
    rule = block_size and groups.blocks(block_size)
    return min(time_call(lambda: Study(trait, X, groups=rule).run("morris", 10)) for _ in range(3))


def measure_genome():
    yield "| 1,000 plants | target | measured |"
    yield "|---|---|--:|"
    snp_seconds, peak = run_in_subprocess(time_genome_morris, genomics.SNPS, None)
    yield (
        "| Morris on 27,205 SNPs, 10 trajectories | under 3 s and 500 MB "
        f"| {snp_seconds:.2f} s, {peak:.0f} MB |"
    )
    block_seconds = time_genome_morris(genomics.SNPS, 200)
    yield f"| the same in blocks of 200 | under 0.5 s | {block_seconds:.2f} s |"
    wide_seconds = time_genome_morris(10 * genomics.SNPS, 2000)
    yield (
        "| 272,050 SNPs in blocks of 2,000 | about 10 times that "
        f"| {wide_seconds:.2f} s, {wide_seconds / block_seconds:.1f} times |"
    )
    X, trait, found_counts, runs = genomics.population(), genomics.Trait.of(), [], []
    for seed in range(5):
        study = Study(trait, X, seed=seed)
        result = study.run("screen", budget=5000)
        isolated_snps = result["first"][(result["columns"] == 1) & (result.mu_star_low > 0)]
        found_counts.append(np.isin(trait.snps, isolated_snps).sum())
        runs.append(study.evaluations)
    yield (
        "| `screen` on the exact trait, worst of 5 seeds | 20 SNPs within 5,000 runs "
        f"| {min(found_counts)} SNPs, {max(runs):,} runs |"
    )


def create_friedman_data(row_count, d):
    """Sample Friedman's first problem: five inputs matter, and there is noise."""
    from sklearn.datasets import make_friedman1

    return make_friedman1(row_count, d, noise=1.0, random_state=0)


def create_parallel_predictor(model):
    """Return ``model.predict`` on all cores. Only GradientBoosting needs a thread pool."""
    if type(model).__name__ != "GradientBoostingRegressor":
        return lambda x: model.predict(np.asarray(x))
    pool = ThreadPoolExecutor(CORE_COUNT)
    return lambda x: np.concatenate(
        [*pool.map(model.predict, np.array_split(np.asarray(x), CORE_COUNT))]
    )


def measure_trees():
    from lightgbm import LGBMRegressor
    from sklearn import ensemble
    from speed import create_problem, run_jaxgsa, run_study
    from xgboost import XGBRegressor

    from gsa_widgets.models.trees.adapter import kernel_loader

    def create_forest(**options):
        return ensemble.RandomForestRegressor(n_jobs=-1, random_state=0, **options)

    def time_study(method, model, d, n, **options):
        # A new Study on a new copy, so that every call reads the trees and runs every row.
        copies = (copy.deepcopy(model) for _ in range(3))
        return min(
            time_call(run_study, method, create_problem(d), n, model_copy, **options)
            for model_copy in copies
        )

    load_seconds = time_call(kernel_loader.load_kernel)
    narrow, wide = create_friedman_data(5000, 30), create_friedman_data(1000, 1000)
    deep_forest = create_forest().fit(*narrow)
    wide_forest = create_forest(max_features="sqrt").fit(*wide)
    boosted = {
        "HistGradientBoosting": ensemble.HistGradientBoostingRegressor(),
        "LightGBM": LGBMRegressor(verbose=-1),
        "XGBoost": XGBRegressor(),
        "GradientBoosting": ensemble.GradientBoostingRegressor(random_state=0),
    }
    cases = [
        ("sobol", "random forest", deep_forest, 30, 8192, 2),
        *(("sobol", name, model.fit(*narrow), 30, 8192, 5) for name, model in boosted.items()),
        *(("morris", "random forest", wide_forest, 1000, n, 50) for n in (32, 100)),
    ]
    yield (
        "| 100 trees, end to end | jaxgsa, ms | ours, same estimator, ms | gain | target "
        "| our default estimator, ms |"
    )
    yield "|---|--:|--:|--:|--:|--:|"
    for method, name, model, d, n, target in cases:
        predict = create_parallel_predictor(model)
        # jaxgsa is the faster peer at these sizes (see speed.py). Its first call compiles.
        call_count = 3 if method == "sobol" else 2
        jaxgsa_seconds = min(
            time_call(run_jaxgsa, method, create_problem(d), n, predict) for _ in range(call_count)
        )
        default_seconds = saltelli_seconds = time_study(method, model, d, n)
        if method == "sobol":
            saltelli_seconds = time_study(method, model, d, n, estimator="saltelli")
        yield (
            f"| {method}, {name}, {d:,} inputs, n = {n:,} | {1000 * jaxgsa_seconds:,.0f} "
            f"| {1000 * saltelli_seconds:,.0f} | {jaxgsa_seconds / saltelli_seconds:.1f}x "
            f"| {target}x | {1000 * default_seconds:,.0f} |"
        )
    yield f"\nBoth sides are warm. Loading the kernel, once per process, took {load_seconds:.1f} s."


def measure_network():
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    net, X, timestamps = genomics.create_network().to(device), genomics.population(), []

    def record_timestamp(*_):
        if device == "cuda":
            torch.cuda.synchronize()
        timestamps.append(time.perf_counter())

    net.register_forward_pre_hook(record_timestamp)
    net.register_forward_hook(record_timestamp)
    rule, n = (None, 10) if device == "cuda" else (groups.blocks(200), 4)
    started = time.perf_counter()
    result = Study(net, X, groups=rule).run("morris", n)
    wall_seconds, forward_seconds = time.perf_counter() - started, np.diff(timestamps)[::2].sum()
    yield "| the paper's CNN on 27,205 SNPs | runs | time | in the forward pass | target |"
    yield "|---|--:|--:|--:|--:|"
    name = f"Morris {'in blocks of 200' if rule else 'on every SNP'}, on {device}"
    forward_share = forward_seconds / wall_seconds
    yield f"| {name} | {result.model_runs:,} | {wall_seconds:.1f} s | {forward_share:.1%} | 90% |"


def simulate(x):
    """Keep a core busy for 20 ms."""
    end = time.thread_time() + 0.02
    while time.thread_time() < end:
        pass
    return x[0] + x[1] * x[2]


def measure_executors():
    from distributed import Client

    def time_morris(executor, n=64):
        study = Study(simulate, dict.fromkeys("abc", (0, 1)), vectorized=False, executor=executor)
        return time_call(study.run, "morris", n)

    def time_warm_morris(executor):
        """Return the time on workers that have started and imported the package."""
        time_morris(executor, 8)
        return time_morris(executor)

    yield "| 256 runs of 20 ms | time | gain | target |"
    yield "|---|--:|--:|--:|"
    serial_seconds = time_morris(None)
    yield f"| no executor | {serial_seconds:.2f} s | | |"
    cluster = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    for name, create_executor in [
        ("a pool of two processes", lambda: ProcessPoolExecutor(2, get_context("spawn"))),
        ("a Dask cluster of two workers", lambda: Client(**cluster, host="127.0.0.1")),
    ]:
        with create_executor() as executor:
            parallel_seconds = time_warm_morris(executor)
        gain = serial_seconds / parallel_seconds
        yield f"| {name} | {parallel_seconds:.2f} s | {gain:.2f}x | 1.8x |"


def time_request(method, d, n, output_count, options):
    weights = np.arange(1.0, output_count + 1)

    def model(x):
        return (x[:, 0] + x[:, 1] * x[:, -1])[:, None] * weights

    rule = groups.blocks(options.pop("block")) if "block" in options else None
    started = time.perf_counter()
    try:
        Study(model, {f"x{j}": (0, 1) for j in range(d)}, groups=rule).run(method, n, **options)
    except LimitError:
        return f"refused in {time.perf_counter() - started:.2f} s"
    return f"{time.perf_counter() - started:.1f} s"


def measure_limits():
    yield "| request, with a model that costs nothing | time | peak memory |"
    yield "|---|--:|--:|"
    saltelli, in_blocks = {"estimator": "saltelli"}, {"block": 100_000}
    pairs = saltelli | {"second_order": True}
    for name, *case in [
        ("Sobol, 45 inputs, n = 1,048,576: 49 million runs", "sobol", 45, 1 << 20, 1, saltelli),
        ("Morris, 1,000,000 inputs in blocks, n = 100", "morris", 10**6, 100, 1, in_blocks),
        ("Sobol, second order, 1,000 inputs, n = 1,024", "sobol", 1000, 1024, 1, pairs),
        ("Sobol, 10 inputs, n = 2,048, 8,000 outputs", "sobol", 10, 2048, 8000, saltelli),
        ("Sobol, second order, 27,205 inputs", "sobol", 27_205, 1024, 1, pairs),
        ("Sobol, 27,205 inputs, n = 8,192", "sobol", 27_205, 8192, 1, {}),
    ]:
        duration, peak = run_in_subprocess(time_request, *case)
        yield f"| {name} | {duration} | {peak / 1000:.1f} GB |"


if __name__ == "__main__":
    sections = {
        "genome": measure_genome,
        "trees": measure_trees,
        "network": measure_network,
        "workers": measure_executors,
        "limits": measure_limits,
    }
    # The first result in a process makes xarray import its optional libraries.
    Study(lambda x: x[:, 0], {"x": (0, 1)}).run("morris", 2)
    for name in sys.argv[1:] or ["genome", "trees", "network", "workers"]:
        for line in sections[name]():
            print(line, flush=True)
        print()
