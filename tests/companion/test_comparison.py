"""The tables and flags of examples.compare_learners."""

import re

from examples import compare_learners
from tests.support.commands import CommandTest, call_and_capture


class TableTest(CommandTest):
    def test_main_without_site_packages_prints_tables(self):
        stdout = self.run_successfully("-S", "-m", "examples.compare_learners", "--runs", 2)
        self.assertRegex(stdout, r"q-learning +500 +13.00 \(0.00\) +13.00 \(0.00\) +2/2")
        self.assertEqual(stdout.count("monte-carlo"), 8)

    def test_epsilon_comparison_high_epsilon_lowers_only_training_return(self):
        for seed in range(3):
            stdout = call_and_capture(
                compare_learners.print_epsilon_comparison, range(seed, seed + 1)
            )[1]
            training, greedy = re.search(r"q-learning +0\.5 +(\S+) +(\S+) +0/1", stdout).groups()
            self.assertLess(float(training), -7)
            self.assertEqual(float(greedy), -4)

    def test_format_mean_sd_by_sample_count_omits_undefined_statistics(self):
        formatted = [compare_learners.format_mean_sd(samples) for samples in ([], [3], [1, 2, 6])]
        self.assertEqual(formatted, ["-", "3.00", "3.00 (2.65)"])  # SD = sqrt(14 / 2)


class FlagTest(CommandTest):
    def test_main_invalid_flag_is_rejected(self):
        for value in (0, 10_001, 10**9):
            self.assert_rejected(compare_learners.main, ["--runs", value], "--runs", "10,000")
        self.assert_rejected(compare_learners.main, ["--seed", -1], "--seed")
        self.assert_rejected(compare_learners.main, ["--run", 1], "--run")

    def test_main_help_shows_limit(self):
        self.assertIn("10,000 runs", call_and_capture(compare_learners.main, ["--help"])[1])
