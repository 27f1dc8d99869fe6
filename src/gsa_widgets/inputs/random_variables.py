"""SciPy's random variables, such as ``stats.Normal()``: as classic families, and as source code."""

import ast
import operator
import re
from typing import Any

import numpy as np
from scipy import stats
from scipy.stats import _distribution_infrastructure as infrastructure

_TRANSFORMS = ("truncate", "exp", "log", "abs", "order_statistic")
_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}


class RandomVariableFamily:
    """Marks a family from `wrap_random_variable`, whose ``name`` is the variable's source code."""

    name: str


def wrap_random_variable(variable: Any) -> Any:
    """Wrap a random variable as a classic scipy family without shape parameters."""
    # `pmf` of a transformed continuous variable recurses endlessly.
    is_continuous = isinstance(variable, infrastructure.ContinuousDistribution | stats.Mixture)
    is_discrete = (
        not is_continuous and hasattr(variable, "pmf") and variable.pmf(variable.icdf(0.5)) > 0
    )
    methods = {"_ppf": lambda _, q: variable.icdf(q), "_cdf": lambda _, x: variable.cdf(x)}
    if is_discrete:
        methods["_pmf"] = lambda _, x: variable.pmf(x)
        methods["_cdf"] = lambda _, x: variable.cdf(np.floor(x))  # Binomial's would interpolate.
    else:
        methods["_pdf"] = lambda _, x: variable.pdf(x)
    bases = stats.rv_discrete if is_discrete else stats.rv_continuous, RandomVariableFamily
    low, high = variable.support()
    return type("variable", bases, methods)(a=low, b=high, name=_format_random_variable(variable))


def parse_random_variable(source: str) -> Any:
    """Rebuild a variable from its source code. Only SciPy's distributions can be called."""
    try:
        return _evaluate_node(ast.parse(source, mode="eval").body)
    except (SyntaxError, TypeError, AttributeError, ArithmeticError, RuntimeError) as error:
        raise ValueError(f"{source!r} is not a distribution") from error


def _format_random_variable(variable: Any) -> str:
    if isinstance(variable, stats.Mixture):  # Its `str` rounds the weights.
        components = ", ".join(map(_format_random_variable, variable.components))
        return f"stats.Mixture([{components}], weights={variable.weights.tolist()})"
    source = re.sub(r", (lb=-inf|ub=inf)", "", str(variable))  # The defaults of `truncate`.
    source = re.sub(r"[-+.\de]+/", "1/", source)  # SciPy prints 3 / X as 3.0*3/(X).
    return re.sub(r"(\w+)\((\)?)", _qualify_call, source)


def _qualify_call(call: re.Match[str]) -> str:
    """Replace the name that SciPy prints for a variable with the expression that creates it."""
    name, closing = call.groups()
    if name == "StandardNormal":
        return f"stats.Normal({closing}"
    if name in _TRANSFORMS or (_is_variable_class(getattr(stats, name, None)) and not closing):
        return f"stats.{call[0]}"
    # make_distribution prints a classic family's name capitalized, or from this table.
    printed_names = getattr(infrastructure, "_distribution_names", {})
    for key, family in vars(stats).items():
        if _is_classic_family(family) and printed_names.get(key, key.capitalize()) == name:
            return f"stats.make_distribution(stats.{key})({closing}"
    return call[0]


def _evaluate_node(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.Attribute(value=ast.Name(id="stats"), attr=name):
            member = getattr(stats, name)
            is_function = name in (*_TRANSFORMS, "make_distribution")
            if is_function or _is_variable_class(member) or _is_classic_family(member):
                return member
        case ast.List(elts=items):
            return [*map(_evaluate_node, items)]
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_evaluate_node(operand)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_evaluate_node(left), _evaluate_node(right))
        case ast.Call(func=function, args=arguments, keywords=keywords):
            values = {str(keyword.arg): _evaluate_node(keyword.value) for keyword in keywords}
            return _evaluate_node(function)(*map(_evaluate_node, arguments), **values)
    raise ValueError(f"{ast.unparse(node)!r} is not a distribution")


def _is_variable_class(value: Any) -> bool:
    return isinstance(value, type) and hasattr(value, "icdf")


def _is_classic_family(value: Any) -> bool:
    return isinstance(value, stats.rv_continuous | stats.rv_discrete)
