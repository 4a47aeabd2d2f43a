"""Tasks 3 and 4, q_update and sarsa_update."""

from dataclasses import dataclass, replace
from random import Random

import numpy as np

from examples.common.number_format import format_number, format_operand

from .case import SAMPLE_VALUES, TaskCase
from .comparison import Table, Vector


@dataclass
class UpdateCase(TaskCase):
    q: Table
    state: int
    action: int
    reward: float
    next_state: int
    next_action: int | None  # None in Q-learning
    done: bool
    alpha: float
    gamma: float
    array_name = "q"

    @property
    def old_value(self) -> float:
        return self.q[self.state][self.action]

    @property
    def next_value(self) -> float:
        row = self.q[self.next_state]
        return max(row) if self.next_action is None else row[self.next_action]

    @property
    def target(self) -> float:
        return self.reward if self.done else self.reward + self.gamma * self.next_value

    @property
    def new_value(self) -> float:
        return self.old_value + self.alpha * (self.target - self.old_value)

    def compute_expected(self) -> Table:
        q = [list(row) for row in self.q]
        q[self.state][self.action] = self.new_value
        return q

    def replace_next_value(self, value: float) -> "UpdateCase":
        """Return a case whose target bootstraps from `value`."""
        reward = self.reward + self.gamma * value
        return self if self.done else replace(self, reward=reward, done=True)

    @property
    def mistakes(self) -> dict:
        return {
            "You have swapped the cases of done True and done False.": (
                replace(self, done=not self.done)
            ),
            "Your target includes Q of the next state although the episode has ended.": (
                replace(self, done=False)
            ),
            "Your target reads the row of the current state, not of the next state.": (
                replace(self, next_state=self.state)
            ),
            "Your target reads the next state's row at the action that was just taken.": (
                replace(self, next_action=self.action)
            ),
            "Your target uses the best next action, but SARSA uses next_action.": (
                replace(self, next_action=None)
            ),
            "Your target multiplies the reward by gamma too.": (
                replace(self, reward=self.gamma * self.reward)
            ),
            "Your target multiplies the reward by gamma too, unless the episode has ended.": (
                self if self.done else replace(self, reward=self.gamma * self.reward)
            ),
            "Your target does not multiply Q of the next state by gamma.": replace(self, gamma=1),
            "Your target uses the index of the best next action (argmax), not its value.": (
                self.replace_next_value(int(np.argmax(self.q[self.next_state])))
            ),
            "Your value for the next state never goes below 0, even when its Q is negative.": (
                self.replace_next_value(max(0, self.next_value))
            ),
            "You add alpha * target without first subtracting the old Q from the target.": (
                replace(self, reward=self.reward + self.old_value)
            ),
            "You leave out alpha, so Q is set to the target.": replace(self, alpha=1),
            "Your error has the wrong sign, so Q moves away from the target.": (
                replace(self, alpha=-self.alpha)
            ),
            "You do not store the new value in the array q that you were given.": (
                replace(self, alpha=0)
            ),
        }

    @property
    def conditions(self) -> dict:
        return {
            "done is True": self.done,
            "done is False": not self.done,
            "done is False and the next state's value is negative": (
                not self.done and self.next_value < 0
            ),
            "the reward is not 0": self.reward != 0,
            "the old value is not 0": self.old_value != 0,
            "the target is below the old value": self.target < self.old_value,
            "alpha is not 1": self.alpha != 1,
            "gamma is not 1": self.gamma != 1,
            "next_state equals state": self.next_state == self.state,
        }

    def get_hints(self, actual: Table) -> dict:
        changed = np.not_equal(actual, self.q)
        changed[self.state, self.action] = False
        return {"You change another entry of q than q[state, action].": changed.any()}

    def explain_expected(self, actual: object) -> str:
        target = format_number(self.target)
        next_term = f"q[{self.next_state}, {self.next_action}]"
        if self.next_action is None:
            next_term = f"max({self.q[self.next_state]})"
        derivation = f"{format_number(self.reward)} + {self.gamma} * {next_term} = {target}"
        if self.done:
            derivation = f"{target}, the reward alone, because done is True"
        return (
            f"target = {derivation}\n"
            f"q[{self.state}, {self.action}] = {format_number(self.old_value)} + {self.alpha}"
            f" * ({target} - {format_operand(self.old_value)}) = {format_number(self.new_value)}"
        )

    def sample_case(self, rng: Random) -> TaskCase:
        case = sample_update(SAMPLE_VALUES, rng.randint(1, 6), rng)
        return replace(case, next_action=None) if self.next_action is None else case


def sample_update(values: Vector, n_actions: int, rng: Random) -> UpdateCase:
    q = [rng.choices(values, k=n_actions) for _ in range(4)]
    state, next_state = rng.choices(range(4), k=2)
    action, next_action = rng.choices(range(n_actions), k=2)
    reward = rng.choice(values)
    done = rng.random() < 0.3
    alpha = rng.choice([0.01, 0.75, 1.0])
    gamma = rng.choice([0.0, 0.5, 0.9, 1.0])
    return UpdateCase(q, state, action, reward, next_state, next_action, done, alpha, gamma)


def generate_sarsa_cases(rng: Random) -> list:
    basic_case = UpdateCase([[2.0, 3.0], [4.0, 8.0]], 0, 0, 1.0, 1, 0, False, 0.25, 0.5)
    cases = [basic_case, replace(basic_case, done=True)]
    for row in [[-8.0, -4.0], [-3e7, -2e7]]:
        cases.append(replace(basic_case, q=[[2.0, 3.0], row]))
    # With many zeros, an incorrect function passes some cases, which locates its mistake.
    values = [0.0, 0.0, 1.0, 4.0, -2.0]
    for size in [2] * 60 + [3, 6] * 30:
        if size > 2:
            values = [round(rng.uniform(-300, 300), 3) for _ in range(20)]
        cases.append(sample_update(values, size, rng))
    return cases


def generate_q_learning_cases(rng: Random) -> list:
    return [replace(case, next_action=None) for case in generate_sarsa_cases(rng)]
