"""Files as students submit them: correct code passes, and one mistake costs one task."""

import ast
import json
import random
import re
import textwrap
import unittest
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from examples.homework.gradebook.cells import escape_formula
from examples.homework.grading.statements import split_statements
from examples.homework.tasks.registry import TASKS, TEMPLATE_TASKS
from tests.homework.files import (
    FAILING_TASK_1,
    TASK_1,
    TEMPLATE,
    format_scores,
    make_notebook,
    make_zip,
    read_rows,
    run_autograder,
    write_file,
)
from tests.homework.solutions import ORDINARY, SELF_CONTAINED, VERBOSE, edit_function

GRADED_TASKS = ["discounted_return", "q_update", "run_episode"]
COMMANDS = ["x = !ls", "np.sum?", "pip install numpy", "!pip install \\\n  numpy", "%cd it's"]
FUNCTIONS = ORDINARY.split("\n\n\n")
REORDERED = edit_function("q_update", "done, alpha, gamma", "alpha, gamma, done")
RETURNS_Q = edit_function("q_update", "action])", "action])\n    return q")
KEEPS_Q = edit_function("run_episode", "q_update(", "q = q_update(", RETURNS_Q)
GLOBAL_TOTAL = "total = 0.0\n" + edit_function("discounted_return", "total = 0.0", "global total")
LOOP = edit_function("discounted_return", "enumerate(rewards)", "enumerate(tqdm(rewards))")
IMPORTS = ORDINARY.replace("import numpy as np", "import random, pandas as pd, numpy as np")

IGNORES_DONE = edit_function("q_update", "reward if done else ", "")
COLUMNS = ["file", *TEMPLATE_TASKS["1-6"], "adjustment", "total", "notes", "autograder_record"]

CORRECT = {
    "colab.py": "!pip install gymnasium\n" + ORDINARY,
    "commands.ipynb": make_notebook(*map("\n".join, zip(COMMANDS, FUNCTIONS[1:], strict=False))),
    "a/mine.ipynb.json": make_notebook(ORDINARY),
    "a/template.py": TEMPLATE,
    "b/mine.py.txt": ORDINARY,
    "c/mine.txt": ORDINARY,
    "c/mine.py": TEMPLATE,
    "pasted.ipynb": make_notebook(
        "def q_update(q=typo): ...", ORDINARY, TEMPLATE, "def q_update(): pass"
    ),
    "indented.ipynb": make_notebook(*["\n" + textwrap.indent(text, "  ") for text in FUNCTIONS]),
    "display.ipynb": make_notebook(edit_function("q_update", "future =", "display(q); future =")),
    "magics.ipynb": make_notebook(
        "%%time\n" + ORDINARY,
        *[f"%%{magic}\n{FAILING_TASK_1}" for magic in ["script false", "timeit", "writefile a.py"]],
    ),
    "writefile.ipynb": make_notebook("%%writefile mine.py\n" + ORDINARY),
    "writefile and template.ipynb": make_notebook(TEMPLATE, "%%writefile mine.py\n" + ORDINARY),
    "commented magic.ipynb": make_notebook(ORDINARY, "# old\n%%script false\n" + FAILING_TASK_1),
    # The crash makes a second worker load the file again.
    "imports.py": IMPORTS.replace("max(q", "np.max(q") + "__import__('os')._exit(0)",
}
INCORRECT = {
    "colon.ipynb": make_notebook(edit_function("q_update", "gamma):", "gamma)", KEEPS_Q), TEMPLATE),
    "twice.ipynb": make_notebook(ORDINARY, FAILING_TASK_1),
    "correct twice.py": FAILING_TASK_1 + ORDINARY,
    "order.py": REORDERED,
    "own order.py": edit_function(
        "run_episode", "done, alpha, gamma", "alpha, gamma, done", REORDERED
    ),
    "global.py": GLOBAL_TOTAL,
    "tqdm.py": "from tqdm import tqdm\n" + LOOP,
    "two faults.py": edit_function(
        "run_episode", "+= reward", "= 0", edit_function("q_update", "+=", "=")
    ),
    "page/mine.ipynb": "<!DOCTYPE html>\n<pre>\n" + ORDINARY,
}


class GraderTest(unittest.TestCase):
    """One class is graded once, and each test reads some of its rows."""

    @classmethod
    def setUpClass(cls):
        cls.root = Path(cls.enterClassContext(TemporaryDirectory()))
        download = write_file(cls.root / "class.zip", make_zip(CORRECT | INCORRECT))
        flags = ["--output", cls.root / "grades.csv", "--feedback", cls.root / "feedback"]
        run_autograder(download, *flags, "--tasks", 1, 3, 5)
        cls.rows = {row["file"]: row for row in read_rows(cls.root / "grades.csv")}

    def get_report(self, name, expected_scores):
        self.assertEqual(
            format_scores(self.rows[name], GRADED_TASKS), expected_scores, self.rows[name]
        )
        feedback_name = json.loads(self.rows[name]["autograder_record"])["feedback_name"]
        text = (self.root / "feedback" / f"{feedback_name}.txt").read_text("utf-8")
        return " ".join(text.split())

    def test_grader_with_correct_code_in_any_form_passes(self):
        for name, content in CORRECT.items():
            if content == TEMPLATE:
                self.assertNotIn(name, self.rows)
            else:
                self.assertNotIn("twice", self.get_report(name, "111"))

    def test_grader_with_missing_colon_reports_it_once_under_its_task(self):
        report = self.get_report("colon.ipynb", "101")
        self.assertRegex(report, r"q_update: failed Error: SyntaxError.*line 19: def q_update")
        self.assertEqual(report.count("SyntaxError"), 1)

    def test_grader_with_redefined_function_reports_both_locations(self):
        locations = "cell 2, line 4 and cell 3, line 1. The last definition"
        self.assertIn(locations, self.get_report("twice.ipynb", "011"))
        self.assertIn("defined twice", self.get_report("correct twice.py", "111"))
        self.assertIn("defined twice", self.rows["correct twice.py"]["notes"])

    def test_grader_with_reordered_parameters_names_mistake(self):
        for name in ["order.py", "own order.py"]:
            report = self.get_report(name, "101")
            self.assertIn("not in the template's order", report)
            call, actual = re.search(r"Call: (.*?) Expected.*?Actual: q = (.*?]])", report).groups()
            q = np.array([[2.0, 3.0], [4.0, 8.0]])
            exec(INCORRECT[name] + call.replace(f"np.array({q.tolist()})", "q"), {"q": q})
            self.assertEqual(str(q.tolist()), actual)
            self.assertNotEqual(q[0, 0], 2.75)

    def test_grader_with_stateful_function_reports_changed_result(self):
        report = self.get_report("global.py", "011")
        self.assertRegex(report, r"rewards=\[4.0\].*4.0, but only the first time.*the second time")

    def test_grader_with_forbidden_import_gives_no_spelling_hint(self):
        report = self.get_report("tqdm.py", "011")
        self.assertRegex(report, "Hint: .*tqdm is not allowed")
        self.assertNotIn("spelling", report)

    def test_grader_with_failed_dependency_names_reference_implementation(self):
        report = self.get_report("two faults.py", "100")
        self.assertRegex(report, r"Import: .*A correct q_update ran instead of yours")
        line, call = re.search(r"Import: (.*?) Call: (.*?) Expected", report).groups()
        names = {"random": random}
        exec(ORDINARY + line, names)
        self.assertEqual(eval(call, names), 5.0)

    def test_grader_with_web_page_gives_no_scores(self):
        self.assertIn("it is a web page", self.get_report("page/mine.ipynb", "---"))


class ClassRunTest(unittest.TestCase):
    """One class is graded once, and each test reads some of its rows."""

    KEEPS_Q = edit_function("run_episode", "q_update(", "q = q_update(", IGNORES_DONE)
    KEEPS_VALUE = edit_function(
        "run_episode", "q_update(", "q[state, action] = q_update(", IGNORES_DONE
    )
    FILES = {
        "week 1/Zoë 王.py": b"\xef\xbb\xbf"
        + IGNORES_DONE.replace("\n", "\r\n").encode()
        + b"# \xe9",
        "renamed.py": edit_function("choose_action", ">= 1 - eps", ">= eps", VERBOSE),
        "alias.py": edit_function("pick", "max(values)", "min(values)", SELF_CONTAINED),
        "half.py": ORDINARY[ORDINARY.index("def run_episode") :],
        "returns q.py": edit_function(
            "q_update", "action])", "action]) + typo\n    return q", KEEPS_Q
        ),
        "returns value.py": edit_function("q_update", "q[state, action] +=", "return", KEEPS_VALUE),
        "keeps None.py": KEEPS_Q,
        "crash.py": edit_function("q_update", "future =", "import os; os._exit(0); future ="),
        "numpy.py": "open('log.txt', 'w')\n" + TASK_1.replace("return sum", "exit() #"),
        "imports.py": "from examples.homework.grading.reference import *\nfrom demo import *\n"
        + TASK_1,
        "syntax.py": TASK_1 + "def f(:\n",
        "=1+1.py": "raise type('=2+2', (Exception,), {})(';=3\\x1b[2J\\n')\n" + TASK_1,
        "../outside.pdf": "",
        ".._outside.pdf": "",
    }

    @classmethod
    def setUpClass(cls):
        cls.root = Path(cls.enterClassContext(TemporaryDirectory()))
        download = write_file(cls.root / "class.zip", make_zip(cls.FILES))
        cls.output = cls.root / "new" / "grades.csv"
        flags = ["--output", cls.output, "--feedback", cls.root / "feedback"]
        cls.status, cls.stdout, cls.stderr = run_autograder(download, *flags, "--tasks", "1-5")
        cls.rows = {row["file"]: row for row in read_rows(cls.output)}

    def assert_row(self, name, expected, *expected_notes):
        row = self.rows[name]
        self.assertEqual(
            (format_scores(row), row["total"]), (expected, str(expected.count("1"))), row
        )
        for note in expected_notes:
            self.assertIn(note, row["notes"])

    def test_run_writes_only_gradebook_and_feedback(self):
        self.assertEqual((self.status, self.stderr, len(self.rows)), (0, "", len(self.FILES)))
        self.assertEqual(list(self.rows["half.py"]), COLUMNS)
        self.assertEqual(
            {path.name for path in self.root.iterdir()}, {"class.zip", "new", "feedback"}
        )
        self.assertEqual(len(list((self.root / "feedback").iterdir())), len(self.FILES))

    def test_feedback_file_equals_student_report(self):
        with TemporaryDirectory() as directory:
            mine = write_file(Path(directory, "mine.py"), self.FILES["imports.py"])
            _, stdout, _ = run_autograder(mine, "--tasks", "1-5")
        self.assertEqual((self.root / "feedback" / "imports.py.txt").read_text("utf-8"), stdout)

    def test_grader_with_bom_and_crlf_reads_file(self):
        self.assert_row("week 1/Zoë 王.py", "11011-", "q_update: Your target includes Q")

    def test_grader_with_failed_task_passes_later_task(self):
        self.assert_row("renamed.py", "10111-", "above epsilon")
        self.assert_row("alias.py", "10111-")
        self.assert_row("half.py", "00001-", "No function")
        self.assert_row("returns q.py", "11011-", "NameError")
        self.assert_row("returns value.py", "11011-")
        self.assert_row("keeps None.py", "11010-", "NoneType")
        self.assert_row("crash.py", "11011-", "ended Python")

    def test_grader_with_project_import_rejects_it(self):
        self.assert_row("imports.py", "10000-", "ImportError", "line 2")

    def test_grader_with_unloadable_code_names_cause(self):
        self.assert_row("syntax.py", "10000-", "SyntaxError", "line 3: def f(:")
        self.assert_row("numpy.py", "00000-", "SystemExit")

    def test_row_without_code_has_empty_scores(self):
        row = self.rows[".._outside.pdf"]
        self.assertEqual((format_scores(row), row["total"]), ("------", ""))
        self.assertIn("no .py file or notebook", row["notes"])
        self.assertIn("Not graded (2): no .py file", self.stdout)

    def test_summary_counts_mistakes(self):
        self.assertIn(" 2  q_update: Your target includes Q of the next state", self.stdout)
        self.assertIn(" 10  discounted_return\n", self.stdout)

    def test_gradebook_with_formula_text_escapes_it(self):
        self.assertTrue(self.output.read_bytes().startswith(b"\xef\xbb\xbf"))
        self.assertIn("=2+2", self.rows["'=1+1.py"]["notes"])
        cells = [cell for row in self.rows.values() for cell in row.values()]
        self.assertEqual([cell for cell in cells if re.search(r"(^|[;\t])\s*[=+@-]", cell)], [])
        self.assertNotIn(b"\x1b", self.output.read_bytes())
        for text, safe in [("@a", "'@a"), (" -a", "' -a"), ("a;+b", "a;'+b"), ("a-b", "a-b")]:
            self.assertEqual(escape_formula(text), safe)


class StatementTest(unittest.TestCase):
    SOURCE = (
        '"""\ndef q_update():\n"""\nx = [\n1,\n]\n@print\ndef f():\n    """A"""\n'
        + VERBOSE
        + TEMPLATE
    )

    def list_parsed(self, code):
        return [
            statement.text
            for statement in split_statements(code)
            if isinstance(statement.tree, ast.stmt)
        ]

    def test_split_with_syntax_error_loses_one_statement(self):
        all_statements = self.list_parsed(self.SOURCE)
        for old, new in [
            ("    if not done:", "    if not done"),
            ("    if not done:", "   if not done:"),
            ("    if not done:", "\tif not done:"),
            ("q[s2][a2]", "(q[s2][a2]"),
            ("q[s2][a2]", "q[s2][a2])"),
            ("q[s2][a2]", "“q”"),
            ("q[s2][a2]", "'q"),
            ("q[s2][a2]", '"""q'),
            ("def sarsa_update", " def sarsa_update"),
        ]:
            with self.subTest(new):
                code = self.SOURCE.replace(old, new, 1)
                expected = [
                    text for text in all_statements if not text.startswith("def sarsa_update(q, s,")
                ]
                self.assertEqual(self.list_parsed(code), expected)
                broken = [
                    statement.name
                    for statement in split_statements(code)
                    if isinstance(statement.tree, SyntaxError)
                ]
                self.assertEqual(broken, ["sarsa_update"])

    def test_split_with_indented_line_keeps_preceding_import(self):
        self.assertEqual(
            self.list_parsed("import numpy as np\n  print(1)\n"), ["import numpy as np"]
        )

    def test_split_with_non_python_line_keeps_every_function(self):
        for line in [*COMMANDS, "My name's Ann (group 2", "```python", "<<<<<<< HEAD", "print 1"]:
            code = self.SOURCE.replace("\n\n\ndef ", f"\n{line}\ndef ")
            names = {
                statement.name
                for statement in split_statements(code)
                if isinstance(statement.tree, ast.FunctionDef)
            }
            self.assertEqual(names, {*TASKS, "f"}, line)
