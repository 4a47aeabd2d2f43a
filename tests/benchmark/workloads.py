"""Seeded random maps, and MDPs as arrays."""

import random
from pathlib import Path

import numpy as np

import demo
from examples.mdp.catalog import make_car_rental
from tests.benchmark.peers import ArrayMdp

SLIP = 0.2
# The percentages of floor cells, walls and traps.
MAZE_WEIGHTS = (89, 10, 1)
LAKE_WEIGHTS = (98, 0, 2)


def generate_map(size: int, seed: int, weights: tuple = MAZE_WEIGHTS) -> str:
    """Return a square map with a reachable goal, in the corner opposite the start."""
    rng = random.Random(seed)
    while True:
        cells = ["S", *rng.choices(".#H", weights, k=size * size - 2), "G"]
        text = "\n".join("".join(row) for row in np.reshape(cells, (size, size)))
        try:
            demo.GridWorld.from_text(text)
        except ValueError:  # the goal is unreachable
            continue
        return text


def generate_grid(size: int, seed: int, weights: tuple = MAZE_WEIGHTS, **kwargs) -> demo.GridWorld:
    return demo.GridWorld.from_text(generate_map(size, seed, weights), seed=seed, **kwargs)


def write_map(directory: Path, size: int, seed: int, weights: tuple = MAZE_WEIGHTS) -> Path:
    path = directory / f"{size}x{size}.txt"
    path.write_text(generate_map(size, seed, weights))
    return path


def make_sparse_matrix(next_states: np.ndarray, probabilities: np.ndarray):
    """Return one action's CSR transition matrix, from arrays indexed [state, outcome]."""
    from scipy.sparse import csr_matrix

    state_count, outcome_count = next_states.shape
    states = np.arange(state_count).repeat(outcome_count)
    entries = (probabilities.ravel(), (states, next_states.ravel()))
    return csr_matrix(entries, shape=(state_count, state_count))


def make_forest(state_count: int = 10_000) -> ArrayMdp:
    """Return pymdptoolbox's forest example, with its default rewards and fire probability."""
    youngest = np.zeros((state_count, 1), int)
    older = np.minimum(np.arange(state_count) + 1, state_count - 1)
    wait_probabilities = np.tile([0.1, 0.9], (state_count, 1))
    wait = make_sparse_matrix(np.column_stack([youngest, older]), wait_probabilities)
    cut = make_sparse_matrix(youngest, np.ones((state_count, 1)))
    R = np.zeros((state_count, 2))
    R[1:, 1] = 1
    R[-1] = (4, 2)
    return ArrayMdp([wait, cut], R, gamma=0.96)


def generate_sparse_mdp(seed: int) -> ArrayMdp:
    """Return an MDP with 10,000 states, 4 actions and 5 uniformly drawn successors per pair."""
    rng = np.random.default_rng(seed)
    state_count, action_count, successor_count = 10_000, 4, 5
    P = []
    for _ in range(action_count):
        next_states = rng.integers(state_count, size=(state_count, successor_count))
        probabilities = rng.dirichlet(np.ones(successor_count), state_count)
        P.append(make_sparse_matrix(next_states, probabilities))
    return ArrayMdp(P, rng.random((state_count, action_count)), gamma=0.99)


def generate_dense_mdp(seed: int) -> ArrayMdp:
    """Return an MDP with 500 states and 10 actions, in which every transition is possible."""
    rng = np.random.default_rng(seed)
    state_count, action_count = 500, 10
    P = rng.random((action_count, state_count, state_count))
    P /= P.sum(axis=2, keepdims=True)
    return ArrayMdp(P, rng.random((state_count, action_count)), gamma=0.99)


def make_car_rental_arrays() -> ArrayMdp:
    """Return Sutton & Barto's Example 4.2: 441 states and 11 actions."""
    model = demo.read_model(make_car_rental())
    P = np.zeros((model.n_actions, model.n_states, model.n_states))
    actions, states = np.divmod(model.rows, model.n_states)
    np.add.at(P, (actions, states, model.next_state_indices), model.continuation_probabilities)
    P[~model.available.T, 0] = 1  # pymdptoolbox needs a distribution for an unavailable action too
    P /= P.sum(axis=2, keepdims=True)
    return ArrayMdp(P, np.array(model.rewards, order="C"), gamma=0.9)


# Each takes a seed. Forest and car rental are the same for every seed.
MDP_FACTORIES = {
    "forest": lambda seed: make_forest(),
    "random sparse": generate_sparse_mdp,
    "random dense": generate_dense_mdp,
    "car rental": lambda seed: make_car_rental_arrays(),
}
