"""Task 6, value_iteration."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from random import Random

import numpy as np

from examples.common.number_format import format_number, format_operand

from ..template import Outcome
from .case import SAMPLE_VALUES, TaskCase
from .comparison import INTEGER_ARRAY_HINT, Vector, as_vector, format_values, is_truncated

ACCURACY = 1e-4  # as the template specifies
CONVERGENCE_THRESHOLD = 1e-9
MAX_SWEEPS = 2000


@dataclass
class BellmanCase(TaskCase):
    """What tasks 6 and 7 share. Task 7 overrides how action values combine."""

    transitions: list[list[list[Outcome]]]  # in this file, an outcome is (p, next_state, r, done)
    gamma: float

    def compute_state_value(self, state: int, action_values: Vector) -> float:
        return max(action_values)

    def format_state_value(self, state: int, action_values: list[str]) -> str:
        return f"max({', '.join(action_values)})"

    def compute_action_value(self, outcomes: list[Outcome], values: Vector) -> float:
        return sum(p * (r if done else r + self.gamma * values[s]) for p, s, r, done in outcomes)

    def run_sweeps(self, synchronous_sweeps: int = 0) -> list[Vector]:
        """Return the values after each sweep, until convergence.

        The first `synchronous_sweeps` sweeps read a copy of the old values; the rest are in place.
        """
        history = []
        values = [0.0] * len(self.transitions)
        for sweep in range(MAX_SWEEPS):
            old = list(values)
            source = old if sweep < synchronous_sweeps else values
            for state, actions in enumerate(self.transitions):
                action_values = [
                    self.compute_action_value(outcomes, source) for outcomes in actions
                ]
                values[state] = self.compute_state_value(state, action_values)
            history.append(list(values))
            if is_among(values, [old], CONVERGENCE_THRESHOLD):
                break
        return history

    @cached_property
    def values(self) -> Vector:
        return self.run_sweeps()[-1]

    def call_function(self, function: Callable) -> Vector:
        return as_vector(function(*self.copy_arguments()), len(self.transitions), "state")

    def is_correct(self, actual: Vector) -> bool:
        return is_among(actual, [self.values])

    def map_outcomes(self, change: Callable) -> "BellmanCase":
        """Return this case with `change` applied to each action's list of outcomes."""
        return replace(
            self, transitions=[list(map(change, actions)) for actions in self.transitions]
        )

    @property
    def mistakes(self) -> dict:
        return {
            "You keep only the last outcome of each action, instead of adding up all of them.": (
                self.map_outcomes(lambda outcomes: outcomes[-1:])
            ),
            "You do not multiply the reward by its outcome's probability.": (
                self.map_outcomes(
                    lambda outcomes: [(p, s, r / p, done) for p, s, r, done in outcomes]
                )
            ),
            "You leave out the reward of an outcome that ends the episode.": (
                self.map_outcomes(
                    lambda outcomes: [outcome for outcome in outcomes if not outcome[-1]]
                )
            ),
            "You add the next state's value although the outcome ends the episode.": (
                self.map_outcomes(lambda outcomes: [(p, s, r, False) for p, s, r, _ in outcomes])
            ),
            "You do not multiply the next state's value by gamma.": replace(self, gamma=1),
        }

    @property
    def conditions(self) -> dict:
        values = self.values
        outcomes = list(chain(*chain(*self.transitions)))
        return {
            "there are several states": len(self.transitions) > 1,
            "there are several actions": len(self.transitions[0]) > 1,
            "an action has several outcomes": max(map(len, chain(*self.transitions))) > 1,
            "an outcome with done True names a next state whose value is not 0": any(
                done and values[s] for _, s, _, done in outcomes
            ),
            "a value is negative": min(values) < 0,
            "a value is exactly 0": 0 in values,
            "a value is far below 0": min(values) < -100,
            "an outcome has done False": not all(done for *_, done in outcomes),
        }

    def get_hints(self, actual: Vector) -> dict:
        in_place = self.run_sweeps()
        synchronous = self.run_sweeps(MAX_SWEEPS)
        expected = self.values
        stopped_early = is_among(actual, in_place + synchronous)
        shrunk = [new for old, new in pairwise(synchronous) if all(np.abs(new) <= np.abs(old))]
        return {
            "You stop when values move back towards 0. That is a change too: use the magnitude "
            "of the difference, not the difference of the magnitudes.": is_among(actual, shrunk),
            "You stop while values are still falling. Measure the change with abs().": (
                stopped_early and min(expected) < 0
            ),
            "You stop after one or two sweeps. Is `return` inside the loop? Or does `old = V` give "
            "two names to one list, where `V.copy()` would make a second list?": (
                is_among(actual, in_place[:1] + self.run_sweeps(synchronous_sweeps=1)[:2])
            ),
            "You stop after too few sweeps. Continue until every state has converged.": (
                stopped_early
            ),
            INTEGER_ARRAY_HINT: is_truncated(actual, expected),
        }

    def explain_expected(self, actual: object) -> str:
        values = self.values
        lines = []
        for state, actions in enumerate(self.transitions):
            action_values = []
            for outcomes in actions:
                terms = [
                    f"{p} * {format_operand(r)}"
                    if done
                    else f"{p} * ({r} + {self.gamma} * {format_operand(values[s])})"
                    for p, s, r, done in outcomes
                ]
                action_values.append(" + ".join(terms))
            equation = self.format_state_value(state, action_values)
            lines.append(f"V[{state}] = {equation} = {format_number(values[state])}")
        return "\n".join(lines)

    def format_actual(self, actual: Vector) -> str:
        return f"V = {format_values(actual)}"


class ValueIterationCase(BellmanCase):
    """A case of task 6."""

    @property
    def mistakes(self) -> dict:
        return super().mistakes | {
            "You take the mean over the actions, not the best action.": (
                ValueIterationCase(
                    [[combine_actions(actions)] for actions in self.transitions], self.gamma
                )
            ),
            "Your search for the best action starts from 0, so no value can be negative.": (
                ValueIterationCase(
                    [[*actions, terminate_with(0)] for actions in self.transitions], self.gamma
                )
            ),
        }

    def sample_case(self, rng: Random) -> TaskCase:
        return sample_small_case(rng)


def is_among(values: Vector, others: list[Vector], tolerance: float = ACCURACY) -> bool:
    """Return whether a vector of `others` is within `tolerance` of `values` in every state."""
    return any(
        all(abs(a - b) <= tolerance for a, b in zip(values, other, strict=True)) for other in others
    )


def combine_actions(actions: list) -> list[Outcome]:
    """Return the outcomes of a uniformly random choice among `actions`."""
    return [(p / len(actions), s, r, done) for p, s, r, done in chain(*actions)]


def terminate_with(reward: float) -> list[Outcome]:
    """Return the outcomes of an action that terminates the episode."""
    return [(1.0, 0, reward, True)]


def move_to(state: int, reward: float) -> list[Outcome]:
    """Return the outcomes of a deterministic transition to `state`."""
    return [(1.0, state, reward, False)]


def generate_cases(rng: Random) -> list:
    # Every model can terminate, so code that omits gamma converges too.
    rising = combine_actions([move_to(0, 2), terminate_with(2)])
    falling = combine_actions([move_to(1, -2), terminate_with(-2)])
    models: list = [
        [[terminate_with(4)]],
        [[terminate_with(-4)]],
        [[terminate_with(0), terminate_with(-2)]],
        [[move_to(1, 1)], [terminate_with(4)]],
        [[[(0.25, 0, 2, True), (0.75, 1, 6, True)]], [terminate_with(1)]],
        [[[(1.0, 1, 4, True)]], [move_to(1, 0)]],
        [[move_to(1, 0), terminate_with(-1.25)], [falling, falling]],  # a small action gap
        # The optimal action depends on gamma.
        [[move_to(1, 0), terminate_with(3)], [terminate_with(4), terminate_with(1)]],
        [[move_to(0, -0.75), terminate_with(-3)]],
        [[rising]],
        [[terminate_with(-2e7)]],
        # States that converge at different rates, and changes that cancel in a sum.
        [[rising], [terminate_with(1)]],
        [[terminate_with(1)], [falling]],
        [[rising], [falling]],
        # In the second sweep no value grows in magnitude, although the third still changes one.
        [[move_to(1, 4)], [move_to(2, -4)], [terminate_with(4)]],
        [[terminate_with(4)], [move_to(0, -4)], [move_to(1, 4)]],
        [[move_to(1, 1)], [move_to(2, -4)], [terminate_with(16)]],
    ]
    cases = [ValueIterationCase(transitions, 0.5) for transitions in models]
    # The models are small, so that a fixed count of 10,000 sweeps is within the time limit.
    for n_states, n_actions in [(2, 2), (3, 3), (4, 2), (2, 5), (5, 2)]:
        model = [[sample_action(n_states, rng) for _ in range(n_actions)] for _ in range(n_states)]
        cases.append(ValueIterationCase(model, 0.7))
    slow = [(0.98, 1, 20.0, False), (0.02, 0, 0.0, True)]
    return [*cases, ValueIterationCase([[rising], [slow], [rising]], 0.95)]


def sample_small_case(rng: Random) -> ValueIterationCase:
    """Return a random model of one or two states, which may never terminate."""
    n_states = rng.randint(1, 2)
    n_actions = rng.randint(1, 2)
    probabilities = rng.choice([[1.0], [0.25, 0.75]])

    def sample_outcomes() -> list[Outcome]:
        return [
            (p, rng.randrange(n_states), rng.choice(SAMPLE_VALUES), rng.random() < 0.3)
            for p in probabilities
        ]

    transitions = [[sample_outcomes() for _ in range(n_actions)] for _ in range(n_states)]
    return ValueIterationCase(transitions, rng.choice([0.5, 0.95]))


def sample_action(n_states: int, rng: Random) -> list[Outcome]:
    """Return four outcomes in any order, of which one is terminal."""
    probabilities = rng.sample([0.1, 0.2, 0.3, 0.4], 4)
    return [(p, rng.randrange(n_states), rng.randint(-40, 40) / 4, p == 0.2) for p in probabilities]
