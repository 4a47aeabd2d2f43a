"""Shared fixtures, and utilities that run a command and capture its output."""

import io
import multiprocessing
import os
import subprocess
import sys
import unittest
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

ROOT = Path(__file__).resolve().parents[2]
MAPS = ROOT / "examples" / "maps"
# Interpreter arguments that run demo.py with the spawn start method.
SPAWNED_DEMO = [
    "-c",
    "import multiprocessing, runpy\n"
    "multiprocessing.set_start_method('spawn')\n"
    "runpy.run_path('demo.py', run_name='__main__')",
]
# A 31x32 map with a single corridor of 526 steps.
SERPENTINE_ROWS = ["#" * 31 + ".", "." * 32, "." + "#" * 31, "." * 32] * 8
SERPENTINE = "\n".join(["S" + "." * 31, *SERPENTINE_ROWS[:29], "G" + "." * 31])

os.environ["MPLBACKEND"] = "agg"
if "START_METHOD" in os.environ:  # spawn is the default on Windows and macOS
    multiprocessing.set_start_method(os.environ["START_METHOD"], force=True)


def parse_arrows(arrows):
    """Return the policy that `arrows` encodes, as in '>v ^.'. A dot is action 0."""
    return np.array([max("^v<>".find(arrow), 0) for arrow in arrows.replace(" ", "")])


class TransitionTableEnv:
    """A tabular MDP: table[state][action] lists (probability, next_state, reward, done)."""

    start = 0
    get_state_index = staticmethod(int)

    def __init__(self, table):
        self.table = table
        self.n_states = len(table)
        self.action_space = range(len(table[0]))

    def states(self):
        return list(self.table)

    def transitions(self, state, action):
        return self.table[state][action]


def run_python(*argv, cwd=ROOT, **environment_variables):
    """Run Python with `argv` in a subprocess, and return the CompletedProcess."""
    inherited = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    return subprocess.run(
        [sys.executable, *map(str, argv)],
        cwd=cwd,
        env=inherited | environment_variables,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=120,
    )


def call_and_capture(function, *args, **kwargs):
    """Call `function` in this process, and return (exit status, stdout, stderr)."""
    with redirect_stdout(io.StringIO()) as stdout, redirect_stderr(io.StringIO()) as stderr:
        try:
            function(*args, **kwargs)
            status = 0
        except SystemExit as system_exit:
            status = system_exit.code
    return status, stdout.getvalue(), stderr.getvalue()


class CommandTest(unittest.TestCase):
    """A test case with an empty temporary directory, `self.directory`."""

    def setUp(self):
        self.directory = Path(self.enterContext(TemporaryDirectory()))

    def run_main(self, main, *argv):
        """Assert that main(argv) succeeds, store its figures in `self.figures`, return stdout.

        Layout and rendering dominate the run time, so both are mocked: the image files are empty.
        """
        argv = [str(argument) for argument in [*argv, "--image-dir", self.directory]]
        with (
            mock.patch.object(ConstrainedLayoutEngine, "execute"),
            mock.patch.object(Figure, "savefig", autospec=True) as savefig,
        ):
            status, stdout, stderr = call_and_capture(main, argv)
        self.assertEqual((status, stderr), (0, ""))
        self.figures = [call.args[0] for call in savefig.call_args_list]
        return stdout

    def run_successfully(self, *argv, **kwargs):
        """Assert that a Python subprocess exits with status 0 and empty stderr. Return stdout."""
        process = run_python(*argv, **kwargs)
        self.assertEqual((process.returncode, process.stderr), (0, ""))
        return process.stdout

    def assert_rejected(self, main, argv, *expected_substrings):
        """Assert exit status 2, empty stdout, and one error line with `expected_substrings`."""
        with self.subTest(argv=argv):
            status, stdout, stderr = call_and_capture(main, [str(argument) for argument in argv])
            self.assertEqual((status, stdout, len(stderr.splitlines())), (2, "", 1), stderr)
            for substring in expected_substrings:
                self.assertIn(str(substring), stderr)
