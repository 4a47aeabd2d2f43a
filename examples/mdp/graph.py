"""Draw the transition graph of an MDP, in the style of Sutton & Barto's Example 3.3."""

import textwrap
from fractions import Fraction
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

import demo
from examples.common.number_format import format_number
from examples.mdp.env import TabularEnv
from examples.mdp.layout import Action, GraphLayout, Placement, sample_text_box

MAX_STATES = 9
MAX_EDGES = 50
SIZE_LIMIT = f"a graph has at most {MAX_STATES} states and {MAX_EDGES} transitions"
NAME_WRAPPER = textwrap.TextWrapper(width=14, max_lines=4, placeholder="…")
MARGIN = 0.25  # inches
MIN_WIDTH = 7  # inches, for the caption
TEXT_STYLE: dict[str, Any] = {"ha": "center", "va": "center", "size": 12, "parse_math": False}


def is_drawable(env: TabularEnv) -> bool:
    return env.n_states <= MAX_STATES and len(env.table.columns[0]) <= MAX_EDGES


def format_edge(probability: float, reward: float) -> str:
    """Return an edge's label. A recurring decimal, such as 1/3, appears as a fraction."""
    text = format_number(probability)
    fraction = Fraction(probability).limit_denominator(100)
    if abs(fraction - probability) < 1e-12 < abs(float(text) - probability):
        text = str(fraction)
    return f"{text}, {reward:+z.7g}"


def list_actions(env: TabularEnv) -> dict[tuple[int, int], Action]:
    """Return the available actions, keyed by (state index, action)."""
    actions = {}
    for state in env.states():
        state_index = env.get_state_index(state)
        for action, name in enumerate(env.action_names):
            outcomes = [
                (env.get_state_index(next_state), format_edge(probability, reward))
                for probability, next_state, reward, _ in env.transitions(state, action)
            ]
            if outcomes:
                label = NAME_WRAPPER.fill(str(name))
                actions[state_index, action] = Action(state_index, label, outcomes)
    return actions


def plot_graph(env: TabularEnv, solution: demo.AnswerKey | None = None) -> Figure:
    """Return the transition graph, with V* and the optimal actions if `solution` is given."""
    caption = ["edges: probability, reward", "thick border: start", "grey: terminal"]
    labels = [NAME_WRAPPER.fill(str(state)) for state in env.table.state_names]
    if solution:
        caption += ["blue: optimal", f"γ = {solution.gamma:g}"]
        for index, value in enumerate(solution.values):
            labels[index] += f"\nV* = {value:z.5g}"
    radius = max(0.35, *[abs(sample_text_box(label)[-1]) + 0.05 for label in labels])
    actions = list_actions(env)
    layout = GraphLayout(env.n_states, list(actions.values()), radius)
    figure, ax = make_axes(env.name, caption, layout)

    for state, center, label in zip(env.table.state_names, layout.centers, labels, strict=True):
        color = "white" if state in env.states() else "lightgrey"
        width = 3.5 if state in env.start_distribution else 1.2
        position = (center.real, center.imag)
        ax.add_patch(Circle(position, radius, fc=color, ec="black", lw=width, zorder=3))
        ax.text(*position, label, **TEXT_STYLE)
    for pair, placement in zip(actions, layout.placements, strict=True):
        if solution and solution.best[pair]:
            draw_action(ax, layout.centers[pair[0]], placement, color=demo.BLUE, lw=2.4)
        else:
            draw_action(ax, layout.centers[pair[0]], placement, color="black", lw=1)
    return figure


def make_axes(title: str, caption: list[str], layout: GraphLayout) -> tuple[Figure, Axes]:
    """Return a figure whose axes hold `layout` at a scale of at least one inch per unit."""
    shapes = [points for placement in layout.placements for points, _ in placement.shapes]
    points = np.concatenate([layout.borders, *shapes])
    size = (max(np.ptp(points.real) + 3 * MARGIN, MIN_WIDTH), np.ptp(points.imag))
    figure, (ax,) = demo.new_figure(title, caption, 1, 1, size)
    ax.set_xlim(points.real.min() - MARGIN, points.real.max() + MARGIN)
    ax.set_ylim(points.imag.min() - MARGIN, points.imag.max() + MARGIN)
    ax.set_aspect(1)
    ax.set_axis_off()
    return figure, ax


def draw_action(ax: Axes, state_center: complex, placement: Placement, **style: Any) -> None:
    stem = np.array([state_center, placement.node])
    ax.plot(stem.real, stem.imag, "o-", markersize=10, **style)
    arrow_style = {"arrowstyle": "-|>", "shrinkA": 0, "shrinkB": 1, **style}
    for arc in placement.arcs:
        ax.plot(arc.real[:-1], arc.imag[:-1], **style)
        tail, tip = np.column_stack([arc.real, arc.imag])[-2:]
        ax.annotate("", tip, tail, size=18, arrowprops=arrow_style)
    for position, label in placement.labels:
        text = ax.text(position.real, position.imag, label, color=style["color"], **TEXT_STYLE)
        text.set(zorder=4, bbox={"facecolor": "white", "linewidth": 0, "pad": 1})
