"""A progress bar for headless runs, which appears after a delay."""

import threading

from tqdm import tqdm

DELAY_SECONDS = 1.5


class _TextBar(tqdm):  # tqdm.auto would create notebook widgets even for a bar that never appears.
    monitor_interval = 0  # No background thread.


# The default lock would fix multiprocessing's start method before the user can set it.
_TextBar.set_lock(threading.RLock())


class ProgressBar:
    """Counts model runs over all the designs of one analysis."""

    def __init__(self) -> None:
        self._finished_row_count = 0
        self._bar: _TextBar | None = None

    def __call__(self, done: int, total: int) -> None:
        # A background thread's output would appear in whichever cell is running.
        if not total or threading.current_thread() is not threading.main_thread():
            return
        if self._bar is None:
            self._bar = _TextBar(
                desc="Model runs", unit="run", leave=False, delay=DELAY_SECONDS, miniters=0
            )
        self._bar.total = self._finished_row_count + total
        self._bar.update(self._finished_row_count + done - self._bar.n)
        if done == total:
            self._finished_row_count += total

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
