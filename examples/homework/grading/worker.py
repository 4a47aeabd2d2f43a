"""The process that runs one student's file.

The student's code runs in stages: each top-level statement, each task, and training. The worker
writes the current stage to a file. If the code ends the process, runner.py records that stage as
crashed, and starts a new worker that skips it.
"""

import ast
import linecache
import os
import pickle
import random
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np

from ..models import TRAINING_STAGE, GradingConfig, GradingResult, SourceFile, Status, TaskResult
from ..tasks.registry import TASK_NAMES, TASKS, TEMPLATE_TASKS
from .diagnosis import describe_condition, evaluate_results, run_cases
from .failures import describe_exception, format_location
from .limits import LIMIT_FACTOR, STDOUT_DESCRIPTOR, SUBMISSION_FILENAME, limit_process, limit_time
from .loader import create_module, execute_statement
from .reference import REPLACEABLE_TASKS, ReferenceFunction
from .statements import Statement, split_statements

SEED = 0
VALIDATION_STAGE = "validation"  # runs more cases for describe_condition, and affects no score
VALIDATION_TIME_FACTOR = 0.2
STDERR_DESCRIPTOR = 2
LOG_FILENAME = "stderr.txt"
STAGE_FILENAME = "stage.txt"
RESULT_FILENAME = "result.pickle"


@dataclass(frozen=True)
class Job:
    file: SourceFile
    config: GradingConfig
    crashes: dict[str, TaskResult]  # by stage


def run_worker(job: Job, directory: Path) -> None:
    """Grade `job`, and write its GradingResult into `directory`."""
    os.dup2(os.open(directory / LOG_FILENAME, os.O_WRONLY), STDERR_DESCRIPTOR)
    limit_process()
    os.chdir(mkdtemp(dir=directory))
    os.dup2(os.open(os.devnull, os.O_WRONLY), STDOUT_DESCRIPTOR)
    # Code that uses the global generators gets the same score on every run.
    random.seed(SEED)
    np.random.seed(SEED)
    result = Grader(job, directory / STAGE_FILENAME).grade_file()
    (directory / RESULT_FILENAME).write_bytes(pickle.dumps(result))
    os._exit(0)  # without joining threads that the student's code started


class Grader:
    def __init__(self, job: Job, stage_path: Path) -> None:
        self.job = job
        self.stage_path = stage_path
        self.results = dict(job.crashes)  # by stage
        self.module = create_module()
        self.sources: dict[str, str] = {}  # of the student's functions, by name
        self.definitions: dict[str, list[str]] = defaultdict(list)  # their locations
        self.load_errors: dict[str, TaskResult] = {}  # by the name that failed to load
        self.stubs: list = [None]  # values of a task's name that mean "not implemented"
        self.references: list[ReferenceFunction] = []

    @contextmanager
    def run_stage(self, stage: str, time_factor: float = 1) -> Iterator[Callable]:
        """Apply the limits. Only a failure inside this block is attributed to the student."""
        seconds = self.job.config.time_limit * time_factor
        with limit_time(seconds) as restart_timer, redirect_stderr(sys.stdout):
            self.stage_path.write_bytes(stage.encode())
            try:
                yield restart_timer
            except BaseException as error:  # including SystemExit
                self.results[stage] = describe_exception(error)
            self.stage_path.unlink()

    def load_cell(self, filename: str, code: str) -> None:
        """Run the statements one by one, so that one that fails does not stop the others."""
        linecache.cache[filename] = (len(code), None, code.split("\n"), filename)
        statements = []
        if filename not in self.job.crashes:
            with self.run_stage(filename):
                statements = list(split_statements(code))
        for statement in statements:
            name = statement.name
            is_stub = name in TASKS and statement.is_stub
            if is_stub and hasattr(self.module, name):  # a stub never replaces an implementation
                continue
            stage = format_location(filename, statement.line_number)
            if stage not in self.job.crashes:
                with self.run_stage(stage):
                    execute_statement(filename, statement.tree, self.module)
            if is_stub:
                self.stubs.append(getattr(self.module, name, None))
            else:
                self.record_definition(stage, statement)

    def record_definition(self, stage: str, statement: Statement) -> None:
        """Record what a statement defined, or failed to define."""
        name = statement.name
        source = re.sub(r'(?s)""".*?"""', "", statement.text)
        if stage in self.results:
            imported_names = re.findall(r"[\w*]+", source) if "import " in stage else []
            self.load_errors |= dict.fromkeys([name, *imported_names], self.results[stage])
            self.sources.setdefault(name, source)
        elif isinstance(statement.tree, ast.FunctionDef):
            self.sources[name] = source
            self.definitions[name].append(stage.partition(":")[0])

    def run_task(self, task: str, function: Callable, use_template_order: bool = False) -> list:
        for reference in self.references:
            reference.uses_template_order = use_template_order
            reference.was_called = False
        cases = TASKS[task](random.Random(SEED))
        case_results = []
        with self.run_stage(task) as restart_timer:
            case_results = run_cases(function, cases, restart_timer)
        np.seterr(all="ignore")  # the results may contain inf or nan
        return case_results

    def grade_function(self, task: str, function: Callable, source: str) -> TaskResult:
        # A student who reordered a function's parameters may call it in either order.
        if any(reference.is_reordered for reference in self.references):
            case_results = self.run_task(task, function, use_template_order=True)
            if case_results and all(result.passed for result in case_results):
                return TaskResult(Status.PASSED)
        case_results = self.run_task(task, function)
        if task in self.results:  # the student's code failed outside a case
            return self.results[task]
        helpers = [text for name, text in self.sources.items() if f"{name}(" in source]
        result = evaluate_results(task, case_results, "\n".join([source, *helpers]))
        if result.status == Status.PASSED:
            return result
        called = [reference.task for reference in self.references if reference.was_called]
        result = replace(result, references=", ".join(called))
        missing = re.match(r"NameError: name '(\w+)'", result.actual)
        cause = missing and self.load_errors.get(missing[1], self.load_errors.get("*"))
        if cause:
            result = replace(result, hint=f"The code that defines this name failed. {cause.actual}")
        if VALIDATION_STAGE not in self.job.crashes:
            with self.run_stage(VALIDATION_STAGE, VALIDATION_TIME_FACTOR):
                result = replace(result, condition=describe_condition(function, case_results))
        return result

    def grade_task(self, task: str) -> TaskResult:
        """Grade a task. Unless it passes, replace its function for the later tasks."""
        function: Any = getattr(self.module, task, None)
        source = self.sources.get(getattr(function, "__name__", task), "")
        if not any(function is stub for stub in self.stubs):
            result = self.results.get(task) or self.grade_function(task, function, source)
        elif task in self.load_errors:
            result = self.load_errors[task]
        elif function is None and task in str(self.job.file.cells):
            result = TaskResult(hint="No function with this name was loaded.")
        else:
            result = TaskResult(Status.NOT_ATTEMPTED)
        if len(self.definitions[task]) > 1:
            locations = " and ".join(self.definitions[task])
            message = f"It is defined twice or more: {locations}. The last definition was graded."
            result = replace(result, redefinition=message)
        if task in REPLACEABLE_TASKS and result.status != Status.PASSED:
            self.references.append(ReferenceFunction(task, source))
            self.references[-1].install_in(self.module)
        return result

    def grade_file(self) -> GradingResult:
        config = self.job.config
        for label, code in self.job.file.cells.items():
            self.load_cell(SUBMISSION_FILENAME + label, code)
        tasks = {}
        for task in TASK_NAMES[: TASK_NAMES.index(config.tasks[-1]) + 1]:
            if task in config.tasks:
                tasks[task] = self.grade_task(task)
            elif task in REPLACEABLE_TASKS:  # a selected task may call it
                self.grade_task(task)
        passed = [task for task in tasks if tasks[task].status == Status.PASSED]
        report = ""
        if config.train and passed == TEMPLATE_TASKS["1-6"] and TRAINING_STAGE not in self.results:
            from .training import train_and_evaluate  # deferred: demo.py is slow to import

            with self.run_stage(TRAINING_STAGE, LIMIT_FACTOR):
                report = train_and_evaluate(self.module.run_episode)
        errors = {
            stage: result
            for stage, result in self.results.items()
            # A function's syntax error is reported once, under its task.
            if stage not in [*TASKS, VALIDATION_STAGE] and result not in tasks.values()
        }
        return GradingResult(self.job.file, tasks, errors, report)
