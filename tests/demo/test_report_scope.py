"""The report names the states from which a policy is optimal, and its exact outcomes."""

import unittest
from unittest import mock

import numpy as np

import demo
from tests.support import oracles
from tests.support.commands import MAPS, CommandTest, call_and_capture

FROZEN_LAKE = {"slip": 2 / 3, "step_reward": 0, "trap_reward": 0, "goal_reward": 1}


class BumpPenaltyWorld(demo.GridWorld):
    def move_outcome(self, probability, state, d_row, d_col):
        probability, cell, reward, done = super().move_outcome(probability, state, d_row, d_col)
        return probability, cell, -1 if cell == state else reward, done


class TwoRegionWorld(demo.GridWorld):
    """A corridor whose first 60 cells have a smaller penalty than the other 140."""

    def move_outcome(self, probability, state, d_row, d_col):
        probability, cell, reward, done = super().move_outcome(probability, state, d_row, d_col)
        if state == (0, 59) and d_col == 1:
            return probability, cell, 100, True
        if state == (0, 0) and d_row == 1:
            return probability, (0, 130), -9, False
        return probability, cell, -3 if state[1] > 60 else reward, done


class SmallGapTest(unittest.TestCase):
    def test_loop_in_maze_with_bump_penalty_is_not_optimal(self):
        env = BumpPenaltyWorld.from_text((MAPS / "maze.txt").read_text(), seed=0)
        agent = demo.QLearningAgent(env.n_states, 4, gamma=0.5, seed=0)
        result = demo.grade(env, agent, demo.train_agent(env, agent, 50, verbose=False))
        self.assertEqual((result["outcome"], result["optimal"]), ("loop", False))
        self.assertLess(result["gap"], 1e-12)

    def test_loop_in_region_with_own_step_reward_is_not_optimal(self):
        solution = demo.AnswerKey(TwoRegionWorld((1, 200)), 0.5)
        policy = np.full(200, 3)
        self.assertTrue(solution.is_optimal(policy))
        policy[1] = 2
        self.assertFalse(solution.is_optimal(policy))


class ReportScopeTest(CommandTest):
    def test_default_run_reports_states_that_attain_optimum(self):
        self.assertIn("attains V* in 79 of 96 states", self.run_main(demo.main, "--runs", 0))

    def test_default_run_tabulates_transitions_at_most_six_times(self):
        with mock.patch.object(demo, "build_model", wraps=demo.build_model) as build_model:
            self.run_main(demo.main, "--runs", 0, "--jobs", 1)
        self.assertLessEqual(build_model.call_count, 6)

    def test_random_starts_report_gives_loss_over_all_start_states(self):
        env = demo.GridWorld(random_starts=True, seed=0)
        agent = demo.QLearningAgent(100, 4, seed=0)
        demo.train_agent(env, agent, verbose=False)
        report = call_and_capture(demo.print_grade, env, agent, demo.grade(env, agent))[1]
        oracle = oracles.LinearSolver([row.replace("T", "H") for row in demo.map_rows(env)], 0.95)
        values = oracle.evaluate_policy(np.eye(4)[:, agent.q.argmax(axis=1)[oracle.indices]])
        optima = oracle.compute_optimal_q().max(axis=1)
        self.assertIn(f"mean value {values.mean():.6g}, mean V* {optima.mean():.6g}", report)
        self.assertIn("suboptimal from 7 start states, by up to 8.1", report)

    def test_stochastic_env_reports_outcome_probabilities_and_no_path(self):
        env = demo.GridWorld.from_text((MAPS / "frozenlake-4x4.txt").read_text(), **FROZEN_LAKE)
        agent = demo.QLearningAgent(16, 4, gamma=0.99, seed=0)
        history = demo.train_agent(env, agent, 1, 100, verbose=False)
        agent.q_table = demo.value_iteration(env, 0.99)
        result = demo.grade(env, agent, history)
        report = call_and_capture(demo.print_grade, env, agent, result)[1]
        self.assertRegex(report, r"within 100 steps.*\n +goal +0\.740\d+ +0\.823529")
        self.assertRegex(report, r"trap +0\.159\d+ +0\.176471\n *truncated.* +0\.100\d+ +0\.000000")
        self.assertNotIn("loop", report)
        result_panel = demo.plot_overview(env, agent, history).axes[2]
        self.assertEqual(len(result_panel.lines), 0)
        self.assertAlmostEqual(result_panel.images[0].get_array()[0, 0], 0.542026, delta=1e-6)

    def test_overview_of_stochastic_policy_with_infinite_values_labels_them(self):
        env = demo.GridWorld((2, 2), slip=0.2)
        agent = demo.QLearningAgent(4, 4, gamma=1, seed=0)
        history = demo.train_agent(env, agent, 1, verbose=False)
        agent.q_table = np.eye(4)[[0, 0, 0, 0]]
        figure = demo.plot_overview(env, agent, history)
        demo.encode_figure(figure)
        labels = [text.get_text() for text in figure.axes[2].texts]
        self.assertEqual(labels, ["G", "-inf", "-inf", "-inf"])

    def test_plot_values_with_small_nonzero_value_does_not_draw_zero(self):
        ax = demo.new_figure("", [], 1, 1, (9, 4))[1][0]
        demo.plot_values(demo.GridWorld((1, 4)), np.array([0.0024, 20, 0, 0]), ax)
        self.assertEqual([text.get_text() for text in ax.texts], ["G", "0.0024", "20", "0"])
