"""The command as one student or Gradescope runs it, and its limits and signals."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
import unittest
import zipfile
from pathlib import Path

from examples.homework.__main__ import main
from tests.homework.files import (
    FAILING,
    PART_2,
    TASK_1,
    TASK_3,
    TEMPLATE,
    TEMPLATE_2,
    make_notebook,
    run_autograder,
    write_file,
)
from tests.homework.solutions import ORDINARY, VERBOSE, edit_function
from tests.support.commands import ROOT, CommandTest, run_python

COMMAND = ["-m", "examples.homework"]
MANUAL = (ROOT / "examples" / "homework" / "README.md").read_text("utf-8")
FIXED_SWEEPS = """import numpy as np

def value_iteration(transitions, gamma):
    v = np.zeros(len(transitions))
    for _ in range(10_000):
        for s, actions in enumerate(transitions):
            q = [np.sum([p * (r + gamma * v[n] * (not d)) for p, n, r, d in o]) for o in actions]
            v[s] = np.max(q)
    return v
"""


class StudentTest(CommandTest):
    def grade(self, source, *flags, name="mine.py"):
        status, stdout, stderr = run_autograder(write_file(self.directory / name, source), *flags)
        self.assertEqual(stderr, "")
        return status, stdout

    def test_command_with_correct_solution_trains_optimal_policy(self):
        status, stdout = self.grade(ORDINARY)
        self.assertEqual((status, stdout.count(": passed")), (0, 6), stdout)
        self.assertIn("is optimal", stdout)
        self.assertIn("40.648274", stdout)

    def test_manual_example_equals_real_output(self):
        source = edit_function("q_update", "reward if done else ", "")
        status, stdout = self.grade(source, "--tasks", 3)
        expected = MANUAL.split("```")[1] + "0 of 1 tasks passed.\n"
        self.assertEqual((status, "\n" + stdout), (1, expected))

    def test_command_with_leftover_raise_reports_its_line(self):
        source = TEMPLATE.replace("    raise", "    total = sum(rewards)\n    raise", 1)
        status, stdout = self.grade(source)
        self.assertEqual((status, stdout.count(": not attempted")), (1, 5))
        self.assertRegex(stdout, r"line 47: raise NotImplementedError\n.*left in from the template")

    def test_command_without_tasks_flag_detects_second_template(self):
        status, stdout = self.grade(TEMPLATE_2)
        self.assertEqual((status, stdout.count(": not attempted")), (1, 4))
        for source, name in [(TASK_1 + TASK_3 + PART_2, "part.py"), (ORDINARY, "mine2.py")]:
            status, stdout = self.grade(source, name=name)
            self.assertEqual((status, stdout.splitlines()[-1]), (0, "4 of 4 tasks passed."))

    def test_second_template_with_failed_helper_passes(self):
        source = edit_function("value_iteration", "max(sum", "min(sum", VERBOSE)  # task 7 calls it
        status, stdout = self.grade(source, "--tasks", 7, 8, 9, 10)
        self.assertEqual((status, stdout.count(": passed")), (0, 4), stdout)

    def test_tasks_flag_with_ranges_selects_each_task_once(self):
        _, stdout = self.grade(ORDINARY, "--tasks", "8-9", 3, "3-4")
        numbers = [line.split(".")[0] for line in stdout.splitlines()]
        self.assertEqual(numbers, ["3", "4", "8", "9", "4 of 4 tasks passed"])

    def test_command_with_failing_top_level_code_reports_it_and_passes(self):
        lines = ["assert 1 + 1 == 3", "input()", "while True: pass", "__import__('os')._exit(0)"]
        source = "\n".join([*lines, TASK_1.replace("rewards,", "rewards: Unknown,")])
        status, stdout = self.grade(source, "--tasks", 1, "--time-limit", 0.2)
        self.assertEqual((status, stdout.splitlines()[-1]), (0, "1 of 1 tasks passed."))
        for line_number, line in enumerate(lines, 1):
            self.assertIn(f"line {line_number}: {line}", stdout)

    def test_notebook_with_broken_cell_runs_other_cells(self):
        magics = "%matplotlib inline\n!pip install numpy\nif True:\n    !ls\n"
        magics += "%time odd = (3\n    % 2\n    != 0)"
        source = make_notebook(magics, "def f(:", "assert odd\n" + TASK_1)
        status, stdout = self.grade(source, "--tasks", 1, name="mine.ipynb")
        self.assertEqual((status, stdout.count("did not run")), (0, 1), stdout)
        self.assertIn("cell 3, line 1: def f(:", stdout)

    def test_training_with_exception_reports_it(self):
        source = edit_function("run_episode", "total = 0.0", "total = 0 / (100 - len(q))")
        status, stdout = self.grade(source)
        self.assertEqual(status, 1)
        self.assertRegex(stdout, r"Training failed:\n.*ZeroDivisionError.*\n.*100 - len\(q\)")

    def test_value_iteration_with_10000_sweeps_passes_at_default_limit(self):
        self.assertEqual(self.grade(FIXED_SWEEPS, "--tasks", 6)[0], 0)

    def test_worker_with_sleeping_code_is_stopped(self):
        source = TASK_1.replace("    return", "    import time; time.sleep(999)\n    return")
        status, stdout = self.grade(source, "--tasks", 1, "--time-limit", 0.1)
        self.assertEqual(status, 1)
        self.assertIn("was blocked", stdout)

    @unittest.skipUnless(sys.platform == "linux", "other systems do not enforce the memory limit")
    def test_worker_over_time_or_memory_limit_fails_only_that_task(self):
        source = edit_function("q_update", "future =", "while True: print('x' * 999)\n    future =")
        source = edit_function("choose_action", "top =", "bytes(2 * 10**9)\n    top =", source)
        _, stdout = self.grade(source, "--tasks", "2-4", "--time-limit", 0.2)
        self.assertRegex(stdout, r"(?s)out of memory.*time limit of 0.2 s.*sarsa_update: passed")

    def test_command_when_worker_cannot_start_writes_nothing(self):
        output = self.directory / "grades.csv"
        mine = write_file(self.directory / "mine.py", TASK_1)
        script = (
            "import os; from examples.homework.__main__ import main;"
            "os.environ['PYTHONIOENCODING'] = 'no such encoding'; main()"
        )
        process = run_python("-c", script, mine, "--output", output)
        self.assertEqual((process.returncode, len(process.stderr.splitlines())), (2, 1))
        self.assertIn("the autograder failed", process.stderr)
        self.assertFalse(output.exists())

    def test_command_with_invalid_input_is_rejected(self):
        mine = write_file(self.directory / "mine.py", ORDINARY)
        for name, content in [("a.ipynb", "{}"), ("a.pdf", ""), ("a.zip", "PK"), ("b.py", "\0a")]:
            self.assert_rejected(main, [write_file(self.directory / name, content)], name)
        self.assert_rejected(main, [write_file(self.directory / "c.zip", "")], "c.zip")
        self.assert_rejected(main, [self.directory / "absent.py"], "absent.py")
        self.assert_rejected(main, [mine, "--output", mine], "--output")
        self.assert_rejected(main, [mine, "--output", mine / "grades.csv"], "mine.py")
        self.assert_rejected(
            main, [self.directory, "--feedback", self.directory / "a"], "--feedback"
        )
        for tasks in ["11", "0", "6-1", "1-", "a"]:
            self.assert_rejected(main, [mine, "--tasks", tasks], "--tasks")
        for seconds in ["0", "nan", "inf", "soon"]:
            self.assert_rejected(main, [mine, "--time-limit", seconds], "--time-limit")
        self.assertEqual(mine.read_text(), ORDINARY)

    @unittest.skipUnless(Path("/dev/full").exists(), "this needs /dev/full")
    def test_command_when_stdout_is_full_exits_with_error(self):
        argv = [sys.executable, *COMMAND, write_file(self.directory / "mine.py", TASK_1)]
        with open("/dev/full", "w") as full:
            process = subprocess.run(argv, cwd=ROOT, stdout=full, stderr=subprocess.PIPE)
        self.assertEqual((process.returncode, len(process.stderr.splitlines())), (2, 1))


@unittest.skipUnless(shutil.which("git") and (ROOT / ".git").exists(), "this needs a clone")
class HandoutTest(CommandTest):
    def test_handout_excludes_solutions_and_runs_autograder(self):
        [line] = [line for line in MANUAL.splitlines() if line.startswith("git archive")]
        archive = self.directory / "handout.zip"
        self.assertNotIn("!", line)  # bash and zsh would expand it
        argv = [str(archive) if item == archive.name else item for item in shlex.split(line)]
        subprocess.run(argv, cwd=ROOT, check=True)
        handout = self.directory / "handout"
        with zipfile.ZipFile(archive) as files:
            files.extractall(handout)
        self.assertFalse((handout / "tests").exists() or (handout / ".git").exists())
        lesson = handout / "demo.py"
        write_file(lesson, lesson.read_text("utf-8").replace("\nSIZE = 10", "\nSIZE = 5"))
        write_file(handout / "helpers.py", "best = max")
        write_file(handout / "é.py", ORDINARY + "from helpers import best  # é")
        stdout = self.run_successfully(*COMMAND, "é.py", cwd=handout, PYTHONIOENCODING="ascii")
        self.assertRegex(stdout, r"(?s)ImportError.*6 of 6.*8 steps.*\(4, 4\)")
        self.assertNotIn("10x10", stdout)

    def test_gitignore_covers_student_data_in_manual(self):
        commands = [line for line in MANUAL.splitlines() if line.startswith(("python", "  --"))]
        names = {item for item in " ".join(commands).split() if item.endswith((".csv", ".zip"))}
        self.assertIn("roster.csv", names)
        paths = sorted([*names, "feedback/a.txt", "download/a.py", "submissions/a.py"])
        ignored = subprocess.check_output(["git", "check-ignore", *paths], cwd=ROOT, text=True)
        self.assertEqual(ignored.split(), paths)


class GradescopeTest(CommandTest):
    def grade(self, files, *flags):
        submission = self.directory / "submission"
        submission.mkdir()
        for name, content in files.items():
            write_file(submission / name, content)
        output = self.directory / "results" / "results.json"
        status, _, stderr = run_autograder(submission, "--gradescope", output, *flags)
        self.assertEqual((status, stderr), (0, ""))
        return json.loads(output.read_bytes())

    def test_results_with_several_files_score_best_file(self):
        results = self.grade({"old.py": "def q_update(q): q()", "hw.py": FAILING}, "--tasks", 1, 3)
        actual = [(test["name"], test["score"], test["max_score"]) for test in results["tests"]]
        self.assertEqual(actual, [("discounted_return", 0, 1), ("q_update", 1, 1)])
        self.assertIn("without discounting", results["tests"][0]["output"])
        self.assertEqual(results["score"], 1)

    def test_results_without_gradable_file_have_score_and_cause(self):
        for files, cause in [({}, "no submission"), ({"mine.ipynb": "{"}, "cannot be read")]:
            self.setUp()
            results = self.grade(files)
            self.assertEqual((results["score"], results["tests"]), (0, []))
            self.assertIn(cause, results["output"])

    def test_gradescope_with_gradebook_is_rejected(self):
        flags = ["--gradescope", self.directory / "a.json", "--output", self.directory / "a.csv"]
        self.assert_rejected(main, [self.directory, *flags], "--gradescope")


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def wait_until(predicate):
    deadline = time.monotonic() + 60
    while not predicate() and time.monotonic() < deadline:
        time.sleep(0.01)
    return predicate()


@unittest.skipUnless(sys.platform == "linux", "this reads /proc")
class SignalTest(CommandTest):
    def send_signal(self, signal_number, blocking_code):
        """Signal the command, assert that its worker exits, and return the exit status."""
        pid_path = self.directory / "pid"
        source = f"import os\nprint(os.getpid(), file=open({str(pid_path)!r}, 'w'), flush=True)\n"
        mine = write_file(self.directory / "mine.py", source + blocking_code)
        self.scratch = self.directory / "scratch"
        self.scratch.mkdir()
        with subprocess.Popen(
            [sys.executable, *COMMAND, mine, "--time-limit", "100"],
            cwd=ROOT,
            env=os.environ | {"TMPDIR": str(self.scratch)},
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            self.assertTrue(wait_until(lambda: pid_path.exists() and pid_path.read_text()))
            process.send_signal(signal_number)
            _, stderr = process.communicate(timeout=60)
        self.assertNotIn(b"Traceback", stderr)
        self.assertTrue(wait_until(lambda: not is_running(int(pid_path.read_text()))))
        return process.returncode

    def test_command_on_sigint_stops_worker_and_removes_its_directory(self):
        self.assertEqual(self.send_signal(signal.SIGINT, "while True: pass"), 130)
        self.assertEqual(list(self.scratch.iterdir()), [])

    def test_command_on_sigterm_stops_worker(self):
        self.assertNotEqual(self.send_signal(signal.SIGTERM, "while True: pass"), 0)

    def test_command_on_sigkill_stops_worker_that_holds_gil(self):
        self.assertEqual(self.send_signal(signal.SIGKILL, "sum(range(10**12))"), -signal.SIGKILL)
