"""Train a student's functions on demo.py's environment, and evaluate the learned policy."""

import io
import random
from collections.abc import Callable
from contextlib import redirect_stdout

import numpy as np

import demo


class IndexedEnv:
    """demo.py's environment with integer states, as the template specifies."""

    def __init__(self, env: demo.GridWorld) -> None:
        self.env = env

    def reset(self) -> int:
        return self.env.get_state_index(self.env.reset())

    def step(self, action: int) -> tuple[int, float, bool]:
        state, reward, done = self.env.step(int(action))
        return self.env.get_state_index(state), reward, done


def train_and_evaluate(run_episode: Callable) -> str:
    """Train with demo.py's hyperparameters, and return its report on the greedy policy."""
    env = demo.GridWorld(seed=0)
    q = np.zeros((env.n_states, len(env.action_space)))
    rng = random.Random(0)
    # Code that prints the table in every step would otherwise exceed the time limit.
    np.set_printoptions(threshold=0, edgeitems=1)
    epsilon = demo.EPSILON_INIT
    for _ in range(demo.N_EPISODES):
        run_episode(IndexedEnv(env), q, epsilon, demo.ALPHA, demo.GAMMA, demo.MAX_STEPS, rng)
        epsilon = max(demo.EPSILON_MIN, epsilon * demo.EPSILON_DECAY)
    agent = demo.QLearningAgent(*q.shape)
    agent.q[:] = np.asarray_chkfinite(q)
    with redirect_stdout(io.StringIO()) as report:
        print(f"\nYour functions trained for {demo.N_EPISODES} episodes on demo.py's environment.")
        demo.print_grade(env, agent, demo.grade(env, agent))
    return report.getvalue().rstrip()
