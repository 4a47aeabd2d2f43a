"""Handlers for the window's keys, sliders and clicks.

A handler changes the session and requests a redraw, so input never waits for rendering.
"""

import math
import time
from enum import Enum, auto
from functools import partial

from demo import Cell, InputError, get_action_directions
from examples.play.session import Session

SPEEDS = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000]  # time steps per second
DEFAULT_SPEED_INDEX = 2
DIRECTION_KEYS = [  # laid out as on a numeric keypad
    ["home", "up", "pageup"],
    ["left", "5", "right"],
    ["end", "down", "pagedown"],
]


class RunMode(Enum):
    PAUSED = auto()
    RUNNING = auto()
    SINGLE_EPISODE = auto()


class SolutionMode(Enum):
    """The content of the right-hand grid."""

    OPTIMAL = auto()
    SWEEPS = auto()
    HIDDEN = auto()


class Controller:
    """Applies the user's input to a session."""

    steps_per_second = SPEEDS[DEFAULT_SPEED_INDEX]
    run_mode = RunMode.PAUSED
    steps_due = 0.0
    notice = ""  # the result of the last edit
    needs_redraw = True
    frame_timeout_seconds = 0.012  # limits the steps of one frame, to keep the input responsive

    def __init__(self, session: Session, hide_solution: bool = False) -> None:
        self.session = session
        self.solution_mode = SolutionMode.HIDDEN if hide_solution else SolutionMode.OPTIMAL
        self.key_commands = {
            " ": session.take_agent_step,
            "e": self.run_episode,
            "f": session.reset,
            "v": self.run_sweep,
        }
        for action, (x, y) in enumerate(get_action_directions(session.env)):
            key = DIRECTION_KEYS[1 + round(y)][1 + round(x)]
            self.key_commands[key] = partial(session.take_user_step, action)

    def handle_key(self, key: str) -> None:
        key = key.lower()
        if key in self.key_commands:
            self.run_mode = RunMode.PAUSED
            self.key_commands[key]()
        elif key == "h" and self.solution_mode is SolutionMode.OPTIMAL:
            self.solution_mode = SolutionMode.HIDDEN
        elif key == "h":
            self.solution_mode = SolutionMode.OPTIMAL
        elif key == "r" and self.run_mode is RunMode.PAUSED:
            self.run_mode = RunMode.RUNNING
            self.session.take_agent_step()  # the first step has no delay
        elif key == "r":
            self.run_mode = RunMode.PAUSED
        self.set_notice("")

    def handle_slider(self, name: str, position: float) -> None:
        value = round(float(position), 2)
        self.set_notice("")
        if name == "speed":
            self.steps_per_second = SPEEDS[round(value)]
        elif name != "gamma":
            setattr(self.session.agent, name, value)
        elif value != self.session.agent.gamma:
            try:
                self.session.solve_env(value)
            except InputError as error:
                self.set_notice(f"Not changed: {error}.")

    def handle_click(self, cell: Cell, offset: int) -> None:
        try:
            self.session.edit_cell(cell, offset)
            self.set_notice(
                f"Edited cell {cell}. The agent is not notified, and keeps its Q-table."
            )
        except InputError as error:
            self.set_notice(f"Not changed: {error}.")

    def set_notice(self, notice: str) -> None:
        self.notice = notice
        self.needs_redraw = True

    def run_episode(self) -> None:
        self.run_mode = RunMode.SINGLE_EPISODE
        self.run_due_steps(0)

    def run_sweep(self) -> None:
        self.solution_mode = SolutionMode.SWEEPS
        self.session.planner.run_sweep()
        self.session.step_text = ""  # the status text shows the backup instead

    def run_due_steps(self, elapsed_seconds: float) -> None:
        """Take the steps that are due after `elapsed_seconds`, until the frame times out."""
        if self.run_mode is RunMode.PAUSED:
            return
        # Only the fraction carries over: steps that missed their frame are dropped.
        self.steps_due = self.steps_due % 1 + self.steps_per_second * elapsed_seconds
        remaining_steps = self.steps_due if self.run_mode is RunMode.RUNNING else math.inf
        episode = self.session.episode
        deadline = time.perf_counter() + self.frame_timeout_seconds
        while remaining_steps >= 1:
            self.session.take_agent_step()
            self.needs_redraw = True
            remaining_steps -= 1
            if self.run_mode is RunMode.SINGLE_EPISODE and self.session.episode != episode:
                self.run_mode = RunMode.PAUSED
                return
            if time.perf_counter() >= deadline:
                return
