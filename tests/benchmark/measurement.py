"""Timers, process measurements and row formatting."""

import importlib.util
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple
from unittest import mock

ROOT = Path(__file__).parents[2]
LABEL_WIDTH = 66
BLAS_THREAD_VARIABLES = ["OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"]


class ProcessUsage(NamedTuple):
    wall_seconds: float
    cpu_seconds: float  # including the workers
    peak_megabytes: float  # the resident set size of the largest single process
    marker_seconds: float  # the wall-clock time until the marker was printed, or 0


def measure_wall_time(function: Callable, *args) -> float:
    start_time = time.perf_counter()
    function(*args)
    return time.perf_counter() - start_time


def measure_cpu_time(function: Callable, *args) -> float:
    start_time = time.process_time()
    function(*args)
    return time.process_time() - start_time


def measure_process(*argv, marker: str = "") -> ProcessUsage:
    """Run `python *argv`, and note when its stdout first contains `marker`.

    Raise TimeoutError if it exceeds its own ITIMER_PROF limit, and RuntimeError if it fails.
    """
    launcher = [sys.executable, "-m", "tests.benchmark.launcher", marker]
    output = subprocess.check_output([*launcher, *map(str, argv)], cwd=ROOT)
    exit_status, *usage = json.loads(output)
    check_exit_status(exit_status, " ".join(map(str, ["python", *argv])))
    return ProcessUsage(*usage)


def check_exit_status(exit_status: int, description: str) -> None:
    if exit_status == -signal.SIGPROF:
        raise TimeoutError(f"{description}: exceeded its CPU time limit")
    if exit_status:
        raise RuntimeError(f"{description}: exit status {exit_status}, expected 0")


def is_within_cpu_limit(function: Callable, seconds: float) -> bool:
    """Return whether `function`, called in a forked process, needs less CPU time than `seconds`."""

    def call_with_limit():
        signal.setitimer(signal.ITIMER_PROF, seconds)  # SIGPROF terminates even compiled code
        function()

    process = multiprocessing.get_context("fork").Process(target=call_with_limit)
    process.start()
    process.join()
    try:
        check_exit_status(process.exitcode, repr(function))
    except TimeoutError:
        return False
    return True


def run_with_one_blas_thread(function: Callable, *args) -> None:
    """Call `function` in a new process whose BLAS library has one thread.

    Idle BLAS threads busy-wait, which would add CPU time to whichever solver is timed next.
    """
    with (
        mock.patch.dict(os.environ, dict.fromkeys(BLAS_THREAD_VARIABLES, "1")),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor,
    ):
        executor.submit(function, *args).result()


def check_installed(*modules: str) -> bool:
    """Return whether all `modules` are installed, and print a row for each that is not."""
    missing_modules = [module for module in modules if not importlib.util.find_spec(module)]
    for module in missing_modules:
        print_row(module, 'skipped: not installed (pip install ".[benchmark]")')
    return not missing_modules


def format_duration(seconds: float) -> str:
    """Return `seconds` to three significant digits, in s, ms or us."""
    if seconds >= 0.9995:
        return f"{seconds:.3g} s"
    if seconds >= 0.9995e-3:
        return f"{seconds * 1e3:.3g} ms"
    return f"{seconds * 1e6:.3g} us"


def format_comparison(seconds: float, baseline_seconds: float) -> str:
    """Return both durations, and `seconds` as a multiple of `baseline_seconds`."""
    durations = f"{format_duration(seconds)} against {format_duration(baseline_seconds)}"
    return f"{durations}: time ratio {seconds / baseline_seconds:.2f}"


def format_speedup(seconds: float, peer_seconds: float) -> str:
    """Return both durations, and the speedup over the peer, which is below 1 if the peer wins."""
    durations = f"{format_duration(seconds)} against {format_duration(peer_seconds)}"
    return f"{durations}: speedup {peer_seconds / seconds:.2f}x"


def format_usage(usage: ProcessUsage) -> str:
    return f"{format_duration(usage.wall_seconds)}, {usage.peak_megabytes:.0f} MB"


def print_row(label: str, result: str) -> None:
    print(f"{label:<{LABEL_WIDTH}} {result}", flush=True)
