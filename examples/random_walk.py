"""Prediction: TD(0) against Monte Carlo on the random walk, Example 6.2 of Sutton & Barto.

Prediction estimates the value function of a fixed policy. The environment has a single action,
so Q(s, a) equals V(s), and the Q-learning update reduces to TD(0).
"""

import argparse
from collections.abc import Sequence
from typing import Any

import numpy as np

import demo
from examples.agents import MonteCarloAgent
from examples.common import cli, figures

METHODS = {  # name: (agent class, the textbook's step sizes)
    "TD(0)": (demo.QLearningAgent, [0.05, 0.1, 0.15]),
    "Monte Carlo": (MonteCarloAgent, [0.01, 0.02, 0.03, 0.04]),
}
EPISODES = 100
PLOTTED_EPISODES = [0, 1, 10, 100]  # the left panel shows one run's estimates after these
PLOTTED_ALPHA = 0.1
NONTERMINAL_STATES = slice(1, 6)  # state indices of A to E


class RandomWalk(demo.GridWorld):
    """Five states in a row, with equiprobable steps left and right. The right exit has reward 1."""

    action_space = (0,)

    def __init__(self, seed: int | None = None) -> None:
        terminals = {(0, 0): 0.0, (0, 6): 1.0}
        super().__init__((1, 7), (0, 3), goal=[], step_reward=0, terminals=terminals, seed=seed)

    def transitions(self, state: demo.Cell, action: int) -> list[demo.Outcome]:
        return [self.move_outcome(0.5, state, 0, -1), self.move_outcome(0.5, state, 0, 1)]


def train_estimates(agent_class: type[demo.QLearningAgent], alpha: float, seed: int) -> demo.Array:
    """Train one agent, and return its value estimates, indexed [episodes completed, state]."""
    env = RandomWalk(seed)
    agent = agent_class(env.n_states, 1, alpha, gamma=1, seed=seed, initial_q=0.5)
    history = demo.train_agent(env, agent, EPISODES, verbose=False, snapshot_at=range(EPISODES + 1))
    snapshots = np.array(list(history["q_table_snapshots"].values()))  # [episode, state, action]
    return snapshots[:, NONTERMINAL_STATES, 0]


def draw_estimates(ax: Any, true_values: demo.Array, seed: int) -> None:
    """Draw the estimates of one TD(0) run, and `true_values`."""
    values = train_estimates(demo.QLearningAgent, PLOTTED_ALPHA, seed)
    states = list("ABCDE")  # the textbook's state names
    colors = ["silver", demo.SKY, demo.GREEN, demo.BLUE]
    for episode, color in zip(PLOTTED_EPISODES, colors, strict=True):
        ax.plot(states, values[episode], "o-", color=color, label=f"after episode {episode}")
    ax.plot(states, true_values, "--", color="black", label="true values")
    title = f"One run of TD(0): α = {PLOTTED_ALPHA}, seed {seed}"
    ax.set(title=title, xlabel="State", ylabel="Estimated value V(s)")


def run_comparison(args: argparse.Namespace) -> None:
    figure_path = figures.prepare_figure_path(args, "random_walk")
    seeds = range(args.seed, args.seed + args.runs)
    true_values = demo.value_iteration(RandomWalk(), gamma=1)[NONTERMINAL_STATES, 0]
    curves = {}
    for name, (agent_class, alphas) in METHODS.items():
        for alpha in alphas:
            runs = figures.map_seeds(train_estimates, (agent_class, alpha), seeds, args.jobs)
            squared_errors = (np.array(runs) - true_values) ** 2  # [run, episode, state]
            errors = np.sqrt(squared_errors.mean(axis=2))
            curves[f"{name}, α = {alpha}"] = errors
            final_error = figures.format_mean(errors[:, -1].tolist(), ".3f")
            demo.say(f"{name}, alpha {alpha}: RMS error after {EPISODES} episodes {final_error}")

    caption = ["γ = 1", "initial V(s) = 0.5", f"RMS error: {demo.describe_seeds(seeds)}"]
    title = "Random walk: TD(0) and Monte Carlo prediction"
    figure, (value_ax, error_ax) = demo.new_figure(title, caption, 2, 2, panel=(6.5, 5))
    draw_estimates(value_ax, true_values, args.seed)
    episodes = range(EPISODES + 1)
    ylabel = "RMS error over the five states"
    figures.draw_means(error_ax, episodes, curves, "Prediction error", "Episode", ylabel)
    for line in error_ax.lines:
        line.set_linestyle("-" if str(line.get_label()).startswith("TD") else "--")
    value_ax.legend(loc="upper left")
    error_ax.legend(loc="upper right")
    error_ax.set_ylim(0, 1.3 * error_ax.dataLim.y1)  # keep the legend off the curves
    figures.save_figure(figure_path, figure)


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.make_parser(__doc__, ["seed", "jobs", *cli.FIGURE], runs=100)
    cli.run_command(parser, run_comparison, argv)


if __name__ == "__main__":
    main()
