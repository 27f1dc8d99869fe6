import json

import numpy as np
from exact import create_uniform_inputs, linear_model

from gsa_widgets import Study
from gsa_widgets.results.notes import read_notes
from gsa_widgets.results.summary import collect_notes


def create_study_with_note():
    study = Study(lambda x: np.column_stack([linear_model(x), 0 * x]), create_uniform_inputs(3))
    study.run("morris", 8)
    return study


def test_note_records_survive_save_and_match_text(tmp_path):
    create_study_with_note().save(tmp_path / "study.nc")
    result = Study.load(tmp_path / "study.nc").results["morris"].to_dataset()
    assert json.loads(result.note_records) == [{"code": "constant_outputs", "values": {"count": 3}}]
    assert [note.text for note in read_notes(result)] == [result.notes]


def test_result_without_note_records_shows_its_text():
    result = create_study_with_note().results["morris"].to_dataset().copy()
    del result.attrs["note_records"]
    assert [note.text for note in read_notes(result)] == [result.notes] == collect_notes(result)[1:]
