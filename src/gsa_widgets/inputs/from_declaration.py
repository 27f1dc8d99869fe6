"""The input space of a declaration: ranges, scipy distributions and ``Levels``."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from .._types import FloatArray, IndexArray
from ..errors import InputError
from .batch_formats import ArrayFormat, FrameFormat
from .columns import ColumnEncoding, encode_column
from .marginals import Marginals, ParametricMarginals, TabulatedMarginals, UniformMarginals
from .random_variables import wrap_random_variable
from .space import InputSpace

_FLOAT_COLUMN = ColumnEncoding(np.dtype(float))
_ARRAY_PARAMETERS_MESSAGE = "has arrays as parameters. Declare one input for each."


@dataclass(frozen=True, init=False)
class Levels:
    """Declare an input that takes one of a finite set of values.

    Parameters
    ----------
    values : iterable
        The distinct values. Numbers are ordered; strings are unordered categories.
    probabilities : iterable of float, optional
        A non-negative weight for each value, normalized to sum to 1. By default, equal weights.

    Examples
    --------
    >>> from gsa_widgets import Levels, Study
    >>> inputs = {"soil": Levels(["clay", "sand"], [0.7, 0.3]), "genotype": Levels([0, 1, 2])}
    >>> study = Study(lambda x: (x.soil == "clay") * 1.0, inputs)
    >>> (study.run("sobol", 64).ST.values > 0).tolist()
    [True, False]
    """

    values: tuple[Any, ...]
    probabilities: tuple[float, ...] | None

    def __init__(self, values: Iterable[Any], probabilities: Iterable[float] | None = None) -> None:
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise InputError(f"Levels takes a list of values, not {values!r}.")
        values = tuple(v.item() if isinstance(v, np.number | np.str_) else v for v in values)
        if not values or len(set(values)) < len(values):
            raise InputError(f"Levels needs one or more distinct values, not {list(values)}.")
        if probabilities is not None:
            probabilities = tuple(map(float, probabilities))
            valid = all(0 <= p < np.inf for p in probabilities) and sum(probabilities) > 0
            if len(probabilities) != len(values) or not valid:
                raise InputError(
                    f"Levels needs a non-negative probability for each of its {len(values)} "
                    f"values, not {list(probabilities)}."
                )
        object.__setattr__(self, "values", values)
        object.__setattr__(self, "probabilities", probabilities)


class DistributionSpec(NamedTuple):
    """A scipy family with its shapes, loc and scale. Cheaper to create than a frozen one."""

    family: Any
    parameters: tuple[float, ...]


def build_space_from_declaration(declaration: Mapping[Any, Any]) -> InputSpace:
    """Build the input space of ``{name: (low, high) or a scipy distribution or Levels}``."""
    names = tuple(map(str, declaration))
    columns, marginals = _parse_declarations(names, list(declaration.values()))
    has_levels = any(column.levels is not None for column in columns)
    layout = FrameFormat(pd.Index(names), columns) if has_levels else ArrayFormat()
    return InputSpace(names, columns, layout, np.dtype(float), declared_marginals=marginals)


def redeclare_input(space: InputSpace, name: str, declaration: Any) -> InputSpace:
    """Return ``space`` with a new range, distribution or levels for the input ``name``."""
    j = space.get_index(name)
    (column,), ((_, marginals),) = _parse_declarations((name,), [declaration])
    columns, layout = list(space.columns), space.layout
    if space.data is not None or columns[j].levels is not None or column.levels is not None:
        marginals = _adapt_marginal_to_column(space, j, column, marginals)
    else:
        columns[j] = column
        layout = replace(layout, columns=columns) if isinstance(layout, FrameFormat) else layout
    others = [(index, m, np.flatnonzero(index != j)) for index, m in space.declared_marginals]
    unchanged = [(index[kept], m.select_columns(kept)) for index, m, kept in others if len(kept)]
    declared = (*unchanged, (np.array([j]), marginals))
    return replace(space, columns=columns, layout=layout, declared_marginals=declared)


def _adapt_marginal_to_column(
    space: InputSpace, j: int, declared: ColumnEncoding, marginals: Marginals
) -> Marginals:
    """Express ``marginals`` in the encoding of column ``j``, whose dtype and levels are fixed."""
    column, name = space.columns[j], space.names[j]
    if column.levels is not None:
        if not isinstance(marginals, TabulatedMarginals):
            raise InputError(f"Input {name!r} is not numeric, so declare it with Levels([...]).")
        requested = declared.decode_values(marginals.values)
        index = pd.Index(column.levels).get_indexer(requested)
        if (index < 0).any():
            raise InputError(f"Input {name!r} has no level {requested[index < 0].iloc[0]!r}.")
        assert column.codes is not None
        codes, weights = column.codes[index], np.diff(marginals.cdf_values, prepend=0)
        return TabulatedMarginals.from_entries(np.zeros(len(codes), int), codes, weights)
    if declared.levels is not None:
        raise InputError(f"Input {name!r} is numeric, so its levels must be numbers.")
    if column.dtype.kind == "f":
        return marginals
    low, high = marginals.support[:, 0]
    if isinstance(marginals, UniformMarginals) and np.ceil(low) <= high:
        parameters = np.array([[np.ceil(low), np.floor(high) + 1, 0]])
        marginals = ParametricMarginals(stats.randint, parameters)
    values = marginals.quantile(np.linspace(1e-9, 1 - 1e-9, 1001)[:, None])[:, 0]
    try:
        with np.errstate(invalid="ignore"):
            is_exact = bool((column.decode_values(values).to_numpy(float) == values).all())
    except (TypeError, ValueError):
        is_exact = False
    if not is_exact:
        raise InputError(
            f"Input {name!r} has dtype {column.dtype}, which cannot hold those values. "
            "Declare a range or levels of that dtype, or convert the column to floats."
        )
    return marginals


def _parse_declarations(
    names: Sequence[str], declarations: Sequence[Any]
) -> tuple[list[ColumnEncoding], tuple[tuple[IndexArray, Marginals], ...]]:
    """Return the encodings, and the marginals grouped by family for vectorized evaluation."""
    columns = [_FLOAT_COLUMN] * len(names)
    ranges: dict[int, tuple[float, float]] = {}
    families: dict[Any, dict[int, tuple[float, ...]]] = defaultdict(dict)
    tables: dict[int, tuple[FloatArray, FloatArray]] = {}
    encoded: dict[Levels, tuple[ColumnEncoding, FloatArray, FloatArray]] = {}
    for j, (name, declaration) in enumerate(zip(names, declarations, strict=True)):
        if isinstance(declaration, Levels):
            if declaration not in encoded:
                column, codes, _ = encode_column(name, pd.Series(declaration.values))
                weights = np.array(declaration.probabilities or np.ones(len(codes)))
                encoded[declaration] = column, codes, weights / weights.sum()
            columns[j], codes, weights = encoded[declaration]
            tables[j] = codes, weights
        elif (spec := _parse_distribution(name, declaration)) is not None:
            families[spec.family][j] = spec.parameters
        else:
            ranges[j] = _parse_range(name, declaration)

    sets: list[tuple[IndexArray, Marginals]] = []
    if ranges:
        low, high = np.array(list(ranges.values())).T.copy()
        sets.append((np.array(list(ranges)), UniformMarginals(low, high)))
    for family, members in families.items():
        index = np.array(list(members))
        marginals = ParametricMarginals(family, np.array(list(members.values())))
        for j in index[np.isnan(marginals.support[0])][:1]:
            raise InputError(
                f"Input {names[j]!r} has parameters {members[j]} that the distribution "
                f"{family.name!r} does not allow. Check that its scale is positive."
            )
        sets.append((index, marginals))
    if tables:
        codes, weights = map(np.concatenate, zip(*tables.values(), strict=True))
        entry_columns = np.repeat(np.arange(len(tables)), [len(c) for c, _ in tables.values()])
        table = TabulatedMarginals.from_entries(entry_columns, codes, weights)
        sets.append((np.array(list(tables)), table))
    return columns, tuple(sets)


def _parse_range(name: str, declaration: Any) -> tuple[float, float]:
    if isinstance(declaration, Real):
        declaration = (declaration, declaration)
    is_pair = isinstance(declaration, tuple | list | np.ndarray) and len(declaration) == 2
    if not is_pair or not all(isinstance(bound, int | float | Real) for bound in declaration):
        raise InputError(
            f"Input {name!r} is declared as {repr(declaration)[:60]}. Use (low, high), "
            "Levels([...]) or a frozen scipy distribution such as stats.norm(0, 1); "
            "or pass a DataFrame if these are data."
        )
    low, high = map(float, declaration)
    if not -np.inf < low <= high < np.inf:
        raise InputError(
            f"Input {name!r} has the range ({low:g}, {high:g}). Use finite bounds with low <= high."
        )
    return low, high


def _parse_distribution(name: str, declaration: Any) -> DistributionSpec | None:
    """Return the family and parameters of a scipy distribution, or None for anything else."""
    if isinstance(declaration, DistributionSpec):
        return declaration
    if isinstance(declaration, tuple | list):
        return None
    if hasattr(declaration, "icdf"):
        if isinstance(declaration, type):
            raise InputError(
                f"Input {name!r} is a distribution class. Call it with its parameters."
            )
        if np.ndim(declaration.support()[0]):
            raise InputError(f"Input {name!r} {_ARRAY_PARAMETERS_MESSAGE}")
        if np.isnan(declaration.support()).any():
            raise InputError(f"Input {name!r} has parameters that {declaration} does not allow.")
        return DistributionSpec(wrap_random_variable(declaration), (0.0,))
    if isinstance(declaration, stats.rv_continuous | stats.rv_discrete):
        if declaration.numargs:
            raise InputError(
                f"Input {name!r} needs the parameters of its distribution, as in "
                f"stats.{declaration.name}({declaration.shapes})."
            )
        declaration = declaration()
    family = getattr(declaration, "dist", None)
    if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
        return None
    defaults = {"loc": 0.0} | ({"scale": 1.0} if isinstance(family, stats.rv_continuous) else {})
    order = [*(family.shapes or "").replace(",", " ").split(), *defaults]
    given = defaults | dict(zip(order, declaration.args, strict=False)) | declaration.kwds
    if any(np.ndim(value) for value in given.values()):
        raise InputError(f"Input {name!r} {_ARRAY_PARAMETERS_MESSAGE}")
    # Freezing copies the family; with the shared original, columns can be vectorized together.
    original = getattr(stats, str(family.name), None)
    family = original if type(original) is type(family) else family
    return DistributionSpec(family, tuple(float(given[key]) for key in order))
