"""Mutation testing of the test cases: apply one small change at a time to a correct solution.

`python -m tests.homework.mutants` tries every mutant, and prints those that pass although no
pattern in EQUIVALENT explains it.
"""

import ast
import random
import re
import warnings
from contextlib import redirect_stdout
from dataclasses import replace
from io import StringIO

from examples.homework.grading.diagnosis import describe_condition, evaluate_results, run_cases
from examples.homework.grading.limits import TIMEOUT_MESSAGE, TimeLimitExceeded
from examples.homework.models import Status
from examples.homework.tasks.registry import TASKS
from tests.homework.solutions import SOLUTIONS

MAX_ITERATIONS = 20_000  # of while loops in one task: a deterministic time limit
OPERATORS = {
    ast.Add: [ast.Sub, ast.Mult],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Add, ast.Div],
    ast.Div: [ast.Mult, ast.FloorDiv],
    ast.Pow: [ast.Mult],
    ast.And: [ast.Or],
    ast.Or: [ast.And],
    ast.Lt: [ast.LtE, ast.Gt],
    ast.Gt: [ast.GtE, ast.Lt],
    ast.GtE: [ast.Gt, ast.Lt],
    ast.Eq: [ast.NotEq, ast.LtE, ast.GtE],
    ast.NotEq: [ast.Eq],
}
NAMES = {"max": "min", "abs": "positive", "argmax": "argmin", "sum": "max", "zeros": "ones"}
# Each pattern fits "old line -> new line" of a change that is still correct (model-labelled).
EQUIVALENT = {
    "the bound is never reached": r"-> .*max\(0, (len\(|max\((change|delta|order))",
    "equality is too rare to matter": r"-> .*(<= (eps|1e-06|0.0001|1 / ties)|>= 1e-|> 1 - eps)",
    "nothing is above the largest": r"-> .*>= (top|values.max|limit)",
    "the order and the length stay": r"-> .*\((q|values|row|best) \+ 1\)",
    "equal lengths": r"-> .*len\((old|v|weights|(transitions|rules)\[-1\]|policy|model)\)",
    "one reward for each state": r"-> continuation = .*len\(expected_rewards\)",
    "the two lists are as long": r"len\((states|rewards|rs)\).* -> .*len\((rewards|values|vs)\)",
    "they run out together": r"-> (while rs:|if t >= len)",
    "further zeros are not read": r"^[rv]s.extend",
    "the smallest draw is as fair": r"-> key = min",
    "a number counts as True": r"return_index=[1-9]",
    "any item will do": r"-> .*(order\[-?1\]|\)\[-1\]$|\[-?1\] \* len\(values)",
    "still true": r"-> while (2|100):",
    "the first value does not matter": r"^(v|delta|change|n, policy|top, ties) = [^m]",
    "the result is not used": r"^(print|return [qV])|choose_action.* -> .*(, |rng=)(?!rng)\w+\)$",
    "as accurate": r"-> (return old|.*gamma \* v\[after\]|.*< 0.0001 \* \(1 - gamma\)|for _ in)",
    "accurate enough": r"-> .*> 1e-08",
    "it adds 1 to every action": r"-> value = .*r \+ 1 \+",
    "only a greedy action has this weight": r"values.count\(x\)",
    "it never explores": r"q\[next_state\], -1, R",
}


def is_equivalent(name, function):
    return any(
        re.search(pattern, describe_change(name, function)) for pattern in EQUIVALENT.values()
    )


def iter_replacements(node, variables):
    """Yield the nodes that can replace `node`."""
    text = ast.unparse(node)
    yield from (operator() for operator in OPERATORS.get(type(node), []))
    if isinstance(node, ast.stmt) and not isinstance(node, ast.FunctionDef):
        yield ast.Pass()
    elif isinstance(node, ast.Constant) and isinstance(node.value, int | float):
        for value in sorted({node.value + 1, node.value - 1, node.value * 100} - {node.value}):
            yield ast.Constant(value)
    elif isinstance(node, ast.UnaryOp):
        yield node.operand
    elif isinstance(node, ast.BinOp):
        yield from [node.left, node.right]
    elif isinstance(node, ast.IfExp):
        yield from [node.body, node.orelse]
    elif isinstance(node, ast.Call) and text.startswith(("len(", "max(")):
        yield from map(parse_expression, [f"{text} - 1", f"{text} + 1", f"max(0, {text})"])
    else:
        yield from iter_other_names(node, variables)


def iter_other_names(node, variables):
    if isinstance(node, ast.Attribute) and node.attr in NAMES:
        yield ast.Attribute(node.value, NAMES[node.attr], node.ctx)
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
        if node.id in NAMES:
            yield parse_expression(NAMES[node.id].replace("positive", "float"))
        if node.id in variables:
            yield from map(parse_expression, [*sorted(variables - {node.id}), f"{node.id} + 1"])


def parse_expression(text):
    return ast.parse(text, mode="eval").body


def iter_mutants(source, task):
    """Yield a task's function once for each change, with that change made."""
    for function in ast.parse(source).body:
        if getattr(function, "name", "") not in (task, {"choose_action": "pick"}.get(task)):
            continue
        nodes = list(ast.walk(function))
        variables = {argument.arg for argument in function.args.args}
        variables |= {n.id for n in nodes if type(n) is ast.Name and type(n.ctx) is ast.Store}
        for parent in nodes:
            for field, value in ast.iter_fields(parent):
                container, keys = vars(parent), [field]
                if isinstance(value, list):
                    container, keys = value, range(len(value))
                for key in keys:
                    old = container[key]
                    for new in (
                        list(iter_replacements(old, variables)) if isinstance(old, ast.AST) else []
                    ):
                        container[key] = new
                        yield function
                    container[key] = old


def list_mutants(names=SOLUTIONS):
    """Return (solution's name, task, changed function as text) for every mutant."""
    mutants = []
    for name in names:
        for task in TASKS:
            mutants += [
                (name, task, ast.unparse(each)) for each in iter_mutants(SOLUTIONS[name], task)
            ]
    return mutants


def describe_change(name, function):
    """Return "old line -> new line" for a mutant."""
    source = ast.unparse(ast.parse(SOLUTIONS[name]))
    lines = function.splitlines()
    original = source[source.index(lines[0]) :].splitlines()
    for old, new in zip(original, lines, strict=False):
        if old != new:
            return f"{old.strip()} -> {new.strip()}"
    return ""


def load_source(source):
    """Run `source` in this process, and return its globals."""
    iterations = iter(range(MAX_ITERATIONS))

    def count_iteration():
        if next(iterations, None) is None:
            raise TimeLimitExceeded(TIMEOUT_MESSAGE)
        return True

    tree = ast.parse(source)
    for loop in ast.walk(tree):
        if isinstance(loop, ast.While):
            loop.test = ast.BoolOp(ast.And(), [parse_expression("count_iteration()"), loop.test])
    functions = {"__name__": __name__, "count_iteration": count_iteration}
    exec(compile(ast.fix_missing_locations(tree), "submission.py", "exec"), functions)
    return functions


def grade_source(source, task, seed=0):
    with redirect_stdout(StringIO()), warnings.catch_warnings(action="ignore"):
        function = load_source(source)[task]
        case_results = run_cases(function, TASKS[task](random.Random(seed)), lambda: None)
        texts = {getattr(node, "name", ""): ast.unparse(node) for node in ast.parse(source).body}
        result = evaluate_results(task, case_results, texts[function.__name__])
        if result.status == Status.PASSED:
            return result
        condition = describe_condition(load_source(source)[task], case_results)
        return replace(result, condition=condition)


def is_survivor(name, task, function):
    """Return whether a mutant passes. Stop at its first failed case."""
    with redirect_stdout(StringIO()), warnings.catch_warnings(action="ignore"):
        mutant = load_source(apply_mutant(name, function))[task]
        try:
            cases = TASKS[task](random.Random(0))
            return all(case.is_correct(case.call_function(mutant)) for case in cases)
        except (Exception, TimeLimitExceeded):
            return False


def apply_mutant(name, function):
    """Return a solution with one function replaced, and without its top-level test."""
    source = SOLUTIONS[name].partition('print("my test')[0]
    return f"{source}\n{function}\n" + ("choose_action = pick" if "def pick" in source else "")


if __name__ == "__main__":
    all_mutants = list_mutants()
    survivors = [mutant for mutant in all_mutants if is_survivor(*mutant)]
    for name, task, function in survivors:
        if not is_equivalent(name, function):
            print(f"{name}, {task}: {describe_change(name, function)}")
    print(f"{len(all_mutants)} mutants, of which {len(survivors)} pass")
