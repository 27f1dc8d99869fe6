"""Compile a condition on the inputs, such as "a + b < 1", to a function of their columns.

The text may come from a file, so it is never passed to ``eval``: only the operations in this
module's tables are applied, and all arithmetic is on floats.
"""

import ast
import operator
import re
from collections.abc import Callable
from functools import reduce
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ..errors import InputError, create_unknown_name_error
from .space import InputSpace

#: Maps the decoded values of each input, by column index, to one value for each row.
Term: TypeAlias = Callable[[dict[int, Any]], Any]

_ARITHMETIC: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_LOGIC: dict[type, np.ufunc] = {ast.And: np.logical_and, ast.Or: np.logical_or}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_FUNCTIONS: dict[str, np.ufunc] = {"min": np.minimum, "max": np.maximum} | {
    name: getattr(np, name) for name in ("abs", "sqrt", "exp", "log", "log10", "sin", "cos", "tan")
}
_CONSTANTS = {"pi": np.pi, "True": True, "False": False}
_KEYWORDS = ("and", "or", "not", "in")
#: A quoted string, a name in backticks, or a bare name that is not called.
_TOKEN_PATTERN = re.compile(
    r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`(?P<quoted>[^`]*)`"""
    r"|(?<![\w.])(?P<bare>[^\W\d][\w.]*+)(?!\s*\()"
)
_SYNTAX = (
    "Use inputs, numbers, + - * / // % **, comparisons, and, or, not, in, and the functions "
    f"{', '.join(_FUNCTIONS)}. Put a name with spaces or symbols in backticks."
)


class Expression:
    """A compiled condition. ``columns`` are the sorted indices of the inputs that it names."""

    def __init__(self, text: str, space: InputSpace) -> None:
        self._text, self._space = text, space
        self._column_by_symbol: dict[str, int] = {}
        source = _TOKEN_PATTERN.sub(self._replace_name, text)
        try:
            self.evaluate = self._compile_condition(ast.parse(f"({source}\n)", mode="eval").body)
        except InputError:
            raise
        except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
            raise self._create_error(f"is not a valid expression. {_SYNTAX}") from None
        if not self._column_by_symbol:
            raise self._create_error("names no input.")
        self.columns = np.unique(list(self._column_by_symbol.values()))

    def _replace_name(self, match: re.Match[str]) -> str:
        """Replace an input's name, which may be a keyword such as lambda, with an identifier."""
        name = match["bare"] or match["quoted"]
        if name is None or match["bare"] in _KEYWORDS:
            return match[0]
        if self._space.has_input(name):
            j = self._space.get_index(name)
            self._column_by_symbol[f"x{j}"] = j
            return f" x{j} "
        if name in _CONSTANTS:
            return repr(_CONSTANTS[name])
        error = create_unknown_name_error("input", name, self._space.names)
        raise self._create_error(f"has an unknown name. {error} {_SYNTAX}")

    def _compile_condition(self, node: ast.expr) -> Term:
        match node:
            case ast.BoolOp(op, operands):
                terms = [*map(self._compile_condition, operands)]
                return lambda x: reduce(_LOGIC[type(op)], (term(x) for term in terms))
            case ast.UnaryOp(ast.Not(), operand):
                term = self._compile_condition(operand)
                return lambda x: np.logical_not(term(x))
            case ast.Compare(left, ops, others):
                terms = [*map(self._compile_comparison, [left, *others], ops, others)]
                return lambda x: reduce(np.logical_and, (term(x) for term in terms))
            case ast.Name(symbol) if self._get_dtype(symbol).kind == "b":
                return lambda x: np.asarray(x[self._column_by_symbol[symbol]] == 1)
        self._compile_number(node)  # Unsupported syntax has its own error.
        raise self._create_error("needs a condition where it has a number. Compare it: a + b < 1.")

    def _compile_comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Term:
        if isinstance(op, ast.In | ast.NotIn) and isinstance(right, ast.Tuple | ast.List):
            terms = [self._compile_comparison(left, ast.Eq(), item) for item in right.elts]
            is_negated = isinstance(op, ast.NotIn)
            return lambda x: np.any([term(x) for term in terms], axis=0) ^ is_negated
        if type(op) not in _COMPARISONS:
            raise self._create_error(f"has an unsupported comparison. {_SYNTAX}")
        first, second = self._compile_operand(left, right), self._compile_operand(right, left)
        if isinstance(op, ast.Eq) and (name := self._find_continuous_input(left, right)):
            raise self._create_error(
                f"is an equality on the continuous input {name!r}, which a random row never "
                "satisfies. Use an inequality, or remove one input and compute it in the model."
            )

        def compare_values(x: dict[int, Any]) -> Any:
            mask = _COMPARISONS[type(op)](first(x), second(x))
            if isinstance(mask, pd.Series):  # Nullable dtypes compare to NA, where NaN would not.
                return mask.to_numpy(bool, na_value=isinstance(op, ast.NotEq))
            return mask

        return compare_values

    def _compile_operand(self, node: ast.expr, other: ast.expr) -> Term:
        """Compile one side of a comparison, where text, dates and levels may appear too."""
        match node, other:
            case ast.Name(symbol), _:
                return operator.itemgetter(self._column_by_symbol[symbol])
            case ast.Constant(str(text)), ast.Name(symbol):
                column = self._space.columns[j := self._column_by_symbol[symbol]]
                name = self._space.names[j]
                if column.levels is None:
                    raise self._create_error(f"compares the numeric input {name!r} with text.")
                if column.times is None and text not in (levels := pd.Index(column.levels)):
                    if self._space.data is not None:  # A saved error must not list the data.
                        raise self._create_error(f"names {text!r}, which {name!r} never holds.")
                    raise create_unknown_name_error(f"level of {name!r}:", text, levels)
                return lambda x: text
        return self._compile_number(node)

    def _compile_number(self, node: ast.expr) -> Term:
        function: np.ufunc
        match node:
            case ast.Constant(int() | float() as constant):
                value = np.float64(constant)
                return lambda x: value
            case ast.Name(symbol):
                j = self._column_by_symbol[symbol]
                levels = self._space.columns[j].levels
                if levels is not None and not all(
                    isinstance(x, Real) for x in pd.Index(levels).dropna()
                ):
                    raise self._create_error(f"uses {self._space.names[j]!r} as a number.")
                return lambda x: np.asarray(x[j], float)
            case ast.BoolOp() | ast.Compare() | ast.UnaryOp(ast.Not()):
                condition = self._compile_condition(node)
                return lambda x: np.asarray(condition(x), float)
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                function, operands = _ARITHMETIC[type(op)], [left, right]
            case ast.UnaryOp(unary_op, operand) if type(unary_op) in _ARITHMETIC:
                function, operands = _ARITHMETIC[type(unary_op)], [operand]
            case ast.Call(ast.Name(name), operands, []) if name in _FUNCTIONS:
                function = _FUNCTIONS[name]
                if min(len(operands), 2) != function.nin:
                    expected = "one argument" if function.nin == 1 else "two or more arguments"
                    raise self._create_error(f"calls {name}, which takes {expected}.")
            case _:
                raise self._create_error(f"has an unsupported operation. {_SYNTAX}")
        terms = [*map(self._compile_number, operands)]
        if function.nin == 1:
            return lambda x: function(terms[0](x))
        return lambda x: reduce(function, (term(x) for term in terms))

    def _find_continuous_input(self, *nodes: ast.AST) -> str | None:
        """Return the name of a continuous input in ``nodes``, outside any nested comparison."""
        for node in nodes:
            j = self._column_by_symbol.get(node.id) if isinstance(node, ast.Name) else None
            if j is not None and self._space.is_continuous[j] and not self._space.is_fixed[j]:
                return self._space.names[j]
            children = () if isinstance(node, ast.Compare) else ast.iter_child_nodes(node)
            if name := self._find_continuous_input(*children):
                return name
        return None

    def _get_dtype(self, symbol: str) -> Any:
        return self._space.columns[self._column_by_symbol[symbol]].dtype

    def _create_error(self, problem: str) -> InputError:
        return InputError(f"The constraint {self._text[:200]!r} {problem}")
