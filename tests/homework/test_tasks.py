"""The ten tasks: correct code passes, and incorrect code fails with a true diagnosis."""

import inspect
import math
import os
import random
import re
import unittest

from examples.homework import template, template_2
from examples.homework.grading.diagnosis import describe_condition, run_cases
from examples.homework.tasks.comparison import is_plausible
from examples.homework.tasks.episodes import ScriptedEnv
from examples.homework.tasks.registry import TASKS
from tests.homework import mutants
from tests.homework.mistakes import MISTAKES
from tests.homework.mutants import grade_source, load_source
from tests.homework.solutions import ORDINARY, SOLUTIONS, edit_function

SEEDS = int(os.environ.get("HOMEWORK_SEEDS", "1"))  # for each solution


def get_diagnosis(result):
    return " ".join([*result.mistakes, result.condition, result.hint])


class CorrectCodeTest(unittest.TestCase):
    def test_tasks_with_five_correct_solutions_pass(self):
        for index, (name, source) in enumerate(SOLUTIONS.items()):
            for seed in range(index * SEEDS, (index + 1) * SEEDS):
                for task in TASKS:
                    with self.subTest(name, task=task, seed=seed):
                        result = grade_source(source, task, seed)
                        self.assertEqual(result.status, "passed", result)

    def test_tasks_with_range_assertions_pass(self):
        checks = "assert 0 < alpha <= 1 and 0 <= gamma <= 1\n    "
        for task, start in [("q_update", "future ="), ("run_episode", "total =")]:
            self.assertEqual(
                grade_source(edit_function(task, start, checks + start), task).status, "passed"
            )

    def test_dyna_replay_sampling_state_then_action_passes(self):
        state_first = """0, rng.choice(list({s for s, _ in model}))
        state, action = rng.choice([key for key in model if key[0] == action])"""
        source = edit_function("dyna_replay", "rng.choice(list(model))", state_first)
        for seed in range(3):
            self.assertEqual(grade_source(source, "dyna_replay", seed).status, "passed")

    def test_is_plausible_with_fair_count_rejects_below_one_in_a_trillion(self):
        for draws, probability in [(200, 0.5), (200, 0.001), (1000, 0.025), (1000, 0.3)]:
            rejection_probability = 0.0
            for count in range(draws + 1):
                if not is_plausible(count, draws, probability):
                    log_combinations = math.log(math.comb(draws, count))
                    log_probability = count * math.log(probability) + (draws - count) * math.log(
                        1 - probability
                    )
                    rejection_probability += math.exp(log_combinations + log_probability)
            self.assertTrue(0 < rejection_probability < 1e-12, rejection_probability)


class IncorrectCodeTest(unittest.TestCase):
    def test_diagnosis_of_each_known_mistake_has_expected_text(self):
        named = set()
        for task, edits in MISTAKES.items():
            for old, new, expected_text in edits:
                with self.subTest(task, new=new):
                    result = grade_source(edit_function(task, old, new), task)
                    self.assertEqual(result.status, "failed")
                    self.assertIn(expected_text, get_diagnosis(result))
                    if result.mistakes:  # only the expected mistake may be named
                        self.assertTrue(
                            expected_text and expected_text in " ".join(result.mistakes), result
                        )
                    named.update(result.mistakes)
        for generate_cases in TASKS.values():
            self.assertLessEqual(set(generate_cases(random.Random(0))[0].mistakes), named)

    def test_mutants_that_pass_are_equivalent(self):
        variants = mutants.list_mutants(["ordinary"])
        for name, task, function in random.Random(0).sample(variants, 100):
            if mutants.is_survivor(name, task, function):
                self.assertTrue(mutants.is_equivalent(name, function), function)

    def test_condition_for_selective_failure_describes_failed_cases(self):
        """Each function is correct, except that it raises under one condition."""
        conditions = {
            "done": "whenever done is True, and passes otherwise",
            "not done and action == 0": "only when done is False",
            "done or state == next_state": (
                "whenever done is True, or when next_state equals state, and passes otherwise"
            ),
            "action == 1": "",  # no condition describes these cases
            "done or len(q[0]) == 5": "",  # only a validation case has five actions
            "done and len(q[0]) != 5": "only when done is True",
        }
        cases = TASKS["q_update"](random.Random(0))
        for fails, expected_text in conditions.items():
            source = edit_function("q_update", "future =", f"assert not ({fails})\n    future =")
            function = load_source(source)["q_update"]
            condition = describe_condition(function, run_cases(function, cases, lambda: None))
            self.assertEqual(re.sub(r"^In \d+ calls, it fails |\.$", "", condition), expected_text)

    def test_condition_with_counterexample_is_omitted(self):
        for task, old, new, expected_text in [
            ("discounted_return", "gamma**t", "0.5**t", "last reward"),
            ("value_iteration", "1e-6", "1e-4", "several outcomes"),
        ]:
            result = grade_source(edit_function(task, old, new), task)
            self.assertEqual(result.status, "failed")
            self.assertNotIn(expected_text, result.condition)

    def test_hint_for_advice_already_followed_omits_it(self):
        for old, new, included, excluded in [
            ("abs(v[s] - old[s])", "abs(v[s] - old[s]) * (v[s] > old[s])", "falling", "abs"),
            ("if change < 1e-6:", "if True:", "two sweeps", "copy"),
            ("if change < 1e-6:", "if change < 0:", "never become true", "reset"),
            ("return v", "return np.zeros(len(v)) + np.trunc(v)", "Fractions", "np.zeros"),
        ]:
            hint = grade_source(edit_function("value_iteration", old, new), "value_iteration").hint
            self.assertIn(included, hint)
            self.assertNotIn(excluded, hint)

    def test_reported_call_when_pasted_fails_identically(self):
        for task in TASKS:
            source = edit_function(
                task, "):\n", "):\n    raise ValueError(sorted(locals().items(), key=str))\n"
            )
            result = grade_source(source, task)
            names = load_source(source) | {"random": random, "ScriptedEnv": ScriptedEnv}
            with self.subTest(task), self.assertRaises(ValueError) as caught:
                eval(result.call, names)
            pasted = f"ValueError: {caught.exception}"
            self.assertEqual(*[re.sub(r"<.*?>|\s", "", text) for text in [pasted, result.actual]])


class ExplanationTest(unittest.TestCase):
    def get_explanation(self, task, old, new):
        result = grade_source(edit_function(task, old, new), task)
        return result.call, result.expected.splitlines(), result.actual

    def test_explanation_of_return_shows_sum(self):
        self.assertEqual(
            self.get_explanation("discounted_return", "**t", " ** rewards.index(reward)"),
            (
                "discounted_return(rewards=[1, 1], gamma=0.5)",
                ["0.5**0 * 1 + 0.5**1 * 1 = 1.5"],
                "2.0",
            ),
        )
        call, _, _ = self.get_explanation("discounted_return", "return total", "return None")
        self.assertIn("rewards=[4.0]", call)

    def test_explanation_of_action_shows_probabilities(self):
        _, derivation, actual = self.get_explanation("choose_action", "rng.choice(best)", "best[0]")
        self.assertIn(
            "epsilon / number of actions + (1 - epsilon) / number of greedy", derivation[1]
        )
        self.assertEqual(derivation[2], "= 0.0 / 2 + (1 - 0.0) / 2 = 50.00%")
        self.assertEqual(actual, "action 0 in 100.00%, action 1 in 0.00% of 1000 calls")

    def test_explanation_of_update_shows_target(self):
        _, derivation, actual = self.get_explanation("q_update", "gamma * future", "future")
        expected = ["target = 1 + 0.5 * max([4.0, 8.0]) = 5", "q[0, 0] = 2 + 0.25 * (5 - 2) = 2.75"]
        self.assertEqual((derivation, actual), (expected, "q = [[3.75, 3.0], [4.0, 8.0]]"))

    def test_explanation_of_long_episode_shows_probabilities_only(self):
        _, derivation, _ = self.get_explanation("run_episode", "epsilon, rng", "epsilon**2, rng")
        probabilities = "[0.125, 0.625, 0.125, 0.125]"
        self.assertEqual(derivation, [f"1500 steps, with action probabilities {probabilities}"])

    def test_explanation_of_value_shows_bellman_equation(self):
        _, derivation, actual = self.get_explanation(
            "value_iteration", "max(action_values)", "min(action_values)"
        )
        self.assertEqual(
            (derivation, actual), (["V[0] = max(1.0 * 0, 1.0 * (-2)) = 0"], "V = [-2.0]")
        )

    def test_explanations_of_second_template_show_arithmetic(self):
        _, derivation, actual = self.get_explanation("policy_evaluation", "policy[s][a]", "0.5")
        expected = ["V[0] = 0.75 * (1.0 * 4) + 0.25 * (1.0 * 8) = 5"]
        self.assertEqual((derivation, actual), (expected, "V = [6.0]"))
        _, derivation, actual = self.get_explanation(
            "monte_carlo_update", "not in states[:t]", "in states"
        )
        expected = [
            "return from the first visit to 0 = 0.5**0 * 1 + 0.5**1 * 4 = 3.0",
            "v[0] = 2 + 0.25 * (3 - 2) = 2.25",
        ]
        self.assertEqual((derivation, actual), (expected, "v = [2.625, 8.0]"))
        _, derivation, actual = self.get_explanation("n_step_targets", "gamma**n * ", "")
        expected = ["step 0: 0.5**0 * 1 + 0.5**1 * 5 = 3.5", "step 1: 0.5**0 * 3 = 3.0"]
        self.assertEqual((derivation, actual), (expected, "[6.0, 3.0]"))
        _, derivation, actual = self.get_explanation("dyna_replay", "gamma * ", "")
        self.assertEqual(derivation[1], "q[0, 0] = 2 + 0.25 * (5 - 2) = 2.75")
        self.assertIn("q = [[3.75, 3.0, -1.0]", actual)


class TemplateTest(unittest.TestCase):
    def test_template_parameters_match_solution(self):
        for task in TASKS:
            parameters = inspect.signature((vars(template) | vars(template_2))[task]).parameters
            solved = inspect.signature(load_source(ORDINARY)[task]).parameters
            self.assertEqual(list(parameters), list(solved))

    def test_template_imports_exclude_project(self):
        for module in [template, template_2]:
            self.assertNotRegex(inspect.getsource(module), r"(import|from) (demo|examples|\.)")
