"""Sections that time whole commands, in wall-clock time."""

from pathlib import Path

import numpy as np

from tests.benchmark import workloads
from tests.benchmark.measurement import (
    ProcessUsage,
    check_installed,
    format_comparison,
    format_usage,
    measure_process,
    print_row,
)
from tests.benchmark.tutorial import measure_tutorial_step
from tests.homework.solutions import ORDINARY

# The durations of two baseline scripts, in steps of the tutorial loop.
TUTORIAL_SCRIPT_STEPS = 950_000  # 8 single runs and 4 figures
TEXTBOOK_SCRIPT_STEPS = 4_000_000  # a typical script for the Dyna maze or cliff walking figure

THIRD_FIGURE_NAME = "learned_vs_exact"
SUBMISSION_COUNT = 120
TEXTBOOK_COMMANDS = {
    "Dyna maze": "examples.sweep planning-steps 0 5 50 --agent dyna-q --world dyna-maze --runs 10",
    "cliff walking": "examples.cliff_walking --runs 50",
}
MAP_SIZES = [32, 100]  # an argument such as 32x32 is replaced by the path of a random map
FIGURE_COMMANDS = [
    "demo.py --random-starts",
    "demo.py --map 32x32",
    "demo.py --map 100x100 --runs 0",
    "demo.py --map 100x100 --runs 0 --slip 0.2",
    "demo.py --map 100x100 --runs 0 --slip 0.2 --gamma 1",
    "demo.py --map 100x100 --runs 0 --slip 0.2 --random-starts",
    "-m examples.plan",
    "-m examples.plan --map 100x100 --slip 0.2",
    "-m examples.plan --map 100x100 --slip 0.2 --algorithm policy-iteration",
    "-m examples.plan --map 100x100 --answer-only",
    "-m examples.mdp recycling-robot",
    "-m examples.mdp gambler",
    "-m examples.mdp car-rental",
    "-m examples.coin",
    "-m examples.agents",
    "-m examples.animate",
    "-m examples.random_walk",
    "-m examples.changing_maze",
]
TEXT_COMMANDS = [
    "demo.py --help",
    "-m examples.gridworld --algorithm q-learning",
    "-m examples.compare_learners",
]
GYMNASIUM_COMMAND = "-m examples.toy_text Taxi-v4"


def measure_lesson(seeds: range, directory: Path) -> None:
    usages = []
    slippery_times = []
    script_times = []
    for seed in seeds:
        argv = ["demo.py", "--seed", seed, "--image-dir", directory]
        script_times.append(measure_tutorial_step(seed) * TUTORIAL_SCRIPT_STEPS)
        usages.append(measure_process(*argv, marker=THIRD_FIGURE_NAME))
        slippery_times.append(measure_process(*argv, "--slip", workloads.SLIP).wall_seconds)
    usage = ProcessUsage(*np.median(usages, axis=0))
    assert usage.marker_seconds, f"demo.py did not print {THIRD_FIGURE_NAME!r}"
    stages = {"first three figures": usage.marker_seconds, "whole command": usage.wall_seconds}
    for stage, seconds in stages.items():
        result = format_comparison(seconds, np.median(script_times))
        print_row(f"demo.py, {stage}, beside the tutorial script", result)
    result = format_comparison(np.median(slippery_times), usage.wall_seconds)
    print_row(f"demo.py --slip {workloads.SLIP}, beside the default", result)
    print_row("demo.py, peak memory of one process", f"{usage.peak_megabytes:.0f} MB")


def measure_textbook_figures(seeds: range, directory: Path) -> None:
    for name, command in TEXTBOOK_COMMANDS.items():
        samples = []
        for seed in seeds:
            argv = ["-m", *command.split(), "--seed", seed, "--image-dir", directory]
            script_seconds = measure_tutorial_step(seed) * TEXTBOOK_SCRIPT_STEPS
            samples.append((measure_process(*argv).wall_seconds, script_seconds))
        result = format_comparison(*np.median(samples, axis=0))
        print_row(f"{name} figure, beside a typical script", result)


def measure_autograder(seeds: range, directory: Path) -> None:
    """Time correct solutions of all ten tasks. A class has no seed, and is timed once."""
    class_directory = directory / "submissions"
    class_directory.mkdir()
    paths = [class_directory / f"student{index}.py" for index in range(SUBMISSION_COUNT)]
    for path in paths:
        path.write_text(f"{ORDINARY}\n# {path.stem}\n")  # no two files are identical
    argv = ["-m", "examples.homework"]
    samples = [measure_process(*argv, paths[0]) for _ in seeds]
    print_row("autograder, one submission", format_usage(ProcessUsage(*np.median(samples, axis=0))))
    usage = measure_process(*argv, class_directory, "--output", directory / "gradebook.csv")
    print_row(f"autograder, {SUBMISSION_COUNT} submissions", format_usage(usage))


def measure_other_commands(seeds: range, directory: Path) -> None:
    """Time each command once, with its default seed. The maps come from the first of `seeds`."""
    map_paths = [workloads.write_map(directory, size, seeds[0]) for size in MAP_SIZES]
    path_by_argument = {path.stem: path for path in map_paths}
    commands = FIGURE_COMMANDS + TEXT_COMMANDS
    if check_installed("gymnasium"):
        commands.append(GYMNASIUM_COMMAND)
    for command in commands:
        argv = [path_by_argument.get(argument, argument) for argument in command.split()]
        if command in FIGURE_COMMANDS:
            argv += ["--image-dir", directory]
        print_row(command.removeprefix("-m "), format_usage(measure_process(*argv)))
