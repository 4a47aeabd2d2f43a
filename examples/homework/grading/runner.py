"""Grade files in parallel, each in a new worker process with a temporary working directory."""

import multiprocessing
import os
import pickle
import sys
from collections import deque
from dataclasses import replace
from multiprocessing.connection import wait
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import demo

from ..models import GradingResult, TaskResult
from .limits import OUT_OF_MEMORY_STATUS
from .worker import (
    LOG_FILENAME,
    RESULT_FILENAME,
    STAGE_FILENAME,
    STDERR_DESCRIPTOR,
    Job,
    run_worker,
)

WORKER_COUNT = min(demo.count_usable_cores(), 8)
# A fork server imports numpy once for all workers.
CONTEXT: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
CRASH_MESSAGES = {  # by exit status
    1: "the code was blocked for 10 times the time limit, or ended Python",
    OUT_OF_MEMORY_STATUS: "the code ran out of memory",
}
WORKER_ENVIRONMENT = {
    "PYTHONUTF8": "1",
    "PYTHONHASHSEED": "0",  # sets of strings have the same order on every run
    "MPLBACKEND": "agg",  # plt.show() opens no window
    "OPENBLAS_NUM_THREADS": "1",  # numpy's idle threads would count as CPU time
    "OMP_NUM_THREADS": "1",
}


def run_jobs(jobs: list[Job]) -> list[GradingResult]:
    """Return each job's result. Raise InputError if the autograder's own code fails."""
    results = {index: GradingResult(job.file) for index, job in enumerate(jobs) if job.file.error}
    pending = deque((index, job) for index, job in enumerate(jobs) if index not in results)
    modules = ["numpy.random", f"{__package__}.worker"]
    if len(pending) > WORKER_COUNT and jobs[0].config.train:
        modules.append(f"{__package__}.training")
    CONTEXT.set_forkserver_preload(modules)
    running: dict = {}  # by sentinel
    with TemporaryDirectory(ignore_cleanup_errors=True) as root:
        try:
            while pending or running:
                if pending and len(running) < WORKER_COUNT:
                    index, job = pending.popleft()
                    directory = Path(mkdtemp(dir=root))
                    process = start_worker(job, directory)
                    running[process.sentinel] = (process, index, job, directory)
                    continue
                sentinel = wait(running)[0]
                process, index, job, directory = running[sentinel]
                process.join()
                del running[sentinel]
                if (directory / RESULT_FILENAME).exists():
                    results[index] = pickle.loads((directory / RESULT_FILENAME).read_bytes())
                    demo.show_progress("file", len(results), len(jobs))
                else:
                    pending.appendleft((index, record_crash(job, directory, process.exitcode)))
        finally:
            for process, *_ in running.values():
                process.kill()
                process.join()
    return [results[index] for index in range(len(jobs))]


def start_worker(job: Job, directory: Path) -> Any:
    """Start a process with WORKER_ENVIRONMENT, and with its stderr in a file."""
    process = CONTEXT.Process(target=run_worker, args=(job, directory))
    saved_environment = dict(os.environ)
    saved_stderr = os.dup(STDERR_DESCRIPTOR)
    try:
        os.environ.update(WORKER_ENVIRONMENT)
        with open(directory / LOG_FILENAME, "wb") as log:
            os.dup2(log.fileno(), STDERR_DESCRIPTOR)
        process.start()
        return process
    except (ConnectionError, EOFError):  # the fork server has exited
        raise demo.InputError("no scores: the autograder failed to start a worker") from None
    finally:
        os.dup2(saved_stderr, STDERR_DESCRIPTOR)
        os.close(saved_stderr)
        os.environ.clear()
        os.environ.update(saved_environment)


def record_crash(job: Job, directory: Path, exit_status: int) -> Job:
    """Return `job` with a failure for the stage during which its worker exited."""
    if not (directory / STAGE_FILENAME).exists():
        cause = (directory / LOG_FILENAME).read_text(errors="replace").strip().rpartition("\n")[2]
        raise demo.InputError(f"no scores: the autograder failed on {job.file.name}: {cause}")
    stage = (directory / STAGE_FILENAME).read_text("utf-8")
    message = CRASH_MESSAGES.get(exit_status, "the code ended Python or crashed it")
    return replace(job, crashes=job.crashes | {stage: TaskResult(actual=message, location=stage)})
