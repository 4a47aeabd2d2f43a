"""Task 1, discounted_return."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from examples.common.number_format import format_operand

from .case import SAMPLE_VALUES, TaskCase
from .comparison import INTEGER_ARRAY_HINT, Vector, as_number, format_values, is_truncated


@dataclass
class ReturnCase(TaskCase):
    rewards: Vector
    gamma: float

    def compute_expected(self) -> float:
        return sum(self.gamma**step * reward for step, reward in enumerate(self.rewards))

    def call_function(self, function: Callable) -> float:
        return as_number(function(*self.copy_arguments()))

    @property
    def mistakes(self) -> dict:
        return {
            "You count only the first reward. Is `return` inside the loop?": (
                ReturnCase(self.rewards[:1], self.gamma)
            ),
            "You add up the rewards without discounting them.": ReturnCase(self.rewards, 1),
            "You discount in reverse order, so the last reward counts in full, not the first.": (
                ReturnCase(self.rewards[::-1], self.gamma)
            ),
            "You discount the first reward too, although it counts in full.": (
                ReturnCase([0, *self.rewards], self.gamma)
            ),
        }

    @property
    def conditions(self) -> dict:
        rewards = self.rewards
        return {
            "the list is empty": not rewards,
            "there is more than one reward": len(rewards) > 1,
            "there are more than two rewards": len(rewards) > 2,
            "the list is very long": len(rewards) > 100,
            "the first reward is not 0": any(rewards[:1]),
            "the last reward is not 0": any(rewards[-1:]),
            "a reward is 0": 0 in rewards,
            "a reward is negative": min(rewards, default=0) < 0,
            "a reward has a fraction": any(reward % 1 for reward in rewards),
            "two rewards are equal": len(set(rewards)) < len(rewards),
            "gamma is 0": self.gamma == 0,
            "gamma is not 1": self.gamma != 1,
        }

    def get_hints(self, actual: float) -> dict:
        return {INTEGER_ARRAY_HINT: is_truncated([actual], [self.compute_expected()])}

    def explain_expected(self, actual: object) -> str:
        terms = [
            f"{self.gamma}**{step} * {format_operand(r)}" for step, r in enumerate(self.rewards)
        ]
        return f"{' + '.join(terms) or 'an empty sum'} = {format_values(self.compute_expected())}"

    def sample_case(self, rng: Random) -> TaskCase:
        rewards = rng.choices(SAMPLE_VALUES, k=rng.randrange(6))
        return ReturnCase(rewards, rng.choice([0.0, 0.5, 0.9, 1.0]))


def generate_cases(rng: Random) -> list:
    # Some rewards are ints, to detect integer arrays.
    sequences: list = [[4.0], [1.0, 4.0], [1, 1], [0, 4], [4, 0], [1, 0, -8], [0, 0.5], []]
    for length in [3, 4, 15]:
        sequences.append([round(rng.uniform(-100, 100), 2) for _ in range(length)])
    sequences.append([1.0] * 300)
    return [ReturnCase(rewards, gamma) for rewards in sequences for gamma in [0.5, 1.0, 0.0, 0.99]]
