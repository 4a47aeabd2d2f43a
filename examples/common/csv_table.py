"""Read a CSV file as a spreadsheet, a course site or a text editor saved it."""

import csv
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import demo

DELIMITERS = ",;\t"
MAX_HEADER_LINE = 100


class CsvRow(NamedTuple):
    """One record. It may have fewer or more cells than the header."""

    line_number: int  # of its first line, from 1
    cells: list[str]  # without padding
    source: str  # its text in the file


@dataclass(frozen=True)
class CsvTable:
    path: Path
    delimiter: str
    title_rows: list[CsvRow]  # the rows above the header
    header: CsvRow
    lines: list[str] = field(repr=False)

    def iter_rows(self, include_empty: bool = False) -> Iterator[CsvRow]:
        """Parse the rows below the header lazily. Raise InputError for malformed quoting."""
        rows = parse_rows(self.path, self.lines, self.delimiter)
        for row in islice(rows, len(self.title_rows) + 1, None):
            if include_empty or any(row.cells):
                yield row

    def get_padded_cells(self, row: CsvRow) -> list[str]:
        """Return a row's cells with their padding, for a caller that writes the table again."""
        padded_cells = next(
            csv.reader(io.StringIO(row.source, newline=""), delimiter=self.delimiter)
        )
        if [cell.strip() for cell in padded_cells] == row.cells:
            return padded_cells
        return list(row.cells)  # padding before an opening quote is not part of the cell


def read_csv_table(
    path: Path, is_header: Callable[[list[str]], bool], expected_header: str
) -> CsvTable:
    """Read a UTF-8 file that is delimited by commas, semicolons or tabs.

    The header is the first row for which `is_header(cells)` is true. `expected_header` describes
    it in the InputError for a file that has none, for example "the column 'ID'".
    """
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            lines = file.readlines()
    except OSError as error:
        raise demo.InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise demo.InputError(f'{path} is not UTF-8 text: save it as "CSV UTF-8"') from None

    candidates = []
    for delimiter in DELIMITERS:
        title_rows: list[CsvRow] = []
        for row in parse_rows(path, lines[:MAX_HEADER_LINE], delimiter, check_quotes=False):
            if any(row.cells) and is_header(row.cells):
                candidates.append(CsvTable(path, delimiter, title_rows, row, lines))
                break
            title_rows.append(row)
    if not candidates:
        first_line = next((line.strip() for line in lines if line.strip()), "")
        raise demo.InputError(
            f"{path}: expected a header with {expected_header} in the first "
            f"{MAX_HEADER_LINE} lines; the file begins {first_line[:200]!r}"
        )
    return min(candidates, key=lambda table: (table.header.line_number, -len(table.header.cells)))


def parse_rows(
    path: Path, lines: list[str], delimiter: str, check_quotes: bool = True
) -> Iterator[CsvRow]:
    """Yield every record of `lines`, including empty ones."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    start = 0
    try:
        for cells in reader:
            row_lines = lines[start : reader.line_num]
            if check_quotes and len(row_lines) > 1:
                # An unclosed quote would merge the following rows into one cell. Strict parsing
                # detects that, but it also rejects padding, so single lines are exempt.
                next(csv.reader(row_lines, reader.dialect, strict=True))
            yield CsvRow(start + 1, [cell.strip() for cell in cells], "".join(row_lines))
            start = reader.line_num
    except csv.Error as error:
        raise demo.InputError(
            f"{path}, line {start + 1}: unclosed quote or oversized cell ({error})"
        ) from None
