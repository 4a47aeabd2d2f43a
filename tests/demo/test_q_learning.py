"""QLearningAgent: the TD update, epsilon-greedy exploration and the Q-table."""

import copy
import math
import pickle
import unittest
from collections import Counter

import numpy as np

import demo
from demo import QLearningAgent


def make_agent(**kwargs):
    """Return an agent with two states and a fixed Q-table. `kwargs` override its parameters."""
    defaults = {"alpha": 0.25, "gamma": 0.5, "seed": 0}
    agent = QLearningAgent(2, 4, **defaults | kwargs)
    agent.q_table = [[1, 2, 3, 4], [10, 40, 20, 30]]
    return agent


class UpdateTest(unittest.TestCase):
    def test_update_on_nonterminal_transition_bootstraps_from_max_q(self):
        agent = make_agent()
        agent.update(0, 1, -2, 1, False)  # 2 + 0.25 * (-2 + 0.5 * 40 - 2)
        self.assertEqual(agent.q_table.tolist(), [[1, 6, 3, 4], [10, 40, 20, 30]])

    def test_update_on_terminal_transition_omits_bootstrap(self):
        agent = make_agent()
        agent.update(0, 1, -2, 1, True)  # 2 + 0.25 * (-2 - 2)
        self.assertEqual(agent.q_table.tolist(), [[1, 1, 3, 4], [10, 40, 20, 30]])

    def test_update_on_self_transition_bootstraps_from_same_state(self):
        agent = make_agent()
        agent.update(0, 3, -2, 0, False)  # 4 + 0.25 * (-2 + 0.5 * 4 - 4)
        self.assertEqual(agent.q_table[0, 3], 3)


class ExplorationTest(unittest.TestCase):
    def assert_action_frequencies(self, agent, expected):
        sample_count = 10_000
        counts = Counter(agent.choose_action(0) for _ in range(sample_count))
        frequencies = [counts[action] / sample_count for action in range(4)]
        np.testing.assert_allclose(frequencies, expected, atol=0.025)

    def test_choose_action_explores_with_probability_epsilon(self):
        self.assert_action_frequencies(make_agent(epsilon_init=0.4), [0.1, 0.1, 0.1, 0.7])

    def test_choose_action_with_tied_values_samples_uniformly(self):
        agent = make_agent(epsilon_init=0)
        agent.q_table[0] = [-1, -2, -1, -1]
        self.assert_action_frequencies(agent, [1 / 3, 0, 1 / 3, 1 / 3])

    def test_epsilon_decay_stops_at_minimum_and_never_increases_epsilon(self):
        schedules = {1: [0.5, 0.25, 0.2, 0.2], 0.1: [0.1] * 4, 0: [0] * 4}
        for epsilon_init, schedule in schedules.items():
            agent = make_agent(epsilon_init=epsilon_init, epsilon_min=0.2, epsilon_decay=0.5)
            for expected in schedule:
                agent.end_episode()
                self.assertEqual(agent.epsilon, expected)


class QTableTest(unittest.TestCase):
    def test_q_table_mutation_and_assignment_affect_agent(self):
        agent = make_agent(epsilon_init=0)
        agent.q_table[0, 0] = 99
        self.assertEqual(agent.choose_action(0), 0)
        agent.q_table = np.asfortranarray([[0, 0, 5, 0], [0, 0, 0, 0]])  # integers, column-major
        self.assertEqual(agent.choose_action(0), 2)
        agent.update(0, 2, 0, 1, True)
        self.assertEqual(agent.q_table[0, 2], 3.75)

    def test_q_and_q_table_are_same_array(self):
        agent = make_agent()
        self.assertIs(agent.q, agent.q_table)
        self.assertEqual((agent.q[1, 2], agent.q[1][2], agent.q[1].max()), (20, 20, 40))
        agent.q = np.full((2, 4), 7.0)
        self.assertIs(agent.q, agent.q_table)

    def test_training_with_integer_q_table_converges_to_optimum(self):
        env = demo.GridWorld(3)
        agent = QLearningAgent(9, 4, seed=0)
        agent.q = np.full((9, 4), 5)
        history = demo.train_agent(env, agent, 600, verbose=False)
        result = demo.grade(env, agent, history)
        self.assertTrue(result["optimal"])
        self.assertAlmostEqual(result["estimate"], result["optimum"], delta=0.005)

    def test_reset_with_initial_q_refills_q_table(self):
        agent = make_agent(initial_q=3)
        agent.reset()
        self.assertEqual((agent.q.tolist(), agent.q.dtype), ([[3] * 4] * 2, float))

    def test_copied_agent_has_independent_q_table_and_rng(self):
        for copy_agent in (copy.deepcopy, lambda agent: pickle.loads(pickle.dumps(agent))):
            original = make_agent()
            clone = copy_agent(original)
            clone.update(0, 1, -2, 1, False)
            self.assertEqual((original.q_table[0, 1], clone.q_table[0, 1]), (2, 6))
            original_actions = [original.choose_action(0) for _ in range(20)]
            clone_actions = [clone.choose_action(0) for _ in range(20)]
            self.assertEqual(original_actions, clone_actions)

    def test_reset_restores_epsilon_q_table_and_rng(self):
        agent = make_agent()
        agent.end_episode()
        agent.choose_action(0)
        agent.reset()
        self.assertEqual((agent.epsilon, agent.q_table.any()), (1, False))
        self.assertEqual(agent.rng.random(), make_agent().rng.random())

    def test_invalid_parameter_raises_error_that_names_it(self):
        invalid_values = {
            "alpha": 0,
            "gamma": 1.01,
            "epsilon_init": -1,
            "epsilon_min": math.nan,
            "epsilon_decay": 2,
            "seed": -1,
        }
        for parameter, value in invalid_values.items():
            self.assertRaisesRegex(ValueError, parameter, make_agent, **{parameter: value})
        for q_table in (np.zeros((4, 2)), np.full((2, 4), np.nan)):
            self.assertRaisesRegex(ValueError, "q_table", setattr, make_agent(), "q_table", q_table)
