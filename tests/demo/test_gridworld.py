"""GridWorld: its transition model, parameter validation and sampling."""

import math
import random
import unittest
from collections import Counter

import demo
from demo import GridWorld, QLearningAgent
from tests.support import oracles

UP, DOWN, LEFT, RIGHT = range(4)


class DynamicsTest(unittest.TestCase):
    def test_constructor_without_arguments_builds_default_layout(self):
        env = GridWorld()
        self.assertEqual(env.reset(), (0, 0))
        self.assertEqual(env.goal, (9, 9))
        self.assertEqual(env.traps, {(3, 3), (5, 5), (7, 7)})
        self.assertEqual(len(env.states()), 96)
        self.assertEqual(dict(GridWorld(5).terminals), {(4, 4): 100})

    def test_step_for_each_action_returns_adjacent_cell(self):
        for action, cell in {UP: (0, 1), DOWN: (2, 1), LEFT: (1, 0), RIGHT: (1, 2)}.items():
            self.assertEqual(GridWorld(start=(1, 1)).step(action), (cell, -0.1, False))

    def test_step_into_wall_or_boundary_keeps_state(self):
        env = GridWorld(3, walls=[(0, 1)])
        outcomes = [env.step(action) for action in (UP, LEFT, RIGHT)]
        self.assertEqual(outcomes, [((0, 0), -0.1, False)] * 3)

    def test_step_into_terminal_state_returns_only_terminal_reward(self):
        env = GridWorld(3, start=(1, 1), goal=(0, 1), traps=[(2, 1)], terminals={(1, 0): 7})
        expected_outcomes = {
            UP: ((0, 1), 100, True),
            DOWN: ((2, 1), -50, True),
            LEFT: ((1, 0), 7, True),
        }
        for action, expected in expected_outcomes.items():
            env.reset()
            self.assertEqual(env.step(action), expected)

    def test_cells_given_as_lists_are_accepted_and_indexed_row_major(self):
        env = GridWorld([2, 5], start=[1, 0], goal=[0, 4], traps=[[1, 4]], walls=[[0, 2]])
        self.assertEqual(env.reset(), (1, 0))
        self.assertEqual(env.get_state_index([1, 3]), 8)
        self.assertEqual(env.n_states, 10)
        self.assertEqual(dict(env.terminals), {(0, 4): 100, (1, 4): -50})

    def test_step_with_invalid_action_or_after_termination_raises(self):
        env = GridWorld((1, 2))
        for action in (-1, 4, "up", None):
            self.assertRaises(ValueError, env.step, action)
        env.step(RIGHT)
        self.assertRaisesRegex(ValueError, "reset", env.step, LEFT)

    def test_derived_properties_are_read_only(self):
        env = GridWorld()
        for attribute in ("goal", "terminals", "shape", "size", "n_states"):
            self.assertRaises(AttributeError, setattr, env, attribute, 0)
        with self.assertRaises(TypeError):
            env.terminals[9, 9] = 1

    def test_attribute_assignment_affects_step_and_solver(self):
        cases = [  # attribute, value, rewards of repeating RIGHT, V*(start) at gamma=0.5
            ("step_reward", -3, [-3, 8], 1),
            ("goal_reward", 20, [-1, 20], 9),
            ("goals", {(0, 1)}, [8], 8),
            ("traps", {(0, 1)}, [-50], -2),
            ("walls", {(0, 1)}, [-1, -1, -1], -2),
            ("exits", {(0, 1): 5}, [5], 5),
            ("start", (0, 1), [8], 8),
            ("slip", 1, [-1, -1, -1], -2 / 11),
        ]
        for attribute, value, expected_rewards, optimum in cases:
            env = GridWorld((1, 3), step_reward=-1, goal_reward=8, seed=0)
            env.step(RIGHT)
            self.assertEqual(demo.AnswerKey(env, 0.5).optimum, 3)
            setattr(env, attribute, value)
            env.reset()
            rewards = [env.step(RIGHT)[1] for _ in range(3) if not env.done]
            self.assertEqual(rewards, expected_rewards, attribute)
            self.assertAlmostEqual(demo.AnswerKey(env, 0.5).optimum, optimum, msg=attribute)

    def test_invalid_attribute_raises_before_solving_or_training(self):
        for attribute, value in {"slip": 2, "traps": [[1, 1]], "rows": 5}.items():
            env = GridWorld()
            setattr(env, attribute, value)
            self.assertRaises(ValueError, demo.value_iteration, env, 0.9)
            self.assertRaises(ValueError, demo.train_agent, env, QLearningAgent(100, 4))

    def test_step_after_state_assignment_continues_from_that_state(self):
        env = GridWorld()
        env.state = (9, 8)
        self.assertEqual(env.step(RIGHT), ((9, 9), 100, True))
        self.assertEqual(env.state, (9, 9))

    def test_str_returns_map(self):
        self.assertEqual(str(GridWorld((2, 3), walls=[(0, 1)], traps=[(1, 0)])), "S#.\nT.G")

    def test_constructor_with_size_above_limit_raises(self):
        self.assertRaisesRegex(ValueError, "250,000", GridWorld, size=10**5)

    def test_step_after_mutating_subclass_set_uses_new_dynamics(self):
        class PenaltyCellEnv(GridWorld):
            penalty_cells = set()

            def transitions(self, state, action):
                return [
                    (probability, cell, -30 if cell in self.penalty_cells else reward, done)
                    for probability, cell, reward, done in super().transitions(state, action)
                ]

        env = PenaltyCellEnv()
        self.assertEqual(env.step(UP)[1], -0.1)
        env.penalty_cells.add((0, 0))
        self.assertEqual(env.step(UP)[1], -30)

    def test_constructor_with_invalid_argument_names_parameter(self):
        invalid_values = {
            "size": [0, 2.5, (3, -1)],
            "start": [(10, 0), (-1, 0), (3, 3), (9, 9), (0.5, 0), (1, 2, 3)],
            "goal": [(0, 10), (5, 5)],
            "traps": [[(0, 0)], [(20, 20)]],
            "walls": [[(0, 0)], [(9, 9)]],
            "slip": [-0.1, 1.1, math.nan],
            "step_reward": [math.inf, math.nan, "1"],
            "seed": [-1, 0.5],
        }
        for parameter, values in invalid_values.items():
            for value in values:
                with self.subTest(parameter=parameter, value=value):
                    self.assertRaisesRegex(ValueError, parameter, GridWorld, **{parameter: value})

    def test_states_on_random_maps_are_reachable_nonterminal_cells(self):
        rng = random.Random(1)
        for _ in range(100):
            rows = oracles.generate_map(rng)
            env = GridWorld.from_text("\n".join(rows))
            self.assertEqual(env.states(), oracles.find_nonterminal_cells(rows), rows)

    def test_step_after_assigning_subclass_attribute_uses_new_dynamics(self):
        class StepCostEnv(GridWorld):
            step_cost = 1

            def transitions(self, state, action):
                return [
                    (probability, cell, -self.step_cost, done)
                    for probability, cell, _, done in super().transitions(state, action)
                ]

        env = StepCostEnv()
        self.assertEqual(env.step(UP)[1], -1)
        env.step_cost = 5
        self.assertEqual(env.step(UP)[1], -5)


class SamplingTest(unittest.TestCase):
    def test_transitions_with_slip_list_intended_then_perpendicular_outcomes(self):
        intended, *slips = GridWorld(slip=0.2).transitions((1, 1), DOWN)
        self.assertEqual(intended, (0.8, (2, 1), -0.1, False))
        self.assertCountEqual(slips, [(0.1, (1, 0), -0.1, False), (0.1, (1, 2), -0.1, False)])

    def test_step_frequencies_match_transition_probabilities(self):
        sample_count = 10_000
        tolerance = 0.025  # five standard errors
        for slip, action in [(0.2, UP), (2 / 3, RIGHT), (1, DOWN)]:
            env = GridWorld(3, start=(1, 1), goal=(1, 2), slip=slip, seed=4)
            counts = Counter()
            for _ in range(sample_count):
                env.reset()
                counts[env.step(action)] += 1
            expected = {
                tuple(outcome): probability
                for probability, *outcome in env.transitions((1, 1), action)
                if probability
            }
            self.assertEqual(counts.keys(), expected.keys())
            for outcome, probability in expected.items():
                self.assertAlmostEqual(counts[outcome] / sample_count, probability, delta=tolerance)

    def test_reset_with_random_starts_samples_exactly_reachable_states(self):
        env = GridWorld.from_text("S.#.\n.G#.", random_starts=True, seed=0)
        self.assertEqual({env.reset() for _ in range(200)}, {(0, 0), (0, 1), (1, 0)})
        env.walls.remove((0, 2))
        env.walls.add((1, 0))
        start_states = {env.reset() for _ in range(200)}
        self.assertEqual(start_states, {(0, 0), (0, 1), (0, 2), (0, 3), (1, 3)})

    def test_env_and_agent_with_same_seed_use_different_random_streams(self):
        env_sample = GridWorld(seed=3).rng.random()
        self.assertEqual(env_sample, GridWorld(seed=3).rng.random())
        self.assertNotEqual(env_sample, QLearningAgent(1, 4, seed=3).rng.random())
