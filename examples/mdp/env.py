"""TabularEnv: an environment whose dynamics are a TransitionTable."""

import copy
import random
from bisect import bisect
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

import numpy as np

import demo
from demo import InputError
from examples.mdp.array_reader import read_arrays
from examples.mdp.csv_reader import read_csv
from examples.mdp.table import TransitionTable, build_table

UNAVAILABLE_ERROR = "action {} is not available in state {!r}"


class TabularEnv:
    """A finite MDP, from rows of (state, action, next_state, probability, reward).

    A state with no rows is terminal. `start` is a state or {state: probability}, and defaults to
    the first row's state. The methods take states by name, and actions by index in `action_names`.
    To change the dynamics, override `transitions` in a subclass.
    """

    name = ""  # shown in figure captions

    def __init__(
        self,
        transitions: Iterable[Sequence] | TransitionTable,
        start: Any = None,
        seed: int | None = None,
    ) -> None:
        if not isinstance(transitions, TransitionTable):
            transitions = build_table(transitions)
        self.table = transitions
        self.n_states, self.n_actions = self.table.shape
        self.action_space = range(self.n_actions)
        self.action_names = self.table.action_names
        self.start = self.states()[0] if start is None else start
        for state in demo.get_start_distribution(self).keys() - self.states():
            raise InputError(f"start must be a nonterminal state, not {state!r}")
        self.reseed(seed)

    @classmethod
    def from_csv(cls, path: str | Path, start: Any = None, seed: int | None = None) -> Self:
        """Read a CSV file whose header names the five columns."""
        env = cls(read_csv(Path(path)), start, seed)
        env.name = Path(path).stem
        return env

    @classmethod
    def from_arrays(
        cls, P: Any, R: Any, layout: str | None = None, start: Any = None, seed: int | None = None
    ) -> Self:
        """Read P of shape (A, S, S), "action_first", or (S, A, S), "state_first".

        R has shape (S,), (S, A) or that of P. A reward of -inf marks an unavailable action.
        """
        return cls(read_arrays(P, R, layout), start, seed)

    @classmethod
    def from_gymnasium(cls, env: Any, seed: int | None = None) -> Self:
        """Read the transition table and the start distribution of a Gymnasium environment."""
        return cls(*read_gymnasium(env), seed)

    # ---- Model ----

    def states(self) -> list:
        """Return the nonterminal states."""
        return list(self.table.nonterminal_states.values())

    def get_state_index(self, state: Any) -> int:
        return self.table.state_indices[state]

    def transitions(self, state: Any, action: int) -> list[demo.Outcome]:
        """Return [(probability, next state, reward, done)], empty if `action` is unavailable."""
        if action not in self.action_space:
            raise InputError(f"action must be an index in action_names, not {action!r}")
        offsets, _, next_state_indices, probabilities, rewards, done = self.table.views
        pair = self.table.state_indices[state] * self.n_actions + action
        names = self.table.state_names
        return [
            (probabilities[index], names[next_state_indices[index]], rewards[index], done[index])
            for index in range(offsets[pair], offsets[pair + 1])
        ]

    def to_tabular_model(self, include_unreachable: bool = False) -> demo.Model:
        """Return the model of all states, reachable or not."""
        if self.is_overridden():
            return demo.enumerate_transitions(self, self.states())
        return self.table.model

    def is_overridden(self) -> bool:
        """Return whether `transitions` has been replaced, so that `table` no longer applies."""
        return getattr(self.transitions, "__func__", None) is not TABLE_TRANSITIONS

    # ---- Sampling ----

    @property
    def start_distribution(self) -> Mapping:
        """`start` as {state: probability}."""
        return self.start if isinstance(self.start, Mapping) else {self.start: 1.0}

    @start_distribution.setter
    def start_distribution(self, distribution: Mapping) -> None:
        self.start = distribution

    def reseed(self, seed: int | None) -> None:
        self.rng: Any = demo.make_rng("world", seed)
        self.reset()

    def reset(self) -> Any:
        distribution = self.start_distribution
        self.state = list(distribution)[self.sample_index(distribution.values())]
        self.done = False
        return self.state

    def step(self, action: int) -> tuple[Any, float, bool]:
        """Sample one of the outcomes of `action`, and return (next state, reward, done)."""
        if self.done:
            raise InputError("the episode has terminated: call reset()")
        if self.is_overridden():
            outcomes = self.transitions(self.state, action)
            if not outcomes:
                raise InputError(UNAVAILABLE_ERROR.format(action, self.state))
            index = self.sample_index(outcome[0] for outcome in outcomes)
            _, self.state, reward, self.done = outcomes[index]
            return self.state, reward, self.done
        # The same sample, by binary search in the table instead of listing the outcomes.
        table = self.table
        offsets, cumulative, next_state_indices, _, rewards, done = table.views
        pair = table.state_indices[self.state] * self.n_actions + action
        if not 0 <= action < self.n_actions or offsets[pair] == offsets[pair + 1]:
            raise InputError(UNAVAILABLE_ERROR.format(action, self.state))
        index = bisect(cumulative, self.rng.random(), offsets[pair], offsets[pair + 1] - 1)
        self.state = table.state_names[next_state_indices[index]]
        self.done = done[index]
        return self.state, rewards[index], self.done

    def sample_index(self, probabilities: Iterable[float]) -> int:
        cumulative = list(accumulate(probabilities))
        return bisect(cumulative[:-1], self.rng.random())


TABLE_TRANSITIONS = TabularEnv.transitions  # unaffected by a later assignment to the class


def read_gymnasium(env: Any) -> tuple[TransitionTable, dict[int, float]]:
    """Return the transitions and the start distribution of a Gymnasium environment."""
    env = getattr(env, "unwrapped", env)
    for attribute in ("P", "initial_state_distrib"):
        if not hasattr(env, attribute):
            raise InputError(f"{type(env).__name__} has no {attribute}, which a tabular MDP needs")
    check_gymnasium_steps(env)
    action_count = env.action_space.n
    rows = [
        (state * action_count + action, next_state, float(probability), float(reward), bool(done))
        for state in range(len(env.P))
        for action in range(action_count)
        for probability, next_state, reward, done in env.P[state][action]
    ]
    columns = map(np.array, zip(*rows, strict=True))
    table = TransitionTable(range(len(env.P)), range(action_count), *columns)
    start = dict(enumerate(map(float, env.initial_state_distrib)))
    return table, {state: probability for state, probability in start.items() if probability}


def check_gymnasium_steps(env: Any) -> None:
    """Reject an environment whose `step` has dynamics that P omits, such as a fickle passenger."""
    step = getattr(env, "step", None)
    if step is None or step.__module__ == "gymnasium.core":  # P is the only definition
        return
    env = copy.copy(env)
    env.render_mode = None
    rng = random.Random(0)
    state, _ = env.reset(seed=0)
    for _ in range(demo.MIN_CHECK_STEPS):
        action = rng.randrange(env.action_space.n)
        next_state, reward, terminated, _, _ = env.step(action)
        result = (next_state, reward, terminated)
        if result not in [tuple(outcome[1:]) for outcome in env.P[state][action]]:
            raise demo.NoExactAnswer(
                f"step({action}) in state {state} gave {result}, which P omits"
            )
        state = env.reset()[0] if terminated else next_state
