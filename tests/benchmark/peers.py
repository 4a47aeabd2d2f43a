"""Adapters for QuantEcon and pymdptoolbox.

Imports are deferred, and demo.py is not imported, so that a timed process loads one library only.
"""

import copy
import warnings
from typing import Any, NamedTuple

import numpy as np

TOLERANCE = 1e-6  # the largest allowed error in any state's value
MAX_ITERATIONS = 100_000
# Value iteration, policy iteration and modified policy iteration.
METHODS = ["vi", "pi", "mpi"]
UNAVAILABLE_REWARD = -1e4  # replaces -inf, because pymdptoolbox has no per-state action sets


class ArrayMdp(NamedTuple):
    P: Any  # [action][state, next state]: a dense array, or a list of sparse matrices
    R: np.ndarray  # [state, action]; -inf if the action is unavailable
    gamma: float


def build_quantecon_model(mdp: ArrayMdp):
    """Return a DiscreteDP with one row per available state-action pair."""
    from quantecon.markov import DiscreteDP
    from scipy import sparse

    states, actions = np.nonzero(np.isfinite(mdp.R))
    if sparse.issparse(mdp.P[0]):
        matrix = sparse.vstack(mdp.P, format="csr")[actions * len(mdp.R) + states]
    else:
        matrix = mdp.P[actions, states]
    return DiscreteDP(mdp.R[states, actions], matrix, mdp.gamma, states, actions)


def build_quantecon_grid_model(env, gamma: float):
    """Return a sparse DiscreteDP of a GridWorld, and the index in `env` of its states 1, 2, ...

    State 0 is absorbing, and replaces every terminal state. `transitions` is read once per pair.
    """
    from quantecon.markov import DiscreteDP
    from scipy.sparse import csr_matrix

    cells = [env.start]  # grows during the loop: a breadth-first search
    state_by_cell = {env.start: 1}
    pairs, next_states, probabilities, rewards = [0], [0], [1.0], [0.0]
    for cell in cells:
        for action in env.action_space:
            pair = len(rewards)
            expected_reward = 0.0
            for probability, next_cell, reward, done in env.transitions(cell, action):
                if not done and next_cell not in state_by_cell:
                    cells.append(next_cell)
                    state_by_cell[next_cell] = len(cells)
                pairs.append(pair)
                next_states.append(0 if done else state_by_cell[next_cell])
                probabilities.append(probability)
                expected_reward += probability * reward
            rewards.append(expected_reward)
    matrix = csr_matrix((probabilities, (pairs, next_states)), (len(rewards), len(cells) + 1))
    action_count = len(env.action_space)
    # The absorbing state has only the last action.
    states, actions = np.divmod(np.arange(len(rewards)) + action_count - 1, action_count)
    model = DiscreteDP(np.array(rewards), matrix, gamma, states, actions)
    return model, [env.get_state_index(cell) for cell in cells]


def solve_with_quantecon(model, method: str, tolerance: float = TOLERANCE) -> np.ndarray:
    return model.solve(method, epsilon=tolerance, max_iter=MAX_ITERATIONS).v


def solve_grid_with_quantecon(env, model, state_indices: list[int], *args) -> np.ndarray:
    """Return V*, indexed as in `env`, from the results of `build_quantecon_grid_model`."""
    values = np.zeros(env.n_states)
    values[state_indices] = solve_with_quantecon(model, *args)[1:]
    return values


def build_mdptoolbox_solver(mdp: ArrayMdp, method: str):
    from mdptoolbox import mdp as toolbox
    from scipy.sparse import SparseEfficiencyWarning

    arguments = (mdp.P, np.maximum(mdp.R, UNAVAILABLE_REWARD), mdp.gamma)
    with warnings.catch_warnings(action="ignore", category=SparseEfficiencyWarning):
        if method == "vi":
            return toolbox.ValueIteration(*arguments, TOLERANCE, MAX_ITERATIONS)
        if method == "pi":
            return toolbox.PolicyIteration(*arguments)
        return toolbox.PolicyIterationModified(*arguments, TOLERANCE)


def build_unchecked_mdptoolbox_solver(mdp: ArrayMdp, method: str):
    """Return a solver without its input check and iteration bound, which are quadratic in states.

    Both are part of construction, which a warm solve does not time.
    """
    from unittest import mock

    with (
        mock.patch("mdptoolbox.util.check"),
        mock.patch("mdptoolbox.mdp.ValueIteration._boundIter"),
    ):
        return build_mdptoolbox_solver(mdp, method)


def solve_with_mdptoolbox(solver) -> np.ndarray:
    """Return V*, and leave `solver` reusable.

    Its iterative methods stop on the span of the change, with V off by a constant. One more
    backup gives the MacQueen-Porteus bounds, whose midpoint removes that constant.
    """
    solver = copy.copy(solver)
    solver.run()
    values = np.array(solver.V)
    gamma = solver.discount
    action_values = [R + gamma * (P @ values) for P, R in zip(solver.P, solver.R, strict=True)]
    new_values = np.max(action_values, axis=0)
    change = new_values - values
    return new_values + (change.min() + change.max()) / 2 * gamma / (1 - gamma)
