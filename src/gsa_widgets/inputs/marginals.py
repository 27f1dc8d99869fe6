"""Marginal distributions, vectorised over columns, for inverse transform sampling: x = F^-1(u)."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy import sparse, stats

from .._types import BoolArray, EncodedRows, FloatArray, IndexArray

#: The probability truncated from an unbounded tail to give it a finite range.
TAIL_PROBABILITY = 0.005
#: A column of floats with no more distinct values than this counts as discrete.
MAX_DISCRETE_LEVELS = 16
_CHUNK_CELLS = 1 << 20


class Marginals(ABC):
    """The distributions of ``m`` columns. Arguments and results have shape ``(rows, m)``."""

    @abstractmethod
    def quantile(self, u: FloatArray) -> EncodedRows:
        """Return the values at probabilities ``u``. Missing values rank last."""

    @abstractmethod
    def cdf(self, x: EncodedRows, strict: bool = False) -> FloatArray:
        """Return ``P(X <= x)``, or ``P(X < x)`` if ``strict``."""

    @property
    @abstractmethod
    def support(self) -> FloatArray:
        """The minimum and maximum values, shape ``(2, m)``; infinite where unbounded."""

    @property
    @abstractmethod
    def is_continuous(self) -> BoolArray:
        """The mask of continuous columns."""

    @abstractmethod
    def select_columns(self, columns: IndexArray) -> Marginals:
        """Return the marginals of ``columns``."""


@dataclass(frozen=True, eq=False)
class UniformMarginals(Marginals):
    """Uniform distributions. A column with ``low == high`` is a fixed input."""

    low: FloatArray
    high: FloatArray

    def quantile(self, u: FloatArray) -> EncodedRows:
        values = u * (self.high - self.low)
        values += self.low
        return np.minimum(values, self.high, out=values)

    def cdf(self, x: EncodedRows, strict: bool = False) -> FloatArray:
        width = self.high - self.low
        step = (x > self.low if strict else x >= self.low).astype(float)
        return np.clip(np.divide(x - self.low, width, out=step, where=width > 0), 0, 1)

    @property
    def support(self) -> FloatArray:
        return np.stack([self.low, self.high])

    @property
    def is_continuous(self) -> BoolArray:
        return self.high > self.low

    def select_columns(self, columns: IndexArray) -> UniformMarginals:
        return UniformMarginals(self.low[columns], self.high[columns])


@dataclass(frozen=True, eq=False)
class ParametricMarginals(Marginals):
    """One scipy family, with a row of ``parameters`` (shapes, loc, scale) for each column."""

    family: Any
    parameters: FloatArray

    def quantile(self, u: FloatArray) -> EncodedRows:
        # For a discrete family, ppf(0) is one below the support.
        return np.maximum(self.family.ppf(u, *self.parameters.T), self.support[0])

    def cdf(self, x: EncodedRows, strict: bool = False) -> FloatArray:
        below = self.family.cdf(x, *self.parameters.T)
        if strict and isinstance(self.family, stats.rv_discrete):
            return below - self.family.pmf(x, *self.parameters.T)
        return below

    @cached_property
    def support(self) -> FloatArray:
        bounds = self.family.support(*self.parameters.T)
        return np.stack([np.broadcast_to(b, len(self.parameters)) for b in bounds]).astype(float)

    @property
    def is_continuous(self) -> BoolArray:
        return np.full(len(self.parameters), not isinstance(self.family, stats.rv_discrete))

    def select_columns(self, columns: IndexArray) -> ParametricMarginals:
        return ParametricMarginals(self.family, self.parameters[columns])


@dataclass(frozen=True, eq=False)
class TabulatedMarginals(Marginals):
    """Discrete distributions: the empirical marginals of a data set, or ``Levels``.

    Column ``j`` has ``values[offsets[j]:offsets[j + 1]]``, sorted, with NaN last.
    """

    values: EncodedRows
    cdf_values: FloatArray
    offsets: IndexArray

    @classmethod
    def from_rows(cls, data: EncodedRows | sparse.csr_array) -> TabulatedMarginals:
        """Compute the empirical marginals of a dense or sparse matrix."""
        n, d = data.shape
        if not isinstance(data, np.ndarray):
            return cls.from_entries(
                np.concatenate([data.indices, np.arange(d)]),
                np.concatenate([data.data, np.zeros(d, data.dtype)]),
                np.concatenate([np.ones(data.nnz), n - np.bincount(data.indices, minlength=d)]),
            )
        if data.dtype.kind in "biu" and int(data.max()) - int(data.min()) < 8 and d >= 256:
            return cls._from_small_integers(data)
        # Unwritten pages are never committed, so allocating the upper bound is free.
        values, cdf = np.empty(data.size, data.dtype), np.empty(data.size)
        offsets, ecdf = np.zeros(d + 1, int), np.arange(1, n + 1) / n
        step = max(1, _CHUNK_CELLS // n)
        for start in range(0, d, step):
            ordered = data[:, start : start + step].T.copy()
            # For one-byte types the stable sort is a radix sort, many times faster.
            ordered.sort(kind="stable" if data.itemsize == 1 else None)
            last, stop = _find_run_ends(ordered), start + len(ordered)
            offsets[start + 1 : stop + 1] = offsets[start] + np.count_nonzero(last, axis=1).cumsum()
            span = slice(offsets[start], offsets[stop])
            values[span], cdf[span] = ordered[last], np.broadcast_to(ecdf, last.shape)[last]
        for array in (values, cdf):
            array.resize(offsets[-1], refcheck=False)
        return cls(values, cdf, offsets)

    @classmethod
    def _from_small_integers(cls, data: EncodedRows) -> TabulatedMarginals:
        """Count levels instead of sorting (genotypes), in uint8 counters over 255 rows each."""
        levels = np.array(range(int(data.min()), int(data.max()) + 1), data.dtype)
        counts = np.zeros((len(levels), data.shape[1]), int)
        for start in range(0, len(data), 255):
            for count, level in zip(counts, levels, strict=True):
                count += (data[start : start + 255] == level).view(np.uint8).sum(0, np.uint8)
        columns, codes = np.nonzero(counts.T)
        offsets = np.append(0, np.bincount(columns).cumsum())
        return cls(levels[codes], counts.cumsum(0)[codes, columns] / len(data), offsets)

    @classmethod
    def from_entries(
        cls, columns: IndexArray, values: EncodedRows, weights: FloatArray
    ) -> TabulatedMarginals:
        """Compute the marginals of weighted ``(column, value)`` entries, in any order."""
        order = np.lexsort((values, columns))
        order = order[weights[order] > 0]
        columns, values, totals = columns[order], values[order], weights[order].cumsum()
        last = _find_run_ends(values) | _find_run_ends(columns)
        columns, values, totals = columns[last], values[last], totals[last]
        offsets = np.concatenate([[0], np.bincount(columns).cumsum()])
        edges = np.concatenate([[0], totals])[offsets]
        return cls(values, (totals - edges[columns]) / np.diff(edges)[columns], offsets)

    def quantile(self, u: FloatArray) -> EncodedRows:
        index = self._search_columns(self.cdf_values, u, "right")
        return self.values[np.minimum(index, self.offsets[1:] - 1)]

    def cdf(self, x: EncodedRows, strict: bool = False) -> FloatArray:
        index = self._search_columns(self.values, x, "left" if strict else "right")
        return np.where(index > self.offsets[:-1], self.cdf_values[index - 1], 0.0)

    @cached_property
    def support(self) -> FloatArray:
        first, last = self.offsets[:-1], self.offsets[1:] - 1
        last = np.maximum(first, last - np.isnan(self.values[last]))
        return np.nan_to_num(self.values[[first, last]].astype(float))

    @property
    def is_continuous(self) -> BoolArray:
        return (np.diff(self.offsets) > MAX_DISCRETE_LEVELS) & (self.values.dtype.kind == "f")

    def select_columns(self, columns: IndexArray) -> TabulatedMarginals:
        sizes = np.diff(self.offsets)[columns]
        offsets = np.concatenate([[0], sizes.cumsum()])
        index = np.arange(offsets[-1]) + np.repeat(self.offsets[columns] - offsets[:-1], sizes)
        return TabulatedMarginals(self.values[index], self.cdf_values[index], offsets)

    def _search_columns(
        self, flat: EncodedRows, x: EncodedRows, side: Literal["left", "right"]
    ) -> IndexArray:
        """Apply ``searchsorted`` to each column of ``x``, within that column's part of ``flat``."""
        starts, stops = self.offsets[:-1], self.offsets[1:]
        if len(x) >= 64:
            parts = zip(starts, stops, x.T, strict=True)
            return np.stack([a + flat[a:b].searchsorted(c, side) for a, b, c in parts], axis=1)
        # With few rows a loop over columns is all overhead, so bisect every column at once.
        index = np.tile(starts, (len(x), 1))
        missing = np.isnan(x)
        for power in reversed(range(int((stops - starts).max()).bit_length())):
            candidate = np.minimum(index + (1 << power), stops)
            pivot = flat[candidate - 1]
            if side == "right":
                advance = (pivot <= x) | missing
            else:
                advance = (pivot < x) | (missing & ~np.isnan(pivot))
            np.copyto(index, candidate, where=advance)
        return index


def _find_run_ends(ordered: EncodedRows) -> BoolArray:
    """Return the mask of the last element of each run of equal values along the last axis."""
    ends = np.ones(ordered.shape, bool)
    np.not_equal(ordered[..., :-1], ordered[..., 1:], out=ends[..., :-1])
    if ordered.dtype.kind == "f":
        ends[..., :-1] &= ~(np.isnan(ordered[..., :-1]) & np.isnan(ordered[..., 1:]))
    return ends
