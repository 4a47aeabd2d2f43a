"""Assign each submission its own gradebook row and feedback file."""

import re
import unicodedata
from collections import defaultdict
from pathlib import Path, PurePosixPath

import demo

from ..models import Submission
from ..submissions.names import GENERIC_NAME, fold_text
from ..submissions.roster import Roster, get_student_key, reject_rounded_id
from .cells import escape_formula, get_fingerprint
from .table import RECORD_COLUMN, Gradebook, Row

MAX_FILENAME_BYTES = 200


def assign_rows(gradebook: Gradebook, submissions: list[Submission], roster: Roster | None) -> dict:
    """Return {submission: row}, with new rows at the end. No row is assigned twice."""
    reject_moved_records(gradebook.rows)
    if roster:
        existing_rows = match_students(submissions, gradebook.rows, roster)
    else:
        existing_rows = match_origins(submissions, gradebook.rows)
    used_paths = {row.record.path for row in gradebook.rows}
    assigned = {submission: existing_rows.get(submission, Row()) for submission in submissions}
    for submission, row in assigned.items():
        if submission not in existing_rows:
            gradebook.rows.append(row)
        record = row.record
        if submission.files and not record.path:
            record.path = submission.files[0].name
            if (
                record.path in used_paths
                or not gradebook.path
                or GENERIC_NAME.fullmatch(record.path)
            ):
                record.path = submission.qualified_name
        # Prefer a relative origin, which does not depend on the download's directory.
        if not record.origin or not submission.origin.startswith("/"):
            record.origin = submission.origin or record.origin
        if roster and submission.student_id:
            record.student_key = get_student_key(submission.student_id)
            for column, cell in zip(roster.id_columns, submission.student_id, strict=True):
                row.cells[column] = row.cells[column] or escape_formula(cell)
    return assigned


def match_students(submissions: list[Submission], rows: list[Row], roster: Roster) -> dict:
    """Return {submission: row} by ID. A row without one is matched by its origin or its path."""
    rows_by_key = group_by_student(rows, roster)
    unidentified_rows = rows_by_key.pop("", [])
    assigned = {}
    for submission in submissions:
        student_rows = rows_by_key[get_student_key(submission.student_id)]
        if student_rows:
            assigned[submission] = student_rows.pop(0)
    remaining = [submission for submission in submissions if submission not in assigned]
    assigned |= match_origins(remaining, unidentified_rows)
    matches = roster.match_paths([PurePosixPath(row.record.path) for row in rows])
    used_rows = set(assigned.values())
    rows_by_id = {
        matches.get(PurePosixPath(row.record.path)): row
        for row in unidentified_rows
        if row not in used_rows
    }
    adopted = {
        item: rows_by_id[item.student_id] for item in remaining if item.student_id in rows_by_id
    }
    return adopted | assigned


def reject_moved_records(rows: list[Row]) -> None:
    """Detect rows that were sorted without their records."""
    current_files = {}  # of the rows whose `file` cell is not the one last written
    written_files = set()
    for row in rows:
        current = get_fingerprint(row.cells["file"])
        written = row.record.written.get("file")
        if written and written != current:
            current_files[current] = row
            written_files.add(written)
    for current, row in current_files.items():
        if current in written_files:
            raise demo.InputError(f"{row.location}: {RECORD_COLUMN} belongs to another row")


def group_by_student(rows: list[Row], roster: Roster) -> dict[str, list[Row]]:
    """Return the rows by student key. Those without an ID have the key ""."""
    groups = defaultdict(list)
    for row in rows:
        student_id = tuple(row.cells[column].strip() for column in roster.id_columns)
        key = get_student_key(student_id)
        recorded_key = row.record.student_key
        if key and recorded_key in roster.students and key != recorded_key:
            if key in roster.students:
                raise demo.InputError(f"{row.location}: {RECORD_COLUMN} belongs to another row")
            key = recorded_key  # a spreadsheet has reformatted the ID
        elif not recorded_key:
            reject_rounded_id(student_id, row.location)
        groups[key].append(row)
        if key in roster.students and len(groups[key]) > len(roster.students[key]):
            raise demo.InputError(f"{row.location}: {key!r} already has a row. Delete one of them")
    return groups


def list_relative_origins(origin: str) -> list[str]:
    """Return the origins that an absolute one could have in a class download, the longest first."""
    return re.findall("/(?=(.+))", origin) if origin.startswith("/") else []


def match_origins(submissions: list[Submission], rows: list[Row]) -> dict:
    """Return {submission: row} for equal origins, and for an absolute and a relative one."""
    rows = sorted(rows, key=lambda row: row.record.path)  # independent of the teacher's sorting
    unclaimed = {row.record.origin: row for row in rows if row.record.origin}
    assigned = {
        item: unclaimed.pop(item.origin) for item in submissions if item.origin in unclaimed
    }
    absolute_origins = defaultdict(list)
    for origin in unclaimed:
        for relative_origin in list_relative_origins(origin):
            absolute_origins[relative_origin].append(origin)
    for submission in submissions:
        candidates = list_relative_origins(submission.origin)
        if len(absolute_origins[submission.origin]) == 1:
            candidates = absolute_origins[submission.origin]
        for origin in candidates:
            if origin in unclaimed and submission not in assigned:
                assigned[submission] = unclaimed.pop(origin)
    return assigned


def assign_feedback_paths(gradebook: Gradebook, assigned: dict, directory: Path) -> dict:
    """Return {submission: feedback file}. A row keeps its name, which is valid on any system."""
    used_names = {fold_text(row.record.feedback_name) for row in gradebook.rows}
    paths = {}
    for submission, row in assigned.items():
        if submission.files and not row.record.feedback_name:
            label = " ".join(submission.student_id) or row.record.path
            name = "".join(char if is_filename_character(char) else "_" for char in label)
            name = name.encode()[:MAX_FILENAME_BYTES].decode(errors="ignore")
            while fold_text(name) in used_names:
                name += "_"
            used_names.add(fold_text(name))
            row.record.feedback_name = name
        if submission.files:
            paths[submission] = directory / f"{row.record.feedback_name}.txt"
    return paths


def is_filename_character(char: str) -> bool:
    return char.isalnum() or char in " .-" or unicodedata.category(char).startswith("M")
