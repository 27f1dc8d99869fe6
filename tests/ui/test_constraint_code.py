"""The constraint in ``%gsa`` and in generated code."""

import pytest
from ui.test_notebook import run_cell, shell  # noqa: F401


@pytest.mark.parametrize(
    "call",
    [
        '%gsa model problem -m sobol -n 256 --constraint "a + b < 1" --as e',
        "%gsa model problem -m sobol -n 256 --constraint is_feasible --as e",
        "e = GSAExplorer(model, problem, methods=['sobol'], n=256, constraint='a + b < 1')",
        "e = GSAExplorer(model, problem, methods=['sobol'], n=256, constraint=is_feasible)",
    ],
)
def test_generated_code_reproduces_constrained_result(shell, call):  # noqa: F811
    run_cell(shell, "def is_feasible(x): return x[:, 0] + x[:, 1] < 1")
    run_cell(shell, call)
    code = shell.user_ns["e"].code()
    assert "constraint=" in code
    run_cell(shell, code)
    run_cell(shell, "e.wait(); explorer.wait()")
    first, second = (shell.user_ns[name].results["sobol"] for name in ("e", "explorer"))
    assert first.attrs["sampling"] == "constrained"
    assert first.ST.equals(second.ST)
