"""The task names, in template order, and the function that generates each task's cases."""

from collections.abc import Callable

from . import (
    action_selection,
    dyna,
    episodes,
    monte_carlo,
    n_step,
    policy_evaluation,
    returns,
    td_updates,
    value_iteration,
)

TASKS: dict[str, Callable] = {  # each takes a Random, and returns cases, the simplest first
    "discounted_return": returns.generate_cases,
    "choose_action": action_selection.generate_cases,
    "q_update": td_updates.generate_q_learning_cases,
    "sarsa_update": td_updates.generate_sarsa_cases,
    "run_episode": episodes.generate_cases,
    "value_iteration": value_iteration.generate_cases,
    "policy_evaluation": policy_evaluation.generate_cases,
    "monte_carlo_update": monte_carlo.generate_cases,
    "n_step_targets": n_step.generate_cases,
    "dyna_replay": dyna.generate_cases,
}
TASK_NAMES = list(TASKS)
TEMPLATE_TASKS = {"1-6": TASK_NAMES[:6], "7-10": TASK_NAMES[6:]}  # gradebooks store these keys
