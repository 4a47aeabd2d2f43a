"""examples/minimal.py duplicates demo.py on purpose, and must agree with it after any edit."""

import random
import re
import shutil
import tomllib
import unittest
from collections import Counter
from types import ModuleType

import numpy as np

import demo
from examples import minimal
from tests.support.commands import ROOT, CommandTest

MINIMAL_PATH = ROOT / "examples" / "minimal.py"
SOURCE = MINIMAL_PATH.read_text("utf-8")
UP, DOWN, LEFT, RIGHT = range(4)


def edit_constants(**constants):
    """Return the source with new values for `constants`, as a student would edit the file."""
    source = SOURCE
    for name, value in constants.items():
        source, count = re.subn(rf"(?m)^{name} = .*", f"{name} = {value!r}", source)
        assert count == 1, f"{name}: {count} definitions, expected 1"
    return source


def load_edited_module(**constants):
    module = ModuleType("edited_minimal")
    exec(edit_constants(**constants), vars(module))
    return module


class DynamicsTest(unittest.TestCase):
    def test_transitions_with_and_without_slip_match_demo(self):
        self.assertEqual((minimal.START, minimal.GAMMA), (demo.GridWorld().start, demo.GAMMA))
        for module, env in [
            (minimal, demo.GridWorld()),
            (load_edited_module(SLIP=0.2), demo.GridWorld(slip=0.2)),
        ]:
            for state in env.states():
                for action in env.action_space:
                    expected = env.transitions(state, action)
                    self.assertEqual(module.transitions(state, action), expected)

    def test_step_without_slip_returns_only_outcome(self):
        env = demo.GridWorld()
        rng = random.Random(0)
        for state in env.states():
            for action in env.action_space:
                outcome = (1, *minimal.step(state, action, rng))
                self.assertEqual([outcome], env.transitions(state, action))

    def test_step_with_slip_samples_transition_probabilities(self):
        module = load_edited_module(SLIP=0.2)
        rng = random.Random(0)
        counts = Counter(module.step((2, 3), RIGHT, rng) for _ in range(10_000))
        expected = {
            ((2, 4), -0.1, False): 0.8,
            ((1, 3), -0.1, False): 0.1,
            ((3, 3), -50, True): 0.1,
        }
        self.assertEqual(counts.keys(), expected.keys())
        for outcome, probability in expected.items():
            self.assertAlmostEqual(counts[outcome] / 10_000, probability, delta=0.02)

    def test_module_with_slip_or_gamma_out_of_range_is_rejected(self):
        for name, value in [("SLIP", 20), ("SLIP", -0.1), ("GAMMA", 1.5)]:
            with self.assertRaisesRegex(AssertionError, f"{name}={value}"):
                load_edited_module(**{name: value})


class SolverTest(unittest.TestCase):
    def assert_values_match(self, actual, expected, env):
        self.assertIn(env.start, actual)
        for state, value in actual.items():
            self.assertAlmostEqual(value, expected[env.get_state_index(state)], delta=1e-6)

    def test_backup_of_optimal_values_matches_demo_q_table(self):
        env = demo.GridWorld()
        values = minimal.value_iteration()
        expected = demo.value_iteration(env, demo.GAMMA, tolerance=0)
        for state in env.states():
            actual = [minimal.backup(values, state, action) for action in env.action_space]
            np.testing.assert_allclose(actual, expected[env.get_state_index(state)])

    def test_value_iteration_with_random_constants_matches_demo(self):
        rng = np.random.default_rng(0)
        for _ in range(30):
            size = int(rng.integers(3, 6))
            slip = float(rng.choice([0, 0.2, 0.7, 1]))
            gamma = float(rng.choice([0, 0.5, 0.95, 0.99]))
            step_reward = float(rng.choice([-5, -0.1, 0, 1]))
            terminals = {(1, 1): float(rng.normal(0, 50)), (size - 1, size - 1): 100.0}
            constants = {
                "SIZE": size,
                "SLIP": slip,
                "GAMMA": gamma,
                "STEP_REWARD": step_reward,
                "TERMINAL_REWARDS": terminals,
            }
            with self.subTest(**constants):
                module = load_edited_module(**constants)
                env = demo.GridWorld(
                    size, goal=[], terminals=terminals, step_reward=step_reward, slip=slip
                )
                optimal_values = demo.value_iteration(env, gamma, tolerance=0).max(axis=1)
                self.assert_values_match(module.value_iteration(), optimal_values, env)
                policy = rng.integers(4, size=(size, size))
                policy_values = demo.evaluate_policy(env, policy.ravel(), gamma)
                self.assert_values_match(module.value_iteration(policy), policy_values, env)

    def test_value_iteration_at_gamma_1_with_slip_matches_demo(self):
        env = demo.GridWorld(slip=0.2)
        expected = demo.value_iteration(env, 1).max(axis=1)
        self.assert_values_match(
            load_edited_module(SLIP=0.2, GAMMA=1).value_iteration(), expected, env
        )

    def test_policy_evaluation_at_gamma_1_ignores_unreachable_loops(self):
        policy = np.full((10, 10), LEFT)
        policy[0, :] = RIGHT
        policy[:, 9] = DOWN
        self.assertAlmostEqual(load_edited_module(GAMMA=1).value_iteration(policy)[0, 0], 98.3)

    def test_policy_evaluation_of_loop_sums_discounted_step_rewards(self):
        policy = np.full((10, 10), UP)
        self.assertAlmostEqual(minimal.value_iteration(policy)[0, 0], -2, delta=1e-7)
        values = load_edited_module(GAMMA=0.999).value_iteration(policy)
        self.assertAlmostEqual(values[0, 0], -100, delta=1e-6)

    def test_policy_evaluation_of_loop_at_gamma_1_reports_no_convergence(self):
        with self.assertRaisesRegex(SystemExit, "GAMMA=1: no convergence"):
            load_edited_module(GAMMA=1).value_iteration(np.full((10, 10), UP))

    def test_q_learning_and_value_iteration_with_edited_goal_agree(self):
        module = load_edited_module(GOAL=(0, 2), EPISODES=300)
        q_table, _ = module.q_learning()
        self.assertAlmostEqual(q_table[0, 0].max(), 94.9, delta=0.1)
        self.assertAlmostEqual(module.value_iteration()[0, 0], 94.9)
        self.assertAlmostEqual(module.value_iteration(q_table.argmax(axis=2))[0, 0], 94.9)


class ScriptTest(CommandTest):
    def test_script_when_copied_alone_prints_optimal_value_and_saves_figure(self):
        self.assertLessEqual(len(SOURCE.splitlines()), 115)
        shutil.copy(MINIMAL_PATH, self.directory)
        stdout = self.run_successfully("minimal.py", cwd=self.directory, MPLBACKEND="agg")
        self.assertEqual(stdout.count("40.6483"), 3)
        self.assertEqual((self.directory / "minimal.png").read_bytes()[:4], b"\x89PNG")

    def test_script_with_slip_prints_exact_optimal_value(self):
        (self.directory / "minimal.py").write_text(edit_constants(SLIP=0.2, EPISODES=10), "utf-8")
        stdout = self.run_successfully("minimal.py", cwd=self.directory, MPLBACKEND="agg")
        self.assertRegex(stdout, r"V\*\(start\): +32.5941\n")

    def test_script_metadata_as_pep_723_matches_project_requirements(self):
        block = re.match(r"# /// script\n(.*?)# ///\n", SOURCE, re.DOTALL)[1]
        metadata = tomllib.loads(re.sub(r"(?m)^# ", "", block))
        project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
        self.assertEqual(metadata["requires-python"], project["requires-python"])
        requirements = (ROOT / "requirements.txt").read_text("utf-8").split()
        self.assertCountEqual(metadata["dependencies"], requirements)
