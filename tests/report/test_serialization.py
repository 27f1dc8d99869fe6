import json

import numpy as np

from gsa_widgets.report.serialization import serialize_value, split_buffers, to_json


def test_arrays_become_row_major_buffers():
    values = np.array([[1.5, np.nan], [np.inf, 4]]).T
    content, buffers = split_buffers(serialize_value({"a": values, "big": np.array([2**40])}))
    assert json.loads(json.dumps(content))["a"]["shape"] == [2, 2]
    np.testing.assert_array_equal(np.frombuffer(buffers[0]), [1.5, np.inf, np.nan, 4])
    assert np.frombuffer(buffers[1])[0] == 2**40


def test_embedded_json_is_strict_and_cannot_close_script():
    text = to_json(serialize_value({"name": "</script><!--", "value": np.float64("nan")}))
    assert "<" not in text
    assert json.loads(text) == {"name": "</script><!--", "value": None}


def test_dollar_key_is_not_read_as_tag():
    assert serialize_value({"$": "array"}) == {"$": "entries", "entries": [("$", "array")]}
