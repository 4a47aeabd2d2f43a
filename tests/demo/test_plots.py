"""Plot functions, checked through the matplotlib artists that they create."""

import unittest
import warnings

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import to_hex
from matplotlib.quiver import Quiver

import demo
from demo import GridWorld, QLearningAgent, Setting
from examples.worlds import CliffWorld, WindyKingsWorld

SPIRAL_MAP = "S...\n###.\nG##.\n...."  # the optimal path uses all four actions
DISPLAY_DIRECTIONS = {"up": (0, 1), "down": (0, -1), "left": (-1, 0), "right": (1, 0)}
PNG_SIGNATURE = b"\x89PNG"


def train_briefly(env, episodes=10):
    """Return (env, agent, history), the arguments of the single-run plot functions."""
    agent = QLearningAgent(env.n_states, len(env.action_space), seed=0)
    history = demo.train_agent(env, agent, episodes, max_steps=50, verbose=False)
    return env, agent, history


def get_cell_labels(ax):
    """Return {(row, col): text}, without the start label."""
    return {
        text.get_position()[::-1]: text.get_text() for text in ax.texts if text.get_text() != "S"
    }


def get_legend_labels(figure):
    return {text.get_text() for text in figure.legends[0].get_texts()}


def get_quiver(ax):
    return next(collection for collection in ax.collections if isinstance(collection, Quiver))


def plot_value_curves(gammas, episodes=200):
    """Run an experiment over `gammas`, and return the axes of its policy value curves."""
    env = GridWorld(3, step_reward=-1, goal_reward=-1)
    training = {"n_episodes": episodes}
    settings = {gamma: Setting(agent={"gamma": gamma}, training=training) for gamma in gammas}
    results = demo.run_experiment(env, settings, 4)
    return demo.plot_learning_rate_comparison(results).axes[1]


class PlotTestCase(unittest.TestCase):
    def setUp(self):
        plt.switch_backend("agg")
        self.addCleanup(plt.close, "all")
        self.enterContext(warnings.catch_warnings())
        for category in (UserWarning, RuntimeWarning):
            warnings.simplefilter("error", category)


class GridPlotTest(PlotTestCase):
    def test_policy_arrows_in_display_coordinates_match_actions(self):
        env = GridWorld.from_text(SPIRAL_MAP)
        ax = demo.plot_optimal_policy(env, demo.value_iteration(env, 0.9))
        ax.figure.canvas.draw()
        quiver = get_quiver(ax)
        directions = {}
        for (col, row), outline in zip(quiver.get_offsets(), quiver.get_paths(), strict=True):
            vertices = quiver.get_transform().transform(outline.vertices)
            tail = (vertices[0] + vertices[6]) / 2
            tip = vertices[3]
            vector = tip - tail
            directions[round(row), round(col)] = tuple(np.round(vector / np.hypot(*vector)))
        expected_actions = {(0, 0): "right", (1, 3): "down", (3, 2): "left", (3, 0): "up"}
        for cell, action in expected_actions.items():
            self.assertEqual(directions[cell], DISPLAY_DIRECTIONS[action], cell)
        first_row_y, last_row_y = ax.transData.transform([(0, 0), (0, 3)])[:, 1]
        self.assertGreater(first_row_y, last_row_y)

    def test_policy_arrow_color_encodes_sign_of_value(self):
        q_table = np.repeat([[-9.0], [1], [9], [0]], 4, axis=1)
        ax = demo.plot_optimal_policy(GridWorld((1, 4)), q_table)
        ax.figure.canvas.draw()
        colors = [to_hex(color).upper() for color in get_quiver(ax).get_facecolor()]
        self.assertEqual(colors, ["#A9A9A9", demo.GREEN, demo.GREEN])

    def test_q_value_triangles_are_offset_in_action_direction(self):
        env, agent, history = train_briefly(GridWorld((1, 2)))
        agent.q_table[0] = [1, 2, 3, 4]
        triangles = demo.plot_learned_vs_exact(env, agent, history).axes[0].collections[-1]
        centroids = [path.vertices[:3].mean(axis=0) for path in triangles.get_paths()]
        expected_signs = [[0, -1], [0, 1], [-1, 0], [1, 0]]  # (col, row)
        self.assertEqual(np.sign(centroids).tolist(), expected_signs)
        self.assertEqual(triangles.get_array().tolist(), [1, 2, 3, 4])

    def test_heatmap_masks_walls_terminals_and_unreachable_cells(self):
        env = GridWorld.from_text("S . G\n. # #\nH # .", step_reward=-1, goal_reward=10)
        _, ax = plt.subplots()
        self.assertIs(demo.plot_qvalue_heatmap(env, demo.value_iteration(env, 0.9), ax), ax)
        expected_labels = {(0, 0): "8", (0, 1): "10", (1, 0): "6.2", (0, 2): "G", (2, 0): "T"}
        self.assertEqual(get_cell_labels(ax), expected_labels)
        unmasked_cells = np.argwhere(~ax.images[0].get_array().mask)
        self.assertEqual(unmasked_cells.tolist(), [[0, 0], [0, 1], [1, 0]])
        (hatched,) = (collection for collection in ax.collections if collection.get_hatch())
        (hatched_cell,) = hatched.get_paths()
        self.assertEqual(hatched_cell.vertices[:4].mean(axis=0).tolist(), [2, 2])

    def test_heatmap_labels_adapt_to_value_range_and_cell_size(self):
        env = GridWorld((1, 3), step_reward=0, goal_reward=1)
        ax = demo.plot_qvalue_heatmap(env, demo.value_iteration(env, 0.95))
        self.assertEqual(get_cell_labels(ax)[0, 0], "0.95")
        ax = demo.plot_qvalue_heatmap(GridWorld(32), np.ones((1024, 4)))
        self.assertEqual(list(get_cell_labels(ax).values()), ["G"])

    def test_path_plot_maps_columns_to_x_and_shows_step_count(self):
        ax = demo.plot_path_on_grid(GridWorld((2, 3)), [(0, 0), (0, 1), (0, 2), (1, 2)])
        self.assertEqual(ax.lines[0].get_xydata().tolist(), [[0, 0], [1, 0], [2, 0], [2, 1]])
        self.assertIn("3 steps", ax.get_title())
        ax = demo.plot_path_on_grid(GridWorld(), [(0, 0), (0, 0)])
        self.assertIn("loop", ax.get_title())

    def test_snapshot_panels_have_common_color_scale_and_show_epsilon(self):
        panels = demo.plot_q_vs_episodes(*train_briefly(GridWorld(3), 60)).axes[:6]
        self.assertEqual(len({ax.images[0].get_clim() for ax in panels}), 1)
        for ax, episode in zip(panels[:5], range(0, 61, 15), strict=True):
            self.assertEqual(ax.get_title(), f"After episode {episode} (ε = {0.995**episode:.3f})")
        self.assertIn("V*", panels[5].get_title())

    def test_legend_lists_only_cell_types_in_map(self):
        common_labels = {"S: start", "G: goal"}
        for text, extra_labels in {
            "S.G": set(),
            "S . G\n# # T\n. # #": {"wall", "T: trap", "unreachable"},
            "+1 S G\n. -1 #": {"exit", "exit with negative reward", "wall", "unreachable"},
        }.items():
            figure = demo.plot_q_vs_episodes(*train_briefly(GridWorld.from_text(text), 1))
            self.assertEqual(get_legend_labels(figure), common_labels | extra_labels)

    def test_action_polygons_for_eight_actions_are_offset_in_action_direction(self):
        env = WindyKingsWorld()
        polygons = demo.get_action_polygons(env)
        centroids = polygons.mean(axis=1)
        np.testing.assert_allclose(3 * centroids[:, ::-1], env.action_deltas, atol=1e-9)
        self.assertTrue(all(np.ptp(polygon, axis=0).min() > 0.3 for polygon in polygons))

    def test_plots_support_continuing_env_with_five_actions(self):
        class StayActionEnv(GridWorld):
            action_space = range(5)

            def transitions(self, state, action):
                if action == 4:
                    return [(1, state, 1, False)]
                return super().transitions(state, action)

        run = train_briefly(StayActionEnv(2, goal=[]), 60)
        polygons = demo.plot_learned_vs_exact(*run).axes[0].collections[-1]
        self.assertEqual(len(polygons.get_paths()), 20)
        title = demo.plot_overview(*run).texts[0].get_text()
        self.assertIn("is optimal from the start state (true value 20,", title)

    def test_caption_contains_env_name_and_hyperparameters(self):
        env = GridWorld((1, 2), slip=0.25)
        env.name = "$迷^$.txt"  # invalid as mathtext, and has a glyph that the font lacks
        figure = demo.plot_overview(*train_briefly(env))
        demo.encode_figure(figure)
        caption = " ".join(figure.texts[1].get_text().split())
        for expected in ("1x2 grid $迷^$.txt", "slip 0.25", "10 episodes", "ε_min", "seed 0"):
            self.assertIn(expected, caption)

    def test_caption_omits_inactive_parameters_and_fits_one_line(self):
        env = GridWorld(slip=0.1, random_starts=True)
        agent = QLearningAgent(100, 4, epsilon_decay=1, seed=0)
        substrings = ("step limit", "ε_min", "Q₀", "\n")
        for max_steps, step_limit_count in {1: 1, 100_000: 0}.items():
            history = demo.train_agent(env, agent, 3, max_steps, verbose=False)
            figure = demo.plot_overview(env, agent, history)
            caption = figure.texts[1]
            counts = [caption.get_text().count(substring) for substring in substrings]
            self.assertEqual(counts, [step_limit_count, 0, 0, 0])
            figure.draw_without_rendering()
            self.assertLess(caption.get_window_extent().width, figure.bbox.width)

    def test_path_plot_draws_above_env_decorations(self):
        ax = demo.plot_path_on_grid(CliffWorld(), [(3, 0), (2, 0)])
        self.assertGreater(ax.lines[0].zorder, ax.collections[0].zorder)
        self.assertEqual(ax.collections[0].get_label(), "cliff")

    def test_value_labels_contrast_with_colormap(self):
        text_colors = {"Greys": ["black", "white"], "gray": ["white", "black"]}
        for cmap, expected in text_colors.items():
            ax = demo.plot_values(GridWorld((1, 3)), np.arange(3.0), cmap=cmap)
            self.assertEqual([text.get_color() for text in ax.texts[-2:]], expected)

    def test_returned_figure_renders_in_notebook_without_pyplot(self):
        figure = demo.plot_learned_vs_exact(*train_briefly(GridWorld((1, 2))))
        self.assertEqual(plt.get_fignums(), [])
        self.assertEqual(figure._repr_png_()[:4], PNG_SIGNATURE)

    def test_plots_with_nonfinite_q_table_raise(self):
        for plot in (demo.plot_optimal_policy, demo.plot_qvalue_heatmap):
            with self.assertRaisesRegex(ValueError, "inf or nan"):
                plot(GridWorld(2), np.full((4, 4), np.nan))

    def test_plots_of_one_dimensional_grid_and_single_episode_render(self):
        for shape, plot in [
            ((1, 2), demo.plot_q_vs_episodes),
            ((1, 60), demo.plot_overview),
            ((9, 1), demo.plot_learned_vs_exact),
        ]:
            image = demo.render_png(plot, *train_briefly(GridWorld(shape), 1))
            self.assertEqual(image[:4], PNG_SIGNATURE)


class LearningCurveTest(PlotTestCase):
    def test_draw_mean_curve_plots_mean_and_confidence_interval(self):
        _, ax = plt.subplots()
        demo.draw_mean_curve(ax, [0, 1], np.array([[1, 0], [2, 0], [3, 0]]), 0, "label")
        self.assertEqual(ax.lines[0].get_ydata().tolist(), [2, 0])
        upper_bound = ax.collections[0].get_paths()[0].vertices[:, 1].max()
        self.assertAlmostEqual(upper_bound, 2 + 4.303 / 3**0.5)

    def test_comparison_of_six_settings_has_distinct_colors_and_outside_legend(self):
        settings = {  # the labels are invalid as mathtext
            f"${tenths}^$": Setting(agent={"alpha": tenths / 10}, training={"n_episodes": 10})
            for tenths in range(1, 7)
        }
        for runs, expected_caption in {1: "one run", 3: "seeds 0-2"}.items():
            results = demo.run_experiment(GridWorld(), settings, runs, jobs=1)
            figure = demo.plot_learning_rate_comparison(results)
            figure.draw_without_rendering()
            curves = figure.axes[1].lines[::2]
            optimum_line = figure.axes[1].lines[1]
            self.assertEqual(len({curve.get_color() for curve in curves}), 6)
            self.assertAlmostEqual(optimum_line.get_ydata()[0], 40.648274, delta=5e-7)
            texts = [" ".join(text.get_text().split()) for text in figure.texts]
            self.assertTrue(any(expected_caption in text for text in texts))
            legend_box = figure.legends[0].get_window_extent()
            self.assertFalse(any(legend_box.overlaps(ax.get_tightbbox()) for ax in figure.axes))
            self.assertTrue(figure.bbox.contains(*legend_box.min))
            self.assertTrue(figure.bbox.contains(*legend_box.max))

    def test_value_curve_with_early_outliers_clips_y_axis(self):
        ax = plot_value_curves([0.9995])
        self.assertAlmostEqual(ax.lines[0].get_ydata()[0], -2000)
        self.assertGreater(ax.get_ylim()[0], -25)

    def test_clip_low_outliers_clips_only_below_and_only_for_outlying_mean(self):
        high_variance_curves = [[900, 300, 15], [100, 20, 14]]
        outlier_curves = [[-5000, 300, 15]] * 2
        for curves, is_clipped in [(high_variance_curves, False), (outlier_curves, True)]:
            _, ax = plt.subplots()
            demo.draw_mean_curve(ax, [0, 1, 2], curves, 0, "")
            demo.clip_low_outliers(ax)
            self.assertEqual("clipped" in ax.get_ylabel(), is_clipped)
            self.assertGreater(ax.get_ylim()[1], np.max(curves))

    def test_value_curve_excludes_infinite_values_from_mean(self):
        ax = plot_value_curves([1])
        self.assertIn("non-finite runs excluded", ax.get_ylabel())
        self.assertEqual(ax.lines[0].get_ydata()[-1], -4)

    def test_confidence_interval_of_each_setting_is_capped_at_its_optimum(self):
        ax = plot_value_curves([0.5, 0.9])
        optima = [-1.875, -3.439]
        np.testing.assert_allclose([line.get_ydata()[0] for line in ax.lines[1::2]], optima)
        upper_bounds = [interval.get_paths()[0].vertices[:, 1].max() for interval in ax.collections]
        np.testing.assert_allclose(upper_bounds, optima)

    def test_curves_of_long_run_are_downsampled(self):
        figure = plot_value_curves([0.9], 3000).figure
        point_counts = [len(line.get_xdata()) for ax in figure.axes for line in ax.lines]
        self.assertEqual(max(point_counts), 200)
