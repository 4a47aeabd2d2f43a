"""Named environments. Example numbers refer to Sutton & Barto's Reinforcement Learning, 2nd ed.

To add an environment, subclass NamedWorld, override what differs, and add it to WORLD_CLASSES.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import demo
from demo import Cell, Outcome

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class NamedWorld(demo.GridWorld):
    """A GridWorld with class-level defaults, which explicit arguments and flags override."""

    keywords: dict[str, Any] = {}  # default keyword arguments of GridWorld
    flags: dict[str, Any] = {}  # defaults of the agent and training flags, by argparse name
    symbols: dict[Cell, str] = {}  # map symbols of special cells

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**self.keywords, **kwargs})

    def describe_dynamics(self) -> str:
        """Return a summary of the dynamics, for the report and the JSON record. Override this."""
        return f"The dynamics are defined by the class {type(self).__name__}."

    def describe_episodic_rewards(self) -> str:
        """Return a sentence that gives `step_reward` and `goal_reward`."""
        if self.goal_reward == self.step_reward:
            return f"The reward is {self.step_reward:g} per step, and G is terminal."
        return (
            f"The reward is {self.step_reward:g} per step,"
            f" or {self.goal_reward:g} on entering the terminal state G."
        )

    def symbol(self, cell: Cell) -> str:
        return self.symbols.get(cell) or super().symbol(cell)

    def __str__(self) -> str:
        return f"{super().__str__()}\n{self.describe_dynamics()}"


def label_cell(ax: Axes, cell: Cell, text: str, size: float = 13) -> None:
    """Write `text` in the top left corner of `cell`, clear of its value label and its arrows."""
    row, col = cell
    box = {"facecolor": demo.YELLOW, "linewidth": 0, "pad": 1}
    position = (row - 0.35, col - 0.35)
    demo.write_in_cell(ax, position, text, size=size, weight="bold", bbox=box, zorder=4)


class TeleportWorld(NamedWorld):
    """Examples 3.5 and 3.8: a continuing task, in which states A and B teleport the agent."""

    name = "teleport"
    keywords = {"size": 5, "goal": [], "traps": [], "walls": [], "step_reward": 0.0}
    flags = {"gamma": 0.9, "episodes": 500, "max_steps": 100}
    teleports = {(0, 1): ((4, 1), 10.0), (0, 3): ((2, 3), 5.0)}  # origin: (destination, reward)
    off_grid_reward = -1.0
    symbols = {(0, 1): "A", (4, 1): "a", (0, 3): "B", (2, 3): "b"}

    def describe_dynamics(self) -> str:
        phrases = [
            f"from {origin} to {destination} with reward {reward:+g}"
            for origin, (destination, reward) in self.teleports.items()
        ]
        return (
            f"Continuing task: every action leads {' and '.join(phrases)}."
            f" The reward is {self.off_grid_reward:g} for a step off the grid,"
            f" and {self.step_reward:g} otherwise."
        )

    def move_outcome(self, probability: float, state: Cell, d_row: int, d_col: int) -> Outcome:
        if state in self.teleports:
            destination, reward = self.teleports[state]
            return probability, destination, reward, False
        _, cell, reward, done = super().move_outcome(probability, state, d_row, d_col)
        if cell == state:
            reward = self.off_grid_reward
        return probability, cell, reward, done

    def decorate(self, ax: Axes) -> list[Cell]:
        """Label A, A′, B and B′, and draw each teleport as an arrow along a cell border."""
        colors = {"A": demo.VERMILION, "B": demo.ORANGE}
        for origin, (name, color) in zip(self.teleports, colors.items(), strict=True):
            destination, reward = self.teleports[origin]
            inner_x = origin[1] + 0.3
            border_x = origin[1] + 0.5
            top = origin[0] + 0.3
            bottom = destination[0] - 0.3
            label = f"{name} → {name}′: reward {reward:+g}"
            x = [inner_x, border_x, border_x, inner_x]
            y = [top, top, bottom, bottom]
            ax.plot(x, y, color=color, lw=2.2, label=label)
            ax.plot(inner_x, top, "o", color=color)
            ax.plot(inner_x, bottom, "<", color=color, markersize=9)
            label_cell(ax, origin, name)
            label_cell(ax, destination, f"{name}′")
        ax.set_xlabel(f"Column\nreward {self.off_grid_reward:g} for a step off the grid")
        return []


class CornersWorld(NamedWorld):
    """Example 4.1: two terminal corners, and a reward of -1 per step."""

    name = "corners"
    map_rows = ["G...", "....", "....", "S..G"]
    keywords = {**demo.read_map(map_rows), "step_reward": -1.0, "goal_reward": -1.0}
    flags = {"gamma": 1.0, "episodes": 500}

    def describe_dynamics(self) -> str:
        return self.describe_episodic_rewards()


class WindyWorld(NamedWorld):
    """Example 6.5: the wind of the current column shifts the next state upward."""

    name = "windy"
    keywords = {
        "size": (7, 10),
        "start": (3, 0),
        "goal": (3, 7),
        "traps": [],
        "step_reward": -1.0,
        "goal_reward": -1.0,
    }
    flags = {
        "gamma": 1.0,
        "alpha": 0.5,
        "epsilon": 0.1,
        "epsilon_decay": 1.0,
        "episodes": 500,
        "max_steps": 100_000,  # the textbook does not truncate episodes
    }
    wind = (0, 0, 0, 1, 1, 1, 2, 2, 1, 0)

    def describe_dynamics(self) -> str:
        strengths = " ".join(map(str, self.wind))
        return (
            f"The upward wind in each column is {strengths} cells,"
            f" and there are {len(self.action_space)} actions. {self.describe_episodic_rewards()}"
        )

    def move_outcome(self, probability: float, state: Cell, d_row: int, d_col: int) -> Outcome:
        row, col = state
        next_row = clip_index(row + d_row - self.wind[col], self.rows)
        next_col = clip_index(col + d_col, self.cols)
        return super().move_outcome(probability, state, next_row - row, next_col - col)

    def decorate(self, ax: Axes) -> list[Cell]:
        """Label each column with one arrow per unit of wind strength."""
        labels = [f"{col}\n{'⬆' * strength}" for col, strength in enumerate(self.wind)]
        ax.set_xticks(range(self.cols), labels)
        ax.set_xlabel("Column (each ⬆ is one cell of upward wind)", labelpad=1)
        return []


def clip_index(index: int, length: int) -> int:
    return min(max(index, 0), length - 1)


class WindyKingsWorld(WindyWorld):
    """Exercise 6.9: the windy gridworld with king's moves, which add four diagonal actions."""

    name = "windy-kings"
    action_space = tuple(range(8))
    action_names = (*WindyWorld.action_names, "up-left", "up-right", "down-left", "down-right")
    action_deltas = (*WindyWorld.action_deltas, (-1, -1), (-1, 1), (1, -1), (1, 1))


class CliffWorld(NamedWorld):
    """Example 6.6: entering the cliff gives `trap_reward` and leads to the start state."""

    name = "cliff"
    keywords = {
        "size": (4, 12),
        "start": (3, 0),
        "step_reward": -1.0,
        "goal_reward": -1.0,
        "trap_reward": -100.0,
    }
    flags = {"gamma": 1.0, "alpha": 0.5, "epsilon": 0.1, "epsilon_decay": 1.0, "episodes": 500}
    cliff = frozenset((3, col) for col in range(1, 11))
    symbols = dict.fromkeys(cliff, "C")

    def describe_dynamics(self) -> str:
        return (
            f"{self.describe_episodic_rewards()} Entering the cliff C gives reward"
            f" {self.trap_reward:g} and leads to S, without terminating the episode."
        )

    def transitions(self, state: Cell, action: int) -> list[Outcome]:
        outcomes = []
        for probability, cell, reward, done in super().transitions(state, action):
            if cell in self.cliff:
                outcomes.append((probability, self.start, self.trap_reward, False))
            else:
                outcomes.append((probability, cell, reward, done))
        return outcomes

    def decorate(self, ax: Axes) -> list[Cell]:
        demo.fill_cells(ax, self.cliff, demo.PINK, "cliff")
        demo.write_in_cell(ax, (3, 5.5), f"cliff: {self.trap_reward:g}, and back to S", size=11)
        return list(self.cliff)


class DynaMaze(NamedWorld):
    """Example 8.1: the reward is nonzero only on entering the goal."""

    name = "dyna-maze"
    map_rows = [".......#G", "..#....#.", "S.#....#.", "..#......", ".....#...", "........."]
    keywords = {**demo.read_map(map_rows), "step_reward": 0.0, "goal_reward": 1.0}
    flags = {
        "gamma": 0.95,
        "alpha": 0.1,
        "epsilon": 0.1,
        "epsilon_decay": 1.0,
        "episodes": 50,
        "max_steps": 100_000,  # the textbook does not truncate episodes
    }

    def describe_dynamics(self) -> str:
        return self.describe_episodic_rewards()


class NoisyWorld(NamedWorld):
    """Stochastic step rewards, -12 or +10, after van Hasselt, Double Q-learning (2010).

    The reward for entering the goal is +5. The paper gives it one step later, so its V* is 0.363.
    """

    name = "noisy"
    keywords = {**demo.read_map(["..G", "...", "S.."]), "step_reward": -1.0, "goal_reward": 5.0}
    flags = {"gamma": 0.95, "alpha": 0.1, "epsilon": 1.0, "epsilon_decay": 1.0, "episodes": 500}
    noise = 11.0

    def describe_step_reward(self) -> str:
        """Return the caption phrase for the two step rewards, whose mean is `step_reward`."""
        low = self.step_reward - self.noise
        high = self.step_reward + self.noise
        return f"step reward {low:+g} or {high:+g}"

    def describe_dynamics(self) -> str:
        return (
            f"Stochastic {self.describe_step_reward()}, with equal probability."
            f" Entering the terminal state G gives {self.goal_reward:g} instead."
        )

    def transitions(self, state: Cell, action: int) -> list[Outcome]:
        outcomes: list[Outcome] = []
        for probability, cell, reward, done in super().transitions(state, action):
            if done:
                outcomes.append((probability, cell, reward, done))
            else:
                outcomes.append((probability / 2, cell, reward - self.noise, done))
                outcomes.append((probability / 2, cell, reward + self.noise, done))
        return outcomes

    def decorate(self, ax: Axes) -> list[Cell]:
        ax.set_xlabel(f"Column\n{self.describe_step_reward()}, with equal probability")
        return []


class KeyDoorWorld(NamedWorld):
    """The door D is a wall until the agent has collected the key K. Not from the textbook.

    The dynamics depend on holding the key, so the Markov property requires it in the state.
    The grid has two copies of the map: without the key on the left, and with it on the right.
    """

    name = "key-door"
    map_rows = [
        "S..#.#...#.",
        "...#.#...#.",
        "...#.#.....",
        "...#G#...#G",
    ]
    keywords = demo.read_map(map_rows)
    key = (3, 0)
    collected_key = (3, 6)  # the same cell, in the right copy
    symbols = {key: "K", collected_key: "K", (2, 3): "D", (2, 9): "D"}

    def describe_dynamics(self) -> str:
        return (
            "Entering K leads from the left copy of the map to the right copy, where D is open."
            f" {self.describe_episodic_rewards()}"
        )

    def move_outcome(self, probability: float, state: Cell, d_row: int, d_col: int) -> Outcome:
        _, cell, reward, done = super().move_outcome(probability, state, d_row, d_col)
        if cell == self.key:
            cell = self.collected_key
        return probability, cell, reward, done

    def decorate(self, ax: Axes) -> list[Cell]:
        for cell, symbol in self.symbols.items():
            label_cell(ax, cell, symbol, size=8)
        ax.set_xlabel("Column\nleft: without the key K; right: with it, and the door D open")
        return [self.key]


WORLD_CLASSES = [
    TeleportWorld,
    CornersWorld,
    WindyWorld,
    WindyKingsWorld,
    CliffWorld,
    DynaMaze,
    NoisyWorld,
    KeyDoorWorld,
]
WORLDS = {env_class.name: env_class for env_class in WORLD_CLASSES}
