"""The companion's command line: invalid flags, edited source files and the version check."""

import ast
import inspect
import os
import subprocess
import sys
import unittest
from pathlib import Path

from examples import compare_learners, gridworld
from tests.companion.editing import EditedCopyTest
from tests.support.commands import ROOT, CommandTest, call_and_capture, run_python


class FlagTest(CommandTest):
    def test_main_invalid_value_is_rejected(self):
        invalid_values = {
            "--alpha": [0, 1.1, "x"],
            "--gamma": [1.1, "nan"],
            "--epsilon": ["inf"],
            "--episodes": [0, 1.5],
            "--seed": [-1],
            "--max-steps": [0],
            "--trace": [-1],
            "--algorithm": ["dqn"],
        }
        for flag, values in invalid_values.items():
            for value in values:
                self.assert_rejected(gridworld.main, [flag, value], flag)

    def test_main_episodes_above_limit_is_rejected(self):
        for value in (1_000_001, 10**12, 10**400):
            self.assert_rejected(gridworld.main, ["--episodes", value], "--episodes", "1,000,000")

    def test_main_abbreviated_flag_is_rejected(self):
        self.assert_rejected(gridworld.main, ["--gam", 0.5], "--gam")

    def test_main_help_shows_limits(self):
        text = " ".join(call_and_capture(gridworld.main, ["--help"])[1].split())
        self.assertIn("1,000,000 episodes", text)
        self.assertIn("10,000 cells", text)


class EditedSourceTest(EditedCopyTest):
    def test_main_larger_default_size_keeps_walls(self):
        path = self.write_copy("DEFAULT_SIZE = 4", "DEFAULT_SIZE = 5")
        self.assertIn("22 of 22 starts", self.run_successfully("-S", path))

    def test_main_value_error_in_edited_code_shows_traceback(self):
        process = run_python(
            self.write_copy("return reward + gamma * next_value", "return int('x')")
        )
        self.assertEqual(process.returncode, 1)
        self.assertRegex(process.stderr, r"(?s)^Traceback.*in td_target.*ValueError")

    def test_main_positive_step_reward_at_gamma_one_is_rejected(self):
        module = self.load_copy("STEP_REWARD = -1", "STEP_REWARD = 1")
        self.assert_rejected(module.main, ["--gamma", 1], "gamma must be below 1")

    def assert_non_finite_error(self, module, algorithms):
        for name in algorithms:
            with self.subTest(name), self.assertRaisesRegex(ValueError, "non-finite action value"):
                module.ALGORITHMS[name](module.GridWorld())

    def test_algorithms_non_finite_reward_raises(self):
        for reward in ("math.inf", "-math.inf", "math.nan"):
            module = self.load_copy("GOAL_REWARD = 1", f"GOAL_REWARD = {reward}")
            self.assert_non_finite_error(module, gridworld.ALGORITHMS)

    def test_algorithms_divergent_td_target_raises(self):
        module = self.load_copy("return reward + gamma * next_value", "return 1 + 1e6 * next_value")
        self.assert_non_finite_error(module, [*gridworld.PLANNERS, "q-learning", "sarsa"])


@unittest.skipUnless(Path("/dev/full").exists(), "needs /dev/full")
class StdoutFailureTest(CommandTest):
    def assert_stdout_error(self, argv, cause, **options):
        command = [sys.executable, "-m", *argv.split()]
        process = subprocess.run(command, cwd=ROOT, stderr=subprocess.PIPE, text=True, **options)
        self.assertEqual(process.returncode, 2)
        self.assertRegex(process.stderr, rf"\A.*cannot write to stdout: {cause}\n\Z")

    def test_main_full_stdout_reports_one_line(self):
        commands = [
            "examples.gridworld",
            "examples.gridworld --help",
            "examples.gridworld --algorithm sarsa --trace 1",
            "examples.compare_learners --runs 1",
        ]
        for argv in commands:
            with self.subTest(argv), open("/dev/full", "w") as device:
                self.assert_stdout_error(argv, "No space left on device", stdout=device)

    def test_main_closed_stdout_reports_one_line(self):
        self.assert_stdout_error(
            "examples.gridworld", "it is closed", preexec_fn=lambda: os.close(1)
        )


class PythonVersionTest(CommandTest):
    def test_version_check_python_3_10_reports_required_version(self):
        for module in ("examples.gridworld", "examples.compare_learners"):
            code = (
                "import runpy, sys; sys.version_info = (3, 10, 0); "
                f"runpy.run_module('{module}', run_name='__main__')"
            )
            process = run_python("-c", code)
            self.assertEqual((process.returncode, process.stdout), (2, ""))
            self.assertRegex(process.stderr, r"\A.*needs Python 3\.11 or newer.*\n\Z")

    def test_source_python_3_9_grammar_parses(self):
        for module in (gridworld, compare_learners):
            tree = ast.parse(Path(module.__file__).read_text(), feature_version=(3, 9))
            self.assertEqual(ast.get_docstring(tree), inspect.getdoc(module))
