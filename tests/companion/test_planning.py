"""The companion's planners and policy evaluation, checked against breadth-first distances."""

import random
import unittest

from examples.gridworld import GridWorld, evaluate, policy_iteration, td_target, value_iteration
from tests.support import oracles

UP, DOWN, LEFT, RIGHT = range(4)
# (planner, gamma, sweeps, V(0, 0)) on a 9x9 grid in version 0.4.0
RELEASED_RESULTS = [
    (value_iteration, 0.95, 17, -10.270884166645175),
    (value_iteration, 1, 17, -14.0),
    (policy_iteration, 0.95, 535, -10.270884166645175),
    (policy_iteration, 1, 1017, -14.0),
]


def generate_env(rng):
    """Return a connected map with one goal, as rows of text and as a GridWorld."""
    rows = oracles.generate_map(rng, 5)
    (start,) = oracles.find_cells(rows, "S")
    goal = oracles.find_cells(rows, "G")[0]
    rows = [row.replace("H", ".").replace("G", ".") for row in rows]
    reachable = oracles.compute_distances(rows, "S")
    if goal not in reachable:
        return generate_env(rng)
    symbols = dict.fromkeys(reachable, ".") | {goal: "G"}
    rows = [
        "".join(symbols.get((r, c), "#") for c in range(len(rows[0]))) for r in range(len(rows))
    ]
    return rows, GridWorld((len(rows), len(rows[0])), oracles.find_cells(rows, "#"), start, goal)


class PlannerTest(unittest.TestCase):
    def test_td_target_when_terminated_drops_bootstrap_term(self):
        self.assertEqual((td_target(-1, 8, False, 0.5), td_target(-1, 8, True, 0.5)), (3, -1))

    def assert_solved(self, rows, env, gamma):
        for planner in (value_iteration, policy_iteration):
            with self.subTest(rows=rows, gamma=gamma, planner=planner.__name__):
                plan = planner(env, gamma=gamma)
                for cell, value in oracles.compute_values_from_distances(rows, gamma).items():
                    self.assertAlmostEqual(plan.values[cell], value, delta=5e-9)
                self.assertEqual(
                    evaluate(env, plan.policy)["shortest"], len(env.nonterminal_states)
                )

    def test_planners_default_env_match_oracle(self):
        self.assert_solved(oracles.WALL_MAP, GridWorld(), 0.95)
        plan = value_iteration(GridWorld())
        self.assertEqual((plan.sweeps, round(plan.values[0, 0], 6)), (7, -3.7506))
        self.assertEqual(policy_iteration(GridWorld()).sweeps, 401)

    def test_planners_larger_env_keep_released_sweeps_and_digits(self):
        for planner, gamma, sweeps, start_value in RELEASED_RESULTS:
            plan = planner(GridWorld(9), gamma=gamma)
            self.assertEqual((plan.sweeps, plan.values[0, 0]), (sweeps, start_value))

    def test_planners_random_envs_match_oracle(self):
        rng = random.Random(8)
        for _ in range(25):
            self.assert_solved(*generate_env(rng), rng.choice([0.5, 0.9, 1]))

    def test_planners_gamma_near_one_converge(self):
        for gamma in (0.999999, 1):
            self.assert_solved(oracles.WALL_MAP, GridWorld(), gamma)

    def test_policy_iteration_tied_actions_terminates(self):
        self.assert_solved(
            ["S....", ".....", "..G..", ".....", "....."], GridWorld(5, goal=(2, 2)), 0.9
        )
        # At gamma 0, nearly all actions tie.
        self.assertLess(policy_iteration(GridWorld(), gamma=0).sweeps, 10)


class EvaluationTest(unittest.TestCase):
    def test_evaluate_optimal_policy_ignores_max_steps(self):
        env = GridWorld(max_steps=3)
        result = evaluate(env, value_iteration(env).policy)
        self.assertEqual((result["reached_goal"], result["shortest"]), (13, 13))
        expected = {
            "start": (0, 0),
            "steps": 6,
            "return": -4,
            "reached_goal": True,
            "shortest": True,
        }
        self.assertEqual(result["starts"][0], expected)

    def test_evaluate_detour_reaches_goal_but_is_not_shortest(self):
        result = evaluate(GridWorld(2, goal=(0, 1)), {(0, 0): DOWN, (1, 0): RIGHT, (1, 1): UP})
        self.assertEqual(
            (result["reached_goal"], result["shortest"], result["starts"][0]["steps"]), (3, 2, 3)
        )

    def test_evaluate_looping_policy_does_not_reach_goal(self):
        result = evaluate(GridWorld((1, 4)), {(0, 0): RIGHT, (0, 1): LEFT, (0, 2): RIGHT})
        self.assertEqual([row["reached_goal"] for row in result["starts"]], [False, False, True])
        self.assertEqual(result["shortest"], 1)
