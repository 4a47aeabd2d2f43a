"""The report that a student reads, and the feedback file that accumulates reports."""

import codecs
import textwrap
from pathlib import Path

import demo

from ..models import TRAINING_STAGE, Grades, TaskResult
from ..tasks.registry import TASK_NAMES

TEXT_WIDTH = 81
LABEL_WIDTH = 19
SCRIPTED_ENV_IMPORT = "from examples.homework.tasks.episodes import ScriptedEnv"
SEPARATOR = b"\n==== Earlier feedback ====\n\n"


def format_report(grades: Grades) -> str:
    lines = []
    scores: list = []
    errors: dict = {}
    for grade in grades.values():
        if grade.file.error:
            lines.append(f"Not graded: {grade.file.error}.")
        for task, result in grade.tasks.items():
            lines.append(f"{TASK_NAMES.index(task) + 1}. {task}: {result.status}")
            lines += format_details(result)
        scores += grade.scores.values()
        errors |= grade.errors
    for stage, result in errors.items():
        lines.append("Training failed:" if stage == TRAINING_STAGE else "This code did not run:")
        lines += format_details(result)
    if scores:
        lines.append(f"{sum(scores)} of {len(scores)} tasks passed.")
    lines += [grade.training_report for grade in grades.values() if grade.training_report]
    return "\n".join(lines)


def format_details(result: TaskResult) -> list[str]:
    """Return the non-empty fields of `result`, wrapped in a column beside their labels."""
    fields = {
        "Import": SCRIPTED_ENV_IMPORT if "ScriptedEnv(" in result.call else "",
        "Call": result.call,
        "Expected": result.expected,
        "Actual" if result.call else "Error": result.actual,
        "Your code": result.location,
        "When": result.condition,
        "Mistake": "\n".join(result.mistakes),
        "Hint": result.hint,
        "Note": result.redefinition,
        "Reference": result.references and f"A correct {result.references} ran instead of yours.",
    }
    lines = []
    for label, text in fields.items():
        margin = f"     {label}:"
        for paragraph in text.splitlines():
            for line in textwrap.wrap(paragraph, TEXT_WIDTH, break_on_hyphens=False):
                lines.append(margin.ljust(LABEL_WIDTH) + line)
                margin = ""
    return lines


def insert_report(path: Path, report: str) -> bytes:
    """Return the content of the feedback file `path`, with `report` as its latest report."""
    new_content = f"{report}\n".encode(errors="replace")
    old_content = path.read_bytes() if path.exists() else b""
    if b"\0" in old_content:
        raise demo.InputError(f"{path} is not UTF-8 text: save it as UTF-8")
    # The teacher may have added comments around the latest report, in any editor.
    latest_section = old_content.replace(b"\r\n", b"\n").partition(SEPARATOR)[0]
    if new_content in latest_section:
        return old_content
    if old_content:
        new_content += SEPARATOR + old_content.removeprefix(codecs.BOM_UTF8)
    return new_content
