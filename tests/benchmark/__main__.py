"""Time the programs, beside their peers. tests/README.md describes the method and the results."""

import argparse
import platform
import random
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import demo
from tests.benchmark import commands, grading, solvers, training, window
from tests.benchmark.measurement import run_with_one_blas_thread

# Each section takes the seeds and a temporary directory, and prints its rows.
SECTIONS = {
    "training": training.measure_grid_training,
    "tabular-training": training.measure_tabular_training,
    "grid-solver": partial(run_with_one_blas_thread, solvers.measure_grid_solvers),
    "mdp-solver": partial(run_with_one_blas_thread, solvers.measure_mdp_solvers),
    "mdp-process": partial(run_with_one_blas_thread, solvers.measure_solver_processes),
    "mdp-limits": grading.measure_mdp_limits,
    "grading": grading.measure_graded_runs,
    "env-check": grading.measure_env_check,
    "slow-paths": grading.measure_slow_paths,
    "window": window.measure_window,
    "lesson": commands.measure_lesson,
    "textbook": commands.measure_textbook_figures,
    "autograder": commands.measure_autograder,
    "commands": commands.measure_other_commands,
}


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tests.benchmark", description=__doc__)
    section_names = ", ".join(SECTIONS)
    help_text = f"{section_names} (default: all)"
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=help_text)
    help_text = "first seed (default: random)"
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help=help_text)
    parser.add_argument("--repeats", type=int, default=5, help="seeds per row (default: 5)")
    args = parser.parse_intermixed_args()
    for name in args.sections:
        if name not in SECTIONS:
            parser.error(f"SECTION must be one of {section_names}, not {name!r}")
    if args.seed < 0:
        parser.error(f"--seed must be a non-negative integer, not {args.seed}")
    if args.repeats < 1:
        parser.error(f"--repeats must be a positive integer, not {args.repeats}")
    return args


def main() -> None:
    args = parse_args()
    seeds = range(args.seed, args.seed + args.repeats)
    versions = f"Python {platform.python_version()}, numpy {np.__version__}"
    print(f"{versions}, {demo.count_usable_cores()} cores, seeds {seeds[0]} to {seeds[-1]}")
    for name in args.sections or SECTIONS:
        print(f"\n[{name}]", flush=True)
        start_time = time.perf_counter()
        with TemporaryDirectory() as directory:
            SECTIONS[name](seeds, Path(directory))
        print(f"(section duration: {time.perf_counter() - start_time:.0f} s)")


if __name__ == "__main__":
    main()
