"""value_iteration and evaluate_policy against textbook values, arithmetic and a linear solver."""

import random
import unittest
from types import SimpleNamespace

import numpy as np

from demo import GridWorld, evaluate_policy, plain_value_iteration, value_iteration
from tests.support import oracles
from tests.support.commands import MAPS


def compute_value_grid(env, gamma):
    """Return V*, indexed [row, col]."""
    return value_iteration(env, gamma).max(axis=1).reshape(env.shape)


def assert_close(actual, expected, context="", tolerance=1e-6):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, err_msg=str(context))


def generate_envs(rng, count, step_rewards):
    """Yield (rows, env_kwargs, env) for `count` random maps."""
    for _ in range(count):
        env_kwargs = {
            "slip": rng.choice([0, 0, 0.2, 2 / 3, rng.random()]),
            "step_reward": rng.choice(step_rewards),
            "goal_reward": rng.choice([100, 1, -1]),
            "trap_reward": rng.choice([-50, -1, 0, 2]),
        }
        rows = oracles.generate_map(rng)
        yield rows, env_kwargs, GridWorld.from_text("\n".join(rows), **env_kwargs)


def make_russell_norvig_env():
    text = (MAPS / "russell-norvig.txt").read_text()
    return GridWorld.from_text(text, slip=0.2, step_reward=-0.04)


class KnownValuesTest(unittest.TestCase):
    def test_value_iteration_on_default_env_matches_known_values(self):
        expected = -0.1 * sum(0.95**step for step in range(17)) + 100 * 0.95**17
        assert_close(compute_value_grid(GridWorld(), 0.95)[0, 0], expected)
        assert_close(compute_value_grid(GridWorld(slip=0.2), 0.95)[0, 0], 32.594147)

    def test_value_iteration_counts_terminal_reward_once(self):
        env = GridWorld((1, 4), step_reward=-1, goal_reward=10)
        assert_close(compute_value_grid(env, 0.9), [[6.2, 8, 10, 0]])
        assert_close(value_iteration(env, 0.9)[2], [8, 8, 6.2, 10])

    def test_value_iteration_matches_russell_norvig(self):
        expected = [
            [0.851558, 0.907808, 0.957808, 0],
            [0.801558, 0, 0.700274, 0],
            [0.745308, 0.695308, 0.651416, 0.427925],
        ]
        assert_close(compute_value_grid(make_russell_norvig_env(), 1), expected)

    def test_start_value_plus_step_reward_matches_state_reward_editions(self):
        # Editions of Russell and Norvig that use R(s) also count the start state's reward.
        values = compute_value_grid(make_russell_norvig_env(), 1)
        self.assertAlmostEqual(values[2, 0] - 0.04, 0.705, delta=5e-4)

    def test_value_iteration_with_delayed_exit_rewards_matches_cs188(self):
        def convert_exit_reward(reward):
            """CS188 gives an exit's reward one step later: return step_reward + gamma * reward."""
            return f"{0 + 0.9 * reward:+g}"

        rows = [
            ". . . . .",
            ". # . . .",
            f". # {convert_exit_reward(1)} # {convert_exit_reward(10)}",
            "S . . . .",
            f"{convert_exit_reward(-10)} " * 5,
        ]
        env = GridWorld.from_text(rows, slip=0.2, step_reward=0)
        self.assertAlmostEqual(compute_value_grid(env, 0.9)[3, 0], 2.9289, delta=5e-5)

    def test_value_iteration_matches_sutton_barto_example_4_1(self):
        env = GridWorld(4, start=(3, 0), goal=[(0, 0), (3, 3)], step_reward=-1, goal_reward=-1)
        distances = [[0, 1, 2, 3], [1, 2, 3, 2], [2, 3, 2, 1], [3, 2, 1, 0]]
        assert_close(-compute_value_grid(env, 1), distances)

    def test_evaluate_policy_includes_unreachable_states(self):
        # Exercise 4.2 of Sutton and Barto asks for the value of such a state.
        env = GridWorld.from_text("SG.", step_reward=-1, goal_reward=-1)
        assert_close(evaluate_policy(env, np.full((3, 4), 0.25), 1), [-4, 0, -4])

    def test_value_iteration_on_slippery_frozenlake_matches_known_value(self):
        text = (MAPS / "frozenlake-4x4.txt").read_text()
        env = GridWorld.from_text(text, slip=2 / 3, step_reward=0, goal_reward=1, trap_reward=0)
        assert_close(compute_value_grid(env, 0.99)[0, 0], 0.542025932)

    def test_solvers_accept_non_grid_mdp_and_validate_probabilities(self):
        outcomes = [  # V = 2 + 0.5 * gamma * V
            (0.25, 0, 1.0, False),
            (0.25, 0, 1.0, False),
            (0.5, 0, 3.0, True),
        ]
        env = SimpleNamespace(n_states=1, action_space=[0], states=lambda: [0], get_state_index=int)
        env.transitions = lambda state, action: outcomes
        assert_close(value_iteration(env, 0.8), [[2 / 0.6]])
        assert_close(evaluate_policy(env, [0], 0.4), [2.5])
        outcomes.pop()
        self.assertRaisesRegex(ValueError, "sum to 0.5, expected 1", value_iteration, env, 1)


class RandomEnvTest(unittest.TestCase):
    def test_value_iteration_matches_linear_solver(self):
        rng = random.Random(1)
        for rows, env_kwargs, env in generate_envs(rng, 200, [-1, -0.04, 0, 0.5]):
            gammas = [0, 0.2, 0.9, 0.99, rng.random()]
            if env.step_reward < 0:
                gammas += [0.9999, 1]
            gamma = rng.choice(gammas)
            oracle = oracles.LinearSolver(rows, gamma, **env_kwargs)
            expected = np.zeros((env.n_states, 4))
            expected[oracle.indices] = oracle.compute_optimal_q()
            assert_close(value_iteration(env, gamma), expected, (rows, env_kwargs, gamma))

    def test_plain_value_iteration_matches_vectorized_solver(self):
        rng = random.Random(4)
        for rows, env_kwargs, env in generate_envs(rng, 25, [-1, 0, 0.5]):
            gamma = rng.choice([0, 0.5, 0.8])
            actual = plain_value_iteration(env, gamma, sweeps=100)
            value_grid = compute_value_grid(env, gamma)
            expected = [value_grid[cell] for cell in env.states()]
            assert_close(list(actual.values()), expected, (rows, env_kwargs))

    def test_value_iteration_at_gamma_one_with_zero_step_reward_matches_discounted_limit(self):
        for rows, env_kwargs, env in generate_envs(random.Random(2), 60, [0]):
            # At gamma=1 the Bellman equations have no unique solution.
            oracle = oracles.LinearSolver(rows, 1 - 1e-9, **env_kwargs)
            actual = value_iteration(env, 1)[oracle.indices]
            assert_close(actual, oracle.compute_optimal_q(), (rows, env_kwargs), tolerance=1e-3)

    def test_evaluate_policy_matches_linear_solver(self):
        rng = random.Random(3)
        for rows, env_kwargs, env in generate_envs(rng, 100, [-1, 0, 0.5]):
            gamma = rng.choice([0, 0.5, 0.95, 0.99])
            policy = np.array(rng.choices(range(4), k=env.n_states))
            expected = np.zeros(env.n_states)
            # The oracle solves only reachable cells, so restart it from each unsolved cell.
            for row, col in oracles.find_cells(rows, "S."):
                if not expected[row * env.cols + col]:
                    grid = [list(line.replace("S", ".")) for line in rows]
                    grid[row][col] = "S"
                    oracle = oracles.LinearSolver(grid, gamma, **env_kwargs)
                    one_hot_policy = np.eye(4)[:, policy[oracle.indices]]
                    expected[oracle.indices] = oracle.evaluate_policy(one_hot_policy)
            assert_close(evaluate_policy(env, policy, gamma), expected, (rows, env_kwargs, gamma))


class SolverLimitsTest(unittest.TestCase):
    def test_solvers_with_unbounded_values_or_gamma_near_one_raise(self):
        slowly_diverging_map = [". . # .", ". S . -2", ". . . .", "-2 +1 . G"]
        slowly_diverging_env = GridWorld.from_text(slowly_diverging_map, step_reward=0.1, slip=0.01)
        for env, gamma, message in [
            (GridWorld(step_reward=1), 1, "unbounded"),
            (slowly_diverging_env, 1, "unbounded"),
            (GridWorld(2, goal=[]), 1, "not finite"),
            (GridWorld(), 0.99999, "at most 0.9999"),
        ]:
            self.assertRaisesRegex(ValueError, message, value_iteration, env, gamma)
        with self.assertRaisesRegex(ValueError, "at most 0.9999"):
            evaluate_policy(GridWorld(), [0] * 100, 0.99999)
        self.assertEqual(evaluate_policy(GridWorld(step_reward=1), [0] * 100, 1)[0], np.inf)

    def test_evaluate_policy_on_cycle_at_gamma_one_returns_limit_of_return(self):
        for step_reward, start_value in {-1: -np.inf, 0: 0}.items():
            env = GridWorld((1, 3), step_reward=step_reward)
            assert_close(evaluate_policy(env, [0, 3, 0], 1), [start_value, 100, 0])

    def test_solvers_on_long_corridor_sum_all_rewards(self):
        env = GridWorld((1, 2500), step_reward=-1, goal_reward=-1)
        assert_close(evaluate_policy(env, [3] * 2500, 1)[0], -2499)
        assert_close(compute_value_grid(env, 1)[0, 0], -2499)

    def test_evaluate_policy_on_large_stochastic_env_matches_linear_solver(self):
        rows = ["S" + "." * 32, *["." * 33] * 30, "." * 31 + "HG"]
        env = GridWorld.from_text(rows, slip=0.2)
        for gamma in (0.95, 1):
            oracle = oracles.LinearSolver(rows, gamma, 0.2)
            expected = oracle.evaluate_policy(np.full(oracle.rewards.shape, 0.25))
            actual = evaluate_policy(env, np.full((env.n_states, 4), 0.25), gamma)
            assert_close(actual[oracle.indices], expected)

    def test_value_iteration_with_sampling_in_transitions_raises(self):
        class SamplingEnv(GridWorld):
            def transitions(self, state, action):
                if self.rng.random() < 0.2:
                    action = self.rng.randrange(4)
                return super().transitions(state, action)

        with self.assertRaisesRegex(ValueError, "not sample one"):
            value_iteration(SamplingEnv(seed=0), 0.9)

    def test_value_iteration_with_out_of_bounds_next_state_raises(self):
        class OutOfBoundsEnv(GridWorld):
            def transitions(self, state, action):
                return [
                    (probability, (row - 1, col), reward, done)
                    for probability, (row, col), reward, done in super().transitions(state, action)
                ]

        with self.assertRaisesRegex(ValueError, r"state \(-1, \d\).*off the grid"):
            value_iteration(OutOfBoundsEnv(), 0.9)

    def test_solvers_with_invalid_policy_or_gamma_raise(self):
        for policy, gamma in [
            ([0] * 99, 0.9),
            ([4] * 100, 0.9),
            ([0.5] * 100, 0.9),
            ([0] * 100, 1.5),
            (np.ones((100, 4)), 0.9),
        ]:
            self.assertRaises(ValueError, evaluate_policy, GridWorld(), policy, gamma)
        self.assertRaisesRegex(ValueError, "gamma", value_iteration, GridWorld(), -0.1)
