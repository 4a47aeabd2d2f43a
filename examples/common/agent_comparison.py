"""Train several agent classes with the same hyperparameters and seeds, and compare them."""

from __future__ import annotations

import argparse
import textwrap
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

import demo

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLUMN_COUNT = 3
PANEL_SIZE = (4.6, 2.4)  # inches
Y_LABEL_WIDTH = 24  # characters per line


def compare_agents(
    args: argparse.Namespace, env: demo.GridWorld, agents: Mapping[str, type[demo.QLearningAgent]]
) -> dict[str, demo.Runs]:
    """Train each class in `agents` on `env`, print the summary table, and return the runs."""
    base_setting = demo.make_setting_from_args(args)
    settings = {
        name: replace(base_setting, agent_class=agent_class) for name, agent_class in agents.items()
    }
    results = demo.run_experiment(env, settings, args.runs, args.seed, args.jobs)
    demo.print_world(env, args.gamma)
    demo.print_table("agent", results)
    return results


def get_start_values_at(run: demo.Run, time_steps: demo.Array) -> demo.Array:
    """Return the greedy policy's start value at the last checkpoint up to each of `time_steps`."""
    checkpoint_steps = np.append(0, run["lengths"].cumsum())[run["checkpoints"]]
    checkpoint_indices = np.searchsorted(checkpoint_steps, time_steps, side="right") - 1
    return run["start_values"][checkpoint_indices]


def plot_by_time_step(results: dict[str, demo.Runs]) -> Figure:
    """Return one panel per agent, with its exact greedy-policy value against time steps.

    The panels have the same scales, and repeat the first agent's mean curve as a baseline.
    """
    max_step_count = max(run["steps"] for runs in results.values() for run in runs)
    time_steps = np.linspace(0, max_step_count, demo.CURVE_POINTS)
    title = "Sample efficiency: true value of the greedy policy"
    caption = demo.describe_runs(results)
    figure, axes = demo.new_figure(title, caption, len(results), COLUMN_COUNT, PANEL_SIZE)
    for ax, (name, runs) in zip(axes, results.items(), strict=True):
        draw_start_values(ax, name, runs, time_steps)
    baseline = axes[0].lines[0].get_ydata()
    baseline_label = f"{next(iter(results))}, for comparison"
    for ax in axes[1:]:
        ax.plot(time_steps, baseline, color=demo.ORANGE, zorder=1.5, label=baseline_label)
    y_limits = np.array([ax.get_ylim() for ax in axes])
    for ax in axes:
        ax.set(xlim=(0, max_step_count), ylim=(y_limits.min(), y_limits.max()))
    demo.add_key(figure)
    return figure


def draw_start_values(ax: Axes, name: str, runs: demo.Runs, time_steps: demo.Array) -> None:
    """Draw the mean over `runs` of the greedy policy's start value at `time_steps`, and V*."""
    curves = [get_start_values_at(run, time_steps) for run in runs]
    optimum = runs[0]["optimum"]
    ax.set_ylabel("Value of the start state")
    label = "mean over runs (a finished run keeps its last value)"
    demo.draw_mean_curve(ax, time_steps, curves, 0, label, optimum)
    demo.draw_optimum(ax, optimum)
    demo.label_curves(ax, demo.format_curve_label("", name, runs), "Time steps")
    ax.title.set_parse_math(False)  # `name` may be a user's text
    demo.clip_low_outliers(ax)
    ax.set_ylabel(textwrap.fill(ax.get_ylabel(), Y_LABEL_WIDTH))
