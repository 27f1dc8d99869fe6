"""Broadcast to a Dask cluster with a worker plugin, which also reaches workers that join later."""

import contextlib
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from time import monotonic
from typing import Any

from distributed import WorkerPlugin, get_worker

from .transport import ObjectHandle, Transport

_WORKER_COUNT_TTL_SECONDS = 1.0


class DaskTransport(Transport):
    """Tasks depend on no data, so any idle worker takes them, and a lost worker's are retried."""

    def __init__(self, client: Any) -> None:
        super().__init__(client)
        self._thread_count, self._last_count_time = 1, -float("inf")

    def submit_task(self, function: Callable[..., Any], *args: Any) -> Future[Any]:
        # Dask's own executor can hang when a worker dies between a task's end and its collection.
        task = self.executor.submit(function, *args, pure=False)
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()  # Dask would discard a cancelled task's result.
        threading.Thread(target=_forward_task_result, args=(task, future), daemon=True).start()
        return future

    def get_worker_count(self) -> int:
        if monotonic() - self._last_count_time > _WORKER_COUNT_TTL_SECONDS:
            with contextlib.suppress(Exception):  # A closed client is reported by submit.
                self._thread_count = sum(self.executor.nthreads().values())
            self._last_count_time = monotonic()
        return max(self._thread_count, 1)

    def _publish_payload(self, name: str, payload: bytes) -> ObjectHandle:
        self.executor.register_plugin(_PayloadPlugin(payload), name=name)
        handle = ObjectHandle(name, partial(_fetch_payload, name))
        weakref.finalize(handle, _remove_plugin, self.executor, name).atexit = False
        return handle


def _forward_task_result(task: Any, future: Future[Any]) -> None:
    try:
        future.set_result(task.result())
    except BaseException as error:
        future.set_exception(error if isinstance(error, Exception) else RuntimeError(repr(error)))
    finally:
        task.release()


class _PayloadPlugin(WorkerPlugin):
    def __init__(self, payload: bytes) -> None:
        self.payload = payload


def _fetch_payload(name: str) -> bytes:
    return get_worker().plugins[name].payload


def _remove_plugin(client: Any, name: str) -> None:
    """Unregister a plugin from the client's event loop, because a finalizer must not block."""

    async def unregister_plugin() -> None:
        with contextlib.suppress(Exception):  # The cluster may be closing.
            await client.unregister_worker_plugin(name)

    if client.status == "running":
        client.loop.add_callback(unregister_plugin)
