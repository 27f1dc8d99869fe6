"""Distribute an estimator's work over threads."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, TypeVar

import numpy as np

from .._threads import get_blas_controller, limit_blas_threads
from .context import AnalysisContext
from .method import Runs

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
#: Each thread has its own temporary arrays, and more threads would mostly wait for the GIL.
_MAX_THREADS = 4
_CHUNK_CELLS = 1 << 19


def map_in_threads(
    context: AnalysisContext, function: Callable[[_Item], _Result], items: Sequence[_Item]
) -> list[_Result]:
    """Map ``function`` on as many threads as BLAS may use, checking for cancellation in between."""
    blas_limits = (library.num_threads for library in get_blas_controller().lib_controllers)
    thread_count = min(max(blas_limits, default=os.cpu_count() or 1), _MAX_THREADS, len(items))
    with limit_blas_threads(), ExitStack() as stack:
        pending: Iterator[_Result] = map(function, items)
        if thread_count > 1:
            pool = ThreadPoolExecutor(thread_count)
            stack.callback(pool.shutdown, cancel_futures=True)
            pending = pool.map(function, items)
        results = []
        for _ in items:
            context.raise_if_cancelled()
            results.append(next(pending))
        return results


def estimate_in_output_chunks(
    context: AnalysisContext,
    estimate: Callable[[Runs], dict[str, Any]],
    runs: Runs,
    chunk_size: int | None = None,
) -> dict[str, Any]:
    """Call ``estimate`` on ``chunk_size`` outputs at a time, to bound the memory."""
    chunk_size = max(1, _CHUNK_CELLS // runs.y[..., 0].size if chunk_size is None else chunk_size)

    def estimate_chunk(start: int) -> dict[str, Any]:
        return estimate(runs.select_outputs(slice(start, start + chunk_size)))

    chunks = map_in_threads(context, estimate_chunk, range(0, len(runs.output_range), chunk_size))
    return {name: np.concatenate([chunk[name] for chunk in chunks], axis=-1) for name in chunks[0]}
