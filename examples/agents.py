"""Compare eight further tabular agents with Q-learning, on the same seeds.

To add an agent, subclass QLearningAgent, override the methods that differ, and add it to AGENTS.
Section and equation numbers refer to Sutton & Barto's Reinforcement Learning, 2nd edition.
"""

import argparse
from collections.abc import Sequence
from typing import Any

import numpy as np

import demo
from demo import Array, QLearningAgent
from examples.common import agent_comparison, cli, figures
from examples.common.agent_flags import N_STEP_RANGE, PLANNING_STEPS_RANGE
from examples.worlds import WORLDS

# Attribute names in the agents that version 0.4 pickled, with their current names.
PICKLED_ATTRIBUTE_NAMES = {
    "memory": "model",
    "seen_states": "observed_states",
    "tried_actions": "observed_actions",
    "waiting": "buffer",
    "moves": "trajectory",
    "rest": "bootstrap_value",
}


def migrate_pickled_state(agent: QLearningAgent, attributes: dict[str, Any]) -> None:
    """Restore the `attributes` of a pickled agent, and add those that have since been renamed."""
    for name, value in attributes.items():
        vars(agent)[name] = value
        if name in PICKLED_ATTRIBUTE_NAMES:
            vars(agent).setdefault(PICKLED_ATTRIBUTE_NAMES[name], value)


class SarsaAgent(QLearningAgent):
    """SARSA, on-policy TD control: the TD target bootstraps from the next action taken.

    The update samples that action, and stores it in `next_action` for `choose_action` to return.
    """

    def reset(self) -> None:
        super().reset()
        self.next_action: int | None = None

    def future_value(self, state_idx: int) -> float:
        self.next_action = super().choose_action(state_idx)
        return self.q.item(state_idx, self.next_action)

    def choose_action(self, state_idx: int) -> int:
        if self.next_action is None:
            return super().choose_action(state_idx)
        action = self.next_action
        self.next_action = None
        return action

    def end_episode(self) -> None:
        self.next_action = None  # after truncation, it must not carry over to the next episode
        super().end_episode()


class ExpectedSarsaAgent(QLearningAgent):
    """Expected SARSA: bootstraps from the expectation of Q under the epsilon-greedy policy.

    This removes the variance that SARSA gets from sampling the next action.
    """

    def future_value(self, state_idx: int) -> float:
        action_values = [q for q in self.q[state_idx].tolist() if q != demo.UNAVAILABLE]
        mean_value = sum(action_values) / len(action_values)
        return (1 - self.epsilon) * max(action_values) + self.epsilon * mean_value


class DoubleQAgent(QLearningAgent):
    """Double Q-learning: one Q-table selects the next action, and the other evaluates it.

    This avoids maximization bias. The behaviour policy uses `q`, the mean of the two tables.
    Assigning to `q` sets both.
    """

    @property
    def q(self) -> Array:
        return self.mean

    @q.setter
    def q(self, table: Array) -> None:
        self.first = np.array(table, dtype=float)
        self.second = self.first.copy()
        self.mean = self.first.copy()

    def set_available_actions(self, available: Array) -> None:
        for table in (self.first, self.second, self.mean):
            table[table == demo.UNAVAILABLE] = self.initial_q
            table[~available] = demo.UNAVAILABLE

    def update(
        self, state_idx: int, action: int, reward: float, next_state_idx: int, done: bool
    ) -> None:
        if self.rng.random() < 0.5:
            updated_q, other_q = self.first, self.second
        else:
            updated_q, other_q = self.second, self.first
        if done:
            td_target = reward
        else:
            greedy_action = int(updated_q[next_state_idx].argmax())
            td_target = reward + self.gamma * other_q.item(next_state_idx, greedy_action)
        estimate = updated_q.item(state_idx, action)
        estimate += self.alpha * (td_target - estimate)
        updated_q[state_idx, action] = estimate
        self.mean[state_idx, action] = (estimate + other_q.item(state_idx, action)) / 2

    def estimates(self) -> Array:
        """Return the double estimator of each state's value. The maximum of `q` is biased."""
        states = np.arange(self.n_states)
        first_estimates = self.first[states, self.second.argmax(axis=1)]
        second_estimates = self.second[states, self.first.argmax(axis=1)]
        return (first_estimates + second_estimates) / 2


class DynaQAgent(QLearningAgent):
    """Dyna-Q: after each real transition, `planning_steps` updates from a learned model.

    The model stores only the last outcome of each state-action pair, so it assumes that the
    environment is deterministic.
    """

    planning_steps = 5
    __setstate__ = migrate_pickled_state

    def __init__(self, *args: Any, planning_steps: int | None = None, **kwargs: Any) -> None:
        if planning_steps is not None:
            demo.check_number("planning_steps", planning_steps, PLANNING_STEPS_RANGE)
            self.planning_steps = planning_steps
        super().__init__(*args, **kwargs)

    def reset(self) -> None:
        super().reset()
        self.model: dict[tuple[int, int], tuple[float, int, bool]] = {}
        self.observed_states: list[int] = []
        self.observed_actions: dict[int, list[int]] = {}

    def update(
        self, state_idx: int, action: int, reward: float, next_state_idx: int, done: bool
    ) -> None:
        q_update = super().update
        q_update(state_idx, action, reward, next_state_idx, done)
        if state_idx not in self.observed_actions:
            self.observed_states.append(state_idx)
            self.observed_actions[state_idx] = []
        if action not in self.observed_actions[state_idx]:
            self.observed_actions[state_idx].append(action)
        self.model[state_idx, action] = (reward, next_state_idx, done)
        # Section 8.2: sample an observed state, then an action previously taken in that state.
        for model_state in self.rng.choices(self.observed_states, k=self.planning_steps):
            model_action = self.rng.choice(self.observed_actions[model_state])
            model_reward, model_next_state, model_done = self.query_model(model_state, model_action)
            q_update(model_state, model_action, model_reward, model_next_state, model_done)

    def set_available_actions(self, available: Array) -> None:
        """Also remove the pairs that have become unavailable from the planning candidates."""
        super().set_available_actions(available)
        for state_idx in self.observed_states:
            actions = self.observed_actions[state_idx]
            actions[:] = [action for action in actions if available[state_idx, action]]
            if not actions:
                del self.observed_actions[state_idx]
        self.observed_states = list(self.observed_actions)

    def query_model(self, state_idx: int, action: int) -> tuple[float, int, bool]:
        """Return the model's (reward, next state index, done) for a state-action pair."""
        return self.model[state_idx, action]


class NStepSarsaAgent(SarsaAgent):
    """n-step SARSA: the target sums `n` rewards and then bootstraps, so updates lag by n steps."""

    n = 4
    __setstate__ = migrate_pickled_state

    def __init__(self, *args: Any, n: int | None = None, **kwargs: Any) -> None:
        if n is not None:
            demo.check_number("n", n, N_STEP_RANGE)
            self.n = n
        super().__init__(*args, **kwargs)

    def reset(self) -> None:
        super().reset()
        self.buffer: list[tuple[int, int, float]] = []  # (state, action, reward), oldest first
        self.last_state = 0

    def update(
        self, state_idx: int, action: int, reward: float, next_state_idx: int, done: bool
    ) -> None:
        self.buffer.append((state_idx, action, reward))
        self.last_state = next_state_idx
        if done:
            while self.buffer:
                self.update_oldest(0.0)
            return
        next_value = self.future_value(next_state_idx)
        if len(self.buffer) >= self.n:
            self.update_oldest(next_value)

    def update_oldest(self, bootstrap_value: float) -> None:
        """Pop the oldest buffered state-action pair, and update it towards its n-step return.

        That return is r1 + gamma * (r2 + gamma * (... + gamma * bootstrap_value)).
        """
        target = bootstrap_value
        for _, _, reward in reversed(self.buffer):
            target = reward + self.gamma * target
        state_idx, action, _ = self.buffer.pop(0)
        estimate = self.q.item(state_idx, action)
        self.q[state_idx, action] = estimate + self.alpha * (target - estimate)

    def end_episode(self) -> None:
        # The buffer is non-empty only after truncation, so these updates still bootstrap.
        while self.buffer and self.next_action is not None:
            self.update_oldest(self.q.item(self.last_state, self.next_action))
        super().end_episode()


class SarsaLambdaAgent(SarsaAgent):
    """SARSA(lambda): each TD error updates every state-action pair by its eligibility trace.

    Traces decay by gamma * lambda_ per time step.
    """

    lambda_ = 0.9

    def __init__(self, *args: Any, lambda_: float | None = None, **kwargs: Any) -> None:
        if lambda_ is not None:
            demo.check_number("lambda_", lambda_, demo.CHANCE)
            self.lambda_ = lambda_
        super().__init__(*args, **kwargs)

    def reset(self) -> None:
        super().reset()
        self.traces = np.zeros((self.n_states, self.n_actions))

    def update(
        self, state_idx: int, action: int, reward: float, next_state_idx: int, done: bool
    ) -> None:
        if done:
            td_target = reward
        else:
            td_target = reward + self.gamma * self.future_value(next_state_idx)
        td_error = td_target - self.q.item(state_idx, action)
        self.traces[state_idx, action] = 1  # replacing traces, not accumulating traces
        self.q += self.alpha * td_error * self.traces
        self.traces *= self.gamma * self.lambda_

    def end_episode(self) -> None:
        self.traces.fill(0)
        super().end_episode()


class ShrinkingAlphaAgent(QLearningAgent):
    """Q-learning with the step size alpha / (1 + visits / halving_visits).

    Visits are counted per state-action pair.
    """

    halving_visits = 100

    def reset(self) -> None:
        super().reset()
        self.visits = [[0] * self.n_actions for _ in range(self.n_states)]

    def update(
        self, state_idx: int, action: int, reward: float, next_state_idx: int, done: bool
    ) -> None:
        initial_alpha = self.alpha
        self.alpha = initial_alpha / (1 + self.visits[state_idx][action] / self.halving_visits)
        super().update(state_idx, action, reward, next_state_idx, done)
        self.alpha = initial_alpha
        self.visits[state_idx][action] += 1


class MonteCarloAgent(QLearningAgent):
    """Every-visit constant-alpha Monte Carlo (equation 6.1): the target is the return.

    All updates happen at the end of the episode.
    """

    __setstate__ = migrate_pickled_state

    def reset(self) -> None:
        super().reset()
        self.trajectory: list[tuple[int, int, float]] = []  # (state, action, reward), oldest first
        self.bootstrap_value = 0.0

    def update(
        self, state_idx: int, action: int, reward: float, next_state_idx: int, done: bool
    ) -> None:
        self.trajectory.append((state_idx, action, reward))
        # If the episode is truncated here, max Q(s') estimates the remainder of the return.
        self.bootstrap_value = 0.0 if done else self.future_value(next_state_idx)

    def end_episode(self) -> None:
        target = self.bootstrap_value
        for state_idx, action, reward in reversed(self.trajectory):
            target = reward + self.gamma * target
            estimate = self.q.item(state_idx, action)
            self.q[state_idx, action] = estimate + self.alpha * (target - estimate)
        self.trajectory = []
        super().end_episode()


AGENTS: dict[str, type[QLearningAgent]] = {
    "q-learning": QLearningAgent,
    "sarsa": SarsaAgent,
    "expected-sarsa": ExpectedSarsaAgent,
    "double-q": DoubleQAgent,
    "dyna-q": DynaQAgent,
    "n-step-sarsa": NStepSarsaAgent,
    "sarsa-lambda": SarsaLambdaAgent,
    "shrinking-alpha": ShrinkingAlphaAgent,
    "monte-carlo": MonteCarloAgent,
}
DISPLAY_NAMES = {  # for figures. An agent without an entry appears under its key in AGENTS
    "q-learning": "Q-learning",
    "sarsa": "SARSA",
    "expected-sarsa": "Expected SARSA",
    "double-q": "Double Q-learning",
    "dyna-q": "Dyna-Q",
    "n-step-sarsa": "n-step SARSA",
    "sarsa-lambda": "SARSA(λ)",
    "shrinking-alpha": "Q-learning, decaying α",
    "monte-carlo": "Monte Carlo",
}


def apply_display_names(results: dict[str, demo.Runs]) -> dict[str, demo.Runs]:
    """Return `results` with the agent names among its keys replaced by their DISPLAY_NAMES."""
    return {DISPLAY_NAMES.get(name, name): runs for name, runs in results.items()}


# ==== Command: the sample efficiency of each agent ====


def run_comparison(args: argparse.Namespace) -> None:
    env = cli.make_env(args)
    figure_path = figures.prepare_figure_path(args, "agents")
    results = agent_comparison.compare_agents(args, env, AGENTS)
    figure = agent_comparison.plot_by_time_step(apply_display_names(results))
    figures.save_figure(figure_path, figure)


def main(argv: Sequence[str] | None = None) -> None:
    flags = [*cli.ENVIRONMENT, "random-starts", *cli.TRAINING, *cli.FIGURE]
    parser = cli.make_parser(__doc__, flags, demo.RUNS, WORLDS)
    cli.run_command(parser, run_comparison, argv)


if __name__ == "__main__":
    main()
