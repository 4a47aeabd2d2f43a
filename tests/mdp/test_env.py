"""TabularEnv: construction from rows, sampling, and use with demo.py."""

import copy
import itertools
import math
import pickle
from collections import Counter
from unittest import mock

import demo
from examples.agents import AGENTS
from examples.mdp import TabularEnv
from tests.support.commands import CommandTest

DICE = [
    ("playing", "stay", "playing", 2 / 3, 4),
    ("playing", "stay", "end", 1 / 3, 4),
    ("playing", "quit", "end", 1, 10),
]
# Puterman's two-state MDP. At gamma 0.95, V* is -60/7 and -20.
TWO_STATES = [
    ("s1", "a11", "s1", 0.5, 5),
    ("s2", "a21", "s2", 1, -1),
    ("s1", "a12", "s2", 1, 10),
    ("s1", "a11", "s2", 0.5, 5),
]


def double_rewards(outcomes):
    return [(probability, state, 2 * reward, done) for probability, state, reward, done in outcomes]


class DoubledEnv(TabularEnv):
    def transitions(self, state, action):
        return double_rewards(super().transitions(state, action))


def sample_steps(env, action, count):
    results = []
    for _ in range(count):
        env.reset()
        results.append(env.step(action))
    return results


class ConstructionTest(CommandTest):
    def test_rows_with_any_hashable_names_define_states_and_actions(self):
        env = TabularEnv([((0, 1), None, "end", 1, 2), (7, 0.5, (0, 1), 1, 3)])
        self.assertEqual((env.states(), env.n_states, env.start), ([(0, 1), 7], 3, (0, 1)))
        self.assertEqual(env.action_names, (None, 0.5))
        self.assertEqual(env.transitions((0, 1), 0), [(1, "end", 2, True)])
        self.assertEqual(env.transitions((0, 1), 1), [])
        self.assertEqual(env.transitions(7, 1), [(1, (0, 1), 3, False)])

    def test_rows_with_same_next_state_remain_separate(self):
        env = TabularEnv([("a", "go", "end", 0.5, -1.1), ("a", "go", "end", 0.5, 0.9)])
        self.assertEqual(
            env.transitions("a", 0), [(0.5, "end", -1.1, True), (0.5, "end", 0.9, True)]
        )

    def test_probabilities_within_tolerance_are_normalized(self):
        env = TabularEnv([("a", "go", state, 0.33333, 0) for state in "xyz"])
        self.assertAlmostEqual(env.transitions("a", 0)[0][0], 1 / 3, delta=1e-15)

    def test_invalid_rows_raise_with_cause(self):
        for rows, message in [
            ([], "no transitions"),
            ([("a", "go", "b", 0.333, 0)] * 3, "state 'a', action 'go': .* sum to 0.999,"),
            ([("a", "go", "b", 0, 0)], "sum to 0,"),
            ([("a", "go", "b", 1.5, 0), ("a", "go", "a", -0.5, 0)], "probability is -0.5"),
            ([("a", "go", "b", math.nan, 0)], "probability is nan"),
            ([("a", "go", "b", 1, math.inf)], "reward is inf"),
            ([("a", "go", "b", 1)], "expected .state, action"),
            ([("a", "go", "b", "1", 0)], "expected .state, action"),
            ([(["a"], "go", "b", 1, 0)], "unhashable"),
        ]:
            self.assertRaisesRegex(ValueError, message, TabularEnv, rows)

    def test_invalid_start_raises_with_cause(self):
        for start, message in [("end", "'end'"), ("x", "'x'"), ({"playing": 0.5}, "sums to 1")]:
            self.assertRaisesRegex(ValueError, message, TabularEnv, DICE, start)

    def test_input_above_limits_is_rejected_without_reading_all_rows(self):
        endless_rows = ((state, "go", state + 1, 1, 0) for state in itertools.count())
        self.assertRaisesRegex(ValueError, "states: .* 10,000", TabularEnv, endless_rows)
        self.assertRaisesRegex(ValueError, "5,000,000", TabularEnv, [None] * 5_000_001)

    def test_import_loads_no_optional_or_slow_module(self):
        code = "import sys, examples.mdp; print({'matplotlib', 'gymnasium'} & set(sys.modules))"
        self.assertEqual(self.run_successfully("-c", code), "set()\n")


class SamplingTest(CommandTest):
    def test_step_frequencies_match_probabilities(self):
        probabilities = [0.1, 0, 0.6, 0.3, 0]
        rows = [("a", "go", index, value, 0) for index, value in enumerate(probabilities)]
        env = TabularEnv([*DICE, *rows], start="a", seed=0)
        counts = Counter(state for state, _, _ in sample_steps(env, 2, 5000))
        self.assertEqual(set(counts), {0, 2, 3})
        for state, count in counts.items():
            self.assertAlmostEqual(count / 5000, probabilities[state], delta=0.03)

    def test_start_distribution_is_sampled_and_weights_optimum(self):
        env = TabularEnv(TWO_STATES, start={"s1": 0.25, "s2": 0.75}, seed=0)
        self.assertAlmostEqual([env.reset() for _ in range(4000)].count("s1"), 1000, delta=130)
        self.assertAlmostEqual(demo.AnswerKey(env, 0.95).optimum, -15 / 7 - 15)
        env.start = "s2"
        self.assertAlmostEqual(demo.AnswerKey(env, 0.95).optimum, -20)
        env.start_distribution = {"s1": 1}
        self.assertEqual(env.reset(), "s1")

    def test_step_with_unavailable_action_or_after_termination_raises(self):
        for env_class, action in itertools.product([TabularEnv, DoubledEnv], [1, 3, -1]):
            self.assertRaisesRegex(ValueError, "action", env_class(TWO_STATES).step, action)
        env = TabularEnv(DICE)
        env.step(1)
        self.assertRaisesRegex(ValueError, "reset", env.step, 0)

    def test_copies_continue_same_sequence_and_deep_copy_shares_table(self):
        env = TabularEnv(DICE, seed=1)
        sample_steps(env, 0, 1)
        copies = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
        self.assertIs(copies[0].table, env.table)
        expected = sample_steps(env, 0, 30)
        for env_copy in copies:
            self.assertEqual(sample_steps(env_copy, 0, 30), expected)


class OverrideTest(CommandTest):
    def assert_rewards_doubled(self, env, original_steps):
        expected = [(state, 2 * reward, done) for state, reward, done in original_steps]
        self.assertEqual(sample_steps(env, 0, 30), expected)
        self.assertAlmostEqual(demo.AnswerKey(env, 1).optimum, 24)

    def test_step_and_solver_follow_subclass_instance_and_class_overrides(self):
        original_steps = sample_steps(TabularEnv(DICE, seed=0), 0, 30)
        self.assert_rewards_doubled(DoubledEnv(DICE, seed=0), original_steps)
        transitions = TabularEnv.transitions
        env = TabularEnv(DICE, seed=0)
        env.transitions = lambda *pair: double_rewards(transitions(env, *pair))
        self.assert_rewards_doubled(env, original_steps)
        with mock.patch.object(
            TabularEnv, "transitions", lambda *args: double_rewards(transitions(*args))
        ):
            self.assert_rewards_doubled(TabularEnv(DICE, seed=0), original_steps)


class TrainingTest(CommandTest):
    def test_every_agent_learns_only_available_actions(self):
        for name, agent_class in AGENTS.items():
            with self.subTest(name):
                env = TabularEnv(TWO_STATES, seed=0)
                agent = agent_class(2, 3, seed=0)
                demo.train_agent(env, agent, 20, 20, verbose=False)
                self.assertEqual(demo.greedy_policy(agent)[1], 1)
                self.assertAlmostEqual(demo.grade(env, agent)["optimum"], -60 / 7)

    def test_experiment_is_independent_of_jobs_and_can_be_plotted(self):
        settings = {0.1: demo.Setting(agent={"gamma": 1}, training={"n_episodes": 50})}
        serial = demo.run_experiment(TabularEnv(DICE), settings, runs=2, jobs=1)
        parallel = demo.run_experiment(TabularEnv(DICE), settings, runs=2, jobs=2)
        self.assertEqual(demo.summarise(serial[0.1]), demo.summarise(parallel[0.1]))
        legend = demo.plot_comparison(serial, "alpha").legends[0]
        self.assertIn("V* = 12", [text.get_text() for text in legend.get_texts()])
