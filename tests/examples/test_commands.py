"""The example commands, run as examples/README.md documents them."""

import re
from unittest import mock

import numpy as np
from PIL import Image

import demo
from examples import agents, animate, changing_maze, cliff_walking, coin, plan, random_walk, sweep
from examples.agents import AGENTS
from examples.cliff_walking import CliffWorld
from tests.support.commands import MAPS, CommandTest, call_and_capture, run_python


class CliffWalkingTest(CommandTest):
    def test_step_into_cliff_returns_to_start_without_terminating(self):
        env = CliffWorld()
        self.assertEqual([env.step(action) for action in (0, 3, 1)][-1], ((3, 0), -100, False))
        self.assertEqual(env.transitions((2, 11), 1), [(1, (3, 11), -1, True)])
        self.assertEqual((len(env.states()), demo.AnswerKey(env, 1).optimum), (37, -13))

    def test_main_by_default_gives_sarsa_higher_return_and_q_learning_shorter_path(self):
        stdout = self.run_main(cliff_walking.main, "--runs", 20)
        for name, expected in {"Q-learning": -50.3, "SARSA": -27.5}.items():
            table_row = re.search(f"^ *{name} .*", stdout, re.MULTILINE)[0]
            final_return = float(re.findall(r"(\S+) \+/-", table_row)[2])
            self.assertAlmostEqual(final_return, expected, delta=8)  # about five standard errors
        self.assertIn("Q-learning: greedy path 13 steps", stdout)
        self.assertIn("SARSA: greedy path 17 steps", stdout)

    def test_plot_cliff_with_different_paths_draws_and_counts_most_frequent(self):
        env = CliffWorld()
        setting = demo.Setting(training={"n_episodes": 1})
        (run,) = demo.run_experiment(env, {"a": setting}, 1)["a"]
        rare = [(3, 0), (2, 0), (2, 1)]
        common = [(3, 0), (2, 0), (1, 0)]
        runs = [run | {"path": path} for path in (rare, common, common)]
        ax = cliff_walking.plot_cliff(env, {"Q-learning": runs, "SARSA": runs}).axes[2]
        self.assertIn("(2 of 3 runs)", ax.get_title())
        self.assertEqual(ax.lines[0].get_xydata()[-1].tolist(), [0, 1])


class RandomWalkTest(CommandTest):
    def test_value_iteration_on_random_walk_returns_sixths(self):
        values = demo.value_iteration(random_walk.RandomWalk(), 1)[1:6, 0]
        np.testing.assert_allclose(values, np.arange(1, 6) / 6)

    def test_main_after_last_episode_gives_td_lower_error_than_monte_carlo(self):
        self.run_main(random_walk.main, "--runs", 20, "--jobs", 1)
        values, errors = ([line.get_ydata() for line in ax.lines] for ax in self.figures[0].axes)
        np.testing.assert_allclose([values[0], values[4]], [[0.5] * 5, np.arange(1, 6) / 6])
        # The first episode changes only the estimate of its last state.
        self.assertLessEqual(np.count_nonzero(values[1] - 0.5), 1)
        td = errors[:3]
        monte_carlo = errors[3:]
        self.assertAlmostEqual(td[0][0], (10 / 36 / 5) ** 0.5)  # errors of 2, 1, 0, 1, 2 sixths
        self.assertLess(td[0][-1], min(curve[-1] for curve in monte_carlo))


class ChangingMazeTest(CommandTest):
    def test_step_at_change_step_uses_new_wall(self):
        env = changing_maze.ChangingMaze(changing_maze.WALL_CHANGES["Blocking maze"])
        for _ in range(999):
            env.step(1)
        for expected in [(3, 8), (4, 8)]:
            env.maze.state = (4, 8)
            self.assertEqual(env.step(0)[0], expected)

    def test_dyna_q_plus_after_elapsed_steps_adds_bonus_only_in_planning(self):
        agent = changing_maze.DynaQPlusAgent(2, 2, alpha=1, gamma=0, planning_steps=0)
        agent.update(0, 0, 5, 1, True)
        for _ in range(4):
            agent.update(1, 0, 0, 1, False)
        self.assertEqual(agent.q[0, 0], 5)
        self.assertEqual(agent.query_model(0, 0), (5 + 0.001 * 2, 1, True))
        self.assertEqual(agent.query_model(0, 1), (0.001 * 5**0.5, 0, False))

    def test_dyna_q_plus_after_shortcut_opens_exceeds_old_optimal_rate(self):
        stdout = self.run_main(changing_maze.main, "--runs", 2)
        self.assertIn("Blocking maze: optimal reward per step 0.1000, then 0.0625", stdout)
        self.assertIn("Shortcut maze: optimal reward per step 0.0625, then 0.1000", stdout)
        titles = [ax.get_title() for ax in self.figures[0].axes[:2]]
        self.assertEqual(
            titles, ["Blocking maze, before: 10 steps", "Blocking maze, after: 16 steps"]
        )
        rate = float(re.findall(r"; (\S+)", stdout)[-1])
        self.assertTrue(1 / 16 < rate < 1 / 10, rate)


class ExampleCommandTest(CommandTest):
    SMALL_MAP_FLAGS = ["--map", MAPS / "russell-norvig.txt", "--episodes"]

    def test_agents_on_small_map_reports_every_agent_and_saves_figure(self):
        stdout = self.run_main(agents.main, *self.SMALL_MAP_FLAGS, 50, "--runs", 2, "--jobs", 1)
        names = re.findall(r"(\S+) +\d/2", stdout)
        self.assertEqual(names, list(AGENTS))
        self.assertTrue((self.directory / "agents.png").exists())

    def test_agents_figure_with_custom_agent_has_one_panel_per_agent_on_one_scale(self):
        with mock.patch.dict(AGENTS, custom=demo.QLearningAgent):
            # On the cliff, policies that loop have value -inf, which leaves gaps in the curves.
            self.run_main(
                agents.main, "--world", "cliff", "--episodes", 30, "--runs", 1, "--jobs", 1
            )
        axes = self.figures[0].axes
        names = [ax.get_title().partition(":")[0] for ax in axes]
        self.assertEqual(len(axes), len(AGENTS) + 1)
        self.assertEqual([names[0], names[5], names[-1]], ["Q-learning", "n-step SARSA", "custom"])
        self.assertEqual(len({(ax.get_xlim(), ax.get_ylim()) for ax in axes}), 1)
        for ax in axes[1:]:
            np.testing.assert_array_equal(ax.lines[-1].get_ydata(), axes[0].lines[0].get_ydata())

    def test_figure_commands_in_every_panel_label_both_axes(self):
        for module, args in {
            agents: [*self.SMALL_MAP_FLAGS, 2, "--runs", 1, "--jobs", 1],
            changing_maze: ["--runs", 1],
            cliff_walking: ["--runs", 1, "--episodes", 2, "--jobs", 1],
            coin: [],
            plan: ["--world", "key-door"],
            random_walk: ["--runs", 1],
            sweep: ["alpha", 0.5, *self.SMALL_MAP_FLAGS, 2, "--runs", 1],
        }.items():
            self.run_main(module.main, *args)
            labels = [(ax.get_xlabel(), ax.get_ylabel()) for ax in self.figures[0].axes]
            self.assertTrue(all(map(all, labels)), (module.__name__, labels))

    def test_animate_with_three_episodes_writes_four_frames(self):
        self.run_successfully(
            "-m", "examples.animate", *self.SMALL_MAP_FLAGS, 3, "--image-dir", self.directory
        )
        with Image.open(self.directory / "learning.gif") as gif:
            self.assertEqual(gif.n_frames, 4)

    def test_animate_in_each_frame_draws_q_table_of_that_episode(self):
        path = self.directory / "map.txt"
        path.write_text("SG")
        flags = "--episodes 3 --epsilon 0 --step-reward 0 --alpha 0.5 --jobs 1 --map"
        with mock.patch.object(animate, "to_gif", return_value=b""):
            self.run_main(animate.main, *flags.split(), path)
        start_values = [figure.axes[0].images[0].get_array()[0, 0] for figure in self.figures]
        self.assertEqual(start_values, [0, 50, 75, 87.5])
        arrows = self.figures[-1].axes[1].collections[-1]
        self.assertEqual((np.sign(arrows.U[0]), arrows.V[0]), (1, 0))

    def test_figure_commands_with_format_flag_write_that_format(self):
        for module in (agents, changing_maze, cliff_walking, coin, plan, random_walk, sweep):
            self.assertIn("--format {png,svg,pdf}", call_and_capture(module.main, ["--help"])[1])
        self.run_main(random_walk.main, "--runs", 1, "--format", "svg")
        self.assertEqual([path.name for path in self.directory.iterdir()], ["random_walk.svg"])

    def test_comparison_commands_with_zero_runs_exit_with_error(self):
        for module in (agents, cliff_walking, random_walk, changing_maze):
            self.assert_rejected(
                module.main, ["--runs", 0, "--image-dir", self.directory], "--runs"
            )

    def test_toy_text_without_gymnasium_prints_install_command(self):
        (self.directory / "gymnasium.py").write_text("raise ImportError")
        process = run_python("-m", "examples.toy_text", "Taxi-v4", PYTHONPATH=str(self.directory))
        self.assertEqual((process.returncode, len(process.stderr.splitlines())), (2, 1))
        self.assertIn("pip install gymnasium", process.stderr)
