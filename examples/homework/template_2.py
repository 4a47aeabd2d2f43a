"""Homework, part 2: four more functions of reinforcement learning.

Copy this file to mine2.py, and replace each `raise NotImplementedError` with your code.
Keep the names of the functions and of their parameters. Check your work at any time:

    python -m examples.homework mine2.py

You may import numpy and add functions, also your own from template.py, whose terms are used
here too. Put your own tests under `if __name__ == "__main__":`.

    policy  the probability of each action in each state
    model   the transition that the agent observed for each state and action that it has tried
"""

import random

import numpy as np

Outcome = tuple[float, int, float, bool]  # (probability, next_state, reward, done)
Model = dict[tuple[int, int], tuple[float, int, bool]]


def policy_evaluation(
    transitions: list[list[list[Outcome]]], policy: list[list[float]], gamma: float
) -> list[float]:
    """Task 7. Return the value V of each state under a policy, as a list or a numpy array.

    `transitions` is the transition model: transitions[state][action] lists the outcomes, as
    (probability, next_state, reward, done). There are len(transitions) states, and each has
    len(transitions[0]) actions. policy[state][action] is the probability of that action.

    An outcome's value is its reward plus gamma times V[next_state]. If its done is True, its
    value is the reward alone. An action's expected value is the sum of its outcomes' values,
    each multiplied by its probability. V[state] is the sum of the actions' expected values, each
    multiplied by its probability under the policy.

    Start with every V at 0. A sweep recomputes V for each state. Sweep until the values converge:
    each must be accurate to 0.0001. gamma is above 0 and at most 0.95, so it is safe to stop when
    a sweep changes no value, up or down, by more than 0.000001.

    Example: transitions [[[(1.0, 0, 4.0, True)], [(1.0, 0, 8.0, True)]]] with the policy
    [[0.75, 0.25]] give [5], for any gamma.
    """
    raise NotImplementedError


def monte_carlo_update(
    v: np.ndarray, states: list[int], rewards: list[float], alpha: float, gamma: float
) -> None:
    """Task 8. Learn from one finished episode: change the array v, and return nothing.

    v[state] estimates the value of a state. In step t the agent was in states[t], and then got
    rewards[t]. The two lists have the same length. The return from step t is
    rewards[t] + gamma * rewards[t + 1] + gamma**2 * rewards[t + 2] + ..., up to the end.

    For each state of the episode, take the return from its first visit, and move v[state] the
    fraction alpha of the way from its old value to that return. Later visits change nothing.

    Example: states [0, 1, 0] and rewards [1, 2, 8] with gamma 0.5 give the return 4 for state 0,
    and 6 for state 1. With alpha 0.25, v = [0, 2] becomes [1, 3].
    """
    raise NotImplementedError


def n_step_targets(rewards: list[float], values: list[float], n: int, gamma: float) -> list[float]:
    """Task 9. Return the n-step target of each step of a finished episode, as a list or an array.

    values[t] estimates the value of the state in step t, and rewards[t] is the reward of that
    step. The two lists have the same length. n is at least 1, and gamma is above 0.

    The target of step t has n rewards, and then an estimate instead of all the later ones:
    rewards[t] + gamma * rewards[t + 1] + ... + gamma**(n - 1) * rewards[t + n - 1]
    + gamma**n * values[t + n]. A terminal state has the value 0, so leave out each term whose
    index is past the end of the lists.

    Example: rewards [1, 2, 8] and values [3, 5, 12] with n 2 and gamma 0.5 give [5, 6, 8].
    The first is 1 + 0.5 * 2 + 0.25 * 12.
    """
    raise NotImplementedError


def dyna_replay(
    q: np.ndarray, model: Model, n: int, alpha: float, gamma: float, rng: random.Random
) -> None:
    """Task 10. Learn from n simulated steps: change the array q, and return nothing.

    model is a dictionary {(state, action): (reward, next_state, done)}, with at least one entry.
    n can be 0.

    Do this n times: draw one entry, and make the Q-learning update of task 3 with it. Draw
    uniformly and with replacement: rng.choice(list(model)) draws a key. You may instead draw one
    of the model's states, and then one of the actions tried in it, as Dyna-Q does in the book.

    Example: the model {(0, 1): (8, 1, True)} with n 2 and alpha 0.5 moves q[0, 1] from 0 to 4,
    and then to 6.
    """
    raise NotImplementedError
