"""The roster, and the matching of paths to its students."""

import re
from collections import defaultdict
from pathlib import Path, PurePosixPath

import demo
from examples.common.csv_table import read_csv_table

from .names import SUFFIXES, normalize_field, parse_lms_name, split_fields

ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
CANVAS_POINTS_ROW = "Points Possible"


def normalize_column(title: str) -> str:
    """Return the key of a column, however its title is capitalized or spaced."""
    return "_".join(title.strip("'").casefold().split())


def get_student_key(student_id: tuple) -> str:
    return normalize_field(" ".join(student_id))


def reject_rounded_id(student_id: tuple, location: str) -> None:
    for cell in filter(ROUNDED_ID.fullmatch, student_id):
        raise demo.InputError(
            f"{location}: a spreadsheet has rounded the ID to {cell}. "
            "Type the full ID, in a column that is formatted as text"
        )


class Roster:
    def __init__(self, path: Path, id_titles: list[str], export_title: str | None = None) -> None:
        self.id_columns = list(map(normalize_column, id_titles))
        self.table = read_csv_table(
            path,
            lambda cells: set(self.id_columns) <= set(map(normalize_column, cells)),
            f"the --id columns {id_titles}",
        )
        self.id_indices = list(map(self.find_column, id_titles))
        self.id_titles = [self.table.header.cells[index] for index in self.id_indices]
        self.export_index = self.find_column(export_title) if export_title else -1
        if self.export_index in self.id_indices:
            raise demo.InputError(f"--export-column {export_title} is an --id column")
        self.students = defaultdict(list)  # by key. Two students with one key match no path
        self.warnings = []
        # An LMS may list a student twice. Two students with one ID differ in another column.
        for row in {tuple(row.cells): row for row in self.table.iter_rows()}.values():
            location = f"{path}, line {row.line_number}"
            if any(row.cells[len(self.table.header.cells) :]):
                raise demo.InputError(f"{location}: the row has more cells than the header")
            student_id = self.get_student_id(row.cells)
            reject_rounded_id(student_id, location)
            if student_id:
                self.students[get_student_key(student_id)].append(student_id)
            elif row.cells[0] and CANVAS_POINTS_ROW not in row.cells:
                self.warnings.append(f"Roster: {row.cells[0]!r} has no ID, so it gets no row.")
        for key, students in self.students.items():
            if len(students) > 1:
                self.warnings.append(
                    f"Roster: {len(students)} students match {key!r}. Change --id."
                )

    def find_column(self, title: str) -> int:
        header = self.table.header.cells
        columns = list(map(normalize_column, header))
        if columns.count(normalize_column(title)) != 1:
            raise demo.InputError(f"{self.table.path}: expected one column {title!r} in {header}")
        return columns.index(normalize_column(title))

    def get_student_id(self, cells: list[str]) -> tuple:
        """Return the --id cells of a row, or () if the row is not a student's."""
        padded_cells = cells + [""] * len(self.table.header.cells)
        student_id = tuple(padded_cells[index].removesuffix(".0") for index in self.id_indices)
        return student_id if get_student_key(student_id) and CANVAS_POINTS_ROW not in cells else ()

    def match_fields(self, fields: list[str]) -> tuple:
        """Return the only student whose entry equals one of `fields`, or ()."""
        keys = set(map(normalize_field, fields))
        students = [student for key in keys for student in self.students.get(key, [])]
        return students[0] if len(students) == 1 else ()

    def match_paths(self, paths: list[PurePosixPath], context: PurePosixPath | str = "") -> dict:
        """Return {path: student ID} for the certain matches. `paths` are relative to `context`."""
        matches = {}
        lms_numbers = defaultdict(set)  # by student ID
        levels: dict = defaultdict(dict)  # by depth: {path: its component, without suffixes}
        for path in paths:
            lms_parts, fields = parse_lms_name(context / path)
            if "username" in lms_parts:  # the assignment's title may continue into this part
                levels[-1][path] = lms_parts["username"]
            elif fields:
                matches[path] = self.match_fields(fields)
                lms_numbers[matches[path]].add(lms_parts["number"])
            else:
                for depth, component in enumerate((context / path).parts):
                    levels[depth][path] = SUFFIXES.sub("", component)
        matches |= self.match_level(levels.pop(-1, {}))
        # Students are named at one depth: sections lie above it, and their own files below it.
        candidates = map(self.match_level, levels.values())
        matches |= max(candidates, key=lambda level: len(set(level.values()) - {()}), default={})
        # Two LMS accounts that fit one entry are namesakes, of whom the roster lists only one.
        return {
            path: student_id
            for path, student_id in matches.items()
            if student_id and len(lms_numbers[student_id]) < 2
        }

    def match_level(self, names: dict) -> dict:
        fields = split_fields(set(names.values()))
        return {path: self.match_fields(fields[name]) for path, name in names.items()}
