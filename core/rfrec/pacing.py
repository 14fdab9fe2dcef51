"""Lets long work step aside for lookups, in a background thread or in a process of its own.

A lookup lets go of the GIL dozens of times, and each time a busy thread may keep it for 5 ms.
"""

import os
import threading
import time
from contextlib import suppress

PAUSE_SECONDS = 0.003
NICENESS = 10


class BackgroundThread(threading.Thread):
    """A thread in which `pause` pauses."""


def pause() -> None:
    """Call this after each millisecond or so of long work."""
    if isinstance(threading.current_thread(), BackgroundThread):
        time.sleep(PAUSE_SECONDS)


def run_as_batch_work() -> None:
    """Lower this process's priority. On Linux, it also never takes a core from a lookup on waking."""
    with suppress(AttributeError, OSError):
        os.nice(NICENESS)
        if os.sched_getscheduler(0) == os.SCHED_OTHER:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
