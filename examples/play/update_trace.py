"""Trace an agent's action selection and updates, so that the window shows what it computed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from demo import QLearningAgent
from examples.agents import SarsaLambdaAgent


class Transition(NamedTuple):
    """The arguments of an agent's `update`."""

    state_idx: int
    action: int
    reward: float
    next_state_idx: int
    done: bool


@dataclass(frozen=True)
class UpdateTrace:
    """The terms of one update of Q(s, a)."""

    transition: Transition
    old_value: float
    new_value: float
    alpha: float
    gamma: float
    bootstrap_value: float  # the result of the agent's future_value
    td_target: float
    td_error: float
    bootstraps_from_max: bool  # bootstrap_value is Q-learning's max Q(s', ·)
    bootstrap_action: int | None  # SARSA's a', if bootstrap_value is Q(s', a')
    is_one_step_td: bool  # new_value is old_value + alpha * td_error


class BaseMethodHooks(QLearningAgent):
    """Routes QLearningAgent's methods through names that can be intercepted on one instance.

    A call through super(), as in Dyna-Q's `update`, does not look at instance attributes.
    """

    def update(self, *args: Any, **kwargs: Any) -> None:
        self.call_base_update(*args, **kwargs)

    def choose_action(self, *args: Any, **kwargs: Any) -> int:
        return self.call_base_choose_action(*args, **kwargs)

    def call_base_update(self, *args: Any, **kwargs: Any) -> None:
        super().update(*args, **kwargs)

    def call_base_choose_action(self, *args: Any, **kwargs: Any) -> int:
        return super().choose_action(*args, **kwargs)


@cache
def make_hooked_class(agent_class: type) -> type:
    """Return a subclass of `agent_class` whose MRO has BaseMethodHooks before QLearningAgent."""
    if agent_class is QLearningAgent:
        return BaseMethodHooks
    return type(agent_class.__name__, (agent_class, BaseMethodHooks), {})


@contextmanager
def install_hooks(agent: QLearningAgent) -> Iterator[None]:
    """Within the context, `agent` has BaseMethodHooks. No class or other agent is modified."""
    agent_class: type = type(agent)
    agent.__class__ = make_hooked_class(agent_class)
    try:
        yield
    finally:
        agent.__class__ = agent_class


@contextmanager
def intercept_method(instance: Any, name: str, callback: Callable) -> Iterator[None]:
    """Within the context, replace each result of the method `name` with callback(result)."""
    method = getattr(instance, name)
    is_instance_attribute = name in vars(instance)
    setattr(instance, name, lambda *args, **kwargs: callback(method(*args, **kwargs)))
    try:
        yield
    finally:
        delattr(instance, name)
        if is_instance_attribute:
            setattr(instance, name, method)


def trace_action(agent: QLearningAgent, state_idx: int) -> tuple[int, str]:
    """Return the agent's action and how it was selected. An exploratory action may be greedy."""
    samples = []

    def record_sample(sample: float) -> float:
        samples.append(sample)
        return sample

    with intercept_method(agent.rng, "random", record_sample):
        action = agent.choose_action(state_idx)
    if samples and type(agent).choose_action is QLearningAgent.choose_action:
        # The method may have been edited, so each label also requires its branch's effect.
        is_below_epsilon = samples[0] < agent.epsilon
        if is_below_epsilon and len(samples) == 2:  # the second sample selects the action
            return action, "exploratory action"
        if not is_below_epsilon and agent.q[state_idx, action] == agent.q[state_idx].max():
            return action, "greedy action"
    return action, "selected by the agent"


def trace_update(
    agent: QLearningAgent, transition: Transition, next_action: int | None
) -> UpdateTrace:
    """Call agent.update(*transition). If it selects a next action, `next_action` overrides that."""
    entry = (transition.state_idx, transition.action)
    old_value = agent.q[entry]
    next_action_values = agent.q[transition.next_state_idx].copy()
    bootstrap_values = []
    base_updates = []  # (alpha, Q(s, a)) after each one; Dyna-Q's planning updates follow the first

    def record_bootstrap_value(value: float) -> float:
        bootstrap_values.append(value)
        return value

    def record_base_update(_: None) -> None:
        base_updates.append((agent.alpha, agent.q[entry]))

    def override_action(action: int) -> int:
        return action if next_action is None else next_action

    with (
        install_hooks(agent),
        intercept_method(agent, "future_value", record_bootstrap_value),
        intercept_method(agent, "call_base_update", record_base_update),
        intercept_method(agent, "call_base_choose_action", override_action),
    ):
        agent.update(*transition)
    alpha, new_value = base_updates[0] if base_updates else (agent.alpha, agent.q[entry])
    bootstrap_value = bootstrap_values[0] if bootstrap_values and not transition.done else 0.0
    td_target = transition.reward + agent.gamma * bootstrap_value
    td_error = td_target - old_value
    # In a Q-table of zeros, another update rule can satisfy the TD equation by coincidence.
    has_td_rule = bool(base_updates) or type(agent) is SarsaLambdaAgent
    inherits_future_value = type(agent).future_value is QLearningAgent.future_value
    bootstrap_action = getattr(agent, "next_action", None)
    if bootstrap_action is not None and bootstrap_value != next_action_values[bootstrap_action]:
        bootstrap_action = None
    return UpdateTrace(
        transition,
        old_value,
        new_value,
        alpha,
        agent.gamma,
        bootstrap_value,
        td_target,
        td_error,
        bootstraps_from_max=inherits_future_value and bootstrap_value == next_action_values.max(),
        bootstrap_action=bootstrap_action,
        is_one_step_td=has_td_rule and new_value == old_value + alpha * td_error,
    )
