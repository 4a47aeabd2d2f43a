"""Read a TransitionTable from a CSV file."""

import re
import unicodedata
from array import array
from collections.abc import Iterator, MutableSequence
from pathlib import Path

from demo import InputError
from examples.common.csv_table import CsvTable, read_csv_table
from examples.mdp.table import TransitionTable, build_table, check_size

HEADER_PATTERNS = {
    "state": "state|s|from",
    "action": "action|a",
    "next_state": r"next[\s_-]*state|s['’′]|to",
    "probability": "probability|prob|p",
    "reward": "reward|r",
}
EXPECTED_HEADER = (
    "state, action, next_state, probability and reward, once each"
    " (without one, the order of probability and reward is ambiguous)"
)
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def read_csv(path: Path) -> TransitionTable:
    csv_table = read_csv_table(path, lambda cells: bool(find_columns(cells)), EXPECTED_HEADER)
    line_numbers = array("l")
    try:
        body = csv_table.lines[csv_table.header.line_number :]
        check_size(transitions=sum(not line.isspace() for line in body))
        return build_table(parse_rows(csv_table, line_numbers), line_numbers)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def find_columns(cells: list[str]) -> list[int]:
    """Return the index in `cells` of each of HEADER_PATTERNS, or [] unless each occurs once."""
    columns = []
    for pattern in HEADER_PATTERNS.values():
        matches = [index for index, cell in enumerate(cells) if re.fullmatch(pattern, cell.lower())]
        if len(matches) != 1:
            return []
        columns += matches
    return columns


def parse_rows(csv_table: CsvTable, line_numbers: MutableSequence[int]) -> Iterator[tuple]:
    """Yield the transitions of `csv_table`, and append the line of each to `line_numbers`."""
    header = csv_table.header.cells
    columns = find_columns(header)
    width = 1 + max(index for index, cell in enumerate(header) if cell)
    state_spellings: dict[str, str] = {}
    action_spellings: dict[str, str] = {}
    for line_number, cells, _ in csv_table.iter_rows():
        line_numbers.append(line_number)
        try:
            if any(cells[width:]):
                raise InputError("more cells than the header has: quote a cell with a comma")
            fields = [cells[column] for column in columns if column < len(cells)]
            if len(fields) < len(columns) or not all(fields):
                raise InputError(
                    "a cell is empty, expected all five (a terminal state has no rows)"
                )
            state, action, next_state, probability, reward = fields
            state = normalize_name(state, state_spellings)
            next_state = normalize_name(next_state, state_spellings)
            action = normalize_name(action, action_spellings)
            # In a comma-delimited file, a point is a decimal point.
            if THOUSANDS.fullmatch(reward) and ("," in reward or csv_table.delimiter != ","):
                raise InputError(
                    f"reward {reward!r} is ambiguous: remove a thousands separator,"
                    " or append 0 to a decimal"
                )
            yield state, action, next_state, parse_number(probability), parse_number(reward)
        except InputError as error:
            raise InputError(f"line {line_number}: {error}") from None


def normalize_name(text: str, spellings: dict[str, str]) -> str:
    """Return `text` in Unicode's composed form. Reject a case variant of a name in `spellings`."""
    name = unicodedata.normalize("NFC", text)
    earlier_name = spellings.setdefault(name.casefold(), name)
    if name != earlier_name:
        raise InputError(f"{name!r} and {earlier_name!r} differ only in case: use one spelling")
    return name


def parse_number(text: str) -> float:
    normalized = text.replace(",", ".").replace("\N{MINUS SIGN}", "-")
    numerator, slash, denominator = normalized.partition("/")
    try:
        return float(numerator) / float(denominator if slash else 1)
    except (ValueError, ZeroDivisionError):
        raise InputError(f"expected a number such as -2, 0.5 or 1/3, not {text!r}") from None
