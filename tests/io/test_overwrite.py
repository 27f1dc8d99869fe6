"""Which existing files each writer replaces, and what it keeps of them."""

import csv
import os
import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from gsa_widgets import InputError, Study
from gsa_widgets.cli import main

X = {"x": (0, 1), "y": (0, 1)}
WRITERS = {
    "export.csv": lambda study, path, **options: study.export(path, "morris", 4, **options),
    "export.parquet": lambda study, path, **options: study.export(path, "morris", 4, **options),
    "evaluate.csv": lambda study, path, **options: study.evaluate("design.csv", path, **options),
    "evaluate.pq": lambda study, path, **options: study.evaluate("design.csv", path, **options),
    "save.nc": lambda study, path, **options: study.save(path, **options),
    "report.html": lambda study, path, **options: study.report(path, **options),
}
FOREIGN_CONTENTS = [
    b"patient,dose\n1,2.5\n",
    b"run_id,x,y\n1,0.5,0.25\n",
    "température;y\n20,5;1\n".encode("cp1252"),
    "run_id,x,y\n".encode("utf-16"),
    b"<!doctype html><title>gsa-widgets</title>",
    b"PAR1 truncated",
    pd.DataFrame({"x": [1.0]}).to_parquet(),
    bytes(xr.Dataset({"x": 1}).to_netcdf(engine="h5netcdf")),
]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create_study(slope=2, n=4, **options):
    study = Study(lambda rows: rows[:, 0] + slope * rows[:, 1], X, **options)
    study.run("morris", n)
    study.export("design.csv", "morris", 4)
    return study


def read_directory():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize("name", WRITERS)
def test_foreign_file_is_replaced_only_with_overwrite(name):
    study, path = create_study(), Path(name)
    for contents in FOREIGN_CONTENTS:
        path.write_bytes(contents)
        expected = read_directory()
        with pytest.raises(InputError, match=f"'{name}' exists.*overwrite=True"):
            WRITERS[name](study, name)
        assert read_directory() == expected
    assert WRITERS[name](study, name, overwrite=True).read_bytes() != contents


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no POSIX file modes")
@pytest.mark.parametrize("name", WRITERS)
def test_rerun_replaces_empty_and_own_file_and_keeps_mode_and_link(name):
    target = Path("target")
    target.touch(0o600)
    Path(name).symlink_to(target)
    inodes = [WRITERS[name](create_study(), name).stat().st_ino for _ in range(2)]
    assert inodes[0] != inodes[1] == target.stat().st_ino
    assert target.stat().st_mode & 0o777 == 0o600
    assert set(read_directory()) == {name, "target", "design.csv"}


@pytest.mark.parametrize("name", WRITERS)
def test_directory_is_never_replaced(name):
    Path(name).mkdir()
    with pytest.raises(InputError, match="not a regular file"):
        WRITERS[name](create_study(), name, overwrite=True)


@pytest.mark.parametrize("name", ["design.csv", "design.parquet"])
def test_export_replaces_design_of_edited_inputs(name):
    Study(X={"=é": (0, 1)}).export(name, "morris", 4)
    Study(X={"=é": (0, 2), "a,\nb": (0, 1)}).export(name, "morris", 4)
    study = Study(lambda rows: rows[:, 0], {"=é": (0, 3), "a,\nb": (0, 1)}, stochastic=False)
    study.run("sobol", 8)
    study.export(name, "sobol", 8, missing=True)
    assert len(pd.read_csv(study.evaluate(study.export(name, "sobol", 8), "o.csv"))) == 32


@pytest.mark.parametrize("writer", ["export.csv", "evaluate.csv"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC])
@pytest.mark.parametrize("columns", [["x", "y", "cost"], ["cost"], ["y"]])
def test_simulator_outputs_are_protected(writer, quoting, columns):
    study = create_study()
    runs = pd.read_csv("design.csv", index_col="run_id").assign(cost=1.5)
    runs[columns].to_csv("outputs.csv", quoting=quoting)
    with pytest.raises(InputError, match="overwrite=True"):
        WRITERS[writer](study, "outputs.csv")


@pytest.mark.parametrize("name", ["evaluate.csv", "evaluate.pq"])
def test_evaluate_replaces_its_outputs_until_another_program_saves_them(name):
    read = pd.read_csv if name.endswith("csv") else pd.read_parquet
    first, second = (read(WRITERS[name](create_study(slope), name)) for slope in (2, 3))
    assert (second.iloc[:, 1] > first.iloc[:, 1]).any()
    (second.to_csv if name.endswith("csv") else second.to_parquet)(name, index=False)
    study = Study(lambda rows: pytest.fail("The refusal must precede the runs."), X)
    with pytest.raises(InputError, match="overwrite=True"):
        WRITERS[name](study, name)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_evaluate_keeps_outputs_of_runs_that_new_design_lacks(suffix):
    study, path = Study(lambda rows: rows[:, 0], X), Path(f"outputs.{suffix}")
    for n in (4, 4, 8):
        study.evaluate(study.export("design.csv", "sobol", n), path)
    assert not list(Path().glob("*backup*"))
    contents = path.read_bytes()
    with pytest.warns(UserWarning, match=f"kept as 'outputs.backup-1.{suffix}'") as records:
        study.evaluate(study.export("design.csv", "morris", 4), path)
    assert records[0].filename == __file__
    study.evaluate(study.export("design.csv", "sobol", 4), path, overwrite=True)
    assert [backup.read_bytes() for backup in Path().glob("*backup*")] == [contents]


def test_file_that_appears_during_evaluation_is_protected():
    def model(rows):
        Path("outputs.csv").write_text("notes")
        return rows[:, 0]

    study = Study(model, X)
    with pytest.raises(InputError, match="overwrite=True"):
        study.evaluate(study.export("design.csv", "morris", 4), "outputs.csv")
    assert Path("outputs.csv").read_text() == "notes"
    assert study.cost("morris", 4) == 0


@pytest.mark.parametrize(
    "create_new_study", [lambda: Study(X=X), lambda: create_study(n=4), lambda: create_study(3, 8)]
)
def test_save_keeps_study_with_runs_that_new_one_lacks(create_new_study):
    old, new = create_study(n=8), create_new_study()
    for number in (1, 2):
        old.save("study.nc", overwrite=True)
        with pytest.warns(UserWarning, match=f"runs that this one lacks.*study.backup-{number}.nc"):
            new.save("study.nc")
        assert Study.load(f"study.backup-{number}.nc").results.identical(old.results)
    assert Study.load("study.nc").results.identical(new.results)
    assert len(read_directory()) == 4


def test_save_keeps_study_with_observed_rows_that_new_one_lacks():
    rows = np.random.default_rng(0).integers(0, 3, (30, 2))
    y = rows.sum(axis=1) + np.linspace(0, 1, 30)
    with warnings.catch_warnings(action="error"):
        for row_count in (20, 20, 30):
            Study(X=rows[:row_count], y=y[:row_count]).save("study.nc")
    with pytest.warns(UserWarning, match="has 5 runs"):
        Study(X=rows[:25], y=y[:25]).save("study.nc")


@pytest.mark.filterwarnings("error")
def test_save_replaces_extended_study_and_format_1_study_without_backup():
    for n in (4, 8):
        create_study(n=n).save("study.nc")
    shutil.copy(Path(__file__).parent / "format_1" / "study.nc", "old.nc")
    Study.load("old.nc").save("old.nc")
    assert set(read_directory()) == {"study.nc", "old.nc", "design.csv"}


@pytest.mark.parametrize("function", ["fsync", "replace"])
def test_failed_save_raises_one_error_and_changes_nothing(function, monkeypatch, capfd):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    create_study().save("study.nc")
    expected = read_directory()
    monkeypatch.setattr(os, function, raise_disk_full)
    with pytest.raises(InputError, match=r"Cannot write 'study\.nc': No space left") as error:
        Study(X=X).save("study.nc")
    assert error.value.__suppress_context__
    assert (read_directory(), capfd.readouterr().err) == (expected, "")


@pytest.mark.parametrize("path", ["design.csv/study.nc", "n" * 300, "a\0b", "", None])
def test_invalid_path_raises_input_error(path):
    with pytest.raises(InputError, match=r"Cannot write|path of a file"):
        create_study().save(path)


def test_sample_replaces_only_its_own_designs(capsys):
    for high in (1, 2):
        Path("p.txt").write_text(f"a -1 {high}\nb 0 1\n")
        assert main(command := ["-p", "p.txt", "--sample", "-n", "8"]) == 0
        assert np.loadtxt("data/x_morris.csv").max() == high
    np.savetxt("data/x_sobol.csv", np.eye(2))
    assert main([*command, "-n", "16"]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert [len(np.loadtxt(f"data/x_{kind}.csv")) for kind in ("morris", "sobol")] == [24, 2]
    assert main([*command, "--overwrite"]) == 0
    assert len(np.loadtxt("data/x_sobol.csv")) == 24
