"""The demo.py command: console report, output files, edited defaults and input validation."""

import ast
import json
import os
import shutil
import types
import zipfile
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

import demo
from tests.support.commands import (
    MAPS,
    ROOT,
    SERPENTINE,
    SPAWNED_DEMO,
    CommandTest,
    call_and_capture,
    run_python,
)

FIGURE_NAMES = [
    "qvalue_heatmap_evolution",
    "training_results_overview",
    "learned_vs_exact",
    "epsilon_comparison",
    "learning_rate_comparison",
]


def load_stored_record(version):
    return json.loads((ROOT / "tests" / "records" / f"demo-version-{version}.json").read_text())


def to_rounded_record(record):
    """Return a copy of the JSON `record` with each float rounded to 9 decimals."""
    return json.loads(json.dumps(record), parse_float=lambda text: round(float(text), 9))


class DemoTestCase(CommandTest):
    def run_demo(self, flags="", *extra_argv):
        """Run demo.main in this process, without rendering. Return stdout and the JSON record."""
        record_path = self.directory / "new" / "record.json"
        argv = ["--runs", 0, "--jobs", 1, "--output", record_path, *flags.split(), *extra_argv]
        stdout = self.run_main(demo.main, *argv)
        return stdout, json.loads(record_path.read_text(), parse_constant=self.fail)

    def write_file(self, name, text, encoding="utf-8"):
        path = self.directory / name
        path.write_text(text, encoding)
        return path


class EndToEndTest(DemoTestCase):
    def test_demo_as_standalone_copy_writes_five_figures(self):
        shutil.copy(ROOT / "demo.py", self.directory)
        stdout = self.run_successfully("demo.py", "--runs", 2, cwd=self.directory)
        for expected in (
            "is optimal from the start state (true value 40.6483,",
            "18 steps",
            "of 96",
            "2/2",
        ):
            self.assertIn(expected, stdout)
        self.assertRegex(
            stdout, r"Optimal +for the last 1,[67]\d\d episodes, since episode [23]\d\d"
        )
        image_paths = (self.directory / "images").iterdir()
        signatures = {path.name: path.read_bytes()[:4] for path in image_paths}
        self.assertEqual(signatures, {f"{name}.png": b"\x89PNG" for name in FIGURE_NAMES})

    def test_record_for_any_jobs_and_start_method_is_identical(self):
        flags = "--episodes 30 --runs 3 --slip 0.1 --random-starts --seed 11 --map"
        map_path = self.write_file("map.txt", "S..\n.TG")
        _, serial_record = self.run_demo(flags, map_path)
        self.assertEqual([row["runs"] for row in serial_record["experiments"]["alpha"]], [3] * 4)

        _, parallel_record = self.run_demo(flags, map_path, "--jobs", 2)
        self.assertEqual(parallel_record, serial_record)

        record_path = self.directory / "spawned.json"
        output_argv = ["--image-dir", self.directory, "--output", record_path]
        self.run_successfully(*SPAWNED_DEMO, *flags.split(), map_path, "--jobs", 2, *output_argv)
        self.assertEqual(json.loads(record_path.read_text()), serial_record)

    def test_demo_with_unicode_paths_on_ascii_console_succeeds(self):
        map_path = self.write_file("迷宫 $x^$.csv", "S,,\r\n,#,G\r\n", "utf-8-sig")
        image_directory = self.directory / "图 $"
        argv = ["--map", map_path, "--runs", 0, "--episodes", 9, "--image-dir", image_directory]
        stdout = self.run_successfully("demo.py", *argv, PYTHONIOENCODING="ascii")
        self.assertIn("2x3 grid", stdout)
        self.assertEqual(len(list(image_directory.iterdir())), 3)

    def test_main_called_from_python_preserves_matplotlib_backend(self):
        code = (
            "import matplotlib.pyplot as plt, demo\n"
            "plt.switch_backend('svg')\n"
            "demo.main('--jobs 1 --runs 0 --episodes 1 --map map.txt'.split())\n"
            "assert (plt.get_backend(), plt.get_fignums()) == ('svg', [])"
        )
        self.write_file("map.txt", "SG")
        stdout = self.run_successfully("-c", code, cwd=self.directory, PYTHONPATH=str(ROOT))
        self.assertIn("Wrote", stdout)

    def test_import_on_unsupported_python_reports_required_version(self):
        source = (ROOT / "demo.py").read_text("utf-8")
        ast.parse(source, feature_version=(3, 8))  # a SyntaxError would precede the version check
        process = run_python("-c", "import sys\nsys.version_info = (3, 10)\nimport demo")
        self.assertEqual((process.returncode, process.stderr.count("\n")), (2, 1))
        self.assertIn("Python 3.11", process.stderr)

    def test_import_has_no_side_effects(self):
        code = "import sys, demo\nassert 'matplotlib' not in sys.modules"
        stdout = self.run_successfully("-c", code, cwd=self.directory, PYTHONPATH=str(ROOT))
        self.assertEqual(stdout, "")
        self.assertEqual(list(self.directory.iterdir()), [])


class ReportTest(DemoTestCase):
    def test_record_for_small_map_contains_optimal_solution(self):
        map_path = self.write_file("map.txt", "S.G\n###\n..H")
        _, record = self.run_demo("--gamma 0.9 --step-reward -1 --goal-reward 10 --map", map_path)
        self.assertEqual((record["schema_version"], record["experiments"]), (2, {}))
        self.assertEqual(record["world"]["shape"], [3, 3])
        self.assertEqual(record["world"]["map"], ["S.G", "###", "..T"])
        self.assertEqual(record["exact"]["values"], [[8, 10, 0], [None] * 3, [None, None, 0]])
        self.assertEqual(record["learned"]["policy"], [[3, 3, None], [None] * 3, [None] * 3])
        np.testing.assert_allclose(record["learned"]["q_table"][1], [8, 8, 6.2, 10], atol=0.5)
        self.assertNotIn("time", json.dumps(record))

    def test_flags_configure_env_agent_and_experiments(self):
        flags = (
            "--slip 2/3 --gamma 0.99 --step-reward 0 --trap-reward -0e0 --goal-reward 1"
            " --episodes 10 --epsilon 0 --runs 1 --alphas 0.7 --decays 0.5 1"
        )
        stdout, record = self.run_demo(flags, "--map", MAPS / "frozenlake-4x4.txt")
        self.assertAlmostEqual(record["exact"]["start_value"], 0.542025932, delta=5e-9)
        self.assertEqual(stdout.count("epsilon 0.000"), 10)
        swept_values = {
            name: [row["value"] for row in rows] for name, rows in record["experiments"].items()
        }
        self.assertEqual(swept_values, {"epsilon_decay": [0.5, 1], "alpha": [0.7]})

    def test_report_after_insufficient_training_says_not_optimal(self):
        map_path = self.write_file("maze.txt", SERPENTINE)
        for argv in (
            ["--episodes", 10],
            ["--episodes", 10, "--gamma", 0.2],
            ["--episodes", 100, "--map", map_path],
        ):
            stdout, record = self.run_demo("", *argv)
            self.assertIn("The learned policy is not optimal", stdout)
            learned = record["learned"]
            self.assertEqual((learned["optimal"], learned["converged_episode"]), (False, None))

    def test_record_with_infinite_return_stores_null_and_excludes_runs(self):
        flags = "--gamma 1 --episodes 1 --max-steps 1 --runs 2 --alphas 0.1 --decays 1"
        stdout, record = self.run_demo(flags)
        self.assertEqual((record["learned"]["start_value"], record["learned"]["gap"]), (None, None))
        (summary,) = record["experiments"]["alpha"]
        self.assertEqual((summary["left_out_runs"], summary["final_gap"]), (2, None))
        self.assertRegex(stdout, "(?s)true value -inf.*excluding 2 runs with no finite value")

    def test_main_with_failing_experiment_writes_single_run_figures(self):
        with mock.patch.object(demo, "run_experiment", side_effect=ZeroDivisionError):
            self.assertRaises(ZeroDivisionError, self.run_demo, "--runs 1 --episodes 1")
        self.assertEqual(len(list(self.directory.glob("*.png"))), 3)

    def test_main_with_value_error_in_agent_propagates_exception(self):
        with mock.patch.object(demo.QLearningAgent, "future_value", lambda *_: max([])):
            self.assertRaisesRegex(ValueError, "empty", self.run_demo)

    def test_record_version_1_restores_env_and_q_table(self):
        stored = load_stored_record(1)
        env = demo.GridWorld.from_text(stored["world"]["map"])
        agent = demo.QLearningAgent(env.n_states, 4)
        agent.q_table = stored["learned"]["q_table"]
        result = demo.grade(env, agent)
        self.assertAlmostEqual(result["start_value"], stored["learned"]["start_value"])

        map_path = self.write_file("map.txt", str(env))
        _, current = self.run_demo("--runs 2 --episodes 9 --map", map_path)
        self.assertEqual(current["world"], stored["world"])
        np.testing.assert_allclose(current["exact"]["q_table"], stored["exact"]["q_table"])
        self.assertEqual(stored["learned"].keys() - current["learned"].keys(), {"value_cut"})
        self.assertEqual(stored["settings"].keys() - current["settings"].keys(), set())
        stored_summary = stored["experiments"]["alpha"][0]
        current_summary = current["experiments"]["alpha"][0]
        self.assertEqual(stored_summary.keys() - current_summary.keys(), {"value_cut_runs"})

    def test_record_version_2_is_reproduced_from_its_settings(self):
        stored = load_stored_record(2)
        map_path = self.write_file("map.txt", "\n".join(stored["world"]["map"]))
        flags = "--slip 0.1 --episodes 40 --runs 2 --alphas 0.5 --decays 0.9 --map"
        _, current = self.run_demo(flags, map_path)
        self.assertEqual(to_rounded_record(stored), to_rounded_record(current))

    def test_summary_tables_define_columns_once_and_omit_uninformative_ones(self):
        flags = "--runs 2 --alphas 0.5 --decays 0.9 --map"
        stdout, _ = self.run_demo(f"--episodes 50 {flags}", self.write_file("map.txt", "S.G"))
        counts = [stdout.count(text) for text in ("  V*: ", "terminating", " gap")]
        self.assertEqual(counts, [1, 0, 0])

        stdout, _ = self.run_demo(f"--episodes 1 --max-steps 1 {flags}", MAPS / "maze.txt")
        counts = [stdout.count(text) for text in ("  terminating: ", "optimal since")]
        self.assertEqual(counts, [1, 0])

    def test_help_flag_shows_defaults(self):
        status, stdout, _ = call_and_capture(demo.main, ["--help"])
        self.assertEqual(status, 0)
        self.assertRegex(" ".join(stdout.split()), r"--alpha N learning rate \(default: 0.1\)")


class EditedSourceTest(DemoTestCase):
    def load_edited_demo(self, old, new):
        """Return demo.py as a new module, with the unique line prefix `old` replaced by `new`."""
        source = (ROOT / "demo.py").read_text("utf-8")
        self.assertEqual(source.count(f"\n{old}"), 1)
        module = types.ModuleType("edited")
        self.enterContext(mock.patch.dict("sys.modules", edited=module))
        exec(source.replace(f"\n{old}", f"\n{new}"), vars(module))
        return module

    def run_edited_demo(self, old, new, flags=""):
        """Train for one episode with `old` replaced by `new`, and return stdout."""
        argv = f"--runs 0 --jobs 1 --episodes 1 {flags}".split()
        return self.run_main(self.load_edited_demo(old, new).main, *argv)

    def test_size_reduced_omits_and_reports_out_of_bounds_traps(self):
        stdout = self.run_edited_demo("SIZE = 10", "SIZE = 5")
        self.assertIn("S....\n.....\n.....\n...T.\n....G\n", stdout)
        self.assertIn("Skipped TRAPS [(5, 5), (7, 7)]: outside the grid", stdout)

    def test_traps_edited_appear_in_map(self):
        stdout = self.run_edited_demo("TRAPS = [(3, 3),", "TRAPS = [(0, 2),")
        self.assertIn("\nS.T.......\n", stdout)

    def test_goal_reward_with_integer_default_accepts_float_flag(self):
        edit = ("GOAL_REWARD = 100.0", "GOAL_REWARD = 10")
        self.assertIn("goal 10,", self.run_edited_demo(*edit))
        self.assertIn("goal 2.5,", self.run_edited_demo(*edit, "--goal-reward 2.5"))

    def test_caption_with_edited_default_shows_its_value(self):
        self.run_edited_demo("STEP_REWARD = -0.1", "STEP_REWARD = -20")
        caption = " ".join(self.figures[0].texts[1].get_text().split())
        self.assertIn("step reward -20", caption)
        self.assertNotIn("default", caption)

    def test_reset_that_moves_trap_plots_returns_without_grade(self):
        docstring_line = '        """Start an episode, and return its initial state."""'
        move_trap = "        self.traps = {(1, self.rng.randrange(10))}"
        module = self.load_edited_demo(docstring_line, move_trap)
        argv = ["--episodes", "30", "--image-dir", str(self.directory)]
        status, stdout, stderr = call_and_capture(module.main, argv)
        self.assertEqual((status, len(stderr.splitlines())), (2, 1))
        self.assertIn("cannot solve this environment", stderr)
        self.assertNotIn("optimal", stdout)
        self.assertEqual([path.name for path in self.directory.iterdir()], ["training_rewards.png"])
        settings = {"a": module.Setting(training={"n_episodes": 30})}
        with self.assertRaisesRegex(ValueError, "cannot solve this environment"):
            module.run_experiment(module.GridWorld(), settings, 2)

    def test_reward_edit_is_rejected_in_step_and_graded_in_move_outcome(self):
        step_line = "        self.state = next_state"
        argv = ["--episodes", "9", "--image-dir", str(self.directory)]
        for statement in [
            "if next_state[1] == 5: reward = -10",
            "if not hasattr(self, 'bonus'): reward = self.bonus = 5",  # first step only
        ]:
            module = self.load_edited_demo(step_line, f"        {statement}\n{step_line}")
            status, stdout, stderr = call_and_capture(module.main, argv)
            self.assertEqual((status, "optimal" in stdout), (2, False))
            self.assertIn("move_outcome()", stderr)

        return_line = "        return probability, cell, self.step_reward, False"
        penalty_line = "        if cell[1] == 5: return probability, cell, -10, False"
        stdout = self.run_edited_demo(return_line, f"{penalty_line}\n{return_line}")
        self.assertIn("V* is 35.566", stdout)

    def test_walls_and_goal_edited_appear_in_report(self):
        stdout = self.run_edited_demo("WALLS: list = []", "WALLS = [(0, 1), (20, 20)]")
        self.assertRegex(stdout, r"(?s)\nS#\.{8}\n.*Skipped WALLS \[\(20, 20\)\]")
        stdout = self.run_edited_demo("GOAL = None", "GOAL = (0, 2)")
        self.assertRegex(stdout, r"(?s)S\.G.*V\* is 94.9")

    def test_invalid_default_is_rejected_before_training(self):
        for old, new, parameter in [
            ("ALPHAS = [", "ALPHAS = 0.5  # ", "ALPHAS"),
            ("ALPHAS = [", "ALPHAS = [5, ", "ALPHAS"),
            ("DECAYS = [", "DECAYS = []  # ", "DECAYS"),
            ("RUNS = 20", "RUNS = 2.5", "runs"),
            ("N_EPISODES = 2000", "N_EPISODES = None", "episodes"),
            ("GOAL = None", "GOAL = (10, 10)", "goal"),
            ("WALLS: list = []", "WALLS = [(3, 3)]", "walls"),
        ]:
            module = self.load_edited_demo(old, new)
            self.assert_rejected(module.main, ["--image-dir", self.directory], parameter)

    def test_module_docstring_example_learns_optimal_policy(self):
        lines = [line.strip() for line in demo.__doc__.split("\n\n")[2].splitlines()]
        _, stdout, _ = call_and_capture(exec, "\n".join(lines), dict(vars(demo)))
        self.assertEqual(len(lines), 5)
        self.assertIn("is optimal from the start state (true value 40.6483", stdout)


class InvalidInputTest(DemoTestCase):
    def assert_demo_rejects(self, argv, *expected_substrings):
        argv = ["--image-dir", self.directory / "images", *argv]
        self.assert_rejected(demo.main, argv, *expected_substrings)

    def test_numeric_flag_out_of_range_is_rejected(self):
        invalid_values = {
            "--alpha": ["0", "1.5", "nan", "fast"],
            "--gamma": ["-0.1", "inf"],
            "--slip": ["3/2", "1/0"],
            "--step-reward": ["nan", "-inf", "1e300"],
            "--epsilon": ["2"],
            "--epsilon-min": ["-1"],
            "--epsilon-decay": ["1.01"],
            "--episodes": ["0", "2.5", "1000000000000"],
            "--max-steps": ["0"],
            "--seed": ["-1"],
            "--runs": ["-1", "1000000000"],
            "--jobs": ["0"],
            "--alphas": ["7"],
            "--decays": ["0"],
        }
        for flag, values in invalid_values.items():
            for value in values:
                self.assert_demo_rejects([flag, value], flag, "must be")

    def test_abbreviated_flag_is_rejected(self):
        # A user means --epsilon-decay, but prefix matching would select --decays.
        self.assert_demo_rejects(["--decay", 0.999], "--decay")

    def test_gamma_one_with_positive_step_reward_is_rejected(self):
        argv = ["--gamma", 1, "--step-reward", 0.1, "--map", self.write_file("map.txt", "S.G")]
        self.assert_demo_rejects(argv, "gamma", "unbounded")

    def test_unreadable_map_is_rejected_with_path_and_cause(self):
        with zipfile.ZipFile(self.directory / "sheet.xlsx", "w") as workbook:
            workbook.writestr("xl/workbook.xml", "<workbook/>")
        # Reading up to the last byte would give a decoding error instead of the size error.
        (self.directory / "oversized.txt").write_bytes(b"." * 200_000 + b"\xff")
        expected_messages = {
            self.directory / "missing.txt": "No such file",
            self.directory: "--map",
            self.directory / "sheet.xlsx": "CSV UTF-8",
            self.directory / "oversized.txt": "too large",
            self.write_file("with_bom.txt", "S.G", "utf-16"): "save the map",
            self.write_file("without_bom.txt", "S.G", "utf-16-le"): "save the map",
            self.write_file("typo.txt", "S..\n.XG"): "line 2",
        }
        for path, message in expected_messages.items():
            self.assert_demo_rejects(["--map", path], path, message)

    def test_invalid_output_path_is_rejected(self):
        path = self.write_file("map.txt", "S.G")
        self.assert_demo_rejects(
            ["--output", self.directory], self.directory, "not a writable file"
        )
        self.assert_demo_rejects(["--output", path / "a" / "b.json"], path)
        self.assert_demo_rejects(["--image-dir", path], path, "map.txt is a file, not a directory")
        self.assert_demo_rejects(["--map", path, "--output", path], path, "an input")
        self.assertEqual(path.read_text(), "S.G")

    def test_output_to_python_file_or_notebook_is_rejected(self):
        for name in ("script.py", "LAB.IPYNB"):
            path = self.write_file(name, "original")
            self.assert_demo_rejects(["--output", path], path, "Python files and notebooks")
            self.assertEqual(path.read_text(), "original")

    def test_output_to_read_only_directory_is_rejected(self):
        with mock.patch("os.access", return_value=False):
            self.assert_demo_rejects([], "directory is read-only")

    def test_write_atomically_on_full_disk_preserves_original_file(self):
        def write_partially(path, content):
            path.write_text("partial")
            raise OSError(28, "No space left on device")

        path = self.write_file("record.json", "original")
        self.enterContext(mock.patch.object(Path, "write_bytes", write_partially))
        with self.assertRaisesRegex(demo.InputError, "record.json: No space left"):
            demo.write_atomically(path, b"")
        self.assertEqual(list(self.directory.iterdir()), [path])
        self.assertEqual(path.read_text(), "original")

    def test_run_command_on_os_error_or_killed_worker_prints_one_line(self):
        def raise_permission_error(args):
            raise OSError(13, "Permission denied", r"C:\course\x.json")

        def kill_workers(args):
            demo.run_in_parallel([partial(os._exit, 9)] * 2, 2, "run")

        for command, message in [
            (raise_permission_error, r"C:\course\x.json: Permission"),
            (kill_workers, "killed"),
        ]:
            main = partial(demo.run_command, demo.make_parser(""), command)
            self.assert_rejected(main, [], message)

    def test_total_episode_count_above_limit_is_rejected(self):
        self.assert_demo_rejects(["--episodes", 10**6, "--runs", 34], "204,000,000", "200,000,000")
