"""Homework, part 1: six functions of reinforcement learning.

Copy this file to mine.py, and replace each `raise NotImplementedError` with your code.
Keep the names of the functions and of their parameters. Check your work at any time:

    python -m examples.homework mine.py

You may import numpy and add functions. Put your own tests under `if __name__ == "__main__":`.

    state, action  integers, counted from 0
    episode        the steps from a start state to a terminal state
    return         the sum of the rewards from some step on, discounted as in task 1
    q              a numpy array: q[state, action] estimates the expected return
    alpha          the learning rate: the fraction of each error that is corrected
    gamma          the discount factor: it multiplies a reward once for each step of delay
    epsilon        the probability of exploring with a random action
    done           True if this step reached a terminal state, so that no reward can follow
"""

import random
from typing import Protocol

import numpy as np

Outcome = tuple[float, int, float, bool]  # (probability, next_state, reward, done)


class Environment(Protocol):
    """The interface of `env` in task 5. There is nothing to write here."""

    def reset(self) -> int:
        """Begin an episode, and return its first state."""

    def step(self, action: int) -> tuple[int, float, bool]:
        """Take an action, and return (next_state, reward, done)."""


def discounted_return(rewards: list[float], gamma: float) -> float:
    """Task 1. Return the sum of the rewards, each discounted by its delay.

    The first reward counts in full, the second is multiplied by gamma, the third by gamma
    twice, and so on. An empty list gives 0.

    Example: rewards [1, 2, 8] with gamma 0.5 give 1 + 0.5 * 2 + 0.25 * 8 = 4.
    """
    raise NotImplementedError


def choose_action(values: np.ndarray, epsilon: float, rng: random.Random) -> int:
    """Task 2. Return an action, as an int: an index into `values`.

    `values` is one row of q. It can have any length from 1 up. Do not change it.

    With probability epsilon, explore: every action is equally likely, the best one too.
    Otherwise take the action with the largest value. If several tie for the largest value,
    each of those is equally likely.

    rng.random() gives a number from 0 up to 1, rng.randrange(n) gives one of 0 to n - 1,
    and rng.choice(items) gives one item of a list.

    Example: values [3, 7, 7] with epsilon 0 give 1 half of the time, and 2 half of the time.
    """
    raise NotImplementedError


def q_update(
    q: np.ndarray,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    done: bool,
    alpha: float,
    gamma: float,
) -> None:
    """Task 3. Learn from one step by Q-learning: change q[state, action], and return nothing.

    The target is the reward, plus gamma times the largest value in the row q[next_state].
    If done is True, the target is the reward alone, whatever that row holds.
    Move q[state, action] the fraction alpha of the way from its old value to the target.

    Example: reward 1, gamma 0.5 and the next row [4, 10] give the target 6.
    With alpha 0.25, an old value of 2 becomes 3.
    """
    raise NotImplementedError


def sarsa_update(
    q: np.ndarray,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    next_action: int,
    done: bool,
    alpha: float,
    gamma: float,
) -> None:
    """Task 4. Learn from one step by SARSA: change q[state, action], and return nothing.

    This is task 3 with one difference. Instead of the largest value of the next row, the
    target uses the value of next_action, the action that the agent will actually take there.

    Example: reward 1, gamma 0.5, the next row [4, 10] and next_action 0 give the target 3.
    With alpha 0.25, an old value of 2 becomes 2.25.
    """
    raise NotImplementedError


def run_episode(
    env: Environment,
    q: np.ndarray,
    epsilon: float,
    alpha: float,
    gamma: float,
    max_steps: int,
    rng: random.Random,
) -> float:
    """Task 5. Run one episode with Q-learning, and return the sum of its rewards, undiscounted.

    Begin with env.reset(). In each step, pick an action with choose_action, take it with
    env.step(action), learn from it with q_update, and continue from the next state.

    Stop after the step that gives done, or after max_steps steps, whichever comes first.
    Truncation at max_steps is not termination: q_update gets the `done` that env.step gave.
    """
    raise NotImplementedError


def value_iteration(transitions: list[list[list[Outcome]]], gamma: float) -> list[float]:
    """Task 6. Return the optimal value V of each state, as a list or a numpy array.

    `transitions` is the transition model: transitions[state][action] lists the outcomes, as
    (probability, next_state, reward, done). There are len(transitions) states, and each has
    len(transitions[0]) actions.

    An outcome's value is its reward plus gamma times V[next_state]. If its done is True, its
    value is the reward alone, whatever V[next_state] is. An action's expected value is the sum
    of its outcomes' values, each multiplied by its probability. V[state] is the largest expected
    value of any action.

    Start with every V at 0. A sweep recomputes V for each state. Sweep until the values converge:
    each must be accurate to 0.0001. gamma is above 0 and at most 0.95, so it is safe to stop when
    a sweep changes no value, up or down, by more than 0.000001.

    Example: transitions [[[(1.0, 1, 1.0, False)]], [[(1.0, 0, 4.0, True)]]] with gamma 0.5
    give [3, 4].
    """
    raise NotImplementedError
