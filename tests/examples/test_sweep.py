"""examples/sweep.py, and the textbook results that it reproduces."""

import csv
from statistics import fmean

import numpy as np

from examples import sweep
from tests.support.commands import CommandTest, call_and_capture


class SweepTest(CommandTest):
    def run_sweep(self, flags):
        """Run the command; return the CSV's rows, grouped by value."""
        output = self.directory / "new" / "rows.csv"
        self.stdout = self.run_main(sweep.main, *flags.split(), "--output", output)
        self.panels = {ax.get_title(): ax for ax in self.figures[0].axes}
        groups = {}
        for row in csv.DictReader(output.read_text().splitlines()):
            groups.setdefault(row["value"], []).append(row)
        return groups


class SweepCommandTest(SweepTest):
    def test_csv_with_swept_env_setting_has_optimum_per_value(self):
        groups = self.run_sweep("step-reward -1 -1/2 --world corners --runs 2 --seed 5 --jobs 1")
        columns = "value seed optimal converged_episode start_value optimum gap estimate"
        self.assertEqual(list(groups["-1"][0]), [*columns.split(), "final_reward", "steps"])
        for value, optimum in {"-1": -3, "-0.5": -2}.items():
            actual = [(row["seed"], row["optimal"], float(row["optimum"])) for row in groups[value]]
            self.assertEqual(actual, [("5", "1", optimum), ("6", "1", optimum)])
            self.assertAlmostEqual(float(groups[value][0]["estimate"]), optimum, delta=0.005)

    def test_mdp_flag_applies_builtin_defaults_unless_overridden(self):
        for flags, optimum in {"": 3.5, "--gamma 0": 2}.items():
            groups = self.run_sweep(f"alpha 0.1 --mdp racing --episodes 20 --runs 1 {flags}")
            self.assertAlmostEqual(float(groups["0.1"][0]["optimum"]), optimum)

    def test_mdp_flag_with_file_solves_each_gamma_and_protects_file(self):
        path = self.directory / "loop.csv"
        path.write_text("s,a,s',p,r\nx,stay,x,1,1\n")
        groups = self.run_sweep(f"gamma 0.5 0.75 --mdp {path} --episodes 2 --runs 2 --jobs 2")
        self.assertEqual([float(rows[1]["optimum"]) for rows in groups.values()], [2, 4])
        self.assert_rejected(sweep.main, ["gamma", 0.5, "--mdp", path, "--output", path], "input")

    def test_csv_with_infinite_value_has_empty_fields(self):
        (row,) = self.run_sweep("alpha 0.1 --world cliff --episodes 1 --max-steps 1 --runs 1")[
            "0.1"
        ]
        self.assertEqual((row["start_value"], row["gap"], row["converged_episode"]), ("", "", ""))

    def test_agent_flag_in_agent_sweep_applies_only_to_matching_agent(self):
        flags = "--world corners --episodes 30 --runs 1 --jobs 1 --n 1 --lambda 0"
        groups = self.run_sweep(f"agent sarsa n-step-sarsa sarsa-lambda {flags}")
        self.assertEqual(len({(row["estimate"], row["steps"]) for (row,) in groups.values()}), 1)

    def test_main_with_ineffective_setting_reports_identical_runs(self):
        flags = "--world cliff --episodes 5 --runs 2 --jobs 1"
        self.run_sweep(f"epsilon-min 0 0.05 {flags}")
        self.assertIn("identical runs", self.stdout)
        self.run_sweep(f"alpha 0.1 0.5 {flags}")
        self.assertNotIn("identical", self.stdout)

    def test_figure_with_swept_agent_uses_display_names_but_csv_does_not(self):
        groups = self.run_sweep("agent n-step-sarsa --world corners --episodes 2 --runs 1")
        self.assertEqual(list(groups), ["n-step-sarsa"])
        self.assertRegex(self.panels["Episode length"].lines[0].get_label(), "^n-step SARSA: ")

    def test_figure_with_swept_lambda_uses_symbol_and_display_name(self):
        self.run_sweep("lambda 0.5 --agent sarsa-lambda --world corners --episodes 2 --runs 1")
        self.assertRegex(self.panels["Episode length"].lines[0].get_label(), "^λ = 0.5: ")
        self.assertIn(" · SARSA(λ) · ", self.figures[0].texts[1].get_text())

    def test_main_with_format_flag_writes_svg_or_pdf(self):
        for suffix, signature in {"svg": b"<?xml", "pdf": b"%PDF-"}.items():
            flags = f"gamma 0.5 0.9 --world noisy --episodes 5 --runs 2 --jobs 1 --format {suffix}"
            argv = [*flags.split(), "--image-dir", str(self.directory)]
            status, _, _ = call_and_capture(sweep.main, argv)
            self.assertEqual(status, 0)
            content = (self.directory / f"sweep_gamma.{suffix}").read_bytes()
            self.assertEqual(content[:5], signature)

    def test_main_with_invalid_arguments_exits_with_cause(self):
        for flags, *expected_phrases in [
            ("planning-steps 0 5", "planning-steps", "q-learning", "dyna-q"),
            ("gamma 0.5 --lambda 0.5 --agent sarsa", "lambda", "sarsa"),
            ("colour 1", "colour", "gamma"),
            ("seed 1 2", "seed"),
            ("agent dqn", "dqn", "double-q"),
            ("gamma 0.5 2", "gamma must be"),
            ("gamma 0.5 1 --world teleport", "V* is unbounded"),
            ("gamma 0.8 0.9 --gamma 0.5", "remove --gamma"),
            ("agent sarsa --agent=dyna-q", "remove --agent"),
            (f"gamma 0.5 --output {self.directory / 'script.py'}", "Python"),
            ("slip 0 0.1 --mdp racing", "slip", "only to a grid"),
            ("alpha 0.1 --mdp racing --world cliff", "world", "only to a grid"),
            ("alpha 0.1 --mdp racin", "racin", "recycling-robot"),
            ("gamma 0.5 --runs 0", "--runs"),
            ("gamma 0.5 --smooth 0", "--smooth"),
        ]:
            self.assert_rejected(
                sweep.main, [*flags.split(), "--image-dir", self.directory], *expected_phrases
            )


class TextbookResultTest(SweepTest):
    def test_dyna_q_with_more_planning_steps_shortens_episodes_sooner(self):
        self.run_sweep("planning-steps 0 5 50 --agent dyna-q --world dyna-maze --runs 16")
        self.assertEqual(list(self.panels)[0], "Episode length")  # every return is 1
        curves = self.panels["Episode length"].lines
        self.assertRegex(curves[1].get_label(), r"planning steps = 5: \d+/16 optimal runs")
        for curve, (expected, tolerance) in zip(curves, [(25, 8), (5, 2), (3, 1)], strict=True):
            self.assertAlmostEqual(np.argmax(curve.get_ydata() < 30) + 1, expected, delta=tolerance)

    def test_estimates_with_noisy_rewards_are_biased_for_q_learning_but_not_double_q(self):
        groups = self.run_sweep("agent q-learning double-q --world noisy --runs 20")
        for name, expected in {"q-learning": 34.3, "double-q": 1.434}.items():
            estimate = fmean(float(row["estimate"]) for row in groups[name])
            self.assertAlmostEqual(estimate, expected, delta=4)  # over four standard errors
