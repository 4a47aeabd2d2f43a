"""Dyna-Q against Dyna-Q+ when the model is wrong: Examples 8.2 and 8.3 of Sutton & Barto.

The wall changes during training. The environment is nonstationary and has no single V*, so no
policy is graded. Cumulative reward is compared with the optimal reward rate of each layout.
"""

import argparse
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import demo
from examples.agents import DynaQAgent
from examples.common import cli, figures

# The textbook does not give the hyperparameters of these two examples.
SETTINGS = {"alpha": 1.0, "gamma": 0.95, "epsilon_init": 0.1, "epsilon_decay": 1.0}
PLANNING_STEPS = 20
KAPPA = 0.001  # weight of the exploration bonus of Dyna-Q+
RATE_WINDOW = 1000  # the final reward rate is the mean over this many time steps
CURVE_STRIDE = 20  # time steps between plotted points
SYMBOLS = {
    "alpha": "α",
    "gamma": "γ",
    "epsilon_init": "ε",
    "epsilon_min": "ε_min",
    "epsilon_decay": "ε decay",
    "initial_q": "Q₀",
}


@dataclass
class WallChange:
    """The columns of the wall in row 3, before and after `change_step`."""

    columns_before: range
    columns_after: range
    change_step: int
    total_steps: int


WALL_CHANGES = {
    "Blocking maze": WallChange(range(0, 8), range(1, 9), change_step=1000, total_steps=3000),
    "Shortcut maze": WallChange(range(1, 9), range(1, 8), change_step=3000, total_steps=6000),
}


def make_maze(wall_columns: range) -> demo.GridWorld:
    walls = [(3, col) for col in wall_columns]
    return demo.GridWorld((6, 9), (5, 3), (0, 8), walls=walls, step_reward=0, goal_reward=1)


def find_shortest_path(env: demo.GridWorld) -> list[demo.Cell]:
    """Return the greedy path under Q*, which is a shortest path from the start to the goal."""
    agent = demo.QLearningAgent(env.n_states, 4)
    agent.q_table = demo.value_iteration(env, SETTINGS["gamma"])
    return demo.extract_optimal_path(env, agent)


def draw_maze(ax: Any, wall_columns: range, title: str) -> float:
    """Draw a maze with a shortest path. Return that path's reward per time step."""
    env = make_maze(wall_columns)
    path = find_shortest_path(env)
    demo.plot_path_on_grid(env, path, ax, title)
    return 1 / (len(path) - 1)


class ChangingMaze:
    """A maze that records every reward, and changes its wall after `change.change_step` steps."""

    def __init__(self, change: WallChange) -> None:
        self.change = change
        self.maze = make_maze(change.columns_before)
        self.reset = self.maze.reset
        self.get_state_index = self.maze.get_state_index
        self.rewards: list[float] = []

    def step(self, action: int) -> tuple[demo.Cell, float, bool]:
        if len(self.rewards) == self.change.change_step:
            self.maze.walls = make_maze(self.change.columns_after).walls
        next_state, reward, done = self.maze.step(action)
        self.rewards.append(reward)
        return next_state, reward, done


class DynaQPlusAgent(DynaQAgent):
    """Dyna-Q+: planning adds the exploration bonus KAPPA * sqrt(tau) to the model's reward.

    tau is the number of time steps since the state-action pair was last visited.
    """

    def reset(self) -> None:
        super().reset()
        self.time_step = 0
        self.last_visit_steps: dict[tuple[int, int], int] = {}

    def update(
        self, state_idx: int, action: int, reward: float, next_state_idx: int, done: bool
    ) -> None:
        self.time_step += 1
        self.last_visit_steps[state_idx, action] = self.time_step
        if state_idx not in self.observed_actions:  # planning also samples untried actions
            self.observed_states.append(state_idx)
            self.observed_actions[state_idx] = np.flatnonzero(
                self.q[state_idx] != demo.UNAVAILABLE
            ).tolist()
        super().update(state_idx, action, reward, next_state_idx, done)

    def query_model(self, state_idx: int, action: int) -> tuple[float, int, bool]:
        untried_outcome = (0.0, state_idx, False)  # a self-transition with reward 0
        reward, next_state_idx, done = self.model.get((state_idx, action), untried_outcome)
        tau = self.time_step - self.last_visit_steps.get((state_idx, action), 0)
        return reward + KAPPA * math.sqrt(tau), next_state_idx, done


COMPARED_AGENTS = {"Dyna-Q": DynaQAgent, "Dyna-Q+": DynaQPlusAgent}


def train_on_maze(agent_class: type, change: WallChange, seed: int) -> demo.Array:
    """Train one agent, and return its cumulative reward after 0, 1, 2, ... time steps."""
    env = ChangingMaze(change)
    agent = agent_class(env.maze.n_states, 4, seed=seed, planning_steps=PLANNING_STEPS, **SETTINGS)
    while len(env.rewards) < change.total_steps:
        remaining_steps = change.total_steps - len(env.rewards)
        demo.train_agent(env, agent, 1, remaining_steps, record_history=False, verbose=False)
    return np.cumsum([0, *env.rewards])


def print_rewards(agent_name: str, cumulative_rewards: demo.Array) -> None:
    """Print the final total and reward rate, from `cumulative_rewards[run, time step]`."""
    totals = cumulative_rewards[:, -1]
    totals_before_window = cumulative_rewards[:, -1 - RATE_WINDOW]
    rates = (totals - totals_before_window) / RATE_WINDOW
    total = figures.format_mean(totals.tolist(), ".0f")
    rate = figures.format_mean(rates.tolist(), ".4f")
    demo.say(
        f"  {agent_name}: cumulative reward {total};"
        f" {rate} per step in the last {RATE_WINDOW} time steps"
    )


def describe_settings() -> list[str]:
    """Return the hyperparameters as phrases for the caption."""
    phrases = []
    for name, value in SETTINGS.items():
        if (name, value) != ("epsilon_decay", 1):  # a decay factor of 1 has no effect
            phrases.append(f"{SYMBOLS[name]} = {value:g}")
    return [*phrases, f"planning steps = {PLANNING_STEPS}", f"bonus κ√τ with κ = {KAPPA}"]


def run_comparison(args: argparse.Namespace) -> None:
    figure_path = figures.prepare_figure_path(args, "changing_maze")
    seeds = range(args.seed, args.seed + args.runs)
    caption = [*describe_settings(), demo.describe_seeds(seeds)]
    figure, axes = demo.new_figure(
        "Dyna-Q and Dyna-Q+ in changing mazes", caption, 6, 3, (4.5, 3.2)
    )
    rows = [axes[:3], axes[3:]]
    for row, (title, change) in zip(rows, WALL_CHANGES.items(), strict=True):
        before_ax, after_ax, reward_ax = row
        rate_before = draw_maze(before_ax, change.columns_before, f"{title}, before")
        rate_after = draw_maze(after_ax, change.columns_after, f"{title}, after")
        demo.say(f"{title}: optimal reward per step {rate_before:.4f}, then {rate_after:.4f}")
        time_steps = np.arange(0, change.total_steps + 1, CURVE_STRIDE)
        curves = {}
        for name, agent_class in COMPARED_AGENTS.items():
            runs = figures.map_seeds(train_on_maze, (agent_class, change), seeds, args.jobs)
            cumulative_rewards = np.array(runs)
            print_rewards(name, cumulative_rewards)
            curves[name] = cumulative_rewards[:, time_steps]
        figures.draw_means(reward_ax, time_steps, curves, title, "Time steps", "Cumulative reward")
        steps_after = change.total_steps - change.change_step
        optimal_rates = [rate_before] * change.change_step + [rate_after] * steps_after
        optimal_curve = np.cumsum([0, *optimal_rates])
        reward_ax.plot(optimal_curve, "--", color="black", label="optimal reward rate")
        reward_ax.axvline(change.change_step, color="grey", ls=":", label="wall change")
    demo.add_key(figure, columns=7)
    figures.save_figure(figure_path, figure)


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.make_parser(__doc__, ["seed", "jobs", *cli.FIGURE], runs=20)
    cli.run_command(parser, run_comparison, argv)


if __name__ == "__main__":
    main()
