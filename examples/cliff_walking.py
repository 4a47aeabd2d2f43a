"""Off-policy Q-learning against on-policy SARSA: cliff walking, Sutton & Barto's Example 6.6."""

from __future__ import annotations

import argparse
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import demo
from examples.agents import SarsaAgent
from examples.common import agent_comparison, cli, figures
from examples.worlds import CliffWorld

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COMPARED_AGENTS = {"Q-learning": demo.QLearningAgent, "SARSA": SarsaAgent}
RUNS = 100
PANEL_SIZE = (5.0, 3.6)  # inches


def plot_cliff(env: CliffWorld, results: dict[str, demo.Runs]) -> Figure:
    """Return a figure of the return per episode, and each agent's most frequent greedy path."""
    caption = demo.describe_runs(results)
    figure, axes = demo.new_figure("Cliff walking", caption, 3, 3, PANEL_SIZE)
    demo.draw_panel(axes[0], results, "agent", "rewards")
    demo.draw_optimum(axes[0], results["SARSA"][0]["optimum"])
    axes[0].set_ylim(top=max(axes[0].dataLim.y1, 0))  # keep the V* line in view
    for ax, (name, runs) in zip(axes[1:], results.items(), strict=True):
        path, run_count = Counter(tuple(run["path"]) for run in runs).most_common()[0]
        title = f"{name}: most frequent greedy path\n({run_count} of {len(runs)} runs)"
        demo.plot_path_on_grid(env, path, ax, title)
    demo.add_key(figure)
    return figure


def describe_path(run: demo.Run) -> str:
    if run["outcome"] == "loop":
        return "loop"
    return f"{run['path_steps']} steps"


def run_comparison(args: argparse.Namespace) -> None:
    env = CliffWorld()
    figure_path = figures.prepare_figure_path(args, "cliff_walking")
    results = agent_comparison.compare_agents(args, env, COMPARED_AGENTS)
    for name, runs in results.items():
        path_counts = Counter(map(describe_path, runs)).most_common()
        phrases = [f"{path} in {demo.format_count(count, 'run')}" for path, count in path_counts]
        demo.say(f"{name}: greedy path {', '.join(phrases)}")
    figures.save_figure(figure_path, plot_cliff(env, results))


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.make_parser(__doc__, [*cli.TRAINING, *cli.FIGURE], RUNS)
    parser.set_defaults(**CliffWorld.flags)
    cli.run_command(parser, run_comparison, argv)


if __name__ == "__main__":
    main()
