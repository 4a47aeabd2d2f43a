"""Sections that time one step of Q-learning."""

import time
from pathlib import Path
from statistics import median

import numpy as np

import demo
from examples.mdp import TabularEnv
from tests.benchmark import tutorial, workloads
from tests.benchmark.measurement import (
    check_installed,
    format_duration,
    format_speedup,
    measure_cpu_time,
    print_row,
)
from tests.benchmark.peers import ArrayMdp

MDPTOOLBOX_STEP_COUNT = 10_000  # its default and minimum
MDPTOOLBOX_EPISODE_LENGTH = 100  # it then restarts in a uniformly random state


def measure_grid_step(env: demo.GridWorld, seed: int) -> float:
    """Train with the default hyperparameters, and return the wall-clock seconds per time step."""
    env.reseed(seed)
    history = demo.train_agent(env, demo.Setting().make_agent(env, seed), verbose=False)
    return history["training_time"] / sum(history["episode_lengths"])


def measure_grid_training(seeds: range, directory: Path) -> None:
    baselines = {"the tutorial loop": tutorial.measure_tutorial_step}
    if check_installed("gymnasium"):
        baselines["Gymnasium"] = tutorial.measure_gymnasium_step
    for name, measure_baseline in baselines.items():
        samples = [
            (measure_grid_step(demo.GridWorld(), seed), measure_baseline(seed)) for seed in seeds
        ]
        print_row(f"training step, beside {name}", format_speedup(*np.median(samples, axis=0)))
    grids = [(10, workloads.SLIP, False), (32, 0, False), (100, 0, False), (100, 0, True)]
    for size, slip, random_starts in grids:
        kwargs = {"slip": slip, "random_starts": random_starts}
        envs = [workloads.generate_grid(size, seed, **kwargs) for seed in seeds]
        seconds = median(map(measure_grid_step, envs, seeds))
        suffix = ", random starts" if random_starts else ""
        print_row(f"training step, {size}x{size}, slip {slip}{suffix}", format_duration(seconds))


def measure_tabular_step(mdp: ArrayMdp, seed: int) -> float:
    """Return the CPU seconds per time step on a TabularEnv, with pymdptoolbox's episodes."""
    state_count = len(mdp.R)
    start = dict.fromkeys(range(state_count), 1 / state_count)
    env = TabularEnv.from_arrays(mdp.P, mdp.R, "action_first", start=start, seed=seed)
    agent = demo.Setting(agent={"gamma": mdp.gamma}).make_agent(env, seed)
    start_time = time.process_time()
    history = demo.train_agent(env, agent, max_steps=MDPTOOLBOX_EPISODE_LENGTH, verbose=False)
    return (time.process_time() - start_time) / sum(history["episode_lengths"])


def measure_mdptoolbox_step(mdp: ArrayMdp, seed: int) -> float:
    """Return the CPU seconds per time step of pymdptoolbox's QLearning."""
    from mdptoolbox.mdp import QLearning
    from scipy.sparse import issparse

    # It samples by indexing single elements, which is much faster in a dense array.
    P = np.array([matrix.toarray() if issparse(matrix) else matrix for matrix in mdp.P])
    np.random.seed(seed)
    learner = QLearning(P, mdp.R, mdp.gamma, MDPTOOLBOX_STEP_COUNT)
    return measure_cpu_time(learner.run) / MDPTOOLBOX_STEP_COUNT


def measure_tabular_training(seeds: range, directory: Path) -> None:
    """Time MDPs of several sizes, because pymdptoolbox's step is linear in the state count."""
    if not check_installed("mdptoolbox"):
        return
    factories = {
        "forest, 3 states": lambda seed: workloads.make_forest(3),
        "forest, 1,000 states": lambda seed: workloads.make_forest(1000),
        "random dense": workloads.generate_dense_mdp,
    }
    for name, make_mdp in factories.items():
        samples = []
        for seed in seeds:
            mdp = make_mdp(seed)
            samples.append((measure_tabular_step(mdp, seed), measure_mdptoolbox_step(mdp, seed)))
        seconds, peer_seconds = np.median(samples, axis=0)
        rates = f"{1 / seconds:,.0f} against {1 / peer_seconds:,.0f} steps/s"
        result = f"{rates}: speedup {peer_seconds / seconds:.1f}x"
        print_row(f"Q-learning, {name}, beside pymdptoolbox", result)
