"""An environment with an extra state variable: a coin that is collected once per episode.

The reward depends on whether the coin has been collected, so the Markov property requires the
state (row, col, has_coin). Copy this file for a key, a switch or any other state variable.
"""

import argparse
from collections.abc import Sequence
from typing import Any

import demo
from examples.common import cli, figures


class CoinWorld(demo.GridWorld):
    start = (0, 0, False)  # row and column first, then the extra state variables
    coin = (0, 5)
    coin_reward = 20.0

    def transitions(self, state: Any, action: int) -> list[demo.Outcome]:
        """Return the grid's outcomes, extended by has_coin. This must not modify `self`."""
        row, col, had_coin = state
        outcomes = []
        for probability, cell, reward, done in super().transitions((row, col), action):
            has_coin = had_coin
            if cell == self.coin and not had_coin:
                reward += self.coin_reward
                has_coin = True
            outcomes.append((probability, (cell[0], cell[1], has_coin), reward, done))
        return outcomes

    @property
    def n_states(self) -> int:
        """Two states per cell, one for each value of has_coin."""
        return 2 * self.rows * self.cols

    def get_state_index(self, state: Any) -> int:
        row, col, has_coin = state
        cell_index = row * self.cols + col
        return 2 * cell_index + int(has_coin)

    def decorate(self, ax: Any) -> list[demo.Cell]:
        """Draw the coin on maps of the states without it. This method is optional."""
        if not self.start[2]:
            demo.fill_cells(
                ax, [self.coin], demo.YELLOW, f"coin: {self.coin_reward:+g}, once per episode"
            )
        return [self.coin]


def train_and_plot(args: argparse.Namespace) -> None:
    figure_path = figures.prepare_figure_path(args, "coin")
    env = CoinWorld(seed=args.seed)
    agent = demo.QLearningAgent(env.n_states, 4, seed=args.seed)
    history = demo.train_agent(env, agent, verbose=False)
    evaluation = demo.grade(env, agent, history)
    demo.print_grade(env, agent, evaluation)

    caption = demo.describe_run(env, agent, history)
    figure, axes = demo.new_figure(
        demo.verdict(evaluation), caption, count=5, cols=3, panel=(4.7, 5)
    )
    # A map shows the states whose extra state variables equal those of `env.start`.
    env_with_coin = CoinWorld(start=(0, 0, True))
    color_limits: Any = {"vmin": agent.q.max(axis=1).min(), "vmax": agent.q.max()}
    demo.plot_qvalue_heatmap(env, agent.q, axes[0], "max Q, has_coin = False", **color_limits)
    demo.plot_optimal_policy(env, agent.q, axes[1])
    demo.plot_path_on_grid(env, evaluation["path"], axes[2])
    demo.plot_qvalue_heatmap(
        env_with_coin, agent.q, axes[3], "max Q, has_coin = True", **color_limits
    )
    demo.plot_optimal_policy(env_with_coin, agent.q, axes[4])
    demo.add_key(figure)
    figures.save_figure(figure_path, figure)


def main(argv: Sequence[str] | None = None) -> None:
    cli.run_command(cli.make_parser(__doc__, ["seed", *cli.FIGURE]), train_and_plot, argv)


if __name__ == "__main__":
    main()
