"""The manual's examples run and give the values that they state, and its links resolve.

In an example, a comment that starts with ``# ->`` states what its line prints, or else the value
of its expression. An array is written as its items with commas between them. A decimal number may
differ by 1 in its last digit, an integer must be exact, and ``...`` matches any text.
"""

import ast
import io
import re
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
OUTPUT_MARKER = "# -> "
DECIMAL = r"(-?\d+(?:\.\d*(?:e[-+]?\d+)?|e[-+]?\d+))"


def evaluate_to_text(expression, namespace):
    """Return what ``expression`` prints or, if its value is not None, that value as text."""
    with redirect_stdout(io.StringIO()) as stdout:
        value = eval(compile(ast.Expression(expression), "example", "eval"), namespace)
    if value is None:
        return stdout.getvalue().strip()
    if hasattr(value, "shape"):
        return ", ".join(map(repr, np.ravel(value).tolist()))
    return str(value)


def matches_stated_output(actual, stated):
    parts = re.split(DECIMAL, stated)
    literals = [".*".join(map(re.escape, literal.split("..."))) for literal in parts[::2]]
    match = re.fullmatch(DECIMAL.join(literals), actual, re.DOTALL)
    return match is not None and all(
        abs(float(number) - float(expected)) <= 1.001 * 10 ** -len(expected.partition(".")[2])
        for number, expected in zip(match.groups(), parts[1::2], strict=True)
    )


def run_example(source, filename, namespace):
    lines, checked_count = source.splitlines(), 0
    for statement in ast.parse(source).body:
        stated = lines[statement.end_lineno - 1].partition(OUTPUT_MARKER)[2]
        if stated and isinstance(statement, ast.Expr):
            actual = evaluate_to_text(statement.value, namespace)
            assert matches_stated_output(actual, stated), f"{ast.unparse(statement)} gave {actual}"
            checked_count += 1
        else:
            exec(compile(ast.Module([statement], []), filename, "exec"), namespace)
    assert checked_count == source.count(OUTPUT_MARKER), "only top-level expressions are checked"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run_and_give_stated_outputs(page, tmp_path, monkeypatch):
    """An example that needs a GPU or a cluster is fenced as `py`, and is not run."""
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for example in EXAMPLE.findall(page.read_text()):
        run_example(example, page.name, namespace)
    for value in namespace.values():
        if type(value).__name__ == "GSAExplorer":
            value.close()
    assert len(namespace) > 2


@pytest.mark.parametrize(
    ("line", "is_correct"),
    [
        ("np.array([0.204, 1e-17])  # -> 0.20, 0.00", True),
        ("np.array([0.22, 0])  # -> 0.20, 0.00", False),
        ("np.array([0.2, 0.8])  # -> 0.20", False),
        ("print('256 runs are in. More text.')  # -> 256 runs are in. ...", True),
        ("257  # -> 256", False),
        ("count = 256  # -> 256", False),
    ],
)
def test_stated_outputs_are_checked(line, is_correct):
    if is_correct:
        run_example(line, "example", {"np": np})
    else:
        with pytest.raises(AssertionError):
            run_example(line, "example", {"np": np})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", EXAMPLE.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_readme_lists_every_page():
    readme = README.read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
