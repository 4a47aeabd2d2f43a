"""Plot V* and the policy against the state, and the convergence of the two planning algorithms."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
from matplotlib.axis import Axis
from matplotlib.figure import Figure

import demo
from demo import Array
from examples.mdp.env import TabularEnv

ERROR_TOLERANCE = 1e-6
MAX_ITERATIONS = 2000
MAX_TICK_COUNT = 12


def plot_by_state(env: TabularEnv, solution: demo.AnswerKey) -> Figure:
    """Return V* and all optimal actions against the state, as in Sutton & Barto's Figure 4.3."""
    caption = [f"γ = {solution.gamma:g}"]
    figure, (top, bottom) = demo.new_figure(env.name, caption, 2, 1, (10, 3))
    top.plot(solution.values[solution.states], ".-", color=demo.BLUE, lw=0.5)
    top.set_ylabel("V*")
    bottom.plot(*solution.best[solution.states].nonzero(), ".", color=demo.BLUE)
    bottom.set_ylabel("Optimal actions")
    label_ticks(bottom.yaxis, env.action_names)
    for ax in (top, bottom):
        demo.label_curves(ax, "", "State")
        label_ticks(ax.xaxis, env.states())
    return figure


def label_ticks(axis: Axis, names: Sequence) -> None:
    """Label evenly spaced indices of `axis` with their `names`."""
    indices = np.unique(np.linspace(0, len(names) - 1, MAX_TICK_COUNT).round().astype(int))
    axis.set_ticks(indices, [str(names[index]) for index in indices], parse_math=False)


def iterate_values(model: demo.Model, gamma: float) -> Iterator[Array]:
    """Yield the values after 0, 1, 2, ... sweeps of value iteration from V = 0."""
    values = np.zeros(model.n_states)
    while True:
        yield values
        values = demo.backup(model, values, gamma).max(axis=1)


def measure_errors(iterates: Iterable[Array], optimal_values: Array) -> list[float]:
    """Return the max-norm error of each iterate, up to the first within ERROR_TOLERANCE."""
    errors = []
    for values in islice(iterates, MAX_ITERATIONS + 1):
        errors.append(abs(values - optimal_values).max())
        if errors[-1] <= ERROR_TOLERANCE:
            break
    return errors


def plot_convergence(env: TabularEnv, solution: demo.AnswerKey) -> Figure:
    """Return the max-norm error of value iteration and of policy iteration after each sweep."""
    model = solution.model
    gamma = solution.gamma
    random_policy = model.available / model.available.sum(axis=1, keepdims=True).clip(1)
    policy_values = (values for _, values in demo.policy_iteration(model, random_policy, gamma))
    value_errors = measure_errors(iterate_values(model, gamma), solution.values)
    policy_errors = measure_errors(policy_values, solution.values)

    caption = [env.name, f"γ = {gamma:g}"]
    figure, (ax,) = demo.new_figure("Value iteration and policy iteration", caption, 1, 1, (9, 4.5))
    for label, unit, errors, color in [
        ("value iteration from V = 0", "sweep", value_errors, demo.BLUE),
        ("policy iteration from the random policy", "iteration", policy_errors, demo.ORANGE),
    ]:
        count = demo.format_count(len(errors) - 1, unit)
        ax.plot(
            errors,
            ".-",
            color=color,
            clip_on=False,
            label=f"{label}: error {errors[-1]:.2g} after {count}",
        )
    if gamma < 1:  # at gamma 1, a backup is not a contraction
        bound = value_errors[0] * gamma ** np.arange(len(value_errors))
        ax.plot(bound, "k--", label="error bound of value iteration: γᵏ max |V*|")
    ax.set_yscale("symlog", linthresh=ERROR_TOLERANCE)  # logarithmic, but includes 0
    ax.set(ylim=(0, None), ylabel="Max-norm error: max |V − V*|")
    demo.label_curves(
        ax, "", "Sweeps k (policy iteration also evaluates its policy exactly after each)"
    )
    demo.add_key(figure, columns=1)
    return figure
