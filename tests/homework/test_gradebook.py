"""The gradebook, the feedback files and the export across reruns, edits and releases."""

import random
from unittest import mock

from examples.homework.__main__ import main
from tests.homework.files import (
    FAILING,
    FAILING_TASK_1,
    PART_1,
    PART_2,
    PASSING,
    RELEASED_CLASS,
    TASK_1,
    TASK_3,
    TEMPLATE,
    GradebookTest,
    format_scores,
    read_rows,
    run_autograder,
    run_jobs_cached,
    write_file,
)
from tests.support.commands import ROOT

RECORDS = ROOT / "tests" / "records"


class ResubmissionTest(GradebookTest):
    def test_rerun_after_unattempted_tasks_are_completed_scores_all(self):
        self.grade(self.make_download("week1", {"ann.py": TEMPLATE + TASK_1}), "1-6")
        self.grade(self.make_download("week2", {"ann.py": PART_1}), "1-6")
        self.assert_scores({"ann.py": "11=6"})
        self.assertEqual(self.get_row("ann.py")["notes"], "")
        self.assertRegex((self.feedback / "ann.py.txt").read_text(), r"(?s)6 of 6.*1 of 6")

    def test_resubmission_replaces_every_cell_and_lists_change(self):
        self.grade(self.make_download("a", {"lee_7_11_mine.py": PASSING}), "1-6")
        resubmission = self.make_download("b", {"lee_7_12_mine-1.py": PART_1 + FAILING_TASK_1})
        stdout = self.grade(resubmission, "1-6")
        [row] = read_rows(self.gradebook)
        self.assertEqual((row["file"], format_scores(row)), ("lee_7_12_mine-1.py", "011111"))
        self.assertIn("without discounting", row["notes"])
        self.assertNotIn("not attempted", row["notes"])
        self.assertRegex(stdout, r"Changed scores:\n.*total 2 -> 5")

    def test_rerun_on_fewer_tasks_regrades_whole_template(self):
        self.grade(self.make_download("class", {"ann.py": TASK_1}), 1, 3)
        self.grade(self.make_download("class", {"ann.py": FAILING}), 3)
        self.assert_scores({"ann.py": "01=1"})

    def test_second_assignment_with_adjustment_keeps_first_and_adds_up(self):
        self.grade(self.make_download("a", {"ann/mine.py": PART_1, "bo/mine.py": FAILING}), "1-6")
        self.edit_row("ann/mine.py", adjustment="-1.0E+00")
        files = {"ann/mine2.py": TASK_3 + PART_2, "bo/mine2.py": PART_2, "bo/template.py": TEMPLATE}
        self.grade(self.make_download("b", files), "1-10")
        bo = "bo/mine.py | bo/mine2.py"
        self.assert_scores({"ann/mine.py | ann/mine2.py": "11=9", bo: "01=5"})
        self.assertIn("without discounting", self.get_row(bo)["notes"])

    def test_second_assignment_with_helpers_under_any_name_keeps_first(self):
        self.use_roster("id", "ann")
        self.grade(self.make_download("week1", {"ann/mine.py": PART_1}), "1-6")
        self.grade(self.make_download("week2", {"ann/hw2.py": PASSING + PART_2}), "1-10")
        self.assert_scores({"ann": "11=10"})

    def test_templates_in_two_files_fill_one_row(self):
        self.use_roster("id", "1.0")
        files = {"1/mine.py": PASSING, "1/mine2.py": PART_2, "1/template.py": TEMPLATE}
        self.grade(self.make_download("class", files), 1, 9)
        self.assertEqual(
            format_scores(self.get_row("1"), ["discounted_return", "n_step_targets"]), "11"
        )

    def test_default_tasks_with_one_student_ahead_follow_majority(self):
        files = {"ann/mine.py": PASSING, "ann/mine2.py": PART_2, "bo/mine.py": PASSING}
        run_autograder(self.make_download("class", files), *self.flags)
        self.assert_scores({"ann/mine.py": "11=2", "bo/mine.py": "11=2"})

    def test_unreadable_resubmission_keeps_scores_and_is_reported(self):
        self.grade(self.make_download("week1", {"ann/mine.py": PASSING}))
        stdout = self.grade(self.make_download("week2", {"ann/mine.ipynb": "{"}))
        self.assert_scores({"ann/mine.py": "1-=1"})
        self.assertRegex(stdout, r"Not graded \(1\): it cannot be read.*\n  ann/mine.ipynb")

    def test_student_without_code_at_first_keeps_row(self):
        self.grade(self.make_download("class", {"cy/report.pdf": ""}))
        self.grade(self.make_download("class", {"cy/mine.py": PASSING}))
        self.assert_scores({"cy/mine.py": "1-=1"})
        self.assertRegex((self.feedback / "cy.txt").read_text(), r"(?s)passed.*Not graded")


class OverrideTest(GradebookTest):
    def setUp(self):
        super().setUp()
        self.download = self.make_download("class", {"ann.py": PASSING, "bo.py": FAILING})
        self.grade(self.download)

    def test_overrides_of_score_and_notes_are_kept_and_listed(self):
        notes = self.get_row("bo.py")["notes"] + " Appeal."
        self.edit_row("bo.py", discounted_return="0.5", notes=notes, seen="yes")
        stdout = self.grade(self.download, 3)
        self.assertEqual(self.get_row("bo.py")["total"], "1.5")
        self.assertRegex(
            stdout, r"(?s)Changed scores.*Overrides.*bo.py: discounted_return stays 0.5"
        )
        first_row = read_rows(self.gradebook)[0]
        self.assertEqual((first_row["notes"], first_row["seen"]), (notes, "yes"))

    def test_typed_total_that_once_equals_sum_stays_until_cleared(self):
        self.edit_row("ann.py", total="2")
        self.assertIn("ann.py: total stays 2 (autograder: 1)", self.grade(self.download))
        self.grade(self.download, 3)
        self.edit_row("ann.py", q_update="0.5")
        self.grade(self.download)
        self.assertEqual(self.get_row("ann.py")["total"], "2")
        self.edit_row("ann.py", total="")
        self.grade(self.download)
        self.assertEqual(self.get_row("ann.py")["total"], "1.5")

    def test_earlier_total_when_typed_back_is_override(self):
        self.edit_row("bo.py", discounted_return="1")
        self.grade(self.download)
        self.edit_row("bo.py", total="0")
        self.grade(self.download)
        self.assert_scores({"ann.py": "1-=1", "bo.py": "1-=0"})

    def test_cleared_cell_of_absent_student_is_restored(self):
        self.edit_row("ann.py", discounted_return="")
        self.grade(self.download / "bo.py")
        self.assert_scores({"ann.py": "1-=1", "bo.py": "0-=0"})

    def test_merge_with_random_edits_and_resubmissions_follows_model(self):
        rng = random.Random(0)
        last_written = cell = "0"
        for _ in range(30):
            if rng.random() < 0.5:
                cell = rng.choice(["", "0", "1", "0.5"])
                self.edit_row("bo.py", discounted_return=cell)
            score = rng.choice("01")
            self.grade(self.make_download("class", {"bo.py": {"0": FAILING, "1": PASSING}[score]}))
            if cell in ("", last_written):
                last_written = cell = score
            row = self.get_row("bo.py")
            self.assertEqual((row["discounted_return"], row["total"]), (cell, cell))

    def test_gradebook_after_spreadsheet_and_copy_gives_same_results(self):
        self.edit_row("ann.py", total="7", discounted_return="1,00", extra="x")
        self.edit_row("bo.py", adjustment="−0,5")
        rows = read_rows(self.gradebook)
        self.gradebook = self.flags[1] = write_file(self.directory / "copy" / "grades.csv", "")
        self.write_rows(rows, delimiter=";")
        self.grade(self.make_download("class", {"ann.py": FAILING, "bo.py": PASSING}))
        actual = [(format_scores(row)[0], row["total"]) for row in read_rows(self.gradebook, ";")]
        self.assertEqual(actual, [("1", "0,5"), ("0", "7")])
        self.assertEqual(list(self.gradebook.parent.iterdir()), [self.gradebook])

    def test_typed_sheet_with_irregular_rows_keeps_every_cell(self):
        lines = [
            "Week 1",
            " File ;discounted_return;;mine;mine;total;notes",
            'ann.py;0,5; a;=1+1;-2;0,5;"two;\nlines";beyond',
            "",
            "typed;excused",
        ]
        write_file(self.gradebook, "\n".join(lines))
        self.grade(self.download, 3)
        expected = [
            "Week 1",
            " File ;discounted_return;;mine;mine;q_update;adjustment;total;notes;;"
            "autograder_record",
            'ann.py;0,5; a;=1+1;-2;1;;1,5;"two;\nlines";beyond;',
            ";;;;;;;;;;",
            "typed;excused;;;;;;;;;",
            "bo.py;;;;;1;;1;;;",
        ]
        actual = self.gradebook.read_bytes().decode("utf-8-sig").split("\r\n")[:-1]
        self.assertEqual([line.partition('"{')[0] for line in actual], expected)

    def test_invalid_gradebook_is_rejected_with_cause_and_unchanged(self):
        for content, cause in [
            ("file,notes\nZoë,".encode("cp1252"), "CSV UTF-8"),
            (b"name,score\n", "'file'"),
            (b'file,notes\na,"open\nb,\n', "line 2: unclosed quote"),
            (b"file,adjustment\na,late\n", "line 2: adjustment must be a number"),
            (b"file,q_update\na,1/2\n", "line 2: q_update must be a number"),
            (b"file,autograder_record\na,{\n", "line 2: autograder_record"),
        ]:
            write_file(self.gradebook, content)
            self.assert_rejected(main, [self.download, *self.flags], "grades.csv", cause)
            self.assertEqual(self.gradebook.read_bytes(), content)

    def test_gradebook_sorted_without_record_column_is_rejected(self):
        ann, bo = read_rows(self.gradebook)
        column = "autograder_record"
        self.write_rows([bo | {column: ann[column]}, ann | {column: bo[column]}])
        self.assert_rejected(main, [self.download, *self.flags], "line 2", "another row")

    def test_run_when_gradebook_changes_meanwhile_stops_and_keeps_change(self):
        def edit_and_run_jobs(jobs):
            self.edit_row("bo.py", adjustment="2")
            return run_jobs_cached(jobs)

        with mock.patch("examples.homework.__main__.run_jobs", edit_and_run_jobs):
            self.assert_rejected(main, [self.download, *self.flags], "changed during this run")
        self.assertEqual(self.get_row("bo.py")["adjustment"], "2")

    def test_run_when_gradebook_is_locked_writes_nothing(self):
        outputs = self.read_outputs()
        write_file(self.directory / ".grades.csv.lock", "")
        self.assert_rejected(main, [self.download, *self.flags], "another run", ".grades.csv.lock")
        self.assertEqual(self.read_outputs(), outputs)

    def test_feedback_with_comments_gets_only_new_reports_on_top(self):
        path = self.feedback / "bo.py.txt"
        commented = b"See me, caf\xe9\r\n" + path.read_bytes().replace(b"\n", b"\r\n")
        write_file(path, commented)
        self.grade(self.download)
        self.assertEqual(path.read_bytes(), commented)
        for code in [PASSING, FAILING]:
            self.grade(self.make_download("class", {"bo.py": code}))
        self.assertRegex(path.read_bytes(), rb"(?s)^1. discounted_return: failed.*: passed.*See me")
        self.assertTrue(path.read_bytes().endswith(commented))

    def test_feedback_that_cannot_be_written_is_rejected_before_any_output(self):
        (self.feedback / "bo.py.txt").unlink()
        (self.feedback / "bo.py.txt").mkdir()
        content = self.gradebook.read_bytes()
        self.assert_rejected(main, [self.download, *self.flags], "bo.py.txt")
        self.assertEqual(self.gradebook.read_bytes(), content)


class RowIdentityTest(GradebookTest):
    def test_generic_file_names_in_separate_runs_share_no_row_or_feedback(self):
        self.grade(self.make_download("class", {"hw1.py": PASSING, "cy.py": PASSING}))
        self.grade(self.make_download("ann", {"hw1.py": FAILING, "part2.py": PART_2}))
        self.grade(self.make_download("bo", {"hw1.py": PASSING, "part2.py": PART_2}))
        self.grade(self.make_download("zed", {"hw1.py": FAILING}) / "hw1.py")
        scores = {row["file"]: row["discounted_return"] for row in read_rows(self.gradebook)}
        names = ["class/hw1.py", "ann/hw1.py", "bo/hw1.py", "zed/hw1.py"]
        self.assertEqual([scores[name] for name in names], ["1", "0", "1", "0"])
        self.assertEqual(len(list(self.feedback.iterdir())), 7)

    def test_names_that_resemble_canvas_share_no_row(self):
        names = ["ps_1_20270001_mine.py", "ps_1_20270002_mine.py"]
        names += ["all_2027_10_15.zip/ann/mine.py", "all_2027_10_15.zip/bo/mine.py"]
        self.grade(self.make_download("class", dict.fromkeys(names, PASSING)))
        self.assertCountEqual([row["file"] for row in read_rows(self.gradebook)], names)

    def test_canvas_resubmission_with_copy_number_keeps_row(self):
        self.grade(self.make_download("week1", {"lee_7_11_mine.py": FAILING}))
        self.grade(self.make_download("week2", {"lee_7_12_mine (1).py": PASSING}))
        self.assertEqual([row["total"] for row in read_rows(self.gradebook)], ["1"])

    def test_late_students_get_one_row_each_and_keep_it(self):
        files = {
            "Cy/mine.py": PASSING,
            "Di/mine.py": FAILING,
            "Ed/hw.py": PASSING,
            "Fa/hw.py": FAILING,
        }
        late = self.make_download("late", files)
        for path in ["Cy", "Di/mine.py", "Ed", "Fa/hw.py"]:
            self.grade(late / path)
        self.assert_scores(dict(zip(files, ["1-=1", "0-=0"] * 2, strict=True)))
        self.grade(self.make_download("class", files), 3)
        self.assert_scores(dict(zip(files, ["11=2", "01=1"] * 2, strict=True)))
        self.assertEqual(len(list(self.feedback.iterdir())), 4)

    def test_single_resubmitted_file_updates_its_class_row(self):
        self.grade(self.make_download("class", {"ann.py": FAILING, "bo.py": FAILING}))
        self.grade(self.make_download("late", {"bo.py": PASSING}) / "bo.py")
        self.assert_scores({"ann.py": "0-=0", "bo.py": "1-=1"})

    def test_students_with_similar_paths_share_no_row_or_feedback(self):
        moodle = "Li_{}_assignsubmission_file/mine.py"
        first = ["sam.py", "A/jo.py", "mine (1).py", "a_b.py", moodle.format(1), "rl_1_21_al.py"]
        second = ["B/sam.py", "jo.py", "mine (2).py", "a+b.py", moodle.format(2), "rl_1_22_ed.py"]
        self.grade(self.make_download("a", dict.fromkeys(first, PASSING)))
        self.grade(self.make_download("b", dict.fromkeys(second, FAILING)))
        self.assert_scores(dict.fromkeys(first, "1-=1") | dict.fromkeys(second, "0-=0"))
        self.assertEqual(len(list(self.feedback.iterdir())), 12)

    def test_unrenamed_files_in_class_directory_share_no_row(self):
        files = {"mine.py": PASSING, "mine.ipynb": FAILING, "mine (1).py": FAILING}
        self.grade(self.make_download("class", files))
        self.assert_scores(
            {"class/mine.py": "1-=1", "class/mine.ipynb": "0-=0", "mine (1).py": "0-=0"}
        )

    def test_late_directory_fills_its_row_and_leaves_others_unchanged(self):
        self.use_roster("id", "007", "008", "009")
        self.grade(self.make_download("class", {"007.py": PASSING, "008.ipynb": "{"}))
        before = self.gradebook.read_bytes().replace(b"\n00", b"\n")  # as a spreadsheet saves them
        write_file(self.gradebook, before)
        feedback = (self.feedback / "007.txt").read_bytes()
        self.grade(self.make_download("late_009", {"mine.py": PASSING}))
        self.assert_scores({"7": "1-=1", "8": "--=", "9": "1-=1"})
        self.assertEqual(self.gradebook.read_bytes().splitlines()[:3], before.splitlines()[:3])
        self.assertEqual((self.feedback / "007.txt").read_bytes(), feedback)

    def test_rounded_ids_match_through_record_or_stop_run(self):
        self.use_roster("id", "202400001234", "202400001235")
        self.grade(self.make_download("class", {"202400001234.py": FAILING}))
        rows = [row | {"id": "2.024E+11"} for row in reversed(read_rows(self.gradebook))]
        self.write_rows(rows)
        download = self.make_download("class", {"202400001234.py": PASSING})
        self.grade(download)
        self.assertEqual([row["total"] for row in read_rows(self.gradebook)], ["", "1"])
        self.write_rows([row | {"autograder_record": ""} for row in rows])
        self.assert_rejected(main, [download, *self.flags], "line 2", "2.024E+11")

    def test_gradebook_with_duplicate_student_row_is_rejected(self):
        self.use_roster("id", "s1")
        download = self.make_download("class", {"s1.py": PASSING})
        self.grade(download)
        self.write_rows(read_rows(self.gradebook) * 2)
        self.assert_rejected(main, [download, *self.flags], "line 3", "already has a row")

    def test_roster_added_later_adopts_existing_rows(self):
        self.grade(self.make_download("a", {"1_s1.py": FAILING, "1_s2.py": FAILING}))
        self.edit_row("1_s2.py", discounted_return="1")
        self.use_roster("id", "s1", "s2", "s3")
        self.grade(self.make_download("b", {"2_s2.py": FAILING, "2_s3.py": PASSING}), 3)
        self.assert_scores({"s1": "0-=0", "s2": "11=2", "s3": "-1=1"})


class ReleasedFormatTest(GradebookTest):
    def load_record(self, version):
        """Git stores the records with LF, but they were written with CRLF."""
        content = (RECORDS / f"marks-{version}.csv").read_bytes()
        write_file(self.gradebook, content.replace(b"\n", b"\r\n"))
        return self.make_download("class", RELEASED_CLASS)

    def test_gradebook_of_each_release_keeps_every_cell(self):
        for version, tasks in [("0.2.0", "1-6"), ("0.3.0", "1-2"), ("0.4.0", "1-3")]:
            with self.subTest(version):
                self.setUp()
                if version == "0.4.0":
                    self.use_roster("id", "bo", "cy", "007")
                download = self.load_record(version)
                old_rows = read_rows(self.gradebook)
                self.grade(download, tasks)
                new_rows = read_rows(self.gradebook)
                self.assertEqual(len(new_rows), len(old_rows) + (version == "0.2.0"))
                for old_row, new_row in zip(old_rows, new_rows, strict=False):
                    filled = {column: cell for column, cell in old_row.items() if cell}
                    self.assertEqual(new_row | filled, new_row)

    def test_released_cell_is_override_only_if_it_differs(self):
        download = self.load_record("0.3.0")
        self.edit_row("bo.py", total="7")
        self.edit_row("Zoë (2)/mine.py", discounted_return="1", total="1")
        self.grade(download, 1, 3)
        expected = {"'=a.py": "11=2", "Zoë (2)/mine.py": "11=2", "bo.py": "10=7", "cy": "--="}
        self.assert_scores(expected)
        self.grade(self.make_download("class", {"=a.py": FAILING}))
        self.assert_scores(expected | {"'=a.py": "01=1"})

    def test_released_row_with_namesakes_file_does_not_block_reruns(self):
        names = [f"{name}_assignsubmission_file/mine.py" for name in ["Ann Lee_1", "Jo Ann Lee_2"]]
        write_file(self.gradebook, f"name,file,discounted_return,total\nAnn Lee,{names[1]},1,1\n")
        self.use_roster("name", "Ann Lee")
        download = self.make_download("class", {names[0]: FAILING, names[1]: PASSING})
        self.grade(download)
        self.assertIn("Ann Lee: discounted_return stays 1 (autograder: 0)", self.grade(download))

    def test_feedback_of_each_release_is_kept_below_new_report(self):
        for version, name in [("0.3.0", "Zoë _2__mine.py.txt"), ("0.4.0", "bo.txt")]:
            with self.subTest(version):
                self.setUp()
                if version == "0.4.0":
                    self.use_roster("id", "bo", "cy", "007")
                old_content = (RECORDS / f"feedback-{version}.txt").read_bytes()
                path = write_file(self.feedback / name, old_content)
                self.grade(self.load_record(version), 3)
                self.assertTrue(path.read_bytes().startswith(b"3. q_update: "))
                self.assertTrue(path.read_bytes().endswith(old_content))


class ExportTest(GradebookTest):
    def export_totals(self, roster_lines, files, id_column, export_column):
        roster = write_file(self.directory / "roster.csv", "\n".join(roster_lines))
        self.export = self.directory / "export.csv"
        self.flags[4:] = ["--roster", roster, "--id", id_column]
        self.flags += ["--export", self.export, "--export-column", export_column]
        self.key_column = id_column
        self.grade(self.make_download("class", files))
        return self.export.read_text("utf-8-sig").splitlines()

    def test_canvas_export_changes_only_totals_of_graded_students(self):
        lines = [
            "Student,ID,HW1 (5501),Quiz (7)",
            "    Points Possible,,6.00,5.00",
            '"Lee, Ann",1042,,4.00',
            '"Wu, Bo",104,3.00,EX',
        ]
        arguments = (lines, {"leeann_1042_88_mine.py": PASSING}, "ID", "HW1 (5501)")
        self.export_totals(*arguments)
        self.edit_row("1042", adjustment="-1,5")
        expected = [*lines[:2], '"Lee, Ann",1042,-0.5,4.00', lines[3]]
        self.assertEqual(self.export_totals(*arguments), expected)
        self.assertEqual(len(read_rows(self.gradebook)), 2)

    def test_moodle_export_with_namesakes_gives_each_own_total(self):
        lines = ["Identifier,Full name,Grade", "Participant 1,Li Chen,", "Participant 2,Li Chen,"]
        name = "Li Chen_{}_assignsubmission_file/mine.py"
        files = {name.format(1): FAILING, name.format(2): PASSING}
        expected = [lines[0], lines[1] + "0", lines[2] + "1"]
        self.assertEqual(self.export_totals(lines, files, "Identifier", "Grade"), expected)

    def test_export_with_invalid_flags_is_rejected(self):
        self.use_roster("id", "s1")
        argv = [self.make_download("class", {"s1.py": PASSING}), *self.flags, "--export"]
        export = self.directory / "export.csv"
        self.assert_rejected(main, [*argv, export], "--export-column")
        self.assert_rejected(main, [*argv, export, "--export-column", "HW"], "'HW'", "Email")
        self.assert_rejected(main, [*argv, export, "--export-column", "id"], "--id column")
        for path in [self.roster, self.gradebook]:
            self.assert_rejected(main, [*argv, path, "--export-column", "Email"], path.name)
