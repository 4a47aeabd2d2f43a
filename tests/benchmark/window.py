"""The section that times the interactive window."""

import math
from pathlib import Path
from statistics import median

import demo
from examples.play.controller import SPEEDS, Controller
from examples.play.session import Session
from examples.play_gif import make_offscreen_window
from tests.benchmark.measurement import format_duration, measure_wall_time, print_row

FRAME_COUNT = 30
FRAME_INTERVAL_SECONDS = 1 / 15


def measure_window(seeds: range, directory: Path) -> None:
    """Time offscreen rendering of the default grid. A display adds the copy of each frame."""
    key_times = []
    frame_times = []
    for seed in seeds:
        env = demo.GridWorld()
        controller = Controller(Session(env, demo.Setting().make_agent(env, seed), demo.MAX_STEPS))
        controller.frame_timeout_seconds = math.inf  # a frame that timed out would drop steps
        window = make_offscreen_window(controller)
        for key in ["right", "down", " ", "left"]:
            handler_seconds = measure_wall_time(controller.handle_key, key)
            key_times.append(handler_seconds + measure_wall_time(window.advance_frame, 0))
        controller.steps_per_second = SPEEDS[-1]
        controller.handle_key("r")
        for _ in range(FRAME_COUNT):
            frame_times.append(measure_wall_time(window.advance_frame, FRAME_INTERVAL_SECONDS))
    print_row("window, one key press", format_duration(median(key_times)))
    print_row("window, one frame at maximum speed", format_duration(median(frame_times)))
