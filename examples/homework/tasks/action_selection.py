"""Task 2, choose_action. Each case repeats its call and tests the action counts."""

import operator
import reprlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random
from typing import Any

import numpy as np

from .case import SAMPLE_VALUES, TaskCase
from .comparison import InvalidResultError, Vector, is_plausible

DETERMINISTIC_DRAWS = 40  # where only one action is correct
RARE_EVENT_DRAWS = 4000


@dataclass
class ActionCase(TaskCase):
    values: Vector
    epsilon: float
    draws: int = 1000
    unexplored_count: int = 0  # models a mistake: trailing actions that are never explored
    array_name = "values"
    rng_source = "random.Random()"

    @property
    def greedy_actions(self) -> list[int]:
        maximum = max(self.values)
        return [action for action, value in enumerate(self.values) if value == maximum]

    def compute_expected(self) -> Vector:
        """Return the probability of each action."""
        probabilities = [0.0] * len(self.values)
        explored = list(range(len(probabilities) - self.unexplored_count))
        for weight, actions in [(self.epsilon, explored), (1 - self.epsilon, self.greedy_actions)]:
            for action in actions:
                probabilities[action] += weight / len(actions)
        return probabilities

    def call_function(self, function: Callable) -> list[int]:
        """Return how often each action was chosen."""
        rng = Random(0)
        row = np.array(self.values)
        counts = [0] * len(row)
        for _ in range(self.draws):
            counts[as_action(function(row, self.epsilon, rng), len(row))] += 1
        if row.tolist() != self.values:
            raise InvalidResultError(f"values was changed to {row.tolist()}, which would corrupt q")
        return counts

    def is_correct(self, actual: list[int]) -> bool:
        pairs = zip(actual, self.compute_expected(), strict=True)
        return all(is_plausible(count, self.draws, probability) for count, probability in pairs)

    def replace_greedy_action(self, action: int) -> TaskCase:
        return replace(self, values=[other == action for other in range(len(self.values))])

    @property
    def mistakes(self) -> dict:
        first_of_ties = self.replace_greedy_action(self.greedy_actions[0])
        return {
            "You explore when the random number is above epsilon, not when it is below.": (
                replace(self, epsilon=1 - self.epsilon)
            ),
            "You never explore, whatever epsilon is.": replace(self, epsilon=0),
            "When you explore, you never pick the last action.": replace(self, unexplored_count=1),
            "When you explore, you leave out the best action.": (
                replace(self, epsilon=self.epsilon + self.epsilon / max(len(self.values) - 1, 1))
            ),
            "Your search for the best value starts from 0, so it fails when all are negative.": (
                self.replace_greedy_action(0) if max(self.values) <= 0 else self
            ),
            "When several actions tie for the best value, you always take the first.": (
                first_of_ties
            ),
            "You break a tie at random only when all the actions tie.": (
                self if len(set(self.values)) == 1 else first_of_ties
            ),
        }

    @property
    def conditions(self) -> dict:
        maximum = max(self.values)
        return {
            "epsilon is above 0": self.epsilon > 0,
            "epsilon is below 1": self.epsilon < 1,
            "epsilon is neither 0 nor 1": 0 < self.epsilon < 1,
            "values tie for the best": len(self.greedy_actions) > 1,
            "an action after the first has the best value": self.greedy_actions != [0],
            "a value is negative": min(self.values) < 0,
            "all values are negative": maximum < 0,
            "all values are far below 0": maximum < -100,
            "values are close but not equal": any(0 < maximum - x < 1 for x in self.values),
        }

    def explain_expected(self, actual: object) -> str:
        exploration = f"{self.epsilon} / {len(self.values)}"
        return (
            f"each greedy action, of {self.greedy_actions}, has the probability\n"
            "epsilon / number of actions + (1 - epsilon) / number of greedy actions\n"
            f"= {exploration} + (1 - {self.epsilon}) / {len(self.greedy_actions)}"
            f" = {max(self.compute_expected()):.2%}\n"
            f"any other has epsilon / number of actions = {exploration}"
            f" = {self.epsilon / len(self.values):.2%}"
        )

    def format_actual(self, actual: list[int]) -> str:
        ratios = [f"action {action} in {n / self.draws:.2%}" for action, n in enumerate(actual)]
        return f"{', '.join(ratios)} of {self.draws} calls"

    def sample_case(self, rng: Random) -> TaskCase:
        values = rng.choices([*SAMPLE_VALUES, -2.0, -301.0], k=rng.randint(1, 4))
        return ActionCase(values, rng.choice([0.0, 0.3, 1.0]), draws=300)


def as_action(actual: Any, n_actions: int) -> int:
    """Return a Python or numpy integer in range(n_actions) as an int."""
    try:
        return range(n_actions).index(operator.index(actual))
    except (TypeError, ValueError):
        raise InvalidResultError(f"{reprlib.repr(actual)}, which is not an action") from None


def generate_cases(rng: Random) -> list:
    untied_rows = [
        [2.0, 5.0],
        [5.0, 2.0],
        [-5.0, -2.0],
        [-1.0, 0.0, -2.0],
        [2.0, 2.0, 5.0],
        [1.0, 1.0000001, 1.0],
        [-3e7, -2e7],
    ]
    for length in range(2, 10):
        untied_rows.append([value / 10 for value in rng.sample(range(-200, 200), length)])
    tied_rows = [[5.0, 5.0], [2.0, 5.0, 5.0], [0.0, -1.0, 0.0, 0.0]]
    long_row = [2.0, 3.0, 1.0, 9.0, 4.0, 8.0, 5.0, 7.0]
    return [
        *[ActionCase(values, 0.0, DETERMINISTIC_DRAWS) for values in untied_rows],
        *[ActionCase(values, 0.0) for values in tied_rows],
        ActionCase([2.0, 5.0], 1.0),
        ActionCase([5.0, 2.0, 3.0], 1.0),
        ActionCase([2.0, 5.0], 0.5, 2 * RARE_EVENT_DRAWS),
        ActionCase([2.0, 5.0, 5.0], 0.5, RARE_EVENT_DRAWS),
        ActionCase([3.0], 0.5, DETERMINISTIC_DRAWS),
        *[ActionCase(long_row, epsilon, RARE_EVENT_DRAWS) for epsilon in [1.0, 0.01, 0.001]],
    ]
