"""One grid of the window. The grid is static; the artists on it are rebuilt for each frame."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.patches import Circle

import demo
from demo import Array
from examples.play.glyphs import GLYPH_WIDTH, make_text_paths

# Fractions of the cell size. Q-value labels leave a smaller radius for the arrows and the agent.
Q_LABEL_OFFSET = 0.325  # from the cell's centre
Q_FONT_SIZE = 0.115
V_FONT_SIZE = 0.32
LABELLED_MARKER_RADIUS = 0.155
UNLABELLED_MARKER_RADIUS = 0.4

MAX_LABEL_LENGTH = 4.5  # in characters; a longer label is scaled down
DIGIT_HEIGHT = 0.73  # in em
COLOR_RANGE_RATIO = 2.2  # colour range / value range; black labels need the light colours


def format_cell_value(value: float) -> str:
    """Return `value` with at most two decimals, unless that would round it to zero."""
    if 0 < abs(value) < 0.005:
        return format(value, ".1g")
    return format(value, demo.choose_number_format(max(abs(value), 1)))


class GridView:
    """Draws values as colours, and as labels where the cells are large enough."""

    def __init__(self, env: demo.GridWorld, ax: Axes) -> None:
        self.env = env
        self.ax = ax
        ax.clear()
        self.cells = demo.draw_grid(env, ax, "")
        ax.tick_params(length=0)  # a tick beside its label resembles a minus sign
        self.state_indices = [env.get_state_index(cell) for cell in self.cells]
        self.centres = np.fliplr(self.cells)  # (row, col) to (x, y)
        ax.update_datalim([env.shape])  # quiver computes its angles from the data limits
        self.min_font_size = demo.MIN_FONT_SIZE / demo.get_cell_size(env, ax)
        self.has_q_labels = self.min_font_size <= Q_FONT_SIZE
        self.marker_radius = (
            LABELLED_MARKER_RADIUS if self.has_q_labels else UNLABELLED_MARKER_RADIUS
        )
        self.frame_artists: list = []

    def start_frame(self, title: str, color_limit: float) -> None:
        """Remove the last frame's artists. The colours will cover at least ±`color_limit`."""
        self.color_limit = color_limit
        self.ax.title.set_text(title)
        while self.frame_artists:
            self.frame_artists.pop().remove()

    def draw_q_table(self, q_table: Array, is_greedy: Array) -> None:
        """Draw `q_table`, with an arrow where is_greedy[state, action], unless all actions tie."""
        self.fill_polygons(demo.get_action_polygons(self.env), q_table)
        offsets = Q_LABEL_OFFSET * demo.get_action_directions(self.env)
        positions = self.centres[:, np.newaxis] + offsets
        self.draw_labels(positions.reshape(-1, 2), q_table, Q_FONT_SIZE)
        all_tied = is_greedy.all(axis=1, keepdims=True)
        cell_indices, actions = np.nonzero((is_greedy & ~all_tied)[self.state_indices])
        cells = [self.cells[index] for index in cell_indices]
        arrows = demo.draw_arrows(self.env, self.ax, cells, actions, 0, self.marker_radius)
        arrows.width /= 2  # a cell can have several arrows
        self.frame_artists.append(arrows)

    def draw_state_values(self, values: Array, font_size: float = V_FONT_SIZE) -> None:
        self.fill_polygons(demo.SQUARE[np.newaxis], values)
        self.draw_labels(self.centres, values, font_size)

    def draw_agent(self) -> None:
        centre = self.env.state[::-1]
        self.add_artist(Circle(centre, self.marker_radius, fc=demo.SKY, zorder=2.6, label="agent"))

    def fill_polygons(self, polygons: Array, table: Array) -> None:
        """Draw `polygons` in every cell, coloured by that state's entries of `table`."""
        values = table[self.state_indices].ravel()
        limit = COLOR_RANGE_RATIO * max(self.color_limit, abs(values).max())
        self.polygons = demo.draw_shapes(self.ax, self.cells, polygons)
        self.polygons.set(array=values, cmap="BrBG", clim=(-limit, limit))
        self.frame_artists.append(self.polygons)

    def draw_labels(self, positions: Array, table: Array, font_size: float) -> None:
        if font_size < self.min_font_size:
            return
        paths = []
        for position, value in zip(positions, table[self.state_indices].flat, strict=True):
            label = format_cell_value(value)
            size = font_size * min(1, MAX_LABEL_LENGTH / len(label))
            offset = (-len(label) * GLYPH_WIDTH * size / 2, DIGIT_HEIGHT * size / 2)
            paths += make_text_paths(label, position + offset, size)
        self.add_artist(PathCollection(paths, fc="black", lw=0, zorder=3, snap=False))

    def draw_outlines(self, mask: Array) -> None:
        """Outline the polygons that mask[state], or mask[state, action], selects."""
        paths = self.polygons.get_paths()
        selected = [paths[index] for index in np.flatnonzero(mask[self.state_indices])]
        self.add_artist(PathCollection(selected, fc="none", ec=demo.BLUE, lw=2, zorder=2.5))

    def add_artist(self, artist: Circle | PathCollection) -> None:
        self.frame_artists.append(self.ax.add_artist(artist))
