"""Run a function on its test cases, and diagnose a failure: the mistake, a condition or a hint."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, combinations
from math import comb
from random import Random
from typing import Any

from ..models import Status, TaskResult
from ..tasks.case import apply_mistakes
from .failures import describe_exception
from .limits import TIMEOUT_MESSAGE
from .statements import parse_parameters

SIGNIFICANCE_LEVEL = 0.12  # a condition with a higher p-value is not shown
VALIDATION_CASE_COUNT = 100
REDUNDANT_ADVICE = {  # text in a hint: a pattern for code that already follows that advice
    "abs()": r"abs(olute)?\(",
    "V.copy()": r"copy\(|= (list|dict|np.array)\(|\[:\]",
    "np.zeros(n)": r"zeros\((?!.*int)",
    "reset to 0": r"(?s)while .*\n {8}\w+ = (0|[^\n]*abs)",
    "env.reset()": r"reset\(",
    "q = q_update": r"(?s)^(?!.*= \w+_update\()",
}
STATEFUL_HINT = (
    "It returns another result for the same call the second time. Does it keep state between "
    "calls, in a global variable or in the default value of a parameter?"
)


@dataclass(frozen=True)
class CaseResult:
    case: Any  # see tasks/case.py
    actual: Any = None
    error: TaskResult | None = None  # set if the function raised

    @cached_property
    def passed(self) -> bool:
        return not self.error and self.case.is_correct(self.actual)

    def format_actual(self) -> str:
        return self.error.actual if self.error else self.case.format_actual(self.actual)


def run_case(function: Callable, case: Any) -> CaseResult:
    try:
        return CaseResult(case, case.call_function(function))
    except BaseException as error:  # including SystemExit
        return CaseResult(case, error=describe_exception(error))


def run_cases(function: Callable, cases: list, restart_timer: Callable) -> list[CaseResult]:
    """Run each case, and then the first one again. Stop at the first timeout."""
    results = []
    for case in [*cases, cases[0]]:
        restart_timer()
        result = run_case(function, case)
        results.append(result)
        if result.error and result.error.actual.startswith(TIMEOUT_MESSAGE):
            break
    return results


def evaluate_results(task: str, results: list[CaseResult], source: str) -> TaskResult:
    """Score a task. `source` is the text of the function, followed by that of its helpers."""
    failures = [result for result in results if not result.passed]
    if not failures:
        return TaskResult(Status.PASSED)
    example = failures[0]
    expected_names = list(example.case.format_arguments())
    actual_names = parse_parameters(source)
    first = results[0]
    name_pairs = zip(actual_names, expected_names, strict=False)
    if any(name != expected and name in expected_names for name, expected in name_pairs):
        message = f"Your parameters are not in the template's order: {', '.join(expected_names)}."
        diagnosis = TaskResult(actual=example.format_actual(), mistakes=(message,))
    elif first.passed and failures[-1].case is first.case:
        example = first
        actual = f"{first.format_actual()}, but only the first time"
        diagnosis = TaskResult(actual=actual, hint=STATEFUL_HINT)
    else:
        diagnosis = example.error or diagnose_failures(results, failures)
    # Arguments are passed by position, so show keywords only if the student's names agree.
    arguments = example.case.format_arguments()
    if actual_names[: len(arguments)] == expected_names:
        arguments = {name: f"{name}={text}" for name, text in arguments.items()}
    return replace(
        diagnosis,
        hint=remove_redundant_advice(diagnosis.hint, source),
        expected=example.case.explain_expected(example.actual),
        call=f"{task}({', '.join(arguments.values())})",
    )


def diagnose_failures(results: list[CaseResult], failures: list[CaseResult]) -> TaskResult:
    """Name one or two mistakes that explain every result, or else a hint for every failure."""
    actual = failures[0].format_actual()
    completed = [result for result in results if not result.error]
    if len(completed) > 0.9 * len(results):  # a known mistake may raise in a rare case
        for mistakes in list_singles_and_pairs(results[0].case.mistakes):
            if all(apply_mistakes(x.case, mistakes).is_correct(x.actual) for x in completed):
                return TaskResult(actual=actual, mistakes=mistakes)
    if len(completed) == len(results):
        hint_tables = [failure.case.get_hints(failure.actual) for failure in failures]
        for hint in hint_tables[0]:
            if all(table[hint] for table in hint_tables):
                return TaskResult(actual=actual, hint=hint)
    return TaskResult(actual=actual)


def list_singles_and_pairs(items: dict) -> list[tuple]:
    return [*combinations(items, 1), *combinations(items, 2)]


def find_conditions(results: list[CaseResult]) -> tuple:
    """Return one condition, or either of two, that holds in every failed case and in few others."""
    failed = {index for index, result in enumerate(results) if not result.passed}
    indices = defaultdict(set)  # for each condition, the cases in which it holds
    for index, result in enumerate(results):
        for condition, holds in result.case.conditions.items():
            if holds:
                indices[condition].add(index)
    candidates = []
    for conditions in list_singles_and_pairs(indices):
        covered = indices[conditions[0]] | indices[conditions[-1]]
        penalty = len(conditions) ** 2  # multiple comparisons: there are many pairs
        p_value = penalty * comb(len(covered), len(failed)) / comb(len(results), len(failed))
        is_vague = len(conditions) == 2 and len(covered) > 0.85 * len(results)
        if failed <= covered and p_value < SIGNIFICANCE_LEVEL and not is_vague:
            candidates.append(((len(covered - failed) + 1) * penalty, conditions))
    return min(candidates)[1] if candidates else ()


def describe_condition(function: Callable, results: list[CaseResult]) -> str:
    """Return when a function fails, or "" if random validation cases contradict that."""
    conditions = find_conditions(results)
    if not conditions:
        return ""

    def is_covered(case: Any) -> bool:
        return any(map(case.conditions.get, conditions))

    rng = Random(0)
    cases = [results[0].case.sample_case(rng) for _ in range(VALIDATION_CASE_COUNT)]
    if not all(run_case(function, case).passed for case in cases if not is_covered(case)):
        return ""
    all_results = chain(results, (run_case(function, case) for case in filter(is_covered, cases)))
    text = ", or when ".join(conditions)
    if any(result.passed and is_covered(result.case) for result in all_results):
        return f"In {len(results)} calls, it fails only when {text}."
    return f"In {len(results)} calls, it fails whenever {text}, and passes otherwise."


def remove_redundant_advice(hint: str, source: str) -> str:
    sentences = re.split(r"(?<=[.?]) ", hint)
    for advice, pattern in REDUNDANT_ADVICE.items():
        if re.search(pattern, source):
            sentences = [sentence for sentence in sentences if advice not in sentence]
    return " ".join(sentences)
