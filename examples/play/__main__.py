"""An interactive window: select actions, and watch each TD update beside Q*.

The default environment is a 3x4 grid. For that of demo.py, add --map examples/maps/default.txt.
"""

import argparse
import os
import signal
import time
from collections.abc import Sequence

# Subprocesses of Jupyter inherit its inline backend, which cannot open a window and, if it is not
# installed here, makes `import matplotlib` fail. open_figure selects an interactive backend.
os.environ["MPLBACKEND"] = "agg"

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

import demo
from examples.agents import AGENTS
from examples.common import agent_flags, cli
from examples.play.controller import Controller
from examples.play.session import SMALL_MAP, Session
from examples.play.window import FIGURE_SIZE, Window
from examples.worlds import WORLDS

INTERACTIVE_BACKENDS = ["tkagg", "qtagg", "macosx"]
POLL_INTERVAL_SECONDS = 0.005


def make_parser() -> argparse.ArgumentParser:
    flags = [*cli.ENVIRONMENT, "random-starts", *cli.AGENT, "max-steps"]
    parser = cli.make_parser(__doc__, flags, worlds=WORLDS)
    parser.prog = "play"
    agent_flags.add_agent_flags(parser, AGENTS)
    parser.add_argument("--hide", action="store_true", help="start with Q* hidden")
    parser.set_defaults(episodes=None)  # a session runs until the window is closed
    return parser


def make_controller(args: argparse.Namespace) -> Controller:
    if args.map is None and args.world is None:
        env = demo.GridWorld.from_text(SMALL_MAP, **demo.get_env_kwargs(args))
    else:
        env = cli.make_env(args)
    if len(env.start) > 2:
        raise demo.InputError(f"start state {env.start}: the window expects (row, col) states")
    agent = agent_flags.make_setting(args).make_agent(env, args.seed)
    return Controller(Session(env, agent, args.max_steps), args.hide)


def open_figure() -> Figure:
    """Return a figure in its own window, without matplotlib's toolbar and keyboard shortcuts."""
    plt.rcParams["toolbar"] = "None"
    for shortcut in plt.rcParams.find_all("keymap"):
        plt.rcParams[shortcut] = []
    backend_errors = []
    for backend in INTERACTIVE_BACKENDS:
        try:
            plt.switch_backend(backend)
            return plt.figure("Gridworld Lab", FIGURE_SIZE)
        except Exception as error:  # each GUI toolkit raises its own exception type
            backend_errors.append(str(error).partition("\n")[0])
    requirement = "the window requires a display, and a Python with a working Tk or Qt"
    raise demo.InputError(f"no display: {requirement} ({backend_errors[0]})")


def run_event_loop(args: argparse.Namespace) -> None:
    """Open the window, and process its events until it is closed or SIGINT arrives."""
    window = Window(make_controller(args), open_figure())
    plt.show(block=False)
    # Tk would catch KeyboardInterrupt. There is no state to save, so SIGINT ends the process.
    previous_handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    last_frame_time = time.perf_counter()
    while plt.get_fignums():
        now = time.perf_counter()
        window.advance_frame(now - last_frame_time)
        last_frame_time = now
        time.sleep(POLL_INTERVAL_SECONDS)
        window.canvas.flush_events()
    signal.signal(signal.SIGINT, previous_handler)


def main(argv: Sequence[str] | None = None) -> None:
    cli.run_command(make_parser(), run_event_loop, argv)


if __name__ == "__main__":
    main()
