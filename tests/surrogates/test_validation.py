"""Validation of a surrogate on repeated subjects and time series, and ``cv``."""

import itertools
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

from gsa_widgets import GSAExplorer, InputError, ModelError, Study
from gsa_widgets.cli import main
from gsa_widgets.report.codegen.script import generate_study_script
from gsa_widgets.ui.magic import GSAMagics

SUBJECT = np.repeat(np.arange(30), 5)


def sample_noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def create_subject_table():
    X = pd.DataFrame(sample_noise(30, 3)[SUBJECT], columns=list("abc"))
    y = sample_noise(30, seed=1)[SUBJECT] + 0.1 * sample_noise(150, seed=2)
    return X.assign(visit=np.arange(150) % 5, y=y)


def create_walk_table():
    return pd.DataFrame(sample_noise(150, 4).cumsum(axis=0), columns=list("abcy"))


def create_plain_table():
    X = pd.DataFrame(sample_noise(150, 2), columns=list("ab"))
    return X.assign(y=X.a + 2 * X.b + 0.1 * sample_noise(150, seed=1))


def run_morris(table, **settings):
    return Study(X=table, y="y", sampling="independent", **settings).run("morris", 8)


DATES = pd.Timestamp("2020") + pd.to_timedelta(np.exp(sample_noise(150)).cumsum(), "D")


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (create_subject_table().sample(frac=1, random_state=0), r"\(30 groups\)"),
        (create_walk_table(), "order of the table"),
        (create_walk_table().assign(d=DATES).sample(frac=1, random_state=0), "order of 'd'"),
    ],
)
def test_noise_in_dependent_rows_gets_no_ranking(table, expected):
    study = Study(X=table, y="y")
    for analyze in (lambda: study.run("sobol"), study.analyze, GSAExplorer(study).wait):
        with pytest.raises(ModelError, match=expected):
            analyze()
    assert not study.latest_results


@pytest.mark.parametrize(
    ("table", "expected"), [(create_subject_table(), "groups"), (create_walk_table(), "blocks")]
)
def test_signal_in_dependent_rows_is_found(table, expected):
    result = run_morris(table.assign(y=3 * table.a + 0.2 * table.y))
    assert result.verdict.values.tolist()[0] == "matters" and result.surrogate_score > 0.9
    assert "matters" not in result.verdict[1:].values
    assert expected in result.surrogate_validation and result.surrogate_validation in result.notes


def create_panel_table(firm_count=6):
    walks = sample_noise(firm_count, 25, 3).cumsum(axis=1) + 5 * sample_noise(
        firm_count, 1, 3, seed=1
    )
    table = pd.DataFrame(walks.reshape(-1, 3), columns=list("aby"))
    table = table.assign(firm=(table.index // 25).astype(str), year=table.index % 25)
    return table.sample(frac=1, random_state=0)


def create_few_subject_table():
    subject = np.arange(150) // 30
    table = pd.DataFrame(sample_noise(5, 4)[subject], columns=list("abcy"))
    return table.assign(y=table.y + 0.1 * sample_noise(150), dose=sample_noise(150, seed=1))


def get_validation(table):
    return Study(X=table, y="y").create_context().surrogate.get_fidelity(None).validation


def test_panel_is_held_out_by_unit_and_single_series_is_not():
    assert "share 'firm' (6 groups)" in get_validation(create_panel_table())
    year, month = np.divmod(np.arange(150), 12)
    assert "blocks" in get_validation(create_walk_table().assign(year=year, month=month))


def test_few_subjects_are_held_out_and_codings_of_factor_are_not():
    table = create_few_subject_table()
    assert "(5 groups)" in get_validation(table)
    assert get_validation(table.assign(b=np.exp(table.a), c=table.a**3)) == "random rows"


def test_effect_within_subjects_is_found_despite_their_levels():
    table = create_few_subject_table()
    result = Study(X=table.assign(y=table.y + 0.45 * table.dose), y="y").run("pearson")
    assert result.input[result.verdict == "matters"].values.tolist() == ["dose"]


def test_sorted_table_keeps_its_result():
    table = create_plain_table()
    expected = run_morris(table)
    assert expected.surrogate_validation == "random rows"
    for column in "by":
        assert run_morris(table.sort_values(column)).identical(expected)


def test_replicated_factorial_design_is_validated_on_random_rows():
    cells = list(itertools.product(range(9), range(3), range(2)))
    X = pd.DataFrame(np.repeat(cells, 3, axis=0)).assign(c=sample_noise(162))
    result = run_morris(X.assign(y=X[0] + X[1] + 0.1 * sample_noise(162, seed=1)))
    assert result.surrogate_validation == "random rows" and result.surrogate_score > 0.99


@pytest.mark.parametrize(("values", "expected"), [(SUBJECT, "30 groups"), (DATES, "order of 'id'")])
def test_cv_column_is_held_out_and_saved(values, expected, tmp_path):
    study = Study(X=create_plain_table().assign(id=values), y="y", cv="id")
    result, loaded = study.run("morris", 8), Study.load(study.save(tmp_path / "study.nc"))
    assert study.inputs.names == ("a", "b") and expected in result.surrogate_validation
    assert loaded.run("morris", 8).identical(result)
    assert "cv='id'" in generate_study_script(loaded.create_view_source(), {})


def test_splitter_overrides_detection():
    result = run_morris(create_subject_table(), cv=KFold(3, shuffle=True, random_state=0))
    assert result.surrogate_score > 0.8 and "KFold" in result.surrogate_validation
    with pytest.raises(ModelError, match="GroupKFold"):
        run_morris(create_subject_table(), cv=GroupKFold(3))


def test_splitter_sees_table_order_and_is_given_again_on_load(tmp_path):
    table, cv = create_plain_table(), TimeSeriesSplit(2)
    study = Study(X=table, y="y", cv=cv)
    result = study.run("morris", 8)
    np.testing.assert_array_equal(
        np.sort(study.create_context().surrogate.get_fidelity(None).observed[:, 0]),
        np.sort(table.y[50:]),
    )
    with pytest.warns(UserWarning, match="cannot hold the splitter"):
        path = study.save(tmp_path / "study.nc")
    assert Study.load(path, cv=cv).run("morris", 8).identical(result)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cv": "absent"}, "for cv"),
        ({"cv": 5}, "splitter"),
        ({"cv": "gaps"}, "a value in every row"),
        ({"cv": "a", "model": np.sum}, "no model"),
        ({"cv": GroupKFold(3)}, "pass its name as cv"),
    ],
)
def test_invalid_cv_raises(settings, message):
    with pytest.raises(InputError, match=message):
        run_morris(create_plain_table().assign(gaps=[1, np.nan] * 75), **settings)


@pytest.mark.parametrize(("option", "code"), [("id", "cv='id'"), ("KFold(2)", "cv=KFold(2)")])
def test_magic_passes_cv_to_generated_code(option, code):
    table = create_plain_table().assign(id=SUBJECT)
    magics = GSAMagics()
    magics.shell = shell = SimpleNamespace(user_ns={"table": table, "KFold": KFold})
    magics.gsa(f"None table 'y' --cv {option} -m morris -n 8 --wait --as explorer")
    explorer = shell.user_ns["explorer"]
    assert explorer.results["morris"].surrogate_validation != "random rows"
    assert code in explorer.code()


def test_command_takes_cv(tmp_path, capsys):
    path = tmp_path / "table.csv"
    create_plain_table().assign(id=SUBJECT).to_csv(path, index=False)
    main([str(path), "-t", "y", "--cv", "id", "--methods", "pearson", "-o", str(tmp_path)])
    assert "share 'id' (30 groups)" in capsys.readouterr().out
