"""The transition graph, the plot against the state, and the convergence plot."""

import itertools
import unittest

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.path import Path

import demo
from examples.mdp import TabularEnv, catalog, graph, plots


class GraphTest(unittest.TestCase):
    def test_rendered_labels_overlap_no_other_label_or_line(self):
        for name in ("recycling-robot", "student", "racing", "forest"):
            env = catalog.load_mdp(name)
            figure = graph.plot_graph(env, demo.AnswerKey(env, catalog.DEFAULTS[name]["gamma"]))
            FigureCanvasAgg(figure).draw()
            (ax,) = figure.axes
            labels = [text for text in ax.texts if text.get_text()]
            boxes = [text.get_window_extent() for text in labels]
            for first, second in itertools.combinations(boxes, 2):
                self.assertFalse(first.overlaps(second), name)
            lines = [Path(ax.transData.transform(line.get_xydata())) for line in ax.lines]
            for text, box in list(zip(labels, boxes, strict=True))[env.n_states :]:
                line_count = sum(line.intersects_bbox(box, filled=False) for line in lines)
                is_edge_label = "," in text.get_text()  # which lies on its own edge
                self.assertEqual(line_count, is_edge_label, (name, text))

    def test_each_arrow_ends_on_its_next_state_and_optimal_action_is_highlighted(self):
        rows = [
            ("a", "stay", "a", 1 / 3, 3),
            ("a", "stay", "b", 2 / 3, 0),
            ("a", "quit", "b", 1, -2),
        ]
        env = TabularEnv(rows)
        (ax,) = graph.plot_graph(env, demo.AnswerKey(env, 1)).axes
        colors = {text.get_text(): text.get_color() for text in ax.texts if text.get_text()}
        highlighted = {label for label, color in colors.items() if color == demo.BLUE}
        self.assertEqual(highlighted, {"stay", "1/3, +3", "2/3, +0"})
        self.assertEqual(colors.keys() - highlighted, {"a\nV* = 1.5", "b\nV* = 0", "quit", "1, -2"})
        tips = [text.xy for text in ax.texts if not text.get_text()]
        for tip, state_index in zip(tips, [0, 1, 1], strict=True):
            circle = ax.patches[state_index]
            self.assertAlmostEqual(np.hypot(*np.subtract(tip, circle.center)), circle.radius)

    def test_graph_without_solution_shows_no_value_or_optimal_action(self):
        (ax,) = graph.plot_graph(TabularEnv([("a", "go", "b", 1, 2)])).axes
        self.assertEqual({text.get_text() for text in ax.texts}, {"a", "b", "go", "1, +2", ""})
        self.assertEqual({line.get_color() for line in ax.lines}, {"black"})

    def test_names_with_dollar_signs_render_as_text(self):
        name = r"$\bad{$"  # invalid mathtext
        env = TabularEnv([(name, name, "end", 1, 2)])
        env.name = name
        solution = demo.AnswerKey(env, 0.9)
        for plot in (graph.plot_graph, plots.plot_by_state, plots.plot_convergence):
            self.assertIn(name.encode(), demo.encode_figure(plot(env, solution), "svg"))


class PlotTest(unittest.TestCase):
    def test_plot_by_state_shows_values_and_all_tied_actions(self):
        env = catalog.make_gambler()
        top, bottom = plots.plot_by_state(env, demo.AnswerKey(env, 1)).axes
        self.assertAlmostEqual(top.lines[0].get_ydata()[env.states().index(25)], 0.16)
        positions, actions = bottom.lines[0].get_data()
        stakes = [
            env.action_names[action] for action in actions[positions == env.states().index(64)]
        ]
        self.assertEqual(stakes, [11, 14, 36])

    def test_convergence_errors_match_hand_computation_and_respect_bound(self):
        env = catalog.load_mdp("racing")
        (ax,) = plots.plot_convergence(env, demo.AnswerKey(env, 0.5)).axes
        value_errors, policy_errors, bound = (np.array(line.get_ydata()) for line in ax.lines)
        # V* is (3.5, 2.5), and the first sweeps give (2, 1) and (2.75, 1.75).
        np.testing.assert_allclose(value_errors[:3], [3.5, 1.5, 0.75])
        np.testing.assert_allclose(bound[:3], [3.5, 1.75, 0.875])
        self.assertTrue((value_errors <= bound).all())
        self.assertIn("after 22 sweeps", ax.lines[0].get_label())  # 3 / 2**22 < 1e-6
        self.assertLess(policy_errors[-1], 1e-12)

    def test_convergence_at_gamma_1_has_no_bound(self):
        env = catalog.load_mdp("student")
        (ax,) = plots.plot_convergence(env, demo.AnswerKey(env, 1)).axes
        self.assertEqual(len(ax.lines), 2)
