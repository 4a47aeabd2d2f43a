"""run_experiment, its summary statistics, and the results that the README quotes."""

import unittest
from statistics import median

import numpy as np

import demo
from demo import GridWorld, QLearningAgent, Setting
from tests.support.commands import MAPS


def sweep_parameter(env, parameter, values, runs, episodes=2000, **agent_kwargs):
    """Return {value: runs} for each of `values` of the agent's `parameter`."""
    training = {"n_episodes": episodes, "checkpoint_every": episodes}  # learning curves are unused
    settings = {
        value: Setting(agent=agent_kwargs | {parameter: value}, training=training)
        for value in values
    }
    return demo.run_experiment(env, settings, runs, jobs=2)


class RunExperimentTest(unittest.TestCase):
    def test_run_matches_train_agent_with_same_seed(self):
        settings = {"short": Setting(training={"n_episodes": 20})}
        results = demo.run_experiment(GridWorld(slip=0.2), settings, runs=2, seed=7, jobs=2)
        for seed, run in enumerate(results["short"], 7):
            agent = QLearningAgent(100, 4, seed=seed)
            history = demo.train_agent(GridWorld(slip=0.2, seed=seed), agent, 20, verbose=False)
            self.assertEqual(run["rewards"].tolist(), history["episode_rewards"])
            expected_values = [
                demo.evaluate_policy(GridWorld(slip=0.2), policy, 0.95)[0]
                for policy in history["policy_checkpoints"].values()
            ]
            np.testing.assert_allclose(run["start_values"], expected_values, atol=1e-6)

    def test_duplicate_setting_with_local_class_is_trained_once(self):
        episode_seeds = []

        class SeedLoggingAgent(QLearningAgent):
            def end_episode(self):
                episode_seeds.append(self.seed)

        settings = {label: Setting(SeedLoggingAgent, training={"n_episodes": 2}) for label in "ab"}
        demo.run_experiment(GridWorld(3), settings, runs=3)
        self.assertEqual(episode_seeds, [0, 0, 1, 1, 2, 2])
        results = demo.run_experiment(GridWorld(3), settings, runs=3, jobs=2)
        self.assertEqual((len(results["a"]), len(results["b"])), (3, 3))

    def test_run_experiment_by_default_uses_one_process(self):
        class UnpicklableSetting(Setting):
            pass

        settings = {"a": UnpicklableSetting(training={"n_episodes": 150})}
        run = demo.run_experiment(GridWorld(2), settings, 2)["a"][0]
        self.assertEqual(run["final_reward"], run["rewards"][50:].mean())
        self.assertEqual(run["steps"], run["lengths"].sum())

    def test_run_experiment_with_invalid_settings_raises_before_training(self):
        for message, training, runs in [
            ("record_history", {"record_history": False}, 2),
            ("10,000", {}, 10**9),
            ("200,000,000", {"n_episodes": 10**6}, 1000),
        ]:
            settings = {"a": Setting(training=training)}
            with self.assertRaisesRegex(demo.InputError, message):
                demo.run_experiment(GridWorld(), settings, runs)

    def test_gamma_sweep_grades_each_value_against_its_optimum(self):
        env = GridWorld((1, 3), step_reward=0)
        results = sweep_parameter(env, "gamma", [0.5, 0.9], runs=1, episodes=50)
        np.testing.assert_allclose([runs[0]["start_value"] for runs in results.values()], [50, 90])
        self.assertTrue(all(runs[0]["optimal"] for runs in results.values()))


class StatisticsTest(unittest.TestCase):
    def test_summarise_three_runs_matches_arithmetic(self):
        runs = [
            {
                "converged_episode": episode,
                "optimal": gap == 0,
                "can_end": True,
                "gap": gap,
                "final_reward": reward,
                "steps": reward + 10,
                "estimate": 0,
            }
            for episode, gap, reward in [(100, 0, 1), (300, 0, 2), (None, 6, 3)]
        ]
        summary = demo.summarise(runs)
        keys = ["runs", "optimal_runs", "converged_episode", "final_gap", "final_reward", "steps"]
        self.assertEqual([summary[key] for key in keys], [3, 2, 200, 2, 2, 12])
        self.assertAlmostEqual(summary["final_reward_ci95"], 4.303 / 3**0.5)
        self.assertIsNone(demo.summarise(runs[:1])["final_gap_ci95"])

        runs[0]["gap"] = np.inf
        summary = demo.summarise(runs)
        self.assertEqual((summary["final_gap"], summary["left_out_runs"]), (3, 1))

    def test_confidence_interval_matches_student_t_table(self):
        quantiles = {2: 12.706, 4: 3.182, 5: 2.776, 20: 2.093, 100: 1.984}
        for sample_count, quantile in quantiles.items():
            samples = np.arange(sample_count)
            _, half_width = demo.compute_confidence_interval(samples)
            standard_error = samples.std(ddof=1) / sample_count**0.5
            self.assertAlmostEqual(half_width / standard_error, quantile, delta=0.002 * quantile)

    def test_confidence_interval_of_equal_samples_has_zero_width(self):
        self.assertEqual(demo.compute_confidence_interval([40.97579331] * 20), (40.97579331, 0))
        self.assertEqual(demo.compute_confidence_interval([0.1] * 3), (0.1, 0))

    def test_moving_average_with_partial_window_averages_available_samples(self):
        self.assertEqual(demo.moving_average([2, 4, 9, 1], 2).tolist(), [2, 3, 6.5, 5])
        self.assertEqual(demo.moving_average([2, 4], 50).tolist(), [2, 3])


class KnownResultsTest(unittest.TestCase):
    """The tolerances were derived from 100 seeds, so they do not depend on the seeds used here."""

    def test_q_learning_in_default_env_converges_at_known_episode(self):
        results = sweep_parameter(GridWorld(), "alpha", [0.1, 0.5], runs=8)
        for alpha, expected_episode in {0.1: 300, 0.5: 115}.items():
            runs = results[alpha]
            self.assertEqual({(run["optimal"], run["path_steps"]) for run in runs}, {(True, 18)})
            summary = demo.summarise(runs)
            self.assertAlmostEqual(summary["converged_episode"], expected_episode, delta=50)
        self.assertAlmostEqual(demo.summarise(results[0.1])["steps"], 44_600, delta=1500)
        self.assertAlmostEqual(median(run["optimal_cells"] for run in results[0.1]), 86, delta=7)

    def test_greedy_agent_with_optimistic_zero_initialization_is_optimal(self):
        results = sweep_parameter(GridWorld(), "epsilon_init", [0], runs=5, episodes=400)
        self.assertTrue(all(run["optimal"] for run in results[0]))

    def test_fast_epsilon_decay_on_lure_map_learns_suboptimal_exit(self):
        env = GridWorld.from_text((MAPS / "lure.txt").read_text())
        results = sweep_parameter(env, "epsilon_decay", [0.99, 0.999], runs=8)
        self.assertGreaterEqual([run["outcome"] for run in results[0.99]].count("exit"), 6)
        self.assertGreaterEqual(demo.summarise(results[0.999])["optimal_runs"], 7)

    def test_large_alpha_in_stochastic_env_increases_gap(self):
        env = GridWorld(slip=0.2)
        results = sweep_parameter(env, "alpha", [0.1, 0.9], runs=12, epsilon_min=0.1)
        small_alpha = demo.summarise(results[0.1])
        large_alpha = demo.summarise(results[0.9])
        self.assertEqual(small_alpha["optimal_runs"] + large_alpha["optimal_runs"], 0)
        self.assertLess(small_alpha["final_gap"], 4)
        self.assertGreater(large_alpha["final_gap"], 6)
        self.assertGreater(large_alpha["final_reward"], 75)

    def test_q_learning_on_deterministic_frozenlake_is_optimal_for_all_seeds(self):
        text = (MAPS / "frozenlake-4x4.txt").read_text()
        env = GridWorld.from_text(text, step_reward=0, trap_reward=0, goal_reward=1)
        results = sweep_parameter(
            env, "alpha", [0.5], runs=20, episodes=1000, epsilon_init=0.1, epsilon_decay=1
        )
        self.assertEqual(demo.summarise(results[0.5])["optimal_runs"], 20)
