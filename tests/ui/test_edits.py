import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gsa_widgets import InputError, Levels, Study
from gsa_widgets.report.codegen.source import format_changed_inputs
from gsa_widgets.ui import edits
from gsa_widgets.ui.input_forms import describe_input, parse_declaration

NAMES = ["bill_length", "bill_depth", "mass", "x.1", "x.2", "sex"]


def apply_edit(study, key, **args):
    study.groups = edits.EDITS[key](study, **args).changes["groups"]
    return study.groups


def test_new_group_is_named_after_members():
    study = Study(None, dict.fromkeys(NAMES, (0, 1)))
    assert apply_edit(study, "group", names=["bill_depth", "bill_length"]) == {"bill": NAMES[:2]}
    assert apply_edit(study, "group", names=["mass"], target="bill") == {"bill": NAMES[:3]}
    study.groups = None
    (name,) = apply_edit(study, "group", names=["sex", "mass"])
    assert list(apply_edit(study, "group", names=["x.1"], target=name)) == ["mass + x.1 + sex"]


def test_generated_name_follows_members():
    groups = {"a + b + c": ["a", "b", "c"], "mine": ["d", "e", "f"], "pair": ["g", "h"]}
    assert edits.ungroup_inputs(groups, ["b", "e", "g"]) == {
        "a + c": ["a", "c"],
        "mine": ["d", "f"],
    }


def test_split_bisects_large_group_and_ungroups_small_one():
    study = Study(None, dict.fromkeys(NAMES, (0, 1)), groups={"all": NAMES})
    groups = apply_edit(study, "split", names=["all"])
    assert groups == {"bill_length..mass": NAMES[:3], "x.1..sex": NAMES[3:]}
    assert apply_edit(study, "split", names=["x.1..sex"]) == {"bill_length..mass": NAMES[:3]}


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("BILL*", {"bill": NAMES[:2]}),
        ("(*)_*", {"bill": NAMES[:2]}),
        ("(*).*", {"x": NAMES[3:5]}),
        ("s", {"mass + sex": ["mass", "sex"]}),
    ],
)
def test_group_by_pattern(pattern, expected):
    assert edits.group_by_pattern({}, NAMES, pattern) == expected


def test_random_edits_give_valid_groups():
    rng = np.random.default_rng(0)
    study = Study(None, dict.fromkeys([*NAMES, "bill", "mass + sex"], (0, 1)))
    for _ in range(400):
        groups, inputs = study.groups, study.inputs.names
        names = rng.choice(sorted({*inputs, *groups}), 3, replace=False).tolist()
        expected_members = set(edits.expand_group_names(groups, names))
        if rng.random() < 0.5 and len(expected_members) > 1:
            groups = apply_edit(study, "group", names=names[1:], target=names[0])
            assert expected_members in map(set, groups.values())
        elif groups and rng.random() < 0.3:
            apply_edit(study, "split", names=[next(iter(groups))])
        else:
            apply_edit(study, "move", names=names, target=None)
            assert not expected_members & {m for members in study.groups.values() for m in members}


@pytest.fixture
def table():
    return pd.DataFrame(
        {
            "length": np.linspace(30, 60, 40),
            "year": [2007, 2008] * 20,
            "town": ["Bath, UK", "Rome", None, "Oslo"] * 10,
            "day": pd.to_datetime(["2020-01-01", "2021-06-01"] * 20),
            "flag": [True, False] * 20,
        }
    )


def test_prefilled_forms_are_valid_and_round_trip_through_code(table):
    for name in table:
        for form in describe_input(Study(None, table).inputs, name)["distributions"]:
            study, copy = Study(None, table), Study(None, table)
            if values := [value for _, value in form["fields"]]:
                study.set_input(name, parse_declaration(study.inputs, name, form["key"], values))
            for changed, code in format_changed_inputs(copy.inputs, study.inputs).items():
                copy.set_input(changed, eval(code, {"stats": stats, "Levels": Levels, "pd": pd}))
            u = np.random.default_rng(0).random((50, 5))
            np.testing.assert_array_equal(copy.inputs.quantile(u), study.inputs.quantile(u))


@pytest.mark.parametrize("zone", [None, "Europe/Oslo"])
def test_date_form_takes_range_and_long_level_list_is_not_prefilled(zone):
    days = pd.date_range("2021-01-01", periods=200, tz=zone)
    study = Study(None, pd.DataFrame({"day": days, "town": [f"t{i}" for i in range(200)]}))
    study.set_input("day", parse_declaration(study.inputs, "day", "dates", ["2021-02", "2021-03"]))
    assert list(study.inputs.input(0).levels) == list(days[31:90])
    _, form = describe_input(study.inputs, "town")["distributions"]
    assert form["fields"] == [("Values, with commas", "")]


@pytest.mark.parametrize(
    ("name", "distribution", "values", "message"),
    [
        ("length", "norm", ["1", "0"], "above 0"),
        ("length", "uniform", ["1", "x"], "not a number"),
        ("town", "levels", ["Rome, Olso"], "Did you mean 'Oslo'"),
        ("day", "dates", ["03/04/2020", "2021"], "not a date"),
        ("day", "dates", ["2020", "2021-13"], "not a date"),
        ("day", "dates", ["2020-02", "2021-05"], "no date from"),
    ],
)
def test_invalid_form_values_raise(table, name, distribution, values, message):
    with pytest.raises(InputError, match=message):
        parse_declaration(Study(None, table).inputs, name, distribution, values)


DECLARATIONS = {
    "triangular": stats.triang(0.1, 2, 5),
    "beta": stats.beta(2, 5),
    "third": (0, 1 / 3),
    "weighted": Levels(["clay", "sand", "peat"], [0.7, 0.2, 0.1]),
}


def read_initial_form(study, name):
    description = describe_input(study.inputs, name)
    form = next(f for f in description["distributions"] if f["key"] == description["distribution"])
    return form["key"], [value for _, value in form["fields"]]


def test_unchanged_form_changes_nothing(table):
    for study in (Study(None, table), Study(None, DECLARATIONS)):
        for name in study.inputs.names:
            assert edits.set_input(study, name, *read_initial_form(study, name)).changes == {}


def test_form_opens_on_the_present_distribution():
    study = Study(None, DECLARATIONS)
    assert read_initial_form(study, "triangular") == ("triang", ["2", "2.5", "7"])
    assert read_initial_form(study, "beta") == ("current", [])


def test_fewer_levels_or_dates_keep_their_proportions():
    study = Study(None, DECLARATIONS)
    key, _ = read_initial_form(study, "weighted")
    levels = parse_declaration(study.inputs, "weighted", key, ["clay, peat"])
    assert levels.values == ("clay", "peat")
    assert levels.probabilities == pytest.approx((0.7, 0.1))
    days = pd.to_datetime(["2020-01-01"] * 3 + ["2020-02-01", "2021-01-01", None])
    space = Study(None, pd.DataFrame({"day": days})).inputs
    assert parse_declaration(space, "day", "dates", ["2020", "2020"]).probabilities == (3, 1)
