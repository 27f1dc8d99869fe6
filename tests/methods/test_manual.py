"""docs/methods.md agrees with the registry of methods."""

import re
from pathlib import Path

import numpy as np
from every_method import parametrize_methods

from gsa_widgets.methods.registry import METHODS

PAGE = (Path(__file__).parents[2] / "docs" / "methods.md").read_text(encoding="utf-8")


@parametrize_methods()
def test_section_names_every_variable_and_option(key):
    method = METHODS[key]
    section = re.search(rf"^### {key}\n(.*?)^#", PAGE, re.M | re.S)[1]
    names = {*method.variable_descriptions, *method.default_options}
    for name in names - {"noise_floor", "unexplained"}:
        assert re.search(rf"`{name}[`=]", section), name
    assert "**Misleads**" in section


@parametrize_methods()
def test_overview_matches_registry(key):
    method = METHODS[key]
    row = re.search(rf"^\| \[`{key}`\].*", PAGE, re.M)[0]
    _, headline, _, groups, given_data, _, threshold = (
        cell.strip(" `") for cell in row.split("|")[1:-1]
    )
    assert headline == method.primary_index
    assert (groups == "yes", given_data == "yes") == (method.supports_groups, method.is_given_data)
    expected = 5 if threshold == "a tenth of the leader" else float(threshold)
    assert method.get_negligible_threshold(np.array([[50.0]])) == expected
