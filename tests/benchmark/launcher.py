"""Run `python ARG ...`, and print its exit status and the fields of ProcessUsage as JSON.

Usage: python -m tests.benchmark.launcher MARKER ARG ...

A child's ru_maxrss starts at its parent's, so the parent must be a small process like this one.
"""

import json
import resource
import subprocess
import sys
import time

RSS_UNITS_PER_MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10


def main() -> None:
    marker, *argv = sys.argv[1:]
    marker_seconds = 0.0
    start_time = time.perf_counter()
    with subprocess.Popen([sys.executable, *argv], stdout=subprocess.PIPE, text=True) as child:
        for line in child.stdout:
            if marker and marker in line and not marker_seconds:
                marker_seconds = time.perf_counter() - start_time
    wall_seconds = time.perf_counter() - start_time
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_seconds = usage.ru_utime + usage.ru_stime
    peak_megabytes = usage.ru_maxrss / RSS_UNITS_PER_MEGABYTE
    print(json.dumps([child.returncode, wall_seconds, cpu_seconds, peak_megabytes, marker_seconds]))


if __name__ == "__main__":
    main()
