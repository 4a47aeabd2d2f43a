"""Build submissions, run the autograder on them, and read its gradebook."""

import csv
import io
import json
import zipfile
from dataclasses import replace
from unittest import mock

from examples.homework.__main__ import main
from examples.homework.grading.runner import run_jobs
from examples.homework.tasks.registry import TEMPLATE_TASKS
from tests.homework.solutions import ORDINARY, edit_function
from tests.support.commands import ROOT, CommandTest, call_and_capture

TEMPLATE = (ROOT / "examples" / "homework" / "template.py").read_text("utf-8")
TEMPLATE_2 = (ROOT / "examples" / "homework" / "template_2.py").read_text("utf-8")
PART_1 = ORDINARY[: ORDINARY.index("def policy_evaluation")]
PART_2 = ORDINARY.removeprefix(PART_1)
TASK_1 = """def discounted_return(rewards, gamma):
    return sum(reward * gamma**step for step, reward in enumerate(rewards))
"""
FAILING_TASK_1 = TASK_1.replace("gamma**step", "1")
TASK_3 = """def q_update(q, state, action, reward, next_state, done, alpha, gamma):
    target = reward if done else reward + gamma * max(q[next_state])
    q[state, action] += alpha * (target - q[state, action])
"""
PASSING = TASK_1 + TASK_3
FAILING = FAILING_TASK_1 + TASK_3
RELEASED_CLASS = {  # earlier releases wrote the gradebooks and feedback in records/ from this
    "=a.py": PASSING,
    "Zoë (2)/mine.py": FAILING,
    "bo.py": edit_function("q_update", "reward if done else ", "", PASSING),
    "cy/report.pdf": "",
}
RESULT_CACHE = {}


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def make_notebook(*sources):
    cells = [{"cell_type": "markdown", "source": ["def q_update is for later"]}]
    cells += [{"cell_type": "code", "source": text.splitlines(keepends=True)} for text in sources]
    return json.dumps({"cells": cells})


def make_zip(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def read_rows(path, delimiter=","):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def format_scores(row, tasks=TEMPLATE_TASKS["1-6"]):
    """Return a row's scores as text, with - for an empty cell."""
    return "".join(row[task] or "-" for task in tasks)


def run_autograder(*argv):
    return call_and_capture(main, list(map(str, argv)))


def run_jobs_cached(jobs):
    """Start a worker only for new code, since many tests grade the same code."""
    results = []
    for job in jobs:
        key = repr((job.file.cells, job.file.error, job.config))
        if key not in RESULT_CACHE:
            [RESULT_CACHE[key]] = run_jobs([job])
        results.append(replace(RESULT_CACHE[key], file=job.file))
    return results


class GradebookTest(CommandTest):
    """A test that runs the autograder repeatedly on one gradebook and one feedback directory."""

    def setUp(self):
        super().setUp()
        self.enterContext(mock.patch("examples.homework.__main__.run_jobs", run_jobs_cached))
        self.gradebook = self.directory / "grades.csv"
        self.feedback = self.directory / "feedback"
        self.flags = ["--output", self.gradebook, "--feedback", self.feedback]
        self.key_column = "file"

    def make_download(self, name, files):
        for path, content in files.items():
            write_file(self.directory / name / path, content)
        return self.directory / name

    def read_outputs(self):
        return {path: path.read_bytes() for path in [self.gradebook, *self.feedback.glob("*")]}

    def grade(self, path, *tasks):
        """Run the command, assert that a second run changes no file, and return the stdout."""
        argv = [path, *self.flags, "--tasks", *(tasks or [1])]
        status, stdout, stderr = run_autograder(*argv)
        self.assertEqual(stderr, "")
        self.assertIn(status, [0, 1] if path.suffix == ".py" else [0])
        outputs = self.read_outputs()
        run_autograder(*argv)
        self.assertEqual(self.read_outputs(), outputs)
        return stdout

    def get_key(self, row):
        return row[self.key_column] or row["file"]

    def get_row(self, key):
        [row] = [row for row in read_rows(self.gradebook) if self.get_key(row) == key]
        return row

    def write_rows(self, rows, delimiter=","):
        columns = {column: None for row in rows for column in row}
        with open(self.gradebook, "w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, columns, delimiter=delimiter)
            writer.writeheader()
            writer.writerows(rows)

    def edit_row(self, key, **cells):
        """Change a row and sort the rows in descending order, as a teacher might."""
        rows = read_rows(self.gradebook)
        rows[rows.index(self.get_row(key))].update(cells)
        self.write_rows(sorted(rows, key=self.get_key, reverse=True))

    def assert_scores(self, expected):
        """Compare all rows with {key: "the scores of tasks 1 and 3, then = and the total"}."""
        actual = [
            (self.get_key(row), f"{format_scores(row)[0:3:2]}={row['total']}")
            for row in read_rows(self.gradebook)
        ]
        self.assertCountEqual(actual, expected.items())

    def use_roster(self, column, *entries):
        lines = [f"Email,{column}", *[f"{n}@school,{entry}" for n, entry in enumerate(entries)]]
        self.roster = write_file(self.directory / "roster.csv", "\n".join(lines))
        self.flags[4:] = ["--roster", self.roster, "--id", column]
        self.key_column = column
