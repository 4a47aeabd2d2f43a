"""Oracles that share no code with the programs: dynamics, breadth-first search, linear solvers."""

import math
from fractions import Fraction

import numpy as np

MOVES = [(-1, 0), (1, 0), (0, -1), (0, 1)]  # the (row, col) offset of each action
WALL_MAP = ["S...", ".#..", ".#..", "...G"]
PERPENDICULAR_ACTIONS = {0: (2, 3), 1: (2, 3), 2: (0, 1), 3: (0, 1)}


def find_cells(rows, symbols):
    """Return the cells of the map `rows` that contain one of `symbols`, in row-major order."""
    return [
        (row, col)
        for row, line in enumerate(rows)
        for col, symbol in enumerate(line)
        if symbol in symbols
    ]


def apply_action(rows, cell, action):
    """Return the successor of `cell`, which is `cell` itself at a wall or the grid boundary."""
    row = cell[0] + MOVES[action][0]
    col = cell[1] + MOVES[action][1]
    is_on_grid = row in range(len(rows)) and col in range(len(rows[0]))
    return (row, col) if is_on_grid and rows[row][col] != "#" else cell


def list_slip_outcomes(action, slip):
    """Return (executed action, probability) for the intended `action` and its two slips."""
    slips = [(perpendicular, slip / 2) for perpendicular in PERPENDICULAR_ACTIONS[action]]
    return [(action, 1 - slip), *slips]


def compute_distances(rows, symbol):
    """Return {cell: shortest distance from `symbol`}. Paths stop at terminal cells (G and H)."""
    distances = dict.fromkeys(find_cells(rows, symbol), 0)
    queue = list(distances)
    for cell in queue:
        if distances[cell] == 0 or rows[cell[0]][cell[1]] not in "GH":
            neighbors = {apply_action(rows, cell, action) for action in range(4)}
            for neighbor in neighbors - distances.keys():
                distances[neighbor] = distances[cell] + 1
                queue.append(neighbor)
    return distances


def find_nonterminal_cells(rows):
    """Return the nonterminal cells that are reachable from the start, in row-major order."""
    return sorted(compute_distances(rows, "S").keys() & set(find_cells(rows, "S.")))


def generate_map(rng, max_size=7):
    """Return a random map with a reachable goal. It may have walls, traps and unreachable cells."""
    while True:
        height = rng.randint(1, max_size)
        width = rng.randint(2, max_size)
        cells = ["S", "G", *rng.choices(".#HG", [65, 25, 7, 3], k=height * width - 2)]
        rng.shuffle(cells)
        rows = ["".join(cells[row * width :][:width]) for row in range(height)]
        if compute_distances(rows, "S").keys() & set(find_cells(rows, "G")):
            return rows


class LinearSolver:
    """Policy iteration on a map's dense transition matrices, indexed [action, cell, next cell]."""

    def __init__(
        self, rows, gamma, slip=0.0, step_reward=-0.1, goal_reward=100.0, trap_reward=-50.0
    ):
        self.gamma = gamma
        self.cells = find_nonterminal_cells(rows)
        self.indices = [row * len(rows[0]) + col for row, col in self.cells]
        cell_count = len(self.cells)
        self.probabilities = np.zeros((4, cell_count, cell_count))
        self.rewards = np.zeros((4, cell_count))
        terminal_rewards = {"G": goal_reward, "H": trap_reward}
        for index, cell in enumerate(self.cells):
            for action in range(4):
                for executed_action, probability in list_slip_outcomes(action, slip):
                    row, col = apply_action(rows, cell, executed_action)
                    reward = terminal_rewards.get(rows[row][col], step_reward)
                    self.rewards[action, index] += probability * reward
                    if rows[row][col] not in terminal_rewards:
                        next_index = self.cells.index((row, col))
                        self.probabilities[action, index, next_index] += probability

    def evaluate_policy(self, policy):
        """Return the value of each cell. policy[action, cell] is the action's probability."""
        transition_matrix = (policy[..., None] * self.probabilities).sum(axis=0)
        expected_rewards = (policy * self.rewards).sum(axis=0)
        identity = np.eye(len(self.cells))
        return np.linalg.solve(identity - self.gamma * transition_matrix, expected_rewards)

    def compute_optimal_q(self):
        """Return Q*, indexed [cell, action]."""
        policy = np.full(self.rewards.shape, 0.25)
        while True:
            q = self.rewards + self.gamma * self.probabilities @ self.evaluate_policy(policy)
            is_improvable = q.max(axis=0) > (policy * q).sum(axis=0) + 1e-11
            if not is_improvable.any():
                return q.T
            policy[:, is_improvable] = np.eye(4)[:, q.argmax(axis=0)[is_improvable]]


def compute_values_from_distances(rows, gamma):
    """Return the companion's V*: at distance d from the goal, d - 1 rewards of -1 and then +1."""
    values = {}
    for cell, distance in compute_distances(rows, "G").items():
        step_cost = sum(gamma**step for step in range(distance - 1))
        values[cell] = gamma ** (distance - 1) - step_cost if distance else 0
    return values


def to_fraction(number):
    """Return the decimal representation of `number` as a Fraction: 0.1 becomes 1/10."""
    return Fraction(str(number))


def build_transition_table(rows, slip=0, step_reward=-0.1, goal_reward=100, trap_reward=-50):
    """Return a map as table[state][action] = [(probability, next_state, reward, done), ...]."""
    width = len(rows[0])
    terminal_rewards = {"G": goal_reward, "H": trap_reward}
    table = {}
    for cell in find_nonterminal_cells(rows):
        state = cell[0] * width + cell[1]
        table[state] = [[], [], [], []]
        for action, outcomes in enumerate(table[state]):
            for executed_action, probability in list_slip_outcomes(action, to_fraction(slip)):
                row, col = apply_action(rows, cell, executed_action)
                reward = terminal_rewards.get(rows[row][col], step_reward)
                done = rows[row][col] in terminal_rewards
                outcomes.append((probability, row * width + col, reward, done))
    return table


class FractionSolver:
    """Policy iteration on a transition table in rational arithmetic.

    gamma=1 is replaced by MAX_GAMMA, so a divergent return exceeds INFINITY_THRESHOLD in magnitude.
    """

    MAX_GAMMA = 1 - Fraction(1, 10**40)
    INFINITY_THRESHOLD = 10**25

    def __init__(self, table, gamma):
        self.table = table
        self.gamma = min(to_fraction(gamma), self.MAX_GAMMA)

    def compute_action_value(self, values, state, action):
        action_value = 0
        for probability, next_state, reward, done in self.table[state][action]:
            bootstrap = 0 if done else self.gamma * values[next_state]
            action_value += to_fraction(probability) * (to_fraction(reward) + bootstrap)
        return action_value

    def build_bellman_equation(self, state, policy):
        """Return the row of (I - gamma P) V = R for `state`, with R under the key "reward"."""
        is_stochastic = np.ndim(policy[state]) > 0
        action_probabilities = enumerate(policy[state]) if is_stochastic else [(policy[state], 1)]
        row = {state: Fraction(1), "reward": Fraction(0)}
        for action, action_probability in action_probabilities:
            for probability, next_state, reward, done in self.table[state][action]:
                weight = to_fraction(action_probability) * to_fraction(probability)
                row["reward"] += weight * to_fraction(reward)
                if not done:
                    row[next_state] = row.get(next_state, 0) - self.gamma * weight
        return row

    def evaluate_policy(self, policy):
        """Return {state: value} by Gauss-Jordan elimination.

        policy[state] is an action, or a list of action probabilities.
        """
        matrix = {state: self.build_bellman_equation(state, policy) for state in self.table}
        for state, pivot_row in matrix.items():
            for row in matrix.values():
                if row is not pivot_row and row.get(state):
                    factor = row[state] / pivot_row[state]
                    for column, coefficient in pivot_row.items():
                        row[column] = row.get(column, 0) - factor * coefficient
        return {state: row["reward"] / row[state] for state, row in matrix.items()}

    def policy_iteration(self):
        """Return an optimal policy and V*, both keyed by state."""
        policy = dict.fromkeys(self.table, 0)
        while True:
            values = self.evaluate_policy(policy)
            is_stable = True
            for state in self.table:
                actions = range(len(self.table[state]))
                q = [self.compute_action_value(values, state, action) for action in actions]
                if max(q) > values[state]:
                    policy[state] = q.index(max(q))
                    is_stable = False
            if is_stable:
                return policy, values

    @classmethod
    def as_float(cls, value):
        """Return `value` as a float, with a divergent return mapped to +inf or -inf."""
        if abs(value) > cls.INFINITY_THRESHOLD:
            return math.copysign(math.inf, value)
        return float(value)
