"""The window's text: the last step with its TD update, and the value of the greedy policy."""

import numpy as np

import demo
from demo import Array
from examples.common.number_format import format_number, format_operand
from examples.play.controller import Controller, SolutionMode
from examples.play.session import Session
from examples.play.update_trace import UpdateTrace

MAX_LISTED_CHANGES = 3  # the grid outlines all changed entries


def format_status(controller: Controller, grid_has_q_labels: bool) -> list[str]:
    """Return the headline, followed by the lines below the grids."""
    session = controller.session
    env = session.env
    headline = "Q* is hidden: press H to show it"
    q_tables = {"Q": session.agent.q}
    if controller.solution_mode is SolutionMode.OPTIMAL:
        headline = format_policy_evaluation(session)
        q_tables["Q*"] = session.solution.q_table
    lines = format_step(session)
    if controller.solution_mode is SolutionMode.SWEEPS and not session.step_text:
        lines = session.planner.backup_lines
    elif not grid_has_q_labels:
        for name, q_table in q_tables.items():
            action_values = q_table[env.get_state_index(env.state)]
            line = f"{name} at {env.state}:"
            for action, label in enumerate(demo.get_action_labels(env)):
                line += f"  {label} {action_values[action]:z.4g}"
            lines.append(line)
    return [headline, *lines, controller.notice or session.episode_text]


def format_step(session: Session) -> list[str]:
    """Return the last transition, its one-step TD updates, and any other changes of the Q-table."""
    if not session.step_text:
        return ["Press an arrow key to select an action, or the space bar to let the agent select."]
    lines = [session.step_text]
    explained_q_table = session.previous_q_table.copy()
    td_updates = [update for update in session.updates if update.is_one_step_td]
    for update in td_updates:
        lines += format_td_update(session, update)
        transition = update.transition
        explained_q_table[transition.state_idx, transition.action] = update.new_value
    if not td_updates:
        lines += format_changes(session, explained_q_table, "Q-value")
    elif (explained_q_table != session.agent.q).any():
        lines += format_changes(session, explained_q_table, "further Q-value")
    if session.pending_transition:
        lines.append(f"The update for step {session.total_steps:,} waits for the next action.")
    return lines


def format_td_update(session: Session, update: UpdateTrace) -> list[str]:
    """Return the equations of the TD target, the TD error and the new Q-value."""
    transition = update.transition
    target_terms = "r (s' is terminal)"
    if not transition.done:
        formula = f"r + γ * {format_bootstrap_term(session, update)}"
        discounted_value = f"{update.gamma:.10g} * {format_operand(update.bootstrap_value)}"
        target_terms = f"{formula} = {format_number(transition.reward)} + {discounted_value}"
    td_target = format_number(update.td_target)
    error_terms = f"{td_target} - {format_operand(update.old_value)}"
    increment = f"{format_number(update.alpha)} * {format_operand(update.td_error)}"
    value_terms = f"{format_number(update.old_value)} + {increment}"
    entry = format_q_entry(session, transition.state_idx, transition.action)
    return [
        f"TD target = {target_terms} = {td_target}",
        f"TD error = TD target - Q(s, a) = {error_terms} = {format_number(update.td_error)}",
        f"{entry} ← Q(s, a) + α * TD error = {value_terms} = {format_number(update.new_value)}",
    ]


def format_bootstrap_term(session: Session, update: UpdateTrace) -> str:
    if update.bootstrap_action is not None:
        return f"Q(s', {demo.get_action_labels(session.env)[update.bootstrap_action]})"
    if update.bootstraps_from_max:
        return "max Q(s', ·)"
    return "future_value(s')"


def format_q_entry(session: Session, state_idx: int, action: int) -> str:
    cell = divmod(state_idx, session.env.cols)
    return f"Q({cell}, {demo.get_action_labels(session.env)[action]})"


def format_changes(session: Session, old_q_table: Array, noun: str) -> list[str]:
    """Return the number of Q-values that differ from `old_q_table`, and the largest changes."""
    q_table = session.agent.q
    entries = [tuple(entry) for entry in np.argwhere(q_table != old_q_table).tolist()]
    entries.sort(key=lambda entry: -abs(q_table[entry] - old_q_table[entry]))
    changes = []
    for entry in entries[:MAX_LISTED_CHANGES]:
        old_value = format_number(old_q_table[entry])
        new_value = format_number(q_table[entry])
        changes.append(f"{format_q_entry(session, *entry)} {old_value} → {new_value}")
    summary = f"{demo.format_count(len(entries), noun)} changed"
    if len(entries) > MAX_LISTED_CHANGES:
        summary += f". The {MAX_LISTED_CHANGES} largest changes:"
    return [summary, ";  ".join(changes)]


def format_policy_evaluation(session: Session) -> str:
    """Compare the greedy policy's exact value in the start state with V*."""
    policy = demo.greedy_policy(session.agent)
    optimum = f"V* = {format_number(session.solution.optimum)}"
    try:
        if session.solution.is_optimal(policy):
            return f"The greedy policy is optimal from the start state (value = {optimum})"
        value = format_number(session.solution.start_value(policy))
    except demo.InputError:  # at gamma=1, the termination probability can underflow
        return f"The greedy policy cannot be evaluated from the start state ({optimum})"
    return f"The greedy policy is not optimal from the start state (value = {value}, {optimum})"
