# /// script
# requires-python = ">=3.11"
# dependencies = ["numpy>=1.24", "matplotlib>=3.7"]
# ///
"""Tabular Q-learning on a gridworld MDP, evaluated against the optimal solution.

Run `python demo.py`, or train and evaluate an agent in five lines:

    env = GridWorld()
    agent = QLearningAgent(env.n_states, n_actions=4, seed=0)
    history = train_agent(env, agent)
    evaluation = grade(env, agent, history)
    print(verdict(evaluation))

Each section can be read without the later ones. examples/minimal.py is a one-page version.

    sections 1 to 4  the method: agent, training loop, environment and value iteration
    sections 5 to 9  evaluation, experiments, plots, report and command line
    appendix         vectorized solver, input validation and I/O

    env      the environment, a finite Markov decision process (MDP)
    state    a cell (row, col), with row 0 on top; state_idx is its row in the Q-table
    episode  the time steps from a reset until termination (a terminal state) or truncation
    gamma    the discount factor: a reward k steps later is weighted by gamma ** k
    return   the sum of an episode's rewards: discounted in Q and V, undiscounted in the history
    Q(s, a)  the action value: the expected return after taking action a in state s
    V(s)     the state value: the expected return from s; Q* and V* are the optimal values
    r, s'    the reward and the next state of a step; max Q(s') is the largest Q in s'
    policy   an action for each state; the greedy policy takes the action with the largest Q
    alpha    the learning rate (step size): the fraction of the TD error that an update applies
    epsilon  the probability of a uniformly random action
    seed     the seed of the random number generators, which makes a run reproducible

Functions named check_... or as_... validate and convert input. A first reading can skip them, and
the imports, most of which the appendix uses.
"""

from __future__ import annotations

import sys

if sys.version_info < (3, 11):  # noqa: UP036 (must run before the imports that need 3.11)
    print("This program needs Python 3.11 or later, not", sys.version.split()[0], file=sys.stderr)
    sys.exit(2)

import argparse
import ast
import copy
import csv
import errno
import io
import json
import math
import multiprocessing
import os
import pickle
import random
import re
import shutil
import signal
import threading
import time
import warnings
import zlib
from array import array
from collections import defaultdict
from collections.abc import (
    Callable,
    Collection,
    Hashable,
    Iterable,
    Iterator,
    Mapping,
    MappingView,
    Sequence,
    Sized,
)
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from inspect import signature
from itertools import islice
from multiprocessing import resource_tracker
from multiprocessing.connection import wait
from numbers import Integral, Real
from pathlib import Path
from types import MappingProxyType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypeAlias, TypedDict

import numpy as np

if TYPE_CHECKING:  # matplotlib is slow to import, so the plot functions import it lazily
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# ==== Defaults ====

SIZE = 10  # the start is the top left cell, (0, 0)
GOAL = None  # a cell (row, col), such as (0, 9). None means the bottom right cell
TRAPS = [(3, 3), (5, 5), (7, 7)]  # a cell off the grid, or on the start or goal, is skipped
WALLS: list = []  # impassable cells, such as [(1, 0), (1, 1)]
STEP_REWARD = -0.1
GOAL_REWARD = 100.0
TRAP_REWARD = -50.0

ALPHA = 0.1
GAMMA = 0.95
EPSILON_INIT = 1.0
EPSILON_MIN = 0.01
EPSILON_DECAY = 0.995
N_EPISODES = 2000
MAX_STEPS = 500  # an episode is truncated after this many time steps

RUNS = 20  # seeds for each setting of an experiment
DECAYS = [0.99, 0.995, 0.999]  # values of epsilon_decay in the first experiment
ALPHAS = [0.05, 0.1, 0.3, 0.5]  # values of alpha in the second experiment

Array: TypeAlias = np.ndarray
Cell = tuple[int, int]
Outcome = tuple[float, Any, float, bool]  # (probability, next state, reward, done)
UNAVAILABLE = -math.inf  # the Q-value of an action that a state does not offer: no max picks it


# ==== 1. Agent ====


class QLearningAgent:
    """Tabular Q-learning with an epsilon-greedy behaviour policy and exponential epsilon decay."""

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        alpha: float = ALPHA,
        gamma: float = GAMMA,
        epsilon_init: float = EPSILON_INIT,
        epsilon_min: float = EPSILON_MIN,
        epsilon_decay: float = EPSILON_DECAY,
        seed: int | None = None,
        initial_q: float = 0.0,
    ) -> None:
        self.n_states = n_states
        self.n_actions = n_actions
        self.alpha = alpha
        self.gamma = gamma
        self.epsilon_init = epsilon_init
        self.epsilon_min = epsilon_min
        self.epsilon_decay = epsilon_decay
        self.seed = seed
        self.initial_q = initial_q
        check_agent(self)
        self.reset()

    def reset(self) -> None:
        """Reinitialize the Q-table `q`, indexed [state, action], epsilon and the generator."""
        self.q = np.full((self.n_states, self.n_actions), self.initial_q, dtype=float)
        self.epsilon = self.epsilon_init
        self.rng = make_rng("agent", self.seed)

    def choose_action(self, state_idx: int) -> int:
        """Return a random action with probability epsilon, and otherwise a greedy action."""
        if self.rng.random() < self.epsilon:
            while True:
                action = math.floor(self.rng.random() * self.n_actions)  # faster than randrange
                if self.q.item(state_idx, action) != UNAVAILABLE:
                    return action
        values = self.q[state_idx].tolist()  # for one short row, a list is faster than numpy
        best_value = max(values)
        if values.count(best_value) == 1:
            return values.index(best_value)
        best_actions = []  # break ties at random, to avoid a bias towards the first action
        for action, value in enumerate(values):
            if value == best_value:
                best_actions.append(action)
        return self.rng.choice(best_actions)

    def update(
        self, state_idx: int, action: int, reward: float, next_state_idx: int, done: bool
    ) -> None:
        """Apply the Q-learning update: Q(s,a) += alpha * (r + gamma * max Q(s') - Q(s,a)).

        By the Bellman optimality equation, Q*(s,a) is the expectation of r + gamma * max Q*(s').
        The temporal-difference (TD) target replaces that expectation with one sampled transition,
        and bootstraps: it uses the current estimate Q in place of Q*. `done` means terminated;
        the last step of a truncated episode still bootstraps.
        """
        estimate = self.q.item(state_idx, action)
        if done:
            td_target = reward  # a terminal state has value 0
        else:
            td_target = reward + self.gamma * self.future_value(next_state_idx)
        td_error = td_target - estimate
        self.q[state_idx, action] = estimate + self.alpha * td_error

    def future_value(self, state_idx: int) -> float:
        """Return the bootstrap value max Q(s'), whichever action the agent takes next.

        This makes Q-learning off-policy: the target policy is greedy, the behaviour policy is not.
        """
        return max(self.q[state_idx].tolist())

    def decay_epsilon(self) -> None:
        """Multiply epsilon by epsilon_decay, with epsilon_min as the lower bound."""
        if self.epsilon > self.epsilon_min:
            self.epsilon = max(self.epsilon * self.epsilon_decay, self.epsilon_min)

    def end_episode(self) -> None:
        """Decay epsilon. Called after every episode, terminated or truncated."""
        self.decay_epsilon()

    def estimates(self) -> Array:
        """Return the value estimate max Q(s) of each state."""
        return self.q.max(axis=1)

    def set_available_actions(self, available: Array) -> None:
        """Exclude from `q` the pairs [state, action] that are not `available`."""
        self.q[self.q == UNAVAILABLE] = self.initial_q
        self.q[~available] = UNAVAILABLE

    @property
    def q_table(self) -> Array:
        """The Q-table `q`. Assignment validates the table and converts it to floats."""
        return self.q

    @q_table.setter
    def q_table(self, table: Array) -> None:
        self.q = as_table(table, self.n_states, self.n_actions)


# ==== 2. Training loop ====


def run_episode(
    env: Environment, agent: QLearningAgent, max_steps: int, visits: list[int]
) -> tuple[float, int]:
    """Run one episode, with an update at each step. Return its undiscounted return and length.

    The episode is truncated after `max_steps`. `visits` accumulates each state's visit count.
    """
    state = env.reset()
    state_idx = env.get_state_index(state)
    episode_return = 0.0
    step_count = 0
    for step_count in range(1, max_steps + 1):  # noqa: B007 (returned below)
        action = agent.choose_action(state_idx)
        next_state, reward, done = env.step(action)
        next_state_idx = env.get_state_index(next_state)
        agent.update(state_idx, action, reward, next_state_idx, done)
        visits[state_idx] += 1
        episode_return += reward
        if done:
            break
        state_idx = next_state_idx
    agent.end_episode()
    return episode_return, step_count


def train_agent(
    env: Any,  # needs only reset, step and get_state_index: Q-learning is model-free
    agent: QLearningAgent,
    n_episodes: int = N_EPISODES,
    max_steps: int = MAX_STEPS,
    record_history: bool = True,  # record policies and Q-tables, for evaluation and plots
    verbose: bool = True,  # print progress
    checkpoint_every: int | None = None,  # episodes between checkpoints of the greedy policy
    snapshot_at: Collection[int] = (),  # episodes after which the Q-table is copied
) -> History:
    """Train `agent` in `env` for `n_episodes`, and return the History (appendix D)."""
    check_training(env, agent, n_episodes, max_steps)
    apply_action_sets(env, agent)
    recorder = Recorder(agent, n_episodes, max_steps, record_history, checkpoint_every, snapshot_at)
    visits = [0] * agent.n_states
    with cache_start_states(env), explain_index_error(agent):
        for episode in range(1, n_episodes + 1):
            episode_return, step_count = run_episode(env, agent, max_steps, visits)
            recorder.record_episode(episode, episode_return, step_count)
            if verbose:
                print_progress(recorder.history, episode, n_episodes)
    return recorder.finish_history(visits)


def greedy_policy(agent: QLearningAgent) -> Array:
    """Return argmax Q(s, a) for each state. A tie goes to the lowest action index."""
    return agent.q.argmax(axis=1)


# ==== 3. Environment ====


class GridWorld:
    """A gridworld MDP with a start state, goals, traps and walls.

    To change the dynamics, override `move_outcome` or `transitions`, not `step`: the solver reads
    the transition model from those two. For additional state variables, see examples/coin.py.
    """

    start: Any = (0, 0)
    action_space: Sequence[int] = (0, 1, 2, 3)
    action_names: Sequence[str] = ("up", "down", "left", "right")
    action_deltas: Sequence[Cell] = ((-1, 0), (1, 0), (0, -1), (0, 1))  # (row, col) offsets
    name = ""  # shown in figure captions

    def __init__(
        self,
        size: int | Sequence[int] = SIZE,  # a side length, or (rows, cols)
        start: Sequence[int] | None = None,
        goal: Collection | None = None,  # a cell, or a list of cells; [] for no goal
        traps: Collection | None = None,
        step_reward: float = STEP_REWARD,
        goal_reward: float = GOAL_REWARD,
        trap_reward: float = TRAP_REWARD,
        walls: Collection | None = None,
        terminals: Mapping[Cell, float] | None = None,  # exits: other terminal cells, with rewards
        slip: float = 0.0,  # the probability of moving perpendicular to the intended direction
        random_starts: bool = False,
        seed: int | None = None,
    ) -> None:
        self.rows, self.cols = as_shape(size)
        if start is not None:
            self.start = as_start(start, self.start)
        if goal is None:
            goal = get_default_goal(self.shape)
        if traps is None:
            traps = get_default_cells("TRAPS", TRAPS, self.shape)
        if walls is None:
            walls = get_default_cells("WALLS", WALLS, self.shape)
        self.goals = as_cells("goal", goal)
        self.traps = as_cells("traps", traps)
        self.walls = as_cells("walls", walls)
        self.exits = dict(terminals or {})
        self.step_reward = step_reward
        self.goal_reward = goal_reward
        self.trap_reward = trap_reward
        self.slip = slip
        self.random_starts = random_starts
        check_world(self)
        self.reseed(seed)

    def transitions(self, state: Cell, action: int) -> list[Outcome]:
        """Return the dynamics p(s', r | s, a) as a list of (probability, next state, reward, done).

        The intended outcome is first. `done` is True if the transition terminates the episode.
        An empty list would mean that `action` is unavailable in `state`.
        """
        if state in self.goals or state in self.traps or state in self.exits:
            return [(1.0, state, 0.0, True)]  # terminal states are absorbing
        d_row, d_col = self.action_deltas[action]
        if not self.slip:
            return [self.move_outcome(1.0, state, d_row, d_col)]
        # A slip rotates the offset by 90 degrees: down (1, 0) becomes left (0, -1) or right (0, 1).
        ahead = self.move_outcome(1 - self.slip, state, d_row, d_col)
        one_side = self.move_outcome(self.slip / 2, state, d_col, -d_row)
        other_side = self.move_outcome(self.slip / 2, state, -d_col, d_row)
        return [ahead, one_side, other_side]

    def move_outcome(self, probability: float, state: Cell, d_row: int, d_col: int) -> Outcome:
        """Return (probability, next state, reward, done) for the offset (d_row, d_col)."""
        row = state[0] + d_row
        col = state[1] + d_col
        cell = (row, col)
        off_grid = row < 0 or row >= self.rows or col < 0 or col >= self.cols
        if off_grid or cell in self.walls:
            cell = state  # the move is blocked
        if cell in self.goals:
            return probability, cell, self.goal_reward, True
        if cell in self.traps:
            return probability, cell, self.trap_reward, True
        if cell in self.exits:
            return probability, cell, self.exits[cell], True
        return probability, cell, self.step_reward, False

    def reset(self) -> Cell:
        """Start an episode, and return its initial state."""
        self.state = self.sample_start_state() if self.random_starts else self.start
        self.done = False
        return self.state

    def step(self, action: int) -> tuple[Cell, float, bool]:
        """Take an action, and return (next state, reward, done)."""
        if self.done:
            raise ValueError("step() was called after the episode terminated: call reset()")
        if action not in self.action_space:
            raise ValueError(f"action must be one of {self.action_space}, not {action!r}")
        outcomes = self.transitions(self.state, action)
        if len(outcomes) == 1:
            _, next_state, reward, done = outcomes[0]
        else:
            _, next_state, reward, done = self.pick_outcome(outcomes)
        self.state = next_state
        self.done = done
        return next_state, reward, done

    def pick_outcome(self, outcomes: list[Outcome]) -> Outcome:
        """Sample one of `outcomes` according to their probabilities."""
        sample = self.rng.random()
        total = 0.0
        for outcome in outcomes:
            total += outcome[0]
            if sample < total:
                return outcome
        if not outcomes:
            raise ValueError(f"the action is unavailable in state {self.state!r}")
        return outcomes[-1]  # rounding can leave the cumulative probability just below 1

    def get_state_index(self, state: Cell) -> int:
        """Return the row of `state` in a Q-table: its index in row-major order."""
        row, col = state
        return row * self.cols + col

    # ---- State space, properties and text maps ----

    start_state_cache: dict | None = None  # a dict only inside `cache_start_states`

    def reseed(self, seed: int | None) -> None:
        """Seed a new random number generator, and return to the start state."""
        self.rng = make_rng("world", seed)
        self.state = self.start
        self.done = False

    def states(self) -> list[Cell]:
        """Return the nonterminal states that are reachable from the start."""
        return sorted(self.to_tabular_model().state_at.values())

    def to_tabular_model(self, include_unreachable: bool = False) -> Model:
        """Return the dynamics of the states that are reachable from the start, as arrays."""
        check_world(self)
        roots = list(get_start_distribution(self))
        if include_unreachable and len(self.start) == 2:
            roots += sorted(set(np.ndindex(self.shape)).difference(self.walls, self.terminals))
        model = enumerate_transitions(self, roots)
        check_on_grid("transitions", model.state_at.values(), self)
        return model

    def sample_start_state(self) -> Cell:
        """Sample uniformly from `states()`. During training, each layout is searched only once."""
        states_by_layout = {} if self.start_state_cache is None else self.start_state_cache
        layout = (self.start, *map(frozenset, [self.walls, self.goals, self.traps, self.exits]))
        if layout not in states_by_layout:
            states_by_layout[layout] = self.states()
        return self.rng.choice(states_by_layout[layout])

    def describe_step_reward(self) -> str:
        return f"step reward {self.step_reward:g}"

    @property
    def n_states(self) -> int:
        return self.rows * self.cols

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.cols

    @property
    def size(self) -> int | tuple[int, int]:
        """The side length of a square grid, otherwise (rows, cols)."""
        return self.rows if self.rows == self.cols else self.shape

    @property
    def goal(self) -> Cell | None:
        """The goal, or None. Of several goals, the one with the smallest (row, col)."""
        return min(self.goals, default=None)

    @property
    def terminals(self) -> Mapping[Cell, float]:
        """A read-only mapping from each terminal cell (exit, trap or goal) to its reward."""
        traps = dict.fromkeys(self.traps, self.trap_reward)
        goals = dict.fromkeys(self.goals, self.goal_reward)
        return MappingProxyType(self.exits | traps | goals)

    @classmethod
    def from_text(cls, text: str | Sequence[str], **kwargs: Any) -> Self:
        """Build an environment from a map, as in GridWorld.from_text("S..G", slip=0.2)."""
        layout = read_map(text)
        env = cls(**layout, **kwargs)
        check_reachable(env)
        return env

    def symbol(self, cell: Cell) -> str:
        """Return the map symbol of `cell`, or its reward if it is an exit."""
        if cell in self.exits:
            return f"{self.exits[cell]:+.15g}"
        cells_by_symbol = {"#": self.walls, "G": self.goals, "T": self.traps, "S": {self.start[:2]}}
        for symbol, cells in cells_by_symbol.items():
            if cell in cells:
                return symbol
        return "."

    def __str__(self) -> str:
        """Return the map as text."""
        return "\n".join(map_rows(self))


# ==== 4. Value iteration ====


def plain_value_iteration(env: Any, gamma: float, sweeps: int = 1000) -> dict[Any, float]:
    """Approximate V* by `sweeps` sweeps of value iteration. Appendix B is the vectorized solver.

    The Bellman optimality equation defines V*(s) as the maximum over actions of the expected
    r + gamma * V*(s'). A sweep applies this backup to every state. Starting from V = 0, k sweeps
    give the optimal expected return over a horizon of k steps, which approaches V*.
    """
    states = read_model(env).state_at.values()  # validates `transitions`
    values = dict.fromkeys([*env.states(), *states], 0.0)
    for _ in range(sweeps):
        new_values = dict(values)
        for state in states:
            action_values = []
            for action in env.action_space:
                outcomes = env.transitions(state, action)
                action_value = 0.0 if outcomes else UNAVAILABLE
                for probability, next_state, reward, done in outcomes:
                    next_value = 0.0 if done else values.get(next_state, 0.0)
                    action_value += probability * (reward + gamma * next_value)
                action_values.append(action_value)
            new_values[state] = max(action_values)
        values = new_values
    return values


# ==== 5. Evaluation ====

RETURN_WINDOW = 100  # episodes in a reported mean return
MAX_OUTCOME_ROWS = 10  # in the report's table of terminal outcomes
MAX_OUTCOME_STEPS = 100_000  # the longest horizon of that table


class AnswerKey:
    """The optimal solution of an environment at one gamma, against which policies are graded."""

    def __init__(self, env: Environment, gamma: float) -> None:
        check_gamma(gamma)
        self.env = env
        self.gamma = gamma
        self.start_distribution = get_start_distribution(env)
        self.model = check_env(env)
        self.states = self.model.states
        self.starts = np.array([env.get_state_index(state) for state in self.start_distribution])
        for state, state_idx in zip(self.start_distribution, self.starts, strict=True):
            if self.model.state_at.get(state_idx) != state:
                raise InputError(f"start state {state!r} must be a nonterminal state of states()")
        self.start_probabilities = np.array(list(self.start_distribution.values()))
        self.start = int(self.starts[self.start_probabilities.argmax()])  # the most probable one
        values, self.best = solve_mdp(self.model, gamma)
        self.q_table = backup(self.model, values, gamma)
        self.values = self.q_table.max(axis=1)
        self.optimum = self.compute_start_mean(self.values)
        # A smaller value may be rounding error.
        self.noise = TIE_TOLERANCE * abs(self.model.rewards[self.model.available]).max()

    def compute_start_mean(self, values: Array) -> float:
        """Return the expectation of `values` over the start distribution."""
        return float(self.start_probabilities @ values[self.starts])

    def find_visited_states(self, policy: Array) -> Array:
        """Return the states that `policy` can visit from a start state."""
        return find_descendants(follow(self.model, policy), self.starts)

    def start_value(self, policy: Array) -> float:
        """Return the exact value of `policy` at the start."""
        return self.evaluate_from_start(policy)[0]

    def evaluate_from_start(self, policy: Array) -> tuple[float, Array]:
        """Return the exact value of `policy` at the start, and the states that it can visit."""
        chain = follow(self.model, policy)
        visited = find_descendants(chain, self.starts)
        value = self.compute_start_mean(compute_policy_values(chain, self.gamma, visited))
        return min(value, self.optimum), visited  # rounding must not exceed V*

    def wrong_states(self, policy: Array) -> list[int]:
        """Return the states whose action is suboptimal, or postpones a reward indefinitely."""
        is_suboptimal = ~self.best[np.arange(len(policy)), policy]
        if self.gamma == 1:  # a cycle can have action gaps of 0, and yet never collect V*
            chain = follow(self.model, policy)
            terminates = chain.termination_probabilities[:, 0] > 0
            is_exit = terminates | is_suboptimal | (abs(self.values) <= self.noise)
            is_suboptimal |= ~can_reach(chain, is_exit)
        return self.states[is_suboptimal[self.states]].tolist()

    def find_optimal_states(self, policy: Array, states: Array) -> Array:
        """Return those of `states` in which the value of `policy` equals V*."""
        chain = follow(self.model, policy)
        is_below = np.zeros(chain.n_states, dtype=bool)
        is_below[self.wrong_states(policy)] = True
        if self.gamma > 0:
            is_below = can_reach(chain, is_below)
        states = states[~is_below[states]]
        # Action gaps that each count as a tie can accumulate over a very long episode.
        values = compute_policy_values(chain, self.gamma, find_descendants(chain, states))
        tolerance = self.noise + 100 * TIE_TOLERANCE * abs(self.values).max()
        return states[(self.values - values <= tolerance)[states]]

    def is_optimal(self, policy: Array) -> bool:
        """Return whether the value of `policy` equals V* in each start state."""
        return len(self.find_optimal_states(policy, self.starts)) == len(self.starts)


def resolve_solution(
    env: Environment, agent: QLearningAgent, key: AnswerKey | None = None
) -> AnswerKey:
    """Return `key` if it still describes `env` at the agent's gamma. Otherwise solve the MDP."""
    validate_q_table(env, agent)
    model = tabulate_env(env)
    if (
        key
        and key.env is env
        and key.gamma == agent.gamma
        and key.start_distribution == get_start_distribution(env)
        and is_same_model(key.model, model)
    ):
        check_env(env, key.model)  # `step` may have been edited
    else:
        key = AnswerKey(env, agent.gamma)
        check_unchanged(model, key.model)  # check_env calls reset, which may alter the dynamics
    restrict_actions(agent, model)
    return key


def recheck_solution(
    solution: AnswerKey, agent: QLearningAgent, checks_step: bool = True
) -> AnswerKey:
    """Return the solution to grade against after training, which must not alter the dynamics."""
    check_unchanged(solution.model, tabulate_env(solution.env))
    has_same_start = solution.start_distribution == get_start_distribution(solution.env)
    if agent.gamma != solution.gamma or not has_same_start:  # training may change either
        return AnswerKey(solution.env, agent.gamma)
    if checks_step:  # `step` may diverge from the model late in training
        check_env(solution.env, solution.model)
    return solution


class Grade(TypedDict):
    """The evaluation of a greedy policy. A start value is a mean over the start distribution."""

    optimal: bool  # whether the policy is optimal from each start state
    start_value: float  # the policy's true value at the start state
    optimum: float  # V* at the start state
    gap: float  # optimum - start_value
    estimate: float  # the agent's value estimate at the start state: max Q
    can_end: bool  # whether an episode can terminate under the policy
    episodes: int  # the number of episodes in the history
    converged_episode: int | None  # the first episode from which the policy stayed optimal
    break_even_episode: int | None  # the first episode with a positive moving average of returns
    optimal_cells: int  # the number of states with an optimal action
    free_cells: int  # the number of reachable nonterminal states
    wrong_cells: list[Cell]  # the states with a suboptimal action
    path: list[Cell]  # the trajectory in which each step has its first listed outcome
    path_steps: int
    outcome: str  # how that trajectory ends: goal, trap, exit or loop
    optimal_states: int  # the number of states in which the policy's value equals V*
    start_count: int  # the number of start states
    max_steps: int  # the step limit in training


def grade(
    env: Environment,
    agent: QLearningAgent,
    history: History | None = None,
    key: AnswerKey | None = None,
) -> Grade:
    """Evaluate the agent's greedy policy against V*. Pass `key` to reuse a solution."""
    return compute_grade(env, agent, history, resolve_solution(env, agent, key))


def compute_grade(
    env: Environment, agent: QLearningAgent, history: History | None, solution: AnswerKey
) -> Grade:
    """Evaluate the greedy policy against a `solution` that is known to match `env`."""
    policy = greedy_policy(agent)
    optimal = solution.is_optimal(policy)
    visited = solution.find_visited_states(policy)
    start_value = solution.optimum if optimal else solution.start_value(policy)
    suboptimal_states = [solution.model.state_at[state] for state in solution.wrong_states(policy)]
    path = extract_optimal_path(env, agent)
    returns = history["episode_rewards"] if history else []
    recent_means = moving_average(returns, RETURN_WINDOW)[RETURN_WINDOW - 1 :]
    positive_at = np.flatnonzero(recent_means > 0)
    converged = find_convergence_episode(solution, policy, history) if optimal and history else None
    return Grade(
        optimal=optimal,
        start_value=start_value,
        optimum=solution.optimum,
        gap=solution.optimum - start_value,
        estimate=solution.compute_start_mean(agent.estimates()),
        can_end=bool(solution.model.termination_probabilities[visited, policy[visited]].any()),
        episodes=len(returns),
        converged_episode=converged,
        break_even_episode=int(positive_at[0]) + RETURN_WINDOW if positive_at.size else None,
        optimal_cells=len(solution.states) - len(suboptimal_states),
        free_cells=len(solution.states),
        wrong_cells=suboptimal_states,
        path=path,
        path_steps=len(path) - 1,
        outcome=classify_path(env, policy, path),
        optimal_states=len(solution.find_optimal_states(policy, solution.states)),
        start_count=len(solution.starts),
        max_steps=history["max_steps"] if history else MAX_STEPS,
    )


def find_convergence_episode(solution: AnswerKey, policy: Array, history: History) -> int | None:
    """Return the episode from which `policy` stayed optimal, by reverting its recorded changes."""
    final_checkpoint: Any = history["policy_checkpoints"].get(len(history["episode_rewards"]), [])
    if not np.array_equal(policy, final_checkpoint):
        return None  # the history belongs to a different policy
    policy = policy.copy()
    visited = set(solution.find_visited_states(policy).tolist())
    for episode, (states, previous_actions) in reversed(history["policy_changes"].items()):
        policy[states] = previous_actions
        if visited.isdisjoint(states.tolist()):
            continue  # actions in unreachable states do not affect the start value
        if not solution.is_optimal(policy):
            return episode
        visited = set(solution.find_visited_states(policy).tolist())
    return 0


def extract_optimal_path(env: Environment, agent: QLearningAgent) -> list[Cell]:
    """Return the greedy trajectory without slips, up to termination or a repeated state."""
    policy = greedy_policy(agent)
    starts = get_start_distribution(env)
    state = max(starts, key=starts.__getitem__)
    path = [state]
    visited = set()
    done = False
    while not done and state not in visited:
        visited.add(state)
        _, state, _, done = list_outcomes(env, policy, state)[0]  # the intended outcome
        path.append(state)
    return path


def list_outcomes(env: Environment, policy: Array, state: Any) -> list[Outcome]:
    """Return the possible outcomes of the action that `policy` takes in `state`."""
    action = int(policy[env.get_state_index(state)])
    return [outcome for outcome in env.transitions(state, action) if outcome[0]]


def classify_terminal_state(env: Any, state: Any) -> str:
    """Return "goal" or "trap" for such a cell of a grid, and otherwise "exit"."""
    for name in ("goal", "trap"):
        if isinstance(state, tuple) and state[:2] in getattr(env, f"{name}s", ()):
            return name
    return "exit"


def classify_path(env: Any, policy: Array, path: list[Cell]) -> str:
    """Return how the last transition of `path` ends: "goal", "trap", "exit" or "loop"."""
    _, state, _, done = list_outcomes(env, policy, path[-2])[0]
    return classify_terminal_state(env, state) if done else "loop"


def build_outcome_indicators(solution: AnswerKey, policy: Array, chain: Model) -> dict[str, Array]:
    """Return, for each terminal outcome, its probability in one step from each state of `chain`."""
    indicators: dict[str, Array] = defaultdict(partial(np.zeros, (chain.n_states, 1)))
    for state_idx in find_descendants(chain, solution.starts):
        outcomes = []
        if chain.termination_probabilities[state_idx, 0]:
            outcomes = list_outcomes(solution.env, policy, chain.state_at[state_idx])
        for probability, state, _, done in outcomes:
            label = classify_terminal_state(solution.env, state)
            if label == "exit":
                label = f"terminal state {state}"
            if label not in indicators and len(indicators) >= MAX_OUTCOME_ROWS:
                label = "other terminal states"
            if done:
                indicators[label][state_idx] += probability
    return indicators


def compute_outcome_probabilities(
    solution: AnswerKey, policy: Array, max_steps: int
) -> dict[str, Array]:
    """Return, for each way an episode ends, its probability [within `max_steps`, with no limit]."""
    chain = follow(solution.model, policy)
    visited = find_descendants(chain, solution.starts)
    probabilities = {}
    for label, rewards in sorted(build_outcome_indicators(solution, policy, chain).items()):
        # The probability of an outcome is the value, at gamma = 1, of a reward of 1 for it.
        indicator_chain = chain.with_rewards(rewards)
        limited = np.zeros(chain.n_states)
        for _ in range(max_steps):
            previous = limited
            limited = sweep_values(indicator_chain, previous, 1, sweeps=1)
            if (limited - previous).max() < ROUNDING_ERROR:
                break
        unlimited = np.full(chain.n_states, np.nan)
        with suppress(InputError):  # leaving some region is too improbable for a float
            unlimited = compute_policy_values(indicator_chain, 1, visited)
        probabilities[label] = np.array([*map(solution.compute_start_mean, [limited, unlimited])])
    probabilities["truncated or endless"] = np.maximum(np.ones(2) - sum(probabilities.values()), 0)
    return probabilities


# ==== 6. Experiments ====


@dataclass(frozen=True)
class Setting:
    """One training configuration of an experiment."""

    agent_class: type[QLearningAgent] = QLearningAgent
    agent: dict[str, Any] = field(default_factory=dict)  # kwargs for agent_class
    training: dict[str, Any] = field(default_factory=dict)  # kwargs for train_agent
    env: Environment | None = None  # overrides the experiment's environment

    def get_identity(self) -> tuple:
        """Return a key for finding duplicates. Two environments are the same only by identity."""
        return self.agent_class, self.agent, self.training, id(self.env)

    def make_agent(self, env: Any, seed: int) -> QLearningAgent:
        return self.agent_class(env.n_states, len(env.action_space), seed=seed, **self.agent)


class Run(Grade):
    """The evaluation and the learning curves of one setting on one seed."""

    seed: int
    about: list[str]  # caption phrases: the environment and the hyperparameters
    final_reward: float  # the mean return of the last RETURN_WINDOW episodes
    steps: int  # total time steps
    rewards: Array  # the undiscounted return of each episode
    lengths: Array
    checkpoints: list[int]  # the episodes at which the next three fields were recorded
    epsilons: Array
    start_values: Array  # the greedy policy's true value at the start state
    estimates: Array  # the agent's value estimate at the start state


Runs = list[Run]


def run_experiment(
    env: Environment,
    settings: Mapping[Any, Setting],
    runs: int = RUNS,
    seed: int = 0,
    jobs: int | None = 1,  # worker processes; None for one per core
) -> dict[Any, Runs]:
    """Train each setting on the same `runs` seeds, starting at `seed`. Return {label: runs}."""
    check_number("seed", seed, SEED)
    distinct = validate_settings(settings, runs)
    solutions = {}  # one per environment and gamma
    tasks = []
    for setting in distinct:
        setting_env = env if setting.env is None else setting.env
        check_members(setting_env, "reset", "step", "reseed")
        gamma = setting.make_agent(setting_env, seed).gamma
        if (id(setting_env), gamma) not in solutions:
            solutions[id(setting_env), gamma] = AnswerKey(setting_env, gamma)
        solution = solutions[id(setting_env), gamma]
        tasks += [
            partial(run_seed, setting_env, setting, solution, seed + run_index, run_index == 0)
            for run_index in range(runs)
        ]
    all_runs = run_in_parallel(tasks, jobs, "run")
    if jobs != 1 and not uses_fork():
        # A spawned worker imports every module afresh, so it misses what the caller has changed.
        for task, run in zip(tasks[::runs], all_runs[::runs], strict=True):
            if not is_same_run(task(), run):
                all_runs = run_in_parallel(tasks, 1, "run")
                break
    identities = [setting.get_identity() for setting in distinct]
    results = {}
    for label, setting in settings.items():
        first_index = identities.index(setting.get_identity()) * runs
        results[label] = all_runs[first_index : first_index + runs]
    return results


def is_same_run(first: Any, second: Any) -> bool:
    curves = ["rewards", "lengths", "epsilons", "estimates", "start_values"]
    return all(np.array_equal(first[name], second[name], equal_nan=True) for name in curves)


def validate_settings(settings: Mapping[Any, Setting], runs: int) -> list[Setting]:
    """Check the run count and the total episode count, and return the distinct settings."""
    check_number("runs", runs, RUN_COUNT)
    distinct: list[Setting] = []
    for setting in settings.values():
        if not setting.training.get("record_history", True):
            raise InputError("record_history must be True in an experiment, not False")
        if setting.get_identity() not in map(Setting.get_identity, distinct):
            distinct.append(setting)
    total = runs * sum(setting.training.get("n_episodes", N_EPISODES) for setting in distinct)
    if total > MAX_EXPERIMENT_EPISODES:
        raise InputError(
            f"--runs and --episodes give {total:,} episodes,"
            f" expected at most {MAX_EXPERIMENT_EPISODES:,}"
        )
    return distinct


def run_seed(env: Any, setting: Setting, solution: AnswerKey, seed: int, is_first: bool) -> Run:
    """Train and evaluate `setting` on one seed, and restore the state of `env`."""
    agent = setting.make_agent(env, seed)
    with preserve_env_state(env):
        env.reseed(seed)
        transitions = env.transitions
        is_grid = hasattr(env, "move_outcome")  # a grid's `step` recomputes its transitions
        if is_grid:
            env.transitions = cache(transitions)  # saves a quarter of the training time
        history = train_agent(env, agent, **{"verbose": False, **setting.training})
        if is_grid:
            env.transitions = transitions
        solution = recheck_solution(solution, agent, checks_step=is_first)
        evaluation = compute_grade(env, agent, history, solution)
    policies = history["policy_checkpoints"]
    return Run(
        **evaluation,
        seed=seed,
        about=describe_training(env, agent, setting.agent),
        final_reward=float(np.mean(history["episode_rewards"][-RETURN_WINDOW:])),
        steps=sum(history["episode_lengths"]),
        rewards=np.array(history["episode_rewards"]),
        lengths=np.array(history["episode_lengths"], dtype=np.int32),
        checkpoints=list(policies),
        epsilons=np.array(epsilons_after(history))[list(policies)],
        start_values=compute_start_values(solution, policies.values()),
        estimates=np.array(
            [*map(solution.compute_start_mean, history["estimate_checkpoints"].values())]
        ),
    )


def epsilons_after(history: History) -> list[float]:
    """Return epsilon after 0, 1, 2, ... episodes."""
    return [*history["epsilon_history"], history["final_epsilon"]]


def compute_start_values(solution: AnswerKey, policies: Iterable[Array]) -> Array:
    """Return each policy's start value, re-evaluating only if a reachable action has changed."""
    values = []
    visited = solution.starts
    previous_actions = np.array(-1)  # in the `visited` states
    for policy in policies:
        if (policy[visited] != previous_actions).any():
            value, visited = solution.evaluate_from_start(policy)
            previous_actions = policy[visited]
        values.append(value)
    return np.array(values)


class Summary(TypedDict):
    """Statistics of one setting's runs. Each _ci95 is a 95% confidence interval's half-width."""

    runs: int
    optimal_runs: int
    can_end_runs: int
    left_out_runs: int  # runs with an infinite gap, which final_gap excludes
    converged_episode: float | None  # the median over the optimal runs
    final_gap: float | None
    final_gap_ci95: float | None
    estimate: float | None
    estimate_ci95: float | None
    final_reward: float | None
    final_reward_ci95: float | None
    steps: float | None
    steps_ci95: float | None


# The Summary fields that are means over runs, with their format specs.
MEAN_FORMATS = {"final_gap": "z.3g", "estimate": "z.2f", "final_reward": "z.2f", "steps": ",.0f"}


def summarise(runs: Runs) -> Summary:
    """Return the counts, means and confidence intervals of one setting's `runs`."""
    converged = [run["converged_episode"] for run in runs if run["converged_episode"] is not None]
    gaps = [run["gap"] for run in runs if math.isfinite(run["gap"])]
    summary: Any = {
        "runs": len(runs),
        "optimal_runs": sum(run["optimal"] for run in runs),
        "can_end_runs": sum(run["can_end"] for run in runs),
        "left_out_runs": len(runs) - len(gaps),
        "converged_episode": float(np.median(converged)) if converged else None,
    }
    for name in MEAN_FORMATS:
        samples: Any = gaps if name == "final_gap" else [run.get(name) for run in runs]
        summary[name], summary[f"{name}_ci95"] = compute_confidence_interval(samples)
    return summary


def compute_confidence_interval(samples: Sequence[float]) -> tuple[float | None, float | None]:
    """Return the mean and its 95% confidence half-width, each None if `samples` are too few."""
    sample_count = len(samples)
    if sample_count == 0:
        return None, None
    if sample_count == 1:
        return float(samples[0]), None
    if math.isclose(min(samples), max(samples), rel_tol=TIE_TOLERANCE):
        return float(samples[0]), 0.0  # equal up to rounding error
    mean = math.fsum(samples) / sample_count
    variance = sum((sample - mean) * (sample - mean) for sample in samples) / (sample_count - 1)
    return mean, get_t_quantile(sample_count - 1) * math.sqrt(variance / sample_count)


def get_t_quantile(degrees_of_freedom: int) -> float:
    """Return the 0.975 quantile of Student's t distribution, to within 0.2%."""
    if degrees_of_freedom <= 2:
        return 12.706 if degrees_of_freedom == 1 else 4.303
    coefficients = [1.96, 2.372, 2.823, 2.556, 1.59]
    return sum(
        coefficient / degrees_of_freedom**power for power, coefficient in enumerate(coefficients)
    )


def moving_average(series: Sequence[float] | Array, window: int) -> Array:
    """Return the trailing mean of `series` over `window` entries, or fewer at the beginning."""
    totals = np.cumsum(series, dtype=float)
    totals[window:] = totals[window:] - totals[:-window]
    counts = np.minimum(np.arange(1, len(totals) + 1), window)
    return totals / counts


# ==== 7. Plots ====
#
# A plot_... function returns a figure or draws on the given axes, and saves nothing.
# To add a curve, call ax.plot(x, y) in the function that draws the panel, such as
# plot_training_rewards. pyplot does not manage these figures, so plt.plot does not affect them.

# A colour-blind-safe palette, after Okabe and Ito.
BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
VERMILION = "#D55E00"
PINK = "#CC79A7"
SKY = "#56B4E9"
YELLOW = "#F0E442"
GREY = "#606060"
PALETTE = [BLUE, ORANGE, GREEN, VERMILION, PINK, SKY, GREY, "#882255"]
LINE_STYLES = ["-", "-.", ":"]  # for more settings than colours

POINTS_PER_INCH = 72  # figure sizes are in inches; font sizes and line widths are in points
MIN_FONT_SIZE = 6
LETTER_WIDTH = 0.64  # the width of a digit, as a fraction of the font size
CAPTION_LETTER_WIDTH = 0.54  # the same ratio for caption text
FIGURE_WIDTH = 13  # of a figure of learning curves
CURVE_HEIGHT = 4  # of one learning-curve panel, including its labels
CURVE_POINTS = 200


def new_figure(
    title: str, about: Sequence[str], count: int, cols: int, panel: tuple[float, float]
) -> tuple[Figure, list[Axes]]:
    """Return a figure and `count` axes, each of size `panel` in inches. `about` is the caption."""
    from matplotlib.figure import Figure  # not from pyplot, which would keep every figure alive
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    rows = math.ceil(count / cols)
    width = cols * panel[0]
    height = rows * panel[1] + 1.4  # plus the title, the caption and the legend
    layout = ConstrainedLayoutEngine(h_pad=0.08, w_pad=0.1)
    figure = Figure((width, height), dpi=100, layout=layout)
    # IPython's rich display hook, for notebooks.
    figure._repr_png_ = partial(encode_figure, figure)  # type: ignore[attr-defined]
    caption = " · ".join(about)
    font_size = min(11, POINTS_PER_INCH * width / (CAPTION_LETTER_WIDTH * len(caption) + 1))
    style: Any = {"ha": "center", "va": "top", "parse_math": False}  # user text is not mathtext
    title_size = min(15, POINTS_PER_INCH * width / (LETTER_WIDTH * len(title) + 1))
    figure.suptitle(f"{title}\n", size=title_size, weight="bold", **style)
    figure.text(0.5, 1 - 0.38 / height, caption, size=font_size, color=GREY, **style)
    return figure, [figure.add_subplot(rows, cols, n + 1) for n in range(count)]


def encode_figure(figure: Figure, file_format: str = "png") -> bytes:
    """Render `figure` to bytes in `file_format`. No display is required."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a missing glyph is drawn as a box
        layout = figure.get_layout_engine()
        if layout:  # otherwise savefig draws the figure twice to compute the layout
            layout.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(buffer, format=file_format)
    return buffer.getvalue()


def add_key(figure: Figure, columns: int = 6) -> None:
    """Add one legend below `figure`, for the labelled artists of all its axes."""
    entries: dict[str, Any] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    legend = figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)
    for text in legend.get_texts():
        text.set_parse_math(False)


def resolve_axes(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new pyplot figure if it is None."""
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(layout="constrained")
    return ax


# ---- Maps ----

SQUARE = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])  # corners, as (x, y)


def get_map_panel_size(env: GridWorld) -> tuple[float, float]:
    """Return the (width, height) of a map panel in inches, including its labels."""
    width = 4.7 if max(env.shape) <= 20 else 6.2
    return width, 1 + (width - 0.7) * np.clip(env.rows / env.cols, 0.35, 1)


def get_cell_size(env: GridWorld, ax: Axes) -> float:
    """Return the side length of a drawn cell, in points."""
    box = ax.get_window_extent()
    pixels = min(box.width / env.cols, box.height / env.rows)
    return pixels * POINTS_PER_INCH / ax.figure.dpi


def draw_grid(env: GridWorld, ax: Axes, title: str, model: Model | None = None) -> list[Cell]:
    """Draw the map of `env`, and return the displayed states (see `select_displayed_states`).

    If `env` has a method decorate(ax), it draws extra features and returns the cells it filled.
    """
    ax.set_xlim(-0.5, env.cols - 0.5)
    ax.set_ylim(env.rows - 0.5, -0.5)  # row 0 on top: the only flip of the y axis
    ax.locator_params(nbins=5, integer=True, min_n_ticks=1)
    ax.set_box_aspect(np.clip(env.rows / env.cols, 1 / 16, 16))
    ax.set_title(title, y=1, parse_math=False)
    ax.set(xlabel="Column", ylabel="Row")
    if len(env.start) > 2:
        variables = ", ".join(map(str, env.start[2:]))
        ax.set_xlabel(f"Column\nstate (row, col, {variables}), where reachable", parse_math=False)
    model = model or tabulate_env(env)
    nonterminals = {state[:2] for state in model.state_at.values()}
    terminals = find_terminal_cells(env, model)
    terminals = {cell: terminals[cell] for cell in terminals.keys() - nonterminals}
    terminals.update(env.terminals)
    exits = terminals.keys() - env.goals - env.traps
    negative_exits = {cell for cell in exits if terminals[cell] < 0}
    decorated = env.decorate(ax) if hasattr(env, "decorate") else ()
    for collection in ax.collections:
        collection.set_zorder(1.2)  # keep decorations below a path
    unreachable = set(np.ndindex(env.shape)).difference(
        nonterminals, terminals, env.walls, decorated
    )
    # Thick edges keep the start and the goal visible in a large grid.
    fill_cells(ax, [env.start], "none", "S: start", ec=VERMILION, lw=2.5, clip_on=False)
    fill_cells(ax, env.goals, ORANGE, "G: goal", ec=ORANGE, lw=2, clip_on=False)
    fill_cells(ax, env.traps, PINK, "T: trap")
    fill_cells(ax, exits - negative_exits, YELLOW, "exit")
    fill_cells(ax, negative_exits, VERMILION, "exit with negative reward")
    fill_cells(ax, env.walls, GREY, "wall")
    fill_cells(ax, unreachable, "white", "unreachable", hatch="////")
    for cell, reward in terminals.items():
        label = f"{reward:+g}" if cell in exits else env.symbol(cell)
        font_size = min(14, get_cell_size(env, ax) / (LETTER_WIDTH * (len(label) + 0.5)))
        if font_size >= MIN_FONT_SIZE:
            write_in_cell(ax, cell, label, size=font_size, weight="bold")
    return select_displayed_states(env, model)


def find_terminal_cells(env: GridWorld, model: Model) -> dict[Cell, float]:
    """Return each cell in which an episode can terminate, with the reward for entering it."""
    rewards = {}
    for position, action in np.argwhere(model.termination_probabilities[model.states]).tolist():
        outcomes = env.transitions(model.state_at[model.states[position]], action)
        for probability, next_state, reward, done in outcomes:
            if done and probability:
                rewards[next_state[:2]] = reward
    return rewards


def select_displayed_states(env: GridWorld, model: Model) -> list[Cell]:
    """Return one state per cell: that with the start's state variables, or else the nearest."""
    displayed: dict[Cell, Cell] = {}
    for state in model.state_at.values():
        if state[2:] == env.start[2:] or state[:2] not in displayed:
            displayed[state[:2]] = state
    return sorted(displayed.values())


def fill_cells(ax: Axes, cells: Collection[Cell], color: str, label: str, **style: Any) -> None:
    """Fill `cells` with `color`. The legend shows `label` only if `cells` is not empty."""
    if cells:
        shapes = draw_shapes(ax, sorted(cells), SQUARE[np.newaxis])
        shapes.set(facecolor=color, label=label, zorder=2, **style)


def draw_shapes(ax: Axes, cells: list[Cell], shapes: Array) -> Any:
    """Draw the polygons `shapes` in each cell. Their vertices are relative to the cell's centre."""
    from matplotlib.collections import PolyCollection

    vertices: Any = np.concatenate([shapes + (col, row) for row, col, *_ in cells])
    line_width = min(0.4, 100 / len(cells))  # on a large map, thicker lines would hide the colours
    collection = PolyCollection(vertices, edgecolor=GREY, linewidth=line_width)
    return ax.add_collection(collection, autolim=False)


def write_in_cell(ax: Axes, cell: Sequence[float], text: str, **style: Any) -> None:
    row, col = cell[:2]
    ax.text(col, row, text, ha="center", va="center_baseline", in_layout=False, **style)


def draw_heatmap(env: GridWorld, ax: Axes, cells: list[Cell], values: Array, **scale: Any) -> Any:
    """Colour `cells` by `values`, which is indexed by state. Return the image."""
    grid = np.full(env.shape, np.nan)
    for cell in cells:
        grid[cell[:2]] = values[env.get_state_index(cell)]
    if get_cell_size(env, ax) >= MIN_FONT_SIZE:  # borders would obscure smaller cells
        draw_shapes(ax, cells, SQUARE[np.newaxis]).set_facecolor("none")
    return ax.imshow(grid, aspect="auto", interpolation="nearest", **scale)


def add_colorbar(ax: Axes, image: Any, label: str = "State value") -> None:
    """Add a colour bar for `image` to the right of `ax`. `label` names the quantity."""
    colorbar_ax = ax.inset_axes((1.03, 0, 0.04, 1))
    ax.figure.colorbar(image, cax=colorbar_ax, format="%g", label=label).minorticks_off()


def choose_text_colors(image: Any, values: Array) -> Array:
    """Return black or white for each value, whichever contrasts with its colour in `image`."""
    luma = image.to_rgba(values) @ (0.3, 0.59, 0.11, 0)
    return np.where(luma < 0.5, "white", "black")


def choose_number_format(largest: float) -> str:
    """Return a format spec that shows about three significant digits of `largest`."""
    for limit, format_spec in [(0.1, "z.2g"), (9.9, "z.2f"), (999, "z.1f")]:
        if largest < limit:
            return format_spec
    return "z.0f"


def plot_values(
    env: GridWorld,
    values: Array,
    ax: Axes | None = None,
    title: str = "V",
    room: float = 0.96,  # the maximum width of a label, as a fraction of the cell width
    model: Model | None = None,  # of `env`, if it is already built
    **scale: Any,  # vmin, vmax and cmap
) -> Axes:
    """Draw `values`, indexed by state, as a heatmap, with numeric labels if they fit."""
    ax = resolve_axes(ax)
    cells = draw_grid(env, ax, title, model)
    image = draw_heatmap(env, ax, cells, values, **{"cmap": "YlGnBu", **scale})
    displayed = np.array([values[env.get_state_index(cell)] for cell in cells])
    format_spec = choose_number_format(np.abs(image.get_clim()).max())
    labels = [format(value, format_spec).removesuffix(".0") for value in displayed]
    fitting_size = room * get_cell_size(env, ax) / LETTER_WIDTH  # for a label of one character
    font_size = min(24, fitting_size / max(4, *map(len, labels)))
    if font_size >= MIN_FONT_SIZE:
        colors = choose_text_colors(image, displayed)
        for cell, value, label, color in zip(cells, displayed, labels, colors, strict=True):
            if value and not float(label):  # a nonzero value must not look like 0
                label = format(value, ".2g" if fitting_size > 80 else ".1g")
            write_in_cell(
                ax, cell, label, size=min(font_size, fitting_size / len(label)), color=color
            )
    return ax


def plot_qvalue_heatmap(
    env: GridWorld, q_table: Array, ax: Axes | None = None, title: str = "max Q", **scale: Any
) -> Axes:
    """Draw max Q for each cell. `scale` may give vmin and vmax."""
    check_finite(q_table.max(axis=1))
    return plot_values(env, q_table.max(axis=1), ax, title, **scale)


def get_action_directions(env: GridWorld) -> Array:
    """Return each action's (x, y) direction in a plot, or (0, 0) if it has no action delta."""
    directions = np.zeros((len(env.action_space), 2))
    for action, (d_row, d_col) in zip(env.action_space, env.action_deltas, strict=False):
        directions[action] = (d_col, d_row)
    return directions / max(1, abs(directions).max())


def draw_arrows(
    env: GridWorld, ax: Axes, cells: Sequence[Cell], actions: Any, tail: float, tip: float
) -> Any:
    """Draw an arrow for each cell's action. `tail` and `tip` are offsets from the cell's centre."""
    centres = np.reshape([(col, row) for row, col, *_ in cells], (-1, 2))  # as (x, y)
    directions = get_action_directions(env)[list(actions)]
    x, y = (centres + tail * directions).T
    dx, dy = ((tip - tail) * directions).T
    head: Any = {"width": min((tip - tail) / 3, 0.12), "headlength": 3, "headaxislength": 2.7}
    # "xy" uses data coordinates, so the arrows follow the inverted y axis.
    return ax.quiver(x, y, dx, dy, angles="xy", units="xy", scale=1, zorder=3, **head)


def plot_optimal_policy(
    env: GridWorld, q_table: Array, ax: Axes | None = None, model: Model | None = None
) -> Axes:
    """Draw the greedy policy as arrows: green where max Q > 0, and grey elsewhere."""
    check_finite(q_table.max(axis=1))
    ax = resolve_axes(ax)
    cells = draw_grid(env, ax, "Greedy policy (green: max Q > 0)", model)
    q = q_table[[env.get_state_index(cell) for cell in cells]]
    arrows = draw_arrows(env, ax, cells, q.argmax(axis=1), tail=-0.35, tip=0.35)
    arrows.set_color(np.where(q.max(axis=1) > 0, GREEN, "darkgrey"))
    return ax


def get_action_polygons(env: GridWorld) -> Array:
    """Return the (x, y) vertices of each action's polygon, relative to the cell's centre."""
    directions = get_action_directions(env)
    if sorted(directions.tolist()) == [[-1, 0], [0, -1], [0, 1], [1, 0]]:
        # A triangle joins the centre to the two corners on the action's side.
        return np.array([[(0, 0), (x - y, y - x), (x + y, y + x)] for x, y in directions]) / 2
    # Any other action set gets one square per action, in a 3x3 layout.
    return (SQUARE + directions[:, np.newaxis]) / 3


def draw_action_values(env: GridWorld, ax: Axes, cells: list[Cell], q_table: Array) -> Any:
    """Colour each action's polygon by Q(s, a). Return the polygons, ordered by cell and action."""
    q = np.ma.masked_invalid(q_table[[env.get_state_index(cell) for cell in cells]].ravel())
    limit = 1.2 * (abs(q).max() or 1)  # the darkest shades are hard to tell apart
    polygons = draw_shapes(ax, cells, get_action_polygons(env))
    polygons.set(array=q, cmap="BrBG", clim=(-limit, limit))
    return polygons


def plot_path_on_grid(
    env: GridWorld,
    path: Sequence[Cell],
    ax: Axes | None = None,
    title: str = "Greedy path",
    model: Model | None = None,
) -> Axes:
    """Draw `path`, with a cross at its last state if that closes a loop."""
    ax = resolve_axes(ax)
    has_loop = path[-1] in path[:-1]
    length = "a loop" if has_loop else format_count(len(path) - 1, "step")
    draw_grid(env, ax, f"{title}: {length}", model)
    rows, cols = np.transpose([state[:2] for state in path])
    ax.plot(cols, rows, "o-", color=BLUE, lw=2, ms=min(6, get_cell_size(env, ax) / 4), zorder=1.5)
    if len(env.start) > 2:
        ax.set_xlabel("Column")  # a path includes all values of the state variables
    if has_loop:
        ax.plot(cols[-1], rows[-1], "X", color=VERMILION, ms=11, clip_on=False, zorder=4)
    return ax


# ---- Single run. A given `solution` must be that of `env` as it now is ----


def plot_q_vs_episodes(
    env: GridWorld, agent: QLearningAgent, history: History, solution: AnswerKey | None = None
) -> Figure:
    """Plot max Q at each snapshot, followed by V*, on a shared colour scale."""
    solution = solution or resolve_solution(env, agent)
    epsilons = epsilons_after(history)
    tables = {}
    for episode, table in history["q_table_snapshots"].items():
        tables[f"After episode {episode} (ε = {epsilons[episode]:.3f})"] = table
    tables["Optimal value V*"] = solution.q_table
    values = np.array([table[solution.states].max(axis=1) for table in tables.values()])
    caption = describe_run(env, agent, history)
    figure, axes = new_figure(
        "Value propagation: max Q", caption, len(tables), 3, get_map_panel_size(env)
    )
    for ax, (title, table) in zip(axes, tables.items(), strict=True):
        plot_qvalue_heatmap(
            env, table, ax, title, model=solution.model, vmin=values.min(), vmax=values.max()
        )
    add_colorbar(ax, ax.images[0])
    add_key(figure)
    return figure


def plot_training_rewards(history: History, ax: Axes | None = None) -> Axes:
    """Draw the undiscounted return of each episode, and its moving average."""
    ax = resolve_axes(ax)
    rewards = np.array(history["episode_rewards"])
    episodes = sample_episodes(len(rewards), 10 * CURVE_POINTS)
    window = choose_smoothing_window(len(rewards))
    ax.plot(episodes, rewards[episodes - 1], ".", color=BLUE, ms=4, alpha=0.4)
    ax.plot(episodes, moving_average(rewards, window)[episodes - 1], color="black")
    label_curves(ax, PANELS["rewards"], f"Episode (line: {window}-episode moving average)")
    ax.set_ylabel(Y_LABELS["rewards"])
    return ax


def plot_overview(
    env: GridWorld, agent: QLearningAgent, history: History, solution: AnswerKey | None = None
) -> Figure:
    """Plot the return per episode, the greedy policy and its result, with the verdict as title."""
    solution = solution or resolve_solution(env, agent)
    evaluation = compute_grade(env, agent, None, solution)
    caption = describe_run(env, agent, history)
    figure, (left, middle, right) = new_figure(
        verdict(evaluation), caption, 3, 3, get_map_panel_size(env)
    )
    plot_training_rewards(history, left)
    plot_optimal_policy(env, agent.q, middle, solution.model)
    if solution.model.is_stochastic:  # no single path represents the policy
        chain = follow(solution.model, greedy_policy(agent))
        values = compute_policy_values(chain, solution.gamma)
        plot_values(env, values, right, PANELS["start_values"], model=solution.model)
        add_colorbar(right, right.images[0])
    else:
        plot_path_on_grid(env, evaluation["path"], right, model=solution.model)
    add_key(figure)
    return figure


def plot_learned_vs_exact(
    env: GridWorld, agent: QLearningAgent, history: History, solution: AnswerKey | None = None
) -> Figure:
    """Plot Q(s, a), the value error max Q - V*, and the visit counts."""
    solution = solution or resolve_solution(env, agent)
    caption = describe_run(env, agent, history)
    figure, (left, middle, right) = new_figure(
        "Learned and optimal values", caption, 3, 3, get_map_panel_size(env)
    )

    cells = draw_grid(env, left, "Learned action values", solution.model)
    add_colorbar(left, draw_action_values(env, left, cells, agent.q), "Q(s, a)")

    draw_grid(env, middle, "Value error", solution.model)
    error = agent.q.max(axis=1) - solution.values
    limit = 1.3 * max(abs(error[solution.states]).max(), 1e-6)  # dark shades would hide the crosses
    image = draw_heatmap(env, middle, cells, error, cmap="RdBu_r", clim=(-limit, limit))
    add_colorbar(middle, image, "max Q − V*")
    suboptimal = {
        solution.model.state_at[state] for state in solution.wrong_states(greedy_policy(agent))
    }
    rows, cols = np.reshape([state[:2] for state in cells if state in suboptimal], (-1, 2)).T
    marker_size = min(get_cell_size(env, middle) / 2.5, 12)
    label = f"suboptimal action: {len(rows)} of {len(cells)} states"
    middle.plot(cols, rows, "x", color="black", ms=marker_size, mew=marker_size / 6, label=label)

    draw_grid(env, right, "State visits", solution.model)
    visits = history["visit_counts"]
    scale = {"cmap": "Purples", "norm": "log", "vmin": 1, "vmax": max(visits.max(), 10)}
    add_colorbar(right, draw_heatmap(env, right, cells, visits, **scale), "Visit count (log scale)")
    add_key(figure)
    return figure


def plot_without_solution(env: GridWorld, agent: QLearningAgent, history: History) -> Figure:
    """Plot the returns, max Q and the greedy policy, for an environment that fails `check_env`."""
    caption = describe_run(env, agent, history)
    figure, (left, middle, right) = new_figure(
        "Training results (no optimal solution available)", caption, 3, 3, get_map_panel_size(env)
    )
    plot_training_rewards(history, left)
    model = tabulate_env(env, include_unreachable=True)
    plot_qvalue_heatmap(env, agent.q, middle, model=model)
    plot_optimal_policy(env, agent.q, right, model)
    add_key(figure)
    return figure


# ---- Multiple runs ----

PANELS = {  # the title of the panel for each curve of a Run
    "epsilons": "Exploration rate",
    "rewards": "Return per episode",
    "lengths": "Episode length",
    "start_values": "True value of the greedy policy",
    "estimates": "Value estimate",
}
Y_LABELS = {
    "epsilons": "ε",
    "rewards": "Undiscounted return",
    "lengths": "Length (time steps)",
    "start_values": "Expected discounted return",
    "estimates": "Estimated value of the start state",
}


def choose_smoothing_window(n_episodes: int) -> int:
    """Return the moving-average window: a fortieth of `n_episodes`, and at least 1."""
    return max(1, n_episodes // 40)


def sample_episodes(n_episodes: int, max_count: int) -> Array:
    """Return at most `max_count` episode numbers, evenly spaced from 1 to `n_episodes`."""
    return np.linspace(1, n_episodes, min(n_episodes, max_count)).round().astype(int)


def label_curves(ax: Axes, title: str, xlabel: str) -> None:
    ax.set(title=title, xlabel=xlabel, axisbelow=True)
    ax.locator_params(axis="x", nbins=5, integer=True)
    ax.grid(color="#E6E6E6")


def draw_mean_curve(
    ax: Axes, x: Any, curves: Any, index: int, label: str, upper_bound: float = math.inf
) -> None:
    """Draw the mean of curves[run][x] and its 95% confidence interval, in the style `index`.

    Non-finite values are excluded from the mean. The interval is clipped at `upper_bound`.
    """
    if not np.isfinite(curves).all():
        ax.set_ylabel("Policy value (non-finite runs excluded)")
    columns = [column[np.isfinite(column)].tolist() for column in np.transpose(curves)]
    mean, half_width = np.array(
        [compute_confidence_interval(column) for column in columns], dtype=float
    ).T
    color = PALETTE[index % len(PALETTE)]
    style = LINE_STYLES[index // len(PALETTE) % len(LINE_STYLES)]
    ax.plot(x, mean, style, color=color, marker="o" if len(x) < 12 else "", label=label)
    upper = np.minimum(mean + half_width, upper_bound)
    ax.fill_between(x, mean - half_width, upper, color=color, alpha=0.2, linewidth=0)


def draw_panel(
    ax: Axes, results: Mapping[Any, Runs], name: str, panel: str, smooth: int | None = None
) -> None:
    """Draw `panel`, a key of PANELS, with a curve for each value of the parameter `name`."""
    window = smooth or choose_smoothing_window(
        min(runs[0]["episodes"] for runs in results.values())
    )
    optima = {f"{runs[0]['optimum']:.9g}" for runs in results.values()}
    xlabel = "Episode"
    ax.set_ylabel(Y_LABELS[panel])
    for index, (value, runs) in enumerate(results.items()):
        curves: Any = [run.get(panel) for run in runs]
        x = np.array(runs[0]["checkpoints"])
        if panel in ("rewards", "lengths"):  # recorded per episode, not per checkpoint
            x = sample_episodes(runs[0]["episodes"], CURVE_POINTS)
            curves = [moving_average(curve, window)[x - 1] for curve in curves]
            if window > 1:
                xlabel = f"Episode ({window}-episode moving average)"
        optimum = runs[0]["optimum"]
        upper_bound = optimum if panel == "start_values" else math.inf
        draw_mean_curve(ax, x, curves, index, format_curve_label(name, value, runs), upper_bound)
        if panel in ("start_values", "estimates"):
            draw_optimum(ax, optimum, "black" if len(optima) == 1 else ax.lines[-1].get_color())
    label_curves(ax, PANELS[panel], xlabel)
    clip_low_outliers(ax)


def draw_optimum(ax: Axes, optimum: float, color: Any = "black") -> None:
    ax.axhline(optimum, color=color, ls="--", lw=1.2, label=f"V* = {optimum:z.4g}")


def format_curve_label(name: str, value: Any, runs: Runs) -> str:
    """Return a legend label. A `value` that starts with a letter, such as SARSA, omits `name`."""
    label = f"{value}: {sum(run['optimal'] for run in runs)}/{len(runs)} optimal runs"
    return label if label[0].isalpha() or not name else f"{name} = {label}"


def clip_low_outliers(ax: Axes) -> None:
    """Raise the lower y limit if early outliers would compress the rest of the curves."""
    curves = [np.asarray(line.get_ydata()) for line in ax.lines]
    final_values = [curve[-1] for curve in curves]
    limit = 4 * np.nanmax(np.abs(final_values))
    if limit > 0 and np.nanmin(np.concatenate(curves)) < -2 * limit:
        ax.set_ylim(-limit, np.nanmax([ax.dataLim.y1, *final_values]) + limit / 20)
        ax.set_ylabel(f"{ax.get_ylabel()}\n(lower values clipped)".strip())


def plot_comparison(
    results: Mapping[Any, Runs],
    name: str,
    panels: Sequence[str] = ("rewards", "start_values"),
    smooth: int | None = None,
) -> Figure:
    """Plot `panels`, keys of PANELS, with a curve for each value of the parameter `name`."""
    if not results:
        raise InputError("results is empty, expected the runs of at least one setting")
    if not panels or not set(panels) <= PANELS.keys():
        raise InputError(f"panels must be one or more of {', '.join(PANELS)}, not {panels!r}")
    if smooth is not None:
        check_number("smooth", smooth, COUNT)
    cols = 2 if len(panels) == 4 else min(len(panels), 3)
    size = (FIGURE_WIDTH / cols, CURVE_HEIGHT)
    caption = describe_runs(results)
    figure, axes = new_figure(f"Effect of {name}", caption, len(panels), cols, size)
    for ax, panel in zip(axes, panels, strict=True):
        draw_panel(ax, results, name.removeprefix("the "), panel, smooth)
    add_key(figure, columns=3)
    return figure


def plot_epsilon_comparison(results: Mapping[Any, Runs]) -> Figure:
    panels = ["epsilons", "rewards", "lengths", "start_values"]
    return plot_comparison(results, "the ε decay", panels)


def plot_learning_rate_comparison(results: Mapping[Any, Runs]) -> Figure:
    return plot_comparison(results, "the learning rate α")


# ==== 8. Report ====

COLUMNS = {  # the columns of an experiment's table, with their definitions
    "optimal": "runs whose greedy policy is optimal from the start state",
    "terminating": "runs whose greedy policy can reach a terminal state",
    "optimal since": "the episode from which the policy stayed optimal (median of optimal runs)",
    "V*": "the optimal value of the start state",
    "gap": "V* minus the true value of the greedy policy",
    "estimate": "the agent's value estimate at the start state",
    "final return": f"the mean undiscounted return of the last {RETURN_WINDOW} episodes (or fewer)",
    "time steps": "the total number of time steps in a run",
}


def format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def describe_env(env: Any) -> list[str]:
    """Return caption phrases for the name and the parameters of `env`."""
    name = getattr(env, "name", "")
    if not name and type(env) is not GridWorld:
        name = type(env).__name__
    if not hasattr(env, "describe_step_reward"):
        return [str(name), format_count(env.n_states, "state")]
    phrases = [f"{env.rows}x{env.cols} grid {name}".strip(), env.describe_step_reward()]
    if env.goals:
        phrases.append(f"goal {env.goal_reward:g}")
    if env.traps or env.trap_reward != TRAP_REWARD:
        phrases.append(f"trap {env.trap_reward:g}")
    if env.slip:
        phrases.append(f"slip {env.slip:g}")
    if env.random_starts:
        phrases.append("random starts")
    return phrases


def describe_training(
    env: Environment, agent: QLearningAgent, kwargs: Mapping[str, Any]
) -> list[str]:
    """Return caption phrases for the active hyperparameters, including a subclass's `kwargs`."""
    settings = {"α": agent.alpha, "γ": agent.gamma, "ε": agent.epsilon_init}
    if agent.epsilon_decay < 1 and agent.epsilon_init > agent.epsilon_min:
        settings |= {"ε decay": agent.epsilon_decay, "ε_min": agent.epsilon_min}
    if agent.initial_q != 0:
        settings["Q₀"] = agent.initial_q
    for name, value in kwargs.items():
        if name not in signature(QLearningAgent).parameters:
            settings[name.replace("_", " ").strip()] = value
    phrases = [f"{name} = {value}".removesuffix(".0") for name, value in settings.items()]
    agent_name = type(agent).__name__.removesuffix("Agent").replace("QLearning", "Q-learning")
    return [*describe_env(env), agent_name, *phrases]


def describe_run(env: Environment, agent: QLearningAgent, history: History) -> list[str]:
    """Return the caption for a figure of one run."""
    lengths = history["episode_lengths"]
    phrases = [*describe_training(env, agent, {}), format_count(len(lengths), "episode")]
    if max(lengths) == history["max_steps"]:
        phrases.append(f"step limit {max(lengths)}")
    return [*phrases, f"seed {agent.seed}"]


def describe_runs(results: Mapping[Any, Runs]) -> list[str]:
    """Return the caption phrases that all runs of an experiment share."""
    all_runs = [run for runs in results.values() for run in runs]
    phrases = [
        text for text in all_runs[0]["about"] if all(text in run["about"] for run in all_runs)
    ]
    max_length = max(run["lengths"].max() for run in all_runs)
    if {run["max_steps"] for run in all_runs} == {max_length}:
        phrases.append(f"step limit {max_length}")
    return [*phrases, describe_seeds({run["seed"] for run in all_runs})]


def describe_seeds(seeds: Collection[int]) -> str:
    if len(seeds) == 1:
        return f"one run (seed {min(seeds)})"
    return f"mean of seeds {min(seeds)}-{max(seeds)}, 95% confidence interval"


def print_world(env: Environment, gamma: float) -> None:
    """Print the parameters and the map of `env`."""
    say(", ".join([*describe_env(env), f"gamma {gamma:g}"]), str(env), "")


def verdict(marks: Grade) -> str:
    """Return one line: from which states the policy is optimal, its true value and its estimate."""
    evaluation = marks
    start = "every start state" if evaluation.get("start_count", 1) > 1 else "the start state"
    details = f"true value {evaluation['start_value']:z.6g}, estimate {evaluation['estimate']:z.6g}"
    if not evaluation["optimal"]:
        details += f", V* {evaluation['optimum']:z.6g}"
    if "optimal_states" in evaluation:  # the JSON record omits it
        details += "; it attains V* in {optimal_states} of {free_cells} states".format(**evaluation)
    negation = "" if evaluation["optimal"] else "not "
    return f"The learned policy is {negation}optimal from {start} ({details})"


def print_grade(
    env: Environment, agent: QLearningAgent, marks: Grade, solution: AnswerKey | None = None
) -> None:
    """Print the verdict, the measurements behind it, and the Q-values of the first states."""
    evaluation = marks
    solution = solution or resolve_solution(env, agent)
    policy = greedy_policy(agent)
    start = f"in {solution.model.state_at[solution.start]}"
    if len(solution.starts) > 1:
        start = f"(mean over {len(solution.starts)} start states)"
    lines = {
        "Start value": f"{evaluation['start_value']:z.6f} {start}; V* is {solution.optimum:z.6f}",
        "Gap": f"{evaluation['gap']:.6g}",
        "Optimal action": f"in {evaluation['optimal_cells']} of {evaluation['free_cells']} states",
    }
    if not evaluation["optimal"] and evaluation["gap"] < 1e-9:
        lines["Gap"] = "below 1e-9, but the policy takes a suboptimal action"
    has_single_path = not solution.model.is_stochastic and len(solution.starts) == 1
    if has_single_path:
        lines["Greedy path"] = describe_path(marks)
    if getattr(env, "random_starts", False):
        lines["Random starts"] = describe_random_starts(solution, policy)
    if evaluation["converged_episode"] is not None:
        stable_count = format_count(
            evaluation["episodes"] - evaluation["converged_episode"], "episode"
        )
        lines["Optimal"] = (
            f"for the last {stable_count}, since episode {evaluation['converged_episode']}"
        )
    if evaluation["episodes"] >= RETURN_WINDOW:
        episode = evaluation["break_even_episode"]
        break_even = f"first above 0 at episode {episode}" if episode else "never above 0"
        lines["Mean return"] = f"of the last {RETURN_WINDOW} episodes: {break_even}"
    say(f"\n{verdict(evaluation)}.", *[f"  {name:16}{text}" for name, text in lines.items()])
    if not has_single_path:
        print_outcomes(
            solution, policy, min(evaluation.get("max_steps", MAX_STEPS), MAX_OUTCOME_STEPS)
        )
    if agent.n_actions <= 10:  # a wider table would wrap
        rows = [["Q in state", *get_action_labels(env), "V*"]]
        for state_idx, state in islice(solution.model.state_at.items(), 4):
            values = [*agent.q[state_idx], solution.values[state_idx]]
            rows.append([str(state), *[f"{value:z.4f}".replace("-inf", "-") for value in values]])
        print_columns(rows)


def describe_path(evaluation: Grade) -> str:
    if evaluation["outcome"] == "loop":
        return "a loop; never terminates"
    steps = format_count(evaluation["path_steps"], "step")
    return f"{steps}; terminates in the {evaluation['outcome']} at {evaluation['path'][-1]}"


def describe_random_starts(solution: AnswerKey, policy: Array) -> str:
    """Describe the value of `policy` over all states, since an episode can start in any."""
    states = solution.states
    values = compute_policy_values(follow(solution.model, policy), solution.gamma)[states]
    optima = solution.values[states]
    text = f"mean value {values.mean():z.6g}, mean V* {optima.mean():z.6g}"
    count = len(states) - len(solution.find_optimal_states(policy, states))
    if count:
        text += f"; suboptimal from {count} start states, by up to {(optima - values).max():z.3g}"
    return text


def print_outcomes(solution: AnswerKey, policy: Array, max_steps: int) -> None:
    """Print the exact probability of each way in which an episode under `policy` can end."""
    rows = [["Probability of", f"within {format_count(max_steps, 'step')}", "with no limit"]]
    for label, probabilities in compute_outcome_probabilities(solution, policy, max_steps).items():
        rows.append([label, *[f"{probability:.6f}" for probability in probabilities]])
    print_columns(rows)


def get_action_labels(env: Environment) -> list[str]:
    """Return each action's name, or "action N" if `env.action_names` has none for it."""
    names = dict(enumerate(getattr(env, "action_names", ())))
    return [str(names.get(action, f"action {action}")) for action in env.action_space]


def print_columns(rows: Sequence[Sequence[str]]) -> None:
    """Print a blank line, and then `rows` in right-aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    say("", *["   ".join(map(str.rjust, row, widths)) for row in rows])


def format_interval(numbers: Iterable[float | None], format_spec: str) -> str:
    """Format (mean, half-width) as "mean +/- half-width", omitting a value that is None."""
    formatted = [format(number, format_spec) for number in numbers if number is not None]
    return " +/- ".join(formatted) or "-"


def format_table_row(runs: Runs) -> dict[str, str]:
    """Return one setting's entry in each of the COLUMNS."""
    summary: Any = summarise(runs)
    entries = [
        f"{summary['optimal_runs']}/{len(runs)}",
        f"{summary['can_end_runs']}/{len(runs)}",
        format_interval([summary["converged_episode"]], ".0f"),
        f"{runs[0]['optimum']:z.4g}",
    ]
    for name, format_spec in MEAN_FORMATS.items():
        entries.append(format_interval([summary[name], summary[f"{name}_ci95"]], format_spec))
    row = dict(zip(COLUMNS, entries, strict=True))
    if summary["left_out_runs"]:
        row["gap"] += (
            f" (excluding {format_count(summary['left_out_runs'], 'run')} with no finite value)"
        )
    return row


def print_table(name: str, results: Mapping[Any, Runs], explained: Collection = ()) -> list[str]:
    """Print a row per setting, and define the columns not in `explained`. Return the columns."""
    rows = {str(label): format_table_row(runs) for label, runs in results.items()}
    all_runs = [run for runs in results.values() for run in runs]
    is_redundant = {
        "terminating": all(run["can_end"] for run in all_runs),
        "optimal since": not any(run["optimal"] for run in all_runs),
        "gap": all(run["optimal"] for run in all_runs),
    }
    columns = [column for column in COLUMNS if not is_redundant.get(column)]
    lines = [[label, *[row[column] for column in columns]] for label, row in rows.items()]
    print_columns([[name, *columns], *lines])
    for column in columns:
        if column not in explained:
            say(f"  {column}: {COLUMNS[column]}")
    if not explained:
        say("  +/-: the 95% confidence interval of the mean over runs")
    return columns


def print_summary(evaluation: Grade, history: History, summaries: Mapping[str, list]) -> None:
    """Print the main measurements of the single run and of each experiment."""
    episodes = format_count(evaluation["episodes"], "episode")
    steps = format_count(sum(history["episode_lengths"]), "time step")
    say("\nSummary", f"  Trained for {episodes} ({steps}) in {history['training_time']:.2f} s.")
    say(f"  {verdict(evaluation)}.")
    for parameter, rows in summaries.items():
        counts = [f"{row['optimal_runs']}/{row['runs']} at {row['value']:g}" for row in rows]
        say(f"  Optimal runs by {parameter}: {', '.join(counts)}.")


def as_grid(env: GridWorld, model: Model, entries: Any, end: Any = None) -> list[list]:
    """Return entries[state] as a grid, with `end` in terminal cells and None if unreachable."""
    grid: list[list] = [[None] * env.cols for _ in range(env.rows)]
    for row, col in env.terminals:
        grid[row][col] = end
    for state in select_displayed_states(env, model):
        grid[state[0]][state[1]] = entries[env.get_state_index(state)]
    return grid


def build_env_record(env: GridWorld) -> dict[str, object]:
    return {
        "shape": env.shape,
        "map": map_rows(env),
        "start": env.start,
        "slip": env.slip,
        "step_reward": env.step_reward,
        "goal_reward": env.goal_reward,
        "trap_reward": env.trap_reward,
        "actions": get_action_labels(env),
    }


def build_run_record(
    env: GridWorld, agent: QLearningAgent, evaluation: Grade, solution: AnswerKey
) -> dict:
    """Return the JSON record of the environment, its optimal solution and the learned policy."""
    values = as_grid(env, solution.model, solution.values, end=0.0)
    policy = as_grid(env, solution.model, greedy_policy(agent))
    omitted = ("optimal_states", "start_count", "max_steps")  # not part of schema version 2
    learned = {name: value for name, value in evaluation.items() if name not in omitted}
    return {
        "schema_version": 2,
        "world": build_env_record(env),
        "exact": {"start_value": solution.optimum, "values": values, "q_table": solution.q_table},
        "learned": {**learned, "policy": policy, "q_table": agent.q},
    }


def to_json(record: Mapping[str, object]) -> bytes:
    """Serialize `record` as strict JSON, with null in place of inf and nan."""
    text = json.dumps(record, default=lambda value: value.tolist())
    strict = json.loads(text, parse_constant=lambda _: None)
    return f"{json.dumps(strict, indent=1)}\n".encode()


# ==== 9. Command line ====

RUN_FIGURES = {
    "qvalue_heatmap_evolution.png": plot_q_vs_episodes,
    "training_results_overview.png": plot_overview,
    "learned_vs_exact.png": plot_learned_vs_exact,
}
COMPARISON_FIGURES = ["epsilon_comparison.png", "learning_rate_comparison.png"]


def main(argv: Sequence[str] | None = None) -> None:
    parser = make_parser(__doc__, [*OTHER_FLAGS, *FLAGS])
    add_number_flag(parser, "runs", whole(0, 10_000), RUNS, "runs per setting; 0 skips experiments")
    add_number_flag(parser, "decays", RATE, DECAYS, "epsilon decays to compare", nargs="+")
    add_number_flag(parser, "alphas", RATE, ALPHAS, "learning rates to compare", nargs="+")
    parser.add_argument("--output", type=Path, help="JSON file for the results")
    run_command(parser, run_demo, argv)


def run_demo(args: argparse.Namespace) -> None:
    """Train, evaluate and plot one agent, and then run the experiments."""
    env = make_env_from_args(args)
    setting = make_setting_from_args(args)
    agent = setting.make_agent(env, args.seed)
    settings = build_comparison_settings(setting, args)

    # Validate all input before training starts.
    check_training(env, agent, args.episodes, args.max_steps)
    if args.runs:
        validate_settings(settings, args.runs)
    figures = [args.image_dir / name for name in [*RUN_FIGURES, *COMPARISON_FIGURES]]
    check_outputs([*figures, args.output], args.map)

    history = None
    try:
        solution = AnswerKey(env, agent.gamma)
        history = train_with_report(env, agent, args)
        solution = recheck_solution(solution, agent)
        evaluation = compute_grade(env, agent, history, solution)
    except NoExactAnswer:  # training and plotting need no optimal solution
        history = history or train_with_report(env, agent, args)
        png = render_png(plot_without_solution, env, agent, history)
        write_atomically(args.image_dir / "training_rewards.png", png)
        raise
    print_grade(env, agent, evaluation, solution)
    history["policy_changes"].clear()  # large after a long run, and unused by the plots
    plots = [partial(plot, env, agent, history, solution) for plot in RUN_FIGURES.values()]
    save_figures(args, RUN_FIGURES, plots)

    summaries = compare_decays_and_alphas(env, settings, args) if args.runs else {}
    if args.output:
        record = build_run_record(env, agent, evaluation, solution)
        run_options = select_args(args, "initial_q", "random_starts", "seed", "runs")
        record["settings"] = setting.agent | setting.training | run_options
        record["experiments"] = summaries
        write_atomically(args.output, to_json(record))
    print_summary(evaluation, history, summaries)


def train_with_report(env: GridWorld, agent: QLearningAgent, args: argparse.Namespace) -> History:
    """Print the environment, and train `agent` in it with progress output."""
    print_world(env, agent.gamma)
    for name, cells, placed in [("TRAPS", TRAPS, env.traps), ("WALLS", WALLS, env.walls)]:
        skipped = sorted(as_cells(name, cells) - placed)
        if args.map is None and skipped:
            say(f"Skipped {name} {skipped}: outside the grid, or on the start or a goal", "")
    return train_agent(env, agent, args.episodes, args.max_steps)


def build_comparison_settings(base_setting: Setting, args: argparse.Namespace) -> dict:
    """Return the settings of both experiments, keyed by (hyperparameter, value)."""
    settings = {}
    experiments = [("DECAYS", "epsilon_decay", args.decays), ("ALPHAS", "alpha", args.alphas)]
    for name, parameter, values in experiments:
        if not (np.iterable(values) and list(values)):
            raise InputError(f"{name} must be a non-empty list of numbers, not {values!r}")
        for value in values:
            check_number(f"each value in {name}", value, RATE)
            settings[parameter, value] = replace(
                base_setting, agent={**base_setting.agent, parameter: value}
            )
    return settings


def compare_decays_and_alphas(env: GridWorld, settings: dict, args: argparse.Namespace) -> dict:
    """Run, print and plot both experiments. Return their summaries for the JSON record."""
    runs = run_experiment(env, settings, args.runs, args.seed, args.jobs)
    results: dict[str, dict[float, Runs]] = defaultdict(dict)
    for parameter, value in runs:
        results[parameter][value] = runs[parameter, value]
    summaries = {}
    explained: list[str] = []
    say(f"\nExperiments, with {format_count(args.runs, 'seed')} per setting:")
    for parameter, by_value in results.items():
        explained += print_table(parameter, by_value, explained)
        summaries[parameter] = [
            {"value": value, **summarise(by_value[value])} for value in by_value
        ]
    by_decay = partial(plot_epsilon_comparison, results["epsilon_decay"])
    by_alpha = partial(plot_learning_rate_comparison, results["alpha"])
    save_figures(args, COMPARISON_FIGURES, [by_decay, by_alpha])
    return summaries


# ==================================================================================================
# APPENDIX. Sections 1 to 9 can be read without it. A tabular model, B solver, C environment check,
# D training history, E input validation, F map parser, G command-line flags, H files and processes.
# ==================================================================================================

# ==== A. Tabular model ====

TIE_TOLERANCE = 1e-11  # two values tie if their relative difference is smaller
ROUNDING_ERROR = 4e-15  # the relative floating-point error allowed in one backup
UNDERFLOW_THRESHOLD = 1e-290  # smaller floats are about to lose precision
MODEL_MEMBERS = ("n_states", "action_space", "states", "transitions", "get_state_index")


class Environment(Protocol):
    """A finite MDP. Grading also needs `start`, or `start_distribution`: {state: probability}.

    A class can replace the generic `enumerate_transitions` by defining `to_tabular_model`.
    """

    @property
    def n_states(self) -> int: ...
    @property
    def action_space(self) -> Sequence[int]: ...
    def states(self) -> Iterable: ...
    def transitions(self, state: Any, action: int) -> Sequence[Outcome]: ...
    def get_state_index(self, state: Any) -> int: ...
    def reset(self) -> Any: ...
    def step(self, action: int) -> tuple[Any, float, bool]: ...
    def reseed(self, seed: int | None) -> None: ...


@dataclass(frozen=True, eq=False)
class Model:
    """The dynamics of a finite MDP as arrays. A terminal or unlisted state has value 0."""

    state_at: dict[int, Any]  # the nonterminal states, by index
    rewards: Array  # [state, action]: the expected reward; -inf if the action is unavailable
    termination_probabilities: Array  # [state, action]
    # One entry per transition that does not terminate the episode:
    rows: Array  # action * n_states + state
    next_state_indices: Array
    continuation_probabilities: Array
    transition_count: int  # including those that terminate
    checksum: int  # of the transitions, to detect an edited environment

    @property
    def n_states(self) -> int:
        return len(self.rewards)

    @property
    def n_actions(self) -> int:
        return self.rewards.shape[1]

    @property
    def available(self) -> Array:
        return self.rewards > -np.inf

    @property
    def is_stochastic(self) -> bool:
        return self.transition_count > self.available[self.states].sum()

    @cached_property
    def states(self) -> Array:
        return np.sort(list(self.state_at))

    @cached_property
    def matrix(self) -> Any:
        """The continuation probabilities, as a dense or sparse [row, next state] matrix."""
        columns = self.next_state_indices
        weights = self.continuation_probabilities
        dense_size = self.rewards.size * self.n_states
        if dense_size > 4 * len(weights):
            return SparseMatrix.from_entries(self.rows, columns, weights, self.rewards.size)
        flat_indices = self.rows * self.n_states + columns
        return np.bincount(flat_indices, weights, dense_size).reshape(-1, self.n_states)

    def with_rewards(self, rewards: Array) -> Model:
        """Return the same dynamics with other expected `rewards`."""
        model = replace(self, rewards=rewards)
        vars(model)["matrix"] = self.matrix  # share the cached property
        return model

    def get_stop_probabilities(self, gamma: float) -> Array:
        """Return the termination probabilities, counting the discount as one of 1 - gamma."""
        return 1 - gamma + gamma * self.termination_probabilities


@dataclass
class SparseMatrix:
    """A matrix with `@` and row selection, in the hybrid ELL/COO format, which suits numpy."""

    columns: Array  # [slot, row]: the first entries of each row, padded with weight 0
    weights: Array
    overflow: list[Array]  # (rows, columns, weights) of the entries that have no slot

    @classmethod
    def from_entries(cls, rows: Array, columns: Array, weights: Array, row_count: int) -> Self:
        counts = np.bincount(rows, minlength=row_count)
        slots = np.empty_like(rows)  # each entry's position within its row
        slots[rows.argsort(kind="stable")] = np.arange(len(rows))
        slots -= (counts.cumsum() - counts)[rows]
        shape = (min(counts.max(), 2 * len(rows) // row_count + 1), row_count)
        fits = slots < shape[0]
        overflow = [part[~fits] for part in (rows, columns, weights)]
        matrix = cls(np.zeros(shape, int), np.zeros(shape), overflow)
        matrix.columns[slots[fits], rows[fits]] = columns[fits]
        matrix.weights[slots[fits], rows[fits]] = weights[fits]
        return matrix

    def __matmul__(self, vector: Array) -> Array:
        result = np.einsum("kr,kr->r", self.weights, vector.take(self.columns))
        rows, columns, weights = self.overflow
        np.add.at(result, rows, weights * vector[columns])
        return result

    def __getitem__(self, selected_rows: Array) -> SparseMatrix:
        new_rows = np.full(self.weights.shape[1], -1)
        new_rows[selected_rows] = np.arange(len(selected_rows))
        rows, columns, weights = self.overflow
        overflow = [part[new_rows[rows] >= 0] for part in (new_rows[rows], columns, weights)]
        slots = [part.take(selected_rows, axis=1) for part in (self.columns, self.weights)]
        return SparseMatrix(slots[0], slots[1], overflow)


def read_model(env: Any, include_unreachable: bool = False) -> Model:
    """Return the Model of `env`. Reject a custom `transitions` that differs between two calls."""
    model = tabulate_env(env, include_unreachable)
    if type(env) is not GridWorld:
        check_unchanged(model, tabulate_env(env, include_unreachable))
    return model


def tabulate_env(env: Any, include_unreachable: bool = False) -> Model:
    """Return the Model of `env`. `include_unreachable` adds a grid's unreachable cells."""
    if hasattr(type(env), "to_tabular_model"):  # on the class, which a wrapper does not delegate
        return env.to_tabular_model(include_unreachable)
    check_members(env, *MODEL_MEMBERS)
    return enumerate_transitions(env, env.states())


def enumerate_transitions(env: Environment, roots: Iterable) -> Model:
    """Call `transitions` once per action in each state that is reachable from `roots`."""
    check_action_space(env)
    states = list(dict.fromkeys(roots))
    positions = {state: position for position, state in enumerate(states)}
    outcome_counts = []
    numbers = array("d")  # one flat array is much faster to fill than nested lists
    # Breadth-first search. A state counter with no upper bound would make it endless.
    for state in islice(states, env.n_states):
        for action in env.action_space:
            outcomes = env.transitions(state, action)
            try:
                outcome_counts.append(len(outcomes))
                for probability, next_state, reward, done in outcomes:
                    position = 0 if done or not probability else positions.get(next_state)
                    if position is None:
                        position = len(states)
                        positions[next_state] = position
                        states.append(next_state)
                    numbers.fromlist([probability, position, reward, done])
            except (TypeError, ValueError):
                raise InputError(
                    f"transitions({state!r}, {action}) returned {outcomes!r:.200}, expected a list"
                    " of (probability, hashable next state, reward, done): is a return missing?"
                ) from None
    state_at = index_states(env, states)
    indices = np.array(list(state_at))
    shape = (env.n_states, len(env.action_space))
    pairs = np.repeat(np.add.outer(indices * shape[1], range(shape[1])), outcome_counts)
    probabilities, next_positions, rewards, dones = np.reshape(numbers, (-1, 4)).T
    next_indices = indices[next_positions.astype(int)]
    return build_model(state_at, shape, pairs, next_indices, probabilities, rewards, dones != 0)


def index_states(env: Environment, states: list) -> dict[int, Any]:
    """Return {Q-table row: state}. Reject a state that has no row of its own."""
    state_at = {}
    valid_indices = range(env.n_states)
    for state in states:
        index = int(env.get_state_index(state))
        if index in state_at or index not in valid_indices:
            raise InputError(f"state {state!r} has index {index}, but {INDEX_HINT}")
        state_at[index] = state
    return state_at


def build_model(
    state_at: dict[int, Any],
    shape: tuple[int, int],  # (n_states, n_actions)
    pairs: Array,  # from here on, one entry per transition: state index * n_actions + action
    next_state_indices: Array,
    probabilities: Array,
    rewards: Array,
    done: Array,
) -> Model:
    """Validate a list of transitions, and return its Model."""
    n_states, n_actions = shape

    def sum_by_pair(weights: Array | None) -> Array:
        # Fortran order keeps each action's column contiguous, which makes max(axis=1) fast.
        return np.asfortranarray(np.bincount(pairs, weights, n_states * n_actions).reshape(shape))

    totals = sum_by_pair(probabilities).ravel()[pairs]
    for message, values, is_valid in [
        ("a probability is {:g}, expected at least 0", probabilities, probabilities >= 0),
        ("probabilities sum to {:.9g}, expected 1", totals, abs(totals - 1) <= 1e-6),
        ("a reward is {:g}, expected a finite number", rewards, np.isfinite(rewards)),
    ]:
        if not is_valid.all():
            state_idx, action = divmod(pairs[is_valid.argmin()], n_actions)
            cause = message.format(values[is_valid.argmin()])
            raise InputError(f"transitions({state_at[state_idx]!r}, {action}): {cause}")
    probabilities = probabilities / totals
    available = sum_by_pair(None) > 0
    is_terminal = ~np.any(available, axis=1)
    continues = ~done & (probabilities > 0)
    for state_idx in next_state_indices[continues & is_terminal[next_state_indices]][:1]:
        cause = "has no available action, so each transition into it must have done=True"
        raise InputError(f"state {state_at[state_idx]!r} {cause}")

    expected_rewards = sum_by_pair(probabilities * rewards)
    # Rewards that cancel, such as 3 * 0.1 - 0.3, must give exactly 0.
    rounding_errors = ROUNDING_ERROR * sum_by_pair(probabilities * abs(rewards))
    expected_rewards[abs(expected_rewards) < rounding_errors] = 0
    expected_rewards[~available] = -np.inf
    expected_rewards[is_terminal] = 0
    termination_probabilities = sum_by_pair(probabilities * done)
    termination_probabilities[is_terminal] = 1
    state_indices, actions = np.divmod(pairs[continues], n_actions)
    arrays = [
        expected_rewards,
        termination_probabilities,
        actions * n_states + state_indices,
        next_state_indices[continues].astype(int),
        probabilities[continues],
    ]
    checksum = 0
    for part in arrays:
        part.flags.writeable = False
        checksum = zlib.crc32(part.T.data, checksum)
    state_at = {index: state for index, state in state_at.items() if not is_terminal[index]}
    return Model(state_at, *arrays, np.count_nonzero(probabilities), checksum)  # type: ignore


def follow(model: Model, policy: Array) -> Model:
    """Return the Markov chain of `policy`: a Model with a single action in each state."""
    policy = as_policy(policy, model)
    weights = policy.T.ravel()[model.rows]
    taken = np.flatnonzero(weights)
    rewards = policy * np.where(policy, model.rewards, 0)
    termination_probabilities = policy * model.termination_probabilities
    return replace(
        model,
        rewards=rewards.sum(axis=1, keepdims=True),
        termination_probabilities=termination_probabilities.sum(axis=1, keepdims=True),
        rows=model.rows[taken] % model.n_states,
        next_state_indices=model.next_state_indices[taken],
        continuation_probabilities=weights[taken] * model.continuation_probabilities[taken],
    )


def as_policy(policy: Any, model: Model) -> Array:
    """Validate an action per state, or a table of action probabilities, and return the table."""
    policy = np.asarray(policy, dtype=float)
    if policy.size == model.n_states:
        one_hot = np.equal.outer(range(model.n_actions), policy.ravel()).T
        if one_hot.sum() == model.n_states:
            policy = one_hot
    if policy.shape != model.rewards.shape:
        expected = f"{model.n_states} actions from 0 to {model.n_actions - 1}"
        raise InputError(
            f"policy must be {expected}, or probabilities of shape {model.rewards.shape},"
            f" but has shape {policy.shape}"
        )
    totals = policy.sum(axis=1, keepdims=True)
    is_valid = (policy == 0) | (policy > 0) & model.available
    is_valid &= abs(totals - 1) <= 1e-5
    for state_idx in model.states[~is_valid.all(axis=1)[model.states]][:1]:
        expected = "an available action, or probabilities of available actions that sum to 1"
        raise InputError(f"policy in state {model.state_at[state_idx]!r} is not {expected}")
    return policy / np.maximum(totals, 0.5)  # the row of a terminal state may be all zeros


def find_reachable_states(sources: Array, targets: Array, roots: Array, n_states: int) -> Array:
    """Return `roots`, each followed by a breadth-first search along sources[i] -> targets[i]."""
    successors = targets[sources.argsort(kind="stable")].tolist()
    bounds = [0, *np.bincount(sources, minlength=n_states).cumsum().tolist()]
    is_found = [False] * n_states
    states = []
    for root in roots.tolist():
        queue = [] if is_found[root] else [root]
        is_found[root] = True
        for state in queue:
            for successor in successors[bounds[state] : bounds[state + 1]]:
                if not is_found[successor]:
                    is_found[successor] = True
                    queue.append(successor)
        states += queue
    return np.array(states, dtype=int)


def find_descendants(chain: Model, roots: Array) -> Array:
    """Return the states that a Markov chain can visit from `roots`, including those."""
    return find_reachable_states(chain.rows, chain.next_state_indices, roots, chain.n_states)


def can_reach(chain: Model, is_target: Array) -> Array:
    """Return, for each state of a Markov chain, whether it is a target or can lead to one."""
    edges = ~is_target[chain.rows]
    sources = chain.next_state_indices[edges]
    roots = sources[is_target[sources]]
    result = is_target.copy()
    result[find_reachable_states(sources, chain.rows[edges], roots, chain.n_states)] = True
    return result


# ==== B. Solver: section 4 on arrays ====
#
#   compute_optimal_values   modified policy iteration; policy_iteration finishes slow cases
#   solve_mdp                also finds the optimal actions, however small the action gaps are
#   compute_policy_values    solves the linear equations of one policy

POLICY_SWEEPS = 12  # evaluation sweeps between two improvements of modified policy iteration
MAX_BASELINES = 8
UNBOUNDED_ERROR = (
    "gamma=1: V* is unbounded, because state {!r} is on a cycle with positive mean reward;"
    " use a lower gamma"
)
UNDEFINED_ERROR = (
    "gamma=1: V* is undefined, because state {!r} is on a cycle whose sum of rewards has no limit;"
    " use a lower gamma"
)
PRECISION_ERROR = (
    "gamma=1: V* is unbounded or too large to compute, because state {!r} is on a cycle that"
    " collects over 1e9 positive rewards; use a lower gamma"
)
NO_TERMINATION_ERROR = (
    "gamma=1: V* is not finite, because state {!r} is on a cycle with nonzero rewards that no"
    " policy can leave; use a lower gamma"
)


def backup(model: Model, values: Array, gamma: float) -> Array:
    """Return Q(s, a) = E[r + gamma * V(s')] for `values` V. An unavailable action gets -inf."""
    expected_next_values = (model.matrix @ values).reshape(model.n_actions, -1).T
    return model.rewards + gamma * expected_next_values


def sweep_values(model: Model, values: Array, gamma: float, sweeps: int) -> Array:
    """Apply the Bellman optimality backup to `values`, `sweeps` times."""
    for _ in range(sweeps):
        values = backup(model, values, gamma).max(axis=1)
    return values


def value_iteration(env: Any, gamma: float, tolerance: float = 1e-6) -> Array:
    """Return Q*, to within `tolerance`, with zeros in terminal and unreachable states."""
    check_gamma(gamma)
    model = read_model(env)
    return backup(model, compute_optimal_values(model, gamma, tolerance), gamma)


def compute_optimal_values(model: Model, gamma: float, tolerance: float = 0.0) -> Array:
    """Return V*. Raise InputError if it is unbounded or undefined, which requires gamma = 1."""
    sweep_gamma = gamma
    if gamma == 1 and has_positive_cycle_rewards(model):
        sweep_gamma = 0.9999  # sweeps could diverge, so they only provide an initial policy
    # Start below V*: on a cycle with reward 0, an overestimate would persist.
    values = np.zeros(model.n_states)
    has_converged = True
    if sweep_gamma < 1 and tolerance and model.is_stochastic:
        # This loose bound draws the first policies to the terminal states, which saves sweeps.
        values += model.rewards[model.available].min(initial=0) / (1 - sweep_gamma)
    elif sweep_gamma < 1:
        values += (model.rewards / model.get_stop_probabilities(sweep_gamma)).max(axis=1).min()
    else:
        costs = model.with_rewards(np.minimum(model.rewards, 0))
        values, has_converged = iterate_values(costs, values, 1, tolerance)
    if has_converged:
        values, has_converged = iterate_values(model, values, sweep_gamma, tolerance)
    # Near gamma = 1, sweeps amplify rounding error by 1 / (1 - gamma), but a linear solve does not.
    if has_converged and sweep_gamma == gamma and (tolerance or not 0.99 < gamma < 1):
        return values
    policy = as_policy(backup(model, values, sweep_gamma).argmax(axis=1), model)
    if sweep_gamma == 1:  # random actions leave every cycle that can be left
        policy = 0.99 * policy + 0.01 * get_uniform_policy(model)
    for _, policy_values in iterate_policies(model, policy, gamma):
        values = policy_values
    return values


def iterate_values(
    model: Model, values: Array, gamma: float, tolerance: float
) -> tuple[Array, bool]:
    """Sweep until `values` converge or progress stalls. Return them, and whether they converged."""
    uses_policy_sweeps = gamma < 1 and model.is_stochastic
    # The error is at most change / (1 - gamma).
    allowed = tolerance * (1 - gamma) + ROUNDING_ERROR * abs(model.rewards.max(axis=1))
    earlier = None
    for iteration in range(len(model.states) // 8 + 500):
        q_table = backup(model, values, gamma)
        previous = values
        values = q_table.max(axis=1)
        is_stable = abs(values - previous) <= allowed + ROUNDING_ERROR * abs(values)
        if is_stable.all():
            return values, True
        if iteration % 64 == 63:
            if np.array_equal(is_stable, earlier):  # type: ignore[arg-type]
                break
            earlier = is_stable
        if uses_policy_sweeps:
            values = sweep_policy(model, q_table.argmax(axis=1), values, gamma)
        values = sweep_values(model, values, gamma, 1 if uses_policy_sweeps else 7)
    return values, False


def sweep_policy(model: Model, policy: Array, values: Array, gamma: float) -> Array:
    """Raise `values`, a lower bound, towards the values of the deterministic `policy`."""
    rows = policy * model.n_states + np.arange(model.n_states)
    matrix = model.matrix[rows]
    rewards = model.rewards.T.take(rows)
    for _ in range(POLICY_SWEEPS):
        previous = values
        values = rewards + gamma * (matrix @ values)
    # The MacQueen-Porteus bound: every value would still rise by at least this constant.
    stop_probabilities = model.get_stop_probabilities(gamma).T.take(rows)
    shift = ((values - previous) / stop_probabilities)[model.states].min()
    return values + max(shift, 0) * (1 - stop_probabilities)


def policy_iteration(model: Model, chances: Array, gamma: float) -> Iterator[tuple[Array, Array]]:
    """Evaluate and improve the initial policy `chances`. Yield each (policy, values)."""
    if not isinstance(model, Model):
        raise InputError(f"model must be read_model(env), not a {type(model).__name__}")
    check_gamma(gamma)
    return iterate_policies(model, as_policy(chances, model), gamma)


def iterate_policies(
    model: Model, policy: Array, gamma: float, error: str = UNBOUNDED_ERROR
) -> Iterator[tuple[Array, Array]]:
    """Run policy iteration. At gamma = 1, a policy with value +inf raises `error`."""
    one_hot = np.eye(model.n_actions)
    uniform = get_uniform_policy(model)
    cost_free = find_cost_free_actions(model) if gamma == 1 else np.zeros(uniform.shape, bool)
    for _ in range(len(model.states) + 100):
        chain = follow(model, policy)
        values = compute_policy_values(chain, gamma)
        reject_cycle(chain, values == np.inf, error)
        yield policy, values
        policy = policy.copy()
        # At gamma = 1, a one-step lookahead misses these two improvements.
        should_stay = cost_free.any(axis=1) & ~(values >= 0)
        is_infinite = ~np.isfinite(values)
        if should_stay.any():
            policy[should_stay] = one_hot[cost_free[should_stay].argmax(axis=1)]
        elif is_infinite.any():
            if np.allclose(policy[is_infinite], uniform[is_infinite]):
                reject_cycle(chain, np.isnan(values), UNDEFINED_ERROR)
                reject_cycle(chain, is_infinite, NO_TERMINATION_ERROR)
            policy[is_infinite] = uniform[is_infinite]
        else:
            gaps = compute_relative_action_gaps(model, values, gamma)
            is_improvable = (policy * gaps).sum(axis=1) > TIE_TOLERANCE / 100
            if not is_improvable.any():
                if gamma == 1 and has_positive_cycle_rewards(model):
                    check_undiscounted_optimum(model, chain, values)
                return
            policy[is_improvable] = one_hot[gaps[is_improvable].argmin(axis=1)]
    raise InputError(f"gamma={gamma}: policy iteration does not converge; use a lower gamma")


def get_uniform_policy(model: Model) -> Array:
    """Return the policy that takes each available action with equal probability."""
    return model.available / model.available.sum(axis=1, keepdims=True)


def find_cost_free_actions(model: Model) -> Array:
    """Return, as [state, action], whether all negative rewards can be avoided from there on."""
    cost_free = model.rewards >= 0
    while True:
        has_cost = ~np.any(cost_free, axis=1)
        leads_to_cost = np.zeros(model.rewards.size, dtype=bool)
        leads_to_cost[model.rows[has_cost[model.next_state_indices]]] = True
        removed = cost_free & leads_to_cost.reshape(model.n_actions, -1).T
        if not removed.any():
            return cost_free
        cost_free &= ~removed


def reject_cycle(chain: Model, is_candidate: Array, error: str) -> None:
    """If any state is a candidate, raise `error` with a recurrent state that one leads to."""
    for state_idx in np.flatnonzero(is_candidate)[:1]:
        while True:
            descendants = find_descendants(chain, np.array([state_idx]))
            can_return = can_reach(chain, np.arange(chain.n_states) == state_idx)
            deeper = descendants[(is_candidate & ~can_return)[descendants]]
            if not deeper.size:
                raise InputError(error.format(chain.state_at[state_idx]))
            state_idx = deeper[-1]


def check_undiscounted_optimum(model: Model, chain: Model, values: Array) -> None:
    """Reject the `values` of policy iteration's last `chain` if they may not be V* at gamma = 1."""
    # After so many rewards, the gain of a further one is lost in rounding error.
    reward_counts = compute_policy_values(chain.with_rewards(1.0 * (chain.rewards > 0)), 1)
    reject_cycle(chain, reward_counts > 1e9, PRECISION_ERROR)
    # On a cycle of greedy actions, the partial returns exceed `values` at states of negative value.
    # Such a cycle exists if and only if the number of visits to those states is unbounded.
    is_negative = values < -TIE_TOLERANCE * abs(values).max()
    if is_negative.any():
        rewards = np.where(greedy_actions(model, values, 1), is_negative[:, np.newaxis], -np.inf)
        counter = model.with_rewards(rewards)
        list(iterate_policies(counter, get_uniform_policy(counter), 1, UNDEFINED_ERROR))


def has_positive_cycle_rewards(model: Model) -> bool:
    """Return whether an action that cannot terminate the episode has a positive reward."""
    return bool((model.rewards[model.termination_probabilities == 0] > 0).any())


def compute_relative_action_gaps(model: Model, values: Array, gamma: float) -> Array:
    """Return max Q(s) - Q(s, a), divided by the magnitudes of the two; 1 if `a` is unavailable.

    The magnitude of a value is about what it would be if no rewards cancelled. Rounding error is
    proportional to it, so the result can be compared with one tolerance in every state.
    """
    q_table = backup(model, values, gamma)
    best = (np.arange(model.n_states), q_table.argmax(axis=1))
    unsigned = model.with_rewards(np.where(model.available, abs(model.rewards), 0))
    state_magnitudes = abs(values)
    while True:
        magnitudes = backup(unsigned, state_magnitudes, gamma)
        if (magnitudes[best] <= 2 * state_magnitudes).all():
            break
        state_magnitudes = np.maximum(state_magnitudes, magnitudes[best])
    gaps = q_table[best][:, np.newaxis] - q_table
    scale = magnitudes + magnitudes[best][:, np.newaxis]
    return np.where(model.available, gaps / np.where(scale > 0, scale, 1), 1)


def greedy_actions(model: Model, values: Array, gamma: float) -> Array:
    """Return, as [state, action], whether the action is greedy with respect to `values`."""
    return compute_relative_action_gaps(model, values, gamma) <= TIE_TOLERANCE


def solve_mdp(model: Model, gamma: float) -> tuple[Array, Array]:
    """Return V*, and as [state, action] whether the action is optimal.

    Far from a goal, V* is almost a baseline r / (1 - gamma), the value of repeating one reward r,
    and the action gaps vanish in rounding error. Subtracting that baseline preserves them.
    """
    if gamma == 1:
        return solve_relative(model, gamma, 0)
    candidates = np.where(model.termination_probabilities < 1, model.rewards, -np.inf).max(axis=1)
    candidates = np.sort(candidates[candidates > -np.inf]) / (1 - gamma)
    baseline = candidates[candidates.size // 2] if candidates.size else 0  # the median
    values, best = solve_relative(model, gamma, baseline)
    # Decide the remaining ties again, in states whose value is much closer to their own baseline.
    own_baselines = np.where(best, model.rewards, -np.inf).max(axis=1) / (1 - gamma)
    is_undecided = abs(values - own_baselines) < 1e-3 * abs(values - baseline)
    is_undecided &= (best & (model.termination_probabilities < 1)).sum(axis=1) > 1
    for own_baseline in np.unique(own_baselines[is_undecided])[:MAX_BASELINES]:
        states = is_undecided & (own_baselines == own_baseline)
        best[states] = solve_relative(model, gamma, own_baseline)[1][states]
    return values, best


def solve_relative(model: Model, gamma: float, baseline: float) -> tuple[Array, Array]:
    """Return V* and the optimal actions, computed with `baseline` subtracted from all values."""
    offsets = baseline * model.get_stop_probabilities(gamma)
    rewards = model.rewards - offsets
    rewards[abs(rewards) < TIE_TOLERANCE * abs(offsets)] = 0
    relative = model.with_rewards(rewards)
    values = compute_optimal_values(relative, gamma)
    if gamma > 0 and values[gamma * abs(values) < UNDERFLOW_THRESHOLD].any():
        raise InputError(f"gamma={gamma}: distant values are too small for a float; raise gamma")
    best = greedy_actions(relative, values, gamma)
    # Adding the baseline turns 8 into 7.999999999999998, and 0 into 1e-15. Remove that error.
    values = values + baseline
    values[abs(values) < 1e-12 * abs(baseline)] = 0
    return sweep_values(model, values, gamma, 8), best


def check_gamma(gamma: float) -> None:
    check_number("gamma", gamma, CHANCE)
    if 0.9999 < gamma < 1:
        raise InputError(f"gamma must be 1 or at most 0.9999 for an exact solution, not {gamma}")


# ---- Policy evaluation ----

# Under a fixed policy, the Bellman equation is linear. Each state's equation is a row of weights,
# with one column per value. Two columns are constants: V(REWARD_COLUMN) = 1, V(STOP_COLUMN) = 0.
# So the row [-1, 0.1, 0.9] means V(state) = -1 * 1 + 0.1 * 0 + 0.9 * V(another state).
# The discount counts as a stop probability of 1 - gamma, so the weights after the first sum to 1.
REWARD_COLUMN = 0
STOP_COLUMN = 1
FIRST_STATE_COLUMN = 2
BLOCK_SIZE = 32  # equations eliminated together; BLAS runs larger blocks in competing threads
MAX_FRONT_WIDTH = 150  # for a wider mean front, iteration is usually faster than elimination


def evaluate_policy(env: Any, policy: Array, gamma: float) -> Array:
    """Return each state's exact value under `policy`: actions, or a table of their probabilities.

    At gamma = 1, an endless sum of rewards is -inf, +inf, or nan if it oscillates.
    """
    check_gamma(gamma)
    try:
        chain = follow(read_model(env, include_unreachable=True), policy)
    except InputError:  # the policy need not cover a grid's unreachable cells
        chain = follow(read_model(env), policy)
    return compute_policy_values(chain, gamma)


def compute_policy_values(chain: Model, gamma: float, states: Array | None = None) -> Array:
    """Return the values of a Markov chain in `states`, which must include their descendants."""
    if states is None:
        states = find_descendants(chain, np.array(list(chain.state_at)))
    values = np.zeros(chain.n_states)
    chain = restrict_chain(chain, states)
    if gamma == 1:  # the equations of states that never terminate are singular, so remove them
        has_rewards = can_reach(chain, chain.rewards[:, 0] != 0)
        is_trapped = ~can_reach(chain, (chain.termination_probabilities[:, 0] > 0) | ~has_rewards)
        is_infinite = can_reach(chain, is_trapped)
        values[is_infinite] = compute_infinite_values(chain, is_trapped, states)[is_infinite]
        states = states[(has_rewards & ~is_infinite)[states]]
        chain = restrict_chain(chain, states)
    values[states] = solve_chain(chain, gamma, states)
    return values


def restrict_chain(chain: Model, states: Array) -> Model:
    """Return `chain` without the rewards and transitions of states other than `states`."""
    is_kept = np.zeros(chain.n_states, dtype=bool)
    is_kept[states] = True
    edges = is_kept[chain.rows]
    return replace(
        chain,
        rewards=chain.rewards * is_kept[:, np.newaxis],
        rows=chain.rows[edges],
        next_state_indices=chain.next_state_indices[edges],
        continuation_probabilities=chain.continuation_probabilities[edges],
    )


def compute_infinite_values(chain: Model, is_trapped: Array, states: Array) -> Array:
    """Return +inf, -inf or nan per state, by the sign of the mean reward in the trapped states."""
    rewards = chain.rewards * is_trapped[:, np.newaxis]
    if rewards.max() <= 0:
        return np.full(chain.n_states, -np.inf)
    gains = compute_policy_values(chain.with_rewards(rewards.clip(min=0)), 1 - 1e-9, states)
    costs = compute_policy_values(chain.with_rewards(-rewards.clip(max=0)), 1 - 1e-9, states)
    return np.where(abs(gains - costs) <= 1e-5 * gains, np.nan, np.copysign(np.inf, gains - costs))


def solve_chain(chain: Model, gamma: float, states: Array) -> Array:
    """Return the values of `states`, in that order. Every other state has value 0."""
    columns = np.full(chain.n_states, STOP_COLUMN)
    columns[states] = FIRST_STATE_COLUMN + np.arange(len(states))
    # A state is in the front from its own column to the last column that it is coupled with.
    last_columns = columns.copy()
    np.maximum.at(last_columns, chain.rows, columns[chain.next_state_indices])
    np.maximum.at(last_columns, chain.next_state_indices, columns[chain.rows])
    max_front_width = MAX_FRONT_WIDTH if gamma > 0.95 else MAX_FRONT_WIDTH / 5  # fewer sweeps
    if (last_columns - columns)[states].sum() > max_front_width * len(states):
        values = iterate_chain(chain, gamma)
        durations = values
        if gamma == 1:  # a small residual bounds the error only if the episodes are short
            durations = iterate_chain(chain.with_rewards(np.c_[columns > STOP_COLUMN]), gamma)
        if np.isfinite(values).all() and (gamma < 1 or durations.max() < 1e6):
            return values[states]
        # Breadth-first order on the undirected graph (Cuthill-McKee) narrows the front.
        ends = [chain.rows, chain.next_state_indices]
        order = find_reachable_states(np.hstack(ends), np.hstack(ends[::-1]), states, len(columns))
        columns[order[columns[order] > STOP_COLUMN]] = columns[states]
    own_columns = columns[states]
    solution = solve_equations(
        np.hstack([own_columns, own_columns, columns[chain.rows]]),
        np.hstack(
            [
                np.repeat([REWARD_COLUMN, STOP_COLUMN], len(states)),
                columns[chain.next_state_indices],
            ]
        ),
        np.hstack(
            [
                chain.rewards[states, 0],
                chain.get_stop_probabilities(gamma)[states, 0],
                gamma * chain.continuation_probabilities,
            ]
        ),
    )
    return solution[own_columns]


def iterate_chain(chain: Model, gamma: float) -> Array:
    """Return a chain's values by sweeps with reduced-rank extrapolation, or nan if that fails."""
    rewards = chain.rewards[:, 0]
    values = np.zeros(chain.n_states)
    for _ in range(40):
        residuals = [sweep_values(chain, values, gamma, 1) - values]
        magnitudes = abs(rewards) + abs(values) + chain.matrix @ abs(values)
        if (abs(residuals[0]) <= ROUNDING_ERROR * magnitudes).all():
            return values
        for _ in range(60):  # each sweep adds its residual to the values
            residuals.append(gamma * (chain.matrix @ residuals[-1]))
        # Cancel the slowly decaying components, which dominate the last residuals.
        recent = np.array(residuals[-10:])
        differences = recent[:-1] - recent[1:]
        # Least squares by einsum: the threads of BLAS would compete with the other workers.
        gram_matrix = np.einsum("in,jn->ij", differences, differences)
        targets = np.einsum("in,n->i", differences, recent[-1])
        weights = np.linalg.lstsq(gram_matrix, targets, rcond=None)[0]
        values = values + (sum(residuals[:-1]) + np.einsum("i,in->n", weights, recent[:-1]))
    return values * np.nan


def solve_equations(rows: Array, columns: Array, weights: Array) -> Array:
    """Return the value of each column, given the nonzero `weights` with their rows and columns.

    Block Gaussian elimination, BLOCK_SIZE rows at a time, in descending row order. Only the front
    is stored: the columns that the eliminated blocks are coupled with.
    """
    size = 1 + rows.max(initial=STOP_COLUMN)
    last_columns = np.maximum(rows, columns)  # the block of this column is the first to need it
    order = last_columns.argsort(kind="stable")
    block_starts = range(FIRST_STATE_COLUMN, size, BLOCK_SIZE)
    block_entries = np.split(order, last_columns[order].searchsorted(block_starts))[1:]
    front = np.array([REWARD_COLUMN, STOP_COLUMN])
    equations = np.zeros((2, 2))
    eliminated = []
    for block_start, entries in zip(block_starts[::-1], block_entries[::-1], strict=True):
        wider_front = np.unique(np.concatenate([front, rows[entries], columns[entries]]))
        wider = np.zeros((len(wider_front), len(wider_front)))
        kept = wider_front.searchsorted(front)
        wider[kept[:, np.newaxis], kept] = equations
        indices = wider_front.searchsorted([rows[entries], columns[entries]])
        np.add.at(wider, tuple(indices), weights[entries])
        front = wider_front[wider_front < block_start]
        solved = eliminate_block(wider[len(front) :])
        equations = substitute_block(wider[: len(front)], solved)
        eliminated.append((block_start, solved, front))
    values = np.zeros(size)
    values[REWARD_COLUMN] = 1
    for block_start, solved, front in reversed(eliminated):
        values[block_start : block_start + BLOCK_SIZE] = solved @ values[front]
    return values


def substitute_block(equations: Array, solved: Array) -> Array:
    """Return `equations` without their last columns, whose own equations are `solved`."""
    count = len(solved)
    return equations[:, :-count] + equations[:, -count:] @ solved


def eliminate_block(equations: Array) -> Array:
    """Solve the `equations` of the last columns in terms of the earlier columns."""
    count = len(equations)
    outer = equations[:, :-count]
    inner = equations[:, -count:] * (1 - np.eye(count))  # without self-loops
    # This is 1 - the self-loop probability, computed as a sum to avoid cancellation.
    diagonal = outer[:, STOP_COLUMN:].sum(axis=1) + inner.sum(axis=1)
    if diagonal.min() < UNDERFLOW_THRESHOLD:
        raise InputError(
            "the policy's termination probability is too small for a float; lower gamma"
        )
    with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
        solved = np.linalg.inv(np.diag(diagonal) - inner.T).T @ outer
        totals = solved[:, STOP_COLUMN:].sum(axis=1, keepdims=True)
        if count == 1 or abs(totals - 1).max() < 1e-14:
            return solved / totals
    # Cancellation in np.linalg.inv: row sums differ from 1. Bisect the block.
    last = eliminate_block(equations[count // 2 :])
    first = eliminate_block(substitute_block(equations[: count // 2], last))
    return np.vstack([first, substitute_block(last, first)])


# ==== C. Environment check: `reset` and `step` must agree with the model ====

MIN_CHECK_STEPS = 9000
MAX_CHECK_TRANSITIONS = 250_000  # of a larger model, a random sample is checked
MODEL_MISMATCH_HINT = (
    "Define the dynamics in move_outcome() or transitions(), which must list every outcome and not"
    " sample one. Whatever changes during an episode must be part of the state. See"
    " examples/api.md and examples/coin.py"
)
Distribution = Mapping[Any, float]  # {result: probability}


@contextmanager
def preserve_env_state(env: Any) -> Iterator[dict[str, Any]]:
    """Replace the attributes of `env` with deep copies, yield them, and restore the originals.

    A copy of `env` would not do: a function assigned to env.step still refers to the original.
    """
    attributes = getattr(env, "__dict__", {})
    originals = dict(attributes)
    memo = {id(env): env}
    if any(type(state).__hash__ is object.__hash__ for state in get_start_distribution(env)):
        memo |= {id(state): state for state in env.states()}  # a copy would be another state
    try:
        for name, value in originals.items():
            try:
                if not isinstance(value, ModuleType | MappingProxyType | MappingView):
                    attributes[name] = copy.deepcopy(value, memo)
            except (TypeError, NotImplementedError) as error:
                hint = "the environment check works on a copy, so store it outside the environment"
                raise InputError(f"cannot copy the attribute {name!r} ({error}): {hint}") from None
        yield attributes
    finally:
        attributes.clear()
        attributes.update(originals)


@contextmanager
def suppress_output() -> Iterator[None]:
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        yield


def check_env(env: Any, model: Model | None = None) -> Model:
    """Return the Model of `env`, after checking that `reset` and `step` agree with it.

    Given the `model` of an earlier check, it takes each action once, not three times.
    """
    if not hasattr(env, "step"):  # such an environment can only be solved
        return read_model(env)
    visit_count = 1 if model else 3
    max_transitions = MAX_CHECK_TRANSITIONS
    if model and getattr(env.step, "__globals__", None) is globals():
        max_transitions = MIN_CHECK_STEPS  # this file's `step` has not changed since that check
    with preserve_env_state(env) as attributes, cache_start_states(env), suppress_output():
        if attributes.get("random_starts") is True:
            attributes["random_starts"] = False  # valid, but slow
        check_reset(env)
        rng_states = get_rng_states(attributes)
        model = model or tabulate_env(env)
        pairs = sample_pairs(model, max_transitions)
        expected = {pair: get_result_distribution(env, *pair) for pair in pairs}
        if get_rng_states(attributes) != rng_states:
            raise NoExactAnswer(f"transitions() draws random numbers. {MODEL_MISMATCH_HINT}")
        check_steps(env, expected, MIN_CHECK_STEPS, visit_count)
        if get_rng_states(attributes) != rng_states and not model.is_stochastic:
            check_steps(env, expected, 10 * MIN_CHECK_STEPS, visit_count)  # look for a rare event
        check_unchanged(model, tabulate_env(env))
    return model


def sample_pairs(model: Model, max_transitions: int) -> list[tuple[Any, int]]:
    """Return the available (state, action) pairs, or a sample with about `max_transitions`."""
    available = model.available
    pairs = []
    for state_idx, state in model.state_at.items():
        pairs += [(state, action) for action in available[state_idx].nonzero()[0].tolist()]
    random.Random(0).shuffle(pairs)
    return pairs[: 1 + len(pairs) * max_transitions // model.transition_count]


def get_rng_states(attributes: Mapping[str, Any]) -> bytes:
    """Serialize the global generators and those in `attributes`. Drawing changes the result."""
    rng_types = (random.Random, np.random.Generator, np.random.RandomState)
    generators = [value for value in attributes.values() if isinstance(value, rng_types)]
    return pickle.dumps([generators, random.getstate(), np.random.get_state()])


def get_start_distribution(env: Any) -> Distribution:
    """Return {start state: probability}, from env.start_distribution or else env.start."""
    distribution = getattr(env, "start_distribution", None)
    if distribution is None:
        if not (hasattr(env, "start") and isinstance(env.start, Hashable)):
            raise InputError("grading requires env.start, a state, or env.start_distribution")
        return {env.start: 1.0}
    values = list(distribution.values()) if isinstance(distribution, Mapping) else []
    if not abs(sum(values) - 1) <= 1e-6 or min(values) < 0:
        expected = "a dict {state: probability} that sums to 1"
        raise InputError(f"start_distribution must be {expected}, not {distribution!r:.80}")
    total = sum(values)
    return {state: weight / total for state, weight in distribution.items() if weight}


def check_reset(env: Any) -> None:
    """Check that `reset` samples start_distribution, or that it sometimes returns `start`."""
    starts = get_start_distribution(env)
    if getattr(env, "start_distribution", None) is not None:
        results = [env.reset() for _ in range(1000)]
        for state in set(results) - starts.keys():
            raise NoExactAnswer(f"reset() returns {state!r}, which start_distribution excludes")
        check_frequencies("reset()", [(starts, results)])
    elif not any(env.reset() == env.start for _ in range(30 * env.n_states)):
        raise NoExactAnswer(f"reset() returns {env.reset()!r}, expected start = {env.start!r}")


def get_result_distribution(env: Environment, state: Any, action: int) -> Distribution:
    """Return the probability of each (next state, reward, done) that `step` may return."""
    distribution: dict[tuple, float] = {}
    for probability, next_state, reward, done in env.transitions(state, action):
        if probability:
            result = (next_state, reward, done)
            distribution[result] = distribution.get(result, 0) + probability
    return distribution


def check_steps(env: Any, expected: dict, step_count: int, visit_count: int) -> None:
    """Compare `step` with the `expected` distribution of results for each (state, action)."""
    with preserve_env_state(env):  # the probe must not consume a one-time deviation
        sets_state = can_set_state(env, expected)
    schedule = list(expected) * math.ceil(step_count / visit_count / len(expected))
    rng = random.Random(0)
    rng.shuffle(schedule)
    schedule *= visit_count
    samples = defaultdict(list)
    next_state = None
    done = True
    for index, (state, action) in enumerate(schedule):
        if sets_state:
            # After a reset, a step is the first of its episode. The rest can expose hidden state.
            if 3 * index < len(schedule) or (done and not hasattr(env, "done")):
                env.reset()
            env.state = state
            if done and hasattr(env, "done"):
                env.done = False
        else:  # run random episodes
            state = env.reset() if done or index % MAX_STEPS == 0 else next_state
            actions = rng.sample(range(len(env.action_space)), len(env.action_space))
            action = next(action for action in actions if env.transitions(state, action))
        pair = (state, action)
        if pair not in expected:
            expected[pair] = get_result_distribution(env, *pair)
        next_state, reward, done = env.step(action)
        result = (next_state, reward, done)
        if result not in expected[pair] or (sets_state and not done and env.state != next_state):
            actual = f"step({action}) in state {state!r} returned {result}"
            if sets_state:
                actual += f" and set state = {env.state!r}"
            listed = " or ".join(map(str, islice(expected[pair], 5)))
            raise NoExactAnswer(
                f"{actual}, but transitions() lists {listed}. {MODEL_MISMATCH_HINT}"
            )
        samples[pair].append(result)
    check_frequencies("step()", [(expected[pair], results) for pair, results in samples.items()])


def can_set_state(env: Any, expected: dict) -> bool:
    """Return whether `step` continues from a state that is assigned to env.state."""
    initial_state = env.reset()
    try:
        if env.state != initial_state:
            return False
        env.state = initial_state
    except AttributeError:
        return False
    # The attribute may only mirror another one. Then the step is taken from the initial state.
    for (state, action), results in expected.items():
        initial_results = expected.get((initial_state, action))
        if initial_results and initial_results.keys().isdisjoint(results):
            env.state = state
            return tuple(env.step(action)) not in initial_results
    return True


def check_frequencies(method: str, samples: list[tuple[Distribution, list]]) -> None:
    """Check how often `method` gave the first, second, ... result of each distribution."""
    actual: dict[tuple, float] = defaultdict(float)
    expected: dict[tuple, float] = defaultdict(float)
    for index, (distribution, results) in enumerate(samples):
        for position, (result, probability) in enumerate(distribution.items(), 1):
            groups = [(position, "similar probabilities", int(10 * probability))]
            if len(results) >= 100:  # enough to be tested alone
                groups.append((position, "one distribution", index))
            for group in groups:
                actual[group] += results.count(result)
                expected[group] += probability * len(results)
    for group, count in actual.items():
        # The square root of a count has a standard deviation of at most 0.5: allow six of those.
        if abs(math.sqrt(count + 1) - math.sqrt(expected[group] + 1)) > 3:
            counts = f"{count:.0f} times, expected about {expected[group]:.0f}"
            raise NoExactAnswer(f"{method} gave outcome {group[0]} {counts}. {MODEL_MISMATCH_HINT}")


def is_same_model(first: Model, second: Model) -> bool:
    return first.checksum == second.checksum and first.state_at == second.state_at


def check_unchanged(earlier: Model, current: Model) -> None:
    if not is_same_model(earlier, current):
        raise NoExactAnswer(f"transitions() changed between two calls. {MODEL_MISMATCH_HINT}")


# ==== D. Training history ====


class History(TypedDict):
    """The record of a training run. Its dicts are keyed by the number of episodes completed."""

    episode_rewards: list[float]  # the undiscounted return of each episode
    episode_lengths: list[int]
    epsilon_history: list[float]  # the epsilon that each episode used
    final_epsilon: float
    max_steps: int
    q_table_snapshots: dict[int, Array]
    policy_checkpoints: dict[int, Array]  # the greedy action in each state
    estimate_checkpoints: dict[int, Array]  # the value estimate of each state
    policy_changes: dict[int, tuple[Array, Array]]  # (changed states, their previous actions)
    visit_counts: Array  # time steps taken from each state
    training_time: float  # seconds


class Recorder:
    """Records the History of a training run, without modifying the agent."""

    def __init__(
        self,
        agent: QLearningAgent,
        n_episodes: int,
        max_steps: int,
        record_tables: bool,
        checkpoint_every: int | None,
        snapshot_at: Collection[int],
    ) -> None:
        self.agent = agent
        self.record_tables = record_tables
        if checkpoint_every is None:  # about 100, denser early, when the policy changes most
            fractions = np.linspace(0, 1, 101) ** 2
            self.checkpoints = {round(fraction * n_episodes) for fraction in fractions.tolist()}
        else:
            check_number("checkpoint_every", checkpoint_every, COUNT)
            self.checkpoints = {*range(0, n_episodes, checkpoint_every), n_episodes}
        default_snapshots = {0, 50, 200, 500, n_episodes}
        if n_episodes <= 500:
            default_snapshots = {math.ceil(n_episodes * quarter / 4) for quarter in range(5)}
        self.snapshots = set(snapshot_at) or default_snapshots
        self.available = agent.q != UNAVAILABLE
        self.policy = greedy_policy(agent)
        self.start_time = time.perf_counter()
        self.history = History(
            episode_rewards=[],
            episode_lengths=[],
            epsilon_history=[],
            final_epsilon=agent.epsilon,
            max_steps=max_steps,
            q_table_snapshots={},
            policy_checkpoints={},
            estimate_checkpoints={},
            policy_changes={},
            visit_counts=np.zeros(0),
            training_time=0.0,
        )
        self.record_q_table(0)

    def record_episode(self, episode: int, episode_return: float, step_count: int) -> None:
        history = self.history
        history["episode_rewards"].append(episode_return)
        history["episode_lengths"].append(step_count)
        history["epsilon_history"].append(history["final_epsilon"])  # before this episode's decay
        history["final_epsilon"] = self.agent.epsilon
        self.record_q_table(episode)

    def record_q_table(self, episode: int) -> None:
        history = self.history
        if episode in self.checkpoints:
            check_finite(self.agent.q[self.available])
        if not self.record_tables:
            return
        policy = greedy_policy(self.agent)
        if policy.tobytes() != self.policy.tobytes():  # faster than np.array_equal
            changed = np.flatnonzero(policy != self.policy).astype(np.int32)  # to save memory
            history["policy_changes"][episode] = (changed, self.policy[changed].astype(np.int16))
            self.policy = policy
        if episode in self.checkpoints:
            history["policy_checkpoints"][episode] = policy
            history["estimate_checkpoints"][episode] = self.agent.estimates()
        if episode in self.snapshots:
            history["q_table_snapshots"][episode] = self.agent.q.copy()

    def finish_history(self, visits: list[int]) -> History:
        self.history["visit_counts"] = np.array(visits)
        self.history["training_time"] = time.perf_counter() - self.start_time
        return self.history


def print_progress(history: History, episode: int, n_episodes: int) -> None:
    """Update the progress counter, and print a line after each tenth of `n_episodes`."""
    show_progress("episode", episode, n_episodes)
    if 10 * episode // n_episodes > 10 * (episode - 1) // n_episodes:
        epsilon = history["epsilon_history"][-1]
        recent = history["episode_rewards"][-RETURN_WINDOW:]
        mean_return = f"mean return of the last {len(recent)}: {np.mean(recent):z.2f}"
        say(f"Episode {episode:>6}: epsilon {epsilon:.3f}, {mean_return}")


# ==== E. Input validation ====


class InputError(ValueError):
    """Invalid input. A command prints it as one line; other exceptions keep their traceback."""


class NoExactAnswer(InputError):  # noqa: N818 (a released name)
    """An environment disagrees with its `transitions`: it supports training, but not evaluation."""

    def __str__(self) -> str:
        return f"cannot solve this environment, because {super().__str__()}"


class NumberRange(NamedTuple):
    """The valid values of a numeric parameter. Both bounds are inclusive."""

    number_type: Any  # Real or Integral
    low: float
    high: float
    description: str  # for error messages


CHANCE = NumberRange(Real, 0, 1, "a number from 0 to 1")
RATE = NumberRange(Real, sys.float_info.min, 1, "a number above 0 and at most 1")
# With larger rewards, rounding error would show in the report's six decimals.
REWARD = NumberRange(Real, -1e6, 1e6, "a number from -1e6 to 1e6")
SEED = NumberRange(Integral, 0, math.inf, "a non-negative integer")
COUNT = NumberRange(Integral, 1, math.inf, "a positive integer")


def whole(low: int, high: int) -> NumberRange:
    """Return the range of integers from `low` to `high`, inclusive."""
    return NumberRange(Integral, low, high, f"an integer from {low} to {high:,}")


CELL_COUNT = whole(1, 250_000)
EPISODE_COUNT = whole(1, 1_000_000)
RUN_COUNT = whole(1, 10_000)
MAX_EXPERIMENT_EPISODES = 200_000_000  # summed over all runs of an experiment

INDEX_HINT = (
    "get_state_index must give each state its own index, from 0 to n_states - 1. Is the state off"
    " the grid, or does it have a state variable? See examples/coin.py"
)


def check_number(name: str, value: Any, kind: NumberRange) -> None:
    """Raise InputError unless `value`, of the parameter `name`, is in the range `kind`."""
    number_type, low, high, description = kind
    if not (isinstance(value, number_type) and low <= value <= high):
        raise InputError(f"{name} must be {description}, not {value!r}")


def make_rng(stream: str, seed: int | None) -> random.Random:
    """Return a random number generator. Each `stream` name gives its own sequence for `seed`."""
    if seed is None:
        return random.Random()
    check_number("seed", seed, SEED)
    return random.Random(f"{stream} {seed}")


def as_shape(size: Any) -> Cell:
    rows, cols = as_cell("size", size if np.iterable(size) else (size, size))
    check_number("size", min(rows, cols), COUNT)
    check_number("size (rows times cols)", rows * cols, CELL_COUNT)
    return rows, cols


def as_cell(name: str, cell: Any) -> Cell:
    pair = list(cell) if np.iterable(cell) else []
    if len(pair) != 2 or not all(isinstance(x, Real) and x % 1 == 0 for x in pair):
        raise InputError(f"{name} must be a pair of integers (row, col), not {cell!r}")
    return int(pair[0]), int(pair[1])


def as_cells(name: str, value: Any) -> set[Cell]:
    """Return one cell, or a collection of cells, as a set."""
    cells = list(value) if np.iterable(value) else [value]
    if cells and np.isscalar(cells[0]):
        cells = [cells]
    return {as_cell(name, cell) for cell in cells}


def as_start(start: Any, default: tuple) -> tuple:
    """Return `start` as (row, col, *state variables), taking omitted variables from `default`."""
    parts = list(start) if np.iterable(start) else [start]
    state_variables = parts[2:] or default[2:]
    return (*as_cell("start", parts[:2]), *state_variables)


def get_default_goal(shape: Cell) -> Any:
    """Return GOAL if it is set and `shape` matches SIZE, otherwise the bottom right cell."""
    if GOAL is not None and shape == as_shape(SIZE):
        return GOAL
    return shape[0] - 1, shape[1] - 1


def get_default_cells(name: str, cells: Collection, shape: Cell) -> set[Cell]:
    """Return the `cells` on the grid, except the start and goal. Empty unless `shape` is SIZE."""
    if shape != as_shape(SIZE):
        return set()
    available = set(np.ndindex(shape)) - {(0, 0)} - as_cells("GOAL", get_default_goal(shape))
    return as_cells(name, cells) & available


def check_on_grid(name: str, states: Iterable, env: GridWorld) -> None:
    """Raise InputError unless each of `states` starts with a (row, col) inside the grid."""
    rows = range(env.rows)
    cols = range(env.cols)
    for state in states:
        if not (isinstance(state, tuple) and state[0] in rows and state[1] in cols):
            raise InputError(f"{name}: {state!r} is not in the {env.rows}x{env.cols} grid")


def check_world(env: GridWorld) -> None:
    """Check the numeric parameters of `env`, and that its cell sets are in bounds and disjoint."""
    check_number("slip", env.slip, CHANCE)
    for name in ("step_reward", "goal_reward", "trap_reward"):
        check_number(name, getattr(env, name), REWARD)
    for reward in env.exits.values():
        check_number("each reward in terminals", reward, REWARD)
    roles: dict[Cell, str] = {}
    cells_by_role = {
        "start": [env.start],
        "goal": env.goals,
        "traps": env.traps,
        "walls": env.walls,
        "terminals": env.exits,
    }
    for name, cells in cells_by_role.items():
        check_on_grid(name, cells, env)
        for cell in cells:
            if roles.setdefault(cell, name) != name:
                raise InputError(f"{cell} is in both {roles[cell]} and {name}, expected only one")
    check_action_space(env)
    if len(env.start) > 2 and getattr(env, "n_states", None) == env.rows * env.cols:
        raise InputError(f"start {env.start} has additional state variables, so {INDEX_HINT}")


def check_action_space(env: Environment) -> None:
    actions = env.action_space
    if not isinstance(actions, Sized) or list(actions) != list(range(len(actions))):
        raise InputError(f"action_space must be 0, 1, 2, ..., not {actions!r}")


def has_transition_model(env: Any) -> bool:
    """Return whether `env` can be solved. Training alone needs none of the MODEL_MEMBERS."""
    if not all(hasattr(env, name) for name in MODEL_MEMBERS):
        return False
    return (
        callable(env.states) and callable(env.transitions) and isinstance(env.action_space, Sized)
    )


def check_agent(agent: QLearningAgent) -> None:
    check_number("n_states", agent.n_states, CELL_COUNT)
    check_number("n_actions", agent.n_actions, whole(1, 1000))
    check_number("initial_q", agent.initial_q, REWARD)
    for name in ("alpha", "epsilon_decay"):
        check_number(name, getattr(agent, name), RATE)
    for name in ("gamma", "epsilon_init", "epsilon_min"):
        check_number(name, getattr(agent, name), CHANCE)


def as_table(table: Array, n_states: int, n_actions: int) -> Array:
    """Validate a Q-table, and return it as floats: an integer dtype would truncate each update."""
    if np.shape(table) != (n_states, n_actions):
        raise InputError(f"q_table must have shape {n_states, n_actions}, not {np.shape(table)}")
    if isinstance(table, list):  # a JSON record has null for an unavailable action
        table = np.array([[UNAVAILABLE if q is None else q for q in row] for row in table])
    if not np.isfinite(np.max(table, axis=1)).all():
        raise InputError("q_table contains inf or nan, expected finite values or UNAVAILABLE")
    return np.require(table, float, ["WRITEABLE"])


def check_finite(q_table: Array) -> None:
    """Raise ValueError if `q_table` has diverged: the cause is the update rule, not the input."""
    if not np.isfinite(q_table).all():
        raise ValueError(
            "the Q-table contains inf or nan, expected finite values: check the update rule"
        )


def validate_q_table(env: Any, agent: QLearningAgent) -> Array:
    """Return the agent's Q-table as floats, if it is finite and its shape matches `env`."""
    check_finite(np.max(agent.q, axis=-1))
    if has_transition_model(env):
        return as_table(agent.q, env.n_states, len(env.action_space))
    return as_table(agent.q, agent.n_states, agent.n_actions)


def check_members(env: Any, *names: str) -> None:
    hint = "see examples/api.md, and for Gymnasium see examples.mdp.from_gymnasium"
    for name in names:
        if not hasattr(env, name):
            raise InputError(f"{type(env).__name__} has no {name!r}: {hint}")


def check_training(env: Any, agent: QLearningAgent, n_episodes: int, max_steps: int) -> None:
    check_number("n_episodes", n_episodes, EPISODE_COUNT)
    check_number("max_steps", max_steps, COUNT)
    check_members(env, "get_state_index", "reset", "step")
    table = validate_q_table(env, agent)
    if not np.may_share_memory(table, agent.q):  # converted from a list or an integer array
        agent.q = table


def apply_action_sets(env: Any, agent: QLearningAgent) -> None:
    """Tell `agent` which actions each state offers. It sees no probability and no reward."""
    if has_transition_model(env):
        try:
            model = tabulate_env(env)
        except AttributeError:  # `transitions` may read an attribute that `reset` creates
            env.reset()
            model = tabulate_env(env)
        restrict_actions(agent, model)


def restrict_actions(agent: QLearningAgent, model: Model) -> None:
    """Make the agent's available actions those of `model`."""
    if not np.array_equal(np.not_equal(agent.q, UNAVAILABLE), model.available):
        agent.set_available_actions(model.available)


@contextmanager
def cache_start_states(env: Any) -> Iterator[None]:
    """Let a grid reuse its list of random start states, which is slow to rebuild at each reset."""
    has_cache = getattr(type(env), "start_state_cache", False) is None
    if has_cache:
        env.start_state_cache = {}
    try:
        yield
    finally:
        if has_cache:
            env.start_state_cache = None


@contextmanager
def explain_index_error(agent: QLearningAgent) -> Iterator[None]:
    """Turn numpy's error for a state index beyond the agent's Q-table into an InputError."""
    try:
        yield
    except IndexError as error:
        if not str(error).endswith(f"axis 0 with size {agent.n_states}"):
            raise
        raise InputError(f"Q-table {error}: {INDEX_HINT}") from error


# ==== F. Map parser ====
#
# examples/maps/README.md specifies the format.

FLOOR = {".", "F", "_"}
SYMBOLS = {"S", "G", "T", "H", "#", *FLOOR}
CELL_WORDS = {"START", "GOAL", "TRAP", "HOLE", "PIT", "WALL", "EXIT", "FLOOR", "EMPTY", "LAVA"}
NUMBER = re.compile(r"[+-]?(\d++[.,]?\d*|\.\d+)(E[+-]?\d+)?", re.ASCII | re.IGNORECASE)
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,]\d{3})+")
LIST_START = re.compile(r"""([^\[\n]*[=:])?\s*\[\s*(['"\[#]|$)""")  # as in: desc = ["SF", "FG"]
QUOTED_ROW = re.compile(r"""\s*(['"])([^'",;]+)\1,?\s*""")  # one line of such a list
MAP_SYNTAX = (
    "S start, G goal, H or T trap, # wall, . F _ floor, or a nonzero reward between separators;"
    " any comma makes every line a CSV row; a title needs two words"
)
ENCODING_ERROR = "expected UTF-8 text: save the map as plain text (UTF-8) or as CSV UTF-8"
MAP_CELL_COUNT = whole(1, 10_000)
MAX_CHARACTERS = 130_000

Lines = dict[int, str]  # keyed by line number, for error messages
Rows = dict[int, list[str]]  # the cells of each line; "" is a blank spreadsheet cell


def read_map(text: str | Sequence[str]) -> dict[str, Any]:
    """Parse a map into keyword arguments for GridWorld."""
    lines = extract_map_lines(text)
    separator = find_separator(lines)
    rows = split_spreadsheet(lines, separator) if separator else split_plain_text(lines)
    if not rows:
        raise InputError("the map is empty, expected at least one row")
    check_edges(rows)
    check_no_size_line(rows)
    width = len(rows[min(rows)])
    check_number("the number of cells", len(rows) * width, MAP_CELL_COUNT)
    cells_by_symbol = defaultdict(list)
    exits = {}
    for row, (line_number, cells) in enumerate(rows.items()):
        for col, cell in enumerate(cells):
            if cell.upper() in SYMBOLS:
                cells_by_symbol[cell.upper()].append((row, col))
            else:
                exits[row, col] = parse_reward(cell, line_number, separator)
        if len(cells) != width:
            raise InputError(
                f"line {line_number} has {len(cells)} cells, expected {width} (use . for floor)"
            )
    if len(cells_by_symbol["S"]) != 1:
        starts = " and ".join(map(str, cells_by_symbol["S"][:5])) or "none"
        raise InputError(f"expected exactly one start S, found {starts}")
    return {
        "size": (len(rows), width),
        "start": cells_by_symbol["S"][0],
        "goal": cells_by_symbol["G"],
        "traps": cells_by_symbol["T"] + cells_by_symbol["H"],
        "walls": cells_by_symbol["#"],
        "terminals": exits,
    }


def extract_map_lines(text: str | Sequence[str]) -> Lines:
    """Return the grid lines of `text`, without a title or Python list syntax."""
    if not isinstance(text, str):
        if not all(isinstance(row, str) for row in text):
            raise InputError('each map row must be one string, such as "S..G", not a list')
        text = "\n".join(row.rstrip("\r\n") for row in text)
    if "\0" in text:
        raise InputError(ENCODING_ERROR)
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"the map is too large: expected at most {MAX_CHARACTERS:,} characters")
    text = text.replace("\N{BYTE ORDER MARK}", "")
    text = text.replace("\N{NO-BREAK SPACE}", " ")
    text = text.replace("\N{MINUS SIGN}", "-")
    lines = {n: line for n, line in enumerate(text.splitlines(), 1) if line.strip(" ")}
    first = next((n for n in lines if lines[n].strip(' \t,;"')), 0)
    if first and is_title(lines[first]):
        lines = {n: line for n, line in lines.items() if n > first}
    source = "\n".join(lines.values())
    if LIST_START.match(source):
        try:
            rows = ast.literal_eval(source[source.index("[") :].rstrip(", \t\n"))
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            raise InputError('invalid Python list, expected rows such as ["S.", ".G"]') from None
        return extract_map_lines(rows)
    if all(QUOTED_ROW.fullmatch(line) for line in lines.values()):
        return {n: QUOTED_ROW.sub(r"\2", line) for n, line in lines.items()}
    return lines


def is_title(line: str) -> bool:
    """Return whether `line` is a title: two words, or a word and a number, and not a grid row."""
    line = NUMBER.sub("1", line).upper()
    tokens = re.findall(r'[^\s,;"]+', line)
    # A word has a letter that is no map symbol. Of single letters, only A is a word.
    words = {token for token in tokens if re.search(r"[^\W\d_SGHTF]", token)}
    words = {word for word in words if len(word) > 1 or word == "A"}
    is_numbered = re.fullmatch(r"\w+ #?1:?", " ".join(tokens)) is not None
    # In a sentence, a space follows a comma. In a spreadsheet, the next cell does.
    cells = {cell.strip(' "') for cell in re.split(r"[,;\t](?! )", line)}
    is_row = cells & SYMBOLS or {".", "_"} & set(tokens) or words <= CELL_WORDS
    if is_row or LIST_START.match(line):
        return False
    return any(" " in cell for cell in cells) and (len(words) > 1 or is_numbered)


def has_floor_symbol(lines: Lines) -> bool:
    """Return whether the map has an explicit floor symbol, in which case blanks are padding."""
    text = NUMBER.sub("1", "\n".join(lines.values()))
    return not FLOOR.isdisjoint(text.upper())


def find_separator(lines: Lines) -> str:
    """Return the delimiter of a spreadsheet export, or "" for a plain-text map."""
    nonblank_lines = [line for line in lines.values() if line.strip()]
    text = "\n".join(nonblank_lines)
    if "\t" in text and ";" not in text:
        # Tabs that only indent or align the rows are not delimiters.
        cells = [cell.strip(' "') for cell in re.split("[\t\n]", NUMBER.sub("1", text))]
        has_equal_tab_counts = len({line.count("\t") for line in nonblank_lines}) == 1
        if max(map(len, cells)) == 1 and (
            has_equal_tab_counts or not has_floor_symbol(lines) or "," in text
        ):
            return "\t"
    return next((separator for separator in ";," if separator in text), "")


def split_plain_text(lines: Lines) -> Rows:
    """Split plain-text lines into cells, at whitespace or else into single characters."""
    lines = {line_number: line for line_number, line in lines.items() if line.strip()}
    first_line = next(iter(lines.values()), "")
    is_wall = re.fullmatch(r"[#SGsg ]*", first_line.strip()) and re.search(r"#\S|\S#", first_line)
    is_maze = is_wall and first_line.count("#") >= 2 and not has_floor_symbol(lines)
    rows = {}
    for line_number, line in lines.items():
        if is_maze:  # a space is floor, even as a gap in the outer wall
            indent = first_line.removesuffix(first_line.lstrip())
            has_gap = len(line.strip()) < len(first_line.strip())
            line = (line.removeprefix(indent) if has_gap else line.strip()).replace(" ", ".")
        cells = line.split()
        if len(cells) == 1 and not re.search(r"\d", line):
            cells = list(cells[0])
        rows[line_number] = cells
    return rows


def split_spreadsheet(lines: Lines, separator: str) -> Rows:
    """Split delimited lines into cells. Blank cells are floor, unless a floor symbol is used."""
    rows = {}
    for line_number, line in lines.items():
        if line.strip() or separator in line:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            rows[line_number] = [cell.strip() for cell in cells]
    if any(cell.upper() in FLOOR for row in rows.values() for cell in row):
        used_columns = {col for row in rows.values() for col, cell in enumerate(row) if cell}
        for line_number, row in rows.items():  # drop blank columns, and then blank rows
            rows[line_number] = [cell for col, cell in enumerate(row) if col in used_columns]
        return {line_number: row for line_number, row in rows.items() if any(row)}
    check_edges(rows)  # before blank cells are converted to floor
    widths = {len(row) for row in rows.values()}
    if len(widths) > 1 and all(row[-1] for row in rows.values()):  # trailing blanks were omitted
        empty_lines = set(range(min(rows), max(rows))) - rows.keys()
        if empty_lines:
            raise InputError(f"line {min(empty_lines)} is empty: delete it, or use . for all floor")
        check_number("the number of cells", len(rows) * max(widths), MAP_CELL_COUNT)
        rows = {
            line_number: row + [""] * (max(widths) - len(row)) for line_number, row in rows.items()
        }
    return {line_number: [cell or "." for cell in row] for line_number, row in rows.items()}


def check_edges(rows: Rows) -> None:
    """Reject an outer row or column that is blank, or is a header (0 1 2, 1 2 3 or A B C)."""
    edges = {
        f"line {min(rows)}": rows[min(rows)],
        f"line {max(rows)}": rows[max(rows)],
        "the first column": [row[0] for row in rows.values() if row],
        "the last column": [row[-1] for row in rows.values() if row],
    }
    for name, cells in edges.items():
        if not any(cells):
            raise InputError(f"{name} is blank (floor or padding?): delete it, or use . for floor")
        for labels in (cells, cells[::-1]):
            if not labels[0]:
                labels = labels[1:]  # the corner between row labels and column labels
            indices = [str(n) for n in range(len(labels) + 1)]
            letters = list("ABCDEFGHIJKLMNOPQRSTUVWXYZ"[: len(labels)])
            if len(labels) > 1 and labels in (indices[:-1], indices[1:], letters):
                raise InputError(f"{name} looks like labels: delete it, or write rewards as +1")


def check_no_size_line(rows: Rows) -> None:
    """Reject a first line that gives the grid's dimensions, such as "3 4"."""
    first, *others = rows.values()
    if others and sorted(first) == sorted([str(len(others)), str(len(others[0]))]):
        raise InputError(f"line {min(rows)} looks like the size: delete it, or write rewards as +2")


def parse_reward(text: str, line_number: int, separator: str) -> float:
    """Parse the cell `text` as a nonzero reward."""
    if THOUSANDS.fullmatch(text) and (separator in (";", "\t") or "," in text):
        raise InputError(
            f"line {line_number}: {text!r} is ambiguous (decimal or thousands): write 1 or 1000"
        )
    if not text:
        raise InputError(f"line {line_number} has an empty cell, expected a symbol (. for floor)")
    reward = float(text.replace(",", ".")) if NUMBER.fullmatch(text) else 0
    if reward == 0:
        raise InputError(f"line {line_number}: invalid cell {text[:20]!r}, expected {MAP_SYNTAX}")
    check_number(f"line {line_number}: the reward", reward, REWARD)
    return reward


def check_reachable(env: GridWorld) -> None:
    """Reject a map with no reachable goal or exit, or whose start is enclosed by exits."""
    model = tabulate_env(env)
    reached = set(find_terminal_cells(env, model))
    if len(model.states) == 1 and reached & set(env.exits) and set(env.terminals) - reached:
        cause = "numeric cells are terminal, so the cells beyond those around S are unreachable"
        raise InputError(f"{cause}: use . for a nonterminal cell with the step reward")
    if not reached - env.traps:
        raise InputError("no goal (G or a number) is reachable from the start S")


def map_rows(env: GridWorld) -> list[str]:
    """Serialize `env` as the lines of a map file."""
    grid = [[env.symbol((row, col)) for col in range(env.cols)] for row in range(env.rows)]
    width = max(len(symbol) for row in grid for symbol in row)
    separator = " " if width > 1 else ""
    return [separator.join(symbol.rjust(width) for symbol in row) for row in grid]


# ==== G. Command-line flags ====


class NumberFlag(NamedTuple):
    """The specification of a command-line flag that takes a number."""

    number_range: NumberRange
    default: float | None
    help: str


FLAGS = {
    "slip": NumberFlag(CHANCE, 0.0, "probability of a perpendicular step, such as 0.2 or 2/3"),
    "step-reward": NumberFlag(REWARD, STEP_REWARD, "reward for a nonterminal transition"),
    "goal-reward": NumberFlag(REWARD, GOAL_REWARD, "reward for entering a goal"),
    "trap-reward": NumberFlag(REWARD, TRAP_REWARD, "reward for entering a trap"),
    "alpha": NumberFlag(RATE, ALPHA, "learning rate"),
    "gamma": NumberFlag(CHANCE, GAMMA, "discount factor"),
    "epsilon": NumberFlag(CHANCE, EPSILON_INIT, "initial probability of a random action"),
    "epsilon-min": NumberFlag(CHANCE, EPSILON_MIN, "lower bound of the epsilon decay"),
    "epsilon-decay": NumberFlag(RATE, EPSILON_DECAY, "factor applied to epsilon per episode"),
    "initial-q": NumberFlag(REWARD, 0.0, "initial value of every Q(s, a)"),
    "episodes": NumberFlag(EPISODE_COUNT, N_EPISODES, "episodes per run"),
    "max-steps": NumberFlag(COUNT, MAX_STEPS, "time steps before an episode is truncated"),
    "seed": NumberFlag(SEED, 0, "seed of the first run"),
    "jobs": NumberFlag(COUNT, None, "worker processes (default: one per core)"),
}
OTHER_FLAGS: dict[str, dict] = {  # kwargs for add_argument
    "map": {"metavar": "FILE", "help": "map file that replaces the default environment"},
    "random-starts": {"action": "store_true", "help": "start each episode in a random state"},
    "image-dir": {"type": Path, "default": "images", "help": "figure directory (default: images)"},
}


def make_parser(description: str | None, flags: Iterable[str] = ()) -> argparse.ArgumentParser:
    """Return a parser for the named `flags`. Usage is suppressed, so that an error is one line."""
    summary = (description or "").split("\n")[0]
    parser = argparse.ArgumentParser(
        usage=argparse.SUPPRESS, description=summary, allow_abbrev=False
    )
    for flag in flags:
        if flag in FLAGS:
            add_number_flag(parser, flag, *FLAGS[flag])
        else:
            parser.add_argument(f"--{flag}", **OTHER_FLAGS[flag])
    return parser


def add_number_flag(
    parser: argparse.ArgumentParser,
    flag: str,
    number_range: NumberRange,
    default: Any,
    help_text: str,
    **kwargs: Any,
) -> None:
    if default is not None:
        help_text += " (default: %(default)s)"
    parse = partial(parse_number, number_range)
    parser.add_argument(
        f"--{flag}", type=parse, default=default, metavar="N", help=help_text, **kwargs
    )


def parse_number(number_range: NumberRange, text: str) -> float:
    """Parse `text`, a number or a fraction such as 2/3, and check it against `number_range`."""
    number_type, _, _, description = number_range
    numerator, slash, denominator = text.partition("/")
    try:
        if number_type is Real:
            value = float(numerator) / float(denominator if slash else 1)
        else:
            value = int(text)
        check_number("", value, number_range)
    except (ValueError, ZeroDivisionError):
        raise argparse.ArgumentTypeError(f"must be {description}, not {text.strip()!r}") from None
    return value


def normalize_argv(argv: Sequence[str] | None) -> list[str]:
    """Prefix negative numbers in `argv` with a space, or argparse would read -1e-3 as a flag."""
    arguments = sys.argv[1:] if argv is None else argv
    return [re.sub(r"^-(inf|\.?\d[\d.eE/+-]*)$", r" \g<0>", argument) for argument in arguments]


def run_command(
    parser: argparse.ArgumentParser, command: Callable, argv: Sequence[str] | None = None
) -> None:
    """Call command(args). Report invalid input in one line, and exit with 130 on SIGINT."""
    try:
        command(parser.parse_args(normalize_argv(argv)))
    except InputError as error:
        parser.error(str(error))
    except OSError as error:  # str(error) would double each backslash of a Windows path
        parser.error(f"{error.filename or 'the system'}: {error.strerror}")
    except KeyboardInterrupt:
        parser.exit(130, "\nInterrupted.\n")


def select_args(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Return {name: value} for those of `names` that `args` defines."""
    return {name: getattr(args, name) for name in names if name in args}


def get_env_kwargs(args: argparse.Namespace) -> dict[str, Any]:
    return select_args(
        args, "step_reward", "goal_reward", "trap_reward", "slip", "random_starts", "seed"
    )


def make_env_from_args(args: argparse.Namespace) -> GridWorld:
    if args.map is None:
        return GridWorld(**get_env_kwargs(args))
    try:
        with open(args.map, encoding="utf-8-sig") as file:
            env = GridWorld.from_text(file.read(MAX_CHARACTERS + 1), **get_env_kwargs(args))
    except UnicodeDecodeError:
        raise InputError(f"--map {args.map}: {ENCODING_ERROR}") from None
    except (InputError, OSError) as error:
        raise InputError(f"--map {args.map}: {getattr(error, 'strerror', error)}") from None
    env.name = Path(args.map).name
    return env


def make_setting_from_args(args: argparse.Namespace) -> Setting:
    agent_kwargs = select_args(args, "alpha", "gamma", "epsilon_min", "epsilon_decay")
    agent_kwargs["epsilon_init"] = args.epsilon
    if args.initial_q != 0:  # a subclass's __init__ need not accept initial_q
        agent_kwargs["initial_q"] = args.initial_q
    training_kwargs = {"n_episodes": args.episodes, "max_steps": args.max_steps}
    return Setting(QLearningAgent, agent_kwargs, training_kwargs)


# ==== H. Files and processes ====


def check_outputs(paths: Iterable[Path | None], source: Path | str | None = None) -> None:
    """Create the parent directories of `paths`. Reject unwritable or protected paths."""
    reserved_paths = [Path(source).resolve()] if source else []
    for path in filter(None, paths):
        resolved = path.resolve()
        if resolved in reserved_paths:
            raise InputError(f"cannot write {path}: it is already an input or another output")
        if resolved.suffix.lower() in (".py", ".ipynb"):
            raise InputError(f"cannot write {path}: Python files and notebooks are protected")
        reserved_paths.append(resolved)
        ancestor = next(filter(Path.exists, resolved.parents))
        if not ancestor.is_dir():
            raise InputError(f"cannot write {path}: {ancestor.name} is a file, not a directory")
        resolved.parent.mkdir(parents=True, exist_ok=True)
        if resolved.exists() and not (resolved.is_file() and os.access(resolved, os.W_OK)):
            raise InputError(f"cannot write {path}: it is not a writable file")
        if not os.access(resolved.parent, os.W_OK):
            raise InputError(f"cannot write {path}: its directory is read-only")


def write_atomically(path: Path, content: bytes, quiet: bool = False) -> None:
    """Write a temporary file and rename it to `path`, so that a failure leaves `path` intact."""
    resolved = path.resolve()
    temporary_path = resolved.with_name(f".draft-{os.getpid()}")
    try:
        temporary_path.write_bytes(content)
        if resolved.exists():
            shutil.copymode(resolved, temporary_path)  # preserve the permissions
        temporary_path.replace(resolved)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    finally:
        temporary_path.unlink(missing_ok=True)
    if not quiet:
        say(f"Wrote {path}")


def render_png(plot: Callable[..., Figure], *data: Any) -> bytes:
    """Return plot(*data) as PNG bytes, which a worker process can send to its parent."""
    return encode_figure(plot(*data))


def save_figures(args: argparse.Namespace, names: Iterable[str], plots: Sequence) -> None:
    """Render `plots` in parallel, and save each under the corresponding entry of `names`."""
    import matplotlib.figure  # noqa: F401 (imported once, before the workers fork)

    images = run_in_parallel([partial(render_png, plot) for plot in plots], args.jobs, "figure")
    say("")
    for name, png in zip(names, images, strict=True):
        write_atomically(args.image_dir / name, png)


def count_usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def defer_sigint() -> Iterator[None]:
    """Postpone SIGINT, also in processes started meanwhile, which it would give a traceback."""
    received: list[int] = []
    with ExitStack() as restore:
        with suppress(ValueError):  # only the main thread can set a handler
            handler = signal.signal(signal.SIGINT, lambda number, _: received.append(number))
            restore.callback(signal.signal, signal.SIGINT, handler)
        if os.name == "posix":
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            restore.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield
    if received:
        signal.raise_signal(signal.SIGINT)


def run_in_parallel(tasks: Sequence[Callable], jobs: int | None, noun: str) -> list:
    """Call each task, in `jobs` processes (None: one per core), and return the results in order."""
    jobs = count_usable_cores() if jobs is None else jobs
    check_number("jobs", jobs, COUNT)
    jobs = min(jobs, len(tasks), 61)  # the limit on Windows
    results = {}
    if jobs > 1:
        with start_workers(tasks, jobs) as connections:
            results = collect_results(connections, tasks, noun)
    # A task that failed in a worker, or could not be pickled, runs here and raises its own error.
    for index, task in enumerate(tasks):
        if index not in results:
            results[index] = task()
            show_progress(noun, len(results), len(tasks))
    return [results[index] for index in range(len(tasks))]


def uses_fork() -> bool:
    return multiprocessing.get_start_method() == "fork"


@contextmanager
def start_workers(tasks: Sequence[Callable], count: int) -> Iterator[list]:
    """Start `count` worker processes, yield a connection to each, and then kill them."""
    # Not forkserver: its server would keep SIGINT blocked for the rest of the program.
    context: Any = multiprocessing.get_context("fork" if uses_fork() else "spawn")
    if os.name == "posix" and not uses_fork():
        resource_tracker.ensure_running()  # it unblocks SIGINT when it starts
    connections = []
    with ExitStack() as cleanup:
        with defer_sigint():
            for _ in range(count):
                connection, worker_connection = context.Pipe()
                inherited_tasks = tasks if uses_fork() else None
                worker = context.Process(
                    target=run_worker, args=(worker_connection, inherited_tasks)
                )
                with worker_connection:
                    worker.start()
                connections.append(cleanup.enter_context(connection))
                cleanup.callback(worker.join)
                cleanup.callback(worker.kill)
        yield connections


def collect_results(connections: list, tasks: Sequence[Callable], noun: str) -> dict[int, Any]:
    """Send each idle worker a task index. Return {index: result}, up to the first failure."""
    results: dict[int, Any] = {}
    try:
        pickled_tasks = None if uses_fork() else pickle.dumps(tasks)
    except (pickle.PicklingError, TypeError, AttributeError):
        return results
    pending = iter(range(len(tasks)))
    try:
        for connection in connections:
            connection.send(pickled_tasks)
            connection.send(next(pending))
        while len(results) < len(tasks):
            ready: list = wait(connections)
            for connection in ready:
                message = connection.recv()
                if not message:
                    return results
                results.update(message)
                show_progress(noun, len(results), len(tasks))
                for index in islice(pending, 1):
                    connection.send(index)
    except (EOFError, OSError):
        raise InputError(
            "a worker process was killed, perhaps for lack of memory: try --jobs 1"
        ) from None
    return results


def run_worker(connection: Any, tasks: Any) -> None:
    """Answer each task index with {index: result}, or with {} if the task fails."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles it
    threading.Thread(target=terminate_with_parent, daemon=True).start()
    with suppress(EOFError, OSError):  # the parent has exited
        pickled_tasks = connection.recv()
        while True:
            index = connection.recv()
            try:
                tasks = tasks or pickle.loads(pickled_tasks)
                connection.send({index: tasks[index]()})
            except Exception:
                connection.send({})


def terminate_with_parent() -> None:
    """Terminate this worker as soon as its parent exits, even by SIGKILL."""
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os._exit(1)


def show_progress(unit: str, completed: int, total: int) -> None:
    """Show a progress counter if stderr is a terminal, and clear it when `total` is reached."""
    interval = 1 + total // 1000  # terminal writes are slow, so update at most 1,000 times
    if (total - completed) % interval == 0 and sys.stderr.isatty():
        text = f"{unit} {completed} of {total}" if completed < total else ""
        print(f"{text:40}\r", end="", file=sys.stderr, flush=True)


def say(*lines: str) -> None:
    """Print `lines` in any console encoding. After a closed pipe (`| head`), discard the output."""
    if sys.stdout is None:
        raise InputError("cannot write to stdout: it is closed")
    encoding = sys.stdout.encoding or "utf-8"
    text = "\n".join(lines).encode(encoding, "backslashreplace").decode(encoding)
    try:
        print(text, flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit fails again
        if error.errno not in (
            errno.EPIPE,
            errno.EINVAL,
        ):  # Windows reports a closed pipe as EINVAL
            raise InputError(f"cannot write to stdout: {error.strerror}") from None


if __name__ == "__main__":
    main()
