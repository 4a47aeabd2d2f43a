"""The updates of the agents in examples/agents.py, against manual calculations."""

import pickle
import unittest
from collections import Counter
from types import SimpleNamespace
from unittest import mock

import numpy as np

import demo
from examples.agents import (
    AGENTS,
    DoubleQAgent,
    DynaQAgent,
    ExpectedSarsaAgent,
    MonteCarloAgent,
    NStepSarsaAgent,
    SarsaAgent,
    SarsaLambdaAgent,
    ShrinkingAlphaAgent,
)
from examples.common.agent_comparison import get_start_values_at


def make_agent(agent_class, epsilon=0.0, seed=0, **kwargs):
    agent = agent_class(2, 2, alpha=0.5, gamma=0.5, epsilon_init=epsilon, seed=seed, **kwargs)
    agent.q_table = [[2, 0], [8, 16]]
    return agent


class UpdateRuleTest(unittest.TestCase):
    def test_sarsa_after_update_takes_bootstrap_action(self):
        outcomes = set()
        for agent in (make_agent(SarsaAgent, 1, seed) for seed in range(40)):
            agent.update(0, 0, -1, 1, False)
            outcomes.add((agent.choose_action(1), agent.q_table[0, 0]))
        # 2 + 0.5 * (-1 + 0.5 * (8 or 16) - 2)
        self.assertEqual(outcomes, {(0, 2.5), (1, 4.5)})

    def test_sarsa_on_truncation_bootstraps_and_discards_next_action(self):
        agent = make_agent(SarsaAgent)
        actions = []

        def take_step(action):
            actions.append(action)
            return 1, -1, False

        env = SimpleNamespace(reset=lambda: 0, get_state_index=int, step=take_step)
        demo.train_agent(env, agent, n_episodes=2, max_steps=1, verbose=False)
        self.assertEqual(actions, [0, 0])  # next_action was 1, but it was sampled for state 1
        self.assertEqual(agent.q_table[0].tolist(), [5.75, 0])  # 2, 4.5, 5.75: the target is 7

    def test_expected_sarsa_with_exploration_bootstraps_from_policy_expectation(self):
        agent = make_agent(ExpectedSarsaAgent, 0.5)
        agent.update(0, 0, -1, 1, False)  # the next value is 0.25 * 8 + 0.75 * 16 = 14
        self.assertEqual(agent.q_table[0, 0], 4)

    def test_double_q_update_selects_with_one_table_and_evaluates_with_other(self):
        outcomes = set()
        for agent in (make_agent(DoubleQAgent, seed=seed) for seed in range(40)):
            agent.first[1] = [14, 10]
            agent.second[1] = [2, 22]
            agent.update(0, 0, -1, 1, False)
            outcomes.add((agent.first[0, 0], agent.second[0, 0], agent.q_table[0, 0]))
        # The TD targets are -1 + 0.5 * 2 and -1 + 0.5 * 10.
        self.assertEqual(outcomes, {(1, 2, 1.5), (2, 3, 2.5)})

    def test_double_q_estimates_with_different_tables_use_other_greedy_action(self):
        agent = make_agent(DoubleQAgent)
        agent.first[0] = [10, 2]
        agent.second[0] = [4, 6]
        self.assertEqual(agent.estimates().tolist(), [(2 + 4) / 2, 16])

    def test_monte_carlo_at_episode_end_bootstraps_only_if_truncated(self):
        for done, expected in {True: [[1.5, 0], [6, 16]], False: [[3.5, 0], [10, 16]]}.items():
            agent = make_agent(MonteCarloAgent)
            agent.update(0, 0, -1, 1, False)
            agent.update(1, 0, 4, 1, done)  # the returns are 4 and 1; if truncated, 12 and 5
            self.assertEqual(agent.q.tolist(), [[2, 0], [8, 16]])
            agent.end_episode()
            self.assertEqual(agent.q.tolist(), expected)

    def test_dyna_q_after_transition_updates_from_model(self):
        agent = make_agent(DynaQAgent)
        agent.update(0, 0, -1, 1, False)  # one direct and five planning updates, with target 7
        self.assertEqual(agent.q_table[0, 0], 7 - 5 / 2**6)
        for _ in range(50):
            agent.update(1, 1, 30, 0, True)
        # Planning propagated the reward to state 0, with no real transition from it.
        self.assertAlmostEqual(agent.q_table[0, 0], -1 + 0.5 * 30)

    def test_dyna_q_planning_samples_state_then_action_uniformly(self):
        agent = make_agent(DynaQAgent, planning_steps=0)
        agent.update(0, 0, 0, 0, True)
        agent.update(0, 1, 0, 0, True)
        agent.planning_steps = 4000
        with mock.patch.object(demo.QLearningAgent, "update") as q_update:
            agent.update(1, 0, 0, 0, True)
        counts = Counter(call.args[:2] for call in q_update.call_args_list)
        frequencies = [counts[pair] / 4000 for pair in [(0, 0), (0, 1), (1, 0)]]
        np.testing.assert_allclose(frequencies, [0.25, 0.25, 0.5], atol=0.04)

    def test_n_step_sarsa_before_n_rewards_defers_update(self):
        agent = make_agent(NStepSarsaAgent, n=2)
        agent.update(0, 0, -1, 0, False)
        self.assertEqual(agent.q[0].tolist(), [2, 0])
        agent.update(0, 1, 6, 1, False)  # the target is -1 + 0.5 * 6 + 0.25 * 16 = 6
        self.assertEqual(agent.q[0].tolist(), [4, 0])
        agent.update(1, 1, 4, 0, True)  # terminal: the targets are 6 + 0.5 * 4 = 8, and 4
        agent.end_episode()
        self.assertEqual(agent.q.tolist(), [[4, 4], [8, 10]])

    def test_n_step_sarsa_on_truncation_bootstraps_buffered_transitions(self):
        agent = make_agent(NStepSarsaAgent, n=5)
        agent.update(0, 0, -1, 0, False)
        agent.update(0, 1, 6, 1, False)
        agent.end_episode()  # the targets are 6, as above, and 6 + 0.5 * 16 = 14
        self.assertEqual((agent.q[0].tolist(), agent.buffer), ([4, 7], []))

    def test_sarsa_lambda_on_repeated_visit_replaces_trace(self):
        agent = make_agent(SarsaLambdaAgent, lambda_=0.5)
        agent.update(0, 0, 3, 0, False)  # the TD error is 3 + 0.5 * 2 - 2 = 2
        agent.update(0, 0, -1, 1, False)  # -1 + 0.5 * 16 - 3 = 4, with a trace of 1, not 1.25
        self.assertEqual(agent.q[0, 0], 5)
        agent.update(1, 1, 0, 0, True)  # TD error -16; the trace of (0, 0) is 0.5 * 0.5
        self.assertEqual(agent.q.tolist(), [[3, 0], [8, 8]])

    def test_sarsa_lambda_at_episode_end_clears_traces(self):
        agent = make_agent(SarsaLambdaAgent)
        agent.update(0, 0, -1, 1, False)
        agent.end_episode()
        agent.update(1, 0, 0, 0, True)
        self.assertEqual(agent.q.tolist(), [[4.5, 0], [4, 16]])

    def test_multistep_agents_with_n_1_or_lambda_0_equal_sarsa(self):
        def record_updates(agent_class, **kwargs):
            agent = agent_class(16, 4, seed=3, **kwargs)
            updates = []
            original_update = agent.update

            def record_update(*transition):
                original_update(*transition)
                updates.append((transition, agent.q.tolist()))

            agent.update = record_update
            demo.train_agent(demo.GridWorld(4, slip=0.2, seed=3), agent, 40, 25, verbose=False)
            return updates

        sarsa_updates = record_updates(SarsaAgent)
        self.assertTrue(record_updates(NStepSarsaAgent, n=1) == sarsa_updates)
        self.assertTrue(record_updates(SarsaLambdaAgent, lambda_=0) == sarsa_updates)
        self.assertFalse(record_updates(NStepSarsaAgent, n=2) == sarsa_updates)
        self.assertFalse(record_updates(SarsaLambdaAgent) == sarsa_updates)

    def test_shrinking_alpha_on_repeated_visits_decays_per_state_action_pair(self):
        agent = make_agent(ShrinkingAlphaAgent)
        agent.halving_visits = 1
        for expected in (6, 7, 7.5):  # from 2, with target 10 and step sizes 1/2, 1/4, 1/6
            agent.update(0, 0, 10, 1, True)
            self.assertEqual(agent.q[0, 0], expected)
        agent.update(0, 1, 10, 1, True)
        self.assertEqual((agent.q[0, 1], agent.alpha), (5, 0.5))

    def test_constructor_with_out_of_range_hyperparameter_raises(self):
        for agent_class, kwargs in [
            (DynaQAgent, {"planning_steps": -1}),
            (NStepSarsaAgent, {"n": 0}),
            (SarsaLambdaAgent, {"lambda_": 2}),
        ]:
            (parameter,) = kwargs
            with self.assertRaisesRegex(ValueError, f"{parameter} must be"):
                make_agent(agent_class, **kwargs)

    def test_update_on_termination_does_not_bootstrap(self):
        expected = {"double-q": 2 - 1.5 / 2, "dyna-q": -1 + 3 / 2**6}
        for name, agent_class in AGENTS.items():
            agent = make_agent(agent_class)
            agent.update(0, 0, -1, 1, True)
            agent.end_episode()
            self.assertEqual(agent.q_table[0, 0], expected.get(name, 0.5), name)

    def test_training_after_reset_reproduces_q_table(self):
        for name, agent_class in AGENTS.items():
            agent = agent_class(9, 4, seed=1)
            q_tables = []
            for _ in range(2):
                demo.train_agent(demo.GridWorld(3), agent, 10, verbose=False)
                q_tables.append(agent.q_table)
                agent.reset()
            np.testing.assert_array_equal(*q_tables, err_msg=name)


class PickleTest(unittest.TestCase):
    def test_agent_pickled_with_attribute_names_of_version_0_4_resumes_training(self):
        stored_names = {
            "model": "memory",
            "observed_states": "seen_states",
            "observed_actions": "tried_actions",
            "buffer": "waiting",
            "trajectory": "moves",
            "bootstrap_value": "rest",
        }
        for name, agent_class in AGENTS.items():
            agent = agent_class(4, 4, seed=0)
            demo.train_agent(demo.GridWorld(2), agent, 3, verbose=False)
            stored = object.__new__(agent_class)
            for attribute, value in vars(agent).items():
                vars(stored)[stored_names.get(attribute, attribute)] = value
            loaded = pickle.loads(pickle.dumps(stored))
            for resumed in (agent, loaded):
                demo.train_agent(demo.GridWorld(2), resumed, 3, verbose=False)
            np.testing.assert_array_equal(loaded.q, agent.q, name)


class AgentComparisonTest(unittest.TestCase):
    def test_get_start_values_at_between_checkpoints_returns_earlier_value(self):
        run = {
            "lengths": np.array([5, 5, 1, 1]),
            "checkpoints": [0, 2, 4],
            "start_values": np.array([-1, 3, 7]),
        }
        self.assertEqual(
            get_start_values_at(run, np.array([0, 9, 10, 11, 12, 99])).tolist(),
            [-1, -1, 3, 3, 7, 7],
        )
