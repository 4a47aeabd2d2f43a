"""The three-way merge of new results, the teacher's edits and what the autograder last wrote."""

from collections import defaultdict

from ..grading.failures import sanitize_line
from ..models import Grades, Submission
from ..reports.summary import list_notes
from ..tasks.registry import TEMPLATE_TASKS
from .cells import escape_formula, get_fingerprint
from .table import Gradebook, Row

MAX_NOTES_LENGTH = 2500  # for each template, since a spreadsheet limits the length of a cell
TEXT_COLUMNS = ["file", "notes"]
CHANGES_HEADING = "Changed scores:"
NEW_ROWS_HEADING = "New rows:"
OVERRIDES_HEADING = "Overrides, which are kept (clear a cell to remove one):"
UNMATCHED_HEADING = "Unmatched: these fit no single student of the roster, and have no ID:"


def get_earlier_scores(row: Row, template: str) -> dict[str, int]:
    """Return the score of each of the template's tasks in the row's last grading."""
    return row.record.results.get(template, {}).get("scores", {})


def get_tasks_to_grade(row: Row, template: str, selected_tasks: list[str]) -> list[str]:
    """Add the tasks that already have scores, so that a template's scores come from one file."""
    scores = get_earlier_scores(row, template)
    return [task for task in TEMPLATE_TASKS[template] if task in selected_tasks or task in scores]


def record_grades(row: Row, submission: Submission, grades: Grades) -> None:
    """Store each template's result in the row's record. Only scores can replace scores."""
    graded_names = {grade.file.name for grade in grades.values()}
    other_names = sorted({file.name for file in submission.files} - graded_names)
    for template, grade in grades.items():
        earlier_scores = get_earlier_scores(row, template)
        has_scores = earlier_scores or any(row.cells[task] for task in TEMPLATE_TASKS[template])
        if (grade.file.error and has_scores) or (row.location and not submission.files):
            continue
        notes = list_notes(grade)
        if other_names:
            notes.append(sanitize_line(f"other files: {', '.join(other_names)}"))
        name = grade.file.name
        if row.record.path == submission.qualified_name and row.record.path.endswith(name):
            name = row.record.path
        row.record.results[template] = {
            "file": name,
            "scores": grade.scores,
            "notes": " | ".join(notes)[:MAX_NOTES_LENGTH],
        }


def merge_cell(row: Row, column: str, value: str) -> bool:
    """Write `value` unless the cell is the teacher's override. Return whether it is."""
    written = row.record.written
    fingerprint = get_fingerprint(value)
    if written.get(column, "") is None:  # of unknown origin: an override if it differs
        written[column] = fingerprint
    current = get_fingerprint(row.cells[column])
    if current not in ("", written.get(column)):
        return True
    if current != fingerprint:
        row.cells[column] = value
    if fingerprint or column in written:
        written[column] = fingerprint
    return False


def compute_cells(row: Row) -> dict[str, str]:
    """Return the autograder's value of each cell but `total`."""
    results = [row.record.results[template] for template in sorted(row.record.results)]
    cells = {task: str(score) for result in results for task, score in result["scores"].items()}
    for column in TEXT_COLUMNS if results else []:
        texts = dict.fromkeys(result[column] for result in results if result[column])
        cells[column] = escape_formula(" | ".join(texts))
    return cells


def merge_row(row: Row) -> tuple[list[str], list[str]]:
    """Update a row from its record. Return descriptions of its changed scores and its overrides."""
    changes = []
    overrides = []
    values = compute_cells(row)
    for column in [*values, "total"]:
        value = values[column] if column in values else row.compute_total()
        old_cell = row.cells[column]
        if merge_cell(row, column, value):
            detail = f" stays {old_cell} (autograder: {value or 'empty'})"
            overrides.append(column if column in TEXT_COLUMNS else column + detail)
        elif column not in TEXT_COLUMNS and old_cell not in ("", row.cells[column]):
            changes.append(f"{column} {old_cell} -> {value}")
    return changes, overrides


def merge_rows(gradebook: Gradebook) -> list[str]:
    """Update every row, and return the terminal's lines on what changed and what was kept."""
    sections = defaultdict(list)  # lines by heading
    for row in gradebook.rows:
        changes, overrides = merge_row(row)
        for column in row.record.written:
            gradebook.add_column(column, before="adjustment")
        student_id = " ".join(row.cells[column] for column in gradebook.id_columns).strip()
        label = student_id or row.cells["file"]
        if changes:
            sections[CHANGES_HEADING].append(f"  {label}: {', '.join(reversed(changes))}")
        sections[OVERRIDES_HEADING] += [f"  {label}: {override}" for override in overrides]
        if gradebook.id_columns and row.record.path and not student_id:
            sections[UNMATCHED_HEADING].append(f"  {label}")
        elif gradebook.original_content and not row.location:
            sections[NEW_ROWS_HEADING].append(f"  {label}")
    lines = []
    for heading in sorted(filter(sections.get, sections)):
        lines += ["", heading, *sections[heading]]
    return lines
