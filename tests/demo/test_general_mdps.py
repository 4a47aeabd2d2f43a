"""Solving, training and grading of finite MDPs that are not grids."""

import json
import math
import os
import random
import re
import unittest
from dataclasses import dataclass
from itertools import product
from types import SimpleNamespace
from unittest import mock

import numpy as np

import demo
from examples.agents import AGENTS, DynaQAgent, ExpectedSarsaAgent
from examples.changing_maze import DynaQPlusAgent
from examples.mdp import TabularEnv
from examples.worlds import CornersWorld
from tests.support import oracles
from tests.support.commands import TransitionTableEnv, call_and_capture

RANDOM_ENV_COUNT = int(os.environ.get("RANDOM_WORLDS", 120))
TWO_EXITS = {0: [[(1, 0, 1, True)]], 1: [[(1, 1, 5, True)]]}
DICE_GAME = {0: [[(2 / 3, 0, 4, False), (1 / 3, 0, 4, True)], [(1, 0, 10, True)]]}
# Every reward is negative, so an unavailable action with value 0 would win each maximum.
RESTRICTED = {
    0: [[], [(1, 1, -1, False)], [(1, 0, -9, True)]],
    1: [[], [], [(0.5, 2, -1, False), (0.5, 2, -3, True)]],
    2: [[(1, 0, -2, True)], [], [(1, 0, -1, False)]],
}


class SampledEnv(TransitionTableEnv):
    """A transition table with `reset` and `step`. It has no attribute `state`."""

    start_distribution = None

    def __init__(self, table):
        super().__init__(table)
        self.reseed(0)

    def reseed(self, seed):
        self.rng = random.Random(seed)

    def reset(self):
        distribution = self.start_distribution or {self.start: 1}
        (self.position,) = self.rng.choices(list(distribution), distribution.values())
        return self.position

    def step(self, action):
        outcomes = self.table[self.position][action]
        (outcome,) = self.rng.choices(outcomes, [outcome[0] for outcome in outcomes])
        self.position = outcome[1]
        return outcome[1:]


def make_agent(env, policy, gamma):
    agent = demo.QLearningAgent(env.n_states, len(env.action_space), gamma=gamma)
    agent.q_table = np.eye(agent.n_actions)[policy]
    return agent


def generate_table(rng):
    """Return a random MDP with per-state action sets and rewards of both signs."""
    state_count = rng.randint(1, 4)
    termination_probability = rng.choice([0, 0.2, 0.4])
    table = {state: [[], [], []] for state in range(state_count)}
    for actions in table.values():
        for outcomes in rng.sample(actions, rng.randint(1, 3)):
            for probability in rng.choice([[1], [1], [0.5, 0.5], [0.9, 0.05, 0.05]]):
                reward = rng.choice([0, 0, 0, -1, -1, -3, 1, 2])
                done = rng.random() < termination_probability
                outcomes.append((probability, rng.randrange(state_count), reward, done))
    return table


def replace_rewards_by_magnitudes(table):
    """Return `table` with the absolute expected reward on each outcome."""
    result = {state: [] for state in table}
    for state, actions in table.items():
        for outcomes in actions:
            reward = abs(sum(oracles.to_fraction(outcome[0]) * outcome[2] for outcome in outcomes))
            result[state].append(
                [(p, successor, reward, done) for p, successor, _, done in outcomes]
            )
    return result


class RandomMDPTest(unittest.TestCase):
    def assert_matches_enumeration(self, rng, table, gamma):
        """Compare with all deterministic policies, evaluated in fractions. Return the case type."""
        oracle = oracles.FractionSolver(table, gamma)
        unsigned_oracle = oracles.FractionSolver(replace_rewards_by_magnitudes(table), gamma)
        action_sets = [[a for a in range(3) if table[state][a]] for state in table]
        values = {}
        oscillates = {}
        for policy in product(*action_sets):
            exact = oracle.evaluate_policy(policy).values()
            values[policy] = np.array([oracle.as_float(value) for value in exact])
            magnitudes = unsigned_oracle.evaluate_policy(policy).values()
            is_endless = np.isinf([oracle.as_float(value) for value in magnitudes])
            oscillates[policy] = is_endless & np.isfinite(values[policy])
        optimum = np.max(list(values.values()), axis=0)
        env = SampledEnv(table)
        env.start_distribution = {0: 0.25, len(table) - 1: 0.75} if len(table) > 1 else None
        try:
            solution = demo.AnswerKey(env, gamma)
        except demo.InputError as error:
            case = re.search("unbounded|undefined|not finite", str(error))[0]
            has_oscillation = np.any(list(oscillates.values()))
            is_justified = {
                "unbounded": np.isposinf(optimum).any(),
                "undefined": has_oscillation,
                "not finite": has_oscillation or np.isinf(optimum).any(),
            }
            self.assertTrue(is_justified[case], error)
            return case
        np.testing.assert_allclose(solution.values, optimum, rtol=1e-10, atol=1e-10)
        iterated = demo.value_iteration(env, gamma).max(axis=1)
        np.testing.assert_allclose(iterated, optimum, rtol=1e-10, atol=1e-6)
        for policy in rng.sample(list(values), min(4, len(values))):
            expected = np.where(oscillates[policy], np.nan, values[policy])
            actual = demo.evaluate_policy(env, policy, gamma)
            np.testing.assert_allclose(actual, expected, rtol=1e-10, atol=1e-10)
            result = demo.compute_grade(env, make_agent(env, list(policy), gamma), None, solution)
            is_optimal = np.isclose(expected, optimum, rtol=1e-10, atol=1e-10)
            self.assertEqual(result["optimal_states"], is_optimal.sum(), policy)
            self.assertEqual(result["optimal"], is_optimal[0] and is_optimal[-1], policy)
            expected_mean = 0.25 * expected[0] + 0.75 * expected[-1]
            np.testing.assert_allclose(result["start_value"], expected_mean, 1e-10, 1e-10)
        return "solved"

    def test_solver_on_random_mdps_matches_policy_enumeration(self):
        self.enterContext(
            mock.patch.object(demo, "MIN_CHECK_STEPS", 90)
        )  # `step` is not under test
        rng = random.Random(0)
        cases = set()
        for _ in range(RANDOM_ENV_COUNT):
            table = generate_table(rng)
            gamma = rng.choice([0, 0.5, 0.95, 0.9999, 1, 1, 1, 1])
            front_width = rng.choice([0, demo.MAX_FRONT_WIDTH])  # 0 selects the iterative method
            with (
                self.subTest(table=table, gamma=gamma, front_width=front_width),
                mock.patch.object(demo, "MAX_FRONT_WIDTH", front_width),
            ):
                cases.add(self.assert_matches_enumeration(rng, table, gamma))
        self.assertLessEqual({"solved", "unbounded", "not finite"}, cases)

    def test_solver_with_uneven_outcome_counts_matches_linear_solve(self):
        rng = np.random.default_rng(0)
        state_count = 700
        for gamma, exit_probability in [(0.99, 0), (0.9999, 0), (0.9999, 0.01), (1, 0.01)]:
            table = {}
            for state in range(state_count):
                table[state] = [[], []]
                for outcomes in table[state]:
                    count = state_count if state % 200 == 0 else 3
                    for successor in rng.choice(state_count, count, replace=False).tolist():
                        done = state % 50 == 1 and rng.random() < 100 * exit_probability
                        reward = rng.normal(-5 if gamma == 1 else 0)
                        outcomes.append((1 / count, successor, reward, done))
            q_table = demo.value_iteration(TransitionTableEnv(table), gamma)
            policy = q_table.argmax(axis=1)
            matrix = np.zeros((2, state_count, state_count))
            rewards = np.zeros((2, state_count))
            for state, action in product(table, range(2)):
                for probability, successor, reward, done in table[state][action]:
                    rewards[action, state] += probability * reward
                    matrix[action, state, successor] += probability * (not done)
            taken = (policy, np.arange(state_count))
            expected = np.linalg.solve(np.eye(state_count) - gamma * matrix[taken], rewards[taken])
            actual = demo.evaluate_policy(TransitionTableEnv(table), policy, gamma)
            np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-7)
            expected_q = rewards + gamma * matrix @ expected
            np.testing.assert_allclose(q_table, expected_q.T, rtol=0, atol=1e-6)


class PrecisionTest(unittest.TestCase):
    def test_answer_key_near_gamma_one_keeps_zero_value_exact(self):
        table = {
            0: [[(1, 0, 0, False)]],
            1: [[(1, 0, -1, False)]],
            2: [[(0.5, 1, -1, False), (0.5, 1, 0, False)]],
        }
        values = demo.AnswerKey(TransitionTableEnv(table), 0.9999).values
        self.assertEqual(values.tolist(), [0, -1, -0.5 - 0.9999])


class StartStateTest(unittest.TestCase):
    def test_answer_key_uses_start_and_not_first_state(self):
        env = SampledEnv(TWO_EXITS)
        env.start = 1
        self.assertEqual(demo.AnswerKey(env, 0.9).optimum, 5)

    def test_grade_with_edited_start_distribution_ignores_stale_key(self):
        env = SampledEnv(TWO_EXITS)
        solution = demo.AnswerKey(env, 0.9)
        env.start_distribution = {0: 0.75, 1: 0.25}
        result = demo.grade(env, make_agent(env, [0, 0], 0.9), key=solution)
        self.assertEqual(result["optimum"], 2)
        self.assertIn("optimal from every start state", demo.verdict(result))

    def test_answer_key_with_missing_or_invalid_start_raises(self):
        with mock.patch.object(TransitionTableEnv, "start", property()):
            env = TransitionTableEnv(TWO_EXITS)
            self.assertRaisesRegex(ValueError, "start_distribution", demo.AnswerKey, env, 0.9)
            self.assertEqual(demo.value_iteration(env, 0.9).tolist(), [[1], [5]])
        for distribution, message in [
            ({0: 0.5}, "sums to 1"),
            ({0: -1, 1: 2}, "sums to 1"),
            ([0.5, 0.5], "must be a dict"),
            ({7: 1}, "start state 7"),
        ]:
            env.start_distribution = distribution
            self.assertRaisesRegex(ValueError, message, demo.AnswerKey, env, 0.9)


class ActionSetTest(unittest.TestCase):
    def test_solvers_exclude_unavailable_action(self):
        env = TransitionTableEnv({0: [[], [(1, 0, -5, True)]]})
        self.assertEqual(demo.plain_value_iteration(env, 0.9), {0: -5})
        self.assertEqual(demo.value_iteration(env, 0.9).tolist(), [[-math.inf, -5]])
        for policy in ([0], [[0.5, 0.5]]):
            self.assertRaisesRegex(ValueError, "state 0", demo.evaluate_policy, env, policy, 0.9)

    def test_every_agent_learns_with_available_actions_only(self):
        for agent_class in [*AGENTS.values(), DynaQPlusAgent]:
            with self.subTest(agent_class.__name__):
                setting = demo.Setting(agent_class, {"gamma": 1}, {"n_episodes": 1000})
                # SampledEnv.step raises for an unavailable action.
                (run,) = demo.run_experiment(SampledEnv(RESTRICTED), {0: setting}, 1)[0]
                self.assertAlmostEqual(run["optimum"], -4)
                self.assertTrue(run["optimal"])
                self.assertAlmostEqual(run["estimate"], -4, delta=1.5)

    def test_exploration_is_uniform_over_available_actions(self):
        agent = ExpectedSarsaAgent(3, 3, epsilon_decay=1, seed=0)
        demo.train_agent(SampledEnv(RESTRICTED), agent, 1, verbose=False)
        counts = np.bincount([agent.choose_action(2) for _ in range(4000)])
        self.assertEqual(counts[1], 0)
        self.assertAlmostEqual(counts[0], 2000, delta=160)  # five standard deviations
        agent.q[2, [0, 2]] = [-2, -6]
        self.assertEqual(agent.future_value(2), -4)

    def test_train_agent_after_edit_uses_new_action_sets(self):
        for agent_class in (demo.QLearningAgent, DynaQAgent):
            env = SampledEnv({0: [[], [(1, 0, -5, True)]]})
            agent = agent_class(1, 2, seed=0)
            demo.train_agent(env, agent, 50, verbose=False)
            env.table = {0: [[(1, 0, -7, True)], []]}
            demo.train_agent(env, agent, 300, verbose=False)
            np.testing.assert_allclose(agent.q, [[-7, -math.inf]])

    def test_q_table_from_json_restores_unavailable_actions(self):
        agent = demo.QLearningAgent(1, 2)
        agent.q_table = json.loads(demo.to_json({"q": np.array([[-math.inf, 3]])}))["q"]
        self.assertEqual(agent.q.tolist(), [[-math.inf, 3]])

    def test_grid_with_blocked_actions_removed_is_trained_graded_and_plotted(self):
        class NoBumpWorld(demo.GridWorld):
            def transitions(self, state, action):
                outcomes = super().transitions(state, action)
                return [] if outcomes[0][1] == state else outcomes

        env = NoBumpWorld(3, seed=0)
        agent = demo.QLearningAgent(9, 4, seed=0)
        history = demo.train_agent(env, agent, 300, verbose=False)
        self.assertTrue(demo.grade(env, agent, history)["optimal"])
        for plot in demo.RUN_FIGURES.values():
            self.assertTrue(demo.encode_figure(plot(env, agent, history)).startswith(b"\x89PNG"))


class UndiscountedTest(unittest.TestCase):
    def test_answer_key_with_positive_rewards_and_finite_values_solves(self):
        self.assertAlmostEqual(demo.AnswerKey(SampledEnv(DICE_GAME), 1).optimum, 12)

    def test_unbounded_error_names_state_on_cycle(self):
        table = {
            0: [[(1, 1, 9, False)], [(1, 0, 0, True)]],
            1: [[(1, 2, 0, False)], [(1, 0, 0, True)]],
            2: [[(1, 2, 0.001, False)], [(1, 0, 0, True)]],
        }
        with self.assertRaisesRegex(ValueError, "unbounded, because state 2 "):
            demo.value_iteration(TransitionTableEnv(table), 1)

    def test_oscillating_cycle_below_exit_value_is_solved(self):
        table = {0: [[(1, 1, 1, False)], [(1, 0, 5, True)]], 1: [[(1, 0, -1, False)], []]}
        solution = demo.AnswerKey(TransitionTableEnv(table), 1)
        self.assertEqual(solution.values.tolist(), [5, 4])
        self.assertFalse(solution.is_optimal(np.array([0, 0])))

    def test_policy_iteration_from_nonterminating_policy_converges(self):
        model = demo.read_model(CornersWorld())
        *_, (_, values) = demo.policy_iteration(model, np.eye(4)[[0] * 16], 1)
        np.testing.assert_allclose(values[:4], [0, -1, -2, -3])


class InvalidEnvTest(unittest.TestCase):
    def test_solvers_with_invalid_transitions_name_state_action_and_cause(self):
        for outcomes, message in [
            ([(0.333, 0, 1, True)] * 3, r"transitions\(0, 1\): probabilities sum to 0.999,"),
            ([(-1, 0, 1, True), (2, 0, 1, True)], r"transitions\(0, 1\): a probability is -1"),
            ([(1, 0, math.nan, True)], r"transitions\(0, 1\): a reward is nan"),
            ([(1, 0, "one", True)], r"transitions\(0, 1\) returned"),
            ([(1, 0, 1)], r"transitions\(0, 1\) returned"),
            ([None], r"transitions\(0, 1\) returned \[None\]"),
            (None, r"transitions\(0, 1\) returned None"),
            ([(1, 1, 0, False)], "state 1 has no available action"),
        ]:
            env = TransitionTableEnv({0: [[(1, 0, 0, True)], outcomes], 1: [[], []]})
            for solve in (demo.plain_value_iteration, demo.value_iteration, demo.AnswerKey):
                self.assertRaisesRegex(demo.InputError, message, solve, env, 0.9)

    def test_answer_key_with_nonstandard_action_space_raises(self):
        env = SampledEnv(DICE_GAME)
        for env.action_space in [(-1, 1), [1, 0], SimpleNamespace(n=2)]:
            self.assertRaisesRegex(ValueError, "action_space must be", demo.AnswerKey, env, 0.9)

    def test_answer_key_with_errors_that_cancel_across_actions_raises(self):
        class SwappedEnv(SampledEnv):
            def step(self, action):
                return super().step(1 - action)

        outcomes = [[(p, 0, 1, True), (1 - p, 0, 0, True)] for p in (0.8, 0.2)]
        self.assertRaisesRegex(
            demo.NoExactAnswer, "times", demo.AnswerKey, SwappedEnv({0: outcomes}), 1
        )

    def test_policy_iteration_with_env_or_wrong_shape_raises(self):
        env = demo.GridWorld(2)
        for model, policy, message in [
            (env, np.eye(4), "read_model"),
            (demo.read_model(env), np.eye(3), r"shape \(3, 3\)"),
        ]:
            self.assertRaisesRegex(ValueError, message, demo.policy_iteration, model, policy, 0.9)

    def test_train_agent_with_state_index_beyond_table_raises(self):
        counter = {state: [[(1, state + 1, 0, False)]] for state in range(9)}
        env = SampledEnv(counter)
        env.n_states = 3
        env.states = lambda: [0]
        agent = demo.QLearningAgent(3, 1)
        self.assertRaisesRegex(demo.InputError, "index 3", demo.train_agent, env, agent)
        del env.action_space, env.n_states  # now the model is not read before training
        self.assertRaisesRegex(demo.InputError, "index 3", demo.train_agent, env, agent)

    def test_grade_without_settable_state_detects_mismatch_in_random_episodes(self):
        class PenaltyEnv(SampledEnv):
            def step(self, action):
                penalty = self.position == 2
                next_state, reward, done = super().step(action)
                return next_state, reward - penalty, done

        with self.assertRaisesRegex(demo.NoExactAnswer, "in state 2"):
            demo.AnswerKey(PenaltyEnv(RESTRICTED), 0.9)

    def test_answer_key_with_reset_that_ignores_start_distribution_raises(self):
        env = SampledEnv(TWO_EXITS)
        env.start_distribution = {0: 0.5, 1: 0.5}
        env.reset = lambda: 0
        self.assertRaisesRegex(demo.NoExactAnswer, "reset", demo.AnswerKey, env, 0.9)
        env.start_distribution = {0: 1}
        env.reset = lambda: int(env.rng.random() < 0.05)
        self.assertRaisesRegex(demo.NoExactAnswer, "excludes", demo.AnswerKey, env, 0.9)

    def test_wrapper_that_overrides_transitions_is_solved_with_its_own_dynamics(self):
        class Wrapper:
            def __getattr__(self, name):
                return getattr(grid, name)

            def transitions(self, state, action):
                return [(1, state, 3, True)]

        grid = demo.GridWorld(2)
        self.assertEqual(demo.value_iteration(Wrapper(), 0.9)[0].tolist(), [3] * 4)


class EnvAttributeTest(unittest.TestCase):
    def test_train_agent_with_members_of_another_interface_trains(self):
        for name, value in [("states", [0]), ("action_space", SimpleNamespace(n=2))]:
            env = SampledEnv(DICE_GAME)
            setattr(env, name, value)
            history = demo.train_agent(env, demo.QLearningAgent(1, 2, seed=0), 3, verbose=False)
            self.assertEqual(len(history["episode_rewards"]), 3)

    def test_run_experiment_with_states_hashed_by_identity_grades(self):
        first = object()
        env = TabularEnv([(first, "go", object(), 1, 5)])
        (run,) = demo.run_experiment(env, {0: demo.Setting(training={"n_episodes": 3})}, 1)[0]
        self.assertEqual(run["optimum"], 5)

    def test_answer_key_with_state_that_only_mirrors_position_solves(self):
        class MirrorEnv(SampledEnv):
            def reset(self):
                self.state = super().reset()
                return self.state

            def step(self, action):
                self.state, reward, done = super().step(action)
                return self.state, reward, done

        self.assertAlmostEqual(demo.AnswerKey(MirrorEnv(RESTRICTED), 1).optimum, -4)

    def test_answer_key_with_view_or_module_attribute_solves(self):
        env = demo.GridWorld((1, 2), slip=0.1)
        env.terminal_rewards = env.terminals
        env.keys = env.exits.keys()
        env.rng = random
        self.assertAlmostEqual(demo.AnswerKey(env, 0).optimum, 89.99)

    def test_answer_key_with_open_file_names_attribute_and_keeps_it(self):
        env = demo.GridWorld((1, 2))
        with open(os.devnull, "w") as env.log_file:
            self.assertRaisesRegex(ValueError, "'log_file'", demo.AnswerKey, env, 0.9)
            self.assertFalse(env.log_file.closed)

    def test_run_experiment_with_equal_dataclass_envs_keeps_them_apart(self):
        @dataclass
        class DataclassWorld(demo.GridWorld):
            length: int = 2

            def __post_init__(self):
                super().__init__((1, self.length))

        edited = DataclassWorld()
        edited.goal_reward = 7
        training = {"n_episodes": 5}
        settings = {
            name: demo.Setting(training=training, env=env)
            for name, env in [("default", DataclassWorld()), ("edited", edited)]
        }
        results = demo.run_experiment(DataclassWorld(), settings, 1)
        self.assertEqual([runs[0]["optimum"] for runs in results.values()], [100, 7])


class ReportTest(unittest.TestCase):
    def test_report_of_non_grid_env_lists_terminal_outcomes(self):
        env = SampledEnv(DICE_GAME)
        agent = make_agent(env, [0], 1)
        result = demo.grade(env, agent) | {"max_steps": 2}
        report = call_and_capture(demo.print_grade, env, agent, result)[1]
        self.assertRegex(
            report, "terminal state 0 +0.555556 +1.000000\n *truncated.* +0.444444 +0.0"
        )
