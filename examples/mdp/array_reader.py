"""Build a TransitionTable from the arrays of pymdptoolbox or QuantEcon."""

from typing import Any

import numpy as np

from demo import Array, InputError
from examples.mdp.table import TransitionTable, check_size

ACTION_AXES = {"action_first": 0, "state_first": 1}


def read_arrays(P: Any, R: Any, layout: str | None) -> TransitionTable:
    P, shape = convert_array(P)
    R, reward_shape = convert_array(R)
    action_axis = find_action_axis(shape, layout)
    state_count = shape[2]
    action_count = shape[action_axis]
    check_size(states=state_count, actions=action_count)

    # From here, P[action] and R[action] are matrices indexed [state, next state].
    if reward_shape in [(state_count,), (state_count, action_count)]:
        R = np.broadcast_to(R.T[..., np.newaxis], (action_count, state_count, state_count))
    elif reward_shape != shape:
        raise InputError(f"R has shape {reward_shape}, expected (S,), (S, A) or P's shape {shape}")
    elif action_axis:
        R = R.swapaxes(0, 1)
    if action_axis:
        P = P.swapaxes(0, 1)
    check_size(transitions=sum((matrix != 0).sum() for matrix in P))

    blocks = []
    for action in range(action_count):
        states, next_states, probabilities, rewards = list_transitions(P[action], R[action])
        blocks.append((states * action_count + action, next_states, probabilities, rewards))
    columns = [np.concatenate(column) for column in zip(*blocks, strict=True)]
    blocks.clear()  # lowers the peak memory
    return TransitionTable(range(state_count), range(action_count), *columns)


def convert_array(values: Any) -> tuple[Any, tuple]:
    """Return a float array or, for SciPy's sparse matrices, a list of them; and the shape."""
    if np.iterable(values) and any(hasattr(matrix, "tocsr") for matrix in values):
        matrices = [matrix.tocsr() for matrix in values]
        return matrices, (len(matrices), *matrices[0].shape)
    if getattr(values, "dtype", None) == np.dtype(object):  # pymdptoolbox's array of matrices
        values = list(values)
    values = np.asarray(values, dtype=float)
    return values, values.shape


def find_action_axis(shape: tuple, layout: str | None) -> int:
    """Return the axis of P that indexes the actions."""
    axes = [
        axis
        for name, axis in ACTION_AXES.items()
        if layout in (None, name) and len(shape) == 3 and shape[1 - axis] == shape[2]
    ]
    if not axes or (len(axes) > 1 and shape != (1, 1, 1)):
        raise InputError(
            f"P has shape {shape} and layout is {layout!r}: expected (A, S, S) with"
            " layout='action_first', or (S, A, S) with layout='state_first'"
        )
    return axes[0]


def list_transitions(P: Any, R: Any) -> list[Array]:
    """Return the states, next states, probabilities and rewards of one action's matrices."""
    indices = P.nonzero()
    # An all-zero row gets an entry, so that its sum is validated unless its reward is -inf.
    empty_rows = np.flatnonzero(np.bincount(indices[0], minlength=P.shape[0]) == 0)
    states, next_states = (np.append(index, empty_rows) for index in indices)
    probabilities = np.ravel(P[states, next_states])
    rewards = np.ravel(R[states, next_states])
    columns = [states, next_states, probabilities, rewards]
    unavailable_states = states[rewards == -np.inf]
    if unavailable_states.size:
        is_available = ~np.isin(states, unavailable_states)
        columns = [column[is_available] for column in columns]
    return columns
