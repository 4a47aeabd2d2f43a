"""Sections that time grading, the environment check and the slowest operations on large inputs."""

import time
from itertools import product
from pathlib import Path
from statistics import median
from unittest import mock

import numpy as np

import demo
from examples import gridworld
from examples.mdp import TabularEnv
from tests.benchmark import workloads
from tests.benchmark.measurement import (
    ProcessUsage,
    check_installed,
    format_comparison,
    format_duration,
    format_usage,
    measure_process,
    measure_wall_time,
    print_row,
)
from tests.benchmark.workloads import LAKE_WEIGHTS, SLIP

RUN_COUNT = 3  # of one experiment
SLOW_PATH_SIZE = 70
LARGEST_GRID_SIZE = 500
CAR_RENTAL_SCRIPT = """
import demo
from examples.mdp.catalog import make_car_rental
demo.AnswerKey(make_car_rental(), 0.9)
"""


def measure_experiment(env: demo.GridWorld, gamma: float, seed: int) -> tuple[float, float, float]:
    """Return the seconds of one training, and two ratios of total time to training time.

    The first ratio covers the solution and the first run, and the second the whole experiment.
    """
    train_agent = demo.train_agent
    training_start_times = []
    training_seconds = []

    def train_and_record(*args, **kwargs):
        training_start_times.append(time.perf_counter())
        history = train_agent(*args, **kwargs)
        training_seconds.append(history["training_time"])
        return history

    settings = {gamma: demo.Setting(agent={"gamma": gamma})}
    with mock.patch.object(demo, "train_agent", train_and_record):
        start_time = time.perf_counter()
        total_seconds = measure_wall_time(demo.run_experiment, env, settings, RUN_COUNT, seed)
    first_run_ratio = (training_start_times[1] - start_time) / training_seconds[0]
    return training_seconds[0], first_run_ratio, total_seconds / sum(training_seconds)


def measure_graded_runs(seeds: range, directory: Path) -> None:
    """Time experiments on slippery maps with 2% traps, as multiples of their training time."""
    cases = [*product([50, 100], [0.95, 0.999, 0.9999, 1], [False]), (50, 0.95, True)]
    for size, gamma, random_starts in cases:
        samples = []
        for seed in seeds[::RUN_COUNT]:  # an experiment uses RUN_COUNT consecutive seeds
            kwargs = {"slip": SLIP, "random_starts": random_starts}
            env = workloads.generate_grid(size, seed, LAKE_WEIGHTS, **kwargs)
            samples.append(measure_experiment(env, gamma, seed))
        training_seconds, first_run_ratio, experiment_ratio = np.median(samples, axis=0)
        suffix = ", random starts" if random_starts else ""
        print_row(
            f"one graded run, {size}x{size}, gamma {gamma}{suffix}",
            f"{first_run_ratio:.1f}x its training of {format_duration(training_seconds)};"
            f" {experiment_ratio:.1f}x with {RUN_COUNT} runs",
        )


def measure_env_check(seeds: range, directory: Path) -> None:
    for size, slip in product([10, 100], [0, SLIP]):
        envs = [workloads.generate_grid(size, seed, slip=slip) for seed in seeds]
        seconds = median(measure_wall_time(demo.check_env, env) for env in envs)
        print_row(f"check_env, {size}x{size}, slip {slip}", format_duration(seconds))


def measure_mdp_limits(seeds: range, directory: Path) -> None:
    samples = [measure_process("-c", CAR_RENTAL_SCRIPT) for _ in seeds]
    usage = ProcessUsage(*np.median(samples, axis=0))
    print_row("car rental: a process that builds and solves it", format_usage(usage))
    if check_installed("scipy"):
        seconds = median(map(measure_sparse_grading, seeds))
        print_row("grade without a key, random sparse, 10,000 states", format_duration(seconds))


def measure_sparse_grading(seed: int) -> float:
    """Return the seconds to check and solve a random sparse MDP, and to grade a random policy."""
    mdp = workloads.generate_sparse_mdp(seed)
    env = TabularEnv.from_arrays(mdp.P, mdp.R, "action_first", seed=seed)
    agent = demo.Setting(agent={"gamma": mdp.gamma}).make_agent(env, seed)
    # A second stream: that of `seed` alone generated the MDP.
    agent.q = np.random.default_rng([seed, 1]).random(mdp.R.shape)
    return measure_wall_time(demo.grade, env, agent)


def measure_slow_paths(seeds: range, directory: Path) -> None:
    """Time five operations on large grids. The first three take seconds, and are timed once."""
    size = SLOW_PATH_SIZE
    planners = [gridworld.policy_iteration, gridworld.value_iteration]
    times = [measure_wall_time(planner, gridworld.GridWorld(size)) for planner in planners]
    label = f"companion, {size}x{size}: policy iteration, beside value iteration"
    print_row(label, format_comparison(*times))

    arguments = f"alpha 0.1 0.5 --runs 2 --slip {SLIP}"
    map_path = workloads.write_map(directory, size, seeds[0], LAKE_WEIGHTS)
    flags = ["--map", map_path, "--seed", seeds[0], "--image-dir", directory]
    usage = measure_process("-m", "examples.sweep", *arguments.split(), *flags)
    print_row(f"sweep {arguments}, {size}x{size}", format_usage(usage))

    env = demo.GridWorld(LARGEST_GRID_SIZE, slip=SLIP)
    policy = np.random.default_rng(seeds[0]).integers(len(env.action_space), size=env.n_states)
    seconds = measure_wall_time(demo.evaluate_policy, env, policy, demo.GAMMA)
    label = f"evaluate_policy, {LARGEST_GRID_SIZE}x{LARGEST_GRID_SIZE}, a random policy"
    print_row(label, format_duration(seconds))

    samples = [measure_run_evaluation(seed) for seed in seeds]
    training_seconds, grade_seconds, checkpoint_seconds = np.median(samples, axis=0)
    print_row(f"grade with a key, {size}x{size}", format_duration(grade_seconds))
    label = f"checkpoint values of a run, {size}x{size}, beside its training"
    print_row(label, format_comparison(checkpoint_seconds, training_seconds))


def measure_run_evaluation(seed: int) -> tuple[float, float, float]:
    """Return the seconds to train one run, to grade it, and to evaluate its checkpoints."""
    env = workloads.generate_grid(SLOW_PATH_SIZE, seed, LAKE_WEIGHTS, slip=SLIP)
    solution = demo.AnswerKey(env, demo.GAMMA)
    agent = demo.Setting().make_agent(env, seed)
    history = demo.train_agent(env, agent, verbose=False)
    policies = history["policy_checkpoints"].values()
    return (
        history["training_time"],
        measure_wall_time(demo.grade, env, agent, history, solution),
        measure_wall_time(demo.compute_start_values, solution, policies),
    )
