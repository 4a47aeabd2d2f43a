"""Value iteration, one sweep at a time."""

import numpy as np

import demo
from examples.common.backup import explain_backup
from examples.common.number_format import format_number


class Planner:
    """Computes state values from the transition model, independently of the agent."""

    sweep_count = 0
    backup_lines = ["V(s) starts at 0 in every state. Press V for a sweep."]

    def __init__(self, env: demo.GridWorld, solution: demo.AnswerKey) -> None:
        self.env = env
        self.solution = solution
        self.values = np.zeros(env.n_states)
        self.backup_mask = np.zeros(env.n_states)  # selects the state of `backup_lines`

    def run_sweep(self) -> None:
        """Back up every state once, and format the backup of the state that changes most."""
        solution = self.solution
        old_values = self.values
        self.values = demo.backup(solution.model, old_values, solution.gamma).max(axis=1)
        self.sweep_count += 1
        changes = abs(self.values - old_values)
        state_idx = max(solution.states.tolist(), key=changes.item)
        self.backup_mask = np.arange(len(old_values)) == state_idx
        cell = solution.model.state_at[state_idx]
        self.backup_lines = [
            f"Sweep {self.sweep_count}, backup of {cell}: r + γ * V(s'), with the old values V",
            *explain_backup(self.env, cell, old_values, solution.gamma),
            f"V{cell} ← max over actions = {format_number(self.values[state_idx])}",
        ]
