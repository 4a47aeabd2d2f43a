"""Split the name of a submission into the fields from which an LMS builds it."""

import re
import unicodedata
from collections import Counter
from pathlib import PurePosixPath

ASSIGNMENT_WORD = r"(?:mine|hw|homework|assignment|week|lab)(?:[-_ ]?\d+)?+"
# For each LMS, the pattern of a file or directory name, and the roster entries that it matches.
LMS_FORMATS = {
    # Moodle: Ann Lee_57_assignsubmission_file
    r"(?P<name>.+?)_(?P<number>\d+)_assignsubmission_.*": [
        "{name}",
        "Participant {number}",
        "{name} Participant {number}",
        "Participant {number} {name}",
    ],
    # Blackboard: Week 1_alee_attempt_2027-01-05-10-00-00_mine.py
    r"[^_]*_(?P<username>.+?)_attempt_\d{4}-\d\d-.*": ["{username}"],
    # Brightspace: 10231-55012 - Ann Lee - May 5, 2027 1159 PM
    r"(?P<number>\d+)-\d+ - (?P<name>.+?) ?- .*20\d\d.+\d\d.*": ["{name}"],
    # Canvas: leeann_LATE_1042_880213_mine-1.py. Other names can fit this pattern by accident, so
    # the stem is part of the origin.
    rf"(?!{ASSIGNMENT_WORD}_|[^_]+_20\d\d_\d\d_\d\d\b)"  # not a title, or a title and a date
    r"(?P<name>[^_]+)(?:_late)?_(?P<number>\d+)_[1-9]\d+_"
    r"(?:mine2?|template(?:_2)?|(?P<stem>.+?))(?:-\d+| \(\d+\))?(?:\.[a-z]+)+": [
        "{number}",
        "{name}",
    ],
}
SUFFIXES = re.compile(r"(\.(py|ipynb|json|txt|zip|pdf|docx|html))+$", re.IGNORECASE)
# Path components that every student has, and that therefore identify nobody.
COMMON_NAME = re.compile(r"(?i)(mine2?|template(_2)?|homework|examples|gridworld.lab)(\.[a-z]+)*")
# A file name that any student might choose. It identifies a student only with its directory.
GENERIC_NAME = re.compile(rf"(?i)({ASSIGNMENT_WORD}|solutions?|main|untitled\d*)(\.[a-z]+)+")
# One field in a name of no LMS: after "rl-hw-" or "late_", before "_hw1", or a long number.
FIELD_PATTERNS = [
    rf"^(?:(?:.*?[-_ ])??{ASSIGNMENT_WORD}|late)[-_ ](.+)",
    rf"(.+?)[_ ](?:{ASSIGNMENT_WORD}|late)$",
    r"(?<![^_ ])([a-z]?\d{5,})(?![^_ ])",
]


def fold_text(text: str) -> str:
    """Remove differences of case, and of how accents are encoded: macOS decomposes them."""
    return unicodedata.normalize("NFC", text).casefold()


def normalize_field(text: str) -> str:
    """Return the form in which a field and a roster entry are compared."""
    text = re.sub(
        r"""['’"`&<>|:/\\]""", "", fold_text(text)
    )  # Moodle deletes these from file names
    text = re.sub(r"[\s_,]+", " ", text).strip()
    return re.sub(r"^0*(\d+?)(\.0)?$", r"\1", text)  # a spreadsheet saves 007 as 7 or 7.0


def parse_lms_name(path: PurePosixPath) -> tuple[dict, list[str]]:
    """Return the named parts and the fields of the outermost component that an LMS built."""
    for component in path.parts:
        for pattern, templates in LMS_FORMATS.items():
            match = re.fullmatch(pattern, component, re.IGNORECASE)
            if match:
                parts = match.groupdict("")
                return parts, [template.format(**parts) for template in templates]
    return {}, []


def get_origin(path: PurePosixPath) -> str:
    """Return a key that two files have in common only if they belong to one student.

    That is the LMS's identification, or else the path without its common names: "ann" for
    "ann/mine.py". It starts with "/" if it depends on an absolute path.
    """
    lms_parts, _ = parse_lms_name(path)
    names = [name.removesuffix(".zip") for name in path.parts if not COMMON_NAME.fullmatch(name)]
    origin = "_".join(lms_parts.values()) or "/".join(names).replace("//", "/")
    return unicodedata.normalize("NFC", origin)


def split_fields(names: set[str]) -> dict[str, list[str]]:
    """Return the fields of sibling names that follow no LMS format, such as GitHub Classroom's."""
    prefixes = find_common_prefixes(names, "-_")
    suffixes = [
        prefix[::-1] for prefix in find_common_prefixes({name[::-1] for name in names}, "_")
    ]
    fields = {}
    for name in names:
        fields[name] = [name, *map(name.removeprefix, prefixes), *map(name.removesuffix, suffixes)]
        for pattern in FIELD_PATTERNS:
            fields[name] += re.findall(pattern, name, re.IGNORECASE)
    return fields


def find_common_prefixes(names: set[str], separators: str) -> list[str]:
    """Return the most frequent prefixes that end in a separator, if most of `names` have them."""
    counts = Counter(
        name[:end] for name in names for end, char in enumerate(name, 1) if char in separators
    )
    threshold = max(2, len(names) // 2 + 1, *counts.values())
    return [prefix for prefix, count in counts.items() if count == threshold]
