"""Lay out a transition graph. A point is a complex number, x + iy, in inches.

The states are positioned first. Each action then takes the candidate node position, arcs and
label positions that overlap least with the rest of the drawing. Later passes revise that choice.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from demo import Array

CHARACTER_WIDTH = 0.1
LINE_HEIGHT = 0.2
OVERLAP_COSTS = [1, 3, 8, 8]  # by pass. A low cost lets actions move past each other

# Overlap is measured on an occupancy grid. Negative coordinates give negative indices.
CELL_SIZE = 0.06
GRID_SIZE = 1024  # cells per side: 60 inches
KERNEL_OFFSETS = np.add.outer(np.arange(-3, 4), 1j * np.arange(-3, 4)).ravel()  # in cells
KERNEL_CELLS = (KERNEL_OFFSETS.real * GRID_SIZE + KERNEL_OFFSETS.imag).astype(int)
KERNEL = np.maximum(1 - abs(KERNEL_OFFSETS) / 4, 0)  # a cone

# Candidates.
CIRCLE = np.exp(1j * np.radians(range(360)))
DIRECTIONS = CIRCLE[::15]
STEMS = np.outer(DIRECTIONS, [0.8, 1.3]).ravel()  # from a state's border to an action node
ARC_ANGLES = np.radians([1e-3, *range(-255, 256, 30)])[:, np.newaxis]  # total turn; 0 is singular
MAX_TURN = np.radians(125)  # from a stem to an arc, so that a self-loop stays open
ARC_FRACTIONS = np.linspace(0, 1, 40)
LABEL_INDICES = np.arange(9, 26, 2)  # the points of an arc that may hold its label

# Costs and weights. A right-angle crossing has an overlap of about 0.06.
LENGTH_COST = 0.06  # per inch
TURN_COST = 0.02  # per squared radian between a stem and an arc
POINT_WEIGHT = 0.07  # of an arrowhead, a node, or a sample point of a label
# A state's occupancy against the distance from its border. It is flat at the border, so that
# rounding to cells favours no direction there.
STATE_PROFILE = ([-0.15, -0.06, 0.06, 0.25], [10, 0.6, 0.6, 0])


class Action(NamedTuple):
    state: int
    name: str
    outcomes: list[tuple[int, str]]  # (next state, edge label)


class Placement:
    """The geometry of one action."""

    def __init__(self, node: complex) -> None:
        self.node = node
        self.cost = 0.0
        self.arcs: list[Array] = []
        self.labels: list[tuple[complex, str]] = []
        self.shapes: list[tuple[Array, float]] = []  # (sample points, weight of each)


def position_states(state_count: int, actions: list[Action]) -> Array:
    """Return positions whose distances approximate those in the graph (stress majorization)."""
    # The upper bound on distances bends a long chain, and keeps separate components close.
    distances = 3.0 * (1 - np.eye(state_count))
    for state, _, outcomes in actions:
        for next_state, _ in outcomes:
            distances[state, next_state] = distances[next_state, state] = state != next_state
    distances = (distances[:, :, np.newaxis] + distances).min(axis=1)  # paths of two edges
    weights = np.maximum(distances, 1) ** -2
    positions = np.random.default_rng(0).normal(size=(20, state_count, 2)) @ [1, 1j]  # 20 restarts
    for _ in range(500):
        offsets = positions[:, :, np.newaxis] - positions[:, np.newaxis]
        errors = distances * np.exp(1j * np.angle(offsets)) - offsets
        positions += (weights * errors).mean(axis=2)
    best = positions[(weights * abs(errors) ** 2).sum(axis=(1, 2)).argmin()]
    best -= best.mean()
    min_distance = abs(best[:, np.newaxis] - best).min(where=distances > 0, initial=1)
    best /= np.sqrt(min_distance)  # spread a dense graph
    # Make the principal axis horizontal. In a symmetric graph, the first state determines it.
    best *= np.exp(-0.5j * np.angle(best @ best + 0.1 * best[0] ** 2))
    return -best if best[0].real > 0 else best  # the first state is on the left


class GraphLayout:
    """The `centers` of the states, and the `placements` of the actions."""

    def __init__(self, state_count: int, actions: list[Action], radius: float) -> None:
        self.radius = radius
        self.occupancy = np.zeros(GRID_SIZE**2)
        edge_count = sum(len(action.outcomes) for action in actions)
        spacing = 2 * radius + 1.5 + 0.35 * edge_count / state_count
        self.centers = spacing * position_states(state_count, actions)
        self.borders = np.add.outer(self.centers, radius * CIRCLE).ravel()
        margins = np.arange(-radius, 0.25, CELL_SIZE / 2)[:, np.newaxis]
        discs = np.add.outer(self.centers, (radius + margins) * CIRCLE)
        self.occupancy[find_cells(discs)] = np.interp(margins, *STATE_PROFILE)
        self.placements = [Placement(0)] * len(actions)
        for overlap_cost, (index, action) in product(OVERLAP_COSTS, enumerate(actions)):
            self.overlap_cost = overlap_cost
            self.update_occupancy(self.placements[index].shapes, sign=-1)
            candidates = [self.place_action(action, stem) for stem in STEMS]
            self.placements[index] = min(candidates, key=lambda placement: placement.cost)
            self.update_occupancy(self.placements[index].shapes)

    def update_occupancy(self, shapes: list[tuple[Array, float]], sign: int = 1) -> None:
        """Add `shapes` to the occupancy grid or, with sign -1, remove them."""
        for points, weight in shapes:
            cells = np.add.outer(find_cells(points), KERNEL_CELLS).ravel()
            np.add.at(self.occupancy, cells, np.tile(sign * weight * KERNEL, len(points)))

    def measure_overlap(self, points: Array) -> Array:
        """Return the occupancy at `points`, summed over the last axis."""
        return self.overlap_cost * self.occupancy[find_cells(points)].sum(axis=-1)

    def add_shapes(self, placement: Placement, *shapes: tuple[Array, float]) -> None:
        placement.cost += sum(weight * self.measure_overlap(points) for points, weight in shapes)
        placement.shapes += shapes
        self.update_occupancy(list(shapes))

    def place_action(self, action: Action, stem: complex) -> Placement:
        """Return the best placement of `action` with `stem`. The occupancy is left unchanged."""
        border = self.centers[action.state] + self.radius * stem / abs(stem)
        placement = Placement(border + stem)
        line = np.linspace(border, placement.node, 10)
        placement.cost = LENGTH_COST * abs(stem)
        self.add_shapes(placement, (line, abs(stem) / 10), (line[-1:], POINT_WEIGHT))
        for next_state, label in action.outcomes:
            self.place_edge(placement, stem, self.centers[next_state], label)
        box = sample_text_box(action.name)
        semiaxes = box[-1] + 0.17 + 0.15j  # the name is on an ellipse around the node
        offsets = semiaxes.real * DIRECTIONS.real + 1j * semiaxes.imag * DIRECTIONS.imag
        boxes = np.add.outer(placement.node + offsets, box)
        best_box = boxes[self.measure_overlap(boxes).argmin()]
        self.add_shapes(placement, (best_box, POINT_WEIGHT))
        placement.labels.append((best_box.mean(), action.name))
        self.update_occupancy(placement.shapes, sign=-1)
        return placement

    def place_edge(self, placement: Placement, stem: complex, end: complex, label: str) -> None:
        """Add the best circular arc from the action node to the state at `end`, and its label."""
        chord = end - placement.node
        # An arc is aimed at the state's centre, and stops at its border.
        hidden_angles = 2 * np.arcsin(np.sin(ARC_ANGLES / 2) * min(self.radius / abs(chord), 1))
        angles = (ARC_ANGLES - hidden_angles) * ARC_FRACTIONS
        arcs = placement.node + chord * np.expm1(1j * angles) / np.expm1(1j * ARC_ANGLES)
        segments = arcs[:, 1] - placement.node
        lengths = abs(segments)
        shape_costs = LENGTH_COST * len(ARC_FRACTIONS) * lengths
        turns = abs(np.angle(segments / stem))
        shape_costs += np.where(turns < MAX_TURN, TURN_COST * turns**2, 100)
        boxes = arcs[:, LABEL_INDICES, np.newaxis] + sample_text_box(label)
        # The second term breaks ties in favour of the middle of the arc.
        label_overlaps = self.measure_overlap(boxes) + abs(LABEL_INDICES - 18) / 200
        point_overlaps = label_overlaps.min(axis=1) + self.measure_overlap(arcs[:, -1:])
        costs = shape_costs + lengths * self.measure_overlap(arcs) + POINT_WEIGHT * point_overlaps
        best = costs.argmin()
        arc = arcs[best]
        box = boxes[best, label_overlaps[best].argmin()]
        placement.cost += shape_costs[best]
        self.add_shapes(
            placement, (arc, lengths[best]), (np.append(box, [arc[-1]] * 2), POINT_WEIGHT)
        )
        placement.arcs.append(arc)
        placement.labels.append((box.mean(), label))


def find_cells(points: Array) -> Array:
    """Return the index in the occupancy grid of each of `points`."""
    cells = (points / CELL_SIZE).round()
    return (cells.real * GRID_SIZE + cells.imag).astype(int)


def sample_text_box(text: str) -> Array:
    """Return points that cover `text`, relative to its centre. The last is the top right one."""
    lines = text.split("\n")
    width = CHARACTER_WIDTH * max(map(len, lines))
    height = LINE_HEIGHT * len(lines)
    return np.add.outer(width * np.linspace(-0.5, 0.5, 6), [-0.4j * height, 0.4j * height]).ravel()
