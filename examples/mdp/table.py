"""The transitions of a finite MDP, validated and stored as flat arrays."""

from array import array
from collections.abc import Iterable, Sequence
from functools import cached_property
from operator import length_hint
from typing import Any, Self

import numpy as np

import demo
from demo import Array, InputError

LIMITS = {"states": 10_000, "actions": 1_000, "transitions": 5_000_000}
SUM_TOLERANCE = 1e-5


def check_size(**counts: int) -> None:
    """Raise InputError if any of `counts` exceeds its entry in LIMITS."""
    for noun, count in counts.items():
        if count > LIMITS[noun]:
            raise InputError(f"too many {noun}: expected at most {LIMITS[noun]:,}")


class TransitionTable:
    """Read-only arrays with one entry per transition, sorted by state-action pair.

    The index of a pair is state index * number of actions + action. Its transitions are those
    from offsets[pair] up to offsets[pair + 1], as in a compressed sparse row matrix.
    """

    def __init__(
        self,
        state_names: Iterable,
        action_names: Iterable,
        pairs: Array,
        next_state_indices: Array,
        probabilities: Array,
        rewards: Array,
        terminated: Any = False,  # for each transition: whether it terminates, into any state
        *,
        line_numbers: Sequence[int] = (),  # of each transition, for error messages
    ) -> None:
        self.state_names = tuple(state_names)
        self.action_names = tuple(action_names)
        self.state_indices = {state: index for index, state in enumerate(self.state_names)}
        self.shape = (len(self.state_names), len(self.action_names))
        check_size(states=self.shape[0], actions=self.shape[1], transitions=len(pairs))
        if not len(pairs):
            raise InputError("the MDP has no transitions, expected at least one")

        # Rounding keeps a sum such as 0.1 + 0.2 + 0.7 from perturbing its terms in normalization.
        sums = np.bincount(pairs, probabilities).round(14)[pairs]
        checks = [
            (probabilities >= 0, probabilities, "probability is {:g}, expected 0 to 1"),
            # The margin admits 3 * 0.33333, which misses the tolerance by a rounding error.
            (
                abs(sums - 1) < SUM_TOLERANCE + 1e-12,
                sums,
                "probabilities sum to {:.9g}, expected 1",
            ),
            (abs(rewards) <= demo.REWARD.high, rewards, "reward is {:g}, expected -1e6 to 1e6"),
        ]
        for is_valid, values, message in checks:
            if not is_valid.all():
                index = int(is_valid.argmin())
                line = f"line {line_numbers[index]}: " if line_numbers else ""
                pair = self.describe_pair(pairs[index])
                raise InputError(f"{line}{pair}: {message.format(values[index])}")

        is_terminal = np.bincount(pairs // self.shape[1], minlength=self.shape[0]) == 0
        self.nonterminal_states = {
            index: self.state_names[index] for index in np.flatnonzero(~is_terminal).tolist()
        }
        done = terminated | is_terminal[next_state_indices]
        order = pairs.argsort(kind="stable")
        order = order[probabilities[order] > 0]
        self.columns = [
            column[order]
            for column in (pairs, next_state_indices, probabilities / sums, rewards, done)
        ]
        for column in self.columns:
            column.flags.writeable = False

    def describe_pair(self, pair: int) -> str:
        state_index, action = divmod(pair, self.shape[1])
        return f"state {self.state_names[state_index]!r}, action {self.action_names[action]!r}"

    @cached_property
    def model(self) -> demo.Model:
        return demo.build_model(self.nonterminal_states, self.shape, *self.columns)

    @cached_property
    def views(self) -> list[Any]:
        """Offsets, cumulative probabilities, and the columns other than `pairs`, for sampling.

        A memoryview shares its array's memory, and is faster to index from Python.
        """
        pairs, _, probabilities, _, _ = self.columns
        offsets = pairs.searchsorted(np.arange(np.prod(self.shape) + 1))
        cumulative = np.append(0, probabilities.cumsum())
        cumulative = cumulative[1:] - cumulative[offsets[pairs]]  # restart at each pair
        return [column.data for column in (offsets, cumulative, *self.columns[1:])]

    def __deepcopy__(self, memo: dict) -> Self:
        return self

    def __getstate__(self) -> dict:
        return {name: value for name, value in vars(self).items() if name != "views"}


def build_table(rows: Iterable[Sequence], line_numbers: Sequence[int] = ()) -> TransitionTable:
    """Return the table of `rows`, each (state, action, next_state, probability, reward).

    States are indexed in the order of their first rows, followed by the terminal states.
    """
    check_size(transitions=length_hint(rows))
    states: dict = {}
    actions: dict = {}
    next_states: dict = {}
    numbers = array("d")  # 40 bytes per row
    for count, row in enumerate(rows, 1):
        try:
            state, action, next_state, probability, reward = row
            numbers.append(states.setdefault(state, len(states)))
            numbers.append(actions.setdefault(action, len(actions)))
            numbers.append(next_states.setdefault(next_state, len(next_states)))
            numbers.extend((probability, reward))
        except (TypeError, ValueError) as error:
            expected = "(state, action, next_state, probability, reward)"
            raise InputError(f"row {row!r}: expected {expected} ({error})") from None
        check_size(states=len(states), transitions=count)
    columns = np.reshape(numbers, (-1, 5)).T
    state_indices, action_indices, next_state_ids = columns[:3].astype(int)
    index_by_id = np.array([states.setdefault(state, len(states)) for state in next_states])
    pairs = state_indices * len(actions) + action_indices
    return TransitionTable(
        states, actions, pairs, index_by_id[next_state_ids], *columns[3:], line_numbers=line_numbers
    )
