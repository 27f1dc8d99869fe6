"""Every public name is in the API reference, with a numpydoc docstring whose examples pass."""

import doctest
import inspect
import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpydoc.docscrape import get_doc_object
from numpydoc.validate import validate

import gsa_widgets
from gsa_widgets import GSAExplorer, Study, groups

ROOT = Path(__file__).parents[1]
REFERENCE = runpy.run_path(str(ROOT / "docs" / "reference.py"))
PUBLIC_OBJECTS = {name: REFERENCE["resolve_name"](name) for name in REFERENCE["PUBLIC_NAMES"]}
EXPORTED_NAMES = [name for name in gsa_widgets.__all__ if name != "__version__"]

# numpydoc's error codes: https://numpydoc.readthedocs.io/en/latest/validation.html
SUMMARY_CHECKS = {"GL06", "GL07", "GL08", "SS01"}
PARAMETER_CHECKS = {"PR01", "PR02", "PR03", "PR07"}
RETURN_CHECKS = {"RT01", "RT03"}
EXAMPLE_CHECKS = {"EX01"}


def get_required_checks(name, value):
    if isinstance(value, property) or (inspect.isclass(value) and issubclass(value, Exception)):
        return SUMMARY_CHECKS
    if name in REFERENCE["RETURNED_TYPES"]:  # Users never call their constructors.
        return SUMMARY_CHECKS | EXAMPLE_CHECKS
    return SUMMARY_CHECKS | PARAMETER_CHECKS | RETURN_CHECKS | EXAMPLE_CHECKS


def test_reference_lists_every_exported_name():
    expected = {*EXPORTED_NAMES, *(f"groups.{name}" for name in groups.__all__)} - {"groups"}
    assert expected | REFERENCE["RETURNED_TYPES"].keys() <= PUBLIC_OBJECTS.keys()


def test_reference_lists_every_study_member_that_the_manual_uses():
    pages = {ROOT / "README.md", *ROOT.glob("docs/*.md")} - {ROOT / "docs" / "architecture.md"}
    members = {name for page in pages for name in re.findall(r"\bstudy\.(\w+)", page.read_text())}
    assert {f"Study.{name}" for name in members if hasattr(Study, name)} <= PUBLIC_OBJECTS.keys()


@pytest.mark.parametrize(("name", "value"), PUBLIC_OBJECTS.items(), ids=PUBLIC_OBJECTS)
def test_docstring_is_complete(name, value):
    errors = validate(get_doc_object(value))["errors"]
    required = get_required_checks(name, value)
    assert [message for code, message in errors if code in required] == []


@pytest.mark.parametrize(
    "name", [name for name, value in PUBLIC_OBJECTS.items() if ">>>" in (value.__doc__ or "")]
)
def test_docstring_examples_pass(name, tmp_path, monkeypatch):
    """Examples may use ``np``, ``pd`` and the package's exported names without importing them."""
    monkeypatch.chdir(tmp_path)
    namespace = {"np": np, "pd": pd} | {key: getattr(gsa_widgets, key) for key in EXPORTED_NAMES}
    docstring = inspect.getdoc(PUBLIC_OBJECTS[name])
    examples = doctest.DocTestParser().get_doctest(docstring, namespace, name, None, None)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    result = doctest.DocTestRunner(verbose=False, optionflags=flags).run(
        examples, clear_globs=False
    )
    for value in examples.globs.values():
        if isinstance(value, GSAExplorer):
            value.close()
    assert not result.failed
