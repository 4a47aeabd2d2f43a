"""train_agent, the history that it returns, and extract_optimal_path."""

import random
import unittest
from types import SimpleNamespace

import numpy as np

from demo import GridWorld, InputError, QLearningAgent, extract_optimal_path, train_agent
from tests.support.commands import call_and_capture


def train_new_agent(episodes, seed=0, **kwargs):
    """Train on the default grid with slip=0.1, and return (agent, history)."""
    env = GridWorld(slip=0.1, seed=seed)
    agent = QLearningAgent(100, 4, seed=seed)
    history = train_agent(env, agent, episodes, verbose=False, **kwargs)
    return agent, history


def train_single_step(done):
    """Return Q(0, 0) after one step in an environment that exposes no transition model."""
    env = SimpleNamespace(reset=lambda: 0, step=lambda action: (1, -1.0, done), get_state_index=int)
    agent = QLearningAgent(2, 1, alpha=1, gamma=0.5)
    agent.q_table[1] = 10
    train_agent(env, agent, n_episodes=1, max_steps=1, verbose=False)
    return agent.q_table[0, 0]


def get_global_rng_states():
    return random.getstate(), np.random.get_state()[1].tolist()


class TrainAgentTest(unittest.TestCase):
    def test_update_bootstraps_on_truncation_but_not_on_termination(self):
        self.assertEqual(train_single_step(done=False), 4)
        self.assertEqual(train_single_step(done=True), -1)

    def test_history_of_truncated_episodes_records_each_episode(self):
        _, history = train_new_agent(3, max_steps=5)  # no terminal state is within five steps
        self.assertEqual(history["episode_lengths"], [5, 5, 5])
        np.testing.assert_allclose(history["episode_rewards"], [-0.5] * 3)
        np.testing.assert_allclose(history["epsilon_history"], [1, 0.995, 0.995**2])
        self.assertEqual(history["visit_counts"].sum(), 15)

    def test_snapshots_and_checkpoints_are_keyed_by_completed_episodes(self):
        agent, history = train_new_agent(605, checkpoint_every=10)
        snapshots = history["q_table_snapshots"]
        checkpoints = history["policy_checkpoints"]
        self.assertEqual(list(snapshots), [0, 50, 200, 500, 605])
        self.assertEqual(list(checkpoints), [*range(0, 601, 10), 605])
        self.assertFalse(snapshots[0].any())
        agent_after_50_episodes, _ = train_new_agent(50)
        np.testing.assert_array_equal(snapshots[50], agent_after_50_episodes.q_table)
        np.testing.assert_array_equal(snapshots[605], agent.q_table)
        np.testing.assert_array_equal(checkpoints[200], snapshots[200].argmax(axis=1))

    def test_checkpoint_count_for_long_run_is_bounded(self):
        _, history = train_new_agent(30)
        self.assertEqual(list(history["policy_checkpoints"]), list(range(31)))
        history = train_agent(GridWorld((1, 2)), QLearningAgent(2, 4), 20_000, verbose=False)
        self.assertLessEqual(len(history["policy_checkpoints"]), 101)
        self.assertIn(20_000, history["policy_checkpoints"])

    def test_train_agent_with_nonfinite_q_values_raises_value_error(self):
        class DivergingAgent(QLearningAgent):
            def future_value(self, state_idx):
                return self.bootstrap_value

        for value in (np.inf, np.nan):
            agent = DivergingAgent(100, 4, epsilon_init=0)
            agent.bootstrap_value = value
            with self.assertRaisesRegex(ValueError, "contains inf or nan") as context:
                train_agent(GridWorld(), agent, verbose=False)
            self.assertNotIsInstance(context.exception, InputError)

    def test_train_agent_without_get_state_index_suggests_adapter(self):
        env = SimpleNamespace(reset=None, step=None)
        self.assertRaisesRegex(ValueError, "from_gymnasium", train_agent, env, QLearningAgent(4, 4))

    def test_snapshots_of_short_run_are_evenly_spaced(self):
        snapshot_episodes = {1: [0, 1], 10: [0, 3, 5, 8, 10], 60: [0, 15, 30, 45, 60]}
        for episodes, expected in snapshot_episodes.items():
            _, history = train_new_agent(episodes)
            self.assertEqual(list(history["q_table_snapshots"]), expected)

    def test_train_agent_without_history_learns_same_q_table(self):
        agent, history = train_new_agent(30, record_history=False)
        self.assertEqual((history["q_table_snapshots"], history["policy_checkpoints"]), ({}, {}))
        recorded_agent, _ = train_new_agent(30)
        np.testing.assert_array_equal(agent.q_table, recorded_agent.q_table)

    def test_train_agent_is_reproducible_and_preserves_global_rng_state(self):
        states_before = get_global_rng_states()
        _, history = train_new_agent(20, seed=5)
        _, same_seed_history = train_new_agent(20, seed=5)
        _, other_seed_history = train_new_agent(20, seed=6)
        self.assertEqual(history["episode_rewards"], same_seed_history["episode_rewards"])
        self.assertNotEqual(history["episode_rewards"], other_seed_history["episode_rewards"])
        self.assertEqual(get_global_rng_states(), states_before)

    def test_train_agent_when_verbose_prints_ten_lines(self):
        _, stdout, stderr = call_and_capture(train_agent, GridWorld(), QLearningAgent(100, 4), 37)
        self.assertEqual((len(stdout.splitlines()), stderr), (10, ""))

    def test_train_agent_with_invalid_argument_names_parameter_or_limit(self):
        self.assertRaisesRegex(ValueError, "n_episodes", train_new_agent, 0)
        self.assertRaisesRegex(ValueError, "1,000,000", train_new_agent, 10**12)
        self.assertRaisesRegex(ValueError, "max_steps", train_new_agent, 5, max_steps=0)

    def test_train_agent_with_mismatched_q_table_shape_raises(self):
        for shape in [(24, 4), (101, 4), (100, 3)]:
            agent = QLearningAgent(*shape)
            self.assertRaisesRegex(ValueError, r"shape \(100, 4\)", train_agent, GridWorld(), agent)


class GreedyPathTest(unittest.TestCase):
    def test_extract_optimal_path_ignores_slip_and_preserves_state(self):
        env = GridWorld((1, 3), slip=0.9, seed=0)
        agent = QLearningAgent(3, 4, seed=0)
        agent.q_table[:, 3] = 1
        rng_states_before = (env.rng.getstate(), agent.rng.getstate())
        self.assertEqual(extract_optimal_path(env, agent), [(0, 0), (0, 1), (0, 2)])
        self.assertEqual((env.rng.getstate(), agent.rng.getstate()), rng_states_before)
        next_state, _, _ = env.step(3)
        self.assertIn(next_state, [(0, 0), (0, 1)])

    def test_extract_optimal_path_on_cycle_stops_at_repeated_state(self):
        agent = QLearningAgent(3, 4)
        agent.q_table[0, 3] = 1
        agent.q_table[1, 2] = 1
        self.assertEqual(extract_optimal_path(GridWorld((1, 3)), agent), [(0, 0), (0, 1), (0, 0)])
