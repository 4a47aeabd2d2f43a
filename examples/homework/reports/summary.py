"""What the teacher reads: the notes on one submission, and the summary of a class."""

from collections import Counter, defaultdict

from ..grading.failures import sanitize_line
from ..models import Grades, GradingResult, Status, Submission, TaskResult

MAX_LISTED_NAMES = 10  # for each reason why submissions were not graded


def get_diagnosis(result: TaskResult) -> str:
    return " ".join(result.mistakes) or result.hint or result.condition


def format_note(result: TaskResult) -> str:
    if result.location:
        return f"{result.actual} ({result.location})"
    failure = f"{result.call} gave {result.actual}" if result.call else result.actual
    return get_diagnosis(result) or sanitize_line(failure) or result.status


def list_notes(grade: GradingResult) -> list[str]:
    notes = [f"not graded: {grade.file.error}"] if grade.file.error else []
    for task, result in grade.tasks.items():
        if result.status != Status.PASSED:
            notes.append(f"{task}: {format_note(result)}")
        if result.redefinition:
            notes.append(f"{task}: {result.redefinition}")
    return notes + list(map(format_note, grade.errors.values()))


def format_summary(class_grades: dict[Submission, Grades]) -> list[str]:
    """Count the passes of each task, each mistake, and the submissions that were not graded."""
    pass_counts: Counter = Counter()
    mistake_counts: Counter = Counter()
    ungraded = defaultdict(list)
    for submission, grades in class_grades.items():
        for error in dict.fromkeys(grade.file.error for grade in grades.values()):
            ungraded[error].append(submission.label)
        for grade in grades.values():
            pass_counts.update(grade.scores)
            for task, result in grade.tasks.items():
                if result.status != Status.PASSED:
                    mistake_counts[f"{task}: {get_diagnosis(result) or result.status}"] += 1
    lines = [f"Submissions graded: {len(ungraded.pop('', []))}. Passed:"]
    lines += [f"{count:5}  {task}" for task, count in pass_counts.items()]
    if mistake_counts:
        lines += ["", "Mistakes, the most common first:"]
        lines += [f"{count:5}  {mistake}" for mistake, count in mistake_counts.most_common()]
    for error, labels in ungraded.items():
        lines += ["", f"Not graded ({len(labels)}): {error}"]
        lines += [f"  {label}" for label in labels[:MAX_LISTED_NAMES]]
    return lines
