"""The companion's JSON record: its content, and the paths that --output accepts."""

import errno
import json
import os
import shutil
import stat
import subprocess
import unittest
from pathlib import Path
from unittest import mock

import numpy as np

from examples import gridworld
from examples.gridworld import GridWorld
from tests.support.commands import ROOT, CommandTest, call_and_capture

RECORDS = {
    "value-iteration.json": "--algorithm value-iteration",
    "policy-iteration.json": "--algorithm policy-iteration",
    "q-learning-seed0.json": "--algorithm q-learning --seed 0 --episodes 2000",
}


class RecordTest(CommandTest):
    def generate_record(self, *argv, **options):
        path = self.directory / "new" / "record.json"
        self.run_successfully("-S", *argv, "--output", path, **options)
        return json.loads(path.read_text(), parse_constant=self.fail)

    def test_record_without_site_packages_matches_committed_output(self):
        for name, flags in RECORDS.items():
            actual = self.generate_record("-m", "examples.gridworld", *flags.split())
            expected = json.loads((ROOT / "outputs" / name).read_text())
            self.assertEqual(actual | {"revision": ""}, expected | {"revision": ""})
            self.assertEqual((actual["evaluation"]["shortest"], actual["values"][1][1]), (13, None))
            self.assertEqual("alpha" in actual["parameters"], "q_table" in actual)

    @unittest.skipUnless(shutil.which("git"), "needs git")
    def test_get_revision_in_repository_describes_source_file(self):
        def run_git(arguments):
            identity = [
                "-c",
                "user.name=Test",
                "-c",
                "user.email=test@example.org",
                "-c",
                "commit.gpgsign=false",
            ]
            return subprocess.check_output(
                ["git", *identity, *arguments.split()], cwd=self.directory, text=True
            ).strip()

        copy = shutil.copy(gridworld.__file__, self.directory)
        run_git("init -q")
        run_git("commit -q --allow-empty -m first")
        self.assertIsNone(self.generate_record(copy, cwd=self.directory)["revision"])
        run_git("add gridworld.py")
        run_git("commit -q -m second")
        self.assertEqual(
            self.generate_record(copy, cwd=ROOT)["revision"], run_git("rev-parse HEAD")
        )
        with open(copy, "a") as file:
            file.write("# edited\n")
        self.assertEqual(
            self.generate_record(copy)["revision"], run_git("rev-parse HEAD") + "-dirty"
        )

    def test_to_json_innermost_container_is_one_line(self):
        text = gridworld.to_json({"grid": [[1, None], [3, 4]], "episodes": [{"steps": 6}]})
        lines = [line.strip() for line in text.splitlines()]
        self.assertEqual(lines[2:4], ["[ 1, null ],", "[ 3, 4 ]"])
        self.assertIn('{ "steps": 6 }', lines)


class NumberTypeTest(unittest.TestCase):
    def generate_record(self, name, int_type, float_type, array_type):
        env = GridWorld(
            size=array_type([3, 4]),
            walls=array_type([[1, 1], [1, 2]]),
            start=(int_type(0), int_type(1)),
            goal=array_type([2, 2]),
            max_steps=int_type(30),
            random_starts=int_type(1) > 0,
        )
        hyperparameters = {
            "gamma": float_type(0.75),
            "alpha": float_type(0.5),
            "epsilon": float_type(0.25),
        }
        result = gridworld.ALGORITHMS[name](
            env, episodes=int_type(20), seed=int_type(3), **hyperparameters
        )
        return gridworld.to_json(gridworld.make_record(name, env, result))

    def test_record_numpy_arguments_match_builtin_numbers(self):
        for name in gridworld.ALGORITHMS:
            expected = self.generate_record(name, int, float, list)
            self.assertEqual(json.loads(expected)["environment"]["shape"], [3, 4])
            for int_type, float_type in (
                (np.int64, np.float64),
                (np.uint8, np.float32),
                (np.float32,) * 2,
            ):
                self.assertEqual(
                    self.generate_record(name, int_type, float_type, np.array), expected
                )


class OutputPathTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.existing_path = self.directory / "existing.json"
        self.existing_path.write_text("original")

    def assert_not_written(self, path, cause):
        self.assert_rejected(gridworld.main, ["--output", path], "--output", path, cause)

    def write_record(self, path):
        return call_and_capture(gridworld.main, ["--output", str(path)])

    def test_output_non_ascii_name_is_written_on_any_console(self):
        for encoding in ("ascii", "cp1252", "gbk"):
            path = self.directory / f"{encoding} 结果 é 한.json"
            self.assertIn(
                "13 of 13",
                self.run_successfully(
                    "examples/gridworld.py", "--output", path, PYTHONIOENCODING=encoding
                ),
            )
            self.assertTrue(path.exists())

    def test_output_directory_or_path_through_file_is_rejected(self):
        self.assert_not_written(self.directory, "is a directory")
        self.assert_not_written(self.existing_path / "record.json", "cannot create")
        self.assert_not_written(self.existing_path / "deeper" / "record.json", "cannot create")

    def test_output_read_only_path_is_rejected(self):
        # os.access is mocked because file modes do not restrict root.
        for read_only_path in (self.existing_path, self.directory):
            with mock.patch.object(
                os, "access", lambda path, _, denied=read_only_path: not denied.samefile(path)
            ):
                self.assert_not_written(self.existing_path, "read-only")

    def test_output_invalid_flag_preserves_existing_file(self):
        self.assert_rejected(
            gridworld.main, ["--output", self.existing_path, "--gamma", 2], "--gamma"
        )
        self.assertEqual(self.existing_path.read_text(), "original")

    def test_output_python_file_or_notebook_is_rejected(self):
        for name in ("mine.py", "LOUD.PY", "lab.ipynb", "Other.IPyNb"):
            source_path = self.directory / name
            source_path.write_text("original")
            self.assert_not_written(source_path, "Python file or a notebook")
            self.assertEqual(source_path.read_text(), "original")

    @unittest.skipUnless(os.name == "posix", "needs links")
    def test_output_link_to_python_file_preserves_target(self):
        source_path = self.directory / "mine.py"
        source_path.write_text("original")
        symlink = self.directory / "soft.json"
        symlink.symlink_to(source_path)
        self.assert_not_written(symlink, "Python file")
        hard_link = self.directory / "hard.json"
        hard_link.hardlink_to(source_path)
        self.assertEqual(self.write_record(hard_link)[0], 0)
        self.assertEqual(source_path.read_text(), "original")

    @unittest.skipUnless(os.name == "posix", "needs links")
    def test_output_symlink_to_record_is_followed(self):
        link = self.directory / "link.json"
        link.symlink_to(self.existing_path)
        self.write_record(link)
        self.assertTrue(link.is_symlink())
        self.assertEqual(json.loads(self.existing_path.read_text())["sweeps"], 7)

    @unittest.skipUnless(os.name == "posix", "needs POSIX file modes")
    def test_output_existing_file_keeps_permissions(self):
        link = self.directory / "link.json"
        link.symlink_to(self.existing_path)
        for path, mode in ((self.existing_path, 0o600), (self.existing_path, 0o775), (link, 0o640)):
            self.existing_path.write_text("original")
            self.existing_path.chmod(mode)
            self.write_record(path)
            self.assertEqual(stat.S_IMODE(self.existing_path.stat().st_mode), mode)
            self.assertEqual(json.loads(self.existing_path.read_text())["sweeps"], 7)

    def test_output_full_disk_reports_one_line(self):
        disk_full_error = OSError(errno.ENOSPC, "No space left on device")
        before = self.existing_path.read_text()
        with mock.patch.object(Path, "write_text", side_effect=disk_full_error):
            status, _, stderr = self.write_record(self.existing_path)
        self.assertEqual((status, self.existing_path.read_text()), (2, before))
        self.assertRegex(stderr, r"\A.*--output .*No space left on device\n\Z")
