"""Start a process so that it can be killed together with its descendants."""

import atexit
import os
import signal
import subprocess
import sys
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import psutil

Process: TypeAlias = subprocess.Popen[bytes]

#: Each started process, and the id of its parent. A fork of the parent inherits this.
_parent_ids: weakref.WeakKeyDictionary[Process, int] = weakref.WeakKeyDictionary()


def start_process(arguments: Sequence[str], **options: Any) -> Process:
    """Start a process in a new session, where Jupyter's interrupt of another cell cannot end it."""
    process = subprocess.Popen(arguments, start_new_session=True, **options)
    _parent_ids[process] = os.getpid()
    return process


def kill_process_tree(process: Process) -> None:
    """Kill the process, its descendants, and the orphans that remain in their process groups."""
    if process.returncode is not None or _parent_ids.get(process) != os.getpid():
        return
    ids = [process.pid]
    with suppress(psutil.Error):
        ids += [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
    for process_id in ids:
        with suppress(OSError):
            if sys.platform == "win32":
                os.kill(process_id, signal.SIGTERM)
            else:  # The first session is new, so none of these groups has any other member.
                os.killpg(os.getpgid(process_id), signal.SIGKILL)
    process.wait()


def describe_exit(status: int) -> str:
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"


@atexit.register
def _kill_running_processes() -> None:
    for process in list(_parent_ids):
        kill_process_tree(process)
