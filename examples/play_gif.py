"""Record the README's two worked updates in the interactive window, as play.gif (headless)."""

import argparse
import io
from collections.abc import Sequence

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import imsave

import demo
from examples.common import figures
from examples.common.gif import to_gif
from examples.play.controller import Controller
from examples.play.session import SMALL_MAP, Session
from examples.play.window import FIGURE_SIZE, Window

# The second trajectory takes another route, so that its last Q(s, a) still has its initial value.
TRAJECTORIES = [["right", "right", "down", "down", "right"], ["down", "down", "right", "right"]]
FRAME_DURATION_MS = 800
HOLD_FRAME_COUNT = 6  # repeats of the last frame of each trajectory


def make_offscreen_window(controller: Controller) -> Window:
    figure = Figure(FIGURE_SIZE)
    FigureCanvasAgg(figure)
    return Window(controller, figure)


def capture_frame(window: Window) -> bytes:
    """Render the current frame, and return it as a PNG."""
    window.advance_frame(0)
    png = io.BytesIO()
    imsave(png, window.canvas.buffer_rgba())
    return png.getvalue()


def record_gif(args: argparse.Namespace) -> None:
    path = figures.prepare_figure_path(args, "play.gif")
    env = demo.GridWorld.from_text(SMALL_MAP)
    agent = demo.Setting().make_agent(env, seed=0)
    controller = Controller(Session(env, agent, demo.MAX_STEPS))
    window = make_offscreen_window(controller)
    frames = [capture_frame(window)]
    for trajectory in TRAJECTORIES:
        for key in trajectory:
            controller.handle_key(key)
            frames.append(capture_frame(window))
        frames += frames[-1:] * HOLD_FRAME_COUNT
    demo.write_atomically(path, to_gif(frames, FRAME_DURATION_MS))


def main(argv: Sequence[str] | None = None) -> None:
    demo.run_command(demo.make_parser(__doc__, ["image-dir"]), record_gif, argv)


if __name__ == "__main__":
    main()
