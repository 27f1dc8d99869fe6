"""Compiles the body of a ``%%gsa`` cell into a model."""

import ast
import builtins
import symtable
import textwrap
from collections.abc import Callable, Mapping
from itertools import pairwise
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, create_unknown_name_error
from ..inputs.read import read_space

#: NumPy's element-wise functions and constants, which a formula may use without importing them.
_MATH_NAMESPACE = {"np": np} | {
    name: item
    for name, item in vars(np).items()
    if isinstance(item, np.ufunc) or name in ("pi", "e", "where", "clip", "round")
}
#: The arity of each element-wise function that is not a ufunc, by id.
_ELEMENTWISE_ARITIES = {id(np.where): 3, id(np.clip): 3, id(np.round): 1, id(abs): 1}
_ELEMENTWISE_COMPARISONS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)


def formula(
    source: str, X: Any, namespace: Mapping[str, Any] | None = None
) -> Callable[[Any], Any]:
    """Compile Python source, whose last line is the output, into a model.

    Parameters
    ----------
    source : str
        Code for one row. Each input is a variable, and is also in ``inputs["its name"]``.
        Element-wise arithmetic is vectorized; any other code runs row by row.
    X
        The inputs, as for `Study`.
    namespace : mapping, optional
        Values of other names, captured now. Remaining names resolve to NumPy's functions.

    Returns
    -------
    callable
        A function of a batch of rows.

    Examples
    --------
    >>> formula("sin(x1) + 7 * x2**2", {"x1": (0, 1), "x2": (0, 1)})(np.array([[0.0, 1.0]]))
    array([[7.]])
    """
    names = read_space(X).names
    source = textwrap.dedent(source).strip()
    try:
        tree = ast.parse(source, "<formula>")
    except SyntaxError as error:
        raise InputError(f"Line {error.lineno} of the model is invalid: {error.msg}.") from None
    used_names, assigned_names = _collect_symbols(source)
    body = list(tree.body)
    last = tree.body.pop() if tree.body else None
    if not isinstance(last, ast.Expr):
        raise InputError("The model's last line must be its output, such as: x1 + 2 * x2")
    for node in [*ast.walk(tree), *ast.walk(last)]:
        is_xor = isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitXor)
        if is_xor and not isinstance(node.right, ast.Compare):  # type: ignore[attr-defined]
            raise InputError("In Python, ^ is bitwise XOR. Write ** instead, as in x**2.")
    statements = compile(tree, "<formula>", "exec")
    output = compile(ast.Expression(last.value), "<formula>", "eval")
    scope = {**vars(builtins), **_MATH_NAMESPACE, **(namespace or {})}
    for name in sorted(used_names - {*names, "inputs", *assigned_names, *scope}):
        raise create_unknown_name_error("name", name, names)
    values = {name: scope[name] for name in used_names & scope.keys() - {*names, "inputs"}}
    _raise_if_line_is_ignored(body, values)
    column_indices = {name: j for j, name in enumerate(names) if {name, "inputs"} & used_names}
    outputs = last.value.elts if isinstance(last.value, ast.Tuple) else [last.value]
    is_vectorized = all(_is_elementwise(node, values) for node in [*tree.body, *outputs])

    def evaluate(inputs: dict[str, Any]) -> Any:
        variables = {"inputs": inputs, **values, **inputs}
        exec(statements, variables)
        return eval(output, variables)

    def formula(rows: Any) -> Any:
        if hasattr(rows, "columns"):
            inputs = {name: rows[rows.columns[j]].to_numpy() for name, j in column_indices.items()}
        else:
            rows = rows.toarray() if hasattr(rows, "toarray") else rows
            inputs = {name: rows[:, j] for name, j in column_indices.items()}
        if is_vectorized:
            result = evaluate(inputs)
            columns = result if isinstance(result, tuple) else (result,)
            return np.column_stack([np.broadcast_to(column, len(rows)) for column in columns])
        results = [evaluate({name: x[i] for name, x in inputs.items()}) for i in range(len(rows))]
        return pd.DataFrame(results) if isinstance(results[0], dict) else np.array(results)

    return formula


def _raise_if_line_is_ignored(body: list[ast.stmt], values: Mapping[str, Any]) -> None:
    """Refuse a value that nothing reads, as where a sum is split over lines without brackets."""
    for index, (node, following) in enumerate(pairwise(body)):
        is_continued = ast.unparse(following).startswith(("+", "-"))
        match node:
            case ast.Expr(value=ast.Constant(value=str())):
                is_ignored = False
            case ast.Expr(value=ast.Call() as call):  # Another call may have a side effect.
                is_ignored = is_continued or _is_elementwise(call, values)
            case ast.Assign(targets=[ast.Name(id=name)]):
                later = (part for item in body[index + 1 :] for part in ast.walk(item))
                is_read = any(isinstance(part, ast.Name) and part.id == name for part in later)
                is_ignored = is_continued and not is_read
            case _:
                is_ignored = isinstance(node, ast.Expr)
        if is_ignored:
            raise InputError(
                f"Line {node.lineno} of the model, {ast.unparse(node)}, has no effect, because "
                "only the last line is the output. To continue an expression on the next line, "
                "put parentheses around all of it."
            )


def _is_elementwise(node: ast.AST, values: Mapping[str, Any]) -> bool:
    """Return whether ``node`` is certain to give the same values on columns as row by row."""
    operands: list[ast.expr]
    match node:
        case ast.Constant() | ast.Subscript(value=ast.Name(id="inputs"), slice=ast.Constant()):
            return True
        case ast.Name(id=name):
            return np.isscalar(values.get(name, 0))
        case ast.Attribute():
            return np.isscalar(_resolve_name(node, values))
        case ast.Assign(targets=[ast.Name(id=name)]) if not callable(values.get(name)):
            operands = [node.value]
        case ast.BinOp() if not isinstance(node.op, ast.MatMult):
            operands = [node.left, node.right]
        case ast.UnaryOp() if not isinstance(node.op, ast.Not):
            operands = [node.operand]
        case ast.Compare(ops=[operator]) if isinstance(operator, _ELEMENTWISE_COMPARISONS):
            operands = [node.left, *node.comparators]
        case ast.Call(keywords=[]):
            function, operands = _resolve_name(node.func, values), node.args
            is_ufunc = isinstance(function, np.ufunc) and function.signature is None
            arity = function.nin if is_ufunc else _ELEMENTWISE_ARITIES.get(id(function))
            if arity != len(operands):
                return False
        case _:
            return False
    return all(_is_elementwise(operand, values) for operand in operands)


def _resolve_name(node: ast.expr, values: Mapping[str, Any]) -> Any:
    """Return the value of a name such as ``sin`` or ``np.pi``, or None."""
    if isinstance(node, ast.Attribute):
        owner = _resolve_name(node.value, values)
        return getattr(owner, node.attr, None) if isinstance(owner, ModuleType) else None
    return values.get(node.id) if isinstance(node, ast.Name) else None


def _collect_symbols(source: str) -> tuple[set[str], set[str]]:
    """Return the global names that ``source`` uses, and those of them that it assigns."""
    module = symtable.symtable(source, "<formula>", "exec")
    assigned = {s.get_name() for s in module.get_symbols() if s.is_assigned() or s.is_imported()}
    used, tables = set(module.get_identifiers()), module.get_children()
    for table in tables:
        used |= {symbol.get_name() for symbol in table.get_symbols() if symbol.is_global()}
        tables += table.get_children()
    return used, assigned
