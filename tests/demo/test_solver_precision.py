"""Numerical precision of values and optimality tests, for gamma from 0 to 1."""

import math
import os
import random
import unittest
from unittest import mock

import numpy as np

import demo
from demo import GridWorld, QLearningAgent
from tests.support import oracles
from tests.support.commands import TransitionTableEnv, parse_arrows

RANDOM_ENV_COUNT = int(os.environ.get("RANDOM_WORLDS", 70))
GAMMAS = [0, 0.001, 0.1, 0.5, 0.9, 0.95, 0.999, 0.9999, 1, 1, 1]

DEFAULT_MAP = demo.map_rows(GridWorld())
LAKE_MAP = ["S...", ".T.T", "...T", "T..G"]
SHORTEST_POLICY = ">>>>>>>>>v" + "v" * 90
DETOUR_POLICY = "v>>>>>>>>v >^vvvvvvvv" + "v" * 80
LOOP_POLICY = "^" * 100
LAKE_POLICY = "v^^^ <.^. ^v<. .>v."
NEGATIVE_GOAL_KWARGS = {"step_reward": -0.001, "goal_reward": -10}
LAKE_KWARGS = {"slip": 0.2, "step_reward": 0}
CASES = [  # map, policy, gamma, env_kwargs, V(start), V*(start), is_optimal
    (DEFAULT_MAP, SHORTEST_POLICY, 0.95, {}, 40.648274192, 40.648274192, True),
    (DEFAULT_MAP, LOOP_POLICY, 0.2, {}, -0.125, -0.125, False),
    (DEFAULT_MAP, DETOUR_POLICY, 0.1, {}, -0.111111111, -0.111111111, False),
    (DEFAULT_MAP, SHORTEST_POLICY, 0.1, {}, -0.111111111, -0.111111111, True),
    (DEFAULT_MAP, LOOP_POLICY, 0.95, {"step_reward": 10}, 200, 200, True),
    (DEFAULT_MAP, SHORTEST_POLICY, 0.95, {"step_reward": 10}, 158.187966478, 200, False),
    (DEFAULT_MAP, LOOP_POLICY, 0, {}, -0.1, -0.1, True),
    (DEFAULT_MAP, LOOP_POLICY, 0.999, {}, -100, 96.627064475, False),
    (DEFAULT_MAP, LOOP_POLICY, 0.9999, {}, -1000, 98.131495252, False),
    (DEFAULT_MAP, LOOP_POLICY, 1, {}, -math.inf, 98.3, False),
    (DEFAULT_MAP, LOOP_POLICY, 1, {"step_reward": 0}, 0, 100, False),
    (["S..G"], "^^^.", 1, NEGATIVE_GOAL_KWARGS, -math.inf, -10.002, False),
    (LAKE_MAP, LAKE_POLICY, 1, LAKE_KWARGS, 99.539170507, 99.539170507, True),
]


def grade_policy(env, policy, gamma):
    agent = QLearningAgent(env.n_states, 4, gamma=gamma)
    agent.q_table = np.eye(4)[policy]
    return demo.grade(env, agent)


class EdgeCaseTest(unittest.TestCase):
    def test_grade_and_evaluate_policy_match_reference_cases(self):
        for rows, arrows, gamma, env_kwargs, value, optimum, is_optimal in CASES:
            with self.subTest(arrows=arrows[:20], gamma=gamma, env_kwargs=env_kwargs):
                env = GridWorld.from_text(rows, **env_kwargs)
                policy = parse_arrows(arrows)
                result = grade_policy(env, policy, gamma)
                values = demo.evaluate_policy(env, policy, gamma)
                actual = [result["start_value"], values[0], result["optimum"]]
                np.testing.assert_allclose(actual, [value, value, optimum], rtol=0, atol=1e-8)
                self.assertEqual(result["optimal"], is_optimal)
                self.assertGreaterEqual(result["gap"], 0)

    def test_is_optimal_distinguishes_detour_from_tie_until_underflow(self):
        for length, gamma in [(500, 0.1), (1500, 0.5), (60, 1e-9), (3, 1e-190)]:
            with self.assertRaisesRegex(ValueError, "too small"):
                demo.AnswerKey(GridWorld((2, length)), gamma)
        for length, gamma in [(500, 0.95), (280, 0.1), (900, 0.5), (30, 1e-9)]:
            with self.subTest(length=length, gamma=gamma):
                solution = demo.AnswerKey(GridWorld((2, length)), gamma)
                right_first = parse_arrows(">" * (length - 1) + "v" + ">" * length)
                down_first = parse_arrows("v" * length + ">" * length)
                detour = parse_arrows("v" + ">" * (length - 2) + "v" + ">^" + ">" * (length - 2))
                self.assertTrue(solution.is_optimal(right_first))
                self.assertTrue(solution.is_optimal(down_first))
                self.assertFalse(solution.is_optimal(detour))

    def test_policy_accumulating_gaps_below_tie_tolerance_is_not_optimal(self):
        rows = [
            "S..T..T.",
            ".T.TT...",
            "......T.",
            "........",
            "..TT....",
            "........",
            "........",
            "..T....G",
        ]
        env = GridWorld.from_text(rows, slip=0.1, step_reward=0, trap_reward=0, goal_reward=1)
        policy = demo.AnswerKey(env, 1).best.argmax(axis=1)
        result = grade_policy(env, policy, 1)
        self.assertFalse(result["optimal"])
        np.testing.assert_allclose([result["start_value"], result["optimum"]], [0, 1], atol=1e-9)

    def test_value_iteration_with_zero_reward_self_loop_does_not_overestimate(self):
        class DelayedPenaltyEnv(GridWorld):
            def transitions(self, state, action):
                if state == (0, 1):
                    return [(0.5, (0, 3), 10.0, True), (0.5, (0, 2), 0.0, False)]
                if state == (0, 2):
                    return [(1.0, (0, 3), -40.0, True)]
                return super().transitions(state, action)

        values = demo.value_iteration(DelayedPenaltyEnv((1, 4), step_reward=0), 1).max(axis=1)
        self.assertEqual(values.tolist(), [0, -15, -40, 0])

    def test_exit_and_cycle_with_equal_value_are_both_optimal(self):
        env = GridWorld.from_text("S . -10", step_reward=-1)  # -10 = -1 / (1 - 0.9), up to rounding
        for arrows in (">>.", "<<."):
            self.assertTrue(grade_policy(env, parse_arrows(arrows), 0.9)["optimal"])

    def test_evaluate_policy_with_rare_termination_is_exact_until_underflow(self):
        def evaluate_corridors(length):
            """Evaluate two chains that drift towards state 0, with terminal rewards 3 and 7."""
            last_state = 2 * length
            table = {0: [[(0.5, 1, 0, False), (0.5, 2, 0, False)]]}
            for state in range(1, last_state):
                table[state] = [[(0.9, max(state - 2, 0), 0, False), (0.1, state + 2, 0, False)]]
            table[last_state] = [[(0.9, last_state - 2, 0, False), (0.1, 0, 3, True)]]
            table[last_state - 1] = [[(0.9, last_state - 3, 0, False), (0.1, 0, 7, True)]]
            env = TransitionTableEnv(table)
            env.get_state_index = lambda state: last_state - state  # state 0 has the last index
            return demo.evaluate_policy(env, [0] * len(table), 1)

        self.assertAlmostEqual(evaluate_corridors(250)[-1], 5)
        self.assertRaisesRegex(ValueError, "too small", evaluate_corridors, 400)

    def test_evaluate_policy_with_drift_away_from_goal_matches_hitting_time(self):
        env = GridWorld((1, 25))
        env.transitions = lambda state, action: [
            env.move_outcome(0.95, state, 0, -1),
            env.move_outcome(0.05, state, 0, 1),
        ]
        expected_steps = sum(sum(19**power for power in range(col + 1)) / 0.05 for col in range(24))
        start_value = demo.evaluate_policy(env, [0] * 25, 1)[0]
        self.assertAlmostEqual(start_value / expected_steps, -0.1, delta=5e-13)

    def test_solver_with_oscillating_return_at_gamma_one_raises(self):
        table = {0: [[(1, 1, 1, False)], [(1, 0, 0, True)]], 1: [[(1, 0, -1, False)]] * 2}
        with self.assertRaisesRegex(ValueError, "undefined"):
            demo.AnswerKey(TransitionTableEnv(table), 1)


def is_every_gap_detectable(table, gamma):
    """Return whether the MDP is discounted and deterministic, with a constant step reward."""
    outcomes = [outcome for actions in table.values() for action in actions for outcome in action]
    step_rewards = {reward for _, _, reward, done in outcomes if not done}
    is_deterministic = {probability for probability, *_ in outcomes} <= {0, 1}
    return is_deterministic and len(step_rewards) == 1 and gamma < 0.99999


def sample_outcome(rng, probability, gamma):
    """Return a random outcome of a five-state MDP. At gamma=1, nonterminal rewards are <= 0."""
    next_state = rng.randrange(5)
    done = rng.random() < 0.15
    rewards = [0, 0, 0, -1.37]
    if done or gamma < 1:
        rewards += [5, 1]
    return probability, next_state, rng.choice(rewards), done


class FractionOracleTest(unittest.TestCase):
    def setUp(self):
        # With this block size, small MDPs also need several elimination blocks.
        self.enterContext(mock.patch.object(demo, "BLOCK_SIZE", 3))

    def assert_values_close(self, actual, expected, states, atol=1e-9):
        """Compare the array `actual` with the oracle's {state: Fraction} on `states`."""
        expected_floats = [oracles.FractionSolver.as_float(expected[state]) for state in states]
        np.testing.assert_allclose(actual[states], expected_floats, rtol=1e-10, atol=atol)

    def assert_matches_oracle(self, rng, env, table, gamma):
        """Check V* and perturbations of an optimal policy. Return the set of is_optimal results."""
        oracle = oracles.FractionSolver(table, gamma)
        optimal_policy, optimal_values = oracle.policy_iteration()
        if any(math.isinf(oracle.as_float(value)) for value in optimal_values.values()):
            self.assertRaisesRegex(ValueError, "unbounded|not finite", demo.AnswerKey, env, gamma)
            return set()

        states = list(table)
        solution = demo.AnswerKey(env, gamma)
        self.assert_values_close(solution.values, optimal_values, states)
        iterated_values = demo.value_iteration(env, gamma).max(axis=1)
        self.assert_values_close(iterated_values, optimal_values, states, atol=1e-6)

        optimum = optimal_values[solution.start]
        optimality_results = set()
        for change_count in (0, 1, 1, 3):
            policy = np.zeros(env.n_states, int)
            policy[states] = [optimal_policy[state] for state in states]
            random_actions = rng.choices(env.action_space, k=change_count)
            policy[rng.choices(states, k=change_count)] = random_actions
            expected = oracle.evaluate_policy(policy)
            self.assert_values_close(demo.evaluate_policy(env, policy, gamma), expected, states)
            gap = optimum - expected[solution.start]
            is_optimal = solution.is_optimal(policy)
            optimality_results.add(is_optimal)
            if gap == 0 or (gamma == 1 and gap < 1e-25):
                self.assertTrue(is_optimal, policy)
            elif gap > 1e-8 * (1 + abs(optimum)) or is_every_gap_detectable(table, gamma):
                self.assertFalse(is_optimal, policy)

        distributions = [[0.25] * 4, [0.5, 0, 0.1, 0.4], [0, 1, 0, 0]]
        stochastic_policy = [rng.choice(distributions) for _ in range(env.n_states)]
        actual = demo.evaluate_policy(env, stochastic_policy, gamma)
        self.assert_values_close(actual, oracle.evaluate_policy(stochastic_policy), states)
        return optimality_results

    def test_solvers_on_random_maps_match_oracle(self):
        rng = random.Random(1)
        optimality_results = set()
        for _ in range(RANDOM_ENV_COUNT):
            rows = oracles.generate_map(rng, 4)
            gamma = rng.choice([*GAMMAS, round(rng.random(), 2)])
            env_kwargs = {
                "slip": rng.choice([0, 0, 0, 0.2, 0.5, 1]),
                "step_reward": rng.choice([-1, -0.1, -0.001, 0, 0, 0.5]),
                "goal_reward": rng.choice([100, 1, -1, -10]),
                "trap_reward": rng.choice([-50, -10, -1, 0, 2]),
            }
            with self.subTest(rows=rows, gamma=gamma, **env_kwargs):
                env = GridWorld.from_text(rows, **env_kwargs)
                table = oracles.build_transition_table(rows, **env_kwargs)
                optimality_results |= self.assert_matches_oracle(rng, env, table, gamma)
        self.assertEqual(optimality_results, {True, False})

    def test_solvers_on_random_tabular_mdps_match_oracle(self):
        rng = random.Random(2)
        distributions = [[1], [1], [0.5, 0.5], [0.999, 0.001]]
        optimality_results = set()
        for _ in range(RANDOM_ENV_COUNT):
            gamma = rng.choice(GAMMAS)
            table = {state: [[], [], [], []] for state in range(5)}
            for actions in table.values():
                for outcomes in actions:
                    for probability in rng.choice(distributions):
                        outcomes.append(sample_outcome(rng, probability, gamma))
            with self.subTest(table=table, gamma=gamma):
                env = TransitionTableEnv(table)
                optimality_results |= self.assert_matches_oracle(rng, env, table, gamma)
        self.assertEqual(optimality_results, {True, False})
