"""Limits on the time, memory and lifetime of a worker process, enforced from inside it."""

import _thread
import faulthandler
import multiprocessing
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

SUBMISSION_FILENAME = "submission.py"  # prefix of the filename of the student's code objects
MEMORY_LIMIT_BYTES = 10**9
OUT_OF_MEMORY_STATUS = 77
LIMIT_FACTOR = 10  # multiplies the time limit for wall-clock time, a whole task, and training
POLL_SECONDS = 0.02
TIMEOUT_MESSAGE = "no result within the time limit"
STDOUT_DESCRIPTOR = 1  # the student may have replaced sys.stdout


class TimeLimitExceeded(BaseException):
    """Raised in the student's code. `except Exception` does not catch it."""


def is_student_frame(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(SUBMISSION_FILENAME)


@contextmanager
def limit_time(seconds: float) -> Iterator[Callable]:
    """Raise TimeLimitExceeded in the student's code after `seconds` of CPU time.

    Yield a function that restarts the timer. The total is limited to LIMIT_FACTOR * seconds.
    """
    extended_seconds = LIMIT_FACTOR * seconds
    start_times = {extended_seconds: time.process_time()}  # by limit
    finished = threading.Event()

    def restart_timer() -> None:
        start_times[seconds] = time.process_time()
        # Code that sleeps, or is inside a C function, cannot be interrupted: exit the process.
        faulthandler.dump_traceback_later(extended_seconds, exit=True, file=STDOUT_DESCRIPTOR)

    def list_exceeded_limits() -> list[float]:
        return [limit for limit in start_times if time.process_time() > start_times[limit] + limit]

    def poll_timer() -> None:
        while not finished.wait(POLL_SECONDS):
            if list_exceeded_limits():
                _thread.interrupt_main()  # calls check_timer in the main thread, on any platform

    def check_timer(signal_number: int, frame: FrameType | None) -> None:
        if any(is_student_frame(caller) for caller, _ in traceback.walk_stack(frame)):
            for limit in list_exceeded_limits():
                raise TimeLimitExceeded(f"{TIMEOUT_MESSAGE} of {limit:g} s")

    restart_timer()
    signal.signal(signal.SIGINT, check_timer)
    poller = threading.Thread(target=poll_timer, daemon=True)
    poller.start()
    try:
        yield restart_timer
    finally:
        faulthandler.cancel_dump_traceback_later()
        finished.set()
        poller.join()


def limit_process() -> None:
    """Exit when the parent process does, even after SIGKILL. Limit memory, where possible."""
    parent: Any = multiprocessing.parent_process()

    def wait_for_parent() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()
    with suppress(ImportError, ValueError, OSError):  # Windows has neither module
        import fcntl
        import resource

        # That thread cannot run while a C function holds the GIL. On Linux, SIGIO needs no GIL.
        fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, os.O_ASYNC)
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
