"""Solve an environment by dynamic programming, and plot the value function at each iteration.

Sweeps are synchronous: each backs up every state once, from the values of the previous sweep.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

import demo
from demo import Array, GridWorld, InputError
from examples.common import cli, figures
from examples.common.backup import explain_backup
from examples.common.number_format import format_number
from examples.worlds import WORLDS, NamedWorld

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

DEFAULT_SWEEPS = [0, 1, 2, 3, 10]
SWEEP_RANGE = demo.whole(0, 10_000)
MAX_SNAPSHOTS = 11  # with the solution, twelve panels
MAX_SIDE_WITH_ARROWS = 50  # in cells. On a larger grid, only the solution panel has arrows
PANEL_SCALE = 1.25  # relative to demo.py's panels, as a cell holds both a value and arrows
SINGLE_PANEL_SCALE = 1.9

# Fractions of the cell width: the value label is centred, and the arrows are near the border.
LABEL_WIDTH = 0.66
ARROW_TAIL = 0.31
ARROW_TIP = 0.49

PANEL_TITLE_SIZE = 14  # points
START_LABEL_SIZE = 14

# Figure titles, in mathtext: equations 4.10, 4.9 and 4.5 of Sutton & Barto.
EXPECTED_TARGET = r"\Sigma_{s',r}\ p(s', r \mid s, a)\ [r + \gamma V_k(s')]"
VALUE_ITERATION_TITLE = rf"Value iteration:  $V_{{k+1}}(s) = \mathrm{{max}}_a\ {EXPECTED_TARGET}$"
POLICY_ITERATION_TITLE = (
    r"Policy iteration:  $\pi_{k+1}(s) = \mathrm{argmax}_a\ "
    r"\Sigma_{s',r}\ p(s', r \mid s, a)\ [r + \gamma v_{\pi_k}(s')]$"
)
POLICY_EVALUATION_TITLE = (
    rf"Random policy evaluation:  $V_{{k+1}}(s) = \Sigma_a\ \pi(a \mid s)\ {EXPECTED_TARGET}$"
)


@dataclass
class Snapshot:
    """A value function, drawn as one panel."""

    title: str
    values: Array
    action_mask: Array | None = None  # [state, action]: whether to draw an arrow
    arrow_label: str = ""  # states what the arrows show, below the title


@dataclass
class PlanningResult:
    """The intermediate and the final value functions of a planning algorithm."""

    title: str  # mathtext
    snapshots: dict[int, Snapshot]  # keyed by sweep or iteration number
    solution: Snapshot


def run_sweeps(model: demo.Model, gamma: float, sweeps: Sequence[int]) -> dict[int, Snapshot]:
    """Run value iteration from V = 0, and return a snapshot after each count in `sweeps`."""
    snapshots = {}
    values = np.zeros(model.n_states)
    for sweep in range(max(sweeps) + 1):
        if sweep in sweeps:
            snapshots[sweep] = Snapshot(f"V after {demo.format_count(sweep, 'sweep')}", values)
        values = demo.backup(model, values, gamma).max(axis=1)
    return snapshots


def make_optimal_snapshot(solution: demo.AnswerKey) -> Snapshot:
    return Snapshot("Optimal values V*", solution.values, solution.best, "all optimal actions")


def value_iteration(env: GridWorld, gamma: float, sweeps: Sequence[int] | None) -> PlanningResult:
    """Return the values after each of `sweeps` (default: DEFAULT_SWEEPS), and V*."""
    solution = demo.AnswerKey(env, gamma)
    snapshots = run_sweeps(solution.model, gamma, sweeps or DEFAULT_SWEEPS)
    return PlanningResult(VALUE_ITERATION_TITLE, snapshots, make_optimal_snapshot(solution))


def policy_iteration(
    env: GridWorld, gamma: float, iterations: Sequence[int] | None
) -> PlanningResult:
    """Return the policy and its values at each of `iterations` (default: evenly spaced), and V*.

    Iteration 0 evaluates the equiprobable random policy.
    """
    solution = demo.AnswerKey(env, gamma)
    model = solution.model
    history = list(demo.policy_iteration(model, demo.get_uniform_policy(model), gamma))
    last_iteration = len(history) - 1
    if iterations is None:
        evenly_spaced = np.linspace(0, last_iteration, min(len(history), MAX_SNAPSHOTS))
        iterations = evenly_spaced.round().astype(int).tolist()
    snapshots = {}
    for iteration in sorted(iterations):
        if iteration > last_iteration:
            raise InputError(
                f"--sweeps {iteration}: expected at most {last_iteration},"
                " the iteration at which policy iteration converges"
            )
        policy, values = history[iteration]
        if not np.isfinite(values).all():
            raise InputError(
                f"--gamma {gamma:g}: iteration {iteration} has values of -inf:"
                " lower --gamma, or select other iterations with --sweeps"
            )
        title = f"Policy evaluation at iteration {iteration} of {last_iteration}"
        arrow_label = "the random policy" if iteration == 0 else "the improved policy"
        snapshots[iteration] = Snapshot(title, values, policy > 0, arrow_label)
    return PlanningResult(POLICY_ITERATION_TITLE, snapshots, make_optimal_snapshot(solution))


def evaluate_random_policy(
    env: GridWorld, gamma: float, sweeps: Sequence[int] | None
) -> PlanningResult:
    """Return the random policy's values after each of `sweeps`, and its exact value function."""
    model = demo.read_model(env)
    policy = demo.get_uniform_policy(model)
    demo.check_gamma(gamma)
    chain = demo.follow(model, policy)
    values = demo.compute_policy_values(chain, gamma)
    if not np.isfinite(values).all():
        raise InputError(f"--gamma {gamma:g}: the random policy's expected return is not finite")
    # `chain` has one action per state, so value iteration on it is iterative policy evaluation.
    snapshots = run_sweeps(chain, gamma, sweeps or DEFAULT_SWEEPS)
    solution = Snapshot("Exact values of the random policy", values)
    for snapshot in [*snapshots.values(), solution]:
        snapshot.action_mask = demo.greedy_actions(model, snapshot.values, gamma)
        snapshot.arrow_label = "greedy actions, not the random policy"
    return PlanningResult(POLICY_EVALUATION_TITLE, snapshots, solution)


ALGORITHMS = {
    "value-iteration": value_iteration,
    "policy-iteration": policy_iteration,
    "random-policy": evaluate_random_policy,
}


def draw_snapshot(
    env: GridWorld,
    ax: Axes,
    states: list[demo.Cell],
    snapshot: Snapshot,
    has_arrows: bool,
    **color_limits: Any,
) -> None:
    """Draw the values of `snapshot` and, if `has_arrows`, its actions as arrows."""
    if snapshot.action_mask is None or not has_arrows:
        demo.plot_values(env, snapshot.values, ax, snapshot.title, **color_limits)
        return
    title = f"{snapshot.title}\nArrows: {snapshot.arrow_label}"
    demo.plot_values(env, snapshot.values, ax, title, LABEL_WIDTH, **color_limits)
    state_indices = np.array([env.get_state_index(state) for state in states])
    rows, actions = np.nonzero(snapshot.action_mask[state_indices])
    arrow_states = [states[row] for row in rows]
    arrows = demo.draw_arrows(env, ax, arrow_states, actions, ARROW_TAIL, ARROW_TIP)
    colors = demo.choose_text_colors(ax.images[0], snapshot.values[state_indices[rows]])
    arrows.set_color(colors.tolist())


def make_map_figure(
    env: GridWorld, gamma: float, title: str, panel_count: int
) -> tuple[Figure, list[Axes]]:
    """Return a figure with `panel_count` panels for maps of `env`. A single panel is larger."""
    caption = [*demo.describe_env(env), f"γ = {gamma:.10g}"]
    is_wide = env.cols >= 2 * env.rows
    column_count = min(panel_count, 2 if is_wide or panel_count == 4 else 3)
    scale = SINGLE_PANEL_SCALE if panel_count == 1 else PANEL_SCALE
    width, height = demo.get_map_panel_size(env)
    panel_size = (scale * width, scale * height)
    figure, axes = demo.new_figure(title, caption, panel_count, column_count, panel_size)
    figure.texts[0].set(parse_math=True, size=15)  # the title: the caption may hold a file name
    return figure, axes


def plot_result(
    env: GridWorld, gamma: float, result: PlanningResult, solution_only: bool = False
) -> Figure:
    """Return a figure with a panel per snapshot and one for the solution, on one colour scale."""
    snapshots = [result.solution]
    if not solution_only:
        snapshots = [*result.snapshots.values(), result.solution]
    figure, axes = make_map_figure(env, gamma, result.title, len(snapshots))
    states = demo.select_displayed_states(env, demo.tabulate_env(env))
    state_indices = [env.get_state_index(state) for state in states]
    values = np.array([snapshot.values[state_indices] for snapshot in snapshots])
    for ax, snapshot in zip(axes, snapshots, strict=True):
        has_arrows = snapshot is result.solution or max(env.shape) <= MAX_SIDE_WITH_ARROWS
        draw_snapshot(env, ax, states, snapshot, has_arrows, vmin=values.min(), vmax=values.max())
        ax.title.set_fontsize(PANEL_TITLE_SIZE)
    demo.add_colorbar(ax, ax.images[0])
    demo.add_key(figure, columns=3 if solution_only else 6)
    return figure


def plot_empty_map(env: GridWorld, gamma: float) -> Figure:
    """Return a figure of the map with cell borders and no values, for an exam sheet."""
    figure, (ax,) = make_map_figure(env, gamma, "", 1)
    states = demo.draw_grid(env, ax, "")
    demo.fill_cells(ax, states, "none", "", linewidth=0.8)
    font_size = np.clip(demo.get_cell_size(env, ax) / 2, demo.MIN_FONT_SIZE, START_LABEL_SIZE)
    demo.write_in_cell(ax, env.start, "S", size=font_size, weight="bold")
    demo.add_key(figure, columns=3)
    return figure


def list_greedy_actions(env: GridWorld, solution: Snapshot) -> list[list[str]]:
    """Return the names of the greedy actions of `solution`, for each state index."""
    action_names = np.array(demo.get_action_labels(env))
    return [action_names[mask].tolist() for mask in np.asarray(solution.action_mask)]


def print_solution(env: GridWorld, solution: Snapshot) -> None:
    """Print the values of `solution` as a grid, and the greedy actions in the start state."""
    grid = demo.as_grid(env, demo.tabulate_env(env), solution.values, end=0.0)
    rows = []
    for row, values in enumerate(grid):
        fields = ["-" if value is None else f"{value:z.4f}" for value in values]
        rows.append([f"row {row}", *fields])
    demo.say(f"{solution.title} (- is a wall or an unreachable cell):")
    demo.print_columns(rows)
    start_idx = env.get_state_index(env.start)
    actions = " or ".join(list_greedy_actions(env, solution)[start_idx])
    start_value = solution.values[start_idx]
    demo.say("", f"Start state {env.start}: value {start_value:z.6f}, greedy action {actions}.")


def print_backup(env: GridWorld, args: argparse.Namespace, result: PlanningResult) -> None:
    """Print the Bellman backup of --cell, from the last of --sweeps or else from the solution."""
    state = tuple(args.cell)
    snapshot = result.snapshots[max(args.sweeps)] if args.sweeps else result.solution
    equations = explain_backup(env, state, snapshot.values, args.gamma)
    demo.say("", f'Bellman backup of {state}, from "{snapshot.title}":', *equations)
    if args.algorithm == "random-policy":
        demo.say(f"V{state} = mean over actions = {format_number(fmean(equations.values()))}")
    else:
        demo.say(f"V{state} = max over actions = {format_number(max(equations.values()))}")


def build_record(
    env: GridWorld, args: argparse.Namespace, result: PlanningResult
) -> dict[str, object]:
    """Return the JSON record that --output writes."""
    dynamics = demo.tabulate_env(env)
    sweeps = {}
    for sweep, snapshot in result.snapshots.items():
        sweeps[sweep] = demo.as_grid(env, dynamics, snapshot.values, end=0.0)
    env_record = demo.build_env_record(env)
    if isinstance(env, NamedWorld):
        env_record["rules"] = env.describe_dynamics()
    return {
        "schema_version": 1,
        "algorithm": args.algorithm,
        "gamma": args.gamma,
        "world": env_record,
        "values": demo.as_grid(env, dynamics, result.solution.values, end=0.0),
        "best_actions": demo.as_grid(env, dynamics, list_greedy_actions(env, result.solution)),
        "sweeps": sweeps,
    }


def run_planning(args: argparse.Namespace) -> None:
    env = cli.make_env(args)
    snapshot_count = len(set(args.sweeps or ()))
    if snapshot_count > MAX_SNAPSHOTS:
        raise InputError(f"--sweeps: got {snapshot_count} values, expected at most {MAX_SNAPSHOTS}")
    if args.cell and tuple(args.cell) not in env.states():
        raise InputError(f"--cell {tuple(args.cell)}: expected a reachable non-terminal state")
    figure_path = figures.prepare_figure_path(args, "planning")
    empty_map_path = figures.prepare_figure_path(args, "empty_map")
    result = ALGORITHMS[args.algorithm](env, args.gamma, args.sweeps)
    demo.print_world(env, args.gamma)
    print_solution(env, result.solution)
    if args.cell:
        print_backup(env, args, result)
    figures.save_figure(figure_path, plot_result(env, args.gamma, result, args.answer_only))
    if args.empty_map:
        figures.save_figure(empty_map_path, plot_empty_map(env, args.gamma))
    if args.output:
        demo.write_atomically(args.output, demo.to_json(build_record(env, args, result)))


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.make_parser(__doc__, [*cli.ENVIRONMENT, "gamma", *cli.FIGURE], worlds=WORLDS)
    parser.add_argument(
        "--algorithm",
        choices=ALGORITHMS,
        default="value-iteration",
        help="random-policy evaluates the equiprobable random policy (default: %(default)s)",
    )
    help_text = f"sweeps to plot (default: {DEFAULT_SWEEPS}), or iterations of policy iteration"
    demo.add_number_flag(parser, "sweeps", SWEEP_RANGE, None, help_text, nargs="+")
    help_text = "print the Bellman backup of this state"
    parser.add_argument("--cell", type=int, nargs=2, metavar=("ROW", "COL"), help=help_text)
    help_text = "also plot the map without values, for an exam sheet"
    parser.add_argument("--empty-map", action="store_true", help=help_text)
    help_text = "plot only the exact value function, in one large panel"
    parser.add_argument("--answer-only", action="store_true", help=help_text)
    parser.add_argument("--output", type=Path, help="JSON file for the values and greedy actions")
    cli.run_command(parser, run_planning, argv)


if __name__ == "__main__":
    main()
