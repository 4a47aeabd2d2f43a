"""Task 8, monte_carlo_update."""

from dataclasses import dataclass, replace
from random import Random

from examples.common.number_format import format_number, format_operand

from .case import SAMPLE_VALUES, TaskCase
from .comparison import Vector
from .returns import ReturnCase


@dataclass
class MonteCarloCase(TaskCase):
    v: Vector
    states: list[int]
    rewards: Vector
    alpha: float
    gamma: float
    every_visit: bool = False  # these two fields model mistakes
    backwards: bool = False
    array_name = "v"

    def get_returns(self) -> list:
        """Return (state, ReturnCase) for each visit that updates v."""
        visits = list(enumerate(self.states))
        if self.backwards:
            visits.reverse()
        returns = []
        visited = set()
        for step, state in visits:
            if self.every_visit or state not in visited:
                returns.append((state, ReturnCase(self.rewards[step:], self.gamma)))
            visited.add(state)
        return returns

    def compute_expected(self) -> Vector:
        v = list(self.v)
        for state, return_case in self.get_returns():
            v[state] += self.alpha * (return_case.compute_expected() - v[state])
        return v

    @property
    def mistakes(self) -> dict:
        return {
            "You update a state at every visit, not only at its first.": (
                replace(self, every_visit=True)
            ),
            "You iterate backwards, so the first visit that you find is the state's last.": (
                replace(self, backwards=True)
            ),
            "You add up the rewards without discounting them.": replace(self, gamma=1),
            "You use only the reward of one step, not the return.": replace(self, gamma=0),
            "Your return begins one step late. It begins with rewards[t].": (
                replace(self, rewards=self.rewards[1:])
            ),
            "You leave out alpha, so v is set to the return.": replace(self, alpha=1),
            "You do not store the new values in the array v that you were given.": (
                replace(self, alpha=0)
            ),
        }

    @property
    def conditions(self) -> dict:
        return {
            "the episode has more than one step": len(self.states) > 1,
            "a state is visited twice": len(set(self.states)) < len(self.states),
            "a state is not visited": len(set(self.states)) < len(self.v),
            "an old value is not 0": any(self.v),
            "gamma is not 1": self.gamma != 1,
        }

    def explain_expected(self, actual: object) -> str:
        lines = []
        for state, return_case in self.get_returns():
            old = self.v[state]
            derivation = return_case.explain_expected(None)
            target = format_number(return_case.compute_expected())
            lines.append(f"return from the first visit to {state} = {derivation}")
            lines.append(
                f"v[{state}] = {format_number(old)} + {self.alpha} * ({target}"
                f" - {format_operand(old)}) = {format_number(self.compute_expected()[state])}"
            )
        return "\n".join(lines)

    def sample_case(self, rng: Random) -> TaskCase:
        steps = rng.randint(1, 7)
        v = rng.choices(SAMPLE_VALUES, k=rng.randint(1, 5))
        states = rng.choices(range(len(v)), k=steps)
        rewards = rng.choices(SAMPLE_VALUES, k=steps)
        return MonteCarloCase(
            v, states, rewards, rng.choice([0.01, 1.0]), rng.choice([0.0, 0.9, 1.0])
        )


def generate_cases(rng: Random) -> list:
    # Some rewards are ints, to detect integer arrays.
    episodes: list = [([0], [4.0]), ([1, 0], [1, 3]), ([0, 0], [1, 4]), ([0, 0, 1], [1, 0, -8])]
    cases = [MonteCarloCase([2.0, 8.0], states, rewards, 0.25, 0.5) for states, rewards in episodes]
    long_case = MonteCarloCase([2.0, 8.0], [0] * 150 + [1] * 150, [1.0] * 300, 0.25, 0.99)
    return [*cases, *[long_case.sample_case(rng) for _ in range(60)], long_case]
