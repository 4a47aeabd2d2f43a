"""The checks of lab.ipynb. Each prints the expected value beside the student's.

Expected updates are computed here, so that they do not depend on edits to the agents.
"""

import math
from itertools import product
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

import demo

MUD_CELLS = [(2, 2), (2, 3), (2, 4)]
MUD_REWARD = -3
Q_TABLE = [[2.0, -3.0, 7.5, 1.0], [-4.0, -9.0, -6.0, -1.5], [5.0, 8.0, 8.0, -2.0]]
ALPHA = 0.25
GAMMA = 0.8
REWARD = -1.25
RETURN_TOLERANCE = 0.006  # the lab asks for two decimals


class CaseResult(NamedTuple):
    description: str
    expected: Any
    actual: Any
    passed: bool


def format_value(value: Any) -> str:
    return f"{float(value):z.10g}" if isinstance(value, Real) else repr(value)


def report_results(results: list[CaseResult]) -> bool:
    """Print the first failed case, or the first case if none failed. Return whether all passed."""
    failures = [result for result in results if not result.passed]
    result = (failures or results)[0]
    print("Failed:" if failures else "Passed:", result.description)
    print(f"  expected {format_value(result.expected)}, actual {format_value(result.actual)}")
    return not failures


def make_agent(agent_class: type, epsilon: float = 0.3) -> demo.QLearningAgent:
    agent = agent_class(3, 4, alpha=ALPHA, gamma=GAMMA, epsilon_init=epsilon, seed=0)
    agent.q_table = np.array(Q_TABLE)
    return agent


def value(actual: Any, env: demo.GridWorld, gamma: float) -> None:
    """Compare `actual` with V*(start). The expected value is printed only after an attempt."""
    if not isinstance(actual, Real):
        print(f"Not attempted: my_value is {actual!r}, expected a number")
        return
    expected = demo.AnswerKey(env, gamma).optimum
    passed = math.isclose(actual, expected, abs_tol=RETURN_TOLERANCE)
    description = f"the return of the optimal trajectory at gamma={gamma}"
    report_results([CaseResult(description, round(expected, 4), actual, passed)])


def update(agent_class: type) -> bool:
    """Compare the Q-table after `agent_class.update` with the Q-learning update."""
    results = []
    for done, state_idx, next_state_idx, action in product([False, True], [0, 1], [2, 1], [0, 3]):
        expected = np.array(Q_TABLE)
        td_target = REWARD if done else REWARD + GAMMA * max(Q_TABLE[next_state_idx])
        expected[state_idx, action] += ALPHA * (td_target - expected[state_idx, action])
        agent = make_agent(agent_class)
        agent.update(state_idx, action, REWARD, next_state_idx, done)
        call = f"update({state_idx=}, {action=}, reward={REWARD}, {next_state_idx=}, {done=})"
        inputs = f"alpha={ALPHA}, gamma={GAMMA}, q={Q_TABLE}"
        for row, col in [(state_idx, action), *np.ndindex(expected.shape)]:  # its own entry first
            description = f"q[{row}, {col}] after {call}\n  with {inputs}"
            passed = bool(np.isclose(agent.q[row, col], expected[row, col]))
            results.append(CaseResult(description, expected[row, col], agent.q[row, col], passed))
    return report_results(results)


def future_value(agent_class: type) -> bool:
    """Compare `agent_class.future_value` with the expectation of Q under epsilon-greedy."""
    results = []
    for epsilon, state_idx in product([0.3, 0, 1], range(len(Q_TABLE))):
        action_values = Q_TABLE[state_idx]
        expected = epsilon * np.mean(action_values) + (1 - epsilon) * max(action_values)
        actual = make_agent(agent_class, epsilon).future_value(state_idx)
        passed = isinstance(actual, Real) and math.isclose(actual, expected)
        description = f"future_value({state_idx}) with {epsilon=}, q[{state_idx}]={action_values}"
        results.append(CaseResult(description, expected, actual, passed))
    return report_results(results)


def mud(muddy_env: demo.GridWorld, base_env: demo.GridWorld) -> bool:
    """Check that `muddy_env` differs from `base_env` only in the reward for entering MUD_CELLS."""
    results = []
    for state, action in product(base_env.states(), base_env.action_space):
        probability, cell, reward, done = base_env.transitions(state, action)[0]
        if cell in MUD_CELLS:
            reward = MUD_REWARD
        expected = (probability, cell, reward, done)
        actual = muddy_env.transitions(state, action)[0]
        action_name = base_env.action_names[action]
        description = f"(probability, cell, reward, done) for action {action_name} in {state}"
        results.append(CaseResult(description, expected, actual, actual == expected))
    return report_results(results)
