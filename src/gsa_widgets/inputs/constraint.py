"""The user's ``constraint=``: which rows of the input space are feasible."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._types import BoolArray, EncodedRows, IndexArray
from ..errors import InputError
from .expression import Expression
from .named_inputs import NamedCall, decode_input
from .space import ConstraintSpec, InputSpace


@dataclass(frozen=True, eq=False)
class Constraint:
    """``mark_values`` maps the encoded ``columns`` of some rows to the mask of the feasible."""

    columns: IndexArray
    mark_values: Callable[[EncodedRows], BoolArray]


@dataclass(frozen=True)
class MissingFunction:
    """Replaces a constraint function in a loaded study, so that no row is drawn without it."""

    __name__: str

    def __call__(self, batch: Any) -> Any:
        raise InputError(
            f"A file cannot hold the constraint function ({self.__name__}), and no row can be "
            "drawn without it. Give it again: Study.load(path, constraint=...)."
        )


def apply_constraint(space: InputSpace, constraint: ConstraintSpec) -> InputSpace:
    """Return ``space`` with ``constraint``, or unchanged if that is None."""
    if constraint is None:
        return space
    if not (isinstance(constraint, str) or callable(constraint)):
        raise InputError(
            "constraint must be text such as 'a + b < 1', or a function of a batch that returns a "
            f"mask, not {type(constraint).__name__}. Join several conditions with 'and'."
        )
    return replace(space, constraint=constraint)


def describe_constraint(space: InputSpace) -> str:
    """Return the constraint's text, or its function's name."""
    if isinstance(space.constraint, str):
        return " ".join(space.constraint.split())
    name = getattr(space.constraint, "__name__", "")
    return name if name.isidentifier() else "constraint_function"


def get_constraint(space: InputSpace) -> Constraint:
    """Return the compiled constraint of a space that has one."""
    return space.compute_once(_compile_constraint)


def mark_feasible_rows(space: InputSpace, rows: EncodedRows) -> BoolArray:
    """Return the mask of the ``rows`` that satisfy the space's constraint, if it has one."""
    if space.constraint is None or not len(rows):
        return np.ones(len(rows), bool)
    constraint = get_constraint(space)
    return constraint.mark_values(rows[:, constraint.columns])


def _compile_constraint(space: InputSpace) -> Constraint:
    source = space.constraint
    assert source is not None
    columns, call = np.arange(len(space)), None
    if isinstance(source, str):
        expression = Expression(source, space)
        columns = expression.columns
    elif call := NamedCall.from_signature(source, space):
        columns = np.unique([*map(space.get_index, call.names)])

    def compute_mask(values: EncodedRows) -> Any:
        if call is not None:
            indices = map(space.get_index, call.names)
            return call(
                [decode_input(space, j, values[:, columns.searchsorted(j)]) for j in indices]
            )
        if callable(source):
            return source(space.layout.build_batch(values.copy()))
        decoded = {
            j: x.astype(float) if (c := space.columns[j]).levels is None else c.decode_values(x)
            for j, x in zip(columns.tolist(), values.T, strict=True)
        }
        with np.errstate(all="ignore"):
            return expression.evaluate(decoded)

    def mark_values(values: EncodedRows) -> BoolArray:
        try:
            mask = compute_mask(values)
            mask = np.asarray(mask.cpu() if hasattr(mask, "cpu") else mask)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"The constraint {describe_constraint(space)!r} raised {type(error).__name__} on "
                f"a batch of {len(values):,} rows: {error}"
            ) from error
        if mask.dtype != bool or mask.shape not in ((len(values),), (len(values), 1)):
            raise InputError(
                f"The constraint {describe_constraint(space)!r} must return one boolean for each "
                f"row of a batch. For {len(values):,} rows, it returned {mask.dtype} with shape "
                f"{mask.shape}."
            )
        return mask.ravel()

    return Constraint(columns, mark_values)
