"""The companion's environment: dynamics, immutable layout and argument validation."""

import math
import random
import unittest

import numpy as np

from examples.gridworld import GridWorld, InputError

UP, DOWN, LEFT, RIGHT = range(4)


class DynamicsTest(unittest.TestCase):
    def test_transition_at_wall_edge_and_goal_returns_expected_outcome(self):
        env = GridWorld()
        self.assertEqual(env.transition((0, 0), DOWN), ((1, 0), -1, False))
        self.assertEqual(env.transition((1, 0), RIGHT), ((1, 0), -1, False))
        self.assertEqual(env.transition((0, 3), UP), ((0, 3), -1, False))
        self.assertEqual(env.transition((3, 2), RIGHT), ((3, 3), 1, True))
        self.assertEqual(
            {env.transition((3, 3), action) for action in range(4)}, {((3, 3), 0, True)}
        )
        self.assertEqual(env.step(RIGHT), ((0, 1), -1, False, False))  # still at the start

    def test_step_at_max_steps_truncates_unless_terminated(self):
        for action, expected_flags in {UP: (False, True), RIGHT: (True, False)}.items():
            env = GridWorld((1, 2), max_steps=1)
            self.assertEqual(env.step(action)[2:], expected_flags)
            self.assertRaisesRegex(ValueError, "reset", env.step, UP)

    def test_step_unknown_action_raises(self):
        self.assertRaisesRegex(ValueError, "action must be .* got -1", GridWorld().step, -1)

    def test_reset_random_starts_covers_nonterminal_states(self):
        env = GridWorld(2, walls=[(1, 0)], random_starts=True)
        rng = random.Random(0)
        self.assertEqual({env.reset(rng) for _ in range(50)}, {(0, 0), (0, 1)})


class LayoutTest(unittest.TestCase):
    def test_layout_field_assignment_raises(self):
        env = GridWorld()
        for name in ("rows", "cols", "walls", "start", "goal"):
            self.assertRaisesRegex(AttributeError, name, setattr, env, name, getattr(env, name))

    def test_step_reassigned_max_steps_takes_effect(self):
        env = GridWorld(start=[3, 0])
        env.max_steps = 2
        self.assertEqual(env.reset(), (3, 0))
        self.assertEqual(env.step(RIGHT), ((3, 1), -1, False, False))
        self.assertEqual(env.step(LEFT), ((3, 0), -1, False, True))

    def test_gridworld_numpy_scalar_size_is_square(self):
        for size in (np.int64(4), np.float64(4)):
            self.assertEqual(GridWorld(size).states, GridWorld().states)

    def test_gridworld_size_at_limit_is_accepted(self):
        env = GridWorld(100, max_steps=10**9)
        self.assertEqual((len(env.states), env.max_steps), (10_000, 10**9))


class ValidationTest(unittest.TestCase):
    def test_gridworld_size_above_limit_raises(self):
        for size in (101, (1, 10_001), 10**5, np.int32(2**16)):  # the last, squared, overflows to 0
            self.assertRaisesRegex(InputError, "10,000 cells", GridWorld, size)

    def test_gridworld_invalid_size_raises(self):
        for size in (0, 2.5, math.inf, math.nan, None, "33", (1, 1.5), (-2, -2), [None, 1]):
            self.assertRaisesRegex(InputError, "size", GridWorld, size)
        self.assertRaises(ValueError, GridWorld, (1, 2, 3))

    def test_gridworld_invalid_cell_raises(self):
        for cell in (2.5, math.nan, "33", (1, 2, 3), (1, 1.5), (-2, -2), (4, 0), (0, 4), [None, 1]):
            self.assertRaisesRegex(InputError, "start .* not a cell", GridWorld, start=cell)
            self.assertRaisesRegex(InputError, "goal .* not a cell", GridWorld, goal=cell)
            self.assertRaisesRegex(InputError, "wall .* not a cell", GridWorld, walls=[cell])

    def test_gridworld_overlapping_cells_raises(self):
        for kwargs in ({"start": (1, 1)}, {"goal": (1, 1)}, {"goal": (0, 0)}):
            self.assertRaisesRegex(InputError, "distinct non-wall cells", GridWorld, **kwargs)

    def test_gridworld_disconnected_cell_raises(self):
        self.assertRaisesRegex(
            InputError, r"disconnect cell \(0, 3\)", GridWorld, walls=[(0, 2), (1, 3)]
        )

    def test_gridworld_zero_max_steps_raises(self):
        self.assertRaisesRegex(InputError, "max_steps", GridWorld, max_steps=0)
