"""Grade one student's homework, or a class's. This runs their code: it is not a sandbox."""

import argparse
import re
import sys
from collections import defaultdict
from numbers import Real
from pathlib import Path

import demo

from .gradebook.export import export_totals
from .gradebook.merge import get_earlier_scores, get_tasks_to_grade, merge_rows, record_grades
from .gradebook.rows import assign_feedback_paths, assign_rows
from .gradebook.table import Gradebook
from .grading.failures import sanitize_line
from .grading.runner import run_jobs
from .grading.worker import Job
from .models import TRAINING_STAGE, GradingConfig, GradingResult, Status, Submission
from .reports.feedback import format_report, insert_report
from .reports.gradescope import format_gradescope_results
from .reports.summary import format_summary
from .submissions import discovery
from .submissions.roster import Roster
from .tasks.registry import TASK_NAMES, TEMPLATE_TASKS

TIME_LIMIT_RANGE = demo.NumberRange(Real, 0.1, 3600, "a number from 0.1 to 3600")


def parse_tasks(text: str) -> list[str]:
    """Return the task names for "3" or "1-6"."""
    match = re.fullmatch(r"(10|[1-9])(?:-(10|[1-9]))?", text)
    tasks = match and TASK_NAMES[int(match[1]) - 1 : int(match[2] or match[1])]
    if not tasks:
        raise argparse.ArgumentTypeError(f"expected 1 to 10, or a range such as 1-6, not {text!r}")
    return tasks


def check_flags(args: argparse.Namespace) -> None:
    if bool(args.roster) != bool(args.id):
        raise demo.InputError("--roster and --id must be given together")
    if (args.export or args.export_column) and not (args.export and args.export_column and args.id):
        raise demo.InputError("--export, --export-column and --roster must be given together")
    if args.gradescope and (args.output or args.roster or args.feedback):
        raise demo.InputError("--gradescope excludes --output, --roster and --feedback")
    if args.output and args.output.suffix.lower() != ".csv":
        raise demo.InputError(f"--output must be a .csv file, not {args.output}")
    if args.feedback and args.feedback.resolve().is_relative_to(args.path.resolve()):
        raise demo.InputError(f"--feedback must be a directory outside {args.path}")


def read_submissions(args: argparse.Namespace, roster: Roster | None) -> list[Submission]:
    download = args.path.resolve()
    teacher_paths = [args.output, args.roster, args.export, args.gradescope]
    files = discovery.read_download(download, [path.resolve() for path in teacher_paths if path])
    if args.gradescope:
        return [Submission(files)]
    if not files or (discovery.is_single_file(download) and not files[0].cells):
        cause = (
            files and files[0].error or "expected a .py file, notebook, directory or zip of them"
        )
        raise demo.InputError(f"nothing to grade in {args.path}: {cause}")
    return discovery.find_submissions(download, files, roster)


def rank_result(result: GradingResult) -> tuple:
    """Order a student's files by tasks passed, and then by tasks attempted."""
    statuses = [task.status for task in result.tasks.values()]
    return (bool(statuses), statuses.count(Status.PASSED), statuses.count(Status.FAILED))


def grade_submissions(args: argparse.Namespace, rows: dict) -> dict:
    """Return {submission: {template: the result of its best file}}."""
    selected_tasks = sum(args.tasks, []) or discovery.get_default_tasks(list(rows))
    is_single_file = discovery.is_single_file(args.path)
    train = bool(is_single_file or args.feedback or args.gradescope)  # only a report shows it
    jobs = defaultdict(list)
    for submission, row in rows.items():
        for template, template_tasks in TEMPLATE_TASKS.items():
            if set(template_tasks) & set(selected_tasks):
                tasks = get_tasks_to_grade(row, template, selected_tasks)
                config = GradingConfig(tasks, args.time_limit, train)
                earlier_score = sum(get_earlier_scores(row, template).values())
                files = discovery.select_files(submission, template, earlier_score)
                if is_single_file and not args.output:  # list the tasks that are not attempted
                    files = submission.files or files
                jobs[submission, template] = [Job(file, config, {}) for file in files]
    results = iter(run_jobs([job for candidates in jobs.values() for job in candidates]))
    class_grades: dict = defaultdict(dict)
    for (submission, template), candidates in jobs.items():
        candidate_results = [next(results) for _ in candidates]
        class_grades[submission][template] = max(candidate_results, key=rank_result)
    return class_grades


def run_autograder(args: argparse.Namespace) -> None:
    check_flags(args)
    roster = Roster(args.roster, args.id, args.export_column) if args.roster else None
    submissions = read_submissions(args, roster)
    for source in [args.path, args.roster]:
        demo.check_outputs([args.output, args.export, args.gradescope], source)
    gradebook = Gradebook(args.output, roster.id_titles if roster else [])
    rows = assign_rows(gradebook, submissions, roster)
    feedback_paths = assign_feedback_paths(gradebook, rows, args.feedback) if args.feedback else {}
    for path in feedback_paths.values():
        demo.check_outputs([path, args.export], args.roster)

    class_grades = grade_submissions(args, rows)

    for submission, row in rows.items():
        record_grades(row, submission, class_grades[submission])
    messages = merge_rows(gradebook) + (roster.warnings if roster else [])
    outputs = {
        path: insert_report(path, format_report(class_grades[submission]))
        for submission, path in feedback_paths.items()
    }
    if roster and args.export:
        outputs[args.export] = export_totals(roster, rows)
    if args.gradescope:
        outputs[args.gradescope] = format_gradescope_results(class_grades[submissions[0]])
    gradebook.save_changes()
    for path, content in outputs.items():
        demo.write_atomically(path, content, quiet=True)
    print_results(args, class_grades, messages)


def print_results(args: argparse.Namespace, class_grades: dict, messages: list[str]) -> None:
    """Print one student's report or the class summary. Exit with 1 if a single file fails."""
    paths = [args.output, args.feedback, args.export, args.gradescope]
    if any(paths):
        messages = [*messages, "", *[f"Wrote {path}" for path in paths if path]]
    if not discovery.is_single_file(args.path):
        demo.say(*map(sanitize_line, format_summary(class_grades) + messages))
        return
    [grades] = [grades for submission, grades in class_grades.items() if submission.files]
    demo.say(format_report(grades), *map(sanitize_line, messages))
    for grade in grades.values():
        has_failed = (
            grade.file.error or 0 in grade.scores.values() or TRAINING_STAGE in grade.errors
        )
        if has_failed and not args.gradescope:
            sys.exit(1)


def main(argv: list[str] | None = None) -> None:
    parser = demo.make_parser(__doc__)
    parser.prog = "python -m examples.homework"
    parser.add_argument("path", type=Path, help="a .py file or notebook, or a directory or zip")
    parser.add_argument(
        "--tasks",
        type=parse_tasks,
        nargs="+",
        default=[],
        metavar="N",
        help="task numbers or ranges, such as 1-6 (default: those of the submitted template)",
    )
    path_flags = {
        "--output": "the gradebook CSV to create or update",
        "--feedback": "a directory for each student's report",
        "--roster": "a CSV that lists the students",
        "--export": "write a copy of the roster with the totals",
        "--gradescope": "write Gradescope's results.json for one submission",
    }
    for flag, help_text in path_flags.items():
        parser.add_argument(flag, type=Path, metavar="PATH", help=help_text)
    parser.add_argument("--id", nargs="+", metavar="COLUMN", help="the roster's columns to match")
    parser.add_argument("--export-column", metavar="NAME", help="the roster's column for totals")
    demo.add_number_flag(parser, "time-limit", TIME_LIMIT_RANGE, 5, "CPU seconds per test case")
    demo.run_command(parser, run_autograder, argv)


if __name__ == "__main__":
    main()
