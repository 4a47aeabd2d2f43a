"""The baseline for training speed: Q-learning as tutorials write it."""

import time
from collections.abc import Callable

import numpy as np

import demo

EPISODE_COUNT = 2000
MAX_STEPS = 500


class TutorialEnv:
    """The default environment of demo.py."""

    def __init__(self):
        self.size = 10
        self.goal = (9, 9)
        self.traps = [(3, 3), (5, 5), (7, 7)]
        self.deltas = {0: (-1, 0), 1: (1, 0), 2: (0, -1), 3: (0, 1)}

    def reset(self):
        self.state = (0, 0)
        return self.state

    def step(self, action):
        row_delta, col_delta = self.deltas[action]
        row = self.state[0] + row_delta
        col = self.state[1] + col_delta
        self.state = (max(0, min(self.size - 1, row)), max(0, min(self.size - 1, col)))
        if self.state == self.goal:
            return self.state, 100.0, True
        if self.state in self.traps:
            return self.state, -50.0, True
        return self.state, -0.1, False

    def get_state_index(self, state):
        return state[0] * self.size + state[1]


class TutorialAgent:
    """An epsilon-greedy Q-learning agent that calls numpy at every time step."""

    def __init__(self):
        self.q_table = np.zeros((100, 4))
        self.alpha = 0.1
        self.gamma = 0.95
        self.epsilon = 1.0

    def choose_action(self, state):
        if np.random.random() < self.epsilon:
            return np.random.randint(4)
        return np.argmax(self.q_table[state])

    def update(self, state, action, reward, next_state, done):
        td_target = reward if done else reward + self.gamma * np.max(self.q_table[next_state])
        self.q_table[state, action] += self.alpha * (td_target - self.q_table[state, action])


def measure_training_loop(seed: int, reset: Callable, step: Callable) -> float:
    """Train a TutorialAgent, and return the wall-clock seconds per time step."""
    np.random.seed(seed)
    agent = TutorialAgent()
    step_count = 0
    start_time = time.perf_counter()
    for _ in range(EPISODE_COUNT):
        state = reset()
        for _ in range(MAX_STEPS):
            action = agent.choose_action(state)
            next_state, reward, done = step(action)
            agent.update(state, action, reward, next_state, done)
            state = next_state
            step_count += 1
            if done:
                break
        agent.epsilon = max(0.01, agent.epsilon * 0.995)
    return (time.perf_counter() - start_time) / step_count


def measure_tutorial_step(seed: int) -> float:
    """Return the seconds per time step in a TutorialEnv."""
    env = TutorialEnv()

    def step(action):
        state, reward, done = env.step(action)
        return env.get_state_index(state), reward, done

    return measure_training_loop(seed, lambda: env.get_state_index(env.reset()), step)


def measure_gymnasium_step(seed: int) -> float:
    """Return the seconds per time step in Gymnasium's FrozenLake, on the same map."""
    import gymnasium

    rows = [row.replace(".", "F").replace("T", "H") for row in demo.map_rows(demo.GridWorld())]
    env = gymnasium.make(
        "FrozenLake-v1", desc=rows, is_slippery=False, reward_schedule=(100, -50, -0.1)
    )
    env.reset(seed=seed)
    return measure_training_loop(seed, lambda: env.reset()[0], lambda action: env.step(action)[:3])
