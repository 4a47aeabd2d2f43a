"""A copy of the roster with one column set to the totals, for an LMS to import."""

from ..submissions.roster import Roster, get_student_key
from .cells import encode_rows, escape_formula, format_number, parse_number


def export_totals(roster: Roster, assigned: dict) -> bytes:
    """Return the CSV. A student without a total, or without a unique ID, keeps the old cell."""
    totals = {}
    for submission, row in assigned.items():
        key = get_student_key(submission.student_id)
        total = row.cells["total"].strip()
        if total and len(roster.students.get(key, [])) == 1:
            number = parse_number(total)
            totals[key] = escape_formula(total) if number is None else format_number(number)
    table = roster.table
    rows = list(map(table.get_padded_cells, [*table.title_rows, table.header]))
    for csv_row in table.iter_rows():
        cells = table.get_padded_cells(csv_row)
        cells += [""] * (len(table.header.cells) - len(cells))
        key = get_student_key(roster.get_student_id(csv_row.cells))
        cells[roster.export_index] = totals.get(key, cells[roster.export_index])
        rows.append(cells)
    return encode_rows(rows, table.delimiter)
