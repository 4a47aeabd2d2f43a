"""The companion's console output: trace arithmetic, and the report across values of gamma."""

import re
import unittest
from fractions import Fraction

from examples import gridworld
from tests.support import oracles
from tests.support.commands import call_and_capture


def capture_report(flags):
    return call_and_capture(gridworld.main, flags.split())[1]


def evaluate_expression(text):
    """Evaluate an arithmetic expression printed by --trace."""

    def expand_series(match):
        exponents = range(int(match[2]), int(match[3]) + 1)
        return "(" + " + ".join(f"{match[1]}^{k}" for k in exponents) + ")"

    text = re.sub(r"\(([\d.]+)\^(\d+) \+ \.\.\. \+ [\d.]+\^(\d+)\)", expand_series, text)
    return eval(text.removesuffix("(terminal: no bootstrap term)").replace("^", "**"))


class TraceTest(unittest.TestCase):
    def test_trace_learner_expressions_equal_printed_results(self):
        for name in gridworld.LEARNERS:
            equations = re.findall(
                r"^  (?:target|Q) = (.*) = (.*)$",
                capture_report(f"--algorithm {name} --trace 200"),
                re.MULTILINE,
            )
            self.assertEqual(len(equations), 400)
            for expression, result in equations:
                self.assertAlmostEqual(
                    evaluate_expression(expression), float(result), delta=5e-4, msg=expression
                )

    def test_trace_update_and_episode_numbers_start_at_one(self):
        for name in gridworld.LEARNERS:
            stdout = capture_report(f"--algorithm {name} --max-steps 1 --episodes 3 --trace 2")
            counts = re.findall(r"Update (\d+) \(episode (\d+)\)", stdout)
            self.assertEqual(counts, [("1", "1"), ("2", "2")])

    def test_trace_second_sweep_matches_manual_backup(self):
        # The bottom row after two sweeps.
        # Under the random policy, the first sweep gives V(3, 2) = (1 - 3) / 4.
        rows = {
            "value-iteration": [-1.95, -0.05, 1, 0],
            "policy-iteration": [-1.95, -1.83125, -1.09375, 0],
        }
        for name, row in rows.items():
            stdout = capture_report(f"--algorithm {name} --trace 5")
            self.assertEqual(stdout.count("Sweep "), 5)
            self.assertEqual(
                [float(x) for x in stdout.partition("Sweep 2")[2].splitlines()[4].split()], row
            )

    def test_trace_enabled_leaves_report_unchanged(self):
        for name in gridworld.ALGORITHMS:
            untraced, traced = (
                capture_report(f"--algorithm {name} --episodes 50 --trace {n}") for n in (0, 5)
            )
            self.assertEqual(traced[traced.index("Values after") :], untraced)


class GammaTest(unittest.TestCase):
    def capture_report(self, name, gamma):
        return call_and_capture(gridworld.main, ["--algorithm", name, "--gamma", str(gamma)])[1]

    def test_report_any_gamma_has_optimal_values_and_explains_loops(self):
        for name in gridworld.PLANNERS:
            for gamma in (0, 1e-300, 1e-9, 1e-5, 0.001, 0.003, 0.01, 0.1, 0.5, 1 - 1e-12, 1):
                with self.subTest(name=name, gamma=gamma):
                    stdout = self.capture_report(name, gamma)
                    rows = [line.split() for line in stdout.splitlines()[1:5]]
                    expected_values = oracles.compute_values_from_distances(
                        oracles.WALL_MAP, Fraction(gamma)
                    )
                    for (row, col), value in expected_values.items():
                        self.assertAlmostEqual(float(rows[row][col]), value, delta=5.01e-7)
                    loop_count = len(re.findall(r"  loop$", stdout, re.MULTILINE))
                    self.assertIn(f"reached from {13 - loop_count} of 13", stdout)
                    self.assertEqual("A loop never terminates" in stdout, loop_count > 0)
                    if "shortest path from 13" not in stdout:
                        self.assertIn("all actions have equal value", stdout)

    def test_report_gamma_zero_counts_tied_states(self):
        self.assertIn("in 11 of 13 states", self.capture_report("value-iteration", 0))
        self.assertNotIn("have equal value", self.capture_report("value-iteration", 0.95))
