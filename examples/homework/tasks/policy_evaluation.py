"""Task 7, policy_evaluation. It is task 6 with a weighted sum instead of the maximum."""

from dataclasses import dataclass, replace
from random import Random

from . import value_iteration
from .comparison import Table, Vector
from .value_iteration import BellmanCase, move_to, terminate_with


@dataclass
class PolicyEvaluationCase(BellmanCase):
    policy: Table
    is_greedy: bool = False  # models a mistake

    def get_arguments(self) -> dict:
        return {"transitions": self.transitions, "policy": self.policy, "gamma": self.gamma}

    def compute_state_value(self, state: int, action_values: Vector) -> float:
        if self.is_greedy:
            return max(action_values)
        return sum(
            probability * value
            for probability, value in zip(self.policy[state], action_values, strict=True)
        )

    def format_state_value(self, state: int, action_values: list[str]) -> str:
        pairs = zip(self.policy[state], action_values, strict=True)
        return " + ".join(f"{probability} * ({value})" for probability, value in pairs)

    @property
    def mistakes(self) -> dict:
        n_actions = len(self.transitions[0])
        return super().mistakes | {
            "You take the best action, as in task 6, not the expected value under the policy.": (
                replace(self, is_greedy=True)
            ),
            "You give all actions the same probability, whatever the policy says.": (
                replace(self, policy=[[1 / n_actions] * n_actions] * len(self.transitions))
            ),
        }

    def sample_case(self, rng: Random) -> BellmanCase:
        return add_random_policy(value_iteration.sample_small_case(rng), rng)


def add_random_policy(case: BellmanCase, rng: Random) -> PolicyEvaluationCase:
    """Return a case of task 6 with a random policy, whose probabilities are quarters."""
    actions = range(len(case.transitions[0]))
    policy = []
    for _ in case.transitions:
        quarters = rng.choices(actions, k=4)
        policy.append([quarters.count(action) / 4 for action in actions])
    return PolicyEvaluationCase(case.transitions, case.gamma, policy)


def generate_cases(rng: Random) -> list:
    return [
        PolicyEvaluationCase([[terminate_with(4), terminate_with(8)]], 0.5, [[0.75, 0.25]]),
        PolicyEvaluationCase(
            [[move_to(1, 1), terminate_with(-2)], [terminate_with(4), terminate_with(8)]],
            0.5,
            [[0.5, 0.5], [0.0, 1.0]],
        ),
        *[add_random_policy(case, rng) for case in value_iteration.generate_cases(rng)],
        PolicyEvaluationCase([[terminate_with(400), terminate_with(8)]], 0.5, [[0.001, 0.999]]),
    ]
