"""The notebook's variables, as a generated cell must read them and leave them."""

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from itertools import count
from types import FrameType
from typing import Any, Self

import executing

from .source import is_numpy_function

_MODULE_ALIASES = {"np": "numpy", "pd": "pandas"}
#: The module of each name that generated code imports.
_MODULES = {
    **_MODULE_ALIASES,
    "stats": "scipy",
    **dict.fromkeys(("GSAExplorer", "Levels", "Study", "groups"), "gsa_widgets"),
    "formula": "gsa_widgets.ui.formula",
}
#: A string literal, or a name that is called or has an attribute.
_REFERENCE_PATTERN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|(?<![\w.])(\w+)(?=[.(])""")


class Namespace:
    """Chooses the names that one cell imports and assigns, so that none replaces a variable."""

    def __init__(self, variables: Mapping[str, Any] | None = None) -> None:
        self.variables = dict(variables or {})
        self._aliases: dict[str, str] = {}

    def find_variable(self, value: Any) -> str | None:
        """Return a variable that holds ``value``. IPython reassigns those that start with "_"."""
        return next((k for k, v in self.variables.items() if v is value and k[0] != "_"), None)

    def choose_name(self, name: str, replaceable: Any = None) -> str:
        """Return ``name``, numbered if it holds a value other than ``replaceable``."""
        candidates = (name if i == 1 else f"{name}_{i}" for i in count(1))
        return next(k for k in candidates if self.variables.get(k, replaceable) is replaceable)

    def import_name(self, name: str) -> str:
        """Import ``name``, and return its alias."""
        module = import_module(_MODULES[name])
        value = module if name in _MODULE_ALIASES else getattr(module, name)
        return self._aliases.setdefault(name, self.choose_name(name, value))

    def import_names(self, code: str, names: Collection[str] = _MODULES) -> str:
        """Import those of ``names`` that the generated ``code`` uses. Return it with aliases."""
        return _REFERENCE_PATTERN.sub(
            lambda match: self.import_name(match[1]) if match[1] in names else match[0], code
        )

    def format_imports(self) -> list[str]:
        """Return the statements for the names imported so far."""
        statements, names_by_module = [], defaultdict(list)
        for name in filter(self._aliases.__contains__, _MODULES):
            module, alias = _MODULES[name], self._aliases[name]
            if name in _MODULE_ALIASES:
                statements.append(f"import {module} as {alias}")
            else:
                names_by_module[module].append(name if alias == name else f"{name} as {alias}")
        return statements + [f"from {m} import {', '.join(n)}" for m, n in names_by_module.items()]


@dataclass(frozen=True, eq=False)
class Argument:
    """An argument's value, its expression in the call, and the variables that this read."""

    value: Any
    expression: str | None = None
    bindings: Mapping[str, Any] = field(default_factory=dict)
    #: The names in ``expression`` that generated code must import.
    imports: Collection[str] = ()

    @classmethod
    def from_expression(cls, value: Any, expression: str, variables: Mapping[str, Any]) -> Self:
        nodes = list(ast.walk(ast.parse(expression, mode="eval")))
        names = {node.id for node in nodes if isinstance(node, ast.Name)}
        names -= {node.arg for node in nodes if isinstance(node, ast.arg)}
        return cls(value, expression, {name: variables[name] for name in names & variables.keys()})

    def find_source(self, namespace: Namespace) -> str | None:
        """Return code that evaluates to the argument in ``namespace``, or None if there is none."""
        if isinstance(self.value, bool | int | str | None):
            return repr(self.value)
        variables = namespace.variables
        is_bound = all(variables.get(name, self) is value for name, value in self.bindings.items())
        if self.expression is not None and is_bound:
            return namespace.import_names(self.expression, self.imports)
        if is_numpy_function(self.value):
            return f"{namespace.import_name('np')}.{self.value.__name__}"
        return namespace.find_variable(self.value)


def read_arguments(caller: FrameType, values: Mapping[str, Any]) -> dict[str, Argument]:
    """Pair ``values`` with their expressions in the call that ``caller`` is executing."""
    call, nodes = executing.Source.executing(caller).node, dict[str, ast.expr]()
    if isinstance(call, ast.Call) and not any(isinstance(a, ast.Starred) for a in call.args):
        nodes = dict(zip(("model", "X", "y"), call.args, strict=False))
        nodes |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
        nodes |= {"study": nodes["model"]} if "model" in nodes else {}
    variables = {**caller.f_globals, **caller.f_locals}
    return {
        key: Argument.from_expression(value, ast.unparse(nodes[key]), variables)
        if key in nodes
        else Argument(value)
        for key, value in values.items()
    }
