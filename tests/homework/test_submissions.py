"""Discovery of the submissions in a download, and their matching to a roster."""

import os
import random
import unicodedata
import unittest
from pathlib import PurePosixPath
from unittest import mock

from examples.homework.__main__ import main
from examples.homework.submissions import discovery
from examples.homework.submissions.roster import Roster
from tests.homework.files import (
    FAILING,
    PASSING,
    TASK_1,
    TEMPLATE,
    GradebookTest,
    make_notebook,
    make_zip,
    read_rows,
    write_file,
)
from tests.homework.solutions import ORDINARY
from tests.support.commands import ROOT, CommandTest

PROJECT = {
    name: (ROOT / name).read_text("utf-8").replace("\n", "\r\n")
    for name in [
        "demo.py",
        "examples/gridworld.py",
        "examples/homework/template_2.py",
        "examples/homework/template.py",
        "examples/homework/grading/reference.py",
        "tests/homework/solutions.py",
    ]
}
MOODLE = "Ed_5_assignsubmission_file_"
DOWNLOAD = {
    "ann_LATE_1_11_mine-1.py": TASK_1,
    "bo_2_12_Mine.IPYNB": make_notebook(TASK_1),
    "cy_3_13_work.zip": make_zip(
        {"hw\\mine.py": TASK_1, "hw/helpers.py": "", "__MACOSX/a.py": TASK_1}
    ),
    "HW_di_attempt_2027-01-04.txt": "Name: Di",
    "HW_di_attempt_2027-01-04_mine.py": TEMPLATE,
    f"{MOODLE}/mine.py": TASK_1,
    f"{MOODLE}/pyvenv.cfg": "",
    f"{MOODLE}/report.pdf": "",
    f"{MOODLE}/lib/site-packages/other.py": TASK_1,
    f"{MOODLE}/.ipynb_checkpoints/mine.ipynb": make_notebook(TASK_1),
    "project.zip": make_zip(
        PROJECT | {"mine.py": TASK_1, "demo.py": PROJECT["demo.py"] + "SIZE = 5"}
    ),
    "edited.zip": make_zip(PROJECT | {"examples/homework/template.py": TEMPLATE + TASK_1}),
    "pasted.ipynb": make_notebook(PROJECT["demo.py"], TEMPLATE),
    "no work.zip": make_zip(PROJECT),
    "hidden/.mine.py": TASK_1,
    "damaged.zip": "PK",
    "damaged.ipynb": "{",
    "utf16.py": TASK_1.encode("utf-16"),
    "deep.py": TASK_1 + "1" + "+1" * 50_000,
    "other.py": "print('hello')",
    "demo.py": PROJECT["demo.py"],
    ".DS_Store": "",
}
GRADABLE = {
    "ann_LATE_1_11_mine-1.py",
    "bo_2_12_Mine.IPYNB",
    "cy_3_13_work.zip/hw/mine.py",
    "HW_di_attempt_2027-01-04_mine.py",
    f"{MOODLE}/mine.py",
    "project.zip/mine.py",
    "pasted.ipynb",
    "deep.py",
    "edited.zip/examples/homework/template.py",
}
UNGRADABLE = {"hidden", "damaged.zip", "damaged.ipynb", "utf16.py", "other.py", "no work.zip"}


def find_submissions(download):
    return discovery.find_submissions(download, discovery.read_download(download, []), None)


class DiscoveryTest(CommandTest):
    def assert_submissions(self, download, gradable, ungradable, prefix=""):
        first_files = [submission.files[0] for submission in find_submissions(download)]
        actual = [(file.name, bool(file.functions)) for file in first_files]
        expected = [(prefix + name, name in gradable) for name in gradable | ungradable]
        self.assertCountEqual(actual, expected)

    def write_zip(self, files):
        return write_file(self.directory / "class.zip", make_zip(files))

    def test_discovery_in_directory_or_zip_finds_every_student(self):
        for name, content in DOWNLOAD.items():
            write_file(self.directory / "class" / name, content)
        self.assert_submissions(self.directory / "class", GRADABLE, UNGRADABLE)
        self.assert_submissions(self.write_zip(DOWNLOAD), GRADABLE, UNGRADABLE)

    def test_discovery_with_wrapper_directory_finds_every_student(self):
        download = self.write_zip({f"week 1/{name}": text for name, text in DOWNLOAD.items()})
        self.assert_submissions(download, GRADABLE, UNGRADABLE, "week 1/")

    @unittest.skipIf(os.name == "nt", "links need special rights on Windows")
    def test_discovery_with_links_follows_them_without_cycles(self):
        download = self.directory / "class"
        (download / "empty").mkdir(parents=True)
        target = write_file(self.directory / "target" / "mine.py", TASK_1).parent
        (download / "linked").symlink_to(target)
        (download / "linked" / "cycle").symlink_to(download)
        (download / "broken.py").symlink_to("nowhere")
        self.assert_submissions(download, {"linked/mine.py"}, {"empty", "broken.py"})

    def test_size_limit_with_hidden_or_binary_files_ignores_them(self):
        padding = " " * 2 * 10**6
        project = {"mine.py": TASK_1, ".venv/a.py": padding, "video.mp4": "\0" + padding}
        download = self.write_zip({"ann.zip": make_zip(project), "bo.py": TASK_1 + padding})
        with mock.patch("examples.homework.submissions.archive.MAX_FILE_MB", 1):
            self.assert_submissions(download, {"ann.zip/mine.py"}, {"bo.py"})
            self.assert_rejected(main, [write_file(self.directory / "a.py", padding)], "1 MB")

    def test_discovery_in_edited_project_copy_finds_only_student_files(self):
        paths = [*ROOT.glob("*.md"), ROOT / "demo.py", *ROOT.glob("tests/*.py")]
        paths += [*ROOT.glob("examples/**/*.py"), *ROOT.glob("examples/*.*")]
        signature = "def value_iteration(env: GridWorld, gamma): return 0"
        files = {"bo/examples/hw.py": signature, "ann/mine.py": ORDINARY}
        for path in paths:
            comment = b"# mine\n" if path.suffix == ".py" else b""
            files[f"ann/{path.relative_to(ROOT).as_posix()}"] = comment + path.read_bytes()
        submissions = find_submissions(self.write_zip(files))
        actual = [[file.name for file in submission.files] for submission in submissions]
        self.assertEqual(actual, [["ann/mine.py"], ["bo/examples/hw.py"]])

    def test_discovery_with_sections_omits_no_student(self):
        gradable = {"A/ann.py", "A/bo.py", "B/di/mine.py", "C/fa.py"}
        files = dict.fromkeys(gradable, TASK_1)
        files |= dict.fromkeys(["A/cy.pdf", "B/ed/a.pdf", "C/gu.pdf", "D/hu.pdf"], "")
        download = self.write_zip(files)
        self.assert_submissions(download, gradable, {"A/cy.pdf", "B/ed", "D"})
        other_files = [item.files[1].name for item in find_submissions(download) if item.files[1:]]
        self.assertEqual(other_files, ["C/gu.pdf"])


class MatchingTest(CommandTest):
    def assert_matches(self, roster_text, columns, expected):
        """Compare the matches with {path: student ID, or "" for no match}."""
        roster = Roster(write_file(self.directory / "roster.csv", roster_text), columns)
        matches = roster.match_paths(list(map(PurePosixPath, expected)))
        actual = {path: " ".join(matches.get(PurePosixPath(path), ())) for path in expected}
        self.assertEqual(actual, expected)

    def test_moodle_name_matches_only_as_whole_field(self):
        expected = {
            "Mary Ann Lee_57_assignsubmission_file/Ann Lee.py": "",
            "Ann Lee-Wu_58_assignsubmission_file/mine.py": "",
            "Sam ORoe_502_assignsubmission_file_/mine.py": "Sam O'Roe",
        }
        self.assert_matches("Full name\nAnn Lee\nSam O'Roe\n57", ["Full name"], expected)

    def test_moodle_namesakes_match_only_by_identifier(self):
        roster_text = "Identifier,Full name\nParticipant 501,Li Chen"
        paths = [f"Li Chen_{number}_assignsubmission_file/mine.py" for number in [501, 502]]
        expected = dict.fromkeys(paths, "")
        self.assert_matches(roster_text, ["Full name"], expected)
        self.assert_matches(roster_text, ["Identifier"], expected | {paths[0]: "Participant 501"})

    def test_brightspace_name_with_two_id_columns_ignores_date(self):
        expected = {"10231-55012 - Ada Quill - May 5, 2027 1159 PM/mine.py": "Ada Quill"}
        roster_text = "Last Name,First Name\nQuill,Ada\nMay,Quill\nMay,"
        self.assert_matches(roster_text, ["First Name", "Last Name"], expected)

    def test_canvas_name_matches_user_id_only(self):
        expected = {"leeann_LATE_7_12_mine-1.py": "7", "wubo_99_12_hw_7.py": ""}
        self.assert_matches("ID\n7\n12\n1", ["ID"], expected)

    def test_blackboard_username_with_underscores_matches_whole_field(self):
        names = {"lee": "lee", "ann_lee": "", "lee_bo": "lee_bo", "cy": ""}
        expected = {f"RL_1_{name}_attempt_2027-01-05_cy.py": names[name] for name in names}
        self.assert_matches("Username\nlee\nlee_bo\n2027", ["Username"], expected)

    def test_other_names_match_only_as_whole_field(self):
        expected = {
            "Ann_Lee.py": "Ann Lee",
            "Mary_Ann_Lee.py": "",
            "sam_hw1.py": "sam",
            "sam_k.py": "",
            "Bo Wu_2024001.ipynb": "2024001",
            "unlisted/sam.py": "",
        }
        self.assert_matches("id\nAnn Lee\nsam\n2024001", ["id"], expected)

    def test_github_usernames_that_contain_each_other_never_mismatch(self):
        rng = random.Random(0)
        for _ in range(100):
            names = {
                "-".join(rng.choices(["sam", "k", "jo"], k=rng.randint(1, 3))) for _ in range(9)
            }
            listed = ["zed", *rng.sample(sorted(names), len(names) // 2)]
            prefix = rng.choice(["rl-hw", "q-learning-2"])
            expected = {f"{prefix}-{name}/sam.py": "" for name in names}
            expected |= {f"{prefix}-{name}/sam.py": name for name in listed}
            self.assert_matches("\n".join(["login", *listed]), ["login"], expected)


class RosterTest(GradebookTest):
    def test_roster_for_each_lms_with_sections_gives_one_row_per_student(self):
        blackboard = "Week 1_{}_attempt_2027-01-05-10-00-00"
        formats = {
            "ID": (["1042", "104", "7"], ["studentone_LATE_{}_880213_mine-1.py"]),
            "Full name": (
                ["Mary Ann Lee", "Ann Lee", "Bo"],
                ["{}_57_assignsubmission_file/mine.py", "{}_57_assignsubmission_onlinetext/a.html"],
            ),
            "Username": (["s10", "s1", "s2"], [blackboard + "_mine.py", blackboard + ".txt"]),
            "login": (["ann-lee", "ann", "bo"], ["week-1-{}/mine.py", "week-1-{}/README.md"]),
        }
        for column, ([first, second, absent], [code, *others]) in formats.items():
            with self.subTest(column):
                self.setUp()
                self.use_roster(column, absent, second, first)
                files = {f"A/{name.format(first)}": "<html>" for name in others}
                files |= {f"A/{code.format(first)}": PASSING, f"B/{code.format(second)}": FAILING}
                stdout = self.grade(write_file(self.directory / "class.zip", make_zip(files)))
                self.assert_scores({absent: "--=", second: "0-=0", first: "1-=1"})
                order = [row[column] for row in read_rows(self.gradebook)]
                self.assertEqual(order, [absent, second, first])
                self.assertIn("no submission", self.get_row(absent)["notes"])
                self.assertIn(f"Not graded (1): no submission for tasks 1-6\n  {absent}", stdout)

    def test_roster_with_several_files_per_student_scores_best(self):
        self.use_roster("id", "s1", "s2")
        files = {"s1/a.py": FAILING, "s1/b.py": PASSING, "s2.ipynb": "<html>"}
        self.grade(self.make_download("class", files))
        self.assert_scores({"s1": "1-=1", "s2": "--="})
        self.assertEqual(self.get_row("s1")["notes"], "other files: s1/a.py")
        self.assertIn("web page", self.get_row("s2")["notes"])

    def test_unmatched_submission_gets_own_row_and_is_reported(self):
        self.use_roster("id", "sam", "Twin", "Twin", "")
        files = {"sam-k.py": PASSING, "Twin.py": PASSING}
        stdout = self.grade(self.make_download("class", files))
        self.assertRegex(stdout, r"(?s)Unmatched.*  sam-k.py.*3@school.* no ID.*2 students")
        actual = [(row["id"], row["total"]) for row in read_rows(self.gradebook)]
        self.assertEqual(actual, [("sam", ""), ("Twin", ""), ("Twin", ""), ("", "1"), ("", "1")])
        self.assertFalse((self.feedback / "sam.txt").exists())

    def test_download_named_like_lms_submission_matches_its_students(self):
        self.use_roster("id", "ann", "bo")
        files = {"2026-2027 - RL - HW/ann.py": PASSING, "2026-2027 - RL - HW/bo.py": FAILING}
        self.grade(write_file(self.directory / "rl_2027_12_hw.zip", make_zip(files)))
        self.assert_scores({"ann": "1-=1", "bo": "0-=0"})

    def test_names_from_macos_with_combining_marks_match(self):
        names = ["Zoë", "राम", "रामा"]
        self.use_roster("name", *names)
        files = {unicodedata.normalize("NFD", f"{name}_1/mine.py"): PASSING for name in names[::2]}
        placeholders = {name: chr(65 + i) * len(name.encode()) for i, name in enumerate(files)}
        content = make_zip({placeholders[name]: code for name, code in files.items()})
        for name, placeholder in placeholders.items():  # UTF-8 names without the UTF-8 flag
            content = content.replace(placeholder.encode(), name.encode())
        self.grade(write_file(self.directory / "mac.zip", content))
        self.assert_scores({"Zoë": "1-=1", "राम": "--=", "रामा": "1-=1"})
        self.assertEqual(self.get_row("रामा")["file"], "रामा_1/mine.py")
        self.assertTrue((self.feedback / "रामा.txt").exists())

    def test_gradebook_and_roster_inside_download_get_no_row(self):
        download = self.make_download("class", {"a.py": PASSING, "list.csv": "id\na\n"})
        self.gradebook = download / "grades.csv"
        self.flags = ["--output", self.gradebook, "--roster", download / "list.csv", "--id", "id"]
        self.grade(download)
        self.assert_scores({"a.py": "1-=1"})

    def test_roster_with_invalid_input_is_rejected_and_unchanged(self):
        download = self.make_download("class", {f"s{n}.py": PASSING for n in range(3)})
        content = "id,name,total,number\ns1,Ann,s1,2.024E+11\n"
        roster = write_file(self.directory / "list.csv", content)
        argv = [download, "--roster", roster, "--id"]
        self.assert_rejected(main, argv[:3], "--id")
        self.assert_rejected(main, [*argv, "login"], "list.csv", "'login'", "id,name,total")
        self.assert_rejected(main, [*argv, "name"], "--id name")
        self.assert_rejected(main, [*argv, "number"], "line 2", "2.024E+11")
        self.assert_rejected(main, [*argv, "total", "--output", self.gradebook], "--id")
        self.assert_rejected(main, [*argv, "id", "--output", roster], "list.csv", "input")
        self.assert_rejected(main, [download, "--roster", self.gradebook, "--id", "id"], "grades")
        self.assertEqual(roster.read_text(), content)
        write_file(roster, "name,id\nLee, Ann,s1\n")
        self.assert_rejected(main, [*argv, "id"], "line 2", "more cells")
        self.assertFalse(self.gradebook.exists())
