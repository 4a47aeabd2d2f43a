"""Parameter sweep: train with each value of one setting on the same seeds, and compare.

python -m examples.sweep gamma 0.8 0.9 0.99
python -m examples.sweep agent q-learning sarsa --world cliff
python -m examples.sweep alpha 0.01 0.1 0.5 --mdp recycling-robot
"""

from __future__ import annotations

import argparse
import copy
import csv
import io
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import demo
from demo import InputError
from examples.agents import AGENTS, DISPLAY_NAMES, apply_display_names
from examples.common import agent_flags, cli, figures
from examples.mdp import catalog
from examples.worlds import WORLDS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_VALUE_COUNT = len(demo.PALETTE) * len(demo.LINE_STYLES)  # distinct curve styles
NUMERIC_FLAGS = demo.FLAGS | agent_flags.AGENT_FLAGS
SETTINGS = ["agent", *[flag for flag in NUMERIC_FLAGS if flag not in ("seed", "jobs")]]
GRID_FLAGS = [*cli.ENVIRONMENT, "random-starts", "world"]
FIGURE_LABELS = {  # the other settings appear under their flag names
    "agent": "the agent",
    "alpha": "α",
    "gamma": "γ",
    "epsilon": "ε",
    "epsilon-min": "ε_min",
    "epsilon-decay": "ε decay",
    "initial-q": "Q₀",
    "lambda": "λ",
}
CSV_COLUMNS = [
    "value",
    "seed",
    "optimal",
    "converged_episode",
    "start_value",
    "optimum",
    "gap",
    "estimate",
    "final_reward",
    "steps",
]


def parse_values(name: str, texts: list[str]) -> dict[str, float | str]:
    """Return {label: value} for `texts`, validated like arguments of the flag `name`."""
    if name not in SETTINGS:
        raise InputError(f"unknown setting {name!r}: expected one of {', '.join(SETTINGS)}")
    if len(texts) > MAX_VALUE_COUNT:
        raise InputError(f"{name}: got {len(texts)} values, expected at most {MAX_VALUE_COUNT}")
    if name == "agent":
        unknown = set(texts) - AGENTS.keys()
        if unknown:
            raise InputError(f"unknown agent {min(unknown)!r}: expected one of {', '.join(AGENTS)}")
        return {text: text for text in texts}
    try:
        values = [demo.parse_number(NUMERIC_FLAGS[name].number_range, text) for text in texts]
    except argparse.ArgumentTypeError as error:
        raise InputError(f"{name} {error}") from None
    return {f"{value:.10g}": value for value in values}


def make_settings(args: argparse.Namespace, name: str) -> dict[str, demo.Setting]:
    """Return {label: Setting}, with the flag `name` set to each of `args.values`."""
    settings = {}
    for label, value in parse_values(name, args.values).items():
        variant_args = copy.copy(args)
        setattr(variant_args, name.replace("-", "_"), value)
        setting = agent_flags.make_setting(variant_args, compared_agents=args.values)
        if args.mdp is None:
            setting = replace(setting, env=cli.make_env(variant_args))
        settings[label] = setting
    return settings


def to_csv_number(number: float) -> float | None:
    """Return None, an empty field, for inf or nan: a spreadsheet parses -inf as a formula."""
    return number if math.isfinite(number) else None


def to_csv(results: dict[str, demo.Runs]) -> bytes:
    """Return `results` as CSV, with one row per value and seed."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(CSV_COLUMNS)
    for label, runs in results.items():
        if label in AGENTS and not label[0].isalnum():
            label = f"'{label}"  # prevent formula injection through a custom agent name
        for run in runs:
            row = [
                label,
                run["seed"],
                int(run["optimal"]),
                run["converged_episode"],
                to_csv_number(run["start_value"]),
                run["optimum"],
                to_csv_number(run["gap"]),
                run["estimate"],
                run["final_reward"],
                run["steps"],
            ]
            writer.writerow(row)
    return buffer.getvalue().encode()


def rename_agent_in_captions(results: dict[str, demo.Runs], agent_name: str) -> None:
    """Replace the class name in each run's caption phrases by the agent's display name."""
    class_name = AGENTS[agent_name].__name__.removesuffix("Agent")
    display_name = DISPLAY_NAMES.get(agent_name, agent_name)
    for runs in results.values():
        for run in runs:
            run["about"] = [display_name if text == class_name else text for text in run["about"]]


def plot_sweep(results: dict[str, demo.Runs], name: str, smooth: int | None) -> Figure:
    """Return the comparison figure, without the panels of quantities that are constant."""
    all_runs = [run for runs in results.values() for run in runs]
    rewards = np.concatenate([run["rewards"] for run in all_runs])
    lengths = np.concatenate([run["lengths"] for run in all_runs])
    panels = ["start_values", "estimates"]
    if np.ptp(lengths) > 0:
        panels.insert(0, "lengths")
    if np.ptp(rewards) > 0:
        panels.insert(0, "rewards")
    label = FIGURE_LABELS.get(name, name.replace("-", " "))
    figure = demo.plot_comparison(apply_display_names(results), label, panels, smooth)
    if lengths.max() > 100 * lengths.min():  # early episodes would dominate a linear axis
        ax = figure.axes[panels.index("lengths")]
        ax.set(yscale="log", ylim=(0.7 * lengths.min(), None))
        ax.yaxis.set_major_formatter("{x:,.0f}")
    return figure


def are_identical(results: dict[str, demo.Runs]) -> bool:
    """Return whether all values gave the same returns and estimates on every seed."""
    reference_runs, *other_results = results.values()
    for runs in other_results:
        for run, reference_run in zip(runs, reference_runs, strict=True):
            same_rewards = np.array_equal(run["rewards"], reference_run["rewards"])
            same_estimates = np.array_equal(run["estimates"], reference_run["estimates"])
            if not (same_rewards and same_estimates):
                return False
    return True


def run_sweep(argv: list[str], args: argparse.Namespace) -> None:
    name = args.setting.replace("_", "-")
    given_flags = [argument.partition("=")[0] for argument in argv]
    if f"--{name}" in given_flags:
        raise InputError(f"--{name} conflicts with the swept setting {name}: remove --{name}")
    if args.mdp is None:
        env: demo.Environment = cli.make_env(args)
    else:
        for flag in GRID_FLAGS:
            if flag == name or f"--{flag}" in given_flags:
                raise InputError(f"{flag} applies only to a grid, not to --mdp {args.mdp}")
        env = catalog.load_mdp(args.mdp)
        demo.check_outputs([args.output], catalog.find_source(args.mdp))
    settings = make_settings(args, name)
    figure_path = figures.prepare_figure_path(args, f"sweep_{name.replace('-', '_')}")

    results = demo.run_experiment(env, settings, args.runs, args.seed, args.jobs)
    if args.world:
        demo.say(*dict.fromkeys(str(setting.env) for setting in settings.values()))
    demo.print_table(name, results)
    if len(results) > 1 and are_identical(results):
        demo.say(f"All values gave identical runs: {name} has no effect in this experiment.")
    if args.output:
        demo.write_atomically(args.output, to_csv(results))
    rename_agent_in_captions(results, args.agent)
    figures.save_figure(figure_path, plot_sweep(results, name, args.smooth))


def main(argv: Sequence[str] | None = None) -> None:
    flags = [*cli.ENVIRONMENT, "random-starts", *cli.TRAINING, *cli.FIGURE]
    parser = cli.make_parser(__doc__, flags, demo.RUNS, WORLDS)
    help_text = "agent, or the name of a numeric environment or agent flag, such as gamma"
    parser.add_argument("setting", metavar="SETTING", help=help_text)
    parser.add_argument("values", nargs="+", metavar="VALUE", help="the values to compare")
    agent_flags.add_agent_flags(parser, AGENTS)
    help_text = "moving-average window of the curves, in episodes (default: episodes / 40)"
    demo.add_number_flag(parser, "smooth", demo.COUNT, None, help_text)
    parser.add_argument("--output", type=Path, help="CSV file with one row per value and seed")
    parser.add_argument("--mdp", metavar="NAME_OR_FILE", help=catalog.HELP)
    catalog.set_flag_defaults(parser, argv)
    cli.run_command(parser, partial(run_sweep, demo.normalize_argv(argv)), argv)


if __name__ == "__main__":
    main()
