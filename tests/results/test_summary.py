import numpy as np
import pytest

from gsa_widgets import InputError, Study
from gsa_widgets.results.summary import create_summary
from gsa_widgets.results.verdicts import MATTERS, UNDECIDED


def format_headline(result, output_index=0, input_count=None):
    return create_summary(result, output_index, input_count).headline


@pytest.mark.parametrize(
    ("weights", "method", "headline"),
    [
        ([1, 6, 0, 0], "sobol", "1 of 4 inputs explains 97% of the variation in y: b."),
        ([2, 3, 0, 0], "sobol", "2 of 4 inputs explain 100% of the variation in y, led by b."),
        ([4, 5, 6], "sobol", "All 3 inputs drive y, led by c."),
        ([1, 1, 1, 1, 0], "morris", "4 of 5 inputs drive y, with no clear leader."),
        ([1], "sobol", "There is one input, so it alone drives y."),
        ([5, 6, 7, 8, 9, 0], "morris", "5 of 6 inputs drive y, led by e."),
    ],
)
def test_headline_of_linear_model(weights, method, headline):
    inputs = dict.fromkeys("abcdef"[: len(weights)], (0, 1))
    assert format_headline(Study(lambda x: x @ weights, inputs).run(method, 1024)) == headline


def test_inputs_with_overlapping_intervals_are_tied():
    study = Study(lambda x: x[:, 0] * x[:, 1], dict.fromkeys("abc", (0, 1)))
    headline = format_headline(study.run("morris", 64))
    assert headline in ("2 of 3 inputs drive y: a and b.", "2 of 3 inputs drive y: b and a.")


def test_groups_are_not_counted_as_inputs():
    study = Study(lambda x: x[:, 0], dict.fromkeys("abc", (0, 1)), groups={"g": ["a", "b"]})
    assert format_headline(study.run("morris", 1024), 0, 3) == "1 of 2 factors drives y: g."


def test_no_leader_is_named_if_largest_index_is_undecided():
    result = Study(lambda x: x @ [2, 1], dict.fromkeys("ab", (0, 1))).run("morris", 64)
    result = result.assign_coords(verdict=("input", ["cannot tell yet", "matters"]))
    assert format_headline(result).startswith("1 of 2 inputs drives y, with no clear leader.")


def test_each_output_has_its_own_headline():
    def model(x):
        return {"up": x[:, 0], "flat": np.ones(len(x))}

    result = Study(model, dict.fromkeys("ab", (0, 1))).run("sobol", 256)
    assert [format_headline(result, k) for k in range(2)] == [
        "1 of 2 inputs explains 100% of the variation in up: a.",
        "flat is constant, so no input has an effect on it.",
    ]


def test_small_share_is_omitted_while_inputs_are_undecided():
    inputs = dict.fromkeys("abc", (0, 1))
    result = Study(lambda x: x @ [3, 2, 1], inputs).run("shapley", 512)
    result = result.assign_coords(verdict=("input", [UNDECIDED, UNDECIDED, MATTERS]))
    headline = format_headline(result)
    assert "%" not in headline and headline.endswith("too early to tell for 2 more.")


def test_summary_runs_one_method_and_ranks_inputs():
    study = Study(lambda x: x[:, 0] - 2 * x[:, 1], dict.fromkeys("abc", (0, 1)))
    summary = study.get_summary()
    assert len(study.results) == 1 and summary.negligible_share == 0
    assert list(summary.table) == ["importance", "low", "high", "verdict", "role", "direction"]
    assert summary.table.direction.to_dict() == {"b": "falls", "a": "rises", "c": ""}
    np.testing.assert_allclose(summary.table.importance, [0.8, 0.2, 0], atol=0.02)
    assert "1 input never changed the output" in summary.notes
    assert str(summary).startswith(summary.headline)


def test_names_are_escaped_in_html():
    html = Study(lambda x: x[:, 0], {"<b>a": (0, 1), "<i>": (0, 1)}).get_summary()._repr_html_()
    assert "&lt;b&gt;a" in html and "<b>a" not in html and "<i>" not in html


def test_minor_inputs_are_in_headline_and_notes():
    inputs = {f"x{j}": (0, 1) for j in range(150)}
    weights = np.r_[149**0.5, np.ones(149)]
    summary = Study(lambda x: x @ weights, inputs).get_summary(method="sobol")
    assert summary.headline == "1 of 150 inputs explains 50% of the variation in y: x0."
    assert summary.notes.startswith("149 inputs are minor")
    summary = Study(lambda x: x.sum(axis=1), inputs).get_summary(method="sobol")
    assert summary.headline == "No single input drives y: 150 have a minor part each."


def test_loose_bound_is_stated_as_at_least():
    """a and b explain 36/37. The totals of c and d count the remaining 1/37 twice."""
    inputs = dict.fromkeys("abcd", (-1, 1))
    study = Study(lambda x: 6 * x[:, 0] * x[:, 1] + x[:, 2] * x[:, 3], inputs)
    assert "2 of 4 inputs explain at least 94%" in study.get_summary(method="sobol").headline


def test_verb_follows_source_of_outputs():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 3))
    x[:, 1] = x[:, 0] + 0.5 * x[:, 1]
    with_model = Study(lambda x: x[:, 0], x).get_summary(method="shapley")
    assert "reveal" in with_model.headline and "drive" not in with_model.headline
    assert with_model.table.role["x1"].startswith("proxy") and "Proxies" in with_model.notes
    assert "predict" in Study(X=x, y=x[:, 0]).get_summary(method="linear").headline


def test_related_inputs_are_named():
    result = Study(lambda x: x @ [4, 3, 2, 0], dict.fromkeys("abcd", (0, 1))).run("morris")
    roles, related = ["redundant", "redundant", "", "proxy only"], ["a", "a", "", "c"]
    result = result.assign_coords(role=("input", roles), related_input=("input", related))
    summary = create_summary(result, 0)
    assert summary.table.role.tolist() == [
        "near duplicate: keep",
        "near duplicate of a",
        "",
        "proxy of c",
    ]
    assert "d (of c)" in summary.notes and "a and b (keep a)" in summary.notes


def test_series_opens_on_all_outputs_and_ignores_rounding_error():
    t = np.linspace(0, 10, 20)

    def model(x):
        rate, capacity, start = x.T[..., None]
        return capacity / (1 + (capacity / start - 1) * np.exp(-rate * t)) - start

    study = Study(model, {"r": (0.5, 1.5), "K": (50, 150), "y0": (1, 5)})
    assert "all outputs together" in study.get_summary(method="sobol").headline
    assert study.get_summary().table.index[0] == "K"
    assert study.get_summary(0).headline.startswith("output 0 is constant")
    assert "output 19" in study.get_summary(method="morris").headline


def test_named_outputs_open_on_first_that_varies():
    study = Study(
        lambda x: {"flat": 0 * x[:, 0], "mass": x[:, 0], "cost": 100 * x[:, 1]},
        dict.fromkeys("ab", (0, 1)),
    )
    assert study.get_summary().headline.endswith("mass: a.")
    assert study.get_summary("overall").table.index[0] == "b"
    with pytest.raises(InputError, match="Did you mean 'cost'"):
        study.get_summary("costs")


@pytest.mark.parametrize("has_runs", [True, False])
def test_verdicts_of_format_1_are_updated_on_load(has_runs, tmp_path):
    variances = np.r_[0.879, np.full(20, 0.006), 0.001, 0]
    study = Study(lambda x: x @ variances**0.5, {f"x{j}": (0, 1) for j in range(23)})
    result = (study if has_runs else Study(study.model, study.inputs)).run("sobol", 256)
    verdicts = ["matters"] + ["negligible"] * 22
    study.add_result(
        result.drop_vars("negligible_share").assign_coords(verdict=("input", verdicts))
    )
    table = Study.load(study.save(tmp_path / "study.nc")).get_summary().table
    assert table.index[table.verdict == "negligible"].tolist() == ["x21"] * has_runs + ["x22"]


@pytest.mark.parametrize(("sign", "cause"), [(1, "reinforce"), (-1, "offset")])
def test_note_explains_shares_that_do_not_add_up(sign, cause):
    x = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 500)
    summary = Study(lambda x: x[:, 0] + sign * x[:, 1], x).get_summary()
    assert f"add up to {summary.table.importance.sum():.0%}" in summary.notes
    assert cause in summary.notes


def test_measured_share_is_stated_while_inputs_are_undecided():
    result = Study(lambda x: x @ [3, 2, 1], dict.fromkeys("abc", (0, 1))).run("morris", 64)
    result = result.assign_coords(verdict=("input", [MATTERS, UNDECIDED, UNDECIDED]))
    assert format_headline(result.assign(leading_count=1, explained_share=9 / 14)) == (
        "1 of 3 inputs explains 64% of the variation in y: a. It is too early to tell for 2 more."
    )


def test_headline_tells_the_output_from_an_input_of_the_same_name():
    study = Study(lambda rows: rows[:, 1], {"x": (0, 1), "y": (0, 1)})
    assert study.get_summary().headline.endswith("the variation in the output: y.")


@pytest.mark.parametrize(
    "weights", [np.sin(2 * np.pi * np.arange(57) / 8 + 1), np.where(np.arange(50) == 19, -30, 1)]
)
def test_direction_for_a_series_is_not_that_of_a_few_steps(weights):
    study = Study(lambda x: x[:, :1] * weights + x[:, 1:], {"a": (1, 2), "b": (0, 1)})
    assert study.get_summary().table.direction.to_dict() == {"a": "differs by output", "b": "rises"}


def test_exchangeable_inputs_do_not_stand_out_while_most_are_undecided():
    study = Study(lambda x: x.max(axis=1), {f"x{j}": (0, 1) for j in range(100)})
    assert "drive y, with no clear leader. It is too early" in study.get_summary().headline
