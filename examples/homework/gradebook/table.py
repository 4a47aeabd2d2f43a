"""Read and write the gradebook CSV, preserving its columns, rows and delimiter."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from decimal import Decimal
from itertools import zip_longest
from pathlib import Path, PurePosixPath

import demo
from examples.common.csv_table import read_csv_table

from ..submissions.names import get_origin
from ..submissions.roster import normalize_column
from ..tasks.registry import TASK_NAMES, TEMPLATE_TASKS
from .cells import encode_rows, escape_formula, format_number, get_fingerprint, parse_number

RECORD_COLUMN = "autograder_record"
FIXED_COLUMNS = ["file", "adjustment", "total", "notes", RECORD_COLUMN]


@dataclass
class Record:
    """The autograder's state for one row. It is stored as JSON in RECORD_COLUMN."""

    student_key: str = ""
    origin: str = ""
    path: str = ""  # of the row's first submission
    feedback_name: str = ""
    # By column: the fingerprint of the value last written, or None if the cell's origin is unknown.
    written: dict = field(default_factory=dict)
    results: dict = field(default_factory=dict)  # by template: its file, scores and notes


@dataclass(eq=False)
class Row:
    cells: dict[str, str] = field(default_factory=lambda: defaultdict(str))  # by column
    record: Record = field(default_factory=Record)
    location: str = ""  # its file and line, for error messages; empty for a new row

    def compute_total(self, columns: tuple = (*TASK_NAMES, "adjustment")) -> str:
        """Return the sum of `columns`, or "" if none holds a number. "excused" adds nothing."""
        numbers = []
        for column in columns:
            cell = self.cells[column].strip()
            number = parse_number(cell)
            if number is not None:
                numbers.append(number)
            elif any(map(str.isnumeric, cell)) or (cell and column == "adjustment"):
                raise demo.InputError(f"{self.location}: {column} must be a number, not {cell!r}")
        total = format_number(sum(numbers, Decimal())) if numbers else ""
        uses_decimal_comma = any("," in self.cells[column] for column in columns)
        return total.replace(".", ",") if uses_decimal_comma else total

    def load_record(self) -> None:
        """Parse the record. A row of an earlier release, or a typed one, has none."""
        totals = [self.compute_total(), self.compute_total(tuple(TASK_NAMES))]
        if self.cells[RECORD_COLUMN].strip():
            try:
                self.record = Record(**json.loads(self.cells[RECORD_COLUMN]))
            except (ValueError, TypeError):
                message = f"{self.location}: {RECORD_COLUMN} was edited. Restore or clear it"
                raise demo.InputError(message) from None
            return
        path = self.cells["file"].strip().removeprefix("'")
        self.record = Record(origin=get_origin(PurePosixPath(path)) or path, path=path)
        for column in ["file", *TASK_NAMES, "notes"]:
            if self.cells[column].strip():
                self.record.written[column] = None
        total = get_fingerprint(self.cells["total"])
        if total and total in map(get_fingerprint, totals):
            self.record.written["total"] = total


class Gradebook:
    def __init__(self, path: Path | None, id_titles: list[str]) -> None:
        """Read the gradebook, or start a new one. Without a `path` it exists only in memory."""
        self.path = path
        self.original_content = self.read_content()
        self.id_columns = list(map(normalize_column, id_titles))
        self.delimiter = ","
        self.title_rows: list = []
        self.columns: list[str] = []
        self.titles: dict[str, str] = {}  # by column
        self.rows: list[Row] = []
        if path and self.original_content.strip():
            self.load_table(path, {"file", *self.id_columns})
        else:
            for title in ["file", *TEMPLATE_TASKS["1-6"]]:
                self.add_column(title)
        for title in ["file", "total", "notes", RECORD_COLUMN]:
            self.add_column(title)
        self.add_column("adjustment", before="total")
        for title in reversed(id_titles):
            if normalize_column(title) in FIXED_COLUMNS + TASK_NAMES:
                raise demo.InputError(f"--id {title}: the gradebook uses that column name")
            self.add_column(title, before=self.columns[0])

    def read_content(self) -> bytes:
        return self.path.read_bytes() if self.path and self.path.exists() else b""

    def load_table(self, path: Path, key_columns: set) -> None:
        table = read_csv_table(
            path,
            lambda cells: bool(key_columns & set(map(normalize_column, cells))),
            "the column 'file'",
        )
        self.delimiter = table.delimiter
        self.title_rows = list(map(table.get_padded_cells, table.title_rows))
        rows = list(table.iter_rows(include_empty=True))
        indices = range(max(len(row.cells) for row in [table.header, *rows]))
        for index, title in zip_longest(
            indices, table.get_padded_cells(table.header), fillvalue=""
        ):
            column = normalize_column(title)
            self.titles[f"{column} {index}" if column in self.titles else column] = title
        self.columns = list(self.titles)
        for csv_row in rows:
            row = Row(location=f"{path}, line {csv_row.line_number}")
            row.cells.update(zip(self.columns, table.get_padded_cells(csv_row), strict=False))
            row.load_record()
            self.rows.append(row)

    def add_column(self, title: str, before: str = "") -> None:
        """Add a column unless it exists: before the column `before`, or else last."""
        column = normalize_column(title)
        if column not in self.titles:
            self.columns.insert(self.columns.index(before) if before else len(self.columns), column)
            self.titles[column] = escape_formula(title)

    def save_changes(self) -> None:
        """Write the gradebook, unless another run or an editor has changed it since it was read."""
        if not self.path:
            return
        for row in self.rows:
            fields = {name: value for name, value in asdict(row.record).items() if value}
            # Some spreadsheets start a new cell, and so possibly a formula, at a semicolon.
            row.cells[RECORD_COLUMN] = json.dumps(fields).replace(";", r"\u003b") if fields else ""
        cell_tables = [self.titles, *(row.cells for row in self.rows)]
        lines = [[cells[column] for column in self.columns] for cells in cell_tables]
        content = encode_rows(self.title_rows + lines, self.delimiter)
        lock_path = self.path.resolve().with_name(f".{self.path.name}.lock")
        try:
            lock_path.touch(exist_ok=False)
        except FileExistsError:
            message = f"another run is writing {self.path}. If none is, delete {lock_path}"
            raise demo.InputError(message) from None
        try:
            if self.read_content() != self.original_content:
                raise demo.InputError(f"{self.path} changed during this run: run it again")
            if content != self.original_content:
                demo.write_atomically(self.path, content, quiet=True)
        finally:
            lock_path.unlink()
