"""The planners at gamma 1, after a student edits the rewards in `GridWorld.transition`."""

import ast
import itertools
import math
import random
import re
from collections import Counter
from unittest import mock

from examples import gridworld
from tests.companion.editing import EditedCopyTest
from tests.support.oracles import FractionSolver


def generate_env(rng):
    """Return a 2x3 environment with random successors, rewards and terminations."""
    env = gridworld.GridWorld((2, 3))
    rewards = rng.choice([[-3, -2, -1, -1, -1, 2], [-1, 0, 0], [-0.3, -0.3, -0.3, 0.1, 0.2], [-1]])
    table = dict.fromkeys(itertools.product([env.goal], range(4)), (env.goal, 0, True))
    for state in env.nonterminal_states:
        successors = rng.sample(env.states, rng.choice([1, 2, 4]))
        for action in range(4):
            terminated = rng.random() < 0.1
            reward = rng.randint(-5, 5) if terminated else rng.choice(rewards)
            table[state, action] = (rng.choice(successors), reward, terminated)
    env.transition = lambda state, action: table[state, action]
    return env


def compute_optimal_values(env):
    """Return V* by exact arithmetic, with inf or -inf where it is unbounded."""
    table = {
        state: [[(1, *env.transition(state, action))] for action in range(4)]
        for state in env.states
    }
    _, values = FractionSolver(table, 1).policy_iteration()
    return {state: FractionSolver.as_float(value) for state, value in values.items()}


def list_cycle_rewards(env, path, total=0):
    """Return the total reward of each simple cycle that begins with the states in `path`."""
    totals = []
    for action in range(4):
        next_state, reward, terminated = env.transition(path[-1], action)
        if not terminated and next_state == path[0]:
            totals.append(round(total + reward, 9))
        elif not terminated and next_state not in path:
            totals += list_cycle_rewards(env, [*path, next_state], total + reward)
    return totals


class UndiscountedPlanningTest(EditedCopyTest):
    def assert_cycle_error(self, module, *fragments):
        for planner in gridworld.PLANNERS:
            self.assert_rejected(module.main, ["--algorithm", planner, "--gamma", 1], *fragments)

    def assert_start_value(self, module, expected):
        for name, planner in module.PLANNERS.items():
            with self.subTest(name):
                self.assertAlmostEqual(planner(module.GridWorld(), gamma=1).values[0, 0], expected)

    def test_planners_positive_cycle_names_state(self):
        module = self.load_transition_edit("if next_state == (0, 3): return next_state, 5, False")
        self.assert_cycle_error(module, "(0, 3)", "unbounded")

    def test_planners_positive_reward_on_negative_cycle_give_finite_values(self):
        module = self.load_transition_edit("if state == (0, 3): return (0, 0), 2, False")
        self.assert_start_value(module, -4)

    def test_planners_positive_reward_on_no_cycle_give_finite_values(self):
        module = self.load_transition_edit("if state == (0, 1): return self.goal, 50, False")
        self.assert_start_value(module, 49)

    def test_planners_zero_sum_cycle_is_rejected(self):
        for reward in (3, 2.999999):
            module = self.load_transition_edit(
                f"if state == (0, 3): return (0, 0), {reward}, False"
            )
            self.assert_cycle_error(module, "state (0, ", "mean reward 0")

    def test_planners_state_that_cannot_terminate_names_cycle(self):
        module = self.load_transition_edit("if state in [(0, 0), (0, 3)]: return (0, 3), -1, False")
        self.assert_cycle_error(module, "state (0, 3)", "-inf")

    def test_planners_zero_step_reward_give_goal_reward(self):
        self.assert_start_value(self.load_copy("STEP_REWARD = -1", "STEP_REWARD = 0"), 1)

    def test_planners_optimal_zero_reward_loop_give_zero(self):
        module = self.load_transition_edit("if next_state == state: return state, 0, False")
        self.assert_start_value(module, 0)

    def test_planners_above_sweep_limit_raise(self):
        with mock.patch.object(gridworld, "MAX_SWEEPS", 3):
            self.assert_cycle_error(gridworld, "no convergence within 3 sweeps")

    def check_planner(self, planner, env):
        """Compare the values or the error of `planner` with the oracles; return the case."""
        expected = compute_optimal_values(env)
        try:
            values = planner(env, gamma=1).values
        except gridworld.InputError as error:
            message = str(error)
        else:
            for state in env.states:
                self.assertAlmostEqual(values[state], expected[state])
            return "solved"
        state = ast.literal_eval(re.search(r"state (\(.*?\))", message)[1])
        cycle_rewards = list_cycle_rewards(env, [state])
        if "unbounded" in message:
            self.assertGreater(max(cycle_rewards), 0)
            return "unbounded"
        if "-inf" in message:
            self.assertEqual(expected[state], -math.inf)
            self.assertLess(max(cycle_rewards), 0)
            return "nonterminating"
        self.assertEqual(max(cycle_rewards), 0)
        return "zero cycle"

    def test_planners_random_models_match_oracle_or_name_cycle(self):
        rng = random.Random(0)
        cases = Counter()
        for _ in range(150):
            env = generate_env(rng)
            for planner in gridworld.PLANNERS.values():
                cases[self.check_planner(planner, env)] += 1
        self.assertEqual(set(cases), {"solved", "unbounded", "nonterminating", "zero cycle"})
