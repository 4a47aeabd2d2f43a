"""Run a function on many seeds, plot the mean curves, and save figures."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import demo

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def prepare_figure_path(args: argparse.Namespace, name: str) -> Path:
    """Return the output path of figure `name`, and create its directory.

    Call this before training: it raises InputError if the path is not writable.
    If the command has --format, pass `name` without a file extension.
    """
    if "format" in args:
        name = f"{name}.{args.format}"
    path = args.image_dir / name
    demo.check_outputs([path, getattr(args, "output", None)], getattr(args, "map", None))
    return path


def save_figure(path: Path, figure: Figure) -> None:
    """Save `figure` in the format given by the extension of `path`."""
    demo.write_atomically(path, demo.encode_figure(figure, path.suffix.lstrip(".")))


def draw_means(
    ax: Axes, x: Any, curves: Mapping[str, Any], title: str, xlabel: str, ylabel: str
) -> None:
    """Draw the mean over runs of each `curves[label][run]`, with its 95% confidence interval."""
    for index, (label, runs) in enumerate(curves.items()):
        demo.draw_mean_curve(ax, x, runs, index, label)
    demo.label_curves(ax, title, xlabel)
    ax.set_ylabel(ylabel)


def format_mean(samples: Sequence[float], format_spec: str) -> str:
    """Return the mean of `samples` and, given several, its 95% confidence half-width."""
    return demo.format_interval(demo.compute_confidence_interval(samples), format_spec)


def map_seeds(function: Callable, args: tuple, seeds: range, jobs: int | None) -> list:
    """Return `function(*args, seed)` for each of `seeds`, computed in `jobs` processes."""
    return demo.run_in_parallel([partial(function, *args, seed) for seed in seeds], jobs, "run")
