"""The interactive window, driven headlessly through matplotlib's events."""

import os
import signal
import sys
import unittest
import warnings
from unittest import mock

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.backend_bases import FigureCanvasBase, KeyEvent, MouseButton, MouseEvent
from matplotlib.quiver import Quiver
from PIL import Image

import demo
from examples import play_gif
from examples.play import __main__ as play
from examples.play import status_text
from examples.play.controller import SPEEDS
from examples.play.grid_view import format_cell_value
from tests.play.test_session import DOWN, RIGHT, create_controller, get_rejection_notice
from tests.support.commands import CommandTest, call_and_capture, run_python


def get_arrows(view):
    """Return each arrow of a GridView as (row, col, sign of d_row, sign of d_col)."""
    (quiver,) = [artist for artist in view.ax.collections if isinstance(artist, Quiver)]
    return set(zip(quiver.Y, quiver.X, np.sign(quiver.V), np.sign(quiver.U), strict=True))


class WindowTest(unittest.TestCase):
    def open_window(self, *argv):
        self.window = play_gif.make_offscreen_window(create_controller(*argv))
        self.session = self.window.session
        self.canvas = self.window.canvas

    def press_key(self, key):
        self.canvas.callbacks.process("key_press_event", KeyEvent("", self.canvas, key))
        self.window.advance_frame(0)

    def send_click(self, ax, x, y, button=MouseButton.LEFT):
        for name in ["button_press_event", "button_release_event"]:
            event = MouseEvent(name, self.canvas, *ax.transData.transform((x, y)), button)
            self.canvas.callbacks.process(name, event)
        self.window.advance_frame(0)

    def press_button(self, key):
        self.send_click(self.window.buttons[key].ax, 0.5, 0.5)

    def move_slider(self, name, position):
        self.send_click(self.window.sliders[name].ax, position, 0.5)

    def get_pixels(self):
        return np.array(self.canvas.buffer_rgba())

    def test_window_on_arrow_key_draws_update_and_greedy_arrows(self):
        self.open_window("--alpha", 0.5, "--gamma", 0.9)
        self.assertEqual(get_arrows(self.window.learned_view), set())
        self.session.agent.q[1] = [1, 20, 20, 4]
        self.press_key("right")
        expected = [
            "Step 1 (episode 1): right from (0, 0) to (0, 1), reward -0.1; selected by you",
            "TD target = r + γ * max Q(s', ·) = -0.1 + 0.9 * 20 = 17.9",
            "TD error = TD target - Q(s, a) = 17.9 - 0 = 17.9",
            "Q((0, 0), right) ← Q(s, a) + α * TD error = 0 + 0.5 * 17.9 = 8.95",
        ]
        self.assertEqual(self.window.status_lines[:4], expected)
        view = self.window.learned_view
        self.assertAlmostEqual(view.polygons.get_array()[RIGHT], 8.95)
        self.assertEqual(get_arrows(view), {(0, 0, 0, 1), (0, 1, 1, 0), (0, 1, 0, -1)})
        *_, outlines, agent_marker = view.frame_artists
        self.assertEqual(agent_marker.center, (1, 0))
        (outline,) = outlines.get_paths()
        self.assertEqual(set(map(tuple, outline.vertices)), {(0, 0), (0.5, -0.5), (0.5, 0.5)})

    def test_window_on_button_or_its_key_runs_same_command(self):
        self.open_window()
        for send_command in [self.press_key, self.press_button]:
            send_command(" ")
            self.assertEqual(self.session.total_steps, 1)
            send_command("e")
            self.assertEqual((self.session.episode, self.session.episode_steps), (2, 0))
            self.assertEqual(self.window.sliders["epsilon"].val, 0.995)
            previous_steps = self.session.total_steps
            send_command("r")
            self.window.advance_frame(2)
            send_command("r")
            self.window.advance_frame(2)
            self.assertEqual(self.session.total_steps, previous_steps + 1 + 2 * 5)
            send_command("v")
            self.assertEqual(self.window.grid_axes[1].get_title(), "V after 1 sweep")
            values = self.window.solution_view.polygons.get_array()
            self.assertEqual(sorted(values), [-0.1] * 8 + [100])
            send_command("h")
            self.assertEqual(self.window.grid_axes[1].get_title(), "Optimal action values Q*")
            send_command("f")
            self.assertFalse(self.session.agent.q.any())
            self.assertEqual((self.session.total_steps, self.session.agent.epsilon), (0, 1))

    def test_sliders_when_moved_set_hyperparameters_and_speed(self):
        self.open_window()
        self.move_slider("alpha", 0.3)
        self.move_slider("epsilon", 0.001)
        self.move_slider("gamma", 0.5)
        self.assertIn("V* = 6.0625", self.window.headline)  # 100/16 - 0.1 * 15/8
        self.assertAlmostEqual(self.window.solution_view.polygons.get_array()[DOWN], 6.0625)
        self.move_slider("speed", SPEEDS.index(20))
        self.press_key("r")
        self.assertIn("greedy action", self.window.status_lines[0])
        expected = [
            "TD error = TD target - Q(s, a) = -0.1 - 0 = -0.1",
            "Q((0, 0), up) ← Q(s, a) + α * TD error = 0 + 0.3 * (-0.1) = -0.03",
        ]
        self.assertEqual(self.window.status_lines[2:4], expected)
        for _ in range(4):
            self.window.advance_frame(1 / 32)
        self.assertEqual(self.session.total_steps, 3)  # 1 on the key, then 2.5 are due

    def test_click_after_rejected_gamma_edits_cell(self):
        self.open_window("--step-reward", 1)
        self.move_slider("gamma", 0.999)
        self.assertEqual(self.window.status_lines[-1], get_rejection_notice(self.session.env, 1.0))
        self.assertEqual(self.window.sliders["gamma"].val, 0.95)
        for index, button, symbol in [(0, MouseButton.LEFT, "#"), (1, MouseButton.RIGHT, ".")]:
            self.send_click(self.window.grid_axes[index], 1, 2, button)
            self.assertEqual(self.session.env.symbol((2, 1)), symbol)
            self.assertEqual((2, 1) in self.window.solution_view.cells, symbol == ".")

    def test_frame_with_hidden_solution_is_independent_of_solution(self):
        self.open_window("--world", "windy", "--hide")
        self.press_key("e")
        expected = self.get_pixels()
        solution = self.session.solution
        vars(solution).update(vars(demo.AnswerKey(self.session.env, 0.5)), best=~solution.best)
        self.press_key("x")
        np.testing.assert_array_equal(self.get_pixels(), expected)
        self.press_key("H")
        self.assertRegex(self.window.status_lines[-2], r"Q\* at \(3, 0\):  up -2  down -2")

    def test_format_cell_value_with_small_nonzero_value_is_nonzero(self):
        labels = [format_cell_value(value) for value in (0, 0.0024, -2e-7, 0.005, 94.9)]
        self.assertEqual(labels, ["0.00", "0.002", "-2e-07", "0.01", "94.9"])

    def test_frame_when_blitted_equals_full_redraw(self):
        self.open_window()
        first_frame = self.get_pixels()
        with mock.patch.object(self.window.figure, "draw") as draw:
            self.press_key("e")
            self.move_slider("alpha", 0.8)
            self.press_key("v")
        draw.assert_not_called()
        blitted_frame = self.get_pixels()
        self.assertFalse(np.array_equal(blitted_frame, first_frame))
        self.session.solution = demo.AnswerKey(self.session.env, 0.95)  # forces a full redraw
        self.window.advance_frame(0)
        np.testing.assert_array_equal(blitted_frame, self.get_pixels())


class CommandLineTest(CommandTest):
    @unittest.skipUnless(sys.platform == "linux", "other systems always have a display")
    def test_main_without_display_and_with_missing_jupyter_backend_exits_2(self):
        self.enterContext(mock.patch.dict(os.environ))
        os.environ.pop("DISPLAY", None)
        os.environ.pop("WAYLAND_DISPLAY", None)
        jupyter_backend = "module://matplotlib_inline.backend_inline"
        process = run_python("-m", "examples.play", MPLBACKEND=jupyter_backend)
        self.assertEqual((process.returncode, process.stdout), (2, ""))
        self.assertEqual(len(process.stderr.splitlines()), 1)
        self.assertIn("no display", process.stderr)

    def test_main_when_gui_toolkit_fails_reports_cause(self):
        self.enterContext(matplotlib.rc_context())
        self.enterContext(mock.patch.object(play, "INTERACTIVE_BACKENDS", ["agg"]))
        error = Exception("Can't find a usable init.tcl in the following directories:\n  C:/lib")
        self.enterContext(mock.patch.object(plt, "figure", side_effect=error))
        self.assert_rejected(play.main, [], "init.tcl")

    def test_main_with_invalid_arguments_names_cause(self):
        self.assert_rejected(play.main, ["--alpha", "0"], "--alpha")
        self.assert_rejected(play.main, ["--map", self.directory / "none.txt"], "none.txt")
        self.assert_rejected(play.main, ["--gamma", "1", "--step-reward", "1"], "gamma")
        self.assert_rejected(play.main, ["--gamma", "0.99999"], "gamma")
        self.assert_rejected(play.main, ["--planning-steps", "3"], "dyna-q")

    def test_main_with_noninteractive_backend_switches_backend_and_runs_until_closed(self):
        plt.switch_backend("svg")  # non-interactive, like Jupyter's
        self.addCleanup(plt.switch_backend, "agg")
        self.enterContext(matplotlib.rc_context())
        backends = ["module://missing_backend", "agg"]
        self.enterContext(mock.patch.object(play, "INTERACTIVE_BACKENDS", backends))
        # Matplotlib 3.7 calls deprecated pyparsing functions.
        self.enterContext(warnings.catch_warnings(action="ignore", category=DeprecationWarning))
        observed = []

        def record_state_and_close(canvas):
            # "q" is matplotlib's shortcut to close a figure, and must be disabled.
            canvas.callbacks.process("key_press_event", KeyEvent("", canvas, "q"))
            observed.extend([plt.get_backend(), plt.get_fignums(), signal.getsignal(signal.SIGINT)])
            plt.close("all")

        self.enterContext(
            mock.patch.object(FigureCanvasBase, "flush_events", record_state_and_close)
        )
        self.enterContext(mock.patch.object(plt, "show"))
        path = self.directory / "$a^$.txt"  # invalid as mathtext
        path.write_text("SG")
        self.assertEqual(call_and_capture(play.main, ["--map", str(path)]), (0, "", ""))
        self.assertEqual(observed, ["agg", [1], signal.SIG_DFL])

    def test_gif_trajectories_at_last_step_show_readme_updates(self):
        controller = create_controller()
        actual = []
        for trajectory in play_gif.TRAJECTORIES:
            for key in trajectory:
                controller.handle_key(key)
            actual += status_text.format_step(controller.session)[1:]
        expected = [
            "TD target = r (s' is terminal) = 100",
            "TD error = TD target - Q(s, a) = 100 - 0 = 100",
            "Q((2, 2), right) ← Q(s, a) + α * TD error = 0 + 0.1 * 100 = 10",
            "TD target = r + γ * max Q(s', ·) = -0.1 + 0.95 * 10 = 9.4",
            "TD error = TD target - Q(s, a) = 9.4 - 0 = 9.4",
            "Q((2, 1), right) ← Q(s, a) + α * TD error = 0 + 0.1 * 9.4 = 0.94",
        ]
        self.assertEqual(actual, expected)

    def test_gif_with_one_key_has_two_frames(self):
        self.enterContext(
            mock.patch.multiple(play_gif, TRAJECTORIES=[["down"]], HOLD_FRAME_COUNT=1)
        )
        image_directory = self.directory / "new"
        status, _, stderr = call_and_capture(play_gif.main, ["--image-dir", str(image_directory)])
        self.assertEqual((status, stderr), (0, ""))
        with Image.open(image_directory / "play.gif") as gif:
            self.assertEqual((gif.size, gif.n_frames), ((1200, 660), 2))
