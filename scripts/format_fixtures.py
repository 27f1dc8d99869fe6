"""Write saved studies, caches and exported designs in the current formats, as test fixtures.

Run it once for each new format, with the directory to write to. Never rewrite an older directory:
its files represent those that users keep. ``expected.json`` records what each study held when it
was written.
"""

import json
import sys
import warnings
from pathlib import Path

import pandas as pd

from gsa_widgets import Study

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import format_1_cases as cases


def record_result(result):
    variables = {name: array.values.tolist() for name, array in result.variables.items()}
    return {"variables": variables, "attrs": dict(result.attrs)}


def run_analyses(study, case):
    return {
        method: record_result(study.run(method, **options))
        for method, options in case.analyses.items()
    }


def write_crop_files(directory):
    study = Study(
        cases.predict_crop, cases.CROP_INPUTS, seed=cases.SEED, cache=directory / "runs.cache"
    )
    study.run("morris", n=8)
    study.run("sobol", n=16, estimator="saltelli")
    study.save(directory / "study.nc")
    for method, n in (("morris", 8), ("sobol", 16)):
        path = directory / f"{method}.csv"
        design = pd.read_csv(study.export(path, method, n))
        design.assign(**cases.predict_crop(design)).to_csv(path, index=False)


def write_studies(directory):
    for name, case in cases.STUDIES.items():
        study = case.create_study(case.model)
        results = run_analyses(study, case)
        study.save(directory / f"{name}.nc")
        record = {"inputs": list(study.inputs.names), "outputs": list(study.outputs)}
        yield f"{name}.nc", record | {"evaluations": study.evaluations, "results": results}


def write_caches(directory):
    for name, slopes in cases.CACHE_SLOPES.items():
        for slope in slopes:
            model = cases.make_closure_model(slope)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The cache holds the outputs of a different")
                study = cases.CACHED.create_study(model, cache=directory / f"{name}.cache")
                results = run_analyses(study, cases.CACHED)
            yield f"{name}.cache, slope={slope}", {"results": results}


def write_designs(directory):
    for name, case in cases.DESIGNS.items():
        for method, options in case.analyses.items():
            study, path = case.create_study(), directory / f"{name}_{method}.csv"
            cases.add_outputs(case, study.export(path, method, **options)).to_csv(path, index=False)
            study.ingest(path)
            yield path.name, {"results": {method: record_result(study.run(method, **options))}}


def write_screen_rounds(directory):
    """Only ``run_id`` and the output are kept, since the inputs would be most of the file."""
    case = cases.STUDIES["screen"]
    study = case.create_study()
    for round_number in range(1, cases.SCREEN_ROUND_COUNT + 1):
        path = directory / f"screen_round_{round_number}.csv"
        study.export(path, "screen", missing=True, **cases.SCREEN)
        cases.add_outputs(case, path)[["run_id", "y"]].to_csv(path, index=False)
        if round_number < cases.SCREEN_ROUND_COUNT:
            study.ingest(path)
    study.save(directory / "screen_partial.nc")


def main(directory):
    directory.mkdir(parents=True)
    write_crop_files(directory)
    write_screen_rounds(directory)
    records = [*write_studies(directory), *write_caches(directory), *write_designs(directory)]
    lines = [f"{json.dumps(name)}: {json.dumps(record)}" for name, record in records]
    (directory / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
