"""The input space: names, marginals, and the batch format that the model takes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse, stats
from xxhash import xxh3_64_intdigest

from .._types import BoolArray, EncodedRows, FloatArray, IndexArray, KeyArray
from ..errors import InputError, create_unknown_name_error, format_names
from .batch_formats import BatchFormat, FrameFormat, to_dense
from .columns import ColumnEncoding
from .marginals import (
    TAIL_PROBABILITY,
    Marginals,
    ParametricMarginals,
    TabulatedMarginals,
    UniformMarginals,
)

_T = TypeVar("_T")
InputKind = Literal["continuous", "discrete", "nominal", "fixed"]
ConstraintSpec = str | Callable[[Any], Any] | None


@dataclass(frozen=True, eq=False)
class InputDescription:
    """One input's distribution, for display and editing.

    An input has either a frozen scipy ``distribution``, or ``levels`` (decoded values) with their
    ``codes`` and ``probabilities``. ``low`` and ``high`` are the encoded bounds of its range.
    """

    name: str
    kind: InputKind
    low: float
    high: float
    distribution: Any = None
    levels: pd.Series | None = None
    codes: EncodedRows | None = None
    probabilities: FloatArray | None = None


@dataclass(frozen=True, eq=False)
class InputSpace:
    """The inputs' names, encodings and distributions.

    Designs hold rows as one numeric array of ``dtype``; ``layout`` converts it to the model's batch
    format. Every operation is linear in the number of inputs, which can reach 10^5.

    Attributes
    ----------
    data
        The encoded rows, dense or CSR, if ``X`` was data.
    declared_marginals
        ``(columns, marginals)`` as the user declared them. Other columns follow ``data``.
    groups, correlation, outputs
        The groups, correlation matrix and output names of a declared problem.
    row_labels
        The index of a DataFrame, unless it only counts the rows.
    constraint
        The condition that feasible rows satisfy, which `inputs.constraint` compiles.
    """

    names: tuple[str, ...]
    columns: Sequence[ColumnEncoding]
    layout: BatchFormat
    dtype: np.dtype[Any]
    data: EncodedRows | sparse.csr_array | None = None
    declared_marginals: tuple[tuple[IndexArray, Marginals], ...] = ()
    groups: Mapping[str, Sequence[str]] | None = None
    correlation: FloatArray | None = None
    outputs: tuple[str, ...] | None = None
    row_labels: pd.Index | None = None
    constraint: ConstraintSpec = None

    def __post_init__(self) -> None:
        if not self.names:
            raise InputError("X has no inputs. Pass at least one column.")
        if len(self._index_by_name) < len(self.names):
            names = pd.Index(self.names)
            duplicates = format_names(names[names.duplicated()].unique())
            raise InputError(f"Several inputs share a name: {duplicates}. Rename them.")

    def __len__(self) -> int:
        return len(self.names)

    def compute_once(self, function: Callable[..., _T], *arguments: Hashable) -> _T:
        """Return ``function(self, *arguments)``, cached for the lifetime of this space."""
        if (key := (function, *arguments)) not in self._derived_values:
            self._derived_values[key] = function(self, *arguments)
        return self._derived_values[key]

    @cached_property
    def _derived_values(self) -> dict[object, Any]:
        return {}

    def has_input(self, name: str) -> bool:
        return name in self._index_by_name

    def get_index(self, name: object) -> int:
        """Return the column index of the input called ``name``."""
        try:
            return self._index_by_name[str(name)]
        except KeyError:
            raise create_unknown_name_error("input", name, self.names) from None

    def input(self, j: int) -> InputDescription:
        """Describe input ``j``."""
        columns, marginals = next(part for part in self.marginal_sets if j in part[0])
        marginal = marginals.select_columns(np.flatnonzero(columns == j))
        low, high = map(float, self.span[:, j])
        kind: InputKind = "continuous" if self.is_continuous[j] else "discrete"
        kind = "fixed" if self.is_fixed[j] else "nominal" if self.is_nominal[j] else kind
        describe = partial(InputDescription, self.names[j], kind, low, high)
        if isinstance(marginal, ParametricMarginals):
            return describe(marginal.family(*marginal.parameters[0]))
        if isinstance(marginal, UniformMarginals) and kind != "fixed":
            return describe(stats.uniform(low, high - low))
        codes, probabilities = np.array([low]), np.ones(1)
        if isinstance(marginal, TabulatedMarginals):
            codes, probabilities = marginal.values, np.diff(marginal.cdf_values, prepend=0)
        return describe(None, self.columns[j].decode_values(codes), codes, probabilities)

    def quantile(self, u: FloatArray) -> EncodedRows:
        """Map points ``u`` of the unit cube to rows, through each column's inverse CDF."""
        return self._map_marginals(u, lambda marginals, part: marginals.quantile(part), self.dtype)

    def cdf(self, x: EncodedRows, strict: bool = False) -> FloatArray:
        """Return each column's ``P(X <= x)``, or ``P(X < x)`` if ``strict``."""
        return self._map_marginals(x, lambda marginals, part: marginals.cdf(part, strict), float)

    def get_data_rows(self, index: IndexArray) -> EncodedRows:
        """Return the rows of ``data`` at ``index`` as a dense array."""
        assert self.data is not None
        return to_dense(self.data[index])

    def get_submatrix(self, rows: IndexArray, columns: IndexArray) -> FloatArray:
        """Return ``data[rows, columns]`` as a dense float array."""
        assert self.data is not None
        if isinstance(self.data, np.ndarray):
            return self.data[np.ix_(rows, columns)].astype(float)
        return self.data[rows][:, columns].toarray().astype(float)

    def sample_row_indices(self, max_count: int) -> IndexArray:
        """Sample up to ``max_count`` rows of ``data``, independently of the order of its rows."""
        order = self.row_order
        if len(order) > max_count:
            # Equal rows are adjacent in this order, so sample it systematically.
            order = order[(np.arange(max_count) * 2 + 1) * len(order) // (2 * max_count)]
        return np.random.default_rng(0).permutation(order)

    def to_frame(self, rows: EncodedRows) -> pd.DataFrame:
        """Decode ``rows`` to a DataFrame with one column per input."""
        return self._frame_format.build_batch(rows.copy())

    @cached_property
    def marginal_sets(self) -> tuple[tuple[IndexArray, Marginals], ...]:
        """``(columns, marginals)`` for all columns, in sets that are vectorised together."""
        empirical = np.ones(len(self), bool)
        for columns, _ in self.declared_marginals:
            empirical[columns] = False
        if self.data is None or not empirical.any():
            return self.declared_marginals
        table = TabulatedMarginals.from_rows(
            self.data if empirical.all() else self.data[:, empirical]
        )
        return (*self.declared_marginals, (np.flatnonzero(empirical), table))

    @cached_property
    def support(self) -> FloatArray:
        """The minimum and maximum encoded values, shape ``(2, d)``; infinite where unbounded."""
        return self._map_marginals(np.empty((2, len(self))), lambda part, _: part.support, float)

    @cached_property
    def span(self) -> FloatArray:
        """``support`` with unbounded tails truncated at ``TAIL_PROBABILITY``."""
        if np.isfinite(self.support).all():
            return self.support
        tails = self.quantile(np.tile([[TAIL_PROBABILITY], [1 - TAIL_PROBABILITY]], len(self)))
        return np.where(np.isfinite(self.support), self.support, tails)

    @cached_property
    def is_nominal(self) -> BoolArray:
        """The mask of inputs with unordered levels."""
        return np.array([column.is_nominal for column in self.columns])

    @cached_property
    def has_levels(self) -> bool:
        """Whether any column is encoded as indices into its levels."""
        return any(column.levels is not None for column in self.columns)

    @cached_property
    def is_continuous(self) -> BoolArray:
        """The mask of float inputs with a continuous marginal."""
        is_float = np.array([[c.levels is None and c.dtype.kind == "f" for c in self.columns]])
        continuous = self._map_marginals(is_float, lambda part, _: part.is_continuous[None], bool)
        return (continuous & is_float)[0]

    @cached_property
    def is_fixed(self) -> BoolArray:
        """The mask of inputs with a single value."""
        return self.cdf(self.quantile(np.zeros((1, len(self)))))[0] == 1

    @cached_property
    def row_hashes(self) -> KeyArray:
        """A hash of each row of the data."""
        assert self.data is not None
        if isinstance(self.data, np.ndarray):
            rows: Iterable[EncodedRows] = np.ascontiguousarray(self.data)
        else:
            cells = np.column_stack([self.data.indices, self.data.data]).astype(float, copy=False)
            rows = (cells[start:stop] for start, stop in pairwise(self.data.indptr.tolist()))
        return np.fromiter(map(xxh3_64_intdigest, rows), np.uint64)  # type: ignore[arg-type]

    @cached_property
    def row_order(self) -> IndexArray:
        """An order of the data's rows that depends on their contents alone."""
        return np.argsort(self.row_hashes, kind="stable")

    @cached_property
    def column_salts(self) -> KeyArray:
        """A hash of each column's index, name and levels, which define the meaning of its codes."""

        def hash_column(j: int, name: str, column: ColumnEncoding) -> int:
            if column.levels is not None:
                name += "\0".join(["", *column.format_levels()])
            return xxh3_64_intdigest(f"{j}:{name}".encode(errors="replace"))

        return np.fromiter(map(hash_column, range(len(self)), self.names, self.columns), np.uint64)

    @cached_property
    def _index_by_name(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.names)}

    @cached_property
    def _frame_format(self) -> FrameFormat:
        return FrameFormat(pd.Index(self.names), self.columns)

    def _map_marginals(
        self, x: EncodedRows, apply: Callable[[Marginals, EncodedRows], EncodedRows], dtype: Any
    ) -> EncodedRows:
        if len(self.marginal_sets) == 1:
            return apply(self.marginal_sets[0][1], x).astype(dtype, order="C", copy=False)
        result = np.empty(x.shape, dtype)
        for columns, marginals in self.marginal_sets:
            result[:, columns] = apply(marginals, x[:, columns])
        return result
