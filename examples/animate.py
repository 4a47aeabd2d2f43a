"""Animate one training run as learning.gif: values propagate backward from the goal."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

import demo
from examples.common import cli, figures
from examples.common.gif import to_gif
from examples.worlds import WORLDS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FRAME_COUNT = 36


def plot_frame(
    env: demo.GridWorld, q_table: demo.Array, title: str, caption: list[str], color_limits: tuple
) -> Figure:
    """Return a figure of the state values and the greedy policy of `q_table`."""
    panel_size = demo.get_map_panel_size(env)
    figure, (value_ax, policy_ax) = demo.new_figure(title, caption, 2, 2, panel_size)
    demo.plot_qvalue_heatmap(env, q_table, value_ax, clim=color_limits)
    demo.add_colorbar(value_ax, value_ax.images[0])
    demo.plot_optimal_policy(env, q_table, policy_ax)
    demo.add_key(figure)
    return figure


def select_frame_episodes(n_episodes: int) -> set[int]:
    """Return the episodes to draw, spaced geometrically because Q changes most early on."""
    episodes = np.geomspace(n_episodes / 100, n_episodes, FRAME_COUNT)
    return {0, *episodes.round().astype(int).tolist()}


def render_animation(args: argparse.Namespace) -> None:
    env = cli.make_env(args)
    gif_path = figures.prepare_figure_path(args, "learning.gif")
    setting = demo.make_setting_from_args(args)
    agent = setting.make_agent(env, args.seed)
    episodes = select_frame_episodes(args.episodes)
    history = demo.train_agent(env, agent, **setting.training, snapshot_at=episodes)

    snapshots = history["q_table_snapshots"]
    values = np.array([q_table.max(axis=1) for q_table in snapshots.values()])
    epsilons = demo.epsilons_after(history)
    caption = demo.describe_run(env, agent, history)
    color_limits = (values.min(), values.max())
    render_tasks = []
    for episode, q_table in snapshots.items():
        title = f"After episode {episode} (ε = {epsilons[episode]:.3f})"
        plot = partial(plot_frame, env, q_table, title, caption, color_limits)
        render_tasks.append(partial(demo.render_png, plot))
    frames = demo.run_in_parallel(render_tasks, args.jobs, "frame")
    demo.write_atomically(gif_path, to_gif(frames))


def main(argv: Sequence[str] | None = None) -> None:
    flags = [*cli.ENVIRONMENT, "random-starts", *cli.TRAINING, "image-dir"]
    cli.run_command(cli.make_parser(__doc__, flags, worlds=WORLDS), render_animation, argv)


if __name__ == "__main__":
    main()
