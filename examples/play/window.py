"""The window's layout and frame rendering."""

from functools import partial
from typing import Any, NamedTuple

import matplotlib
from matplotlib.artist import Artist
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.widgets import Button, Slider

import demo
from examples.play import status_text
from examples.play.controller import DEFAULT_SPEED_INDEX, SPEEDS, Controller, SolutionMode
from examples.play.glyphs import GLYPH_WIDTH, make_text_paths
from examples.play.grid_view import GridView


class SliderSpec(NamedTuple):
    label: str
    minimum: float
    maximum: float
    step: float


FIGURE_SIZE = (12, 6.6)  # inches; fits a 1366x768 display

# The status text is drawn on an overlay that fills the window. Its unit is 1 em.
OVERLAY_LIMITS = (0, 82, 45, 0)  # (left, right, bottom, top)
HEADLINE_ORIGIN = (2.5, 2)  # (x, y)
HEADLINE_FONT_SIZE = 1.2
TEXT_BOX = (2.5, 31.5, 61.0, 11.5)  # (x, y, width, height); longer text is scaled down
LINE_HEIGHT = 1.35

LEFT_MOUSE_BUTTON = 1
BUTTON_LABELS = {
    " ": "One step (space)",
    "e": "One episode (E)",
    "r": "Run or pause (R)",
    "f": "Reset the agent (F)",
    "v": "Value iteration sweep (V)",
    "h": "Hide or show Q* (H)",
}
SLIDER_SPECS = {
    "alpha": SliderSpec("α", 0.01, 1, 0.01),
    "epsilon": SliderSpec("ε", 0, 1, 0.01),
    "gamma": SliderSpec("γ", 0, 1, 0.01),
    "speed": SliderSpec("speed", 0, len(SPEEDS) - 1, 1),
}
HELP_TEXT = """Arrow keys: select an action.
Home, End, Page Up and
Page Down: diagonal actions.

Click: floor → wall → trap.
Right click: the reverse.

Green: above 0; brown: below.
Blue outline: just updated."""


class Window:
    """Renders a session in a figure, and forwards input events to its controller."""

    background_key: tuple = ()  # the solution and the figure bounds of the cached background

    def __init__(self, controller: Controller, figure: Figure) -> None:
        self.controller = controller
        self.session = controller.session
        self.figure = figure
        self.canvas: Any = figure.canvas  # its class depends on the backend

        overlay = figure.add_axes((0, 0, 1, 1))
        overlay.axis(OVERLAY_LIMITS)
        overlay.set_axis_off()
        self.text_paths = PathCollection([], lw=0, fc="black", snap=False)
        overlay.add_collection(self.text_paths)
        agent_name = type(self.session.agent).__name__
        caption = " · ".join([*demo.describe_env(self.session.env), agent_name])
        figure.text(0.03, 0.925, caption, parse_math=False)
        self.grid_axes = [figure.add_axes((left, 0.4, 0.36, 0.46)) for left in (0.03, 0.42)]
        figure.text(0.8, 0.09, HELP_TEXT)
        self.add_buttons()
        self.add_sliders()

        self.canvas.mpl_connect("key_press_event", self.on_key_press)
        self.canvas.mpl_connect("button_press_event", self.on_click)
        self.canvas.mpl_connect("draw_event", self.on_draw)
        self.advance_frame(0)

    def add_buttons(self) -> None:
        self.buttons = {}
        for row, (key, label) in enumerate(BUTTON_LABELS.items()):
            ax = self.figure.add_axes((0.8, 0.86 - 0.06 * row, 0.18, 0.05))
            button: Any = Button(ax, label, hovercolor="0.85")  # the default colour: no redraw
            button.on_clicked(lambda event, key=key: self.controller.handle_key(key))
            self.buttons[key] = button

    def add_sliders(self) -> None:
        self.sliders = {}
        for row, (name, spec) in enumerate(SLIDER_SPECS.items()):
            ax = self.figure.add_axes((0.85, 0.49 - 0.048 * row, 0.1, 0.04))
            slider = Slider(
                ax,
                f"{spec.label} ",
                spec.minimum,
                spec.maximum,
                valinit=DEFAULT_SPEED_INDEX,  # update_artists sets the other sliders
                valstep=spec.step,
                valfmt=" %.4g",
                initcolor="none",
            )
            slider.drawon = False  # otherwise each change redraws the whole figure
            slider.on_changed(partial(self.controller.handle_slider, name))
            self.sliders[name] = slider

    def on_key_press(self, event: Any) -> None:
        self.controller.handle_key(event.key or "")

    def on_click(self, event: Any) -> None:
        if event.inaxes in self.grid_axes:
            cell = (round(event.ydata), round(event.xdata))
            offset = 1 if event.button == LEFT_MOUSE_BUTTON else -1
            self.controller.handle_click(cell, offset)

    # ---- Rendering by blitting: a frame is the cached background plus the animated artists ----

    @matplotlib.rc_context({"text.hinting": "no_hinting"})  # font hinting is slow
    def advance_frame(self, elapsed_seconds: float) -> None:
        """Take the steps that are due after `elapsed_seconds`, and redraw what has changed."""
        self.controller.run_due_steps(elapsed_seconds)
        background_key = (self.session.solution, self.figure.bbox.bounds)
        if background_key != self.background_key:
            self.background_key = background_key
            self.draw_figure()
        elif self.controller.needs_redraw:
            self.update_artists()
            self.canvas.restore_region(self.background)
            for artist in self.list_animated_artists():
                self.figure.draw_artist(artist)
            self.canvas.blit()
        self.controller.needs_redraw = False

    def draw_figure(self) -> None:
        """Redraw the whole figure, after a change of the environment, gamma or the window size."""
        self.learned_view = GridView(self.session.env, self.grid_axes[0])
        self.solution_view = GridView(self.session.env, self.grid_axes[1])
        self.update_artists()
        self.figure.legends.clear()
        demo.add_key(self.figure, columns=20)
        self.canvas.draw()

    def on_draw(self, event: Any) -> None:
        """Cache the background that matplotlib has just drawn, and add the animated artists."""
        self.background = self.canvas.copy_from_bbox(self.figure.bbox)
        for artist in self.list_animated_artists():
            artist.draw(event.renderer)

    def list_animated_artists(self) -> list[Artist]:
        """Return the artists that change, and those that overlap them, in z-order."""
        artists: list[Artist] = [self.text_paths]
        for ax in self.grid_axes:
            artists += [*ax.collections, *ax.patches, *ax.lines, *ax.texts, ax.title]
        for slider in self.sliders.values():
            artists += [slider.poly, *slider.ax.lines, slider.valtext]  # the handle is a Line2D
        return sorted(artists, key=Artist.get_zorder)

    def update_artists(self) -> None:
        self.update_grid_views()
        self.update_status_text()
        for name in ["alpha", "epsilon", "gamma"]:
            slider = self.sliders[name]
            slider.eventson = False  # this change is not user input
            slider.set_val(getattr(self.session.agent, name))
            slider.eventson = True
        self.sliders["speed"].valtext.set_text(f" {self.controller.steps_per_second}/s")
        for artist in self.list_animated_artists():
            artist.set_animated(True)  # excludes it from the background

    def update_grid_views(self) -> None:
        solution = self.session.solution
        planner = self.session.planner
        # The colour limit depends on Q* only while Q* is shown, so that it reveals nothing.
        color_limit = abs(solution.model.rewards).max() or 1
        if self.controller.solution_mode is SolutionMode.OPTIMAL:
            color_limit = max(color_limit, abs(solution.q_table).max())
            self.solution_view.start_frame("Optimal action values Q*", color_limit)
            self.solution_view.draw_q_table(solution.q_table, solution.best)
        elif self.controller.solution_mode is SolutionMode.SWEEPS:
            title = f"V after {demo.format_count(planner.sweep_count, 'sweep')}"
            self.solution_view.start_frame(title, color_limit)
            self.solution_view.draw_state_values(planner.values)
            self.solution_view.draw_outlines(planner.backup_mask)
        else:
            self.solution_view.start_frame("What is Q*?", color_limit)
            self.solution_view.draw_state_values(0 * planner.values, font_size=0)  # empty cells
        q_table = self.session.agent.q
        self.learned_view.start_frame("Learned action values Q", color_limit)
        self.learned_view.draw_q_table(q_table, q_table == q_table.max(axis=1, keepdims=True))
        self.learned_view.draw_outlines(q_table != self.session.previous_q_table)
        self.learned_view.draw_agent()

    def update_status_text(self) -> None:
        lines = status_text.format_status(self.controller, self.learned_view.has_q_labels)
        self.headline, *self.status_lines = lines
        paths = make_text_paths(self.headline, HEADLINE_ORIGIN, HEADLINE_FONT_SIZE)
        x, y, width, height = TEXT_BOX
        text_width = GLYPH_WIDTH * max(map(len, self.status_lines))
        text_height = LINE_HEIGHT * len(self.status_lines)
        font_size = min(1, width / text_width, height / text_height)
        for line in self.status_lines:
            y += font_size * LINE_HEIGHT
            paths += make_text_paths(line, (x, y), font_size)
        self.text_paths.set_paths(paths)
