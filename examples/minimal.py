# /// script
# requires-python = ">=3.11"
# dependencies = ["numpy>=1.24", "matplotlib>=3.7"]
# ///
"""An MDP, Q-learning and value iteration on one page. Copy the file, edit it and run it."""

import random
from collections import defaultdict

import matplotlib.pyplot as plt
import numpy as np

SIZE = 10
START = (0, 0)  # a state is a cell (row, col), with row 0 on top
GOAL = (SIZE - 1, SIZE - 1)
TERMINAL_REWARDS = {(3, 3): -50.0, (5, 5): -50.0, (7, 7): -50.0, GOAL: 100.0}  # traps and goal
STEP_REWARD = -0.1  # for a transition into any other state
ACTIONS = [(-1, 0), (1, 0), (0, -1), (0, 1)]  # up, down, left, right
SLIP = 0.0  # probability of moving perpendicular to the action; try 0.2
GAMMA = 0.95  # discount factor
ALPHA = 0.1  # step size
EPISODES = 2000
MAX_STEPS = 500  # an episode is truncated after this many time steps
MAX_SWEEPS = 30_000  # increase it for GAMMA above 0.999
SEED = 0
assert 0 <= SLIP <= 1 and 0 <= GAMMA <= 1, f"{SLIP=}, {GAMMA=}: expected values from 0 to 1"


def transitions(state: tuple, action: int) -> list[tuple[float, tuple, float, bool]]:
    """The dynamics p(s', r | s, a): list each (probability, next state, reward, done)."""
    d_row, d_col = ACTIONS[action]
    directions = [(1 - SLIP, d_row, d_col), (SLIP / 2, d_col, -d_row), (SLIP / 2, -d_col, d_row)]
    outcomes = []
    for probability, d_row, d_col in directions:
        row = min(max(state[0] + d_row, 0), SIZE - 1)
        col = min(max(state[1] + d_col, 0), SIZE - 1)
        reward = TERMINAL_REWARDS.get((row, col), STEP_REWARD)
        if probability > 0:
            outcomes.append((probability, (row, col), reward, (row, col) in TERMINAL_REWARDS))
    return outcomes


def step(state: tuple, action: int, rng: random.Random) -> tuple[tuple, float, bool]:
    """Sample (next state, reward, done) from `transitions`."""
    outcomes = transitions(state, action)
    probabilities = [outcome[0] for outcome in outcomes]
    _, next_state, reward, done = rng.choices(outcomes, probabilities)[0]
    return next_state, reward, done


def q_learning() -> tuple[np.ndarray, list[float]]:
    """Learn from `step` alone. Return the Q-table and each episode's undiscounted return."""
    agent_rng = np.random.default_rng(SEED)
    env_rng = random.Random(SEED)
    q = np.zeros((SIZE, SIZE, len(ACTIONS)))
    epsilon = 1.0
    returns = [0.0] * EPISODES
    for episode in range(EPISODES):
        state = START
        for _ in range(MAX_STEPS):
            if agent_rng.random() < epsilon:
                action = int(agent_rng.integers(len(ACTIONS)))  # explore
            else:
                greedy_actions = np.flatnonzero(q[state] == q[state].max())
                action = int(agent_rng.choice(greedy_actions))  # exploit; ties break at random
            next_state, reward, done = step(state, action, env_rng)
            td_target = reward if done else reward + GAMMA * q[next_state].max()
            td_error = td_target - q[state][action]
            q[state][action] += ALPHA * td_error
            returns[episode] += reward
            state = next_state
            if done:
                break
        epsilon = max(0.995 * epsilon, 0.01)
    return q, returns


def backup(values: dict, state: tuple, action: int) -> float:
    """Return the expectation of r + GAMMA * V(s'), where V is `values`."""
    action_value = 0.0
    for probability, next_state, reward, done in transitions(state, action):
        next_value = 0.0 if done else values[next_state]
        action_value += probability * (reward + GAMMA * next_value)
    return action_value


def value_iteration(policy: np.ndarray | None = None) -> dict[tuple, float]:
    """Return V*. Given a `policy`, back up only its action: that is policy evaluation."""
    values = defaultdict(float, {START: 0.0})  # a state is added when a backup first reaches it
    for _ in range(MAX_SWEEPS):
        old_values = dict(values)
        for state in old_values:
            actions = range(len(ACTIONS)) if policy is None else [policy[state]]
            values[state] = max(backup(values, state, action) for action in actions)
        max_change = max(abs(values[state] - old_values[state]) for state in old_values)
        # The error is at most max_change * GAMMA / (1 - GAMMA).
        if max_change * GAMMA <= 1e-7 * (1 - GAMMA) and len(values) == len(old_values):
            return dict(values)
    raise SystemExit(f"{GAMMA=}: no convergence in {MAX_SWEEPS=}. At GAMMA=1, V can be infinite")


if __name__ == "__main__":
    q, returns = q_learning()
    plt.plot(returns, ".")
    plt.title(f"Q-learning, seed {SEED}")
    plt.xlabel("Episode")
    plt.ylabel("Return per episode (undiscounted)")
    plt.savefig("minimal.png")
    print("Wrote minimal.png")
    print(f"Learned estimate, max Q(start, a):   {q[START].max():.4f}")
    print(f"Optimal value, V*(start):            {value_iteration()[START]:.4f}")
    greedy_policy = q.argmax(axis=2)
    print(f"Value of the greedy policy at start: {value_iteration(greedy_policy)[START]:.4f}")
