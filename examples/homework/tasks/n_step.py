"""Task 9, n_step_targets."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random

from .case import SAMPLE_VALUES, TaskCase
from .comparison import INTEGER_ARRAY_HINT, Vector, as_vector, is_close, is_truncated
from .returns import ReturnCase


@dataclass
class NStepCase(TaskCase):
    rewards: Vector
    values: Vector
    n: int
    gamma: float

    def get_target(self, step: int) -> ReturnCase:
        """Return n rewards and one estimate. The slices stop at the end of the episode."""
        stop = step + self.n
        return ReturnCase(self.rewards[step:stop] + self.values[stop : stop + 1], self.gamma)

    def compute_expected(self) -> Vector:
        return [self.get_target(step).compute_expected() for step in range(len(self.rewards))]

    def call_function(self, function: Callable) -> Vector:
        return as_vector(function(*self.copy_arguments()), len(self.rewards), "step")

    def scale_estimates(self, power: int) -> TaskCase:
        """Return a case whose estimates are discounted by gamma**power, instead of gamma**n."""
        factor = self.gamma ** (power - self.n)
        return replace(self, values=[factor * value for value in self.values])

    @property
    def mistakes(self) -> dict:
        return {
            "You do not add the estimate after the n rewards.": replace(self, values=[]),
            "You take the estimate of step t + n - 1, not of step t + n.": (
                replace(self, values=[0, *self.values[:-1]])
            ),
            "You treat the last step's estimate as terminal, but the episode ends a step later.": (
                replace(self, values=self.values[:-1])
            ),
            "You do not discount the estimate.": self.scale_estimates(0),
            "You multiply the estimate by gamma, not by gamma**n.": self.scale_estimates(1),
            "You multiply the estimate by gamma**(n - 1), not by gamma**n.": (
                self.scale_estimates(self.n - 1)
            ),
            "You look ahead one step more than n.": replace(self, n=self.n + 1),
            "You discount nothing.": replace(self, gamma=1),
        }

    @property
    def conditions(self) -> dict:
        return {
            "n is above 1": self.n > 1,
            "the episode has more than one step": len(self.rewards) > 1,
            "the episode has more than n steps": len(self.rewards) > self.n,
            "the episode has fewer than n steps": len(self.rewards) < self.n,
            "gamma is not 1": self.gamma != 1,
        }

    def get_hints(self, actual: Vector) -> dict:
        expected = self.compute_expected()
        return {
            INTEGER_ARRAY_HINT: is_truncated(actual, expected),
            "Only targets that reach the end of the episode are wrong. The terminal value is 0.": (
                is_close(actual[: -self.n], expected[: -self.n])
            ),
        }

    def explain_expected(self, actual: object) -> str:
        steps = range(len(self.rewards))
        return "\n".join(
            f"step {step}: {self.get_target(step).explain_expected(None)}" for step in steps
        )

    def sample_case(self, rng: Random) -> TaskCase:
        steps = rng.randint(1, 7)
        rewards = rng.choices(SAMPLE_VALUES, k=steps)
        values = rng.choices(SAMPLE_VALUES, k=steps)
        return NStepCase(rewards, values, rng.randint(1, 5), rng.choice([0.5, 0.9, 1.0]))


def generate_cases(rng: Random) -> list:
    # Some rewards and values are ints, to detect integer arrays.
    cases = []
    for steps in [1, 2, 3]:
        rewards: list = [1, 3, 8][:steps]
        values: list = [2, 5, 12][:steps]
        cases += [NStepCase(rewards, values, n, 0.5) for n in [1, 2, 3]]
    cases.append(NStepCase([1, 3], [2.0, 0.5], 1, 1.0))
    long_case = NStepCase([1.0] * 40, [5.0] * 40, 30, 0.99)
    return [*cases, *[long_case.sample_case(rng) for _ in range(60)], long_case]
