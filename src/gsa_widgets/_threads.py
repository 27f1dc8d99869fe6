"""Restriction of BLAS to one thread, for workloads of many small matrix products."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock, _limit_stack = threading.Lock(), ExitStack()
_caller_count = 0


@cache
def get_blas_controller() -> ThreadpoolController:
    """Return the controller of the loaded BLAS libraries. Discovery takes milliseconds."""
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread within the context.

    On a busy machine its threads wait for each other, which makes small products ten times slower.
    The limit is process-wide, so the first caller sets it and the last one restores it.
    """
    global _caller_count
    with _lock:
        if not _caller_count:
            _limit_stack.enter_context(get_blas_controller().limit(limits=1))
        _caller_count += 1
    try:
        yield
    finally:
        with _lock:
            _caller_count -= 1
            if not _caller_count:
                _limit_stack.close()
