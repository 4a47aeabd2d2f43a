"""Planning and learning in a 4x4 gridworld. Usage: python -m examples.gridworld

    S . . .     The reward is -1 per step, and +1 for entering the goal, which is terminal.
    . # . .     A step into a wall or off the grid leaves the state unchanged.
    . # . .     The planners read the transition model (`transition`).
    . . . G     The learners only sample it (`reset` and `step`).

    state       a cell (row, col), with row 0 at the top
    values      V(s): the expected discounted return from each state
    q_values    Q(s, a): the expected discounted return after each action in a state
    policy      one action for each state; the greedy policy maximizes Q(s, a)
    sweep       one backup (value update) of every state
    bootstrap   to use the next state's value estimate in an update target
    terminated  the episode reached a terminal state, so no further reward follows
    truncated   the episode was stopped after max_steps, in a nonterminal state

This file needs only the standard library.
"""

import sys

# Check the version first: on an older Python, the code below fails with an unclear error.
if sys.version_info < (3, 11):  # noqa: UP036
    version = sys.version.split()[0]
    print(f"This program needs Python 3.11 or newer, but this is {version}.", file=sys.stderr)
    sys.exit(2)

import argparse
import errno
import io
import itertools
import json
import math
import operator
import os
import random
import re
import shutil
import subprocess
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from numbers import Real
from pathlib import Path
from typing import Any, NoReturn, NotRequired, TypedDict

Cell = tuple[int, int]
Policy = dict[Cell, int]
Outcome = tuple[Cell, float, bool]  # (next_state, reward, terminated)
Model = dict[Cell, list[Outcome]]  # model[state][action]

DEFAULT_SIZE = 4
DEFAULT_WALLS = [(1, 1), (2, 1)]  # only for DEFAULT_SIZE; other sizes default to no walls
DEFAULT_MAX_STEPS = 100
STEP_REWARD = -1
GOAL_REWARD = 1

ACTIONS = (0, 1, 2, 3)
ACTION_NAMES = ("up", "down", "left", "right")
ACTION_DELTAS = ((-1, 0), (1, 0), (0, -1), (0, 1))
TOLERANCE = 1e-12  # convergence threshold, and the largest difference between tied values
MAX_EVALUATION_SWEEPS = 1000  # per iteration of policy iteration
CYCLE_MARGIN = 1e-5  # at gamma 1, a cycle's mean reward must be below -CYCLE_MARGIN
PROGRESS_MIN_EPISODES = 50_000  # shorter runs show no progress counter

# Input limits, so that a mistyped number cannot exhaust time or memory.
MAX_CELLS = 10_000
MAX_EPISODES = 1_000_000
MAX_SWEEPS = 1_000_000

# ==== 1. Environment ====


@dataclass(frozen=True)
class Layout:
    """The immutable geometry of a grid. To change it, construct a new environment."""

    rows: int
    cols: int
    walls: frozenset[Cell]
    start: Cell
    goal: Cell

    def get_neighbour(self, state: Cell, action: int) -> Cell:
        """Return the adjacent cell in the direction of `action`, or `state` if it is blocked."""
        d_row, d_col = ACTION_DELTAS[action]
        row = state[0] + d_row
        col = state[1] + d_col
        on_grid = 0 <= row < self.rows and 0 <= col < self.cols
        if on_grid and (row, col) not in self.walls:
            return row, col
        return state


def find_predecessors(model: Model) -> dict[tuple[Cell, bool], list[tuple[Cell, float]]]:
    """Reverse `model`: map (next_state, terminated) to each (state, reward) that leads to it."""
    predecessors = defaultdict(list)
    for state in model:
        for next_state, reward, terminated in model[state]:
            predecessors[next_state, terminated].append((state, reward))
    return predecessors


def compute_distances(model: Model, targets: Iterable[tuple[Cell, bool]]) -> dict[Cell, int]:
    """Return the fewest steps from each state to any (next_state, terminated) in `targets`.

    The breadth-first search runs backwards, because a transition may be one-way. States with no
    path are omitted.
    """
    predecessors = find_predecessors(model)
    distances = {}
    queue = [(target, 1) for target in targets]
    for target, distance in queue:
        for state, _ in predecessors[target]:
            if state not in distances:
                distances[state] = distance
                queue.append(((state, False), distance + 1))
    return distances


@dataclass
class EpisodeState:
    """The mutable state of the current episode."""

    state: Cell
    steps: int = 0
    finished: bool = False


class GridWorld(Layout):
    """A deterministic environment on a fixed layout.

    `size` is a side length or (rows, cols). `goal` defaults to the bottom right cell.
    """

    def __init__(
        self,
        size: int | Cell = DEFAULT_SIZE,
        walls: Iterable[Cell] | None = None,
        start: Cell = (0, 0),
        goal: Cell | None = None,
        max_steps: int = DEFAULT_MAX_STEPS,
        random_starts: bool = False,
    ) -> None:
        rows, cols = check_size(size)
        if walls is None:
            walls = DEFAULT_WALLS if rows == cols == DEFAULT_SIZE else []
        if goal is None:
            goal = (rows - 1, cols - 1)
        walls = frozenset(check_cell("wall", cell, rows, cols) for cell in walls)
        start = check_cell("start", start, rows, cols)
        goal = check_cell("goal", goal, rows, cols)
        if start == goal or start in walls or goal in walls:
            raise InputError(f"start {start} and goal {goal} must be distinct non-wall cells")
        super().__init__(rows, cols, walls, start, goal)

        self.states = sorted(set(itertools.product(range(rows), range(cols))) - walls)
        self.nonterminal_states = [cell for cell in self.states if cell != goal]
        self.max_steps = check_integer("max_steps", max_steps, 1)
        self.random_starts = random_starts
        self.check_connectivity()
        self.reset()

    def transition(self, state: Cell, action: int) -> Outcome:
        """The transition model: return (next_state, reward, terminated).

        It must be deterministic and have no side effect.
        """
        if action not in ACTIONS:
            raise ValueError(f"action must be one of {ACTIONS}, got {action!r}")
        if state == self.goal:
            return state, 0, True
        next_state = self.get_neighbour(state, action)
        if next_state == self.goal:
            return next_state, GOAL_REWARD, True
        return next_state, STEP_REWARD, False

    def reset(self, rng: random.Random | None = None) -> Cell:
        """Start an episode and return its initial state. `rng` samples a random start."""
        state = self.start
        if self.random_starts:
            rng = rng or random.Random()
            state = rng.choice(self.nonterminal_states)
        self.walker = EpisodeState(state)
        return state

    def step(self, action: int) -> tuple[Cell, float, bool, bool]:
        """Apply `action`, and return (next_state, reward, terminated, truncated)."""
        walker = self.walker
        if walker.finished:
            raise ValueError("step() called after the episode ended: call reset() first")
        walker.state, reward, terminated = self.transition(walker.state, action)
        walker.steps += 1
        truncated = not terminated and walker.steps >= self.max_steps
        walker.finished = terminated or truncated
        return walker.state, reward, terminated, truncated

    def build_model(self) -> Model:
        """Tabulate `transition` for every state and action."""
        model: Model = {state: [] for state in self.states}
        for state, action in itertools.product(self.states, ACTIONS):
            next_state, reward, terminated = self.transition(state, action)
            if next_state not in model:
                raise InputError(
                    f"transition({state}, {action}) returned next state {next_state}, "
                    "expected a non-wall cell of the grid"
                )
            model[state].append((next_state, reward, bool(terminated)))
        return model

    def compute_goal_distances(self) -> dict[Cell, int]:
        """Return the shortest path lengths to the goal under `transition`."""
        return compute_distances(self.build_model(), [(self.goal, True), (self.goal, False)])

    def check_connectivity(self) -> None:
        """Reject walls that separate a state from the goal, unless `transition` bypasses them."""
        geometry: Model = {
            state: [(self.get_neighbour(state, action), 0, False) for action in ACTIONS]
            for state in self.nonterminal_states
        }
        disconnected = geometry.keys() - compute_distances(geometry, [(self.goal, False)])
        if disconnected:
            disconnected -= self.compute_goal_distances().keys()
        if disconnected:
            raise InputError(f"walls disconnect cell {min(disconnected)} from goal {self.goal}")


# ==== 2. Settings and shared definitions ====


@dataclass
class Settings:
    """The keyword arguments of the algorithms. The planners use only gamma and trace."""

    gamma: float = 0.95  # discount factor
    alpha: float = 0.2  # learning rate
    epsilon: float = 0.2  # probability of a random action
    episodes: int = 2000
    seed: int = 0
    trace: int = 0  # number of initial updates or sweeps to print

    def __post_init__(self) -> None:
        """Validate each field, and convert it to a built-in number type."""
        self.gamma = check_unit_interval("gamma", self.gamma)
        self.alpha = check_unit_interval("alpha", self.alpha)
        if self.alpha == 0:
            raise InputError("alpha must be greater than 0, got 0")
        self.epsilon = check_unit_interval("epsilon", self.epsilon)
        self.episodes = check_integer("episodes", self.episodes, 1, MAX_EPISODES)
        self.seed = check_integer("seed", self.seed)
        self.trace = check_integer("trace", self.trace)


def td_target(reward: float, next_value: float, terminated: bool, gamma: float) -> float:
    """Return r + gamma * V(s'). Termination drops the bootstrap term; truncation does not."""
    if terminated:
        return reward
    return reward + gamma * next_value


def select_greedy_action(q_values: Sequence[float]) -> int:
    """Return the argmax of `q_values`. Ties go to the lowest action index."""
    return q_values.index(max(q_values))


def check_finite(value: float, state: Cell) -> None:
    """Raise ValueError if `value` is inf or nan, which would propagate to other states."""
    if not math.isfinite(value):
        raise ValueError(
            f"non-finite action value {value} in state {state}. "
            "Check the update rule and the rewards."
        )


class Result:
    """The output of an algorithm: action values and their greedy policy."""

    env: GridWorld
    q_table: Mapping[Cell, Sequence[float]]  # q_table[state][action]

    @property
    def policy(self) -> Policy:
        """The greedy action in each nonterminal state."""
        states = self.env.nonterminal_states
        return {state: select_greedy_action(self.q_table[state]) for state in states}


# ==== 3. Planning: dynamic programming ====


class Plan(Result):
    """A planner's state values, and the action values that one-step lookahead gives for them."""

    def __init__(self, env: GridWorld, settings: Settings) -> None:
        self.env = env
        self.settings = settings
        self.sweeps = 0
        model = env.build_model()
        if model != env.build_model():
            raise InputError("transition() must be deterministic: two calls gave different results")
        self.has_zero_cycle = settings.gamma == 1 and check_cycles(model)

        # The steps into a cell share one outcome, so a sweep computes one target for each distinct
        # outcome. A state's getter then selects the targets of its four actions.
        outcomes = dict.fromkeys(itertools.chain(*model.values()))
        outcome_indices = {outcome: index for index, outcome in enumerate(outcomes)}
        self.getters = {}
        for state in model:
            indices = [outcome_indices[outcome] for outcome in model[state]]
            self.getters[state] = operator.itemgetter(*indices)
        # A list index is faster to look up than a (row, col) key.
        state_indices = {state: index for index, state in enumerate(model)}
        self.outcomes = [
            (state_indices[next_state], reward, terminated)
            for next_state, reward, terminated in outcomes
        ]
        self.set_values([0.0] * len(model))

    def set_values(self, values: list[float]) -> None:
        """Set V to `values`, in the order of env.states, and each Q(s, a) to r + gamma * V(s')."""
        gamma = self.settings.gamma
        targets = [
            td_target(reward, values[next_index], terminated, gamma)
            for next_index, reward, terminated in self.outcomes
        ]
        self.values = dict(zip(self.env.states, map(float, values), strict=True))
        self.q_table = {state: getter(targets) for state, getter in self.getters.items()}
        if not math.isfinite(sum(targets)):
            for state, action in itertools.product(self.q_table, ACTIONS):
                check_finite(self.q_table[state][action], state)

    def run_sweep(self, new_values: list[float], operator_name: str) -> float:
        """Replace V with `new_values`, one for each state; return the largest absolute change."""
        changes = map(operator.sub, new_values, self.values.values())
        self.set_values(new_values)
        self.sweeps += 1
        if self.sweeps > MAX_SWEEPS:
            raise InputError(f"no convergence within {MAX_SWEEPS:,} sweeps: use a smaller gamma")
        if self.sweeps <= self.settings.trace:
            print_line(
                f"Sweep {self.sweeps}: V(s) = {operator_name} of r + {self.settings.gamma} * V(s')"
            )
            print_values(self.env, self.values)
            print_line("")
        return max(map(abs, changes))


def value_iteration(env: GridWorld, **settings: Any) -> Plan:
    """Back up each state's maximum action value until the values converge."""
    plan = Plan(env, Settings(**settings))
    change = math.inf
    while change > TOLERANCE:
        # The Bellman optimality equation: V(s) = max over a of Q(s, a).
        new_values = list(map(max, plan.q_table.values()))
        change = plan.run_sweep(new_values, "max over all actions")
    return plan


def policy_iteration(env: GridWorld, **settings: Any) -> Plan:
    """Alternate policy evaluation and greedy improvement until the policy is stable."""
    plan = Plan(env, Settings(**settings))
    policy: dict[Cell, int | None] = dict.fromkeys(env.states)  # None: a uniform random action
    if plan.has_zero_cycle:
        # Improvement never enters a zero-reward cycle, even an optimal one, so start greedy.
        policy.update(plan.policy)

    def compute_policy_values() -> list[float]:
        """The Bellman expectation equation: V(s) = mean of Q(s, a) over the policy's actions."""
        return [
            math.fsum(q_values) / len(q_values) if action is None else q_values[action]
            for q_values, action in zip(plan.q_table.values(), policy.values(), strict=True)
        ]

    stable = False
    while not stable:
        # Policy evaluation, truncated because the random policy's values converge slowly.
        for _ in range(MAX_EVALUATION_SWEEPS):
            change = plan.run_sweep(compute_policy_values(), "mean over the policy's actions")
            if change <= TOLERANCE:
                stable = True
                break
        # Policy improvement. Require a strict gain, or tied actions could alternate indefinitely.
        for state, value in zip(env.states, compute_policy_values(), strict=True):
            q_values = plan.q_table[state]
            if max(q_values) > value + TOLERANCE:
                policy[state] = select_greedy_action(q_values)
                stable = False
    return plan


# ==== 4. Learning: model-free control ====

Episode = TypedDict(
    "Episode", {"steps": int, "return": float, "terminated": bool, "truncated": bool}
)


class Learner(Result):
    """The Q-table, random number generator and episode log of one training run."""

    def __init__(self, env: GridWorld, settings: Settings) -> None:
        self.env = env
        self.settings = settings
        self.rng = random.Random(settings.seed)
        # The state space is unknown to a learner: each row is initialized on first access.
        self.q_table: dict[Cell, list[float]] = defaultdict(lambda: [0.0] * len(ACTIONS))
        self.episodes: list[Episode] = []
        self.update_count = 0

    def select_action(self, state: Cell) -> int:
        """Return an epsilon-greedy action for `state`. Ties are broken at random."""
        if self.rng.random() < self.settings.epsilon:
            return self.rng.choice(ACTIONS)
        q_values = self.q_table[state]
        max_q = max(q_values)
        if q_values.count(max_q) == 1:
            return q_values.index(max_q)
        tied_actions = [action for action in ACTIONS if q_values[action] == max_q]
        return self.rng.choice(tied_actions)

    def update_q(self, state: Cell, action: int, target: float, expression: str = "") -> None:
        """Add alpha * (target - Q) to Q(state, action). A trace prints `expression`."""
        alpha = self.settings.alpha
        old_q = self.q_table[state][action]
        new_q = old_q + alpha * (target - old_q)
        self.q_table[state][action] = new_q
        if self.is_tracing():
            step_label = f"{ACTION_NAMES[action]} from {state}"
            episode = len(self.episodes) + 1
            print_line(f"Update {self.update_count + 1} (episode {episode}): {step_label}")
            print_line(f"  target = {expression} = {target:.6g}")
            td_error = f"{target:.6g} - {format_operand(old_q)}"
            print_line(f"  Q = {old_q:.6g} + {alpha} * ({td_error}) = {new_q:.6g}")
        check_finite(new_q, state)
        self.update_count += 1

    def apply_td_update(
        self, state: Cell, action: int, reward: float, next_value: float, terminated: bool
    ) -> None:
        """Update Q(state, action) towards the TD target of `reward` and `next_value`."""
        gamma = self.settings.gamma
        target = td_target(reward, next_value, terminated, gamma)
        expression = ""
        if self.is_tracing():
            expression = format_td_target(reward, next_value, terminated, gamma)
        self.update_q(state, action, target, expression)

    def is_tracing(self) -> bool:
        """Return whether the next update is among the first `settings.trace`."""
        return self.update_count < self.settings.trace

    def log_episode(self, rewards: list[float], terminated: bool) -> None:
        """Append the length, return and outcome of a finished episode to `episodes`."""
        episode: Episode = {
            "steps": len(rewards),
            "return": sum(rewards),
            "terminated": terminated,
            "truncated": not terminated,
        }
        self.episodes.append(episode)
        if self.settings.episodes >= PROGRESS_MIN_EPISODES:
            show_progress("episode", len(self.episodes), self.settings.episodes)

    @property
    def values(self) -> dict[Cell, float]:
        """The maximum action value in each state."""
        return {state: max(self.q_table[state]) for state in self.env.states}


def q_learning(env: GridWorld, **settings: Any) -> Learner:
    """Off-policy TD control: bootstrap from the maximum action value of the next state."""
    learner = Learner(env, Settings(**settings))
    for _ in range(learner.settings.episodes):
        state = env.reset(learner.rng)
        rewards = []
        while True:
            action = learner.select_action(state)
            next_state, reward, terminated, truncated = env.step(action)
            rewards.append(reward)
            next_value = max(learner.q_table[next_state])
            learner.apply_td_update(state, action, reward, next_value, terminated)
            if terminated or truncated:
                break
            state = next_state
        learner.log_episode(rewards, terminated)
    return learner


def sarsa(env: GridWorld, **settings: Any) -> Learner:
    """On-policy TD control: bootstrap from the value of the next action taken."""
    learner = Learner(env, Settings(**settings))
    for _ in range(learner.settings.episodes):
        state = env.reset(learner.rng)
        action = learner.select_action(state)
        rewards = []
        while True:
            next_state, reward, terminated, truncated = env.step(action)
            rewards.append(reward)
            next_action = learner.select_action(next_state)
            next_value = learner.q_table[next_state][next_action]
            learner.apply_td_update(state, action, reward, next_value, terminated)
            if terminated or truncated:
                break
            state = next_state
            action = next_action
        learner.log_episode(rewards, terminated)
    return learner


def monte_carlo(env: GridWorld, **settings: Any) -> Learner:
    """First-visit Monte Carlo control: the target is the sampled return, with no bootstrapping.

    Truncated episodes are included. Their returns omit the remaining negative rewards, which
    biases Q upwards, most for the state-action pairs first visited just before max_steps.
    """
    learner = Learner(env, Settings(**settings))
    gamma = learner.settings.gamma
    for _ in range(learner.settings.episodes):
        # Generate an episode.
        state = env.reset(learner.rng)
        rewards: list[float] = []
        first_visits = {}  # (state, action) -> time step
        while True:
            action = learner.select_action(state)
            if (state, action) not in first_visits:
                first_visits[state, action] = len(rewards)
            state, reward, terminated, truncated = env.step(action)
            rewards.append(reward)
            if terminated or truncated:
                break
        # Update each state-action pair towards its first-visit return.
        returns = compute_returns(rewards, gamma)
        for (state, action), t in first_visits.items():
            expression = ""
            if learner.is_tracing():
                expression = format_return(rewards, t, gamma)
            learner.update_q(state, action, returns[t], expression)
        learner.log_episode(rewards, terminated)
    return learner


def compute_returns(rewards: Sequence[float], gamma: float) -> list[float]:
    """Return G_t, the discounted sum of rewards[t:], for each time step t."""
    returns = [0.0] * (len(rewards) + 1)
    for t in reversed(range(len(rewards))):
        returns[t] = rewards[t] + gamma * returns[t + 1]
    return returns


# ==== 5. Evaluation ====

# One trajectory of a policy. Its return is undiscounted.
Rollout = TypedDict(
    "Rollout",
    {
        "start": Cell,
        "steps": int,
        "return": float,
        "reached_goal": bool,
        "shortest": bool,
        "terminal_state": NotRequired[Cell],  # only after termination outside the goal
    },
)


class Evaluation(TypedDict):
    """The rollouts of a policy from every nonterminal state, and their totals."""

    reached_goal: int  # number of rollouts that reach the goal
    shortest: int  # number that reach it by a shortest path
    starts: list[Rollout]


def run_rollout(env: GridWorld, policy: Policy, start: Cell, distances: dict[Cell, int]) -> Rollout:
    """Follow `policy` from `start` until the goal, termination or a repeated state.

    `distances` holds the shortest path lengths to the goal. max_steps does not apply.
    """
    state = start
    visited = set()
    total_reward: float = 0
    terminated = False
    while not (state == env.goal or terminated or state in visited):
        visited.add(state)
        state, reward, terminated = env.transition(state, policy[state])
        total_reward += reward
    steps = len(visited)
    reached_goal = state == env.goal
    rollout: Rollout = {
        "start": start,
        "steps": steps,
        "return": total_reward,
        "reached_goal": reached_goal,
        "shortest": reached_goal and steps == distances.get(start),
    }
    if terminated and not reached_goal:
        rollout["terminal_state"] = state
    return rollout


def evaluate(env: GridWorld, policy: Policy) -> Evaluation:
    """Roll out `policy` from every nonterminal state, and count the outcomes."""
    distances = env.compute_goal_distances()
    starts = [run_rollout(env, policy, start, distances) for start in env.nonterminal_states]
    return {
        "reached_goal": sum(rollout["reached_goal"] for rollout in starts),
        "shortest": sum(rollout["shortest"] for rollout in starts),
        "starts": starts,
    }


# ==== 6. Report ====


def print_line(text: str) -> None:
    """Print `text`. A broken pipe (`| head`) discards output; any other failure is an error."""
    if sys.stdout is None:
        raise InputError("cannot write to stdout: it is closed")
    try:
        print(text, flush=True)
    except OSError as error:
        # Redirect stdout, or flushing its buffer at exit would fail again.
        null_descriptor = os.open(os.devnull, os.O_WRONLY)
        os.dup2(null_descriptor, sys.stdout.fileno())
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # a broken pipe is EINVAL on Windows
            raise InputError(f"cannot write to stdout: {error.strerror}") from None


def show_progress(unit: str, completed: int, total: int) -> None:
    """If stderr is a terminal, update a counter every 1% of `total`, and clear it at the end."""
    is_due = completed % max(1, total // 100) == 0 or completed == total
    if is_due and sys.stderr.isatty():
        text = f"{unit} {completed} of {total}" if completed < total else ""
        print(f"{text:40}\r", end="", file=sys.stderr, flush=True)


def format_operand(number: float) -> str:
    """Format `number` for an arithmetic expression, in parentheses if it is negative."""
    if number < 0:
        return f"({number:.6g})"
    return f"{number:.6g}"


def format_td_target(reward: float, next_value: float, terminated: bool, gamma: float) -> str:
    """Return the expression that td_target evaluates."""
    if terminated:
        return f"{reward} (terminal: no bootstrap term)"
    return f"{reward} + {gamma} * {format_operand(next_value)}"


def format_return(rewards: Sequence[float], t: int, gamma: float) -> str:
    """Return the expression for G_t, with consecutive equal rewards grouped into one term."""
    terms = []
    first = 0
    for reward, repeats in itertools.groupby(rewards[t:]):
        last = first + len(list(repeats)) - 1
        powers = f"{gamma}^{first}"
        if last > first:
            powers = f"({powers} + ... + {gamma}^{last})"
        terms.append(f"{format_operand(reward)} * {powers}")
        first = last + 1
    return " + ".join(terms)


def as_grid(env: GridWorld, by_cell: dict[Cell, Any]) -> list[list[Any]]:
    """Return `by_cell` as a list of rows, with None for each missing cell."""
    grid = []
    for row in range(env.rows):
        grid.append([by_cell.get((row, col)) for col in range(env.cols)])
    return grid


def print_grid(env: GridWorld, labels: dict[Cell, str]) -> None:
    """Print `labels` as a grid, with # for each wall."""
    for row in as_grid(env, labels):
        print_line("".join(f" {label or '#':>10}" for label in row))


def print_values(env: GridWorld, values: dict[Cell, float]) -> None:
    """Print `values` as a grid, to six decimals."""
    labels = {cell: f"{value:z.6f}" for cell, value in values.items()}
    print_grid(env, labels)


def to_action_names(policy: Policy) -> dict[Cell, str]:
    """Return `policy` with action names instead of action indices."""
    return {state: ACTION_NAMES[action] for state, action in policy.items()}


def print_ties(plan: Plan) -> None:
    """Print the number of states, if any, in which all actions tie."""
    states = plan.env.nonterminal_states
    tie_count = 0
    for state in states:
        q_values = plan.q_table[state]
        if max(q_values) - min(q_values) <= TOLERANCE:
            tie_count += 1
    if tie_count:
        print_line(
            f"(At gamma {plan.settings.gamma}, all actions have equal value, "
            f"to within {TOLERANCE}, in {tie_count} of {len(states)} states.)"
        )


def print_evaluation(evaluation: Evaluation) -> None:
    """Print one line for each rollout, and then the totals."""
    print_line("\nStart    steps  return (undiscounted)")
    has_loop = False
    for rollout in evaluation["starts"]:
        if rollout["shortest"]:
            outcome = "shortest"
        elif rollout["reached_goal"]:
            outcome = "detour"
        elif "terminal_state" in rollout:
            outcome = f"terminated at {rollout['terminal_state']}"
        else:
            outcome = "loop"
            has_loop = True
        print_line(
            f"{rollout['start']!s:<8}{rollout['steps']:>6} {rollout['return']:>7.10g}  {outcome}"
        )
    if has_loop:
        print_line(
            "(A loop never terminates. Its steps and return are counted until a state repeats.)"
        )
    print_line(
        f"\nThe goal is reached from {evaluation['reached_goal']} of {len(evaluation['starts'])} "
        f"starts, by a shortest path from {evaluation['shortest']}."
    )


def print_report(env: GridWorld, result: Plan | Learner) -> None:
    """Print the values, the policy and its evaluation."""
    if isinstance(result, Plan):
        iterations = f"{result.sweeps} sweeps"
    else:
        iterations = f"{len(result.episodes)} episodes"
    print_line(f"Values after {iterations}, discounted by gamma {result.settings.gamma}")
    print_values(env, result.values)

    labels = to_action_names(result.policy)
    labels[env.goal] = "G"
    print_line("\nGreedy policy")
    print_grid(env, labels)
    if isinstance(result, Plan):
        print_ties(result)
    print_evaluation(evaluate(env, result.policy))


# ==== 7. JSON record ====


def get_revision() -> str | None:
    """Return the commit of the checkout that tracks this file, with "-dirty" if it is modified."""
    file = Path(__file__).resolve()

    def run_git(*args: str) -> bytes:
        return subprocess.check_output(["git", *args], cwd=file.parent, stderr=subprocess.DEVNULL)

    try:
        run_git("ls-files", "--error-unmatch", file.name)  # fails if the file is not tracked
        commit = run_git("rev-parse", "HEAD").decode().strip()
        if run_git("status", "--short", file.name):
            return commit + "-dirty"
        return commit
    except (OSError, subprocess.CalledProcessError):
        return None


def make_record(algorithm: str, env: GridWorld, result: Plan | Learner) -> dict[str, object]:
    """Return the JSON record of a run. `parameters` holds only the settings that it used."""
    parameters = {"gamma": result.settings.gamma}
    record: dict[str, object] = {
        "schema_version": 1,
        "algorithm": algorithm,
        "revision": get_revision(),
        "environment": {
            "shape": [env.rows, env.cols],
            "start": env.start,
            "goal": env.goal,
            "walls": sorted(env.walls),
            "actions": ACTION_NAMES,
            "step_reward": STEP_REWARD,
            "goal_reward": GOAL_REWARD,
        },
        "parameters": parameters,  # completed below
        "values": as_grid(env, result.values),
        "policy": as_grid(env, to_action_names(result.policy)),
        "evaluation": evaluate(env, result.policy),
    }
    if isinstance(result, Plan):
        parameters["tolerance"] = TOLERANCE
        record["sweeps"] = result.sweeps
    else:
        parameters.update(asdict(result.settings))
        del parameters["trace"]
        parameters["max_steps"] = env.max_steps
        parameters["random_starts"] = bool(env.random_starts)
        record["q_table"] = as_grid(env, {state: result.q_table[state] for state in env.states})
        record["episodes"] = result.episodes
    return record


def to_json(record: object) -> str:
    """Return JSON in which each innermost list or dict, such as a grid row, is on one line."""
    text = json.dumps(record, indent=1, allow_nan=False)
    innermost = r"[\[{][^\[\]{}]*[\]}]"  # a list or dict with no nested brackets
    return re.sub(innermost, lambda match: " ".join(match[0].split()), text)


# ==== 8. Input validation ====
# Each check converts numpy scalars to built-in numbers, which JSON can serialize.

SOURCE_SUFFIXES = (".py", ".ipynb")  # --output rejects these


class InputError(ValueError):
    """Invalid input. A command reports it in one line; other exceptions keep their traceback."""


def check_unit_interval(name: str, value: Any) -> float:
    """Return `value` as a float in [0, 1], or raise an InputError that names `name`."""
    is_number = isinstance(value, Real)
    if not (is_number and 0 <= value <= 1):
        raise InputError(f"{name} must be a number from 0 to 1, got {value!r}")
    return abs(float(value))  # -0.0 would print with a minus sign in a trace


def check_integer(name: str, value: Any, low: int = 0, high: float = math.inf) -> int:
    """Return `value` (such as 3 or 3.0) as an int in [low, high], or raise InputError."""
    is_integer = isinstance(value, Real) and value % 1 == 0
    if not (is_integer and low <= value <= high):
        allowed = f">= {low}" if high == math.inf else f"from {low} to {high:,}"
        raise InputError(f"{name} must be an integer {allowed}, got {value!r}")
    return int(value)


def check_size(size: Any) -> tuple[int, int]:
    """Return (rows, cols) for `size`, which is a pair or the side length of a square."""
    if not isinstance(size, Iterable):
        size = (size, size)
    rows, cols = [check_integer("size", side, 1) for side in size]
    if rows * cols > MAX_CELLS:
        raise InputError(f"size {rows}x{cols} exceeds the limit of {MAX_CELLS:,} cells")
    return rows, cols


def check_cell(name: str, cell: Cell, rows: int, cols: int) -> Cell:
    """Return `cell` as a (row, col) inside the grid, or raise InputError."""
    with suppress(TypeError, ValueError):  # a non-pair gets the InputError below
        row, col = cell
        if row in range(rows) and col in range(cols):
            return int(row), int(col)
    raise InputError(f"{name} {cell!r} is not a cell of the {rows}x{cols} grid")


def check_output_path(path: Path) -> Path:
    """Return `path` with symlinks resolved, if it is writable. Create its parent directory."""
    file = Path(os.path.realpath(path))
    if path.suffix.lower() in SOURCE_SUFFIXES or file.suffix.lower() in SOURCE_SUFFIXES:
        raise InputError(f"--output {path}: expected a JSON file, got a Python file or a notebook")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and not (file.is_file() and os.access(file, os.W_OK)):
            raise InputError(f"--output {path}: is a directory, a device or a read-only file")
    except OSError as error:
        message = f"--output {path}: cannot create directory {error.filename}: {error.strerror}"
        raise InputError(message) from None
    if not os.access(file.parent, os.W_OK):
        raise InputError(f"--output {path}: directory {file.parent} is read-only")
    return file


def find_cycle(model: Model, threshold: float) -> Cell | None:
    """Return a state on a cycle whose mean reward exceeds `threshold`, or None (Bellman-Ford)."""
    predecessors = find_predecessors(model)
    returns = dict.fromkeys(model, 0.0)
    successors: dict[Cell, Cell] = {}  # the next state on the path with the highest return
    on_path = set()  # states that some path has entered; no other state can close a cycle
    queue = deque(model)
    while queue:
        next_state = queue.popleft()
        for state, reward in predecessors[next_state, False]:
            path_return = reward - threshold + returns[next_state]
            if path_return > returns[state]:
                returns[state] = path_return
                successors[state] = next_state
                on_path.add(next_state)
                queue.append(state)
                path_state = next_state
                while state in on_path and path_state in successors:
                    if path_state == state:
                        return state
                    path_state = successors[path_state]
    return None


def check_cycles(model: Model) -> bool:
    """Reject a model that the planners cannot solve at gamma 1.

    Return whether it has a zero-reward cycle. That is accepted only if every state has an action
    with a nonnegative reward: the values then increase monotonically from 0 to V*.
    """
    prefix = "gamma must be below 1: state"
    state = find_cycle(model, TOLERANCE)
    if state:
        raise InputError(f"{prefix} {state} is on a cycle with positive reward, so V* is unbounded")

    state = find_cycle(model, -CYCLE_MARGIN)
    if state:
        for outcomes in model.values():
            if all(reward < 0 for _, reward, _ in outcomes):
                raise InputError(
                    f"{prefix} {state} is on a cycle with mean reward 0 (within {CYCLE_MARGIN}), "
                    "so the sweeps may not converge to V*"
                )
        return True

    distances = compute_distances(model, [(state, True) for state in model])
    for state in model:
        if state not in distances:
            for _ in model:  # after this many steps, the trajectory is on a cycle
                state = model[state][0][0]
            raise InputError(f"{prefix} {state} is on a cycle that cannot terminate, so V* is -inf")
    return False


# ==== 9. Command line ====

LEARNERS = {"q-learning": q_learning, "sarsa": sarsa, "monte-carlo": monte_carlo}
PLANNERS = {"value-iteration": value_iteration, "policy-iteration": policy_iteration}
ALGORITHMS: dict[str, Callable[..., Plan | Learner]] = {**PLANNERS, **LEARNERS}


class Parser(argparse.ArgumentParser):
    """An argument parser that reports InputError and KeyboardInterrupt without a traceback."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}\n")

    def print_help(self, file: object = None) -> None:
        print_line(self.format_help().rstrip())  # argparse itself ignores a failed write

    def add_numeric_flag(
        self, flag: str, number_type: type, default: float, description: str
    ) -> None:
        """Add a numeric `flag`, and show `default` in its help."""
        help_text = f"{description} (default: {default})"
        self.add_argument(flag, type=number_type, default=default, metavar="N", help=help_text)

    def run_command(self, command: Callable[..., None], argv: Sequence[str] | None) -> None:
        """Parse `argv`, and call `command` with the flags as keyword arguments."""
        self.allow_abbrev = False
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A file name may contain characters that the console encoding lacks.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            flags = vars(self.parse_args(argv))
            command(**flags)
        except InputError as error:
            self.error(str(error))
        except KeyboardInterrupt:
            self.exit(130, "\nInterrupted.\n")


def run_algorithm(
    algorithm: str, max_steps: int, random_starts: bool, output: Path | None, **settings: Any
) -> None:
    """Validate the flags, run `algorithm`, print its report and write its record to `output`."""
    try:
        Settings(**settings)
        check_integer("max-steps", max_steps, 1)
    except InputError as error:  # the message starts with the parameter name
        raise InputError(f"--{error}") from None
    env = GridWorld(max_steps=max_steps, random_starts=random_starts)
    env.build_model()  # reject an invalid `transition` before training
    if output:
        file = check_output_path(output)  # fail before training

    result = ALGORITHMS[algorithm](env, **settings)
    print_report(env, result)
    if output:
        text = to_json(make_record(algorithm, env, result))
        temporary_path = file.with_name(f".tmp-{os.getpid()}")  # for an atomic replacement
        try:
            if file.exists():
                temporary_path.touch()
                shutil.copymode(file, temporary_path)
            temporary_path.write_text(text + "\n", newline="\n")
            temporary_path.replace(file)
        except OSError as error:
            raise InputError(f"--output {output}: {error.strerror}") from None
        finally:
            temporary_path.unlink(missing_ok=True)
        print_line(f"Wrote {output}")


def main(argv: Sequence[str] | None = None) -> None:
    parser = Parser(
        description=f"Solve a {DEFAULT_SIZE}x{DEFAULT_SIZE} gridworld by planning or by learning, "
        "and evaluate the policy.",
        epilog=f"Limits: {MAX_EPISODES:,} episodes, {MAX_SWEEPS:,} sweeps, "
        f"and {MAX_CELLS:,} cells in a GridWorld constructed from Python.",
    )
    parser.add_argument(
        "--algorithm", choices=ALGORITHMS, default="value-iteration", help="(default: %(default)s)"
    )
    parser.add_numeric_flag("--gamma", float, Settings.gamma, "discount factor")
    parser.add_numeric_flag("--alpha", float, Settings.alpha, "learning rate")
    parser.add_numeric_flag("--epsilon", float, Settings.epsilon, "probability of a random action")
    parser.add_numeric_flag("--episodes", int, Settings.episodes, "number of training episodes")
    parser.add_numeric_flag("--seed", int, Settings.seed, "random seed")
    parser.add_numeric_flag(
        "--trace", int, Settings.trace, "print the first N updates, or a planner's first N sweeps"
    )
    parser.add_numeric_flag(
        "--max-steps", int, DEFAULT_MAX_STEPS, "step limit of a training episode"
    )
    parser.add_argument(
        "--random-starts", action="store_true", help="start each training episode in a random state"
    )
    parser.add_argument("--output", type=Path, metavar="FILE", help="path of the JSON record")
    parser.run_command(run_algorithm, argv)


if __name__ == "__main__":
    main()
