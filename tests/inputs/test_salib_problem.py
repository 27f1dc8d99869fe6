import json

import numpy as np
import pytest
from SALib.util import read_param_file, scale_samples

from gsa_widgets import InputError, Study

PARAMETERS = "dose -1500.5 2000 drug\nrate 0 1 NA norm\nage 1 2.5 drug unif\n"
PROBLEM = {
    "names": ["dose", "rate", "age"],
    "bounds": [[-1500.5, 2000], [0, 1], [1, 2.5]],
    "groups": ["drug", "NA", "drug"],
    "dists": ["unif", "norm", "unif"],
}


def create_study_from_file(tmp_path, text, name="params.txt"):
    (tmp_path / name).write_bytes(text.encode())
    return Study(X=tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        PARAMETERS,
        "\ufeff# inputs\r\n" + PARAMETERS.replace("\n", "  # a remark\r\n\r\n"),
        PARAMETERS.replace(" ", "\t"),
        PARAMETERS.replace(" ", "\xa0"),
        "name,lower,upper,group,dist\n" + PARAMETERS.replace(" ", ", "),
        "Inputs;;\n" + PARAMETERS.replace(" ", ";").replace(".", ",").replace("norm", "NORM"),
        json.dumps({key.title(): value for key, value in PROBLEM.items()}),
    ],
)
def test_parameter_file_variants_give_same_problem(tmp_path, text):
    actual, expected = create_study_from_file(tmp_path, text), Study(X=PROBLEM)
    assert actual.inputs.names == expected.inputs.names
    assert actual.groups == {"drug": ["dose", "age"]}
    assert np.array_equal(actual.inputs.span, expected.inputs.span)


def test_line_of_sums_is_an_input_with_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="'total' are the sums"):
        study = create_study_from_file(tmp_path, "a 0 1\nb 1 2\nc 0 4\ntotal 1 7\n")
    assert study.inputs.names[-1] == "total"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a O 1\nb 0 1\n", "line 1 is 'a O 1'"),
        ("a;1 000,5;2 000\nb;0;1\n", "line 1"),
        ("a;0;1,500\n", "decimal or a thousands"),
        ("a 0 1 soil\nb 0 1 Soil\n", "'soil' and 'Soil' look like one"),
        ("a,b,y\n1,2,3,4,5,6\n", "--target"),
        ('{"names": ["a"], "bounds": [[0, 1]],}', "line 1 is not valid JSON"),
        ('{"names": ["a"], "bounds": [[0, 1]], "names": ["b"]}', "twice"),
        ('{"names": ["a"], "bounds": [[0, 1]], "dist": ["norm"]}', "Did you mean 'dists'"),
        ("", "empty"),
    ],
)
def test_invalid_problem_file_raises_input_error(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        create_study_from_file(tmp_path, text)


def test_files_accept_triangular_distribution_and_correlation(tmp_path):
    study = create_study_from_file(tmp_path, "a 4 0.25 NA triang\n")
    assert study.inputs.input(0).distribution.mean() == pytest.approx(5 / 3)
    problem = {"names": ["a", "b"], "bounds": [[0, 1]] * 2, "correlation": [[1, 0.5], [0.5, 1]]}
    assert (
        create_study_from_file(tmp_path, json.dumps(problem), "p.json").inputs.correlation[0, 1]
        == 0.5
    )


@pytest.mark.parametrize("groups", [[], (), np.array([])])
def test_empty_groups_mean_no_groups(groups):
    assert not Study(X=PROBLEM | {"groups": groups}).groups


@pytest.mark.parametrize("padding", [0, 7.5, np.nan, None])
@pytest.mark.parametrize("dists", [None, ["unif", "norm", "lognorm", "logunif", "triang"]])
def test_padded_bounds_match_salib(padding, dists):
    bounds = [[1, 2, padding]] * 4 + [[1, 5, 0.25]]
    problem = {"names": list("abcde"), "bounds": bounds, "dists": dists}
    u = np.random.default_rng(0).random((20, 5))
    expected = scale_samples(u.copy(), problem | {"bounds": np.array(bounds, float)})
    np.testing.assert_allclose(Study(X=problem).inputs.quantile(u), expected)


@pytest.mark.parametrize(
    "text",
    [
        "'flow rate' 0 1\n'depth' 0 2\n",
        "'flow, peak',0,1,'site a'\n'depth',0,2,'site b'\n",
        '"flow rate",0,1\n"depth",0,2\n',
        "k',0,1\n5'UTR,0,2\n",
    ],
)
def test_quoted_names_match_salib(tmp_path, text):
    study = create_study_from_file(tmp_path, text)
    expected = read_param_file(tmp_path / "params.txt", delimiter="," if "," in text else " ")
    assert list(study.inputs.names) == expected["names"]
    assert list(study.groups or ()) == (expected["groups"] or [])
