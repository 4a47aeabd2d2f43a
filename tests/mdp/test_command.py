"""python -m examples.mdp, the built-in MDPs, and the examples in the manual."""

import json
import re
from unittest import mock

import demo
from examples.mdp import catalog, layout
from examples.mdp.__main__ import main
from tests.support.commands import ROOT, CommandTest, call_and_capture

MANUAL = (ROOT / "examples" / "mdp" / "README.md").read_text("utf-8")

# name: (V*, optimal actions), from the sources in the manual or from QuantEcon.
KNOWN_SOLUTIONS = {
    "recycling-robot": ({"high": 2500 / 59, "low": 2250 / 59}, {"low": ["recharge"]}),
    "student": ({"class1": 6, "class2": 8, "class3": 10, "asleep": 0}, {"browsing": ["quit"]}),
    "racing": ({"cool": 3.5, "warm": 2.5}, {"cool": ["fast"], "warm": ["slow"]}),
    "forest": ({"age0": 26.244, "age1": 29.484, "age2": 33.484}, {"age2": ["wait"]}),
    "gambler": ({"25": 0.16, "50": 0.4, "75": 0.64}, {"51": ["1", "49"], "64": ["11", "14", "36"]}),
    "car-rental": ({"0,0": 421.4140634, "20,20": 636.9896068}, {"20,0": ["5"], "0,20": ["-4"]}),
}


class MdpCommandTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.enterContext(mock.patch.object(layout, "STEMS", layout.STEMS[:2]))  # a faster layout
        self.exam_path = self.directory / "exam.csv"
        self.exam_path.write_text(re.search(r"```csv\n(.*?)```", MANUAL, re.DOTALL)[1])

    def run_mdp(self, *argv):
        """Run the command, and return its JSON record."""
        output = self.directory / "record.json"
        self.stdout = self.run_main(main, *argv, "--output", output)
        return json.loads(output.read_text())

    def test_builtin_mdps_have_known_solutions(self):
        self.assertEqual(KNOWN_SOLUTIONS.keys(), catalog.DEFAULTS.keys())
        for name, (values, optimal_actions) in KNOWN_SOLUTIONS.items():
            record = self.run_mdp(name, "--solve-only")
            self.assertIsNone(record["learned"])
            for state, value in values.items():
                self.assertAlmostEqual(record["exact"]["values"][state], value, delta=1e-6)
            for state, actions in optimal_actions.items():
                self.assertEqual(record["exact"]["optimal_actions"][state], actions)

    def test_gambler_with_favourable_coin_matches_ruin_formula(self):
        solution = demo.AnswerKey(catalog.make_gambler(20, 0.55), 1)
        ratio = 9 / 11
        self.assertAlmostEqual(solution.optimum, (1 - ratio**10) / (1 - ratio**20))

    def test_manual_exam_question_prints_solution_and_backup(self):
        record = self.run_mdp(self.exam_path, "--gamma", 1, "--state", "playing", "--empty-graph")
        self.assertEqual(list(record), ["schema_version", "gamma", "exact", "learned"])
        self.assertAlmostEqual(record["exact"]["start_value"], 12)
        self.assertEqual(record["exact"]["q_values"]["playing"]["quit"], 10)
        self.assertIn("Start: playing, V* 12.000000\nTerminal states: end\n", self.stdout)
        self.assertIn("stay: 0.666667 * (4 + 1 * 12) + 0.333333 * (4) = 12\n", self.stdout)
        figure_names = {path.stem for path in self.directory.glob("*.png")}
        self.assertEqual(figure_names, {"exam_solution", "exam_convergence", "exam_empty"})

    def test_manual_python_example_learns_optimal_policy(self):
        code = re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1]
        _, stdout, _ = call_and_capture(exec, code, {})
        self.assertIn("is optimal from the start state (true value 10,", stdout)

    def test_training_is_reproducible_and_records_policy_by_name(self):
        learned = self.run_mdp("student", "--agent", "double-q")["learned"]
        self.assertEqual((learned["agent"], learned["optimal"]), ("double-q", True))
        self.assertEqual(learned["policy"]["class3"], "study")
        self.assertEqual(list(learned["q_values"]["class3"]), ["study", "pub"])
        self.assertEqual(self.run_mdp("student", "--agent", "double-q")["learned"], learned)

    def test_flags_override_builtin_gamma_and_start(self):
        flags = "--gamma 0 --start cool --start warm --solve-only"
        self.assertEqual(self.run_mdp("racing", *flags.split())["exact"]["start_value"], 1.5)

    def test_non_ascii_and_negative_names_work_on_ascii_console(self):
        self.exam_path.write_text("s,a,s',p,r\né,前,-1,1,1\n-1,前,ü,1,2", encoding="utf-8")
        flags = ["--start", "-1", "--episodes", 5, "--image-dir", self.directory]
        argv = ["-m", "examples.mdp", self.exam_path, *flags]
        stdout = self.run_successfully(*argv, PYTHONIOENCODING="ascii")
        self.assertIn("Start: -1, V* 2.000000\nTerminal states: \\xfc\n", stdout)

    def test_invalid_arguments_exit_with_cause(self):
        for argv, *expected_phrases in [
            (["robot"], "robot", "recycling-robot"),
            ([self.directory], "cannot read"),
            (["racing", "--gamma", 1], "unbounded"),
            (["racing", "--start", "Cool"], "--start 'Cool'", "'cool'"),
            (["racing", "--state", "overheated"], "--state", "nonterminal"),
            (["racing", "--n", 2], "--n", "n-step-sarsa"),
            (["gambler", "--empty-graph"], "at most 9 states"),
            ([self.exam_path, "--output", self.exam_path], "input"),
        ]:
            self.assert_rejected(main, [*argv, "--image-dir", self.directory], *expected_phrases)
