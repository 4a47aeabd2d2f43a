"""The named environments of examples/worlds.py, and examples/plan.py."""

import json

import numpy as np
from matplotlib.quiver import Quiver

import demo
from examples import plan
from examples.worlds import WORLDS, NamedWorld
from tests.support.commands import MAPS, CommandTest

FIGURE_3_2 = [
    [3.308996, 8.789292, 4.427619, 5.322368, 1.492179],
    [1.521588, 2.992318, 2.25014, 1.907572, 0.547403],
    [0.050822, 0.738171, 0.673113, 0.358186, -0.403141],
    [-0.973592, -0.435495, -0.354882, -0.585605, -1.183075],
    [-1.857701, -1.345231, -1.229267, -1.422918, -1.975179],
]
FIGURE_3_5 = [
    [21.977485, 24.419428, 21.977485, 19.419428, 17.477485],
    [19.779737, 21.977485, 19.779737, 17.801763, 16.021587],
    [17.801763, 19.779737, 17.801763, 16.021587, 14.419428],
    [16.021587, 17.801763, 16.021587, 14.419428, 12.977485],
    [14.419428, 16.021587, 14.419428, 12.977485, 11.679737],
]
FIGURE_4_1 = [[0, -14, -20, -22], [-14, -18, -20, -20], [-20, -20, -18, -14], [-22, -20, -14, 0]]
START_VALUES = {
    "windy": -15,
    "windy-kings": -7,
    "cliff": -13,
    "dyna-maze": 0.513342,
    "noisy": 1.434375,
    "key-door": 65.668884,
}


class PlanTest(CommandTest):
    def run_plan(self, flags, *args):
        """Run the command without rendering its figure, and return its JSON record."""
        output = self.directory / "plan.json"
        self.stdout = self.run_main(plan.main, *flags.split(), *args, "--output", output)
        return json.loads(output.read_text(), parse_constant=self.fail)

    def assert_values(self, flags, expected):
        np.testing.assert_allclose(
            self.run_plan(f"{flags} --sweeps 0")["values"], expected, rtol=0, atol=1e-6
        )


class NamedWorldTest(PlanTest):
    def test_values_on_textbook_examples_match_figures(self):
        self.assert_values("--world teleport --algorithm random-policy", FIGURE_3_2)
        self.assert_values("--world teleport", FIGURE_3_5)
        self.assert_values("--world corners --algorithm random-policy", FIGURE_4_1)
        self.assertRegex(self.stdout, r"row 1 +-14.0000 +-18.0000 +-20.0000 +-20.0000")

    def test_policy_iteration_on_named_envs_converges_to_known_start_values(self):
        for name, value in START_VALUES.items():
            env = WORLDS[name]()
            result = plan.policy_iteration(env, env.flags.get("gamma", demo.GAMMA), None)
            for snapshot in (result.solution, list(result.snapshots.values())[-1]):
                start_value = snapshot.values[env.get_state_index(env.start)]
                self.assertAlmostEqual(start_value, value, delta=5e-7, msg=name)

    def test_record_with_ties_lists_all_optimal_actions(self):
        best_actions = self.run_plan("--world teleport")["best_actions"]
        self.assertEqual(
            best_actions[0][:3], [["right"], ["up", "down", "left", "right"], ["left"]]
        )
        self.assertEqual(best_actions[4][0], ["up", "right"])

    def test_world_flag_with_explicit_flags_uses_explicit_values(self):
        record = self.run_plan("--world cliff --gamma 0.5 --step-reward -2 --sweeps 0")
        self.assertAlmostEqual(record["values"][2][10], -2 + 0.5 * -1)
        self.assertEqual(self.run_plan("--world cliff --gamma 0.95 --sweeps 0")["gamma"], 0.95)

    def test_grade_on_continuing_task_is_optimal_without_termination(self):
        env = WORLDS["teleport"]()
        agent = demo.QLearningAgent(25, 4, 0.5, 0.9, epsilon_decay=1, seed=0)
        evaluation = demo.grade(env, agent, demo.train_agent(env, agent, 200, 100, verbose=False))
        self.assertEqual((evaluation["optimal"], evaluation["can_end"]), (True, False))

    def test_report_on_named_env_describes_only_its_dynamics(self):
        expected_phrases = {
            "teleport": "(0, 1) to (4, 1) with reward +10",
            "windy": "0 0 0 1 1 1 2 2 1 0",
            "cliff": "cliff C gives reward -100",
            "noisy": "-12 or +10",
            "key-door": "D is open",
        }
        for name, phrase in expected_phrases.items():
            env_record = self.run_plan(f"--world {name} --sweeps 0")["world"]
            description = env_record["rules"]
            self.assertIn(phrase, description)
            self.assertIn(description, self.stdout)
            self.assertNotIn("trap -50", self.stdout)
            if name == "teleport":
                self.assertIn("-1 for a step off the grid", self.stdout)
                self.assertNotIn("goal", self.stdout)
            if name == "cliff":
                self.assertEqual(env_record["map"][3], "SCCCCCCCCCCG")

    def test_describe_dynamics_without_override_names_class_instead_of_rewards(self):
        class CustomWorld(NamedWorld):
            keywords = {"size": 2, "traps": [(0, 1)]}

        self.assertEqual(
            str(CustomWorld()), "ST\n.G\nThe dynamics are defined by the class CustomWorld."
        )
        expected = "The reward is -1 per step, and G is terminal."
        self.assertEqual(WORLDS["corners"]().describe_dynamics(), expected)
        self.assertIn(
            "or 1 on entering the terminal state G", WORLDS["dyna-maze"]().describe_dynamics()
        )

    def test_key_door_after_training_collects_key_before_door(self):
        env = WORLDS["key-door"]()
        agent = demo.QLearningAgent(env.n_states, 4, seed=0)
        evaluation = demo.grade(env, agent, demo.train_agent(env, agent, 1000, verbose=False))
        self.assertEqual((evaluation["optimal"], evaluation["path_steps"]), (True, 9))
        self.assertEqual(env.transitions((2, 2), 3), [(1, (2, 2), -0.1, False)])


class SweepTest(PlanTest):
    def test_value_iteration_sweeps_on_corridor_match_manual_calculation(self):
        path = self.directory / "map.txt"
        path.write_text("S..G\n####")
        flags = "--gamma 0.5 --step-reward -1 --goal-reward 8 --sweeps 2 0 1 --map"
        record = self.run_plan(flags, path)
        first_rows = {sweep: grid[0] for sweep, grid in record["sweeps"].items()}
        self.assertEqual(first_rows, {"0": [0, 0, 0, 0], "1": [-1, -1, 8, 0], "2": [-1.5, 3, 8, 0]})
        self.assertEqual(record["values"], [[0.5, 3, 8, 0], [None] * 4])

    def test_random_policy_sweeps_on_corners_match_manual_calculation(self):
        sweeps = self.run_plan("--world corners --algorithm random-policy")["sweeps"]
        self.assertEqual(list(sweeps), ["0", "1", "2", "3", "10"])
        self.assertEqual(sweeps["2"][0], [0, -1 + (0 - 1 - 1 - 1) / 4, -2, -2])

    def test_cell_flag_with_valid_state_prints_bellman_backup(self):
        self.run_plan("--sweeps 1 --cell 9 7")
        self.assertIn(
            "right: -0.1 + 0.95 * 100 = 94.9\nV(9, 7) = max over actions = 94.9", self.stdout
        )
        self.run_plan("--world corners --algorithm random-policy --cell 0 1")
        self.assertRegex(
            self.stdout, r"(?s)up: -1 \+ 1 \* \(-14\) = -15.*mean over actions = -14\n"
        )

    def test_random_policy_figure_after_each_sweep_has_greedy_actions_of_figure_4_1(self):
        self.run_plan("--world corners --algorithm random-policy --sweeps 0 1 2 3")
        artists = [artist for ax in self.figures[0].axes for artist in ax.collections]
        arrows = [artist.N for artist in artists if isinstance(artist, Quiver)]
        self.assertEqual(arrows, [14 * 4, 4 + 10 * 4, 4 + 2 * 2 + 4 + 4 * 4, 20, 20])

    def test_policy_iteration_at_iteration_0_evaluates_random_policy(self):
        sweeps = self.run_plan("--world corners --algorithm policy-iteration")["sweeps"]
        np.testing.assert_allclose(sweeps["0"], FIGURE_4_1)
        self.assertEqual((list(sweeps), sweeps["1"][0]), (["0", "1"], [0, -1, -2, -3]))

    def test_optimal_path_on_two_exits_map_matches_exercise_table(self):
        expected_paths = {  # (gamma, slip, step_reward): (second state, last state) of the path
            (0.3, 0, 0): ((3, 1), (2, 2)),
            (0.3, 0.2, 0): ((2, 0), (2, 2)),
            (0.9, 0, 0): ((3, 1), (2, 5)),
            (0.9, 0.2, 0): ((2, 0), (2, 5)),
            (0.9, 0, 3): ((2, 0), (0, 0)),
        }
        text = (MAPS / "two-exits.txt").read_text()
        for (gamma, slip, step_reward), expected in expected_paths.items():
            env = demo.GridWorld.from_text(text, slip=slip, step_reward=step_reward)
            agent = demo.QLearningAgent(env.n_states, 4)
            agent.q_table = demo.AnswerKey(env, gamma).best
            path = demo.extract_optimal_path(env, agent)
            self.assertEqual((path[1], path[-1]), expected)


class FigureTest(PlanTest):
    def test_main_in_subprocess_writes_png(self):
        self.run_successfully(
            "-m", "examples.plan", "--world", "noisy", "--sweeps", 1, "--image-dir", self.directory
        )
        self.assertEqual((self.directory / "planning.png").read_bytes()[:4], b"\x89PNG")

    def test_empty_map_on_corners_has_cell_borders_and_no_values(self):
        self.run_plan("--world corners --empty-map --format pdf")
        (ax,) = self.figures[1].axes
        self.assertEqual([text.get_text() for text in ax.texts], ["G", "G", "S"])
        self.assertEqual(ax.texts[-1].get_position(), (0, 3))
        self.assertEqual(len(ax.collections[-1].get_paths()), 14)
        self.assertIn("γ = 1", self.figures[1].texts[1].get_text())
        names = {path.name for path in self.directory.glob("*.pdf")}
        self.assertEqual(names, {"planning.pdf", "empty_map.pdf"})

    def test_figure_with_answer_only_has_large_value_labels(self):
        self.run_plan("--world teleport --algorithm random-policy --answer-only")
        (ax,) = self.figures[0].axes
        value_labels = ax.texts[-25:]
        self.assertEqual([text.get_text() for text in value_labels[:2]], ["3.31", "8.79"])
        self.assertGreater(value_labels[0].get_size(), 16)

    def test_teleport_figure_with_values_labels_special_states(self):
        self.run_plan("--world teleport --answer-only")
        (ax,) = self.figures[0].axes
        cells = {}
        for text in ax.texts:
            col, row = text.get_position()
            cells[text.get_text()] = (round(row), round(col))
        for name, expected in {"A": (0, 1), "A′": (4, 1), "B": (0, 3), "B′": (2, 3)}.items():
            self.assertEqual(cells[name], expected)

    def test_random_policy_figure_in_every_panel_labels_arrows_as_greedy(self):
        self.run_plan("--world corners --algorithm random-policy --sweeps 0 1")
        subtitles = [ax.get_title().splitlines()[-1] for ax in self.figures[0].axes]
        self.assertEqual(subtitles, ["Arrows: greedy actions, not the random policy"] * 3)

    def test_title_for_each_algorithm_renders_bellman_equation_within_figure(self):
        env = WORLDS["corners"]()
        env.name = r"$\invalid$.txt"  # raises if the caption is parsed as mathtext
        operators = {
            "value-iteration": "{max}_a",
            "policy-iteration": "{argmax}_a",
            "random-policy": r"\Sigma_a\ \pi(a \mid s)",
        }
        for algorithm, operator in operators.items():
            result = plan.ALGORITHMS[algorithm](env, 1, [0])
            figure = plan.plot_result(env, 1, result, solution_only=True)
            demo.encode_figure(figure)
            title = figure.texts[0]
            self.assertIn(rf"{operator}\ \Sigma_{{s',r}}\ p(s', r \mid s, a)", title.get_text())
            self.assertTrue(title.get_parse_math())
            self.assertLess(title.get_window_extent().width, figure.bbox.width)

    def test_noisy_step_reward_phrase_with_custom_mean_lists_both_rewards(self):
        env = WORLDS["noisy"](step_reward=2)
        self.assertEqual([outcome[2] for outcome in env.transitions(env.start, 0)], [-9, 13])
        self.assertEqual(env.describe_step_reward(), "step reward -9 or +13")

    def test_random_policy_with_unreachable_cell_at_gamma_1_has_finite_values(self):
        path = self.directory / "map.txt"
        path.write_text(".#SG")
        record = self.run_plan("--algorithm random-policy --gamma 1 --step-reward -1 --map", path)
        self.assertEqual(record["values"], [[None, None, 97, 0]])

    def test_colorbar_with_long_tick_labels_fits_figure(self):
        env = WORLDS["cliff"]()
        figure = plan.plot_result(env, 1, plan.evaluate_random_policy(env, 1, [0]))
        demo.encode_figure(figure)
        (colorbar,) = figure.axes[-1].child_axes
        self.assertIn("-60000", [label.get_text() for label in colorbar.get_yticklabels()])
        self.assertLess(colorbar.get_tightbbox().x1, figure.bbox.x1)

    def test_arrows_with_eight_actions_show_all_optimal_actions_and_avoid_labels(self):
        env = WORLDS["windy-kings"]()
        result = plan.value_iteration(env, 1, [0])
        figure = plan.plot_result(env, 1, result)
        demo.encode_figure(figure)
        ax = figure.axes[1]
        (arrows,) = (artist for artist in ax.collections if isinstance(artist, Quiver))
        self.assertEqual(arrows.N, result.solution.action_mask[demo.read_model(env).states].sum())
        tails = ax.transData.transform(arrows.get_offsets())
        for text in ax.texts:
            if text.get_text() != "S":
                self.assertEqual(text.get_window_extent().count_contains(tails), 0)

    def test_decorate_on_named_envs_labels_special_dynamics(self):
        expected_labels = {
            "teleport": "A → A′: reward +10",
            "windy": "wind",
            "cliff": "cliff",
            "noisy": "-12 or +10",
        }
        for name, label in expected_labels.items():
            _, (ax,) = demo.new_figure("", [], 1, 1, (5, 5))
            demo.draw_grid(WORLDS[name](), ax, "")
            self.assertIn(label, " ".join([ax.get_xlabel(), *ax.get_legend_handles_labels()[1]]))
            self.assertTrue(ax.get_xlabel().startswith("Column"), name)

    def test_main_with_invalid_flags_exits_with_cause(self):
        for flags, cause in {
            "--world unknown": "--world",
            "--world cliff --map x": "mutually exclusive",
            "--sweeps -1": "--sweeps",
            "--sweeps 1 2 3 4 5 6 7 8 9 10 11 12": "at most 11",
            "--world teleport --gamma 1": "V* is unbounded",
            "--world teleport --gamma 1 --algorithm random-policy": "not finite",
            "--algorithm policy-iteration --sweeps 20 30": "--sweeps 20",
            "--cell 3 3": "--cell",
            f"--output {self.directory / 'script.py'}": "Python",
        }.items():
            self.assert_rejected(plan.main, [*flags.split(), "--image-dir", self.directory], cause)
