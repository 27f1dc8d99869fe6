"""Default calls on jobs of many shapes, through each interface.

    python benchmarks/interfaces.py [interfaces] [features] [--only TEXT]

interfaces  Seconds until all the advised methods are done, model included. "Cold" is the first call
            of a new process, with the imports that it triggers; "warm" is a second, on a new study.
            The explorer and the magic run without a browser: benchmarks/explorer.py times painting.
features    Seconds for each method at its default size, model included, on a new study, and
            for each other call on an analysed study. All are warm. A dash marks a GSAError.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ["TQDM_DISABLE"] = "1"

import pandas as pd
from interface_jobs import JOBS

FEATURE_JOB_INDICES = [1, 3, 5, 6, 11]


def time_call(call, *arguments):
    started = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - started


def time_study(arguments):
    def analyze():
        from gsa_widgets import Study

        Study(*arguments).analyze()

    return {"Study, cold": time_call(analyze), "warm": time_call(analyze)}


def time_explorer(arguments):
    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell.instance()
    shell.display_pub.publish = lambda *_, **__: None
    started = time.perf_counter()
    from gsa_widgets import GSAExplorer

    explorer = GSAExplorer(*arguments)
    while not explorer.session.study.latest_results:
        assert time.perf_counter() - started < 120
        time.sleep(0.01)
    timings = {"explorer, cold: first result": time.perf_counter() - started}
    explorer.wait()
    timings["all"] = time.perf_counter() - started
    explorer.close()
    names = dict(zip(("model", "X", "y"), arguments, strict=False))
    shell.user_ns.update(names)
    shell.run_line_magic("load_ext", "gsa_widgets")
    return timings | {
        "%gsa, warm": time_call(shell.run_line_magic, "gsa", " ".join([*names, "--wait"]))
    }


def time_command_line(arguments):
    model, *data = arguments
    if model is not None:
        return {}
    with tempfile.TemporaryDirectory() as directory:
        table = Path(directory) / "table.parquet"
        pd.concat(data, axis=1).to_parquet(table)
        targets = [f"--target={name}" for name in pd.DataFrame(data[1])]
        command = [sys.executable, "-m", "gsa_widgets.cli", table, *targets, "-o", directory]
        return {
            "gsa-report": time_call(
                lambda: subprocess.run(command, check=True, capture_output=True)
            )
        }


def time_features(arguments):
    from gsa_widgets import GSAError, Study
    from gsa_widgets.methods import METHODS

    def time_unless_refused(call, *arguments):
        try:
            return time_call(call, *arguments)
        except GSAError:
            return None

    time_study(JOBS["Data alone, 100 x 3"]())
    timings = {}
    for method in METHODS:
        study = Study(*arguments)
        study.advise()
        timings[method] = time_unless_refused(study.run, method)
    study.analyze()
    with tempfile.TemporaryDirectory() as directory:
        study_path, design, outputs = (
            Path(directory) / n for n in ("a.nc", "x.parquet", "y.parquet")
        )
        calls = {
            "advise": lambda: Study(*arguments).advise(),
            "explain": lambda: study.explain([0.5] * len(study.inputs) if is_declared else 0),
            "trust": study.trust,
            "save": lambda: study.save(study_path),
            "load": lambda: Study.load(study_path),
            "export": lambda: study.export(design, "morris"),
            "evaluate": lambda: study.evaluate(design, outputs),
            "ingest": lambda: Study(X=arguments[1]).ingest(outputs),
            "report": lambda: study.report(Path(directory) / "report.html"),
        }
        is_declared = isinstance(arguments[1], dict)
        return timings | {name: time_unless_refused(call) for name, call in calls.items()}


def run_in_subprocess(measure, job):
    """Return the timings of ``measure`` on ``job``, and the subprocess's peak memory in MB."""
    with tempfile.NamedTemporaryFile("r") as result_file:
        process = subprocess.Popen(
            [sys.executable, __file__, "--child", measure.__name__, job, result_file.name]
        )
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, f"{measure.__name__} failed on {job}"
        return json.load(result_file), usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def print_row(*cells):
    texts = (
        "-" if c is None else f"{c:.{1 + (c < 1)}f}" if isinstance(c, float) else c for c in cells
    )
    print("|", " | ".join(texts), "|", flush=True)


def print_interface_table(jobs):
    for job in jobs:
        study_timings, memory = run_in_subprocess(time_study, job)
        timings = study_timings | run_in_subprocess(time_explorer, job)[0] | {"gsa-report": ""}
        timings |= run_in_subprocess(time_command_line, job)[0] | {"Study's MB": f"{memory:,.0f}"}
        if job == jobs[0]:
            print_row("job", *timings)
        print_row(job, *timings.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=["interfaces", "features"])
    parser.add_argument("--only", help="the jobs whose name contains this text")
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        measure, job, result_path = options.child
        Path(result_path).write_text(json.dumps(globals()[measure](JOBS[job]())))
        return
    jobs = [job for job in JOBS if (options.only or "") in job]
    if "interfaces" in options.parts:
        print_interface_table(jobs)
    if "features" in options.parts:
        jobs = jobs if options.only else [jobs[i] for i in FEATURE_JOB_INDICES]
        table = {job: run_in_subprocess(time_features, job)[0] for job in jobs}
        print_row("call", *table)
        for name in table[jobs[0]]:
            print_row(name, *(timings[name] for timings in table.values()))


if __name__ == "__main__":
    main()
