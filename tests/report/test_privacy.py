"""Values that fewer than five rows share are planted in a table, and searched for in the files."""

import gzip
import json
import re
from base64 import b64decode

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient
from ui.conftest import send_request

from gsa_widgets import GSAExplorer, Levels, Study
from gsa_widgets.cli import main
from gsa_widgets.report.serialization import serialize_value
from gsa_widgets.ui.edits import apply_edit

SETUP = """
import numpy as np, pandas as pd
rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "salary": np.r_[rng.uniform(7000, 8000, 118), 9876.54321, 5432.10987],
        "town": ["Secretville"] * 2 + ["Ayr", "Hull"] * 59,
        "email": [f"secret{i}@example.org" for i in range(120)],
        "born": pd.to_datetime(np.r_[-1e9, rng.uniform(0, 1e9, 119)].round(), unit="s"),
        "visits": np.r_[rng.integers(0, 3, 100), 4217, rng.integers(0, 3, 19)],
    },
    index=[f"secret-patient-{i}" for i in range(120)],
)
X["bonus"] = X.salary * 3 + rng.normal(0, 300, 120)
def model(x):
    return x.salary + 20_000 * (x.town == "Secretville") + 300 * x.visits.clip(0, 2)
def failing_model(x):
    if (x.town == "Secretville").any():
        raise RuntimeError("no tax table")
    return model(x)
y = X.salary + rng.normal(0, 50, 120)
grade = pd.Series(["secret's é"] * 2 + ["high" if x > 7500 else "low" for x in X.salary[2:]])
"""
exec(SETUP, NAMESPACE := {})
X, Y, MODEL = (NAMESPACE[name] for name in ("X", "y", "model"))
BIRTH_SECONDS = (X.born - pd.Timestamp(0)).dt.total_seconds()
RARE_NUMBERS = np.r_[X.salary, X.bonus, Y, MODEL(X), BIRTH_SECONDS * 1000, 4217]
#: These are also searched for as rounded text.
EXTREMES = np.r_[X.salary.min(), X.salary.max(), X.bonus.min(), X.bonus.max(), Y.max(), 4217]
RARE_TEXTS = ["secret", "1938-04-24", *X.born.astype(str)]


def iter_leaves(node):
    """Yield the texts and the arrays of a serialized value, with its buffers decoded."""
    if isinstance(node, dict) and node.get("$") == "array":
        yield np.frombuffer(b64decode(node["data"]), node["dtype"])
    elif isinstance(node, dict) and node.get("$") == "bytes":
        yield gzip.decompress(b64decode(node["data"])).decode()
    elif isinstance(node, dict | list):
        for item in [*node, *node.values()] if isinstance(node, dict) else node:
            yield from iter_leaves(item)
    elif node is not None:
        yield node if isinstance(node, str) else np.array([node], float)


def find_planted_values(document):
    leaves = list(iter_leaves(document))
    text = "\n".join(leaf for leaf in leaves if isinstance(leaf, str)).lower()
    found = {planted for planted in RARE_TEXTS if planted in text}
    numbers = np.array(re.findall(r"(?<![\w.])\d+\.?\d*", text), float)
    found |= {x for x in EXTREMES if np.isclose(numbers, x, 1e-4, 0).any()}
    for array in (leaf for leaf in leaves if not isinstance(leaf, str)):
        planted = RARE_NUMBERS.astype("f4" if array.dtype == "f4" else float)
        found |= set(planted[np.isin(planted, array)].tolist())
    return found


def read_page(path):
    """Return a report's embedded data, and the rest of its text without the bundle."""
    html = path.read_text("utf-8")
    data = json.loads(re.search("data-gsa-report>(.*?)</script>", html, re.S)[1])
    return data | {"text": re.sub(r"<(script|style).*?</\1>", "", html, flags=re.S)}


@pytest.fixture(scope="module")
def study():
    study = Study(MODEL, X)
    study.run("sobol", 256)
    study.run("shap", 120)
    study.run("reliance", 128)
    return study


def test_report_of_model_holds_no_rare_value(study, tmp_path):
    page = read_page(study.report(tmp_path / "report.html"))
    assert find_planted_values(page) == set()
    assert not page["reportMetadata"]["hasRows"]
    names = {response["name"] for response in page["responses"] if "value" in response}
    assert names >= {"effects", "surface", "beeswarm", "trust"}
    assert "Hull" in json.dumps(page["responses"])


def test_include_rows_brings_rows_back(study, tmp_path):
    page = read_page(study.report(tmp_path / "report.html", include_rows=True))
    assert find_planted_values(page) >= {"secret", *X.salary}
    assert page["reportMetadata"]["hasRows"]


def test_report_of_independent_rows_with_failures_holds_no_rare_value(tmp_path):
    def model(x):
        return MODEL(x).where(x.town != "Secretville")

    study = Study(model, X, sampling="independent", failed="drop")
    study.set_input("born", Levels(X.born[:60]))
    assert "town" in study.run("morris", 256).attrs["notes"]
    study.run("shap", 32)
    assert find_planted_values(read_page(study.report(tmp_path / "report.html"))) == set()


@pytest.mark.parametrize("flags", [[], ["--include-rows"]])
def test_command_line_report_of_data_holds_rows_only_on_request(tmp_path, flags):
    X[["salary", "town", "email"]].assign(y=Y).to_csv(tmp_path / "t.csv", index=False)
    arguments = [tmp_path / "t.csv", "-t", "y", "-o", tmp_path, "--methods", "pawn,shap", *flags]
    assert not main(list(map(str, arguments)))
    page = read_page(next(tmp_path.glob("*.html"))) | {"text": ""}
    del page["reportMetadata"]["code"]  # It has the temporary directory's name.
    assert bool(find_planted_values(page)) == bool(flags)


@pytest.mark.parametrize("flags", [[], ["--include-rows"]])
def test_rare_class_of_y_is_named_only_with_rows(tmp_path, flags):
    X[["salary"]].assign(y=NAMESPACE["grade"].values).to_csv(tmp_path / "t.csv", index=False)
    arguments = [tmp_path / "t.csv", "-t", "y", "-o", tmp_path, "--methods", "pawn,shap", *flags]
    assert not main(list(map(str, arguments)))
    page = read_page(next(tmp_path.glob("*.html")))
    label = "secret's é" if flags else "rare class 1"
    assert page["results"][0]["outputTitles"] == ["P(high)", "P(low)", f"P({label})"]
    assert repr(label) in page["results"][1]["notes"][-1]
    for document in page, next(tmp_path.glob("*indices.csv")).read_text("utf-8"):
        assert ("secret" in find_planted_values(document)) == bool(flags)


def test_front_end_selects_rare_class_by_its_alias(tmp_path):
    explorer = GSAExplorer(X=X[["salary"]], y=NAMESPACE["grade"].values, methods="pawn")
    explorer.wait()
    send_request(explorer, "set_view", marks=[], output="rare class 1")
    assert explorer.view == {"output": "secret's é"}
    assert explorer.get_state()["_view"]["output"] == "rare class 1"
    apply_edit(explorer.session, "set_settings", {"output": "rare class 1"})
    explorer.wait()
    assert explorer.results["pawn"].output == "secret's é"
    assert "secret" not in str({**explorer.get_state(), "_esm": ""})
    assert "secret" not in find_planted_values(
        read_page(explorer.study.report(tmp_path / "r.html"))
    )
    explorer.close()


def test_beeswarm_dots_are_means_of_five_rows_sorted_for_each_input(study, tmp_path):
    responses = read_page(study.report(tmp_path / "report.html"))["responses"]
    swarm = next(response["value"] for response in responses if response["name"] == "beeswarm")
    dots = next(iter_leaves(swarm["values"])).reshape(X.shape[1], -1)
    values = study.results["shap"].shap_values.sel(input="salary").values
    np.testing.assert_allclose(dots[0], np.sort(values).reshape(-1, 5).mean(axis=1), rtol=1e-5)
    unread_colors = next(iter_leaves(swarm["colors"])).reshape(dots.shape)[-1]
    assert not dots[-1].any()
    assert (np.diff(unread_colors) >= 0).all()
    assert "rows" not in swarm
    assert swarm["levels"] == {"town": ["Ayr", "Hull"], "email": []}


def test_densities_and_surfaces_omit_cells_with_fewer_than_five_rows(tmp_path):
    x = np.random.default_rng(0).normal(size=(150, 2)) @ [[1, 1], [0, 0.7]]
    study = Study(X=x, y=x.sum(axis=1))
    study.run("pawn")
    responses = read_page(study.report(tmp_path / "report.html"))["responses"]
    values = {r["args"].get("kind", r["name"]): r.get("value") for r in responses}
    density = values["marginal"]["densities"][0]
    column = x[:, int(values["marginal"]["inputs"][0]["name"][1])]
    edges = [next(iter_leaves(axis)) for axis in density["edges"]]
    counts = np.histogram2d(column, x.sum(axis=1), edges)[0].ravel()
    assert ((counts > 0) & (counts < 5)).any()
    shares = next(iter_leaves(density["shares"]))
    np.testing.assert_allclose(shares * 150, counts * (counts >= 5), rtol=1e-6)

    surface = values["surface"]
    terciles = x.argsort(axis=0).argsort(axis=0) // 50
    counts = np.histogram2d(*terciles.T, 3)[0].ravel()
    assert ((counts > 0) & (counts < 5)).any()
    assert np.isnan(next(iter_leaves(surface["mean"]))).tolist() == (counts < 5).tolist()


def test_serialized_dataset_keeps_only_known_dimensions(study):
    result = study.results["shap"].to_dataset().assign(new=("subject", [1.5]))
    variables = serialize_value(result)["variables"]
    assert "mean_abs" in variables
    assert not {"new", "shap_values", "feature_values", "prediction"} & variables.keys()


def test_executed_notebook_holds_no_rare_value():
    sources = [
        SETUP + "from gsa_widgets import GSAExplorer",
        "e = GSAExplorer(model, X, n={'shap': 120, 'sobol': 128}); e",
        "e.wait(); e.figure()",
        "failing = GSAExplorer(failing_model, X, n={'shap': 120}); failing",
        "failing.wait()",
        "c = GSAExplorer(X=X[['salary']], y=grade.values, methods='pawn'); c",
        "c.view = {'output': grade[0]}; c.wait(); c.figure(output=grade[0])",
        "e.send_state(); c.send_state(); failing.send_state()",  # As when a front end saves them.
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    NotebookClient(notebook, kernel_name="python3", allow_errors=True).execute()
    outputs = [output for cell in notebook.cells for output in cell.outputs]
    assert [output.ename for output in outputs if "ename" in output] == ["ModelError"]
    (widgets,) = notebook.metadata.widgets.values()
    for widget in widgets["state"].values():
        for buffer in widget.get("buffers", []):
            node = widget["state"]
            for key in buffer["path"][:-1]:
                node = node[key]
            node[buffer["path"][-1]] = buffer["data"]
    states = [widget["state"] for widget in widgets["state"].values()]
    assert "mean_abs" in json.dumps(states)
    bundle_keys = ("_esm", "_css")
    states = [{key: state[key] for key in state if key not in bundle_keys} for state in states]
    assert find_planted_values([outputs, states]) == set()
