"""The public names, as the tables of api.md list them, and a Sphinx extension that documents them.

api.md is the only list: a member that is not in the first column of a table there is internal.
"""

import inspect
import re
from functools import reduce
from pathlib import Path

import gsa_widgets
from gsa_widgets.diagnostics import Check, Trust
from gsa_widgets.external.run_status import Status
from gsa_widgets.methods.advice import Advice, Suggestion
from gsa_widgets.results.summary import Summary

RETURNED_TYPES = {cls.__name__: cls for cls in (Advice, Suggestion, Status, Summary, Trust, Check)}
_FIRST_CELL = re.compile(r"^\| `[^|]*", re.MULTILINE)
_NAME = re.compile(r"`([\w.]+)`")


def find_names(markdown):
    """Return the names in the first column of the tables in ``markdown``."""
    return [name for cell in _FIRST_CELL.findall(markdown) for name in _NAME.findall(cell)]


PUBLIC_NAMES = find_names((Path(__file__).parent / "api.md").read_text(encoding="utf-8"))


def resolve_name(name):
    """Return the object that a public name, such as ``"Study.run"``, refers to."""
    root, *members = name.split(".")
    return reduce(getattr, members, RETURNED_TYPES.get(root) or getattr(gsa_widgets, root))


def _qualify_name(name):
    root = name.partition(".")[0]
    return f"{RETURNED_TYPES[root].__module__ if root in RETURNED_TYPES else 'gsa_widgets'}.{name}"


def _format_directive(name):
    value, owner = resolve_name(name), name.rpartition(".")[0]
    if inspect.isclass(value):
        kind = "exception" if issubclass(value, Exception) else "class"
        # Users never construct a returned type, so its signature is left out.
        return f".. auto{kind}:: {_qualify_name(name)}{'()' if name in RETURNED_TYPES else ''}"
    if owner and inspect.isclass(resolve_name(owner)):
        kind = "property" if isinstance(value, property) else "method"
        return f"   .. auto{kind}:: {name.removeprefix(f'{owner}.')}"
    return f".. autofunction:: {_qualify_name(name)}"


def _link_names(cell):
    return _NAME.sub(lambda name: f"{{py:obj}}`{name[1]} <{_qualify_name(name[1])}>`", cell[0])


def _expand_section(section):
    """Link the names in a section's tables, and append their docstrings."""
    directives = "\n\n".join(map(_format_directive, find_names(section)))
    return f"{_FIRST_CELL.sub(_link_names, section)}\n```{{eval-rst}}\n{directives}\n```\n\n"


def _expand_page(app, page_name, source):
    """Add what only Sphinx can read, so that the files themselves stay plain Markdown."""
    if page_name == "docs/api":
        source[0] = "".join(map(_expand_section, re.split(r"(?m)^(?=## )", source[0])))
    elif page_name == app.config.root_doc:
        manual = source[0].partition("## Manual")[2]
        pages = "\n".join(re.findall(r"^\| \[.*?\]\((docs/.*?)\.md\)", manual, re.MULTILINE))
        source[0] += f"\n```{{toctree}}\n:hidden:\n\n{pages}\n```\n"


def setup(app):
    app.connect("source-read", _expand_page)
