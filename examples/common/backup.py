"""The Bellman backup of one state, formatted with its numeric terms."""

from typing import Any

from demo import Array, Environment, get_action_labels
from examples.common.number_format import format_number, format_operand


def explain_backup(env: Environment, state: Any, values: Array, gamma: float) -> dict[str, float]:
    """Return {equation: Q(state, action)} for each available action, backed up from `values`."""
    equations = {}
    for action, action_name in enumerate(get_action_labels(env)):
        outcomes = env.transitions(state, action)
        if not outcomes:  # the action is unavailable
            continue
        terms = []
        action_value = 0.0
        for probability, next_state, reward, done in outcomes:
            target = reward
            term = format_number(reward)
            if not done:
                next_value = values[env.get_state_index(next_state)]
                target += gamma * next_value
                term += f" + {format_number(gamma)} * {format_operand(next_value)}"
            if probability != 1:
                term = f"{format_number(probability)} * ({term})"
            terms.append(term)
            action_value += probability * target
        equation = f"{action_name}: {' + '.join(terms)} = {format_number(action_value)}"
        equations[equation] = action_value
    return equations
