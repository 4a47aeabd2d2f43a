"""The companion's learners. Each update rule is recomputed from a log of the transitions."""

import unittest
from collections import defaultdict
from itertools import pairwise

from examples.gridworld import (
    LEARNERS,
    GridWorld,
    Settings,
    evaluate,
    monte_carlo,
    q_learning,
    sarsa,
)
from tests.support.oracles import WALL_MAP, compute_values_from_distances


class RecordingEnv:
    """An environment that exposes only `reset` and `step`, and logs each transition."""

    def __init__(self, **settings):
        env = GridWorld(**settings)
        self.log = []
        states = []

        def reset(rng):
            self.log.append([])
            states.append(env.reset(rng))
            return states[-1]

        def step(action):
            outcome = env.step(action)
            self.log[-1].append((states[-1], action, *outcome[:3]))
            states.append(outcome[0])
            return outcome

        self.reset = reset
        self.step = step


class UpdateRuleTest(unittest.TestCase):
    SETTINGS = {"alpha": 0.3, "gamma": 0.9, "epsilon": 0.5, "episodes": 20}

    def setUp(self):
        self.expected_q = defaultdict(lambda: [0.0] * 4)

    def update_expected_q(self, state, action, target):
        self.expected_q[state][action] += 0.3 * (target - self.expected_q[state][action])

    def assert_q_table_matches(self, learner):
        self.assertGreater(len(self.expected_q), 10)
        for state, row in self.expected_q.items():
            for action in range(4):
                self.assertAlmostEqual(learner.q_table[state][action], row[action])

    def test_q_learning_with_truncation_bootstraps_from_max_q(self):
        env = RecordingEnv(max_steps=15)
        learner = q_learning(env, **self.SETTINGS)
        self.assertEqual({episode["truncated"] for episode in learner.episodes}, {True, False})
        for state, action, next_state, reward, terminated in sum(env.log, []):
            next_value = 0 if terminated else max(self.expected_q[next_state])
            self.update_expected_q(state, action, reward + 0.9 * next_value)
        self.assert_q_table_matches(learner)

    def test_sarsa_full_episodes_bootstraps_from_next_action_taken(self):
        env = RecordingEnv(max_steps=10**6)
        learner = sarsa(env, **self.SETTINGS)
        for episode in env.log:
            for (state, action, next_state, reward, _), (_, next_action, *_) in pairwise(episode):
                self.update_expected_q(
                    state, action, reward + 0.9 * self.expected_q[next_state][next_action]
                )
            self.update_expected_q(*episode[-1][:2], 1)
        self.assert_q_table_matches(learner)

    def test_monte_carlo_with_truncation_uses_first_visit_returns(self):
        env = RecordingEnv(max_steps=30)
        learner = monte_carlo(env, **self.SETTINGS)
        self.assertEqual({episode["truncated"] for episode in learner.episodes}, {True, False})
        for episode in env.log:
            pairs = [transition[:2] for transition in episode]
            for pair in set(pairs):
                rewards = [transition[3] for transition in episode[pairs.index(pair) :]]
                self.update_expected_q(
                    *pair, sum(0.9**k * reward for k, reward in enumerate(rewards))
                )
        self.assert_q_table_matches(learner)

    def test_episode_log_after_training_matches_transitions(self):
        env = RecordingEnv(max_steps=15)
        learner = sarsa(env, **self.SETTINGS)
        for logged, transitions in zip(learner.episodes, env.log, strict=True):
            terminated = transitions[-1][4]
            expected = {
                "steps": len(transitions),
                "return": sum(transition[3] for transition in transitions),
                "terminated": terminated,
                "truncated": not terminated,
            }
            self.assertEqual(logged, expected)


class TrainingTest(unittest.TestCase):
    def test_q_learning_several_seeds_finds_all_shortest_paths(self):
        for seed in range(5):
            learner = q_learning(GridWorld(), seed=seed)
            self.assertEqual(evaluate(learner.env, learner.policy)["shortest"], 13)
            self.assertAlmostEqual(learner.values[0, 0], -3.7506, delta=5e-6)

    def test_q_learning_short_max_steps_converges_to_optimal_values(self):
        learner = q_learning(GridWorld(max_steps=8, random_starts=True), epsilon=1)
        for cell, value in compute_values_from_distances(WALL_MAP, 0.95).items():
            self.assertAlmostEqual(learner.values[cell], value, delta=5e-5)

    def test_sarsa_at_truncation_bootstraps(self):
        learner = sarsa(GridWorld((1, 3), max_steps=1), alpha=1, gamma=0.5, epsilon=1, episodes=200)
        # Action 0 (up) is blocked. If truncation were termination, its value would be -1.
        self.assertLessEqual(learner.q_table[0, 0][0], -1.5)

    def test_learners_same_seed_give_same_run(self):
        for algorithm in LEARNERS.values():
            first, repeated, other = (
                algorithm(GridWorld(random_starts=True), episodes=20, seed=s) for s in (1, 1, 2)
            )
            self.assertEqual((first.q_table, first.episodes), (repeated.q_table, repeated.episodes))
            self.assertNotEqual(first.episodes, other.episodes)

    def test_select_action_tied_values_samples_every_action(self):
        env = RecordingEnv(max_steps=1)
        for seed in range(60):
            q_learning(env, epsilon=0, episodes=1, seed=seed)
        self.assertEqual({episode[0][1] for episode in env.log}, {0, 1, 2, 3})

    def test_q_learning_invalid_setting_names_parameter(self):
        for name, value in {"alpha": 0, "gamma": 2, "epsilon": float("nan"), "episodes": 0}.items():
            self.assertRaisesRegex(ValueError, name, q_learning, GridWorld(), **{name: value})

    def test_settings_episodes_above_limit_raises(self):
        self.assertEqual(Settings(episodes=1_000_000).episodes, 1_000_000)
        self.assertRaisesRegex(ValueError, "episodes", Settings, episodes=1_000_001)
