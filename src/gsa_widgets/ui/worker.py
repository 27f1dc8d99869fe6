"""Runs tasks sequentially on a background thread."""

import contextvars
import logging
import threading
from collections import deque
from collections.abc import Callable


class Worker:
    """A task queue whose thread exits when idle. With ``background=False``, tasks run inline."""

    def __init__(self, name: str, background: bool) -> None:
        self._name = name
        self._is_background = background
        self._lock = threading.Lock()
        self._tasks: deque[tuple[contextvars.Context, Callable[[], None]]] = deque()
        self._is_draining = False

    def submit_task(self, task: Callable[[], None]) -> None:
        if not self._is_background:
            task()
            return
        with self._lock:
            # The kernel routes a message to its cell through context variables.
            self._tasks.append((contextvars.copy_context(), task))
            if not self._is_draining:
                self._is_draining = True
                threading.Thread(target=self._drain_queue, name=self._name, daemon=True).start()

    def _drain_queue(self) -> None:
        while True:
            with self._lock:
                if not self._tasks:
                    self._is_draining = False
                    return
                context, task = self._tasks.popleft()
            try:
                context.run(task)
            except BaseException:
                # Later tasks must still run, since callers wait for them.
                logging.getLogger(__name__).exception("A task of %s failed.", self._name)
