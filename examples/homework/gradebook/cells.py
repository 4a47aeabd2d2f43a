"""Parse, compare and format the cells of a CSV file that people edit in a spreadsheet."""

import csv
import io
import re
import zlib
from decimal import Decimal

NUMBER = re.compile(r"[+\-−]?(\d+[.,]?|\d*[.,]\d+)([eE][+-]?\d\d?)?")
# Where a spreadsheet would start a formula. Some also start a new cell at ; or a tab.
FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])")


def escape_formula(text: str) -> str:
    """Insert ' before anything that a spreadsheet would evaluate."""
    return FORMULA_START.sub(r"\1'", text).encode(errors="backslashreplace").decode()


def parse_number(cell: str) -> Decimal | None:
    cell = cell.strip(" '")
    return Decimal(cell.replace(",", ".").replace("−", "-")) if NUMBER.fullmatch(cell) else None


def format_number(number: Decimal) -> str:
    return f"{number.normalize():zf}"


def get_fingerprint(cell: str) -> str:
    """Return a short form of `cell` that saving it in a spreadsheet does not change."""
    number = parse_number(cell)
    if number is not None:
        return format_number(number)
    text = cell.strip().removeprefix("'")
    return text and f"#{zlib.crc32(text.encode()):x}"


def encode_rows(rows: list, delimiter: str) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue().encode("utf-8-sig")  # Excel needs the BOM to detect UTF-8
